"""An experiment's rows as SVG."""

from collections.abc import Sequence

from fairrec import plots
from fairrec.errors import FairrecError
from fairrec.experiments.rows import ExperimentResult, Metric, Row, label

MAX_SERIES = 24
METRIC_LABELS: dict[Metric, str] = {
    "dp": "Demographic parity gap",
    "equal_opportunity": "Equal opportunity gap",
    "exposure": "Exposure gap",
    "rmse": "RMSE",
    "ndcg": "NDCG",
}
SHARE_LABELS = {
    "flip_ratio": "Reconstructed attributes that are flipped",
    "refuse_ratio": "Undisclosed users who refuse inference",
    "known_ratio": "Users whose attribute is known",
    "accuracy_budget": "Accuracy budget",
}


def plot_rows(result: ExperimentResult, metric: Metric, *, title: str | None = None) -> str:
    """Lines along a share that the grid varies, or bars where it varies none."""
    rows = [(row, (s.mean, s.sd)) for row in result.rows if (s := row.spread(metric))]
    if not rows:
        raise FairrecError(
            "nothing_to_plot",
            f"No finished run has `{metric}`. Choose one of "
            f"{', '.join(result.metrics) or 'none yet'}.",
        )
    shares = (
        name
        for name in SHARE_LABELS
        if name in result.varied and all(getattr(row, name) is not None for row, _ in rows)
    )
    along = next(shares, None)
    others = [name for name in result.varied if name not in (along, "method")]
    if len({_name(row, ["method", *others]) for row, _ in rows}) > MAX_SERIES:
        raise FairrecError(
            "too_many_series",
            f"A plot holds {MAX_SERIES} series, and this grid has more. Plot its CSV results.",
        )
    y_label = METRIC_LABELS[metric]
    title = title or f"{y_label} on test rows, mean and sd over seeds"
    if metric == "exposure":  # in points, as every page shows it
        y_label += ", in points"
        rows = [(row, (100 * mean, sd and 100 * sd)) for row, (mean, sd) in rows]
    if along is None:
        bars: dict[str, dict[str, plots.Spread]] = {}
        for row, spread in rows:
            bars.setdefault(row.method, {})[_name(row, others)] = spread
        return plots.bars(bars, title=title, x_label="", y_label=y_label)
    lines: dict[str, dict[float, plots.Spread]] = {}
    for row, spread in rows:
        lines.setdefault(_name(row, ["method", *others]), {})[getattr(row, along)] = spread
    x_label = SHARE_LABELS[along]
    return plots.lines(lines, title=title, x_label=x_label, y_label=y_label, percent_x=True)


def _name(row: Row, axes: Sequence[str]) -> str:
    return ", ".join(
        (f"{name} " if name in SHARE_LABELS else "") + label(getattr(row, name)) for name in axes
    )
