"""When each alias's recurring tasks are due. They go when the alias is deleted."""

from datetime import UTC, datetime
from typing import Any, Literal

from sqlalchemy import ForeignKey, String, delete, select, update
from sqlalchemy.orm import Mapped, Session, mapped_column

from fairrec_app.cron import next_time
from fairrec_app.store.database import Base, Clock

RecurringTask = Literal["refresh", "check"]


class Timetable(Base):
    __tablename__ = "timetables"

    alias_id: Mapped[str] = mapped_column(
        ForeignKey("aliases.id", ondelete="CASCADE"), primary_key=True
    )
    task: Mapped[RecurringTask] = mapped_column(String, primary_key=True)
    cron: Mapped[str]
    timezone: Mapped[str]
    settings: Mapped[dict[str, Any]]
    """Whatever the task wants to know when it is due."""
    next_at: Mapped[float] = mapped_column(index=True)
    """Seconds since 1970, to compare with `Clock`."""
    last_at: Mapped[float | None]


def find_timetable(session: Session, alias_id: str, task: RecurringTask) -> Timetable | None:
    return session.get(Timetable, (alias_id, task))


def set_timetable(
    session: Session,
    alias_id: str,
    task: RecurringTask,
    cron: str,
    timezone: str = "UTC",
    **settings: Any,
) -> Timetable:
    """Make or change a timetable. Lock the alias first."""
    timetable = find_timetable(session, alias_id, task) or Timetable(alias_id=alias_id, task=task)
    # Stating the same times again must not skip a turn that is due.
    if (timetable.cron, timetable.timezone) != (cron, timezone):
        timetable.next_at = _next_turn(session, cron, timezone)
    timetable.cron, timetable.timezone, timetable.settings = cron, timezone, settings
    session.add(timetable)
    return timetable


def clear_timetable(session: Session, alias_id: str, task: RecurringTask) -> None:
    session.execute(delete(Timetable).filter_by(alias_id=alias_id, task=task))


def due_timetables(session: Session) -> list[Timetable]:
    due = select(Timetable).where(Timetable.next_at <= Clock()).order_by(Timetable.next_at)
    return list(session.scalars(due))


def take_turn(session: Session, seen: Timetable) -> bool:
    """Move a due timetable on. Of several callers who saw the same turn, one gets True.

    The next turn is counted from now, so all the turns that downtime missed become one.
    """
    same = {name: getattr(seen, name) for name in ("alias_id", "task", "cron", "timezone")}
    moved = (
        update(Timetable)
        .filter_by(**same, next_at=seen.next_at)
        .values(next_at=_next_turn(session, seen.cron, seen.timezone), last_at=Clock())
    )
    return session.scalar(moved.returning(Timetable.alias_id)) is not None


def _next_turn(session: Session, cron: str, timezone: str) -> float:
    moment = datetime.fromtimestamp(session.execute(select(Clock())).scalar_one(), UTC)
    return next_time(cron, timezone, moment).timestamp()
