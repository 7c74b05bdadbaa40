"""What a `review` key is shown of a job.

Two results whose data differ in one person's answer must not give that answer away. Rounding
alone cannot do that: sooner or later one group's count crosses a step, and names the group. So
nothing that bears a group's name is shown, and the rest is rounded well beyond what one person
adds. Fields are treated by their type, so that one added to a result later is covered as well.
"""

import math
import re
from datetime import datetime
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_UP, Decimal
from typing import Any, get_args

from pydantic import BaseModel

from fairrec.monitoring.results import CheckSummary
from fairrec.results import Accuracy, AuditResult, Finding, Gap, Interval, Validation
from fairrec.spec import AuditSpec
from fairrec_app.access import Caller
from fairrec_app.reach import current_caller
lazy from fairrec.criteria.exposure import Exposure

WITHHELD = "withheld"
NOTE = (
    "This is what a `review` key sees. Figures are rounded, intervals outward, and those of single "
    "groups are withheld, so that comparing two reports does not expose one person."
)
ERROR_DETAIL = "The message may name a group or quote a row. A `train` key can read it."

DROPPED = {"reconstruction", "worst_case", "disclosed_only", "frontier"}
"""Rho and the other figures that one answer moves far, and the many figures of a search."""
EXACT = {
    "attribute", "assumption", "bins", "column", "criterion", "device", "k",
    "list_length", "min_ratio", "since", "threshold", "tolerance", "top_share", "versions",
}  # fmt: skip
"""Settings, and text that is not about people."""
NOT_BY_GROUP = {"by_category", "impact_ratios"}
"""Any other mapping may have groups for its keys, and is emptied."""
GAPS = {"gap", "bias_to_change_verdict"}
"""In the unit of the tolerance, like every `Gap`."""

_ROUNDING = {"low": ROUND_FLOOR, "high": ROUND_CEILING}
_FIGURES_AND_QUOTES = re.compile(r"""(?<!\w)(['"]).*?\1(?!\w)|(?<![\w@])\d+([.,]\d+)*""")


def shown_to[Model: BaseModel](caller: Caller, job: Model) -> Model:
    """A job's view as this caller may see it."""
    if caller.scope != "review":
        return job
    spec = getattr(job, "spec", None)
    tolerance = spec.first.tolerance if isinstance(spec, AuditSpec) else None
    changes: dict[str, Any] = {}
    for name, value in job:
        if isinstance(value, AuditResult):
            changes[name] = coarsen(value, tolerance)
        elif isinstance(value, CheckSummary):
            changes[name] = _model(value, None)
        elif isinstance(value, Finding) or name == "options":  # what a dataset or a file holds
            changes[name] = None
        elif name == "error" and value:
            changes[name] = value.model_copy(update={"detail": ERROR_DETAIL})
    return job.model_copy(update=changes)


def seen_by_caller(summary: CheckSummary) -> CheckSummary:
    """A `score` key, which can read the metrics, is shown no more than a `review` key."""
    caller = current_caller.get()
    return summary if caller is None or caller.may("train") else _model(summary, None)


def coarsen(result: AuditResult, tolerance: float | None) -> AuditResult:
    notes = [NOTE, *map(_without_figures, result.notes)]
    return _model(result, tolerance).model_copy(update={"notes": notes})


def _without_figures(sentence: str) -> str:
    return _FIGURES_AND_QUOTES.sub(f"[{WITHHELD}]", sentence)


def _names_a_group(category: str) -> bool:
    return category.startswith(Exposure.leaning_name)


def _model[Model: BaseModel](model: Model, tolerance: float | None, is_gap: bool = False) -> Model:
    tolerance = getattr(model, "tolerance", tolerance)
    digits = 3 if isinstance(model, Accuracy | Validation) else 2
    changes: dict[str, Any] = {}
    for name, value in model:
        field = type(model).model_fields[name]
        if name in EXACT or _is_choice(value, field.annotation):
            continue
        if name in DROPPED:
            changes[name] = field.get_default(call_default_factory=True)
        elif isinstance(value, float):
            # One step for a whole interval, which keeps its ends and its estimate in order.
            size = max(abs(model.low), abs(model.high)) if isinstance(model, Interval) else value
            step = _step(size, digits)
            if tolerance and (is_gap or isinstance(model, Gap) or name in GAPS):
                step = max(step, Decimal(str(tolerance)) / 2)
            changes[name] = float(_round(value, step, _ROUNDING.get(name, ROUND_HALF_UP)))
        else:
            changes[name] = _value(name, value, tolerance)
    return model.model_copy(update=changes)


def _value(name: str, value: Any, tolerance: float | None) -> Any:
    match value:
        case None | bool():
            return value
        case datetime():  # The exact moment is that of one person's event.
            return value.replace(hour=0, minute=0, second=0, microsecond=0)
        case BaseModel():
            return _model(value, tolerance, is_gap=name in GAPS)
        case int():
            return int(_round(value, max(_step(value, 2), Decimal(10))))
        case str() if name == "reason":
            return _without_figures(value)
        case str() if name == "category":
            return f"{Exposure.leaning_name}one group" if _names_a_group(value) else value
        case str():
            return WITHHELD
        case list():
            # A list of plain values could hold one for each group.
            return [_value(name, each, tolerance) for each in value if isinstance(each, BaseModel)]
        case dict() if name in NOT_BY_GROUP:
            shown = sorted(key for key in value if not _names_a_group(key))
            return {key: _value(name, value[key], tolerance) for key in shown}
        case dict():
            return {}
    raise TypeError(f"No rule says what a review key sees of `{name}`")


def _is_choice(value: object, annotation: object) -> bool:
    """Whether the value is one of a `Literal`'s words, such as a verdict."""
    if isinstance(annotation, str):
        return value == annotation
    return any(_is_choice(value, each) for each in get_args(annotation))


def _step(value: float, digits: int) -> Decimal:
    """The unit of the last of so many significant digits."""
    return Decimal(10) ** (math.ceil(math.log10(abs(value) or 1)) - digits)


def _round(value: float, step: Decimal, rounding: str = ROUND_HALF_UP) -> Decimal:
    return (Decimal(str(value)) / step).to_integral_value(rounding) * step
