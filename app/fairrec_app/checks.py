"""Checks: the audits of what an alias has served. Starting them, and reading their series."""

import time
from collections.abc import Sequence
from datetime import datetime
from itertools import batched

import pyarrow as pa
from sqlalchemy import delete, select
from sqlalchemy.orm import Session, defer

from fairrec.monitoring import records
from fairrec.monitoring.requests import as_candidates
from fairrec.monitoring.results import CheckSummary
from fairrec.spec import AuditSpec, RunSpec
from fairrec_app import jobs
from fairrec_app.reach import reachable
from fairrec_app.review import seen_by_caller
from fairrec_app.routing import View
from fairrec_app.store import lifecycle
from fairrec_app.store.aliases import Alias, AliasMove
from fairrec_app.store.audits import AuditJob
from fairrec_app.store.database import transaction
from fairrec_app.store.jobs import UNFINISHED, Job
from fairrec_app.store.monitor import (
    Monitor,
    ServedBatch,
    ask_for_flush,
    await_flush,
    read_batches,
    unexpired,
)
from fairrec_app.store.runs import RunJob

KEEP_SCHEDULED = 1000
"""How many of the checks that its timetable started an alias keeps."""
RECENT_CANDIDATES = 2_000_000

FAILED = CheckSummary(verdict="inconclusive", reason="The check broke off. Its audit says why.")


class LatestCheck(CheckSummary, View):
    id: str
    """Of its audit."""
    run_id: str
    """The run whose requirements it applied."""
    created_at: datetime
    outdated: bool
    """Whether it says little about today: the alias or its unavailable items have changed since,
    or most of what it judged came from an earlier run."""
    alarm: bool
    """Whether a check has failed and none has passed since."""


def new_check(session: Session, alias: Alias, *, scheduled: bool = False) -> AuditJob:
    """A job that is yet to be added. It applies the requirements of the run that is live now."""
    run = session.get_one(RunJob, alias.run_id)
    # A check uses every answer that is known, so it hides none to simulate anything.
    shared = set(AuditSpec.model_fields) - {"simulate"}
    return AuditJob(
        dataset_id=run.dataset_id,
        name=f"Check of {alias.name}",
        spec=RunSpec.model_validate(run.spec).model_dump(mode="json", include=shared),
        options={},
        alias_id=alias.id,
        run_id=run.id,
        scheduled=scheduled,
    )


def start_scheduled(session: Session, alias: Alias) -> None:
    """Take the timetable's turn, unless a check is still under way, and drop the oldest checks."""
    own = select(AuditJob.id).where(AuditJob.alias_id == alias.id).order_by(AuditJob.id.desc())
    if session.scalar(own.where(Job.state.in_(UNFINISHED)).limit(1)):
        return
    if ask_for_flush(session, Monitor.alias_id == alias.id):
        _delete(
            session, session.scalars(own.where(AuditJob.scheduled).offset(KEEP_SCHEDULED - 1)).all()
        )
        jobs.add_in(session, new_check(session, alias, scheduled=True), jobs.SCHEDULE)


def delete_checks(session: Session, alias: Alias) -> None:
    """For the transaction that deletes the alias."""
    _delete(session, session.scalars(select(AuditJob.id).filter_by(alias_id=alias.id)).all())


def _delete(session: Session, ids: Sequence[str]) -> None:
    for some in batched(ids, 500, strict=False):
        which = Job.id.in_(some)
        lifecycle.end(session, which, "cancelled")
        session.execute(delete(Job).where(which), execution_options={"synchronize_session": False})


def series(session: Session, alias: Alias, limit: int) -> list[AuditJob]:
    """The latest checks that have ended, newest first, without their full results."""
    ended = (AuditJob.alias_id == alias.id) & Job.state.in_(("succeeded", "failed"))
    query = select(AuditJob).where(ended, reachable(AuditJob)).options(defer(AuditJob.result))
    return list(session.scalars(query.order_by(AuditJob.id.desc()).limit(limit)))


def summary_of(check: AuditJob) -> CheckSummary:
    """As the current caller may see it. A check that broke off must not leave a pass standing."""
    return seen_by_caller(CheckSummary.model_validate(check.check)) if check.check else FAILED


def latest_check(session: Session, alias: Alias) -> LatestCheck | None:
    """None if the alias has never been checked."""
    if not (found := series(session, alias, 1)):
        return None
    check, summary = found[0], summary_of(found[0])
    mostly_earlier = 2 * summary.from_earlier_runs > summary.lists.served + summary.scores.served
    decisive = (AuditJob.alias_id == alias.id) & AuditJob.verdict.in_(("pass", "fail"))
    last = select(AuditJob.verdict).where(decisive, reachable(AuditJob))
    return LatestCheck(
        **dict(summary),
        id=check.id,
        run_id=check.run_id,
        created_at=check.created_at,
        outdated=mostly_earlier or alias.updated_at > check.created_at,
        alarm=session.scalar(last.order_by(AuditJob.id.desc()).limit(1)) == "fail",
    )


def recent_requests(alias: Alias) -> pa.Table:
    """The candidates that were last sent to the alias for re-ranking, as `read_scores` gives them.

    It is empty if the alias has no monitor. Erased users are not in it.
    """
    with transaction() as session:
        if not ask_for_flush(session, Monitor.alias_id == alias.id):
            return as_candidates(records.SCHEMA.empty_table())
    await_flush(time.time(), alias.id)
    found, size = [records.SCHEMA.empty_table()], 0
    with transaction() as session:
        monitor = session.get(Monitor, alias.id)
        first_id = session.scalar(select(AliasMove.first_id).filter_by(id=alias.move_id))
        newest = select(ServedBatch.id).filter_by(first_id=first_id)
        newest = newest.order_by(ServedBatch.first_at.desc())
        ids = session.scalars(newest.where(unexpired(monitor))).all() if monitor else []
    for table in read_batches(ids):
        found.append(table)
        if (size := size + int(records.lengths_of(table["candidates"]).sum())) >= RECENT_CANDIDATES:
            break
    return as_candidates(pa.concat_tables(found))
