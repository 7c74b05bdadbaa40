"""The test of who discloses, and the tilted estimate, against planted truth."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import expit

from fairrec.audit.estimates import Estimator
from fairrec.data.sample import sample_dataset
from fairrec.data.split import Rows
from fairrec.groups import tilt
from fairrec.groups.belief import WIDE
from fairrec.groups.means import Averager
from fairrec.groups.membership import Membership
from fairrec.groups.model import GroupModel, learn_groups
from fairrec.groups.reconstruction import guess_groups, reconstruct
from fairrec.spec import AuditSpec

SKEWS = {
    "random": lambda side, positivity, taste, size: 0 * side,
    "activity": lambda side, positivity, taste, size: 1.0 * (size > 0),
    "group": lambda side, positivity, taste, size: -0.7 * side,
    "positivity": lambda side, positivity, taste, size: 0.4 * side * positivity,
    "a step": lambda side, positivity, taste, size: (side < 0) * np.sign(positivity),
    "taste": lambda side, positivity, taste, size: 0.5 * side * taste,
}


@dataclass
class Population:
    truth: np.ndarray
    group_model: GroupModel
    score: np.ndarray
    """Goes with positivity."""
    taste: np.ndarray

    def estimator(self, statistic):
        beliefs = self.group_model.beliefs(statistic)
        return Estimator(self.group_model, beliefs, np.ones(len(statistic)), self.truth)

    def error(self, belief, statistic):
        """Of the first group's lead over the second."""
        true = np.bincount(self.truth, statistic) / np.bincount(self.truth)
        errors = Averager(belief, np.ones(len(statistic)))(statistic).value - true
        return errors[0] - errors[1]


def population(seed, skew, *, users=5000, groups=2, signal=1.3, refusing=0.0, shares=False):
    random = np.random.default_rng(seed)
    truth = random.integers(groups, size=users)
    logits = signal * np.eye(groups)[truth] + random.normal(size=(users, groups))
    logits -= logits.mean(axis=1, keepdims=True)
    positivity, taste, size, noise = random.normal(size=(4, users))
    positivity, taste = positivity + 0.3 * (truth == 0), taste + 0.3 * logits[:, 0]
    activity = np.ceil(np.exp(3 + 0.7 * size)).astype(int)
    chance = expit(-0.8 + SKEWS[skew](np.where(truth == 0, 1, -1), positivity, taste, size))
    disclosed = random.random(users) < chance
    membership = Membership(
        [*map(str, range(groups))],
        np.where(disclosed, truth, -1),
        disclosed | (random.random(users) >= refusing),
        population=np.bincount(truth) / users if shares else None,
    )
    guess = guess_groups(logits, membership, activity)
    reconstruction = reconstruct(logits, guess, membership, activity)
    group_model = GroupModel(membership, reconstruction, activity, seed, positivity)
    return Population(truth, group_model, 0.8 * positivity + 0.6 * noise, taste)


@pytest.mark.parametrize("skew", ["random", "activity"])
def test_many_statistics_seldom_flag_disclosure_that_is_harmless(skew):
    flagged = 0
    for seed in range(40):
        group_model = population(seed, skew, users=1500).group_model
        random = np.random.default_rng(seed)
        shares = random.random((1500, 100)) < np.geomspace(0.002, 0.5, 100)
        flagged += group_model.belief_for(shares * 1.0).disclosure != "random"
    assert flagged <= 3


def test_the_classifiers_scores_do_not_make_random_disclosure_look_chosen():
    dataset = sample_dataset(users=1500, items=200, rows_per_user=30, disclosed=1)
    rows = Rows(dataset.user, dataset.item, dataset.rating > 3, dataset.n_users, dataset.n_items)
    stated = Membership(["F", "M"], dataset.attributes["gender"].codes, np.ones(1500, bool))
    found = []
    for seed in range(20):
        spec = AuditSpec(attribute="gender", simulate={"known_ratio": 0.1}, seed=seed)
        found.append(learn_groups(rows, stated, spec).beliefs(np.zeros(1500))[0].disclosure)
    assert found.count("random") >= 18


@pytest.mark.parametrize(
    ("skew", "kind"),
    [
        ("positivity", {}),
        ("positivity", {"groups": 4, "signal": 2}),
        ("positivity", {"refusing": 0.5}),
        ("a step", {}),
        ("taste", {}),
    ],
)
def test_the_tilt_removes_the_bias_of_self_selection(skew, kind):
    plain, tilted, gaps = [], [], []
    for seed in range(12):
        people = population(seed, skew, **kind)
        statistic = people.taste if skew == "taste" else people.score
        estimator = people.estimator(statistic)
        assert estimator.disclosure == "self_selected"
        plain.append(
            people.error(people.group_model.fitter.untilted(statistic, [WIDE])[0], statistic)
        )
        tilted.append(people.error(estimator.beliefs[0], statistic))
        gaps.append(estimator.difference(statistic))
    assert abs(np.mean(plain)) > 0.1
    assert abs(np.mean(tilted)) < abs(np.mean(plain)) / 4
    assert sum(gap.low <= gap.true <= gap.high for gap in gaps) >= 11
    assert np.mean([gap.high - gap.low for gap in gaps]) < abs(np.mean(plain)) + 0.5


def test_without_a_signal_in_histories_the_tilt_claims_no_precision():
    gaps = []
    for seed in range(12):
        people = population(seed, "a step", signal=0)
        gaps.append(people.estimator(people.score).difference(people.score))
    assert sum(gap.low <= gap.true <= gap.high for gap in gaps) >= 10
    assert np.mean([gap.high - gap.low for gap in gaps]) < 1.5


def test_a_choice_by_taste_is_found_in_the_histories_and_mended_for_other_statistics():
    people = population(0, "taste", users=20_000)
    others = np.random.default_rng(1).normal(size=(2, 20_000))
    tastes = np.array([people.taste + others[0], people.taste - others[0], others[1]])
    group_model = replace(people.group_model, tastes=tastes)
    found, blind = (
        people.error(each.beliefs(np.zeros(20_000))[0], people.taste)
        for each in (group_model, people.group_model)
    )
    assert abs(found) < abs(blind) / 3


def test_one_belief_for_many_statistics_is_tilted_by_the_one_that_matters():
    people = population(0, "taste", users=20_000)
    statistics = np.column_stack([people.score, people.taste, people.taste + people.score])
    statistics[:50] = np.nan
    belief, plain = people.group_model.belief_for(statistics), people.group_model.fitter.untilted
    for statistic in (people.taste, people.taste + people.score):
        assert abs(people.error(belief, statistic)) < 0.06
        assert abs(people.error(plain(statistic, [WIDE])[0], statistic)) > 0.2


def test_population_shares_reveal_and_mend_what_histories_cannot():
    def belief(shares):
        group_model = population(0, "group", signal=0, shares=shares).group_model
        return replace(group_model, positivity=None).beliefs(np.zeros(5000))[0]

    blind, told = belief(False), belief(True)
    assert (blind.disclosure, told.disclosure) == ("random", "self_selected")
    assert blind.probability[:, 0].mean() < 0.3
    assert told.probability[:, 0].mean() == pytest.approx(0.5, abs=0.03)
    fair = population(0, "random", shares=True)
    assert fair.estimator(fair.score).disclosure == "random"


def test_disclosure_is_not_judged_where_nobody_is_inferred():
    people = population(0, "positivity", refusing=1.0)
    assert people.estimator(people.score).disclosure is None


@pytest.mark.parametrize("statistic", [np.zeros(5000), np.full(5000, np.nan), np.arange(5000) < 3])
def test_a_statistic_that_hardly_varies_can_be_tilted(statistic):
    belief, _ = population(0, "group").group_model.beliefs(statistic * 1.0)
    np.testing.assert_allclose(belief.probability.sum(axis=1), 1)


def test_the_tilts_gradient_is_that_of_its_cost():
    people = population(0, "positivity", users=300, groups=3, shares=True)
    model = people.group_model.fitter._tilt._model(people.score)
    point = np.random.default_rng(0).normal(0, 0.1, len(model.precision))
    numeric = approx_fprime(point, lambda point: model.evaluate(point)[0], 1e-7)
    np.testing.assert_allclose(model.evaluate(point)[1], numeric, atol=0.01)


def test_curvature_from_a_sample_gives_the_same_interval(monkeypatch):
    def gap():
        people = population(0, "positivity", users=20_000)
        return people.estimator(people.score).difference(people.score).model_dump()

    exact = gap()
    monkeypatch.setattr(tilt, "CURVATURE_CELLS", 10_000)
    assert gap() == pytest.approx(exact, abs=0.01)


def test_a_score_that_was_corrected_by_positivity_is_measured_without_bias():
    people = population(0, "random", users=50_000)
    corrected = people.score - 0.8 * people.group_model.positivity
    gap = people.estimator(people.score).difference(corrected)
    assert gap.low <= gap.true <= gap.high < 0.03
