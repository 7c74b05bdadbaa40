"""What the pipeline asks of the model under audit, whoever made it."""

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np
import pyarrow as pa

from fairrec.corrections.fitting import Evidence
from fairrec.corrections.interface import Correction
from fairrec.data.dataset import Dataset
from fairrec.data.split import Rows
from fairrec.output import Output
from fairrec.recommender import Recommender
from fairrec.requirements import Target
from fairrec.results import DataSummary
from fairrec.types import Mask

STAND_IN_USERS = 10_000


class Source(ABC):
    catalogue: Dataset
    """The users and items, numbered as in the output."""
    known_items: int
    histories: Rows
    """What groups may be estimated from. It holds no test row."""
    rows: Rows
    """All rows, to describe the data by."""
    labelled = True
    headroom = 1.0
    """As `Search` takes it."""
    notes: list[str]

    @property
    def judged_users(self) -> Mask:
        return self.rows.counts > 0

    @abstractmethod
    def summary(self) -> DataSummary: ...

    @abstractmethod
    def evidence(self) -> Evidence:
        """What a correction may be fitted to."""

    @abstractmethod
    def output(self, correction: Correction | None, users: Mask | None = None) -> Output:
        """What is judged. With `users`, only their lists are needed, and no accuracy."""

    @abstractmethod
    def recommender(self, correction: Correction | None) -> Recommender: ...

    @abstractmethod
    def predictions(self, correction: Correction | None) -> pa.Table:
        """The test rows with their scores."""

    def judged_output(self, correction: Correction | None, targets: list[Target]) -> Output:
        """The output and, if some users refused, what disclosed users would get if they had."""
        output = self.output(correction)
        memberships = [target.group_model.membership for target in targets]
        if not (correction and correction.consent.any()):
            return output
        if not any(membership.not_inferred.any() for membership in memberships):
            return output
        disclosed = np.any([membership.disclosed for membership in memberships], axis=0)
        drawn = np.random.default_rng(0).random(len(disclosed)) * disclosed.sum() < STAND_IN_USERS
        refusing = self.output(correction.without_consent(slice(None)), disclosed & drawn)
        return replace(output, if_refused=refusing)
