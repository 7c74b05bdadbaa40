"""How each user's mean score and selection rates respond to that user's shift and stretch."""

from dataclasses import dataclass, replace

import numpy as np

from fairrec.corrections.evidence import ScoreEvidence
from fairrec.corrections.scores.correction import ScoreCorrection
from fairrec.criteria.interface import Aim
from fairrec.logistic import sigmoid
from fairrec.types import Floats, Mask

SAMPLED_ROWS = 200_000
SOFTNESS = 0.12
"""Selection is smoothed over this width around a cut, in standard deviations of the log odds."""


@dataclass(frozen=True)
class Response:
    """One value for each user, and its slopes in the shift and in the logarithm of the stretch."""

    value: Floats
    slopes: tuple[Floats, Floats]
    share: Floats
    """Each user's weight in the overall mean."""
    drift: Floats
    """What each value loses when the overall mean would rise by 1. A top share stays the same
    share, and a ratio is not helped by lowering everyone's rate."""

    @property
    def mean(self) -> float:
        return float(self.share @ self.value)

    def times(self, factor: float) -> Response:
        shift, stretch = self.slopes
        return replace(self, value=factor * self.value, slopes=(factor * shift, factor * stretch))


class RowSample:
    """Evenly spaced rows of every user. They measure changes; the start is measured on all rows."""

    def __init__(
        self, evidence: ScoreEvidence, correction: ScoreCorrection, counted: Mask | None
    ) -> None:
        rows, keep = evidence.fitted.rows, slice(None) if counted is None else counted
        self.correction, self.n_users = correction, rows.n_users
        self._user, self._weight = rows.user[keep], evidence.row_weight[keep]
        self._all = correction.log_odds(evidence.fitted.values[keep]).astype(np.float32)
        self._totals = np.bincount(self._user, self._weight, rows.n_users).astype(np.float64)

        wanted = min(1.0, SAMPLED_ROWS / max(float(self._weight.sum()), 1))
        self._counts = np.ceil(self._totals * wanted).astype(int)
        self.user = np.arange(rows.n_users).repeat(self._counts)
        starts = self._counts.cumsum() - self._counts
        position = (np.arange(len(self.user)) - starts[self.user] + 0.5) / self._counts[self.user]
        marks = self._totals.cumsum()[self.user] - (1 - position) * self._totals[self.user]
        self.log_odds = self._all[np.searchsorted(self._weight.cumsum(), marks)]
        self._width = SOFTNESS * max(float(self.log_odds.std()), 1e-3)
        self._offsets: dict[Aim, Floats] = {}
        self.mean_scores = self.respond(Aim(), np.ones(rows.n_users), np.zeros(rows.n_users)).value

    def respond(
        self, aim: Aim, slope: Floats, intercept: Floats, weight: Floats | None = None
    ) -> Response:
        """With each user's log odds turned into `slope * log odds + intercept`."""
        user, correction = self.user, self.correction
        moved = (slope[user] * self.log_odds + intercept[user]).astype(np.float32)
        values, steepness = self._curve(aim, moved, self._cut(aim, moved))
        if aim not in self._offsets:
            cut = self._cut(aim, self.log_odds)
            exact = np.bincount(
                self._user, self._weight * self._curve(aim, self._all, cut)[0], self.n_users
            )
            sampled = self._means(self._curve(aim, self.log_odds, cut)[0])
            self._offsets[aim] = exact / self._totals.clip(1e-9) - sampled
        value, by_shift = self._means(values) + self._offsets[aim], self._means(steepness)
        level = correction.level + correction.centre
        by_stretch = slope * (self._means(steepness * self.log_odds) - level * by_shift)

        weight = self._totals if weight is None else weight
        share = weight / max(weight.sum(), 1e-9)
        drift = by_shift if aim.top_share else value if aim.min_ratio else np.zeros_like(value)
        return Response(value, (by_shift, by_stretch), share, drift / (share @ drift or 1))

    def cost_form(self, bases: list[Floats], share: Floats) -> Floats:
        """The mean squared change of the probabilities, as a quadratic form in the weights."""
        probability = sigmoid(self.log_odds)
        by_shift = probability * (1 - probability)
        level = self.correction.level + self.correction.centre
        slopes = by_shift, by_shift * (self.log_odds - level[self.user])
        sides = list(zip(slopes, bases, strict=True))
        form: Floats = np.block(
            [[a.T * (share * self._means(x * y)) @ b for y, b in sides] for x, a in sides]
        )
        return form

    def _cut(self, aim: Aim, log_odds: Floats) -> float:
        if aim.threshold is not None:
            return float(self.correction.log_odds(np.array(aim.threshold)))
        step = len(log_odds) // 50_000 + 1
        return float(np.quantile(log_odds[::step], 1 - aim.top_share)) if aim.top_share else 0.0

    def _curve(self, aim: Aim, log_odds: Floats, cut: float) -> tuple[Floats, Floats]:
        """Each row's part in the aim, and its slope in the row's log odds."""
        if aim.is_mean:
            low, span = self.correction.low, self.correction.high - self.correction.low
            probability = sigmoid(log_odds)
            return low + span * probability.astype(float), span * probability * (1 - probability)
        selected = sigmoid((log_odds - cut) / self._width)
        return selected, selected * (1 - selected) / self._width

    def _means(self, values: Floats) -> Floats:
        means: Floats = np.bincount(self.user, values, self.n_users) / self._counts.clip(1)
        return means
