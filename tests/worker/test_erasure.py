"""Erasures through HTTP, with a search of all that the service stores."""

import signal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fairrec.data.sample import write_sample
from fairrec.monitoring import records
from fairrec_app.store.jobs import Job
from fairrec_worker.erasure import STORES
from tests.servers import eventually
from tests.service import (
    FAIR,
    QUICK,
    Api,
    append,
    erase,
    fallback,
    files_under,
    flip_a_bit,
    new_stack,
    path_of,
    post_audit,
    refusal,
    start_long_run,
)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    files = write_sample(tmp_path_factory.mktemp("small"), users=300, items=96, rows_per_user=25)
    return {part: file.read_text() for part, file in files.items()}


def renamed(files, user_id):
    """The files with their second user, who disclosed both attributes, under this id."""
    files = {part: text.replace("u002,", f"{user_id},") for part, text in files.items()}
    users = [line for line in files["users"].splitlines() if not line.startswith(user_id)]
    return files | {"users": "\n".join([*users, f"{user_id},F,30,true\n"])}


def traces(stack, user_id):
    """Every file under the home folder, raw and decoded, and every table, that holds the id."""
    found = []
    for file in files_under(stack.home):
        try:
            content = file.read_bytes()
        except FileNotFoundError:
            continue
        if content.startswith(b"PAR1"):
            content += str(pq.read_table(pa.BufferReader(content)).to_pydict()).encode()
        if user_id.encode() in content:
            found.append(file.name)
    for table in Job.metadata.tables:
        found += [table] * (user_id in str(stack.sql(f"select * from {table}")))
    for (rows,) in stack.sql("select rows from served_batches"):
        found += ["served lists"] * (user_id in str(records.unpack(rows).to_pydict()))
    return found


@pytest.fixture(scope="module")
def own(stack_kind, tmp_path_factory):
    """A service with nothing but these tests' data, since they search all that it stores."""
    with (
        new_stack(stack_kind, tmp_path_factory.mktemp("erasures")) as stack,
        stack.running() as service,
        Api(service.url, service.key) as api,
    ):
        yield stack, api


KILLED_IN_MID_UPLOAD = """
import os, signal, sys
from fastapi import UploadFile
from fairrec_app import jobs
from fairrec_app.store.datasets import DatasetJob

class Rows:
    chunks = [f"{sys.argv[1]},job001,5\\n".encode() * 10_000]

    def read(self, _):
        return self.chunks.pop() if self.chunks else os.kill(os.getpid(), signal.SIGKILL)

jobs.submit(DatasetJob(), None, uploads={"interactions": UploadFile(Rows(), filename="cut.csv")})
"""


def test_every_kind_of_job_that_keeps_files_is_a_store_of_the_erasure():
    kinds = [mapper.class_ for mapper in Job.__mapper__.self_and_descendants]
    keeping = {kind.__tablename__ for kind in kinds if kind.makes_files}
    visited = {store.name for store in STORES} | {"kept_parts"}  # along with `datasets`
    assert {"datasets", "runs"} <= keeping <= visited


def test_an_erased_user_is_left_nowhere_and_stays_away(own, small):
    (stack, api), gone = own, "zebra-7f3a91c4"
    files = renamed(small, gone)
    first = api.upload(files)
    second = api.finish(append(api, first, interactions=f"{gone},job001,5,1800000000\n"))
    runs = [api.train(first, "posterior", **FAIR, **QUICK), api.train(second, **QUICK)]
    api.put("/v1/aliases/live", json={"run_id": runs[0]["id"], "reason": "a test"})
    export = api.finish(api.post("/v1/exports", json={"model": "live", "format": "csv"}))
    predictions = api.get(f"{path_of(runs[0])}/predictions").text
    audit = api.finish(post_audit(api, first, predictions))
    conflict = f"user_id,gender\n{gone},F\n{gone},M\n"
    failed = api.wait(append(api, first, users=conflict))
    assert gone in failed["error"]["detail"]
    api.put("/v1/aliases/live/monitor", json={"cron": None}).raise_for_status()
    assert fallback(api, "live", gone) is None
    check = api.finish(api.post("/v1/aliases/live/checks"))
    event = {"user_id": gone, "item_id": "job003", "rating": 5, "event_id": f"{gone}-1"}
    posts = {"events": [event], "users": [{"user_id": gone, "age": 31, "allow_inference": False}]}
    for subject, rows in posts.items():
        api.post(f"{path_of(first)}/{subject}", json={subject: rows}).raise_for_status()
    assert stack.python("-c", KILLED_IN_MID_UPLOAD, gone).returncode == -signal.SIGKILL
    planted = {"users.parquet", "model.safetensors", "predictions.parquet", "cut.csv"}
    planted |= {"lists.parquet", "changes", "withdrawals", "served lists"}
    assert planted | {f"{export['id']}.csv"} < set(traces(stack, gone))
    scores = {"pairs": [{"user_id": "u003", "item_id": "job001"}]}
    others_before = api.post("/v1/models/live/scores", json=scores).json()

    fallback(api, "live", gone)  # a list that the API has not yet written
    waiting = append(api, second, interactions=f"{gone},job002,5,1800000000\n")
    receipt = api.finish(erase(api, second, gone))["receipt"]

    assert traces(stack, gone) == []
    assert not [file for file in stack.files() if "cache" in file.parts]
    assert [fallback(api, run["id"], gone) for run in runs] == ["unknown_user"] * 2
    assert api.post("/v1/models/live/scores", json=scores).json() == others_before
    kept = [line for line in predictions.splitlines() if gone not in line]
    assert api.get(f"{path_of(runs[0])}/predictions").text.splitlines() == kept
    assert [api.read(run)["reproducible"] for run in runs] == [False, False]
    assert api.get(path_of(export)).status_code == 404
    assert [api.read(job)["profile"]["users"] for job in (first, second, waiting.json())] == [
        299
    ] * 3
    assert {first["id"], second["id"]} <= set(receipt["datasets"])
    assert set(receipt["models"]) == set(receipt["runs"])
    assert set(receipt["runs"]) == set(receipt["retrain"]) == {run["id"] for run in runs}
    assert (receipt["users_found"], receipt["aliases"]) == (1, ["live"])
    listed = receipt["exports"] + receipt["audits"] + receipt["errors"]
    assert listed == [export["id"], audit["id"], check["id"], failed["id"]]

    again = api.finish(append(api, first, **files))["profile"]
    assert again["users"] == 299
    assert again["files"]["interactions"]["erased_rows"] == files["interactions"].count(gone)
    assert api.wait(append(api, first, users=conflict))["state"] == "failed"
    api.finish(post_audit(api, first, predictions))
    for subject, rows in posts.items():
        assert api.post(f"{path_of(first)}/{subject}", json={subject: rows}).json()["erased"] == 1
    assert fallback(api, "live", gone) == "unknown_user"
    api.finish(api.post("/v1/aliases/live/checks"))
    eventually(lambda: not traces(stack, gone))

    lift = api.post("/v1/erasures/lift", json={"user_ids": [gone], "dataset_id": first["id"]})
    assert lift.json() == {"tombstones": 1}
    assert api.finish(append(api, first, **files))["profile"]["users"] == 300


def test_a_run_in_flight_starts_again_only_once_and_ends_without_the_users(own, small):
    (stack, api), first, second = own, "okapi-55e0b2d7", "tapir-9d41c6e2"
    files = {part: text.replace("u003,", f"{second},") for part, text in small.items()}
    dataset = api.upload(renamed(files, first))
    earlier = api.train(dataset, **QUICK)
    run = start_long_run(api, dataset, steps=3000)
    assert api.finish(erase(api, dataset, first))["receipt"]["restarted"] == [run["id"]]
    eventually(lambda: api.read(run)["stage"] == "method")
    attempt = api.read(run)["attempt"]

    erasure = erase(api, dataset, second).json()
    eventually(lambda: api.read(erasure)["waiting_for"] == f"the end of {run['id']}")
    assert fallback(api, earlier["id"], second) == "unknown_user"
    receipt = api.finish(erasure)["receipt"]
    run = api.read(run)
    assert (run["state"], run["attempt"], run["reproducible"]) == ("succeeded", attempt, False)
    assert (receipt["restarted"], receipt["retrain"]) == ([], [earlier["id"], run["id"]])
    assert [fallback(api, run["id"], user) for user in (first, second)] == ["unknown_user"] * 2
    assert traces(stack, first) + traces(stack, second) == []


def test_a_damaged_file_is_named_and_all_else_is_erased(own, small):
    (stack, api), gone = own, "quoll-21b8f0aa"
    dataset = api.upload(renamed(small, gone))
    cut, flipped, live = runs = [api.train(dataset, **QUICK) for _ in range(3)]
    api.put("/v1/aliases/shop", json={"run_id": live["id"], "reason": "a test"})
    files = {(file.parts[-3], file.name): file for run in runs for file in stack.files_of(run)}
    model = files[cut["id"], "model.safetensors"]
    model.write_bytes(model.read_bytes()[:-100])
    flip_a_bit(files[flipped["id"], "predictions.parquet"])

    failed = api.wait(erase(api, dataset, gone))
    assert failed["error"]["code"] == "erasure_incomplete"
    assert sorted(failed["receipt"]["damaged"]) == [cut["id"], flipped["id"]]
    assert [run["id"] in failed["error"]["detail"] for run in runs] == [True, True, False]
    assert [fallback(api, model, gone) for model in ("shop", flipped["id"])] == ["unknown_user"] * 2
    assert api.wait(erase(api, dataset, gone))["receipt"]["damaged"] == failed["receipt"]["damaged"]

    for run in (cut, flipped):
        api.delete(path_of(run)).raise_for_status()
    receipt = api.finish(erase(api, dataset, gone))["receipt"]
    assert (receipt["users_found"], receipt["aliases"], receipt["damaged"]) == (1, ["shop"], [])
    assert traces(stack, gone) == []


def test_a_model_that_could_not_be_erased_from_is_not_loaded(own, small):
    (stack, api), gone = own, "dingo-6e02c7d1"
    dataset = api.upload(renamed(small, gone))
    run = api.train(dataset, **QUICK)
    flip_a_bit(next(file for file in stack.files_of(run) if file.suffix == ".safetensors"))
    assert api.wait(erase(api, dataset, gone))["receipt"]["damaged"] == [run["id"]]
    reply = api.get(f"/v1/models/{run['id']}/recommendations", params={"user_id": gone})
    api.delete(path_of(run)).raise_for_status()
    assert refusal(reply) == (503, "model_unavailable")


def test_an_erasure_reaches_other_datasets_only_when_told_to(own):
    api, files = own[1], {"interactions": "user_id,item_id\n7001,x\n7002,x\n7003,x\n"}
    one, other = api.upload(files), api.upload(files)
    assert api.post("/v1/erasures", json={"user_ids": [7001]}).status_code == 422
    erasure = api.finish(erase(api, one, 7001))
    assert [api.read(dataset)["profile"]["users"] for dataset in (one, other)] == [2, 3]
    api.finish(api.post("/v1/erasures", json={"user_ids": ["7002"], "all_datasets": True}))
    assert api.upload(files)["profile"]["users"] == 2
    assert api.delete(path_of(erasure)).status_code == 204
    assert api.finish(append(api, one, **files))["profile"]["users"] == 1


def test_withdrawals_hold_against_later_updates(own, small):
    api, user = own[1], "ibis-0c19"
    files = renamed(small, user)
    dataset = api.upload(files)
    plain = api.train(dataset, **QUICK)
    lists = api.train(dataset, "posterior", objective="ranking", **FAIR, **QUICK)

    def counts(job):
        profile = job["profile"]
        shares = [profile["attributes"][name]["disclosed_share"] for name in ("gender", "age")]
        return np.round([profile["consent"]["refused"], *(300 * share for share in shares)])

    receipt = api.finish(erase(api, dataset, user, what="consent"))["receipt"]
    assert list(counts(api.read(dataset)) - counts(dataset)) == [1, 0, 0]
    assert (len(receipt["runs"]), receipt["retrain"]) == (2, [lists["id"]])
    assert erase(api, dataset, user, what="attribute", attributes=["sex"]).status_code == 422
    api.finish(erase(api, dataset, user, what="attribute", attributes=["gender"]))
    updated = api.finish(append(api, dataset, users=files["users"]))
    assert list(counts(updated) - counts(dataset)) == [1, -1, 0]
    assert fallback(api, plain["id"], user) is None
