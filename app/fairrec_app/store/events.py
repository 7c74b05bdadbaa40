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
from sqlalchemy import JSON, BigInteger, ForeignKey, String, bindparam, select, update
from sqlalchemy.orm import Mapped, Session, mapped_column

from fairrec.errors import FairrecError
from fairrec_app.store.database import Base, transaction

Subject = Literal["events", "items", "users"]
ChangeRows = list[Any]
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
    consent_seq: Mapped[int] = mapped_column(BigInteger, default=0)
    """The last change to `Withdrawal`."""
    revision: Mapped[int] = mapped_column(default=0)
    """Raised when an erasure rewrites changes, so that copies in memory are dropped."""
    event_ids: Mapped[int] = mapped_column(BigInteger, default=0)
    """How many it has ever taken."""
    names: Mapped[dict[str, Any]] = mapped_column(default=dict)
    """The kinds of `events` and the columns of `items` that were posted. Both have a limit."""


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
    """`ChangeRows` as JSON."""


class Withdrawal(Base):
    """A user whose last posted word on inference was no. It outlasts the pruning of its change,
    because a model that was trained before it may be served at any time."""

    __tablename__ = "withdrawals"

    first_id: Mapped[str] = _log_id()
    digest: Mapped[str] = mapped_column(primary_key=True)
    """As a tombstone has it. PostgreSQL can neither index every id nor keep every id as text."""
    user_id: Mapped[str] = mapped_column(JSON)
    seq: Mapped[int] = mapped_column(BigInteger)


class EventIds(Base):
    """The `event_id`s of one batch. They outlast its change, so that a late retry adds nothing."""

    __tablename__ = "event_ids"

    first_id: Mapped[str] = _log_id()
    count: Mapped[int] = mapped_column(BigInteger, primary_key=True)
    """How many the log had taken, with these."""
    at: Mapped[float]
    hashes: Mapped[bytes]


class Position(NamedTuple):
    """How far a log has come."""

    last_seq: int = 0
    pruned_through: int = 0
    consent_seq: int = 0
    revision: int = 0


_POSITION = [ChangeLog.__table__.c[name] for name in Position._fields]
# An UPDATE, because SQLite has no SELECT FOR UPDATE. Building it takes longer than running it.
_LOCK = (
    update(ChangeLog)
    .where(ChangeLog.first_id == bindparam("id"))
    .values(last_seq=ChangeLog.last_seq)
    .returning(ChangeLog)
    .execution_options(synchronize_session=False)
)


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
    return Position(*session.execute(select(*_POSITION).filter_by(first_id=first_id)).first() or ())


def lock_log(session: Session, first_id: str) -> ChangeLog | None:
    """Keep other writers out until the transaction ends. None if the dataset has no log."""
    return session.scalar(_LOCK, {"id": first_id})


def read_changes(
    first_id: str, after: int, through: int
) -> Iterator[tuple[int, Subject, ChangeRows]]:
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


def keep_latest(latest: dict[str, dict[str, Any]], rows: ChangeRows, id_name: str) -> None:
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


def user_of(row: Any) -> str:
    """Whom an event or an answer is about."""
    user_id: str = row["user_id" if isinstance(row, dict) else 0]
    return user_id
