"""The correction of a trained model's lists, against the true groups.

These use the model that trains fastest. `tests/sources/test_event_runs.py` has the default one.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from fairrec.corrections.lists import path
from fairrec.data.dataset import ALLOWED, REFUSED, UNDISCLOSED
from fairrec.data.sample import sample_dataset
from fairrec.groups.membership import read_membership
from fairrec.models.accuracy import Panel
from fairrec.pipeline import train
from fairrec.sources.trained import TrainedSource
from tests.runs import spec_of, study_of, with_attribute

SETTINGS = {
    "objective": "ranking",
    "accuracy_budget": 0.5,
    "simulate": {"known_ratio": 0.4},
    "split": {"by": "random"},
    "refit": False,
    "model": {
        "kind": "factors",
        "regularisation": 60,
        "confidence": 8,
        "popularity_penalty": 0.25,
        "max_steps": 10,
    },
}


@pytest.fixture(scope="module")
def jobs():
    """With a salary that is higher where men are more interested."""
    dataset = sample_dataset(users=3000, items=480, rows_per_user=40, disclosed=1)
    engineering = np.array(["Engineering" in names for names in dataset.categories.to_pylist()])
    salary = 40 + 60 * engineering + np.random.default_rng(0).normal(0, 5, len(engineering))
    return replace(dataset, item_values={"salary": salary})


@pytest.fixture(scope="module")
def correct(jobs, tmp_path_factory):
    cache = tmp_path_factory.mktemp("base")

    def correct(dataset=jobs, method="posterior", **changes):
        return train(dataset, spec_of(method, **SETTINGS | changes), cache=cache)

    return correct


@pytest.fixture(scope="module")
def base(correct):
    return correct(method="mf")


@pytest.fixture(scope="module")
def corrected(correct):
    return correct()


def served(run):
    return run.model.corrected.top_k(np.arange(run.model.n_trained), 10, seen=run.model.seen)[0]


def true_gaps(dataset, run, among=slice(None), grouping=None):
    """By category, counted with pandas."""
    if dataset.categories is None:
        members = pd.get_dummies(pd.Series(dataset.item_ids.to_pylist()))
    else:
        members = pd.Series(map("|".join, dataset.categories.to_pylist())).str.get_dummies()
    places = pd.DataFrame(served(run))[among].stack()
    by_user = members.iloc[places].groupby(places.index.get_level_values(0)).mean()
    group = read_membership(dataset, grouping or run.spec).group
    shares = by_user.groupby(group[by_user.index]).mean()
    return shares.max() - shares.min()


def by_level(jobs):
    """Age leaves its trace on the level of a job, which the titles give."""
    return [[title.split()[0]] for title in jobs.titles.to_pylist()]


def test_the_correction_closes_the_true_gap_of_the_served_lists(jobs, base, corrected):
    assert true_gaps(jobs, base).max() > 0.12
    found = corrected.result.test.exposure
    assert true_gaps(jobs, corrected).max() == pytest.approx(found.true)
    assert found.low <= found.true < 0.03
    assert found.true <= found.high < 0.06
    assert 0.5 < corrected.result.test.kept < 1


@pytest.mark.parametrize("budget", [0, 0.01, 0.04])
def test_the_budget_holds_and_the_frontier_describes_the_model(jobs, base, correct, budget):
    run = correct(accuracy_budget=budget)
    panel, frontier = Panel(study_of(jobs, **SETTINGS).split.learnable, 10, 0), run.result.frontier
    [chosen] = [candidate for candidate in frontier if candidate.chosen]
    before, after = (panel.ndcg(each.model.corrected) for each in (base, run))
    assert (frontier[0].strength, frontier[0].ndcg) == (0, before)
    assert chosen.ndcg == run.result.validation.model == after >= (1 - budget) * before
    assert chosen.gap == pytest.approx(true_gaps(jobs, run).max(), abs=0.03)
    assert not frontier[-1].within_budget
    assert frontier[-1].gap < chosen.gap


def test_a_requirement_out_of_reach_is_named_with_a_budget_that_meets_it(correct):
    tight = correct(accuracy_budget=0.001, tolerance=0.06).result
    [finding] = tight.test.requirements
    assert finding.verdict != "pass"
    assert any(
        "`exposure` by gender" in note and str(finding.budget_needed) in note
        for note in tight.notes
    )
    assert (
        correct(accuracy_budget=finding.budget_needed, tolerance=0.06).result.test.verdict == "pass"
    )


def test_three_groups_are_evened_out(jobs, correct):
    levels = replace(jobs, categories=pa.array(by_level(jobs)))
    result = correct(levels, attribute="age", bins=[32, 44]).result
    assert result.test.exposure.true < result.baseline.exposure.true / 4


def test_one_correction_meets_requirements_on_several_attributes(jobs, correct):
    both = [a + b for a, b in zip(jobs.categories.to_pylist(), by_level(jobs), strict=True)]
    dataset = replace(jobs, categories=pa.array(both))
    requirements = [
        {"attribute": "gender", "criterion": "exposure"},
        {"attribute": "age", "bins": [38], "criterion": "exposure"},
        {"attribute": "gender", "criterion": "item_value", "column": "Salary"},
        {"attribute": "gender", "criterion": "quality"},
    ]
    run = correct(dataset, attribute=None, requirements=requirements)
    before, after = run.result.baseline.requirements, run.result.test.requirements
    assert [finding.verdict for finding in before[:3]] == ["fail"] * 3
    for requirement, finding in zip(run.spec.requirements[:2], after, strict=False):
        gap = true_gaps(dataset, run, grouping=run.spec.only(requirement)).max()
        assert finding.gap.true == pytest.approx(gap)
        assert gap < 0.035
    salaries = pd.Series(jobs.item_values["salary"][served(run)].mean(axis=1))
    means = salaries.groupby(jobs.attributes["gender"].codes).mean()
    assert after[2].ratio.true == pytest.approx(means.min() / means.max())
    assert before[2].ratio.true < 0.9 < 0.97 < after[2].ratio.true
    assert run.result.test.exposure.estimate == after[0].gap.estimate


def test_quality_is_judged_and_never_met_by_changing_a_list(base, correct):
    run = correct(criterion="quality", min_ratio=1)
    assert run.result.test.verdict != "pass"
    assert run.model.correction is None
    ndcg = [group.ndcg.true for group in base.result.test.by_group.values()]
    assert run.result.test.ratio.true == pytest.approx(min(ndcg) / max(ndcg))


def test_only_named_categories_are_moved(jobs, correct):
    run = correct(categories=["Engineering"])
    moved = run.model.correction.item_weights.any(axis=1)
    assert moved.tolist() == ["Engineering" in names for names in jobs.categories.to_pylist()]
    gaps = true_gaps(jobs, run)
    assert gaps["Engineering"] < 0.03 < gaps["Healthcare"]


def test_what_stands_in_for_categories_is_evened_out(jobs, base, correct):
    bare = replace(jobs, categories=None)
    run = correct(bare, tolerance=0.002)
    for dataset in (bare, jobs):
        assert true_gaps(dataset, run).max() < true_gaps(dataset, base).max() / 2


def test_the_oracle_does_better_still(jobs, correct):
    assert true_gaps(jobs, correct(method="oracle")).max() < 0.015


def test_a_sample_of_the_users_is_enough(jobs, correct, monkeypatch):
    monkeypatch.setattr(path, "PANEL_USERS", 1500)
    assert true_gaps(jobs, correct()).max() < 0.05


def test_a_refitted_model_is_corrected_again_and_gives_the_verdict(jobs, correct):
    run = correct(refit=True)
    assert run.result.decisive is run.result.served
    assert run.result.served.exposure.true == pytest.approx(true_gaps(jobs, run).max())
    assert run.result.served.exposure.true < 0.03


def test_a_model_that_passes_is_left_alone(correct):
    run = correct(tolerance=0.5)
    assert run.model.correction is None
    assert run.result.frontier[0].chosen


def test_users_without_consent_are_corrected_too_and_nobody_makes_up_for_them(jobs, base, correct):
    refuses = np.arange(jobs.n_users) % 2 == 0
    run = correct(replace(jobs, consent=np.where(refuses, REFUSED, ALLOWED)), simulate=None)
    assert true_gaps(jobs, run, among=~refuses).max() < 0.03
    assert true_gaps(jobs, run, refuses).max() < true_gaps(jobs, base, refuses).max() / 3
    assert run.result.test.exposure.true == pytest.approx(true_gaps(jobs, run).max())


def test_where_nobody_consents_lists_are_corrected_with_no_guess(jobs, base, correct):
    run = correct(replace(jobs, consent=np.full(jobs.n_users, REFUSED)))
    found, before = run.result.test.exposure, run.result.baseline.exposure
    assert run.result.reconstruction is None
    assert not run.model.correction.directions.any()
    assert found.low <= found.true < before.true / 3
    assert found.true <= found.high
    assert before.estimate == pytest.approx(before.true, rel=0.2)
    ids = run.model.users.ids[:20]
    assert run.model.recommend(ids) == [run.model.recommend([each])[0] for each in ids]


@pytest.mark.parametrize("assume_consent", [False, True])
def test_new_users_are_guessed_about_only_where_consent_is_assumed(correct, assume_consent):
    model = correct(assume_consent=assume_consent).model
    asked = {"user_ids": ["new"], "history": {"new": ["job001", "job002", "job025"]}}
    refused = model.without_consent(["new"]).recommend(**asked)
    assert (model.recommend(**asked) != refused) == assume_consent


def test_users_with_one_history_get_the_same_scores_whatever_they_disclosed(jobs, corrected):
    group = study_of(jobs, **SETTINGS).group_model.membership.group
    twins = np.array([np.argmax(group == answer) for answer in (0, 1, UNDISCLOSED)])
    model, correction = corrected.model.model, corrected.model.correction
    factors = model.user_factors.copy()
    factors[twins] = factors[twins[0]]
    items, scores = correction.applied_to(replace(model, user_factors=factors)).top_k(twins, 50)
    assert correction.consent[twins].all()
    assert (items == items[0]).all()
    assert (scores == scores[0]).all()


def test_an_answer_reaches_its_user_only_as_one_vote_on_the_shared_weights(jobs, base):
    def shifts(dataset):
        study = study_of(dataset, **SETTINGS)
        evidence = TrainedSource(study.study, base.model.model).evidence()
        found = path.ListPath(evidence, study.targets).walk_to(9)
        return evidence.user_vectors @ found.directions[0] @ found.item_weights.T

    user = study_of(jobs, **SETTINGS).group_model.membership.labelled.argmax()
    codes = jobs.attributes["gender"].codes.copy()
    codes[user] = 1 - codes[user]
    before = shifts(jobs)
    change = np.abs(shifts(with_attribute(jobs, codes)) - before).max(axis=1)
    assert change[user] < 0.05 * np.abs(before).max(axis=1).mean()


@pytest.mark.parametrize("k", [1, 100])
def test_a_catalogue_that_users_have_nearly_used_up(correct, k):
    run = correct(sample_dataset(users=200, items=24, rows_per_user=150, disclosed=1), k=k)
    assert np.isfinite(run.predictions["score"]).all()
    assert all(candidate.gap <= 1 for candidate in run.result.frontier)


def test_a_refitted_models_quality_is_that_of_held_out_rows(correct):
    result = correct(method="mf", criterion="quality", refit=True).result
    assert result.served.requirements == result.test.requirements
    assert result.served.ndcg == result.test.ndcg
