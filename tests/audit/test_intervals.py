"""The belief's intervals against planted truth and simulation."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from fairrec.audit.estimates import Estimator
from fairrec.audit.verdict import verdict_of
from fairrec.data.split import Rows
from fairrec.groups.belief import WIDE
from fairrec.groups.classifier import read_histories
from fairrec.groups.means import Averager
from fairrec.groups.membership import Membership
from fairrec.groups.model import GroupModel
from fairrec.groups.reconstruction import guess_groups, reconstruct
from fairrec.results import Interval


def population(seed, *, shares=(0.3, 0.7), signal=1.0, effect=0.0, known=0.3, refusing=0.0):
    """Users' groups, what may be known of them, a statistic, and weights.

    `signal` is how much a history tells of the group, and `effect` how far the group moves the
    statistic directly, where no classifier sees it.
    """
    random, users = np.random.default_rng(seed), 1500
    truth = random.choice(len(shares), users, p=shares)
    logits = signal * np.eye(len(shares))[truth] + random.normal(size=(users, len(shares)))
    logits -= logits.mean(axis=1, keepdims=True)
    statistic = 0.5 + 0.02 * logits[:, 0] + effect * (truth == 0) + random.normal(0, 0.15, users)
    activity = np.ceil(random.lognormal(2.5, 0.8, users)).astype(int)
    disclosed = random.random(users) < known
    consent = disclosed | (random.random(users) >= refusing)
    names = [str(group) for group in range(len(shares))]
    membership = Membership(names, np.where(disclosed, truth, -1), consent)
    guess = guess_groups(logits, membership, activity)
    reconstruction = reconstruct(logits, guess, membership, activity)
    return truth, GroupModel(membership, reconstruction, activity, seed), statistic, activity * 1.0


@pytest.mark.parametrize(
    ("kind", "width"),
    [
        ({}, 0.05),
        ({"shares": (0.2, 0.3, 0.4, 0.1)}, 0.1),
        ({"refusing": 0.6, "effect": 0.1}, 0.12),
        ({"shares": (0.05, 0.95)}, 0.1),
        ({"known": 0.03}, 0.13),
        ({"signal": 0.0, "effect": 0.06}, 0.1),
    ],
    ids=["plain", "four groups", "refusals", "rare", "few disclosed", "scores but not choice"],
)
def test_the_interval_holds_the_true_gap(kind, width):
    gaps = []
    for seed in range(100):
        truth, group_model, statistic, weight = population(seed, **kind)
        estimator = Estimator(group_model, group_model.beliefs(statistic), weight, truth)
        gaps.append(estimator.difference(statistic))
    assert np.mean([gap.low <= gap.true <= gap.high for gap in gaps]) >= 0.9
    assert np.mean([gap.high - gap.low for gap in gaps]) < width


def test_the_covariance_equals_a_simulation_of_the_belief():
    _, group_model, statistic, weight = population(0, shares=(0.3, 0.3, 0.4), effect=0.05)
    belief, random = group_model.fitter.untilted(statistic, [WIDE])[0], np.random.default_rng(0)
    posterior = belief.posterior
    group, draws = group_model.membership.group.copy(), []
    for _ in range(3000):
        error = (posterior.spread @ random.normal(size=len(posterior.spread))).reshape(3, -1)
        log_odds = np.log(posterior.probability) + posterior.covariates.log_odds(error)
        group[posterior.users] = (log_odds + random.gumbel(size=log_odds.shape)).argmax(axis=0)
        draws.append(np.bincount(group, weight * statistic) / np.bincount(group, weight))
    means = Averager(belief, weight)(statistic)
    np.testing.assert_allclose(means.value, np.mean(draws, axis=0), atol=1e-3)
    np.testing.assert_allclose(means.covariance, np.cov(np.transpose(draws)), rtol=0.15)


def test_the_quadratic_forms_give_the_expected_squared_gap():
    _, group_model, statistic, weight = population(0)
    averager = Averager(group_model.fitter.untilted(statistic, [WIDE])[0], weight)
    centred = (statistic - np.average(statistic, weights=weight))[:, None]
    (gap,), (sd,) = averager(statistic).differences
    assert averager.gap_form(centred).item() == pytest.approx(gap**2)
    assert averager.variance_form(centred).item() == pytest.approx(sd**2, rel=0.02)


def test_the_quadratic_forms_count_the_gap_among_those_who_refused():
    _, group_model, statistic, _ = population(0, refusing=1.0, effect=0.1)
    weight = group_model.membership.not_inferred * 1.0
    averager = Averager(
        group_model.fitter.untilted(statistic, [WIDE])[0], weight, np.ones(len(weight))
    )
    centred = (statistic - np.average(statistic, weights=weight))[:, None]
    (gap,), (sd,) = averager(statistic).differences
    forms = averager.gap_form(centred) + averager.variance_form(centred)
    assert forms.item() == pytest.approx(gap**2 + sd**2, rel=0.02)


def estimator_of(group_model, statistic, weight, truth):
    return Estimator(group_model, group_model.beliefs(statistic), weight, truth)


@pytest.mark.parametrize("refusing", [0.5, 1.0])
def test_the_estimate_is_of_everyones_gap_though_users_refused(refusing):
    errors = []
    for seed in range(30):
        truth, group_model, statistic, weight = population(seed, refusing=refusing, effect=0.1)
        estimator = estimator_of(group_model, statistic, weight, truth)
        refused = group_model.membership.not_inferred
        gaps = estimator.difference(statistic), estimator.among(refused).difference(statistic)
        errors.append([gap.estimate / gap.true - 1 for gap in gaps])
        assert (estimator.beliefs[0].probability[refused] == group_model.membership.shares).all()
    assert np.abs(np.mean(errors, axis=0)).max() < 0.08


def test_a_gap_that_stays_open_among_those_who_refused_is_not_missed():
    truth, group_model, base, weight = population(0, refusing=1.0, effect=0.3)
    corrected = base - 0.32 * (group_model.membership.group == 0)
    corrected += 0.32 * 0.3 * group_model.membership.disclosed
    sample = np.where(np.arange(len(base)) % 2, base, np.nan)
    told = estimator_of(group_model, corrected, weight, truth).gap(corrected, if_refused=sample)
    assert told.disclosed_only < 0.03 < 0.1 < told.low <= told.true <= told.high
    untold = estimator_of(group_model, base, weight, truth).gap(corrected)
    assert untold.high >= untold.true


def test_shrinking_the_spread_of_those_who_refused_narrows_the_interval():
    truth, group_model, base, weight = population(0, refusing=1.0, effect=0.1)
    shrunk = 0.5 + (base - base.mean()) / 20
    gap = estimator_of(group_model, base, weight, truth).gap(shrunk, if_refused=shrunk)
    assert gap.low <= gap.true <= gap.high < 0.01


@pytest.mark.parametrize("kind", [{}, {"shares": (0.2, 0.3, 0.5)}, {"refusing": 0.3}])
def test_the_interval_holds_the_true_ratio_of_selection_rates(kind):
    ratios = []
    for seed in range(40):
        truth, group_model, score, _ = population(seed, effect=-0.1, known=0.6, **kind)
        selected = (score > np.quantile(score, 0.75)) * 1.0
        estimator = estimator_of(group_model, selected, np.ones(len(score)), truth)
        ratios.append(estimator.ratio(selected))
    assert np.mean([ratio.low <= ratio.true <= ratio.high for ratio in ratios]) >= 0.9
    assert np.mean([ratio.high - ratio.low for ratio in ratios]) < 0.6
    assert estimator.ratio(selected, among_tests=20).high > ratios[-1].high


@pytest.mark.parametrize("known", [1.0, 0.5])
def test_a_group_of_which_nobody_is_selected_has_a_ratio_of_zero(known):
    truth, group_model, _, weight = population(0, known=known)
    selected = (group_model.membership.group == 1) * 1.0
    estimator = estimator_of(group_model, selected, weight, truth)
    assert set(estimator.ratio(selected).model_dump().values()) == {0}
    assert set(estimator.ratio(0 * selected).model_dump().values()) == {1}
    assert estimator.ratio(selected - 0.1) is None


@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [(0, 0.01, "pass"), (0.01, 0.02, "inconclusive"), (0.011, 1, "fail")],
)
def test_the_verdict_needs_the_whole_interval(low, high, verdict):
    assert verdict_of(Interval(estimate=low, low=low, high=high), 0.01) == verdict


def test_the_classifier_finds_a_faint_signal_in_histories_that_are_nearly_the_same():
    group = np.arange(20_000) % 2
    lacks = np.where(np.arange(10) // 5 == group[:, None], 0.03, 0.01)
    has = np.random.default_rng(3).random(lacks.shape) > lacks
    rows = Rows(*has.nonzero(), np.ones(has.sum(), bool), *has.shape)
    membership = Membership(["a", "b"], np.where(np.arange(20_000) < 16_000, group, -1), has.any(1))
    best = roc_auc_score(group, has @ np.repeat([1, -1], 5))
    assert roc_auc_score(group, read_histories(rows, membership, 0)[0][:, 1]) > best - 0.02
