"""One criterion's values, compared between the groups of one attribute."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from fairrec.audit.chance import Chance
from fairrec.audit.estimates import Estimator, rests_on_few
from fairrec.criteria.interface import Statistics
from fairrec.groups.model import GroupModel
from fairrec.output import Output
from fairrec.results import CategoryExposure, Exposure, Gap, Measure
from fairrec.threads import in_batches
from fairrec.types import Floats, Ints

type Measurer = Callable[[Output, Output], Statistics]
"""As `Criterion.measure`."""

THREADED_USERS = 30_000
"""With fewer, threads would mostly wait for the GIL."""


@dataclass(frozen=True)
class Column:
    """One value for each user, with the estimator of the groups' means of it."""

    estimator: Estimator
    value: Floats
    if_refused: Floats | None

    @property
    def exposes_users(self) -> bool:
        return rests_on_few(self.value, self.estimator.weight)

    def gap(self, among_tests: int = 1) -> Gap | None:
        return self.estimator.gap(self.value, among_tests=among_tests, if_refused=self.if_refused)

    def ratio(self, among_tests: int = 1) -> Measure | None:
        return self.estimator.ratio(self.value, among_tests=among_tests, if_refused=self.if_refused)

    def by_group(self) -> dict[str, Measure]:
        means = self.estimator.by_group(self.value, if_refused=self.if_refused)
        return {name: mean for name, mean in means.items() if mean}


class Comparison:
    """Who is probably in which group is estimated with the compared value as evidence, since a
    model may know more about groups than any history shows.

    With a `base`, that evidence is the uncorrected model's value. A correction of scores treats
    users who disclosed differently from the others, so its values would mislead.
    """

    def __init__(
        self, measure: Measurer, group_model: GroupModel, truth: Ints | None, base: Output | None
    ) -> None:
        self.measure, self.group_model, self.truth = measure, group_model, truth
        self._fixed = None
        if base:
            statistics = measure(base, base)
            estimator = partial(self._estimator, statistics)
            self._fixed = list(_map(statistics, estimator, range(statistics.width)))

    def __call__(self, output: Output) -> tuple[Statistics, Iterator[Column]]:
        statistics = self.measure(output, output)
        refusing = output.if_refused and self.measure(output.if_refused, output)
        traffic = output.traffic
        half = self.measure(traffic.half, output) if traffic and traffic.half else None

        def column(n: int) -> Column:
            estimator = self._fixed[n] if self._fixed else self._estimator(statistics, n)
            if traffic:
                estimator = estimator.allowing_for(Chance.of(traffic, statistics, half, n))
            return Column(
                estimator, statistics.column(n), refusing.with_nan(n) if refusing else None
            )

        return statistics, _map(statistics, column, range(statistics.width))

    def unseen(self, statistics: Statistics) -> tuple[float, float]:
        """The largest share of any group's lists that could not be measured, and the gap in it."""
        if (unseen := statistics.unseen) is None:
            return 0.0, 0.0
        column = Column(self._estimator(unseen, 0), unseen.column(0), None)
        if column.exposes_users or not (gap := column.gap()):
            bound = _at_worst(float(unseen.weight @ column.value), column)
            return bound, bound
        return min(1.0, max(mean.high for mean in column.by_group().values())), gap.estimate

    def _estimator(self, statistics: Statistics, index: int) -> Estimator:
        size = np.abs(statistics.column(index)).max() or 1  # Scores may be tiny, or huge.
        beliefs = self.group_model.beliefs(statistics.with_nan(index) / size)
        return Estimator(self.group_model, beliefs, statistics.weight, self.truth)


def largest_gap(
    statistics: Statistics, columns: Iterator[Column], unseen: float
) -> tuple[Gap, Column, bool] | None:
    """The gap, the column that has it, and whether disclosure looks self-selected in any.

    Of several categories each figure is the largest, so the interval is one for the largest true
    gap. A category that rests on a few users, or has no column, gets no figures, but the interval
    holds the largest gap that it could have. It also allows for the `unseen` share of a group's
    lists being in any category. None if there is nothing that can be shown.
    """
    found: dict[str, CategoryExposure] = {}
    largest, unmeasured, self_selected = -1.0, statistics.unmeasured, False

    def measure(column: Column) -> tuple[Column, bool, Gap | None]:
        exposes = column.exposes_users
        return column, exposes, None if exposes else column.gap(among_tests=statistics.width)

    measured = _map(statistics, measure, columns)
    for name, (column, exposes, gap) in zip(statistics.names or [""], measured, strict=True):
        if exposes:
            counted = statistics.weight > 0
            deviations = np.abs(column.value - np.median(column.value[counted]))
            unmeasured = max(unmeasured, float(statistics.weight @ deviations))
            continue
        if gap is None:
            return None
        self_selected |= column.estimator.disclosure == "self_selected"
        if not statistics.names:
            return gap, column, self_selected
        found[name] = CategoryExposure(gap=gap, by_group=column.by_group())
        if gap.estimate > largest:
            largest, category, worst = gap.estimate, name, column
    if not found:
        return None

    gaps = [each.gap.model_dump() for each in found.values()]
    headline = {
        figure: max((gap[figure] for gap in gaps if gap[figure] is not None), default=None)
        for figure in gaps[0]
    }
    headline["unmeasured"] = bound = _at_worst(unmeasured, worst)
    headline["high"] = min(1.0, max(headline["high"] or 0, bound) + unseen)
    headline["low"] = max(0.0, (headline["low"] or 0) - unseen)
    exposure = Exposure.model_validate(headline | {"category": category, "by_category": found})
    return exposure, worst, self_selected


def _map[Part, Result](
    statistics: Statistics, work: Callable[[Part], Result], parts: Iterable[Part]
) -> Iterator[Result]:
    return in_batches(work, parts) if len(statistics.weight) > THREADED_USERS else map(work, parts)


def _at_worst(total: float, column: Column) -> float:
    """The gap that would result if the whole total were in the smallest group. That group's size
    is blurred, so that the figure does not reveal it."""
    smallest = (column.estimator.weight @ column.estimator.beliefs[0].probability).min()
    return min(float(total / 2 ** np.floor(np.log2(max(smallest, 1)))), 1.0)
