"""What a request for lists or scores, or to move an alias, may hold."""

from typing import Annotated, Any, Literal, TypedDict

from pydantic import AfterValidator, ConfigDict, Field, GetPydanticSchema, with_config
from pydantic_core import core_schema

from fairrec.downloads import Format
from fairrec.spec import Name, Settings
from fairrec_app.store.aliases import USES, Use

MAX_K = 1000
MAX_USERS = 1000
MAX_PAIRS = 25_000
MAX_ITEMS = 1_000_000
MAX_TEXT = 2**20
"""Checking a length also refuses broken Unicode, which no reply could quote."""


def _id_schema(*_: Any) -> core_schema.CoreSchema:
    # Strict, or 7.0 and true would pass as other ids.
    return core_schema.union_schema(
        [
            core_schema.str_schema(strict=True, max_length=MAX_TEXT),
            core_schema.int_schema(strict=True),
        ],
        custom_error_type="id_type",
        custom_error_message="an id is text or a whole number",
    )


Text = Annotated[str, Field(max_length=MAX_TEXT)]
Id = Annotated[str | int, GetPydanticSchema(_id_schema)]
Ids = Annotated[list[Id], Field(max_length=MAX_ITEMS, fail_fast=True)]


class ListSettings(Settings):
    k: int = Field(10, ge=1, le=MAX_K)
    """The length of a list. It is shorter only where fewer items are left."""
    exclude_seen: bool | None = None
    """Leave out the items that the user has in the dataset, in posted events or in `history`.
    Default: true, unless the run found that its users come back to the same items."""


class ListQuery(ListSettings):
    user_id: str


class ListFilters(ListSettings):
    candidates: Ids | None = None
    """Rank only these items."""
    exclude: Ids | None = None
    """Never list these items."""
    categories: Annotated[list[Text], Field(max_length=10_000, fail_fast=True)] | None = None
    """List only items in any of these."""


class BatchRequest(ListFilters):
    user_ids: list[Id] = Field(max_length=MAX_USERS, fail_fast=True)
    history: Annotated[dict[str, Ids], Field(max_length=MAX_USERS)] | None = None
    """From a user's id to items that they liked, oldest first. The list takes them into account
    beside what the model knows of the user, and nothing is stored."""


class ExportSpec(ListFilters):
    model: str = Field(min_length=1, max_length=200)
    """A succeeded run's id, or an alias."""
    format: Format = "parquet"


@with_config(ConfigDict(extra="forbid"))
class Pair(TypedDict):
    user_id: Id
    item_id: Id


class PairsRequest(Settings):
    pairs: list[Pair] = Field(max_length=MAX_PAIRS, fail_fast=True)


Reason = Annotated[
    str,
    Field(max_length=2000, pattern=r"^[^\x00]*$"),
    AfterValidator(lambda reason: reason.strip() or None),
]
Uses = Annotated[list[Use], Field(min_length=1), AfterValidator(lambda uses: sorted(set(uses)))]


class Rollback(Settings):
    reason: Reason | None = None
    """Kept in the history."""
    expect_run_id: Name | None = None
    """Answer 409 and change nothing unless the alias still serves this run."""


class Promotion(Settings):
    run_id: Name
    serves: Uses = Field([*USES])
    """What the alias may answer: `lists` (recommendations and exports), `scores` (of pairs)."""
    reason: Reason | None = None
    """Kept in the history. Needed unless a `pass` covers all that the alias serves, and to serve
    lists that lose to the most popular items."""
    expect_run_id: Name | Literal[""] | None = None
    """Answer 409 and change nothing unless the alias still serves this run. Empty text expects
    that there is no such alias yet."""
