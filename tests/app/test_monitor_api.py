"""Recording what an alias serves and checking it: over HTTP, and by the client and commands."""

import json
import time

import pandas as pd
import pytest
from prometheus_client.parser import text_string_to_metric_families

from fairrec.data.sample import write_sample
from fairrec.monitoring import records
from tests.app.test_cli import fairrec  # noqa: F401
from tests.app.test_outside_api import post_outside, promote, results
from tests.app.test_reach_api import new_key
from tests.candidates import as_lists, candidates_for
from tests.servers import eventually
from tests.service import FAIR, NO_WORKER, QUICK, Api, erase, path_of, refusal

SETTINGS = {**FAIR, **QUICK, "objective": "ranking", "tolerance": 0.2}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("monitored")
    return write_sample(folder, users=300, items=120, rows_per_user=15, disclosed=1)


@pytest.fixture(scope="module")
def users(files):
    return pd.read_csv(files["users"], index_col="user_id").gender


@pytest.fixture(scope="module")
def categories(files):
    return pd.read_csv(files["items"], index_col="item_id").categories.str.get_dummies("|")


@pytest.fixture(scope="module")
def own_dataset(api, files):
    return api.upload(files)


@pytest.fixture(scope="module")
def own_run(api, own_dataset):
    return api.train(own_dataset, **SETTINGS)


@pytest.fixture(scope="module")
def second_api(stack, service):
    with stack.api(**NO_WORKER) as second, Api(second.url, service.key) as client:
        yield client


class Watched:
    def __init__(self, api, stack, name):
        self.api, self.stack, self.name, self.path = api, stack, name, f"/v1/aliases/{name}"

    def monitor(self, **settings):
        reply = self.api.put(f"{self.path}/monitor", json={"cron": None, **settings})
        return reply.raise_for_status().json()

    def serve(self, user_ids, through=None, **filters):
        body = {"user_ids": list(user_ids), **filters}
        reply = (through or self.api).post(f"/v1/models/{self.name}/recommendations", json=body)
        return reply.raise_for_status().json()["results"]

    def check(self):
        return self.api.finish(self.api.post(f"{self.path}/checks"))

    def latest(self):
        return self.api.get(self.path).json()["latest_check"]

    def stored(self):
        """The rows of the record, read from the database."""
        query = "SELECT rows FROM served_batches b JOIN aliases a ON a.id = alias_id AND name = :n"
        batches = [records.unpack(row[0]) for row in self.stack.sql(query, n=self.name)]
        return [row for batch in batches for row in batch.to_pylist()]


@pytest.fixture
def alias(api, stack, own_run):
    promote(api, "watched", own_run).raise_for_status()
    watched = Watched(api, stack, "watched")
    watched.monitor()
    yield watched
    api.delete(watched.path)


def gap_of(lists, users, categories):
    shares = [categories.loc[[item["item_id"] for item in each["items"]]].mean() for each in lists]
    means = pd.DataFrame(shares).groupby(users[[each["user_id"] for each in lists]].values).mean()
    return (means.max() - means.min()).max()


def serve_by_gender(alias, users):
    """A caller that shows women and men different fields."""
    lists = alias.serve(users.index[users == "F"], categories=["Healthcare", "Education"])
    return lists + alias.serve(users.index[users == "M"], categories=["Engineering", "Finance"])


def gauges(api):
    families = text_string_to_metric_families(api.get("/metrics").text)
    return {
        (each.name, each.labels.get("verdict") or each.labels.get("figure")): each.value
        for family in families
        for each in family.samples
        if each.labels.get("alias") == "watched"
    }


def test_a_check_audits_what_was_served_since_the_last_one(api, alias, own_run, users, categories):
    assert alias.latest() is None
    lists = alias.serve(users.index)
    lists.append(api.get("/v1/models/watched/recommendations?user_id=u001").json())
    api.get(f"/v1/models/{own_run['id']}/recommendations?user_id=u001")  # not through the alias
    first = alias.check()
    assert (first["verdict"], first["run_id"]) == ("pass", own_run["id"])
    assert first["check"]["lists"] == {"served": 301, "judged": 301}
    [finding] = first["result"]["test"]["requirements"]
    assert finding["gap"]["estimate"] == pytest.approx(gap_of(lists, users, categories))

    lists = serve_by_gender(alias, users)
    second = alias.check()
    assert (second["verdict"], second["result"]["data"]["lists"]) == ("fail", 300)
    true = gap_of(lists, users, categories)
    assert second["check"]["requirements"][0]["gap"]["estimate"] == pytest.approx(true)
    assert gauges(api)["fairrec_check_gap", "estimate"] == pytest.approx(true)
    assert gauges(api)["fairrec_check_verdict", "fail"] == 1
    assert "Fail" in api.get(f"{path_of(second)}/report").text

    third = alias.check()  # A quiet period is no pass, and does not end the alarm.
    latest = alias.latest()
    assert (latest["id"], latest["verdict"], latest["alarm"]) == (third["id"], "inconclusive", True)
    assert gauges(api)["fairrec_check_alarm", None] == 1
    series = api.get(f"{alias.path}/checks").json()["items"]
    assert series == [third, second, first]
    assert first["id"] not in api.get("/v1/audits?checks=false").text
    assert first["id"] in api.get("/v1/audits?checks=true").text
    plot = api.get(f"{alias.path}/checks/plot")
    assert plot.headers["content-type"] == "image/svg+xml"
    assert "Exposure by gender" in plot.text


def test_an_alias_with_nearly_all_items_unavailable_no_longer_shows_only_a_pass(
    api, alias, users, categories
):
    alias.serve(users.index)
    assert alias.check()["verdict"] == "pass"
    assert not alias.latest()["outdated"]
    api.put(f"{alias.path}/unavailable", json={"item_ids": list(categories.index[6:])})
    assert alias.latest()["outdated"]
    alias.serve(users.index)
    alias.check()
    shown = api.get(alias.path).json()
    assert (shown["verdict"], shown["latest_check"]["verdict"]) == ("pass", "inconclusive")
    assert "Too few items" in shown["latest_check"]["reason"]


def test_a_check_uses_the_users_items_and_answers_that_were_posted_since_the_run(
    api, stack, files, categories
):
    dataset = api.upload(files)
    promote(api, "changing", api.train(dataset, **SETTINGS))
    alias, ids = Watched(api, stack, "changing"), [f"new{number}" for number in range(80)]
    alias.monitor()
    answers = [{"user_id": id_, "gender": "FM"[n % 2]} for n, id_ in enumerate(ids)]
    api.post(f"{path_of(dataset)}/users", json={"users": answers}).raise_for_status()
    item = {"item_id": "fresh", "title": "Pilot", "categories": ["Aviation"]}
    api.post(f"{path_of(dataset)}/items", json={"items": [item]}).raise_for_status()
    eventually(lambda: alias.serve(["probe"], candidates=["fresh"])[0]["items"])
    alias.serve(ids[::2], candidates=["fresh"])
    alias.serve(ids[1::2], candidates=["job001", "job004"])
    check = alias.check()
    assert (check["verdict"], check["check"]["lists"]["judged"]) == ("fail", 80)
    assert check["check"]["requirements"][0]["category"] == "Aviation"
    api.delete(alias.path)


def test_every_process_and_every_size_of_request_is_recorded(alias, second_api, users):
    alias.serve(users.index[:100], through=second_api)
    alias.serve(users.index[100:150], exclude=[f"gone{number}" for number in range(30_000)])
    alias.serve(users.index[150:])
    assert alias.check()["check"]["lists"] == {"served": 300, "judged": 300}
    assert sorted(row["user_id"] for row in alias.stored()) == sorted(users.index)


def test_a_busy_hour_and_a_quiet_one_have_the_same_weight_in_a_sample(alias, users, categories):
    """The first lists are unfair and all recorded. Of the later ones, which are fair, few are."""
    alias.monitor(max_per_hour=600)
    lists = serve_by_gender(alias, users)
    for _ in range(9):
        lists += alias.serve(users.index)
    check = alias.check()
    volume, gap = check["check"]["lists"], check["check"]["requirements"][0]["gap"]
    assert volume["served"] == 3000
    assert 450 < volume["judged"] < len(alias.stored()) < 2200
    unfair = gap_of(lists[:300], users, categories)
    true = 0.1 * unfair + 0.9 * gap_of(lists[300:600], users, categories)
    assert gap["estimate"] == pytest.approx(true, abs=0.06)
    assert gap["high"] > gap["estimate"]


def test_scores_are_recorded_and_lists_cannot_stand_in_for_them(api, alias, own_dataset, users):
    alias.serve(users.index)
    promote(api, "watched", api.train(own_dataset, **FAIR, **QUICK, tolerance=0.2))
    alias.serve(users.index[:200])
    assert alias.check()["verdict"] == "inconclusive"
    assert (alias.latest()["from_earlier_runs"], alias.latest()["outdated"]) == (300, True)
    pairs = [{"user_id": user, "item_id": item} for user in users.index for item in ("job001", "x")]
    scores = pd.DataFrame(
        api.post("/v1/models/watched/scores", json={"pairs": pairs}).json()["scores"]
    )
    means, check = scores.score.groupby(users[scores.user_id].values).mean(), alias.check()
    assert (check["verdict"], check["check"]["scores"]["judged"]) == ("pass", 600)
    assert check["result"]["test"]["dp"]["estimate"] == pytest.approx(means.max() - means.min())


def test_re_ranked_lists_are_judged_as_served_and_kept_with_their_candidates(
    api, alias, own_dataset, files, users, categories
):
    frame = candidates_for(pd.read_csv(files["interactions"]), requests=1)
    spec = {"method": "posterior", "criterion": "exposure", **FAIR}
    promote(api, "watched", api.finish(post_outside(api, own_dataset, frame, **spec)))
    sent = as_lists(frame)
    served = results(api, "watched", sent[:1], k=10) + results(api, "watched", sent[1:], k=10)
    check = alias.check()["check"]
    assert check["lists"] == {"served": 300, "judged": 300}
    gap = check["requirements"][0]["gap"]
    assert gap["estimate"] == pytest.approx(gap_of(served, users, categories))
    row = next(row for row in alias.stored() if row["user_id"] == sent[0]["user_id"])
    assert row["candidate_scores"] == [item["score"] for item in sent[0]["items"]]


def test_erasure_reaches_the_record_and_what_processes_still_hold(
    api, alias, second_api, own_dataset
):
    alias.serve(["leaver", "u001"])
    alias.check()
    for process in (api, second_api):  # After a check, a process writes its first list at once.
        alias.serve(["u005"], through=process)
    eventually(lambda: len(alias.stored()) == 4)
    alias.serve(["leaver", "u002"])
    alias.serve([" leaver", "u003"], through=second_api)
    assert api.finish(erase(api, own_dataset, "leaver"))["receipt"]["served_records"] >= 1
    alias.serve(["leaver", "u004"])
    alias.check()
    assert {row["user_id"] for row in alias.stored()} == {f"u00{n}" for n in range(1, 6)}


def test_the_timetable_checks_and_the_record_expires(api, stack, alias, users):
    monitor = alias.monitor(cron="0 6 1 1 *", keep_days=2)
    assert (monitor["keep_days"], monitor["next_at"][4:13]) == (2, "-01-01T06")
    alias.serve(users.index)
    stack.sql("UPDATE timetables SET next_at = 0 WHERE cron = '0 6 1 1 *'")
    check = eventually(alias.latest)
    assert (check["verdict"], check["lists"]["served"]) == ("pass", 300)
    alias.serve(["u001"])
    alias.check()
    stack.sql("UPDATE served_batches SET first_at = :t WHERE served = 300", t=time.time() - 172_801)
    assert api.get(f"{alias.path}/monitor").json()["recorded"] == 1
    eventually(lambda: len(alias.stored()) == 1)


def test_the_record_goes_with_the_monitor_and_the_checks_with_the_alias(api, stack, alias):
    alias.serve(["u001"])
    check = alias.check()
    assert api.delete(f"{alias.path}/monitor").status_code == 204
    alias.serve(["u001"])
    assert refusal(api.get(f"{alias.path}/monitor")) == (404, "not_monitored")
    assert refusal(api.post(f"{alias.path}/checks")) == (409, "not_monitored")
    assert (alias.stored(), alias.latest()["id"]) == ([], check["id"])
    alias.monitor()
    assert alias.check()["check"]["lists"]["served"] == 0
    api.delete(alias.path).raise_for_status()
    assert api.get(path_of(check)).status_code == 404
    assert not stack.sql("SELECT 1 FROM monitors WHERE alias_id NOT IN (SELECT id FROM aliases)")


@pytest.mark.parametrize(
    "body", [{"cron": "daily"}, {"keep_days": 0}, {"max_per_hour": 1}, {"false_alarm_rate": 1}]
)
def test_bad_settings_are_refused(api, body):
    reply = api.put("/v1/aliases/watched/monitor", json=body)
    assert refusal(reply) == (422, "invalid_request")
    assert next(iter(body)) in reply.json()["detail"]


def test_keys_see_only_what_they_reach_and_lesser_ones_see_rounded_figures(
    api, alias, own_dataset, users
):
    serve_by_gender(alias, users)
    exact = alias.check()["check"]["requirements"][0]["gap"]["estimate"]
    analyst = new_key(api, "review", datasets=[own_dataset["id"]])
    [shown] = analyst.get(f"{alias.path}/checks").json()["items"]
    rounded = shown["check"]["requirements"][0]["gap"]["estimate"]
    assert rounded == round(exact, 1) != exact
    assert (
        analyst.get(alias.path).json()["latest_check"]["requirements"]
        == shown["check"]["requirements"]
    )
    assert '"F"' not in json.dumps(shown)
    assert analyst.post(f"{alias.path}/checks").status_code == 403
    assert gauges(api.with_scope("score"))["fairrec_check_gap", "estimate"] == rounded
    stranger = api.with_scope("train")
    assert gauges(stranger) == {}
    for what in ("monitor", "checks", "checks/plot"):
        assert stranger.get(f"{alias.path}/{what}").status_code == 404


def test_the_commands(fairrec, alias, users, tmp_path):  # noqa: F811
    assert "7 days" in fairrec("monitor", "on", "watched", "--cron", "never", "--keep-days", 7).out
    serve_by_gender(alias, users)
    shown = fairrec("monitor", "check", "watched", "--require-pass", code=5).out
    assert "300 served" in shown
    assert "exposure by gender" in shown
    assert fairrec("monitor", "show", "watched", "--json")["recorded"] == 300
    assert "fail" in fairrec("monitor", "checks", "watched").out
    fairrec("monitor", "plot", "watched")
    assert (tmp_path / "watched-checks.svg").read_text().startswith("<svg")
    fairrec("monitor", "off", "watched", "--yes")
    assert alias.stored() == []
