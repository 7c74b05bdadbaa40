"""Datasets, their versions, erasures and audits, through HTTP."""

import csv
import gzip
import io
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairrec.data.sample import write_sample
from fairrec.reading.options import PADDING
from tests.servers import eventually
from tests.service import (
    NO_WORKER,
    QUICK,
    Api,
    append,
    fallback,
    path_of,
    post_audit,
)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    files = write_sample(tmp_path_factory.mktemp("small"), users=300, items=96, rows_per_user=25)
    return {part: file.read_text() for part, file in files.items()}


def test_a_version_leaves_the_one_before_as_it_was_and_deleting_frees_files(api, stack, small):
    first = api.upload(small, options='{"attributes": ["gender"]}')
    new = {"interactions": "new,job001,5,1800000000\n", "users": "user_id,gender,age\nnew,f,1\n"}
    second = api.finish(append(api, first, **new))
    assert (second["version"], second["previous_id"]) == (2, first["id"])
    assert second["profile"]["interactions"] == first["profile"]["interactions"] + 1
    assert list(second["profile"]["attributes"]) == ["gender"]
    assert api.read(first) == first
    versions = api.get("/v1/datasets", params={"first_id": first["id"]}).json()["items"]
    assert [version["version"] for version in versions] == [2, 1]
    assert api.post(f"{path_of(first)}/versions").status_code == 422

    assert api.delete(path_of(first)).status_code == 204
    run = api.train(second, **QUICK)
    assert (run["dataset_id"], fallback(api, run["id"], "new")) == (second["id"], None)

    assert stack.files_of(second)
    eventually(lambda: not [file for file in stack.files_of(second) if "uploads" in file.parts])
    assert api.delete(path_of(second)).status_code == 409
    assert [api.delete(path_of(job)).status_code for job in (run, second)] == [204, 204]
    assert stack.files_of(first) + stack.files_of(second) + stack.files_of(run) == []


def test_forms_as_browsers_and_curl_send_them(api):
    rows = ("x.csv", "a;x\nb;x\n")
    options = ("options.json", '{"interactions": {"columns": ["item_id", "user_id"]}}')
    parts = {"interactions": rows, "users": ("", b""), "options": options}
    dataset = api.finish(api.post("/v1/datasets", files=parts, data={"name": "", "items": ""}))
    assert (dataset["name"], dataset["profile"]["items"]) == ("x.csv", 2)
    for options in "{", '{"colums": []}', '{"users": {"encoding": "rot13"}}', "[]":
        reply = api.post("/v1/datasets", files={"interactions": rows}, data={"options": options})
        assert reply.status_code == 422, options


def test_a_failed_upload_names_its_faults_and_keeps_no_file(api, stack):
    job = api.wait(api.post_dataset({"interactions": "user_id,item_id,rating\na,x,good\nb,,1\n"}))
    assert job["error"]["code"] == "invalid_value"
    assert "line 2, column `rating`" in job["error"]["detail"]
    assert "line 3, column `item_id`" in job["error"]["detail"]
    eventually(lambda: not stack.files_of(job))


IDS = st.text(st.characters(codec="utf-8"), min_size=1, max_size=30).filter(
    lambda id: id == id.strip(PADDING)
)
AWKWARD = ["007", "7", "7.0", "NA", "null", "9" * 20, "é", "e\u0301", "a/b", "=1+1", 'a,"b"\r\nc']


@settings(derandomize=True, max_examples=4, deadline=None, database=None)
@given(st.sets(IDS, min_size=25, max_size=40))
def test_any_id_comes_back_as_it_was_typed(api, drawn):
    ids = sorted(drawn.union(AWKWARD))
    seen = {
        user: [ids[(at + step) % len(ids)] for step in range(10)] for at, user in enumerate(ids)
    }
    writer = csv.writer(content := io.StringIO())
    writer.writerow(["user_id", "item_id"])
    writer.writerows((user, item) for user, items in seen.items() for item in items)
    run = api.train(api.upload({"interactions": content.getvalue()}), **QUICK)
    reply = api.post(f"/v1/models/{run['id']}/recommendations", json={"user_ids": ids, "k": 100})
    for user, result in zip(ids, reply.json()["results"], strict=True):
        assert (result["user_id"], result["fallback"]) == (user, None)
        assert {item["item_id"] for item in result["items"]} == set(ids) - set(seen[user])


@pytest.mark.parametrize("objective", ["rating", "ranking"])
def test_awkward_data_trains_or_is_refused_by_name(api, objective):
    random = np.random.default_rng(0)
    rows = [("all", item) for item in range(30)] + [(f"one{user}", user) for user in range(10)]
    rows += [(f"u{user}", item) for user in range(20) for item in random.permutation(30)[:12]]
    frame = pd.DataFrame(rows, columns=["user_id", "item_id"])
    frame["rating"] = random.integers(1, 6, len(frame))
    users = "".join(f"u{n},{'FM'[n % 2]},{'AB'[n < 2]},\n" for n in range(20))
    files = {"interactions": frame.to_csv(), "users": "user_id,gender,rare,nobody\n" + users}
    dataset = api.upload(files)
    spec = {"objective": objective, "assume_consent": True}
    run = api.train(dataset, model={"factors": 64}, **spec)
    reply = api.get(f"/v1/models/{run['id']}/recommendations", params={"user_id": "all"})
    assert (reply.json()["items"], fallback(api, run["id"], "one3")) == ([], None)
    for attribute in "rare", "nobody":
        reply = api.post_run(dataset, "posterior", attribute=attribute, **spec)
        assert (reply.status_code, attribute in reply.json()["detail"]) == (422, True)


def test_an_audit_finds_a_planted_gap_in_scores_and_in_lists(api, stack, tmp_path):
    files = write_sample(tmp_path, users=400, items=96, rows_per_user=25, disclosed=1)
    dataset = api.upload(files)
    rows = pd.read_csv(files["interactions"]).merge(pd.read_csv(files["users"]))
    rows["score"] = 0.4 + 0.1 * (rows.gender == "F")
    scores = rows[["user_id", "item_id", "score"]].to_csv(sep=";", decimal=",", index=False)
    audit = api.finish(post_audit(api, dataset, scores))
    assert audit["result"]["test"]["dp"]["true"] == pytest.approx(0.1)
    assert (audit["result"]["test"]["verdict"], audit["file"]["rows"]) == ("fail", len(rows))
    eventually(lambda: not stack.files_of(audit))

    rows["rank"] = rows.groupby("user_id").cumcount() + 1
    lists = api.finish(post_audit(api, dataset, rows[["user_id", "item_id", "rank"]].to_csv()))
    assert (lists["spec"]["criterion"], lists["result"]["test"]["covers"]) == ("exposure", "lists")
    assert post_audit(api, dataset, scores, attribute="height").status_code == 422
    assert post_audit(api, dataset, scores, method="mf").status_code == 422
    assert api.wait(post_audit(api, dataset, "a,b\n"))["error"]["code"] == "missing_column"


UNDER_A_CAP = """
import os, resource, sys, time
from fairrec.reading.dataset import read_dataset
from fairrec.errors import FairrecError
from fairrec.reading.options import Limits
resource.setrlimit(resource.RLIMIT_DATA, (2**30 + 2**29,) * 2)
for path in sys.argv[1:]:
    try:
        read_dataset(path, limits=Limits(unpacked_bytes=2**31))  # still above the cap
    except FairrecError as error:
        print(error.code)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_files_past_a_limit_are_refused_under_a_cap_on_memory(tmp_path):
    row = b"a" * 500 + b"," + b"b" * 500 + b"\n"
    long_text = pa.DictionaryArray.from_arrays(np.zeros(10**5, np.int8), ["x" * 10**5])
    pq.write_table(pa.table({"user_id": long_text, "item_id": long_text}), tmp_path / "parquet")
    # Members of a gzip file follow one another, so 16 GB take no time to pack.
    (tmp_path / "size").write_bytes(gzip.compress(row * 2**14) * 1000)
    (tmp_path / "line").write_bytes(gzip.compress(b"a" * 2**24) * 1000)
    (tmp_path / "columns").write_bytes((b"a," * 400_000 + b"\n") * 20)
    with zipfile.ZipFile(tmp_path / "xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("[Content_Types].xml", b" " * 10**8)
    files = list(tmp_path.iterdir())
    codes = subprocess.check_output([sys.executable, "-c", UNDER_A_CAP, *files], text=True)
    assert codes.split() == ["limit_exceeded"] * 5


def test_an_upload_past_the_limit_is_refused_before_it_is_read(stack, service):
    env = NO_WORKER | {"FAIRREC_MAX_UPLOAD_SIZE": "1000"}
    with stack.api(**env) as second, Api(second.url, service.key) as api:
        reply = api.post_dataset({"interactions": "a,b\n" * 1000})
    assert (reply.status_code, reply.json()["code"]) == (413, "too_large")
