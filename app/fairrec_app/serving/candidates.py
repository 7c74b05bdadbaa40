"""Another system's candidates over HTTP: what a request may hold, and its reply."""

import json
from typing import Annotated, Any, NamedTuple, NotRequired, TypedDict, cast

from pydantic import AfterValidator, ConfigDict, Field, with_config
from pydantic_core import PydanticSerializationError, from_json, to_json

from fairrec.errors import FairrecError
from fairrec.recommender import RerankedList, answers
from fairrec_app.problems import Problem
from fairrec_app.serving.recent import Recent
from fairrec_app.serving.recording import record_reranked
from fairrec_app.serving.registry import Served

MAX_LISTS = 1000
MAX_CANDIDATES = 10_000
"""In one list, or in its history."""
MAX_ENTRIES = 200_000
"""Candidates and history items in one request."""

# Strict, or 7.0 and true would pass as other ids. An id of any length is merely unknown.
_STRICT = ConfigDict(extra="forbid", strict=True, use_attribute_docstrings=True)
_FEW = Field(max_length=MAX_CANDIDATES, fail_fast=True)
_ID_TYPES, _SCORE_TYPES = {str, int}, {float, int}


@with_config(_STRICT)
class Candidate(TypedDict):
    item_id: str | int
    score: NotRequired[float | None]
    """On any scale. If no candidate of a list has one, their order is the ranking."""


@with_config(_STRICT)
class CandidateList(TypedDict):
    user_id: str | int
    items: Annotated[list[Candidate], _FEW]
    history: NotRequired[Annotated[list[str | int], _FEW]]
    """Items that the user liked. It is read only for a user whom the run does not know."""


def entries_of(lists: list[CandidateList]) -> int:
    return sum(len(each["items"]) + len(each.get("history", ())) for each in lists)


def _within_limit(lists: list[CandidateList]) -> list[CandidateList]:
    if entries_of(lists) > MAX_ENTRIES:
        raise ValueError(f"a request takes {MAX_ENTRIES:,} items in all. Send fewer lists")
    return lists


@with_config(_STRICT)
class RerankRequest(TypedDict):
    lists: Annotated[
        list[CandidateList],
        Field(max_length=MAX_LISTS, fail_fast=True),
        AfterValidator(_within_limit),
    ]
    k: NotRequired[Annotated[int, Field(ge=1, le=MAX_CANDIDATES)] | None]
    """How many of each list's best come back. Default: all."""


class RerankReply(TypedDict):
    """`model` is the id of the run that answered. The results are in the order of the lists."""

    model: str
    results: list[RerankedList]


def read_plain(body: bytes) -> RerankRequest | None:
    """The request if it is valid and has the usual form; None leaves it to pydantic.

    Checking each list's columns at once takes a quarter of the time of checking each candidate.
    """
    try:
        request = from_json(body, cache_strings="keys")
        lists, k = request["lists"], request.get("k", 1)
        plain = (
            len(request) == 1 + ("k" in request)
            and type(k) is int
            and 0 < k <= MAX_CANDIDATES
            and type(lists) is list
            and len(lists) <= MAX_LISTS
            and len(body) <= MAX_ENTRIES
            and all(map(_is_plain, lists))
        )
    except ValueError, LookupError, TypeError:
        return None
    return request if plain else None


def _is_plain(asked: Any) -> bool:
    items = asked["items"]
    if len(asked) != 2 or type(items) is not list or len(items) > MAX_CANDIDATES:
        return False
    fields = sum(map(len, items))
    return (
        type(asked["user_id"]) in _ID_TYPES
        and _ID_TYPES.issuperset([type(each["item_id"]) for each in items])
        and (
            fields == len(items)
            or (
                fields == 2 * len(items)
                and _SCORE_TYPES.issuperset([type(each["score"]) for each in items])
            )
        )
    )


class Tally(NamedTuple):
    """How many of a request's lists could not be corrected in full, by the cause."""

    too_few_candidates: int
    unknown_users: int


def rerank(served: Served, request: RerankRequest) -> tuple[bytes, Tally]:
    """The reply, made a list at a time so that no step holds the GIL for long."""
    target, k, results = served.target, request.get("k"), []
    too_few = unknown = 0
    is_unavailable, watched = served.unavailable(), []
    for number, asked in enumerate(request["lists"]):
        if is_unavailable:  # before the choice, so that others take their places
            left = [each for each in asked["items"] if not is_unavailable(each["item_id"])]
            asked = {**asked, "items": left}
        if recent := served.recent.of([asked["user_id"]]):
            asked = {**asked, "history": [*asked.get("history", ()), *_liked(served, recent)]}
        try:
            [result] = served.model.rerank([cast(answers.CandidateList, asked)], k)
        except FairrecError as error:
            raise Problem(422, error.code, f"`lists.{number}`: {error.detail}") from None
        if target.monitor:
            watched.append((result, asked["items"]))
        too_few += len(asked["items"]) <= (k or target.k)
        unknown += result["fallback"] == "unknown_user"
        results.append(_as_json(result))
    for result, offered in watched:  # only now, since a later list could have failed the request
        record_reranked(target, result, offered, k)
    reply = b'{"model":"%b","results":[%b]}' % (target.run_id.encode(), b",".join(results))
    return reply, Tally(too_few, unknown)


def _liked(served: Served, recent: Recent) -> list[str]:
    """The items of one user's positive events."""
    [events], catalogue = recent.values(), served.model.catalogue
    positive, _ = served.model.usage.read(events, catalogue.known(()), catalogue)
    return [catalogue.ids[number] for number in positive.item.tolist()]


def _as_json(result: RerankedList) -> bytes:
    try:
        return to_json(result)
    except PydanticSerializationError:  # An id that was cut inside a character goes back as sent.
        return json.dumps(result).encode()
