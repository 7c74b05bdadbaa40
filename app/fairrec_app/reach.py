"""Which datasets a key reaches, and with them everything that is built on them.

`find`, `page` and `find_alias` add `reachable` to their queries, so a route cannot forget to, and
what is out of reach answers exactly as what does not exist.
"""

from collections.abc import Iterable
from contextvars import ContextVar

from sqlalchemy import ColumnElement, Select, delete, false, or_, select, true
from sqlalchemy.orm import Session

from fairrec_app.access import Caller
from fairrec_app.store.database import Base
from fairrec_app.store.datasets import DatasetJob
from fairrec_app.store.jobs import Job
from fairrec_app.store.keys import Grant, Key
from fairrec_app.store.runs import RunJob

current_caller: ContextVar[Caller | None] = ContextVar("current_caller", default=None)
"""Set by the gate. None in workers and in work that requests share, which reach everything."""


def reachable(table: type[Base]) -> ColumnElement[bool]:
    """A condition for the rows that the current caller may see. It matches no row of a table
    that has no link to a dataset."""
    caller = current_caller.get()
    if caller is None or caller.datasets is None:
        return true()
    if table is Job:
        kinds = Job.__subclasses__()
        return or_(*(Job.id.in_(_ids(kind)) for kind in kinds))
    columns = table.__table__.c
    if "first_id" in columns:
        # From the database, as another process may just have taken this key's upload.
        return columns.first_id.in_(select(Grant.first_id).where(Grant.key_id == caller.id))
    if "dataset_id" in columns:
        return columns.dataset_id.in_(_ids(DatasetJob))
    if "run_id" in columns:
        return columns.run_id.in_(_ids(RunJob))
    return false()


def _ids(table: type[Job]) -> Select[str]:
    return select(table.__table__.c.id).where(reachable(table)).correlate(None)


def grant_upload(caller: Caller, dataset: DatasetJob, session: Session) -> None:
    if caller.datasets is not None:
        session.add(Grant(key_id=caller.id, first_id=dataset.first_id))


def replace_grants(session: Session, key: Key, first_ids: Iterable[str] | None) -> None:
    """Replace the datasets that a key reaches. None stands for all datasets."""
    key.all_datasets = first_ids is None
    session.execute(delete(Grant).where(Grant.key_id == key.id))
    session.add_all(Grant(key_id=key.id, first_id=first_id) for first_id in set(first_ids or ()))
