"""Events, items and answers that were posted to a dataset, and wait to join its next version.

Each dataset has one log of changes, numbered from 1 without gaps. A version records the number
of the last change that it holds, so "what this version lacks" is a range of numbers.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import pyarrow as pa
from pydantic_core import from_json
from sqlalchemy import BigInteger, ForeignKey, String, select, update
from sqlalchemy.orm import Mapped, Session, mapped_column

from fairrec.errors import FairrecError
from fairrec_app.store.database import Base, transaction

Subject = Literal["events", "items", "users"]
Rows = list[Any]
"""An event is a list in the order of `EVENT_SCHEMA`. An item or a user is a mapping of its id and
the fields that change."""

EVENT_SCHEMA = pa.schema(
    {
        "user_id": pa.string(),
        "item_id": pa.string(),
        "event": pa.string(),
        "rating": pa.float32(),
        "timestamp": pa.int64(),
    }
)
CHANGES_AT_A_TIME = 200


class ChangeLog(Base):
    """Whoever writes to a log first locks this row, so changes commit in the order of `seq`."""

    __tablename__ = "change_logs"

    first_id: Mapped[str] = mapped_column(primary_key=True)
    last_seq: Mapped[int] = mapped_column(BigInteger, default=0)
    pruned_through: Mapped[int] = mapped_column(BigInteger, default=0)
    """The changes up to this one are now held only by versions."""
    revision: Mapped[int] = mapped_column(default=0)
    """Raised when an erasure rewrites changes, so that copies in memory are dropped."""


def _log_id() -> Mapped[str]:
    return mapped_column(ForeignKey("change_logs.first_id", ondelete="CASCADE"), primary_key=True)


class Change(Base):
    """One batch. A row for each event would cost most of the rate at which they are taken."""

    __tablename__ = "changes"

    first_id: Mapped[str] = _log_id()
    seq: Mapped[int] = mapped_column(BigInteger, primary_key=True)
    subject: Mapped[Subject] = mapped_column(String)
    size: Mapped[int]
    content: Mapped[str]
    """`Rows` as JSON."""


class Withdrawal(Base):
    """A user whose last posted word on inference was no. It outlasts the pruning of its change,
    because a model that was trained before it may be served at any time."""

    __tablename__ = "withdrawals"

    first_id: Mapped[str] = _log_id()
    user_id: Mapped[str] = mapped_column(primary_key=True)
    seq: Mapped[int] = mapped_column(BigInteger)


class EventId(Base):
    """A keyed hash of a dataset and an `event_id`, which may itself name a person."""

    __tablename__ = "event_ids"
    __table_args__ = ({"sqlite_with_rowid": False},)

    digest: Mapped[str] = mapped_column(primary_key=True)
    hour: Mapped[int] = mapped_column(index=True)
    """When it was stored, in hours since 1970."""


class Position(NamedTuple):
    """How far a log has come."""

    last_seq: int = 0
    pruned_through: int = 0
    revision: int = 0


@dataclass(frozen=True)
class Changes:
    events: pa.Table
    """With `EVENT_SCHEMA`, in the order of arrival. `event` and `rating` may be null."""
    items: list[pa.Table]
    """One table for each set of changed columns. An item is in only one, with its last values."""
    users: list[pa.Table]
    """The same for users. In both, null clears a value."""
    through: int
    """The number of the last change."""

    def __bool__(self) -> bool:
        return bool(len(self.events) or self.items or self.users)


class Pruned(FairrecError):
    def __init__(self) -> None:
        detail = "The posted changes that this version lacks are now held only by later versions."
        super().__init__("changes_pruned", detail)


def position(session: Session, first_id: str) -> Position:
    columns = select(ChangeLog.last_seq, ChangeLog.pruned_through, ChangeLog.revision)
    return Position(*session.execute(columns.filter_by(first_id=first_id)).first() or ())


def lock_log(session: Session, first_id: str) -> Position | None:
    """Keep other writers out until the transaction ends. None if the dataset has no log."""
    # An UPDATE, because SQLite has no SELECT FOR UPDATE.
    locking = update(ChangeLog).filter_by(first_id=first_id).values(last_seq=ChangeLog.last_seq)
    columns = ChangeLog.last_seq, ChangeLog.pruned_through, ChangeLog.revision
    row = session.connection().execute(locking.returning(*columns)).first()
    return Position(*row) if row else None


def read_changes(first_id: str, after: int, through: int) -> Iterator[tuple[int, Subject, Rows]]:
    """The changes in this range with their numbers. Raises `Pruned` rather than skip any."""
    while after < through:
        end = min(through, after + CHANGES_AT_A_TIME)
        wanted = (Change.first_id == first_id) & (Change.seq > after) & (Change.seq <= end)
        query = select(Change.seq, Change.subject, Change.content).where(wanted)
        with transaction() as session:
            found = session.execute(query.order_by(Change.seq)).all()
        if len(found) < end - after:
            raise Pruned
        for seq, subject, content in found:
            yield seq, subject, from_json(content)
        after = end


def changes_after(first_id: str, seq: int, through: int | None = None) -> Changes:
    """What was posted to a dataset after change `seq`, up to `through` (default: the last)."""
    if through is None:
        with transaction() as session:
            through = position(session, first_id).last_seq
    events = [EVENT_SCHEMA.empty_table()]
    latest: dict[str, dict[str, dict[str, Any]]] = {"items": {}, "users": {}}
    for _, subject, rows in read_changes(first_id, seq, through):
        if subject != "events":
            keep_latest(latest[subject], rows, "item_id" if subject == "items" else "user_id")
        elif rows:
            events.append(pa.table(list(zip(*rows, strict=True)), schema=EVENT_SCHEMA))
    items, users = (as_tables(each.values()) for each in latest.values())
    return Changes(pa.concat_tables(events).combine_chunks(), items, users, max(seq, through))


def keep_latest(latest: dict[str, dict[str, Any]], rows: Rows, id_name: str) -> None:
    for row in rows:
        latest[row[id_name]] = latest.get(row[id_name], {}) | row


def as_tables(rows: Iterable[Mapping[str, Any]]) -> list[pa.Table]:
    """One table for each set of fields, as a table cannot tell an absent field from a null one."""
    alike = defaultdict(list)
    for row in rows:
        alike[frozenset(row)].append(row)
    return [pa.Table.from_pylist(each) for each in alike.values()]


def withdrawn_users(first_id: str, after: int) -> list[str]:
    """Those who refuse inference by a change after this one."""
    later = (Withdrawal.first_id == first_id) & (Withdrawal.seq > after)
    with transaction() as session:
        return list(session.scalars(select(Withdrawal.user_id).where(later)))
