"""Starting the tasks whose timetables are due. Any number of Beats may ask for this at once."""

from collections.abc import Callable

from sqlalchemy.orm import Session

from fairrec_app import checks, refreshing
from fairrec_app.logs import log
from fairrec_app.serving.moves import lock_by_id
from fairrec_app.store.aliases import Alias
from fairrec_app.store.database import transaction
from fairrec_app.store.timetables import RecurringTask, due_timetables, take_turn

TASKS: dict[RecurringTask, Callable[[Session, Alias], None]] = {
    "refresh": refreshing.start_scheduled,
    "check": checks.start_scheduled,
}
"""Each adds its job in the transaction that takes the turn, so a turn gives exactly one job."""


def start_due_tasks() -> None:
    with transaction() as session:
        due = due_timetables(session)
    for timetable in due:
        try:
            with transaction() as session:
                alias = lock_by_id(session, timetable.alias_id)
                if alias and take_turn(session, timetable):
                    TASKS[timetable.task](session, alias)
        except Exception as error:  # It stays due, and must not hold up the other aliases.
            log("timetable failed", error, alias_id=timetable.alias_id, task=timetable.task)
