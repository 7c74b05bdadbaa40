"""Means with their spread over seeds, for experiments and the paper's figures."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from fairrec.plots.canvas import (
    DASHES,
    HATCHES,
    INK,
    add_legend,
    canvas,
    label,
    labels,
    look,
    percent_ticks,
    to_svg,
)

type Spread = tuple[float, float | None]
"""A mean and its standard deviation, if there is one."""


def lines(
    series: Mapping[str, Mapping[float, Spread]],
    *,
    title: str,
    x_label: str,
    y_label: str,
    percent_x: bool = False,
    log_y: bool = False,
) -> str:
    """One line for each series, from x to its mean. `percent_x` shows 0.3 as 30%."""
    with canvas() as figure:
        axes = _titled_axes(figure, title, x_label, y_label)
        handles = []
        for index, (name, points) in enumerate(series.items()):
            xs = sorted(points)
            means, deviations = _split(points[x] for x in xs)
            dashes = DASHES[index % len(DASHES)]
            drawn = axes.errorbar(xs, means, deviations, ls=dashes, elinewidth=0.8, **look(index))
            handles.append((name, drawn.lines[0]))
        if len(ticks := sorted({x for points in series.values() for x in points})) <= 8:
            axes.set_xticks(ticks)
        if percent_x:
            axes.xaxis.set_major_formatter(percent_ticks)
        if log_y:
            axes.set_yscale("log")
            # The default labels are formulas, which are switched off.
            axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
            low, high = axes.get_ylim()
            few_decades = high < 10 * low
            axes.yaxis.set_minor_formatter(
                StrMethodFormatter("{x:g}") if few_decades else NullFormatter()
            )
        add_legend(figure, handles)
        return to_svg(figure, title)


def bars(
    series: Mapping[str, Mapping[str, Spread]], *, title: str, x_label: str, y_label: str
) -> str:
    """A cluster of bars for each category, with one bar for each series that has it."""
    categories = list(dict.fromkeys(name for values in series.values() for name in values))
    width = 0.8 / max(len(series), 1)
    with canvas() as figure:
        axes = _titled_axes(figure, title, x_label, y_label)
        handles = []
        for index, (name, values) in enumerate(series.items()):
            if not values:
                continue
            means, deviations = _split(values.values())
            colour = look(index)["color"]
            drawn = axes.bar(
                [categories.index(each) - 0.4 + width * (index + 0.5) for each in values],
                means,
                width,
                yerr=deviations,
                facecolor=to_rgba(colour, 0.3),
                edgecolor=colour,
                hatch=HATCHES[index % len(HATCHES)],
                error_kw={"ecolor": INK, "elinewidth": 0.8},
            )
            handles.append((name, drawn))
        names = labels(categories, 28)
        crowded = len(names) * max(map(len, names), default=0) > 60
        slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if crowded else {}
        axes.set_xticks(range(len(names)), names, **slant)
        axes.grid(axis="x", visible=False)
        add_legend(figure, handles)
        return to_svg(figure, title)


def scatter(
    points: Mapping[str, tuple[Spread, Spread]], *, title: str, x_label: str, y_label: str
) -> str:
    """One marker for each name, at its (x, y)."""
    with canvas() as figure:
        axes = _titled_axes(figure, title, x_label, y_label)
        handles = []
        for index, (name, ((x, x_sd), (y, y_sd))) in enumerate(points.items()):
            drawn = axes.errorbar(x, y, y_sd, x_sd, ls="none", elinewidth=0.8, **look(index))
            handles.append((name, drawn.lines[0]))
        axes.locator_params(axis="x", nbins=6)
        add_legend(figure, handles)
        return to_svg(figure, title)


def _titled_axes(figure: Figure, title: str, x_label: str, y_label: str) -> Axes:
    axes = figure.subplots()
    figure.suptitle(label(title, 72), x=0.01, ha="left", fontsize=10, fontweight="bold")
    axes.set(xlabel=label(x_label, 64), ylabel=label(y_label, 40))
    return axes


def _split(spreads: Iterable[Spread]) -> tuple[list[float], list[float]]:
    pairs = list(spreads)
    return [mean for mean, _ in pairs], [np.nan if sd is None else sd for _, sd in pairs]
