"""Correct one list of another system's candidates."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fairrec.corrections.interface import Correction, rank_scores
from fairrec.corrections.scores.correction import ScoreCorrection
from fairrec.errors import FairrecError
from fairrec.models.interface import UNKNOWN
from fairrec.recommender.answers import Candidate, ScoredItem
from fairrec.recommender.labels import stored, text_of
from fairrec.types import Ints

_LARGEST = 1e290
"""Interpolating between larger scores could overflow."""


def rerank_list(
    candidates: Sequence[Candidate],
    k: int | None,
    correction: Correction | None,
    user: int,
    item_numbers: Mapping[str, int],
) -> tuple[list[ScoredItem], bool]:
    """The k best with their scores, and whether they were corrected. Ties keep their order."""
    if not candidates:
        return [], bool(correction)
    ids = [candidate["item_id"] for candidate in candidates]
    given = [candidate.get("score") for candidate in candidates]
    if given[0] is None and given.count(None) == len(given):
        scores = rank_scores(np.arange(len(ids)))
        correction = None if isinstance(correction, ScoreCorrection) else correction
    else:
        try:
            scores = np.fromiter(given, np.float64, len(given))
        except OverflowError:  # of a huge whole number
            scores = np.array([np.inf])
    order = (-scores).argsort(kind="stable")
    scores = scores[order]
    if not (scores[0] < _LARGEST and scores[-1] > -_LARGEST):  # A missing one is NaN, and last.
        raise FairrecError(
            "invalid_scores",
            "Give every candidate of a list a finite `score`. Or leave all its scores out, and "
            "the order of the candidates is taken as the ranking.",
        )
    if correction:
        items = _numbers(ids, item_numbers)[order]
        best, scores = correction.rerank_one(user, items, scores, k or len(ids))
        order = order[best]
    places = zip(order[:k].tolist(), scores[:k].tolist(), strict=True)
    return [
        {"item_id": id_ if type(id_ := ids[n]) is str else text_of(id_), "score": score}
        for n, score in places
    ], bool(correction)


def _numbers(ids: Sequence[Any], known: Mapping[str, int]) -> Ints:
    try:
        return np.fromiter(map(known.__getitem__, ids), np.intp, len(ids))
    except KeyError:
        return np.array([known.get(id_) or known.get(stored(id_), UNKNOWN) for id_ in ids])
