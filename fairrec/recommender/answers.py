"""What a model answers: plain dictionaries, the same in the library and over HTTP."""

from typing import Literal, NotRequired, TypedDict

type Fallback = Literal["unknown_user", "unknown_item", "history"]


class ScoredItem(TypedDict):
    """`title` is there where the dataset has one."""

    item_id: str
    score: float
    title: NotRequired[str]


class Recommendations(TypedDict):
    """One user's list, best first. `fallback` is null where the model was trained on the user."""

    user_id: str
    fallback: Fallback | None
    items: list[ScoredItem]


class PairScore(TypedDict):
    """`fallback` is null where the model was trained on both the user and the item.

    `unavailable` is there, and true, where an alias has taken the item out of its lists.
    """

    user_id: str
    item_id: str
    score: float
    fallback: Fallback | None
    unavailable: NotRequired[bool]


class Candidate(TypedDict):
    """All of a list's candidates have a `score`, or none has and their order is the ranking."""

    item_id: str | int
    score: NotRequired[float]


class CandidateList(TypedDict):
    """`history` has items that the user liked. It is read for a user whom the run does not know."""

    user_id: str | int
    items: list[Candidate]
    history: NotRequired[list[str | int]]


class RerankedList(Recommendations):
    """`corrected` is false where the scores are the ones that were sent."""

    corrected: bool
