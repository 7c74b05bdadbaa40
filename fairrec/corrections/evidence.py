"""What a correction is fitted to. None of it holds a test row or a hidden attribute."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from fairrec.corrections.interface import Correction
from fairrec.corrections.scores.correction import ScoreCorrection
from fairrec.models.top_k import NO_ITEM
from fairrec.output import Scores
from fairrec.types import Floats, Ints


@dataclass(frozen=True)
class ScoreEvidence:
    fitted: Scores
    """The base model's scores that the correction is fitted to."""
    row_weight: Floats
    """How much each of those counts within its user."""
    validation: Scores
    """Those that choose the strength."""
    low: float = 0.0
    high: float = 1.0


class ListEvidence(ABC):
    """Lists that can be made again under any correction."""

    user: Ints
    """The owner of each list."""
    panel: Ints
    """The lists whose accuracy chooses the strength; empty without labels."""
    reads_scores = False
    """Whether re-ranking may rely on the candidates' scores, and not only on their order."""
    user_vectors: Floats | None = None
    """The model's own user vectors, if the correction can be folded into the model."""

    @abstractmethod
    def top(self, correction: Correction | None, lists: Ints, length: int) -> tuple[Ints, Floats]:
        """The first items of these lists, with their scores, as `Model.top_k` gives them."""

    @abstractmethod
    def ndcg(self, items: Ints) -> float:
        """The mean, given the first k items of the `panel`'s lists."""

    def place_counts(self, lists: Ints, items: Ints) -> Floats:
        """How many places of a served list each of these items is expected to fill."""
        return np.where(items != NO_ITEM, 1.0, 0.0)


def corrected_scores(scores: Scores, correction: Correction | None) -> Scores:
    """A correction of lists depends on the other candidates, and leaves single scores alone."""
    if not isinstance(correction, ScoreCorrection):
        return scores
    return replace(scores, values=correction.correct(scores.rows.user, scores.values))
