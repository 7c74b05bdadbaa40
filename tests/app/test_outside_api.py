"""Correcting another system's model: over HTTP, and by the client, command line and console."""

import html
import io
import json
import re

import pandas as pd
import pytest

from fairrec.client import Client
from fairrec.recommender import Recommender
from tests.app.test_cli import fairrec  # noqa: F401
from tests.app.test_console import GENDER, made_by, page_of, signed_in
from tests.candidates import as_lists, assert_same_lists, candidates_for
from tests.servers import eventually
from tests.service import FAIR, QUICK, erase, path_of, refusal

pytestmark = pytest.mark.one_stack

STRICT = {"method": "posterior", "tolerance": 0.001, **FAIR}


def post_outside(api, dataset, scores, options=None, headers=None, **spec):
    text = scores if isinstance(scores, str) else scores.to_csv(index=False)
    fields = {"spec": json.dumps({"dataset_id": dataset["id"], **spec})}
    fields["options"] = json.dumps(options or {})
    files = {"scores": ("log.csv", text)}
    return api.post("/v1/runs/outside", files=files, data=fields, headers=headers)


def rerank(api, model, lists, **more):
    body, headers = json.dumps({"lists": lists, **more}), {"Content-Type": "application/json"}
    return api.post(f"/v1/models/{model}/rerank", content=body, headers=headers)


def results(api, model, lists, **more):
    return rerank(api, model, lists, **more).raise_for_status().json()["results"]


def promote(api, alias, run, **more):
    return api.put(f"/v1/aliases/{alias}", json={"run_id": run["id"], "reason": "a test", **more})


def counters(api):
    found = re.findall(r"^fairrec_rerank_\w+_total (.+)", api.get("/metrics").text, re.M)
    return pd.Series(map(float, found))


@pytest.fixture(scope="module")
def frame(small_files):
    return candidates_for(pd.read_csv(small_files["interactions"]))


@pytest.fixture(scope="module")
def lists(frame):
    return as_lists(frame)


@pytest.fixture(scope="module")
def outside(api, small_dataset, frame):
    renamed, options = frame.rename(columns={"score": "p"}), {"rename": {"p": "score"}}
    return api.finish(post_outside(api, small_dataset, renamed, options, **STRICT))


def test_it_is_an_ordinary_run_whose_file_is_gone(api, stack, outside, frame):
    spec, result = outside["spec"], outside["result"]
    assert (spec["model"]["kind"], spec["objective"]) == ("outside", "ranking")
    assert (outside["file"]["rows"], outside["file"]["columns"]["score"]) == (len(frame), "p")
    assert result["test"]["exposure"]["estimate"] < result["baseline"]["exposure"]["estimate"]
    assert "verdict" in api.get(f"{path_of(outside)}/report").text.lower()
    predictions = pd.read_csv(io.StringIO(api.get(f"{path_of(outside)}/predictions").text))
    assert len(predictions) == len(frame) / 2
    assert (predictions.score != predictions.uncorrected).any()
    kept = ["model.safetensors", "predictions.parquet"]
    eventually(lambda: [file.name for file in stack.files_of(outside)] == kept)


def test_settings_are_refused_at_once_and_a_retry_gives_the_same_run(api, small_dataset, frame):
    def post(**more):
        return post_outside(api, small_dataset, frame[:80], **more)

    assert refusal(post(**FAIR)) == (422, "invalid_request")
    assert refusal(post(method="drfo", **FAIR)) == (422, "unsupported_combination")
    assert refusal(post(method="posterior", attribute="gender")) == (422, "consent_required")
    same = {"headers": {"Idempotency-Key": "outside"}, **STRICT}
    assert post(**same).json()["id"] == post(**same).json()["id"]
    assert refusal(post(**same, k=5)) == (422, "idempotency_key_reused")


def test_each_kind_of_run_refuses_the_other_kinds_questions(api, outside, small_dataset, lists):
    model, pairs = f"/v1/models/{outside['id']}", [{"user_id": "u001", "item_id": "job01"}]
    for reply in (
        api.get(f"{model}/recommendations?user_id=u001"),
        api.post(f"{model}/recommendations", json={"user_ids": ["u001"]}),
        api.post(f"{model}/scores", json={"pairs": pairs}),
        api.post("/v1/exports", json={"model": outside["id"]}),
    ):
        assert refusal(reply) == (409, "outside_model")
    trained = api.train(small_dataset, **QUICK)
    assert refusal(rerank(api, trained["id"], lists[:1])) == (409, "not_an_outside_model")


def test_http_the_client_the_model_file_and_the_command_agree(
    api,
    service,
    outside,
    frame,
    lists,
    fairrec,  # noqa: F811
):
    batch = results(api, outside["id"], lists, k=10)
    sent = [[item["item_id"] for item in each["items"][:10]] for each in lists]
    assert [[item["item_id"] for item in each["items"]] for each in batch] != sent
    assert [results(api, outside["id"], [each], k=10)[0] for each in lists[:20]] == batch[:20]
    with Client(service.url, service.key) as client:
        found = client.rerank(outside["id"], lists * 3, 10)
        file = client.download_model(outside["id"], "model.safetensors")
    assert [each.model_dump(exclude={"model"}, exclude_unset=True) for each in found] == batch * 3
    assert Recommender.load(file).rerank(lists, 10) == batch
    frame.to_csv("log.csv", index=False)
    for model in (file, outside["id"]):
        assert fairrec("rerank", model, "log.csv", "-o", "out.csv", "-k", 10, "--json")["lists"]
        assert_same_lists(pd.read_csv("out.csv"), batch)


@pytest.mark.parametrize("others", [1, 300])
def test_bad_ids_and_short_lists_are_answered_and_counted(api, outside, lists, others):
    items = lists[0]["items"]
    strange = [{"item_id": id, "score": 1e9} for id in ("\ud800", "x" * 5000, 7)]
    asked = [{"user_id": id, "items": items} for id in ("", "nobody", "x" * 5000)]
    asked += [{"user_id": "u001", "items": each} for each in (strange + items, items[:10], [])]
    before = counters(api)
    found = results(api, outside["id"], asked + lists[:others])
    assert list(counters(api) - before) == [2, 3]
    for each in found[:3]:
        assert (each["corrected"], each["fallback"], each["items"]) == (
            False,
            "unknown_user",
            items,
        )
    assert {"item_id": "7", "score": 1e9} in found[3]["items"]
    assert [len(each["items"]) for each in found[3:7]] == [43, 10, 0, 40]
    results(api, outside["id"], asked[4:5], k=9)
    assert list(counters(api) - before) == [2, 3]


@pytest.mark.parametrize(
    "items",
    [
        [{"item_id": "a", "score": 1.0}, {"item_id": "b"}],
        [{"item_id": "a", "score": 1.0, "rank": 1}, {"item_id": "b"}],
        [{"item_id": "a", "score": float("nan")}],
        [{"item_id": "a"}, {"item_id": "b", "score": 1}],
        [{"item_id": "a", "score": 10**400}],
        [{"item_id": "a", "score": "1"}],
        [{"item_id": "a", "score": True}],
        [{"item_id": "a", "rank": 1.0}],
        [{"item_id": 7.0}],
        [{"item_id": None}],
        [{"item_id": "a"}] * 10_001,
        ["a"],
        {},
    ],
    ids=lambda items: str(items)[:50],
)
def test_a_faulty_list_is_named(api, outside, lists, items):
    reply = rerank(api, outside["id"], [lists[0], {"user_id": "u001", "items": items}])
    assert refusal(reply)[0] == 422
    assert "`lists.1" in reply.json()["detail"]


def test_limits_of_a_request(api, outside):
    one, long = ({"user_id": 1, "items": [{"item_id": 1}] * n} for n in (1, 10_000))
    for lists, more in ([one] * 1001, {}), ([long] * 21, {}), ([one], {"k": 0}), ([one], {"n": 1}):
        assert refusal(rerank(api, outside["id"], lists, **more)) == (422, "invalid_request")


def test_an_alias_serves_what_the_run_corrects_without_its_unavailable_items(
    api,
    small_dataset,
    outside,
    frame,
    lists,
    fairrec,  # noqa: F811
):
    assert refusal(promote(api, "ranker", outside, serves=["scores"])) == (409, "not_served")
    promote(api, "ranker", outside, serves=["lists"]).raise_for_status()
    scorer, first = api.with_scope("score"), results(api, outside["id"], lists[:1], k=10)
    assert results(scorer, "ranker", lists[:1], k=10) == first
    assert refusal(rerank(scorer, outside["id"], lists[:1])) == (403, "forbidden")
    assert refusal(rerank(api.with_scope("review"), "ranker", lists[:1])) == (403, "forbidden")

    of_scores = api.finish(post_outside(api, small_dataset, frame, objective="rating", **STRICT))
    promote(api, "ranker", of_scores, serves=["scores"]).raise_for_status()
    assert rerank(scorer, "ranker", lists[:1]).json()["model"] == of_scores["id"]
    api.post("/v1/aliases/ranker/rollback").raise_for_status()

    gone = first[0]["items"][0]["item_id"]
    api.put("/v1/aliases/ranker/unavailable", json={"item_ids": [gone]}).raise_for_status()
    found = results(scorer, "ranker", lists, k=10)
    assert found == results(api, outside["id"], as_lists(frame[frame.item_id != gone]), k=10)
    frame.to_csv("log.csv", index=False)
    fairrec("rerank", "ranker", "log.csv", "-o", "out.parquet", "-k", 10)
    assert_same_lists(pd.read_parquet("out.parquet"), found)


def test_a_review_key_gets_no_list_from_a_trained_run(api, small_dataset):
    run = api.train(small_dataset, **QUICK)
    reply = api.with_scope("review").get(f"/v1/models/{run['id']}/recommendations?user_id=u001")
    assert refusal(reply) == (403, "forbidden")


def test_an_erased_user_leaves_the_run_and_no_later_error_names_them(
    api, small_files, frame, lists
):
    dataset, user = api.upload(small_files), lists[0]["user_id"]
    run = api.finish(post_outside(api, dataset, frame, **STRICT))
    before = results(api, run["id"], lists[:2])
    api.finish(erase(api, dataset, user))
    after = results(api, run["id"], lists[:2])
    assert (after[0]["fallback"], after[1]) == ("unknown_user", before[1])
    for path in (f"{path_of(run)}/predictions", f"/v1/models/{run['id']}/file"):
        assert user.encode() not in api.get(path).content
    shifted = f"user_id,item_id,score\nu002,job01,1\nu002,job02,{user}\n"
    failed = api.wait(post_outside(api, dataset, shifted, **STRICT))
    assert failed["error"]["code"] == "invalid_value"
    assert user not in failed["error"]["detail"]


def test_the_command_starts_a_run_from_a_folder_and_force_deletes_it(
    api,
    small_dataset,
    outside,
    frame,
    tmp_path,
    fairrec,  # noqa: F811
):
    for request, rows in frame.groupby("request_id"):
        (folder := tmp_path / "log" / f"request_id={request}").mkdir(parents=True)
        rows.drop(columns="request_id").to_parquet(folder / "part-00000.parquet", index=False)
    settings = "--attribute", "gender", "--assume-consent", "--tolerance", 0.001
    run = fairrec("correct", small_dataset["id"], "log", *settings, "--json")
    assert (run["name"], run["result"]["data"]["lists"]) == ("log.zip", 400)
    assert run["result"]["test"]["verdict"] in fairrec("runs", "show", run["id"]).out
    for each in (run, outside):
        promote(api, "forced", each).raise_for_status()
    fairrec("runs", "delete", run["id"], "-y", "--force")
    assert api.get(path_of(run)).status_code == 404


def test_the_console_starts_a_run_and_tries_a_list(api, service, small_dataset, frame, lists):
    form, files = f"/console/runs/outside?dataset_id={small_dataset['id']}", {}
    files["scores"] = "log.csv", frame.to_csv(index=False)
    with signed_in(service, service.key) as console:
        assert "/console/runs/outside" in console.get("/console/runs").text
        assert 'name="scores"' in console.get(form).text
        assert console.post(form, data=GENDER, files=files).status_code == 422
        fields = GENDER | {"method": "posterior", "criterion": "exposure", "points": "0.1"}
        run = made_by(api, console.post(form, data=fields, files=files))
        for page in (page_of(run), "/console/runs"):
            assert console.get(page).status_code == 200
        api.finish(run)
        for page in (page_of(run), f"{page_of(run)}/promote", f"/console/compare?run={run['id']}"):
            assert console.get(page).status_code == 200
        page = console.get(f"/console/try?model={run['id']}").headers["location"]
        assert 'name="items"' in console.get(page).text
        items = [each["item_id"] for each in lists[0]["items"]] + ["<b>"]
        typed = {"user_id": lists[0]["user_id"], "items": "\r\n".join(items)}
        shown = re.findall(r'<th scope="row">(.*?)<', console.post(page, data=typed).text)
        assert console.post(page, data=typed | {"scores": "1"}).status_code == 422
    asked = {"user_id": typed["user_id"], "items": [{"item_id": id} for id in items]}
    expected = [each["item_id"] for each in results(api, run["id"], [asked])[0]["items"]]
    assert list(map(html.unescape, shown)) == expected
