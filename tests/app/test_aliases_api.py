"""Aliases and the model cache, with two API processes on one store."""

import html
import io
import itertools
import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from fairrec.data.sample import write_sample
from fairrec_app.serving.lease import wait_for_leases
from tests.app.test_console import signed_in
from tests.servers import eventually
from tests.service import FAIR, NO_WORKER, QUICK, Api, new_stack, path_of, refusal

NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def other(stack, service):
    """A second API process, whose cache has room for one model only."""
    small = NO_WORKER | {"FAIRREC_MODEL_CACHE_SIZE": "1"}
    with stack.api(**small) as second, Api(second.url, service.key) as api:
        yield api


@pytest.fixture(scope="module")
def small(api, tmp_path_factory):
    files = write_sample(tmp_path_factory.mktemp("small"), users=300, items=60, rows_per_user=20)
    del files["items"]
    return api.upload(files)


@pytest.fixture(scope="module")
def runs(api, small):
    """The ids of three runs that have had no audit."""
    return [api.train(small, seed=seed)["id"] for seed in range(3)]


@pytest.fixture
def alias(api):
    name = f"alias-{next(NUMBERS)}"
    yield name
    api.delete(f"/v1/aliases/{name}")


def put(api, alias, run_id, reason=None, **more):
    return api.put(f"/v1/aliases/{alias}", json={"run_id": run_id, "reason": reason, **more})


def promote(api, alias, run_id, reason="for a test", **more):
    reply = put(api, alias, run_id, reason, **more)
    assert reply.status_code == 200, reply.text
    return reply.json()


def ask(api, model):
    return api.get(f"/v1/models/{model}/recommendations?user_id=u001")


def item_ids(reply):
    return [item["item_id"] for item in reply.json()["items"]]


def loaded_models(api):
    lines = api.get("/metrics").text.splitlines()
    return next(float(line.split()[1]) for line in lines if line.startswith("fairrec_loaded_m"))


def test_only_a_pass_is_promoted_without_a_reason(api, small, runs, alias):
    audit = {"attribute": "gender", "assume_consent": True}
    passed, strict = (api.train(small, **audit, tolerance=limit) for limit in (1, 1e-9))
    for run_id, reason in [(strict["id"], None), (strict["id"], " "), (runs[0], None)]:
        reply = api.put(f"/v1/aliases/{alias}", json={"run_id": run_id, "reason": reason})
        assert (reply.status_code, reply.json()["code"]) == (409, "reason_required")
    assert api.get(f"/v1/aliases/{alias}").status_code == 404

    assert promote(api, alias, passed["id"], None, serves=["scores"])["verdict"] == "pass"
    moved = promote(api, alias, strict["id"], "signed off")
    assert (moved["verdict"], moved["reason"]) == (
        strict["result"]["test"]["verdict"],
        "signed off",
    )
    assert moved in api.get("/v1/aliases").json()["items"]
    event = api.get(f"/v1/audit-log?target={alias}").json()["items"][0]
    assert (event["action"], event["details"]["reason"]) == ("alias.promote", "signed off")


def score(api, model):
    pairs = [{"user_id": "u001", "item_id": "job01"}]
    return api.post(f"/v1/models/{model}/scores", json={"pairs": pairs})


def rewrite(stack, run, column, value):
    stack.sql(
        f"UPDATE runs SET {column} = :json WHERE id = :id", json=json.dumps(value), id=run["id"]
    )


def test_a_pass_promotes_only_what_it_covers_and_the_alias_refuses_the_rest(
    api, other, small, alias
):
    run = api.train(small, **FAIR, **QUICK, tolerance=1)
    assert (run["result"]["test"]["verdict"], run["result"]["test"]["covers"]) == ("pass", "scores")
    for more in ({}, {"serves": ["lists"]}, {"serves": ["scores", "lists"]}):
        assert refusal(put(api, alias, run["id"], **more)) == (409, "reason_required")
    assert put(api, alias, run["id"], serves=[]).status_code == 422

    def answers():
        batch = other.post(f"/v1/models/{alias}/recommendations", json={"user_ids": ["u001"]})
        export = api.post("/v1/exports", json={"model": alias})
        return [
            reply.status_code for reply in (ask(other, alias), batch, export, score(other, alias))
        ]

    assert promote(api, alias, run["id"], None, serves=["scores"])["serves"] == ["scores"]
    assert answers() == [409, 409, 409, 200]
    assert refusal(ask(api, alias)) == (409, "not_served")
    promote(api, alias, run["id"], serves=["lists"])
    assert answers() == [200, 200, 202, 409]
    assert promote(api, alias, api.train(small, **QUICK)["id"])["serves"] == ["lists", "scores"]
    assert answers() == [200, 200, 202, 200]
    assert api.post(f"/v1/aliases/{alias}/rollback").json()["serves"] == ["lists"]
    assert answers() == [200, 200, 202, 409]


def test_lists_that_lose_to_the_most_popular_items_need_a_reason(api, stack, small_dataset, alias):
    run = api.train(small_dataset, **FAIR, **QUICK, objective="ranking", tolerance=1)
    result, ndcg = run["result"], run["result"]["test"]["ndcg"]
    assert (result["test"]["verdict"], result["test"]["covers"]) == ("pass", "lists")
    for popular, status in [(ndcg + 0.01, 409), (ndcg, 200), (None, 200)]:
        rewrite(stack, run, "result", result | {"popularity": {"ndcg": popular}})
        reply = put(api, alias, run["id"], serves=["lists"])
        assert (reply.status_code, "most popular" in reply.text) == (status, status == 409)


def test_promotion_and_pages_follow_the_verdict_of_the_served_model(
    api, service, stack, small, alias
):
    run = api.train(small, **FAIR, **QUICK, tolerance=1, refit=True)
    result = run["result"]
    assert result["test"]["verdict"] == "pass"
    rewrite(stack, run, "result", result | {"served": result["served"] | {"verdict": "fail"}})
    assert refusal(put(api, alias, run["id"], serves=["scores"])) == (409, "reason_required")
    assert promote(api, alias, run["id"])["verdict"] == "fail"
    with signed_in(service, service.key) as browser:
        row = browser.get("/console/runs").text.split(f'<tr id="{run["id"]}"')[1].split("</tr>")[0]
        form = browser.get(f"/console/runs/{run['id']}/promote").text
        for page in (row, form.split('name="alias"')[0]):  # Other runs follow, with their aliases.
            assert "badge fail" in page
            assert "badge pass" not in page


def test_no_reason_serves_a_model_that_reveals_answers(api, stack, small, runs, alias):
    run = api.train(small, "drfo", **FAIR, **QUICK, drfo={"max_steps": 2})
    promote(api, alias, run["id"])
    rewrite(stack, run, "spec", run["spec"] | {"fine_tuning": "paper"})  # as a stored run has it
    assert ask(api, alias).json()["model"] == run["id"]
    assert promote(api, alias, runs[0])["rollback_to"] is None
    assert refusal(put(api, alias, run["id"], "please")) == (409, "reveals_answers")
    rollback = api.post(f"/v1/aliases/{alias}/rollback", json={"reason": "please"})
    assert refusal(rollback) == (409, "reveals_answers")
    assert api.delete(path_of(run)).status_code == 204


def test_a_move_from_an_outdated_view_changes_nothing(api, runs, alias):
    assert refusal(put(api, alias, runs[0], "x", expect_run_id=runs[1])) == (409, "alias_moved")
    for expected, run_id in itertools.pairwise(["", *runs]):
        promote(api, alias, run_id, expect_run_id=expected)
    url, seen = f"/v1/aliases/{alias}/rollback", {"expect_run_id": runs[2]}
    with ThreadPoolExecutor() as threads:
        replies = list(threads.map(lambda _: api.post(url, json=seen), range(3)))
    assert sorted(reply.status_code for reply in replies) == [200, 409, 409]
    for expected in (runs[2], ""):
        assert refusal(put(api, alias, runs[0], "x", expect_run_id=expected)) == (
            409,
            "alias_moved",
        )
    assert ask(api, alias).json()["model"] == runs[1]


def test_the_console_sends_what_its_page_showed(api, service, runs, alias):
    def hidden(page):
        found = re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', page.text)
        return {name: html.unescape(value) for name, value in found}

    page, form = f"/console/aliases/{alias}", f"/console/runs/{runs[2]}/promote"
    typed = {"alias": alias, "reason": "x", "serves": "lists"}
    promote(api, alias, runs[0])
    with signed_in(service, service.key) as browser:
        outdated = hidden(browser.get(form))
        promote(api, alias, runs[1])
        refused = browser.post(form, data=outdated | typed)
        assert refused.status_code == 409
        assert browser.post(form, data=hidden(refused) | typed).status_code == 303
        assert "Serves lists from" in browser.get(page).text
        shown = hidden(browser.get(page))
        assert [browser.post(f"{page}/rollback", data=shown).status_code for _ in "12"] == [
            303,
            409,
        ]
        assert ask(api, alias).json()["model"] == runs[1]
        browser.post(f"{page}/unavailable", data={"add": "a\r\nb c\r\n"})
    assert api.get(f"/v1/aliases/{alias}/unavailable").json() == {"item_ids": ["a", "b c"]}


def test_a_rollback_checks_the_file_also_of_a_model_in_memory(api, stack, small, runs, alias):
    run = api.train(small, **QUICK)
    promote(api, alias, run["id"])
    promote(api, alias, runs[0])
    [file] = (stack.home / "files/runs" / run["id"]).rglob("*.safetensors")
    file.write_bytes(file.read_bytes()[:100])
    assert refusal(api.post(f"/v1/aliases/{alias}/rollback")) == (503, "model_unavailable")
    assert ask(api, alias).json()["model"] == runs[0]
    assert api.delete(f"{path_of(run)}?force=true").status_code == 204


def test_an_experiment_is_kept_for_a_rollback_to_one_of_its_runs(api, small, runs, alias):
    grid = {"base": {"dataset_id": small["id"], **QUICK}, "grid": {"method": ["mf"]}}
    experiment = api.finish(api.post("/v1/experiments", json=grid))
    promote(api, alias, experiment["cells"][0]["run_id"])
    promote(api, alias, runs[0])
    assert refusal(api.delete(path_of(experiment))) == (409, "needed_for_rollback")
    promote(api, alias, runs[1])
    assert api.delete(path_of(experiment)).status_code == 204


def test_changes_to_unavailable_items_that_arrive_together_all_hold(api, other, runs, alias):
    promote(api, alias, runs[0])
    url, best = f"/v1/aliases/{alias}/unavailable", item_ids(ask(api, alias))
    api.put(url, json={"item_ids": ["stays", 7]})
    changes = [{"add": [item_id]} for item_id in best] + [{"remove": ["7", "never there"]}]
    with ThreadPoolExecutor() as threads:
        for client, change in zip(itertools.cycle([api, other]), changes):
            threads.submit(client.patch, url, json=change)
    assert api.get(url).json()["item_ids"] == sorted([*best, "stays"])
    assert set(best).isdisjoint(item_ids(ask(other, alias)))
    assert api.patch(url, json={"add": [7], "remove": ["7"]}).status_code == 422


def test_rollbacks_undo_promotions_one_by_one(api, other, runs, alias):
    for run_id in [*runs, runs[2]]:  # the last is a retry
        promote(api, alias, run_id, f"try {run_id}")
        assert ask(other, alias).json()["model"] == run_id
    for run_id, body in [(runs[1], {"reason": "too slow"}), (runs[0], None)]:
        assert api.post(f"/v1/aliases/{alias}/rollback", json=body).json()["run_id"] == run_id
        assert ask(other, alias).json() == ask(api, run_id).json()
    assert api.post(f"/v1/aliases/{alias}/rollback").json()["code"] == "nothing_to_roll_back"

    history = api.get(f"/v1/aliases/{alias}/history").json()["items"]
    assert [(move["action"], move["run_id"], move["reason"]) for move in history] == [
        ("rollback", runs[0], None),
        ("rollback", runs[1], "too slow"),
        *(("promote", run_id, f"try {run_id}") for run_id in reversed(runs)),
    ]
    assert loaded_models(other) == 1


def test_moves_under_load_fail_no_request_and_hold_everywhere_at_once(api, other, runs, alias):
    expected = {run_id: ask(api, run_id).json() for run_id in runs}
    promote(api, alias, runs[0])
    done = threading.Event()

    def keep_asking(client):
        answered = set()
        while not done.wait(0.002):
            answer = ask(client, alias).json()
            assert answer == expected[answer["model"]]
            answered.add(answer["model"])
        return answered

    with ThreadPoolExecutor() as threads:
        askers = [threads.submit(keep_asking, client) for client in (api, other)]
        try:
            for run_id, mover in zip(runs * 4, itertools.cycle([api, other])):
                promote(mover, alias, run_id)
                assert [ask(client, alias).json()["model"] for client in (api, other)] == [
                    run_id
                ] * 2
        finally:
            done.set()
    assert all(len(asker.result()) > 1 for asker in askers)


def test_rival_promotions_leave_one_consistent_history(api, other, runs, alias):
    with ThreadPoolExecutor() as threads:
        list(threads.map(promote, [api, other, api], [alias] * 3, runs))
    served = [api.get(f"/v1/aliases/{alias}").json()["run_id"]]
    served += [api.post(f"/v1/aliases/{alias}/rollback").json()["run_id"] for _ in range(2)]
    assert sorted(served) == sorted(runs)


def test_unavailable_items_leave_lists_and_exports(api, other, runs, alias):
    promote(api, alias, runs[0])
    gone = item_ids(ask(other, alias))[:2]
    url = f"/v1/aliases/{alias}/unavailable"
    assert api.put(url, json={"item_ids": [*gone, 7, "7"]}).status_code == 200
    assert api.get(url).json() == {"item_ids": sorted([*gone, "7"])}
    assert promote(api, alias, runs[1])["unavailable_items"] == 3
    api.post(f"/v1/aliases/{alias}/rollback")

    listed = item_ids(ask(other, alias))
    assert (len(listed), listed[:8]) == (10, item_ids(ask(other, runs[0]))[2:])
    body = {"user_ids": ["u001", "nobody"], "candidates": [*gone, listed[0]]}
    for answer in other.post(f"/v1/models/{alias}/recommendations", json=body).json()["results"]:
        assert [item["item_id"] for item in answer["items"]] == listed[:1]
    pairs = [{"user_id": "u001", "item_id": item_id} for item_id in (gone[0], listed[0])]
    scores = other.post(f"/v1/models/{alias}/scores", json={"pairs": pairs}).json()["scores"]
    assert [pair.get("unavailable") for pair in scores] == [True, None]
    export = api.finish(api.post("/v1/exports", json={"model": alias}))
    rows = pd.read_parquet(io.BytesIO(api.get(f"/v1/exports/{export['id']}/file").content))
    assert list(rows.item_id[:10]) == listed
    assert not rows.item_id.isin(gone).any()

    api.put(url, json={"item_ids": []})
    assert item_ids(ask(other, alias))[:2] == gone


def test_a_score_key_reaches_aliases_alone(api, runs, alias):
    promote(api, alias, runs[0])
    with api.with_scope("score") as scorer:
        assert ask(scorer, alias).status_code == 200
        for refused in [
            ask(scorer, runs[0]),
            scorer.post(f"/v1/models/{runs[0]}/recommendations", json={"user_ids": []}),
            scorer.post(f"/v1/models/{runs[0]}/scores", json={"pairs": []}),
            scorer.get(f"/v1/models/{alias}/file"),
            scorer.post("/v1/exports", json={"model": alias}),
            scorer.post(f"/v1/aliases/{alias}/rollback"),
        ]:
            assert refused.status_code == 403


def test_a_run_is_deleted_only_once_no_alias_serves_it(api, other, small, runs, alias):
    run_id = api.train(small)["id"]
    promote(api, alias, run_id)
    assert api.delete(f"/v1/runs/{run_id}").status_code == 409
    promote(api, alias, runs[0])
    assert ask(other, run_id).status_code == 200
    assert refusal(api.delete(f"/v1/runs/{run_id}")) == (409, "needed_for_rollback")
    assert api.get(f"/v1/aliases/{alias}").json()["rollback_to"]["run_id"] == run_id
    assert api.delete(f"/v1/runs/{run_id}?force=true").status_code == 204
    assert api.get(f"/v1/aliases/{alias}").json()["rollback_to"] is None
    assert ask(other, run_id).status_code == 404
    assert api.post(f"/v1/aliases/{alias}/rollback").json()["code"] == "run_deleted"
    eventually(lambda: loaded_models(other) == 0)

    assert ask(other, alias).json()["model"] == runs[0]
    assert api.delete(f"/v1/aliases/{alias}").status_code == 204
    assert ask(other, alias).status_code == 404


def test_a_damaged_model_is_never_promoted(api, stack, small, runs, alias):
    promote(api, alias, runs[0])
    run_id = api.train(small)["id"]
    [file] = (stack.home / "files/runs" / run_id).rglob("*.safetensors")
    file.write_bytes(file.read_bytes()[:100])
    reply = api.put(f"/v1/aliases/{alias}", json={"run_id": run_id, "reason": "for a test"})
    assert (reply.status_code, reply.json()["code"]) == (503, "model_unavailable")
    assert ask(api, alias).json()["model"] == runs[0]
    assert api.delete(f"/v1/runs/{run_id}").status_code == 204


def test_requests_that_cannot_work_are_refused_by_name(api, runs):
    body = {"run_id": runs[0], "reason": "for a test"}
    assert "like an id" in api.put(f"/v1/aliases/{runs[1]}", json=body).json()["detail"]
    assert api.put("/v1/aliases/two words", json=body).status_code == 422
    assert api.put("/v1/aliases/fine", json=body | {"run_id": "fine"}).status_code == 404
    assert api.put("/v1/aliases/fine/unavailable", json={"item_ids": []}).status_code == 404
    export = api.post("/v1/exports", json={"model": runs[0], "categories": ["any"]})
    assert (export.status_code, export.json()["code"]) == (422, "no_categories")


def test_scoring_goes_on_without_redis_and_without_the_database(tmp_path, sample_files):
    with (
        new_stack("servers", tmp_path) as stack,
        stack.running() as service,
        Api(service.url, service.key) as api,
    ):
        run_id = api.train(api.upload(sample_files), model={"max_steps": 5})["id"]
        stack.redis.stop()
        promote(api, "production", run_id)
        answer = ask(api, "production").json()
        assert len(answer["items"]) == 10
        stack.postgres.stop()
        wait_for_leases()
        assert ask(api, "production").json() == answer
        assert ask(api, "never-loaded").json()["code"] == "database_unavailable"
