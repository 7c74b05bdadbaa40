"""What a run leaves behind."""

from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from fairrec.audit.judged_lists import JudgedLists, ListsOf
from fairrec.corrections.interface import Correction
from fairrec.errors import FairrecError
from fairrec.recommender import Recommender
from fairrec.report import render_report
from fairrec.results import RunResult
from fairrec.sources.study import Study
from fairrec.sources.trained import TrainedSource
from fairrec.spec import RunSpec
from fairrec.types import Mask


@dataclass(frozen=True)
class Tested:
    """The corrected model as `result.test` judged it, which has seen no test row."""

    source: TrainedSource
    correction: Correction | None

    @property
    def study(self) -> Study:
        return self.source.study

    @property
    def available(self) -> Mask | None:
        """The items that its lists could hold. None: all."""
        return self.study.test.available

    @cached_property
    def model(self) -> Recommender:
        seen = self.study.test.seen
        seen = self.study.split.learnable.both if seen is None else seen
        return self.source.recommender(self.correction, seen)


@dataclass(frozen=True)
class Run:
    """What `train` and `correct_outside` return."""

    spec: RunSpec
    """With every default filled in."""
    result: RunResult
    model: Recommender
    predictions: pa.Table
    """The test rows with their scores, from which anyone can check the figures."""
    judged: JudgedLists | None = None
    tested: Tested | None = None
    """Both are None for another system's model."""

    def lists(self, evaluation: ListsOf = "served") -> pa.Table:
        """The lists that were judged, as `user_id`, `item_id` and `rank`.

        Args:
            evaluation: `served` gives the lists that the verdict is about. `test` gives those whose
                accuracy was measured on the test rows, and `baseline` those before the correction.
        """
        if self.judged is None:
            raise FairrecError("no_lists", "Another system's lists are in `predictions`.")
        return self.judged.table(evaluation)

    def report(self) -> str:
        """One self-contained HTML page."""
        return render_report(self.spec, self.result)
