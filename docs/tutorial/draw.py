"""Draws the tutorial's pictures from the run that the tutorial makes.

fairrec runs show "$RUN" --json | python docs/tutorial/draw.py
"""

import json
import sys
from pathlib import Path
from typing import Any

from fairrec import plots
from fairrec.client.models import Run
from fairrec.results import Exposure

GROUPS = {"F": "Women", "M": "Men"}


def draw(answer: dict[str, Any], folder: Path) -> None:
    result = Run.model_validate(answer).result
    assert result
    before, after = result.baseline.exposure, result.decisive.exposure
    assert before
    assert after
    tolerance = result.decisive.requirements[0].tolerance
    pictures = {
        "before": shares(before, "What the base model shows"),
        "gaps": plots.exposure(after, before, tolerance),
        "trade-off": plots.frontier(result.frontier, result.validation, tolerance, percent=True),
    }
    for name, svg in pictures.items():
        (folder / f"{name}.svg").write_text(svg, encoding="utf-8")


def shares(exposure: Exposure, title: str) -> str:
    series = {
        label: {
            category: (100 * found.by_group[group].estimate, None)
            for category, found in exposure.by_category.items()
        }
        for group, label in GROUPS.items()
    }
    return plots.bars(series, title=title, x_label="", y_label="Percent of the top ten")


if __name__ == "__main__":
    draw(json.load(sys.stdin), Path(__file__).parent)
