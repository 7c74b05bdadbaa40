"""Plots of what one run, or a few, found."""

import textwrap
from collections.abc import Mapping, Sequence
from math import nan
from typing import Any, Literal

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from fairrec.plots.canvas import (
    COLOURS,
    DASHES,
    INK,
    MUTED,
    add_legend,
    canvas,
    labels,
    look,
    point_ticks,
    to_svg,
)
from fairrec.progress import Step
from fairrec.results import Candidate, Exposure, Interval, Validation

type Metric = Literal["rmse", "ndcg"]

MAX_CATEGORIES = 20
LINE = 32
"""The characters in one line of a row's name."""
_AXIS = {
    "rmse": "RMSE (lower is better)",
    "ndcg": "NDCG (higher is better)",
    "kept": "Share of each list that is kept",
}
_BEFORE: dict[str, Any] = {"color": MUTED, "marker": "s", "mfc": "white"}


def curve(steps: Sequence[Step], metric: Metric | None = None, *, percent: bool = False) -> str:
    """Validation accuracy at each checkpoint, and the gap beneath it once there is one."""
    measured = {name for step in steps for name in step.metrics}
    metric = metric or ("ndcg" if "ndcg" in measured and "rmse" not in measured else "rmse")
    panels = [metric, "gap"] if "gap" in measured else [metric]
    stages = list(dict.fromkeys(step.stage for step in steps))
    with canvas() as figure:
        rows = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
        handles = {}
        for axes, name in zip(rows, panels, strict=True):
            for index, stage in enumerate(stages):
                positions, values = _trace(steps, stage, name)
                (handles["Base model" if stage == "base" else stage],) = axes.plot(
                    positions,
                    values,
                    linestyle=DASHES[index % len(DASHES)],
                    markersize=3.5,
                    markevery=max(1, len(values) // 15),
                    **look(index),
                )
            axes.set_ylabel("Gap" if name == "gap" else name.upper())
            if name == "gap" and percent:
                axes.set_ylabel("Gap in points")
                axes.yaxis.set_major_formatter(point_ticks)
        rows[-1].set_xlabel("Checkpoint")
        rows[-1].xaxis.set_major_locator(MaxNLocator(integer=True))
        figure.align_ylabels()
        add_legend(figure, handles.items())
        return to_svg(figure, "Training curve on validation rows")


def _trace(steps: Sequence[Step], stage: str, metric: str) -> tuple[list[float], list[float]]:
    """By order of arrival. Each try of a search counts its steps anew, and breaks the line."""
    positions: list[float] = []
    values: list[float] = []
    previous = -1
    for position, step in enumerate(steps, 1):
        if step.stage == stage and metric in step.metrics:
            if step.step < previous:
                positions.append(nan)
                values.append(nan)
            positions.append(position)
            values.append(step.metrics[metric])
            previous = step.step
    return positions, values


def frontier(
    candidates: Sequence[Candidate],
    validation: Validation | None,
    tolerance: float | None,
    *,
    percent: bool = False,
) -> str:
    """The accuracy and the gap of every model that the method tried, against both limits.

    With no `validation`, how much of each list was kept takes the place of accuracy.
    """
    metric = validation.metric if validation else "kept"
    within = "Within budget" if validation else "Tried"
    kinds: dict[str, tuple[list[Candidate], dict[str, Any]]] = {
        within: ([c for c in candidates if c.within_budget], look(0) | {"ms": 4}),
        "Over budget": (
            [c for c in candidates if not c.within_budget],
            {"color": MUTED, "marker": "x", "ms": 4},
        ),
        "Base model": ([c for c in candidates if c.strength == 0], _BEFORE | {"ms": 7}),
        "Chosen": (
            [c for c in candidates if c.chosen],
            {"color": COLOURS[1], "marker": "*", "ms": 12},
        ),
    }
    with canvas(2.6) as figure:
        axes = figure.subplots()
        handles = []
        for name, (members, style) in kinds.items():
            if members:
                accuracy = [getattr(member, metric) for member in members]
                (drawn,) = axes.plot(accuracy, [m.gap for m in members], ls="none", **style)
                handles.append((name, drawn))
        if validation:
            handles.append(("Accuracy limit", axes.axvline(validation.limit, c=INK, ls=":", lw=1)))
        if tolerance is not None:
            handles.append(("Limit", axes.axhline(tolerance, c=INK, ls="--", lw=1)))
        x_label = f"Validation {_AXIS[metric]}" if validation else _AXIS[metric]
        _trade_off_axes(axes, x_label, "Estimated gap{unit}", percent)
        add_legend(figure, handles)
        return to_svg(figure, "Accuracy against the gap, for each model tried")


def comparison(
    runs: Mapping[str, tuple[float, Interval]],
    metric: Metric,
    tolerance: float | None = None,
    *,
    percent: bool = False,
) -> str:
    """Each run's test accuracy against its gap, with the gap's 95% interval."""
    with canvas(2.6) as figure:
        axes = figure.subplots()
        handles = []
        for index, (name, (accuracy, gap)) in enumerate(runs.items()):
            style = look(index)
            axes.plot([accuracy] * 2, [gap.low, gap.high], c=style["color"], lw=1, marker="_")
            handles.append((name, axes.plot(accuracy, gap.estimate, ls="none", ms=7, **style)[0]))
        if tolerance is not None:
            handles.append(("Limit", axes.axhline(tolerance, c=INK, ls="--", lw=1)))
        _trade_off_axes(axes, f"Test {_AXIS[metric]}", "Gap{unit}, with 95% interval", percent)
        add_legend(figure, handles)
        return to_svg(figure, "Accuracy against the gap, for each run")


def gaps(
    after: Mapping[str, Interval],
    before: Mapping[str, Interval],
    tolerance: float | None,
    *,
    title: str = "Gaps between groups, with 95% intervals",
    percent: bool = False,
) -> str:
    """A row for each named gap. `before`, the base model's, may be empty."""
    series = [("Base model", before, _BEFORE, -0.17)] if before else []
    series.append(("This model", after, look(0), 0.17 if before else 0))
    names = [textwrap.wrap(name, LINE) for name in labels(list(after), 5 * LINE // 2)]
    row_inches = max(min(0.45, max(0.26, 2.4 / len(after))), 0.1 + 0.16 * max(map(len, names)))
    with canvas(0.9 + len(after) * row_inches) as figure:
        axes = figure.subplots()
        handles = []
        for name, intervals, style, offset in series:
            rows = {key: row + offset for row, key in enumerate(after) if key in intervals}
            for key, y in rows.items():
                axes.hlines(y, intervals[key].low, intervals[key].high, color=style["color"])
            estimates = [intervals[key].estimate for key in rows]
            (drawn,) = axes.plot(estimates, [*rows.values()], ls="none", clip_on=False, **style)
            handles.append((name, drawn))
        if tolerance is not None:
            handles.append(("Limit", axes.axvline(tolerance, c=INK, ls="--", lw=1)))
        axes.set_yticks(range(len(after)), ["\n".join(lines) for lines in names], color=INK)
        axes.set(ylim=(len(after) - 0.4, -0.6), xlabel="Gap, with 95% interval")
        axes.set_xlim(0, axes.get_xlim()[1] * 1.03)
        axes.locator_params(axis="x", nbins=6)
        axes.grid(axis="y", visible=False)
        if percent:
            axes.xaxis.set_major_formatter(point_ticks)
            axes.set_xlabel("Gap in points, with 95% interval")
        add_legend(figure, handles)
        return to_svg(figure, title)


def exposure(after: Exposure, before: Exposure | None, tolerance: float | None) -> str:
    """The exposure gaps of the categories that are, or were, the most uneven."""
    now = {name: found.gap for name, found in after.by_category.items()}
    then = {name: found.gap for name, found in before.by_category.items()} if before else {}

    def widest(name: str) -> float:
        return max(now[name].estimate, then.get(name, now[name]).estimate)

    names = sorted(now, key=widest, reverse=True)[:MAX_CATEGORIES]
    title = "Exposure gap by category, with 95% intervals"
    return gaps({name: now[name] for name in names}, then, tolerance, title=title, percent=True)


def _trade_off_axes(axes: Axes, x_label: str, y_label: str, percent: bool) -> None:
    axes.set(xlabel=x_label, ylabel=y_label.format(unit=" in points" if percent else ""))
    if percent:
        axes.yaxis.set_major_formatter(point_ticks)
    axes.margins(0.08)
    axes.set_ylim(bottom=0)
    axes.locator_params(axis="x", nbins=6)
