"""An alias's monitor, and the batches of lists and scores that it has recorded."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import batched
from typing import Any

import pyarrow as pa
from sqlalchemy import ColumnElement, ForeignKey, Index, LargeBinary, String, delete, select, update
from sqlalchemy.orm import Mapped, Session, mapped_column

from fairrec.monitoring import records
from fairrec_app.store.aliases import Use
from fairrec_app.store.database import Base, now, transaction
from fairrec_app.store.datasets import DatasetJob

DAY = 86_400
POLL_SECONDS = 0.1
"""How often an API process that holds unwritten lists looks whether they are wanted."""
NOTICE_SECONDS = 2.5 * POLL_SECONDS
"""By then it has also said that it holds them."""
PATIENCE_SECONDS = 20
"""A process that has held lists for longer is taken to have been killed."""


class Monitor(Base):
    __tablename__ = "monitors"

    alias_id: Mapped[str] = mapped_column(
        ForeignKey("aliases.id", ondelete="CASCADE"), primary_key=True
    )
    keep_days: Mapped[float]
    max_per_hour: Mapped[int]
    false_alarm_rate: Mapped[float]
    flushes: Mapped[int] = mapped_column(default=0)
    """Raised to make every API process write what it holds, and read the tombstones again."""
    created_at: Mapped[datetime] = mapped_column(default=now)


class ServedBatch(Base):
    """What one API process served under one alias and run, within some seconds."""

    __tablename__ = "served_batches"
    __table_args__ = (Index(None, "alias_id", "judged"), Index(None, "alias_id", "first_at"))

    id: Mapped[str] = mapped_column(primary_key=True)
    alias_id: Mapped[str] = mapped_column(ForeignKey("monitors.alias_id", ondelete="CASCADE"))
    first_id: Mapped[str] = mapped_column(index=True)
    run_id: Mapped[str]
    about: Mapped[Use] = mapped_column(String)
    first_at: Mapped[float]
    """When the first of them was served, in seconds since 1970."""
    served: Mapped[int]
    """How many lists or scores were served. `recorded` of them are in `rows`."""
    recorded: Mapped[int]
    share: Mapped[float]
    """Every one whose draw was below this has been recorded."""
    check_id: Mapped[str | None]
    """The check that has taken it. If that ends without having `judged` it, the next takes it."""
    judged: Mapped[bool] = mapped_column(default=False)
    rows: Mapped[bytes] = mapped_column(LargeBinary, deferred=True)
    """As `fairrec.monitoring.records.pack` writes them."""


class Unwritten(Base):
    """An API process holds lists of an alias in memory. Whoever needs them waits for this to go."""

    __tablename__ = "unwritten_lists"

    process_id: Mapped[str] = mapped_column(primary_key=True)
    alias_id: Mapped[str] = mapped_column(primary_key=True)
    first_at: Mapped[float]


@dataclass(frozen=True)
class MonitorSampling:
    """What the request path needs to know of a monitor."""

    alias_id: str
    max_per_hour: int
    by_user: bool
    """Whether users are sampled, and not lists, since the run counts each user once."""


def sampling_of(session: Session, alias_id: str, spec: dict[str, Any]) -> MonitorSampling | None:
    """None if the alias has no monitor. `spec` has the stored settings of its run."""
    limit = session.scalar(select(Monitor.max_per_hour).where(Monitor.alias_id == alias_id))
    return None if limit is None else MonitorSampling(alias_id, limit, spec["weighting"] == "user")


def ask_for_flush(session: Session, which: ColumnElement[bool]) -> bool:
    """Have the API processes write what they hold for these monitors. False if there are none."""
    asking = update(Monitor).where(which).values(flushes=Monitor.flushes + 1)
    return bool(session.scalars(asking.returning(Monitor.alias_id)).all())


def await_flush(asked_at: float, alias_id: str | None = None) -> None:
    """After `ask_for_flush` has committed, wait until what had been served by then is stored."""
    time.sleep(min(max(asked_at + NOTICE_SECONDS - time.time(), 0), NOTICE_SECONDS))
    held = select(Unwritten.process_id).where(Unwritten.first_at <= asked_at).limit(1)
    held = held.filter_by(alias_id=alias_id) if alias_id else held
    while True:
        with transaction() as session:
            if not session.scalar(held.where(Unwritten.first_at > time.time() - PATIENCE_SECONDS)):
                return
        time.sleep(POLL_SECONDS / 4)


def unexpired(monitor: Monitor) -> ColumnElement[bool]:
    """The monitor's batches that may still be read."""
    return (ServedBatch.alias_id == monitor.alias_id) & (ServedBatch.first_at > _oldest(monitor))


def read_batches(ids: Sequence[str]) -> Iterator[pa.Table]:
    """The rows of these batches, some at a time, without those that have been deleted since."""
    for some in batched(ids, 50, strict=False):
        with transaction() as session:
            query = select(ServedBatch.rows).where(ServedBatch.id.in_(some))
            packed = session.scalars(query.order_by(ServedBatch.first_at.desc())).all()
        yield from map(records.unpack, packed)


def expire_served() -> None:
    """Delete what is older than its monitor's `keep_days`, or whose dataset has been deleted."""
    with transaction() as session:
        monitors = session.scalars(select(Monitor)).all()
        first_ids = set(session.scalars(select(ServedBatch.first_id).distinct()))
        first_ids.difference_update(session.scalars(select(DatasetJob.first_id)))
        abandoned = Unwritten.first_at < time.time() - 10 * PATIENCE_SECONDS
        if session.scalar(select(Unwritten.process_id).where(abandoned).limit(1)):
            session.execute(delete(Unwritten).where(abandoned))
    expired = [
        (ServedBatch.alias_id == monitor.alias_id) & (ServedBatch.first_at <= _oldest(monitor))
        for monitor in monitors
    ]
    for which in [*expired, *(ServedBatch.first_id == first_id for first_id in first_ids)]:
        while _delete_some(which):
            pass


def _delete_some(which: ColumnElement[bool]) -> bool:
    """A few at a time, since on SQLite every other writer waits meanwhile."""
    with transaction() as session:
        if ids := session.scalars(select(ServedBatch.id).where(which).limit(200)).all():
            session.execute(delete(ServedBatch).where(ServedBatch.id.in_(ids)))
    return bool(ids)


def _oldest(monitor: Monitor) -> float:
    return time.time() - DAY * monitor.keep_days
