"""Selection rates counted among the users who disclosed, with the estimate for everyone.

The table has the shape that New York City's bias-audit rule, 6 RCNY 5-301, asks for. That rule
counts scores above the median, so ties at the cut are never selected here. The verdict may select
them: see `in_top_share`.
"""

from collections.abc import Mapping

import numpy as np

from fairrec.audit.comparison import Column
from fairrec.audit.estimates import Estimator
from fairrec.criteria.interface import Criterion, Statistics, scores_of
from fairrec.criteria.selection_rate import DEFAULT_TOP_SHARE, SelectionRate
from fairrec.output import Output
from fairrec.results import MIN_GROUP_USERS, BiasRow, BiasTable


def bias_table(criterion: Criterion, output: Output, estimator: Estimator) -> BiasTable | None:
    """None for a criterion that selects nothing, or if the counts would expose a few users."""
    if not isinstance(criterion, SelectionRate):
        return None
    scores, cut = scores_of(output), criterion.spec.threshold
    if cut is None:
        cut = float(np.quantile(scores.values, 1 - (criterion.spec.top_share or DEFAULT_TOP_SHARE)))

    def rates(of: Output) -> Statistics:
        means = criterion.user_means(scores_of(of).rows)
        return Statistics(means(scores_of(of).values > cut)[:, None], means.weight)

    if_refused = rates(output.if_refused).with_nan(0) if output.if_refused else None
    column = Column(estimator, rates(output).column(0), if_refused)
    if column.exposes_users:
        return None

    membership, counts = estimator.group_model.membership, scores.rows.counts
    judged, estimates = counts > 0, column.by_group()
    rows = {name: BiasRow(estimated_rate=estimates.get(name)) for name in membership.names}
    for group, row in enumerate(rows.values()):
        users = judged & (membership.group == group)
        if users.sum() >= MIN_GROUP_USERS:
            row.users, row.rows = int(users.sum()), int(counts[users].sum())
            row.selected = round(counts[users] @ column.value[users])
            row.rate = float(np.average(column.value[users], weights=estimator.weight[users]))

    counted = _over_highest({name: row.rate for name, row in rows.items() if row.rate is not None})
    estimated = _over_highest({name: rate.estimate for name, rate in estimates.items()})
    for name, row in rows.items():
        row.impact_ratio, row.estimated_impact_ratio = counted.get(name), estimated.get(name)
    unknown = np.count_nonzero(judged & (membership.inferred | membership.not_inferred))
    shown = sum(row.users or 0 for row in rows.values())
    return BiasTable(
        cut=cut, by_group=rows, unknown_users=unknown, withheld_users=judged.sum() - unknown - shown
    )


def _over_highest(rates: Mapping[str, float]) -> dict[str, float]:
    highest = max(rates.values(), default=0)
    return {name: max(rate, 0) / highest for name, rate in rates.items()} if highest > 0 else {}
