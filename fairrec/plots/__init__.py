"""Plots as SVG text, fit to save as a file or to place in a page.

Labels are always plain text, and no series is told from another by colour alone.
"""

from fairrec.plots.checks import check_series
from fairrec.plots.findings import comparison, curve, exposure, frontier, gaps
from fairrec.plots.spread import Spread, bars, lines, scatter

__all__ = [
    "Spread",
    "bars",
    "check_series",
    "comparison",
    "curve",
    "exposure",
    "frontier",
    "gaps",
    "lines",
    "scatter",
]
