"""Posted events, items and answers: what aliases serve, what versions hold, and what is kept."""

import csv
import io
import json
import time

import pandas as pd
import pytest

from fairrec.client import Client
from fairrec.data.job_board import JobBoard
from fairrec.recommender import Recommender
from fairrec_app.cli import main
from tests.app.test_outside_api import STRICT, post_outside, results
from tests.candidates import as_lists, candidates_for
from tests.servers import eventually
from tests.service import FAIR, QUICK, erase, path_of, refusal

BOARD = JobBoard(users=300, items=80, rows_per_user=25)
TIMED = {"timestamp": int(time.time())}


class Site:
    """A dataset of its own, with an alias."""

    def __init__(self, api, files, method="mf", **spec):
        self.api, self.dataset = api, api.upload(files)
        self.path, self.alias = path_of(self.dataset), f"live-{self.dataset['id'][-8:]}"
        self.run = self.promote(api.train(self.dataset, method, **spec))

    def promote(self, run):
        body = {"run_id": run["id"], "reason": "a test"}
        self.api.put(f"/v1/aliases/{self.alias}", json=body).raise_for_status()
        return run

    def post(self, **batch):
        [subject] = batch
        return self.api.post(f"{self.path}/{subject}", json=batch).raise_for_status().json()

    def answer(self, user_id, model=None, **query):
        path = f"/v1/models/{model or self.alias}/recommendations"
        return self.api.get(path, params={"user_id": user_id, **query}).raise_for_status().json()

    def listed(self, user_id, model=None, **query):
        return [item["item_id"] for item in self.answer(user_id, model, **query)["items"]]

    def next_version(self):
        return self.api.finish(self.api.post(f"{self.path}/versions"))

    def export(self, model=None):
        export = self.api.post("/v1/exports", json={"model": model or self.alias, "format": "csv"})
        self.exported = self.api.finish(export)
        lists = {}
        for row in csv.DictReader(io.StringIO(self.api.get(f"{path_of(self.exported)}/file").text)):
            lists.setdefault(row["user_id"], []).append((row["item_id"], float(row["score"])))
        return lists

    def download(self, folder):
        file = folder / "model.safetensors"
        file.write_bytes(self.api.get(f"/v1/models/{self.alias}/file").raise_for_status().content)
        return Recommender.load(file)


def applied(user_id, *item_ids, **more):
    return [{"user_id": user_id, "item_id": id_, "event": "apply", **more} for id_ in item_ids]


def ids_of(answer):
    return [item["item_id"] for item in answer["items"]]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return BOARD.write(tmp_path_factory.mktemp("board"))


@pytest.fixture(scope="module")
def site(api, files):
    return Site(api, files, "posterior", **FAIR, repeats=False, accuracy_budget=0.5)


def test_an_alias_reflects_events_and_a_run_does_not(site, tmp_path):
    model, before = site.download(tmp_path), site.listed("u001")
    liked, shown = before[:2], before[2]
    events = applied("u001", *liked, **TIMED) + applied(" new ", *liked, **TIMED)
    events.append({"user_id": "u001", "item_id": shown, "event": "Impression", **TIMED})
    assert site.post(events=events)["accepted"] == 5
    eventually(lambda: site.answer("new")["fallback"] == "history")

    recent = [(item_id, "apply", None, 1000 * TIMED["timestamp"]) for item_id in liked]
    expected = model.recommend(["u001", "new"], recent={"u001": recent, "new": recent})
    assert [site.listed("u001"), site.listed("new")] == list(map(ids_of, expected))
    assert not set(liked) & set(site.listed("u001"))
    assert shown in site.listed("u001", k=1000)
    users = ["u001", "new", *(f"u{number}" for number in range(100, 110))]
    batch = site.api.post(f"/v1/models/{site.alias}/recommendations", json={"user_ids": users})
    assert batch.json()["results"][:2] == expected
    exported = site.export()
    assert [[id_ for id_, _ in exported[user]] for user in users[:2]] == list(map(ids_of, expected))
    assert site.listed("u001", site.run["id"]) == before
    assert site.answer("new", site.run["id"])["fallback"] == "unknown_user"


def test_a_batch_says_what_became_of_each_event(site):
    events = [*applied("a", "job01", event_id=1), {"user_id": "a", "event_id": "x"}]
    events += applied("a", "job02", event_id="1") + applied("a\0b", "job03")
    first, again = site.post(events=events), site.post(events=events[:1])
    assert (first["accepted"], first["duplicates"]) == (2, 1)
    [rejected] = first["rejected"]
    assert (rejected["index"], rejected["event_id"]) == (1, "x")
    assert "item_id" in rejected["detail"]
    assert (again["accepted"], again["duplicates"]) == (0, 1)
    assert site.post(events=applied("a", "job04", event_id="x"))["accepted"] == 1

    def post(events):
        return refusal(site.api.post(f"{site.path}/events", json={"events": events}))

    kinds = [{"user_id": "a", "item_id": "job01", "event": f"kind{n}"} for n in range(120)]
    assert 0 < site.post(events=kinds)["accepted"] < 100
    assert post([{"user_id": "a"}]) == (422, "all_rejected")
    assert post([{}] * 10_001) == post({"user_id": "a"}) == (422, "invalid_request")


def test_an_events_key_posts_to_its_datasets_and_reads_nothing(api, site, small_dataset):
    made = {"name": "feed", "scope": "events", "datasets": [site.dataset["id"]]}
    key = {"Authorization": f"Bearer {api.post('/v1/keys', json=made).json()['key']}"}
    batch = {"events": applied("a", "job01")}
    api.post(f"{path_of(small_dataset)}/events", json={"events": []}).raise_for_status()
    assert api.post(f"{site.path}/events", json=batch, headers=key).status_code == 200
    assert api.post(f"{path_of(small_dataset)}/events", json=batch, headers=key).status_code == 404
    assert api.post(f"{site.path}/users", json={"users": []}, headers=key).status_code == 403
    assert api.get(site.path, headers=key).status_code == 403


def test_posted_items_come_and_go(site):
    def everything():
        return site.listed("u002", k=1000)

    old = everything()[0]
    job = {
        "title": "Senior Nurse",
        "description": "Care for patients.",
        "categories": ["healthcare"],
    }
    site.post(
        items=[{"item_id": "open", **job}, {"item_id": "soon", "available_from": "2199-01-01"}]
    )
    eventually(lambda: "open" in everything())
    request = {"user_ids": ["u002"], "categories": ["Healthcare"], "candidates": ["open", "soon"]}
    found = site.api.post(f"/v1/models/{site.alias}/recommendations", json=request).json()
    [item] = found["results"][0]["items"]
    assert (item["item_id"], item["title"]) == ("open", "Senior Nurse")
    assert "open" not in site.listed("u002", site.run["id"], k=1000)

    until = time.time() + 0.5
    site.post(items=[{"item_id": id_, "available_until": until} for id_ in ("open", old)])
    eventually(lambda: not {"open", old} & set(everything()))
    assert time.time() > until - 0.001
    pairs = {"pairs": [{"user_id": "u002", "item_id": old}]}
    [score] = site.api.post(f"/v1/models/{site.alias}/scores", json=pairs).json()["scores"]
    assert score["unavailable"]

    site.post(items=[{"item_id": id_, "available_until": None} for id_ in ("open", old)])
    eventually(lambda: {"open", old} <= set(everything()))
    titles = {item["item_id"]: item["title"] for item in site.answer("u002", k=1000)["items"]}
    assert titles["open"] == "Senior Nurse"


def test_a_withdrawal_holds_everywhere_at_once(site, tmp_path):
    model, run_id = site.download(tmp_path), site.run["id"]
    users = [f"u{number}" for number in range(200, 300)]
    guessed, plain = model.recommend(users), model.without_consent(users).recommend(users)
    before, after = next((a, b) for a, b in zip(guessed, plain, strict=True) if a != b)
    user_id = after["user_id"]

    def scores(answer):
        return pytest.approx([item["score"] for item in answer["items"]], abs=1e-5)

    def served(name):
        return [item["score"] for item in site.answer(user_id, name)["items"]]

    assert served(run_id) == scores(before)
    with_items = served(site.alias)
    site.post(users=[{"user_id": user_id, "allow_inference": False}])
    assert served(run_id) == scores(after) != [item["score"] for item in before["items"]]
    assert served(site.alias) != with_items
    assert [score for _, score in site.export(run_id)[user_id]] == scores(after)
    assert site.download(tmp_path).recommend([user_id]) == model.without_consent(users).recommend(
        [user_id]
    )

    site.post(users=[{"user_id": user_id, "allow_inference": True}])
    assert served(run_id) == scores(before)


def test_reranking_follows_events_expiry_and_withdrawals(api, small_files):
    frame = candidates_for(pd.read_csv(small_files["interactions"]))
    dataset, lists = api.upload(small_files), as_lists(frame)[:60:2]
    run = api.finish(post_outside(api, dataset, frame, **STRICT))
    api.put("/v1/aliases/reranks", json={"run_id": run["id"], "reason": "a test"})

    def post(**batch):
        api.post(f"{path_of(dataset)}/{next(iter(batch))}", json=batch).raise_for_status()

    before, new = results(api, "reranks", lists), {**lists[0], "user_id": "new"}
    post(users=[{"user_id": each["user_id"], "allow_inference": False} for each in lists])
    assert results(api, "reranks", lists) == results(api, run["id"], lists) != before

    liked, gone = (item["item_id"] for item in new["items"][:2])
    post(events=[{"user_id": "new", "item_id": liked}])
    post(items=[{"item_id": gone, "available_until": "2020-01-01"}])
    eventually(lambda: gone not in ids_of(results(api, "reranks", [new])[0]))
    left = [item for item in new["items"] if item["item_id"] != gone]
    expected = results(api, run["id"], [{**new, "items": left, "history": [liked]}])
    assert results(api, "reranks", [new]) == expected
    assert expected[0]["fallback"] == "history"


def test_the_client_and_the_command_line_post_any_number(
    site, service, tmp_path, monkeypatch, capsys
):
    frame = pd.DataFrame({"user_id": range(2500), "item_id": "job01", "rating": None})
    frame.loc[1500, "item_id"], frame["timestamp"] = None, pd.Timestamp("2026-01-02", tz="UTC")
    with Client(service.url, service.key) as client:
        before = client.events.waiting(site.dataset["id"])
        posted = client.events.post(site.dataset["id"], frame)
        assert (posted.accepted, [each.index for each in posted.rejected]) == (2499, [1500])

    monkeypatch.setenv("FAIRREC_URL", service.url)
    monkeypatch.setenv("FAIRREC_KEY", service.key)

    def command(name, *words):
        with pytest.raises(SystemExit) as ended:
            main(["events", name, site.dataset["id"], *map(str, words), "--json"])
        return ended.value.code, json.loads(capsys.readouterr().out)

    (tmp_path / "events.csv").write_text(
        "\ufeffuser_id;item_id;rating\r\n007;job01;\r\n;job02;\r\n"
    )
    (tmp_path / "items.jsonl").write_text('{"item_id": "z", "title": "Chef"}\n')
    code, reply = command("post", tmp_path / "events.csv")
    assert (bool(code), reply["accepted"], reply["rejected"][0]["index"]) == (True, 1, 1)
    assert command("items", tmp_path / "items.jsonl")[0] == 0
    assert command("user", "007", "--answer", "gender=F", "--refuse-inference")[0] == 0
    after = command("waiting")[1]
    added = [after[name] - getattr(before, name) for name in ("events", "items", "users")]
    assert added == [2500, 1, 1]


def test_changes_join_versions_and_outlast_pruning_rollbacks_and_deletions(api, stack, files):
    site = Site(api, files, repeats=False)
    first, (one, two, three, gone) = site.dataset, site.listed("u001", k=4)
    rows = first["profile"]["interactions"]

    def stored_changes():
        return stack.sql("SELECT count(*) FROM changes WHERE first_id = :id", id=first["id"])[0][0]

    site.post(events=applied("u001", one, event_id="e1") + applied("new", one))
    site.post(items=[{"item_id": gone, "available_until": "2020-01-01"}, {"item_id": "fresh"}])
    site.post(users=[{"user_id": "new", "gender": "f", "allow_inference": False}])
    second = site.next_version()
    assert second["profile"]["interactions"] == rows + 2
    genders = [each["profile"]["attributes"]["gender"]["groups"]["F"] for each in (first, second)]
    assert genders[1] == genders[0] + 1
    assert second["profile"]["consent"]["refused"] == first["profile"]["consent"]["refused"] + 1
    assert site.post(events=applied("u001", one, event_id="e1"))["duplicates"] == 1

    assert api.delete(path_of(second)).status_code == 204
    site.post(events=applied("u001", two))
    second = site.next_version()
    assert second["profile"]["interactions"] == rows + 3
    site.post(events=applied("u001", three))
    third = site.next_version()
    for version in (second, third):
        site.promote(api.train(version, repeats=False))
    eventually(lambda: stored_changes() == 1)

    for _ in range(2):
        api.post(f"/v1/aliases/{site.alias}/rollback").raise_for_status()
    assert site.answer("u001")["model"] == site.run["id"]
    assert site.answer("new")["fallback"] == "history"
    assert {one, two, three, gone, "fresh"} & set(site.listed("u001", k=1000)) == {"fresh"}

    api.delete(f"/v1/aliases/{site.alias}").raise_for_status()
    for version in (first, second, third):
        for run in api.get("/v1/runs", params={"dataset_id": version["id"]}).json()["items"]:
            api.delete(path_of(run)).raise_for_status()
    api.delete(path_of(third)).raise_for_status()
    assert refusal(api.delete(path_of(second))) == (409, "holds_changes")
    api.delete(path_of(first)).raise_for_status()
    assert api.get(f"{site.path}/changes").json()["events"] == 1
    api.delete(path_of(second)).raise_for_status()
    for table in ("change_logs", "changes", "withdrawals", "event_ids"):
        assert not stack.sql(f"SELECT 1 FROM {table} WHERE first_id = :id", id=first["id"])
    gone = api.post(f"{site.path}/events", json={"events": applied("u001", one)})
    assert refusal(gone) == (404, "not_found")


def test_erasure_reaches_what_was_posted_and_keeps_it_out(api, stack, site):
    gone, shy = "zebra-51c0ffee", "okapi-51c0ffee"

    def stored():
        return str([stack.sql(f"SELECT * FROM {table}") for table in ("changes", "withdrawals")])

    site.post(events=applied(gone, "job01", "job02") + applied("kept", "job01"))
    site.post(users=[{"user_id": gone, "allow_inference": False}, {"user_id": shy, "age": 117}])
    assert gone in site.export()
    assert site.answer(gone)["fallback"] == "history"

    receipt = api.finish(erase(api, site.dataset, gone))["receipt"]
    assert (receipt["users_found"], receipt["changes"]) == (1, [site.dataset["id"]])
    assert site.exported["id"] in receipt["exports"]
    assert gone not in stored()
    assert [site.answer(id_)["fallback"] for id_ in (gone, "kept")] == ["unknown_user", "history"]
    posted = site.post(events=applied(gone, "job03") + applied("kept", "job03"))
    assert (posted["accepted"], posted["erased"]) == (1, 1)

    assert '"age":"117"' in stored()
    api.finish(erase(api, site.dataset, shy, what="attribute"))
    assert '"age":"117"' not in stored()
    answers = [{"user_id": shy, "age": 117}, {"user_id": shy, "allow_inference": True}]
    assert site.post(users=answers)["erased"] == 2
    assert site.post(events=applied(shy, "job01"))["accepted"] == 1
    assert shy in str(stack.sql("SELECT user_id FROM withdrawals"))
    assert gone not in stored()


def test_an_alias_warns_once_many_of_its_items_have_expired(api, tmp_path):
    site = Site(api, BOARD.write(tmp_path), **QUICK, objective="ranking")
    path = f"/v1/aliases/{site.alias}"
    assert not api.get(path).json()["warnings"]
    ids = BOARD.dataset().item_ids.to_pylist()[:60]
    site.post(items=[{"item_id": id_, "available_until": int(time.time()) + 1} for id_ in ids])
    [warning] = eventually(lambda: api.get(path).json()["warnings"])
    assert "have expired" in warning
