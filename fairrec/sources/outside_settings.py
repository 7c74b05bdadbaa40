"""The settings that another system's file decides: the criterion, its bound, and the labels."""

import numpy as np
import pyarrow as pa

from fairrec.data.profile import Profile
from fairrec.data.ratings import positive_threshold
from fairrec.errors import FairrecError
from fairrec.registry import criterion_class
from fairrec.resolve import (
    DEFAULT_CRITERION,
    objective_of,
    resolve_audit,
    resolve_requirements,
)
from fairrec.spec import AuditSpec, RunSpec
from fairrec.types import Floats, Mask

RELATIVE_TOLERANCE = 0.05
"""The default bound on the gap in mean scores, in sds of the scores. For the probabilities of a
rating model, whose sd is about 0.2, that is the 0.01 of fairrec's own runs."""


def settle[Spec: AuditSpec](spec: Spec, table: pa.Table, profile: Profile) -> Spec:
    """By default ranks and logs of requests are judged as lists, and other scores as scores."""
    spec, columns = resolve_audit(spec, profile), table.column_names
    objective = objective_of(spec)
    if isinstance(spec, RunSpec):
        objective = spec.objective or objective
        by = "time" if "timestamp" in columns else "random"
        spec = spec.model_copy(update={"split": spec.split.model_copy(update={"by": by})})
    has_lists = "rank" in columns or _holds_requests(table)
    criterion = DEFAULT_CRITERION[objective or ("ranking" if has_lists else "rating")]
    tolerance = _default_tolerance(table["score"].to_numpy()) if "score" in columns else None
    spec = resolve_requirements(spec, profile, criterion, tolerance)
    if tolerance is None and "scores" in subjects(spec):
        cause = "A criterion about scores needs a `score` column. For ranks, use `exposure`."
        raise FairrecError("missing_column", cause)
    return spec


def subjects(spec: AuditSpec) -> set[str]:
    """Whether the requirements are about `scores`, `lists` or both."""
    return {criterion_class(each.criterion or "").about for each in spec.asked}


def dataset_threshold(spec: AuditSpec, table: pa.Table, profile: Profile) -> float | None:
    """Above which the dataset's own ratings are positive. `positive_above` may be meant for the
    file's labels alone."""
    scale, stated = profile.ratings, spec.positive_above
    fits = scale and stated is not None and scale.low <= stated < scale.high
    if "label" in table.column_names and not fits:
        spec = spec.model_copy(update={"positive_above": None})
    return positive_threshold(spec, scale, "ranking")


def file_labels(given: Floats, spec: AuditSpec, profile: Profile) -> Mask | None:
    """Which of the file's labels are positive; None if that is not clear."""
    scale, low, high = profile.ratings, given.min(), given.max()
    if np.isin(given, (0, 1)).all() or np.isin(given, (-1, 1)).all():
        return given > 0
    if spec.positive_above is not None:
        if not low <= spec.positive_above < high:
            cause = f"The labels run from {low:g} to {high:g}. Set `positive_above` in between."
            raise FairrecError("one_class", cause)
        return given > spec.positive_above
    threshold = positive_threshold(spec, scale, "ranking")
    if scale and threshold is not None and scale.low <= low <= threshold < high <= scale.high:
        return given > threshold
    return None


def _default_tolerance(scores: Floats) -> float:
    """Outliers are trimmed, or a few huge scores would widen the bound for all. So is a
    placeholder such as -9999: a lowest or highest value that lies far from all others."""
    trimmed = scores.clip(*np.quantile(scores, [0.01, 0.99]))
    for end in (trimmed.min(), trimmed.max()):
        rest = trimmed[trimmed != end]
        if len(rest) and 0 < np.ptp(rest) < 2 * np.abs(rest - end).min():
            trimmed = rest
    spread = trimmed.std() or scores.std() or abs(scores[0]) or 1
    return float(f"{RELATIVE_TOLERANCE * spread:.6g}")


def _holds_requests(table: pa.Table) -> bool:
    """Whether it is a log of requests that each returned several items."""
    if "request_id" not in table.column_names:
        return False
    return 2 * len(table.group_by(["user_id", "request_id"]).aggregate([])) <= len(table)
