"""Checks in the library, against lists whose true gap is known."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pytest

from fairrec import AuditSpec, audit_outside, plots
from fairrec.data.dataset import ALLOWED, REFUSED, UNDISCLOSED
from fairrec.monitoring import records
from fairrec.monitoring import sample as sampling
from fairrec.monitoring.check import check_served
from fairrec.monitoring.requests import as_candidates
from fairrec.monitoring.sample import Sample
from fairrec.report import render_report
from tests.logs import gender, lists_table
from tests.monitoring.site import SPEC, K, Site
from tests.runs import run, with_attribute

EXPOSURE = {"attribute": "gender", "criterion": "exposure", "tolerance": 0.03}
PARITY = {"attribute": "gender", "criterion": "demographic_parity", "tolerance": 0.01}


@pytest.fixture(scope="module")
def fair():
    return Site(0.0, users=2000)


@pytest.fixture(scope="module")
def unfair():
    return Site(0.12, users=2000)


def check(site, user, items, spec=SPEC, share=1.0, **more):
    return check_served(site.dataset, spec, lists=site.sample(user, items, share), **more)


def test_it_finds_the_gap_of_the_lists_that_were_served(fair, unfair):
    for site, verdict in (fair, "pass"), (unfair, "fail"):
        user, items = site.visit(8000)
        checked = check(site, user, items)
        assert checked.summary.verdict == checked.result.test.verdict == verdict
        assert checked.summary.lists.served == checked.summary.lists.judged == len(user)
        gap = checked.summary.requirements[0].gap
        assert gap.estimate == gap.high == pytest.approx(site.true_gap(user, items))
        assert gap.low <= site.gap + 1e-9


def test_checks_of_a_service_at_its_bound_stay_quiet_where_ordinary_audits_fail():
    site, checks, audits = Site(0.03, users=1000), [], []
    for period in range(40):
        user, items = site.visit(300)
        checks.append(check(site, user, items, false_alarm_rate=0.01).summary.verdict)
        if period < 8:
            table = lists_table(site.dataset, items, user, request_id=range(len(user)))
            audits.append(audit_outside(site.dataset, table, SPEC).test.verdict)
    assert checks.count("fail") <= 1
    assert audits.count("fail") >= 4


def test_one_very_busy_user_raises_no_alarm(fair):
    user, items = fair.visit(2000)
    user, items = np.append(user, [0] * 3000), np.vstack([items, [fair.pools[0]] * 3000])
    assert fair.true_gap(user, items) > 0.5
    assert check(fair, user, items).summary.verdict == "inconclusive"


def test_the_intervals_of_a_sample_hold_the_gap_of_all_that_was_served(unfair):
    user, items = unfair.visit(20_000)
    gaps = [check(unfair, user, items, share=0.05).summary.requirements[0].gap for _ in range(20)]
    true = unfair.true_gap(user, items)
    assert np.mean([gap.estimate for gap in gaps]) == pytest.approx(true, abs=0.01)
    assert sum(gap.low <= true <= gap.high for gap in gaps) >= 17
    assert all(0.005 < gap.high - gap.estimate < 0.04 for gap in gaps)


def test_a_record_that_is_too_large_is_thinned_evenly(fair, monkeypatch):
    first, last = (fair.sample(*fair.visit(4000)).table for _ in range(2))
    last = last.set_column(1, "time", [np.ones(len(last))])
    monkeypatch.setattr(sampling, "MAX_BYTES", first.nbytes // 2)
    sample = Sample.of_batches([first, last], len(first) + len(last), 1.0)
    assert len(sample) == pytest.approx(sample.share * sample.served, rel=0.1)
    assert sample.share < 0.26
    assert sample.table["time"].to_numpy().mean() == pytest.approx(0.5, abs=0.06)


def same_for_all(site, users):
    """Lists that differ a little between users, and not at all between the groups' means."""
    women, men = (np.flatnonzero(site.group == group)[: users // 2] for group in (0, 1))
    items = site.pools[np.arange(users // 2) % 2]
    return np.concatenate([women, men]), np.vstack([items, items])


def test_what_cannot_stand_for_the_service_does_not_pass(fair):
    def reason(user, items, **more):
        checked = check(fair, user, items, **more)
        assert checked.summary.verdict == checked.result.test.verdict == "inconclusive"
        assert "Inconclusive" in render_report(checked.spec, checked.result)
        return checked.summary.reason

    user, items = same_for_all(fair, 400)
    assert check(fair, user, items).summary.verdict == "pass"
    assert "none were served" in reason(user[:0], items[:0])
    assert "Fewer than 5 users" in reason(*same_for_all(fair, 4))
    assert "Too few users" in reason(*same_for_all(fair, 40))
    assert "Fewer than 5 users of 'M'" in reason(user[:200], items[:200])
    assert "Every list was empty" in reason(user, np.full_like(items, -1))
    assert "Too few items" in reason(user, np.where(np.arange(K) < 3, items, -1))
    empty_for_some_women = np.where((np.arange(400) < 40)[:, None], -1, items)
    assert "Too few items" in reason(user, empty_for_some_women)
    assert "no requirement" in reason(user, items, spec=AuditSpec())


def test_a_pass_says_that_it_does_not_cover_the_ends_of_longer_lists(fair):
    table = fair.sample(*same_for_all(fair, 400)).table
    asked = table.set_column(3, "places", pa.array([50, K] * 200, pa.int32()))
    checked = check_served(fair.dataset, SPEC, lists=Sample(asked, 400))
    assert checked.summary.verdict == "pass"
    assert "200 of 400 lists were longer" in checked.result.notes[0]


def test_lists_for_strangers_do_not_pass(fair):
    table = fair.sample(*same_for_all(fair, 400)).table
    strangers = table.set_column(0, "user_id", [[f"visitor{n}" for n in range(400)]])
    checked = check_served(
        fair.dataset, SPEC, lists=Sample(pa.concat_tables([table, strangers]), 800)
    )
    assert (checked.summary.verdict, checked.summary.lists.judged) == ("inconclusive", 400)


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        (PARITY, "none were served"),
        ({"attribute": "gender", "criterion": "quality", "min_ratio": 0.8}, "liked"),
        (EXPOSURE | {"attribute": "withdrawn"}, "withdrawn"),
        (EXPOSURE | {"attribute": "rare"}, "Fewer than 5 users"),
    ],
)
def test_a_requirement_that_cannot_be_measured_stops_a_pass_and_hides_no_failure(
    fair, unfair, other, reason
):
    spec = AuditSpec(requirements=[other, EXPOSURE], assume_consent=True)
    for site, own, verdict in (fair, "pass", "inconclusive"), (unfair, "fail", "fail"):
        user, items = site.visit(8000)
        rare = np.isin(np.arange(2000), np.setdiff1d(np.arange(2000), user)[:10])
        dataset = with_attribute(site.dataset, rare.astype(int), "rare")
        checked = check_served(dataset, spec, lists=site.sample(user, items))
        first, second = checked.summary.requirements
        assert (first.verdict, first.gap, second.verdict) == ("inconclusive", None, own)
        assert reason in first.reason
        assert checked.summary.verdict == checked.result.test.verdict == verdict
        assert len(checked.spec.asked) == len(checked.result.test.requirements) == 1
    assert "was not measured" in render_report(checked.spec, checked.result)


def test_scores_are_judged_by_a_requirement_about_scores(fair):
    user = np.arange(2000).repeat(5)
    noise = fair.random.normal(0.5, 0.05, len(user))
    for shift, verdict in (0, "pass"), (0.03, "fail"):
        values = noise + shift * fair.group[user]
        ids = fair.dataset.user_ids.take(user).to_pylist()
        pairs = zip(ids, values, strict=True)
        scores = Sample.of_scores({"user_id": u, "item_id": "job001", "score": s} for u, s in pairs)
        checked = check_served(fair.dataset, AuditSpec(**PARITY), scores=scores)
        true = values[fair.group[user] == 1].mean() - values[fair.group[user] == 0].mean()
        assert checked.summary.verdict == verdict
        assert checked.summary.requirements[0].gap.estimate == pytest.approx(abs(true))


def test_the_gap_among_users_who_withdrew_their_consent_is_not_taken_for_the_others(labelled):
    """Most users stop being corrected, and the disclosed users' scores show nothing of it."""
    group, hidden = gender(labelled), np.arange(labelled.n_users) % 3 > 0
    dataset = with_attribute(labelled, np.where(hidden, UNDISCLOSED, group))
    trained = run(dataset, "posterior", tolerance=0.03, accuracy_budget=0.1, model={"factors": 4})
    dataset = replace(dataset, consent=np.where(hidden, REFUSED, ALLOWED))
    model = trained.model.without_consent(dataset.user_ids.filter(hidden).to_pylist())
    ids = dataset.user_ids.take(dataset.user[::5]), dataset.item_ids.take(dataset.item[::5])
    answers = model.score(zip(*(each.to_pylist() for each in ids), strict=True))
    values, women = np.array([each["score"] for each in answers]), group[dataset.user[::5]] == 0
    true = values[women].mean() - values[~women].mean()
    scores = Sample.of_scores(answers)
    gap = (
        check_served(dataset, trained.spec, scores=scores, model=model).summary.requirements[0].gap
    )
    assert true > 0.03
    assert gap.low <= true <= gap.high
    assert gap.estimate == pytest.approx(true, abs=0.015)


def test_recorded_requests_become_the_candidates_that_were_sent():
    def row(user_id, items):
        answer = {"user_id": user_id, "items": []}
        return records.reranked_row(answer, 2.0, 0.0, 1, 1, items, with_scores=False)

    scored = [{"item_id": id_, "score": s} for id_, s in [(7, 1), (" b ", 2.5), ("7", 3.0)]]
    first, second = row("u\ud800", scored), row("u2", [{"item_id": "z"}, {"item_id": "a"}])
    table = records.unpack(records.pack(records.as_table([first, row("u3", []), second])))
    assert as_candidates(table[:2]).drop_columns("request_id").to_pylist() == [
        {"user_id": "u?", "item_id": "7", "timestamp": 2000, "score": 3.0},
        {"user_id": "u?", "item_id": "b", "timestamp": 2000, "score": 2.5},
    ]
    mixed = as_candidates(table).to_pydict()
    assert (mixed["item_id"], mixed["rank"]) == (["7", "b", "z", "a"], [1, 2, 1, 2])
    assert len(set(mixed["request_id"])) == 2
    assert len(as_candidates(table[:0])) == 0


def test_the_plot_has_a_panel_for_each_requirement(fair, unfair):
    spec = AuditSpec(requirements=[EXPOSURE, PARITY | {"attribute": "<age>"}], assume_consent=True)
    summaries = [check(site, *site.visit(3000), spec).summary for site in (fair, unfair)]
    days = [datetime(2030, 1, 1, tzinfo=UTC) + timedelta(day) for day in range(2)]
    for count in range(3):
        svg = plots.check_series([*zip(days, summaries, strict=True)][:count], title="Checks")
        text = " ".join(ElementTree.fromstring(svg).itertext())
        assert ("Exposure by gender: gap" in text) == ("parity by <age>" in text) == bool(count)


def test_a_filter_that_splits_only_those_who_refused_does_not_pass(fair):
    refused = np.arange(len(fair.group)) % 16 == 0
    dataset = with_attribute(fair.dataset, np.where(refused, UNDISCLOSED, fair.group))
    user, items = fair.visit(8000)
    assert check_served(dataset, SPEC, lists=fair.sample(user, items)).summary.verdict == "pass"

    items = np.where(refused[user, None], fair.pools[fair.group[user]], items)
    [found] = check_served(dataset, SPEC, lists=fair.sample(user, items)).summary.requirements
    assert found.verdict != "pass"
    assert found.gap.high >= 0.9 * fair.true_gap(user, items) > SPEC.tolerance
