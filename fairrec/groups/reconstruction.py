"""One guessed group for each user, as the paper's methods need, and the guesses' error rates."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

from fairrec.data.dataset import UNDISCLOSED
from fairrec.groups.membership import Membership, one_hot
from fairrec.groups.regression import Covariates, regress, standardised
from fairrec.results import Interval, ReconstructionQuality
from fairrec.types import Floats, Ints, Mask

Z95 = float(norm.ppf(0.975))
INTERCEPT_SD, CLASSIFIER_SD = 10.0, 2.0
"""Prior sds, as log odds between two groups, for a constant and the standardised logit."""
THRESHOLD_USERS = 100_000
"""Enough to set the guessed shares to within a few tenths of a percent."""


@dataclass(frozen=True)
class Reconstruction:
    """Guesses about single users. They are never stored, logged or returned."""

    logits: Floats
    """Users by groups; out of fold for disclosed users, zero without consent."""
    chance: Floats
    """The logits as calibrated probabilities; the disclosed shares without consent."""
    guess: Ints
    """`UNDISCLOSED` without consent."""
    quality: ReconstructionQuality | None
    """None where no classifier was trained."""

    @property
    def confidence(self) -> Floats:
        """The probability that each user's guessed group is right."""
        return self.chance[np.arange(len(self.guess)), self.guess]


def no_reconstruction(membership: Membership) -> Reconstruction:
    n_users = len(membership.group)
    logits = np.zeros((n_users, membership.n_groups))
    return Reconstruction(logits, logits + membership.shares, np.full(n_users, UNDISCLOSED), None)


def guess_groups(logits: Floats, membership: Membership, activity: Ints) -> Ints:
    """Thresholds make each group's share of rows its disclosed share, as Theorem 1 assumes."""
    labelled, consent = membership.labelled, membership.consent
    shares = _row_shares(membership.group[labelled], activity[labelled], membership.n_groups)
    sample = np.random.default_rng(0).permutation(np.flatnonzero(consent))[:THRESHOLD_USERS]
    scores, weights = logits[sample].T.copy(), activity[sample]
    thresholds = np.zeros(len(scores))
    for _ in range(1 if membership.n_groups == 2 else 10):
        for group, share in enumerate(shares):
            rivals = np.delete(scores - thresholds[:, None], group, axis=0).max(axis=0)
            lead = scores[group] - rivals
            thresholds[group] = np.quantile(lead, 1 - share, weights=weights, method="inverted_cdf")
    guess = np.full(len(logits), UNDISCLOSED)
    guess[consent] = (logits[consent] - thresholds).argmax(axis=1)
    return guess


def flipped_guesses(truth: Ints, membership: Membership, ratio: float, seed: int) -> Ints:
    """The true groups with a share of them made wrong (the paper's section 4.3.1)."""
    random = np.random.default_rng([seed, 3])
    guess = np.full(len(truth), UNDISCLOSED)
    for stratum in (membership.labelled, membership.inferred):
        guess[stratum] = truth[stratum]
        wrong = random.permutation(np.flatnonzero(stratum))[: round(ratio * stratum.sum())]
        guess[wrong] += random.integers(1, membership.n_groups, len(wrong))
        guess[stratum] %= membership.n_groups  # also gives a left-out group's hidden users a guess
    return guess


def reconstruct(
    logits: Floats, guess: Ints, membership: Membership, activity: Ints
) -> Reconstruction:
    """Judge the guesses on the disclosed users. Theorem 1 is about rows, so rows are counted."""
    labelled, n_groups = membership.labelled, membership.n_groups
    group, rows = membership.group[labelled], activity[labelled]
    wrong = guess[labelled] != group
    judged = membership.inferred if membership.inferred.any() else labelled
    true_shares = _row_shares(group, rows, n_groups)
    guessed_shares = _row_shares(guess[judged], activity[judged], n_groups)
    rho, mismatch = {}, {}
    for k, name in enumerate(membership.names):
        rho[name] = _error_rate(wrong[group == k], rows[group == k])
        # Equation 27's k |delta p|, where k = P(S = s, guess = s) / (P(S = s) P(guess = s)).
        term = (1 - rho[name].estimate) * abs(guessed_shares[k] - true_shares[k])
        mismatch[name] = min(1.0, term / max(guessed_shares[k], 1e-9))
    auc = roc_auc_score(one_hot(group, n_groups), logits[labelled])
    quality = ReconstructionQuality(auc=auc, rho=rho, prior_mismatch=mismatch)
    return Reconstruction(logits, _calibrated(logits, membership), guess, quality)


def _calibrated(logits: Floats, membership: Membership) -> Floats:
    """Each user's probabilities from the classifier alone, whatever that user disclosed."""
    consent, labelled = membership.consent, membership.labelled
    x = Covariates(np.ones((1, consent.sum())), standardised(logits[consent].T.copy())[:, None])
    known = x.of(labelled[consent])
    fit = regress(known, membership.group[labelled], [INTERCEPT_SD, CLASSIFIER_SD])
    chance = np.tile(membership.shares, (len(logits), 1))
    chance[consent] = fit.predict(x).T
    return chance


def _row_shares(group: Ints, rows: Ints, n_groups: int) -> Floats:
    shares: Floats = np.bincount(group, rows, n_groups) / rows.sum()
    return shares


def _error_rate(wrong: Mask, rows: Ints) -> Interval:
    """Wilson's interval. A user's rows are all right or all wrong, so users are the sample."""
    rate = rows @ wrong / rows.sum()
    slack = Z95**2 * (rows @ rows) / float(rows.sum()) ** 2  # z^2 over Kish's effective size
    centre = (rate + slack / 2) / (1 + slack)
    half = np.sqrt(slack * rate * (1 - rate) + slack**2 / 4) / (1 + slack)
    return Interval(estimate=rate, low=max(0.0, centre - half), high=min(1.0, centre + half))
