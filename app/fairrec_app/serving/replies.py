"""Lists and scores as JSON. Long ones are made in parts, so that no step holds the GIL for long."""

from collections.abc import Iterable, Iterator
from typing import NotRequired, TypedDict

from pydantic_core import to_json

from fairrec.recommender import PairScore, Recommendations
from fairrec.recommender.labels import as_text, stored
from fairrec_app.serving.recording import record, record_scores
from fairrec_app.serving.registry import Served
from fairrec_app.serving.requests import BatchRequest, ListQuery, Pair

PART_ITEMS = 2000


class ListReply(Recommendations):
    """`model` is the id of the run that answered."""

    model: str


class BatchReply(TypedDict):
    """`unknown_candidates` is there where the model has never seen some, and cannot rank them."""

    model: str
    results: list[Recommendations]
    unknown_candidates: NotRequired[list[str]]


class PairsReply(TypedDict):
    """The scores are in the order of the pairs."""

    model: str
    scores: list[PairScore]


def one_list(served: Served, query: ListQuery) -> list[bytes]:
    user_ids = [query.user_id]
    answers = served.model.recommend(
        user_ids,
        query.k,
        exclude_seen=query.exclude_seen,
        recent=served.recent.of(user_ids),
        available=served.available,
    )
    record(served.target, answers, query.k)
    return [to_json({"model": served.target.run_id, **answers[0]})]


def many_lists(served: Served, request: BatchRequest) -> list[bytes]:
    model = served.model
    history = {stored(user_id): items for user_id, items in (request.history or {}).items()}
    filters = request.candidates, request.exclude, request.categories
    allowed = model.catalogue.allowed(*filters, among=served.available)
    places = request.k if request.candidates is None else min(request.k, len(request.candidates))

    def parts() -> Iterator[list[Recommendations]]:
        size = max(8, PART_ITEMS // request.k)
        for start in range(0, len(request.user_ids), size):
            user_ids = request.user_ids[start : start + size]
            answers = model.recommend(
                user_ids,
                request.k,
                exclude_seen=request.exclude_seen,
                history={id_: history[id_] for id_ in history.keys() & as_text(user_ids)},
                recent=served.recent.of(user_ids),
                available=allowed,
            )
            record(served.target, answers, places)
            yield answers

    head: dict[str, object] = {"model": served.target.run_id}
    if unknown := set(as_text(request.candidates or ())).difference(model.catalogue.numbers):
        head["unknown_candidates"] = sorted(unknown)
    return _joined(head, b"results", parts())


def pair_scores(served: Served, pairs: list[Pair]) -> list[bytes]:
    is_unavailable = served.unavailable()

    def parts() -> Iterator[list[PairScore]]:
        for start in range(0, len(pairs), PART_ITEMS):
            part = pairs[start : start + PART_ITEMS]
            scores = served.model.score((pair["user_id"], pair["item_id"]) for pair in part)
            for score in scores:
                if is_unavailable and is_unavailable(score["item_id"]):
                    score["unavailable"] = True
            record_scores(served.target, scores)
            yield scores

    return _joined({"model": served.target.run_id}, b"scores", parts())


def _joined(head: dict[str, object], name: bytes, parts: Iterable[object]) -> list[bytes]:
    """`head` with one more field, the lists in `parts` as one, in pieces that are sent in turn."""
    pieces = [b'%b,"%b":[' % (to_json(head)[:-1], name)]
    for part in parts:
        pieces.append(b"," * (len(pieces) > 1) + to_json(part)[1:-1])
    return [*pieces, b"]}"]
