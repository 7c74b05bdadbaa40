"""An alias's checks over time."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from fairrec.monitoring.results import CheckedRequirement, CheckSummary
from fairrec.plots.canvas import COLOURS, INK, MUTED, add_legend, canvas, label, point_ticks, to_svg
from fairrec.registry import criterion_class

MAX_PANELS = 8
_LOOKS: dict[str, dict[str, Any]] = {
    "pass": {"color": COLOURS[2], "marker": "o"},
    "inconclusive": {"color": MUTED, "marker": "s", "mfc": "white"},
    "fail": {"color": COLOURS[4], "marker": "X", "markersize": 7},
}
_NO_FIGURES: dict[str, Any] = {"color": MUTED, "marker": "|", "markersize": 8}
_LEAST_MARGIN_DAYS = 2 / 1440  # so that ticks show the time of day, and not bare seconds
_BOUND: dict[str, Any] = {"color": INK, "ls": "--", "lw": 1}

Points = list[tuple[float, CheckedRequirement]]


def check_series(checks: Sequence[tuple[datetime, CheckSummary]], *, title: str) -> str:
    """A panel for each requirement, with its gap or ratio and its bound at each check.

    `checks` are each check's time and summary, oldest first. The latest requirements come first.
    """
    panels: dict[tuple[str, int], Points] = {}
    for moment, summary in reversed(checks):
        names = [_name(each) for each in summary.requirements]
        for number, (name, each) in enumerate(zip(names, summary.requirements, strict=True)):
            key = name, names[:number].count(name)  # two may differ in a setting alone
            panels.setdefault(key, []).insert(0, (_day(moment), each))
    shown = list(panels.items())[:MAX_PANELS]
    if len(panels) > len(shown):
        title += f" ({len(shown)} of {len(panels)} requirements)"
    with canvas(0.9 + 1.7 * len(shown)) as figure:
        figure.suptitle(label(title, 72), x=0.01, ha="left", fontsize=10, fontweight="bold")
        if not shown:
            figure.text(0.01, 0.3, "No requirement has been checked yet.", color=MUTED)
            return to_svg(figure, title)
        column = figure.subplots(len(shown), sharex=True, squeeze=False)[:, 0]
        for axes, ((name, _), points) in zip(column, shown, strict=True):
            _draw(axes, name, points)
        _date_axis(column[-1], [_day(moment) for moment, _ in checks])
        markers = {**_LOOKS, "not measured": _NO_FIGURES}
        handles = [(name, Line2D([], [], ls="none", **look)) for name, look in markers.items()]
        add_legend(figure, [*handles, ("limit", Line2D([], [], **_BOUND))])
        return to_svg(figure, title)


def _day(moment: datetime) -> float:
    """Matplotlib counts time in days since 1970."""
    return moment.timestamp() / 86_400


def _name(requirement: CheckedRequirement) -> str:
    figure = "gap" if requirement.tolerance else "ratio"
    figure += " in points" if _in_points(requirement) else ""
    return f"{criterion_class(requirement.criterion).title} by {requirement.groups}: {figure}"


def _in_points(requirement: CheckedRequirement) -> bool:
    return bool(requirement.tolerance) and criterion_class(requirement.criterion).is_share


def _draw(axes: Axes, name: str, points: Points) -> None:
    axes.set_title(label(name, 72), loc="left", fontsize=9.5)
    bounds = [each.tolerance or each.min_ratio or 0 for _, each in points]
    if len(set(bounds)) == 1:
        axes.axhline(bounds[0], **_BOUND)
    else:
        axes.step([x for x, _ in points], bounds, where="mid", **_BOUND)
    figures = [(x, each.verdict, each.gap if each.tolerance else each.ratio) for x, each in points]
    for verdict, look in _LOOKS.items():
        if found := [(x, i) for x, own, i in figures if i and own == verdict]:
            xs = [x for x, _ in found]
            ends = [i.low for _, i in found], [i.high for _, i in found]
            axes.vlines(xs, *ends, color=look["color"], lw=0.9)
            axes.plot(xs, [i.estimate for _, i in found], ls="none", **look)
    missing = [x for x, _, interval in figures if interval is None]
    along_the_foot = axes.get_xaxis_transform()
    axes.plot(missing, [0.06] * len(missing), ls="none", transform=along_the_foot, **_NO_FIGURES)
    if points[0][1].tolerance:
        axes.set_ylim(bottom=0)
    if _in_points(points[0][1]):
        axes.yaxis.set_major_formatter(point_ticks)


def _date_axis(axes: Axes, days: Sequence[float]) -> None:
    margin = max(0.04 * (days[-1] - days[0]), _LEAST_MARGIN_DAYS)
    axes.set_xlim(days[0] - margin, days[-1] + margin)
    locator = dates.AutoDateLocator(minticks=3, maxticks=8)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    axes.set_xlabel("Time of the check (UTC)")
