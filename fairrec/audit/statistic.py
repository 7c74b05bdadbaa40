"""The per-user figure that a criterion compares between groups."""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from fairrec.data.split import Rows
from fairrec.spec import AuditSpec, Criterion
from fairrec.types import Floats, Mask


class MeanScore:
    """Each user's mean score: over all rows, or over positive ones for equal opportunity."""

    def __init__(self, rows: Rows, spec: AuditSpec, criterion: Criterion | None = None) -> None:
        self.rows = rows
        positives_only = (criterion or spec.criterion) == "equal_opportunity"
        self.counted: Mask | None = rows.positive if positives_only else None
        """The rows that count; None for all."""
        self.counts = rows.where(rows.positive).counts if positives_only else rows.counts
        by_user = spec.weighting == "user"
        self.weight: Floats = (self.counts > 0 if by_user else self.counts).astype(np.float64)
        """How much each user counts in a group's mean."""

    @cached_property
    def _sums(self) -> csr_array:
        rows = self.rows
        ones = np.ones(len(rows)) if self.counted is None else self.counted.astype(np.float64)
        return csr_array((ones, np.arange(len(rows)), rows.offsets), (rows.n_users, len(rows)))

    def __call__(self, scores: Floats) -> Floats:
        """0 for a user with no row that counts."""
        means: Floats = self._sums @ scores / np.maximum(self.counts, 1)
        return means

    def as_covariate(self, scores: Floats) -> Floats:
        """NaN for a user with no row that counts, as a belief expects."""
        return np.where(self.counts > 0, self(scores), np.nan)


def rmse(scores: Floats, rows: Rows) -> float:
    errors = scores - rows.positive
    return float(np.sqrt(np.square(errors, out=errors).mean()))
