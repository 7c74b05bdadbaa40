"""Deleting the runs and versions that an alias's older scheduled refreshes made."""

from contextlib import suppress

from sqlalchemy import Select, exists, select, update
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from fairrec_app import jobs
from fairrec_app.serving import moves
from fairrec_app.store.aliases import Alias, AliasMove
from fairrec_app.store.audits import AuditJob
from fairrec_app.store.database import transaction
from fairrec_app.store.datasets import DatasetJob, lock_versions, versions
from fairrec_app.store.files import empty_trash
from fairrec_app.store.jobs import UNFINISHED, Job
from fairrec_app.store.refreshes import RefreshJob
from fairrec_app.store.runs import RunJob


def delete_outdated(latest: RefreshJob) -> None:
    """Spare the newest `keep` refreshes that have a `keep`, and whatever is still in use.

    What is spared now is looked at again after each later refresh. Foreign keys protect what an
    alias serves, and what a person has built a run, an audit or an export on.
    """
    if latest.keep is None:
        return
    expiring = select(RefreshJob.id).where(
        RefreshJob.alias_id == latest.alias_id,
        RefreshJob.first_id == latest.first_id,
        RefreshJob.keep.is_not(None),
        RefreshJob.id <= latest.id,
    )
    old = RefreshJob.id.in_(expiring.order_by(RefreshJob.id.desc()).offset(latest.keep))
    for run_id in _still_stored(RunJob, select(RefreshJob.run_id).where(old)):
        with suppress(IntegrityError), transaction() as session:
            moves.lock_by_id(session, latest.alias_id)
            _delete_run(session, run_id)
    made = select(RefreshJob.dataset_id).where(old, RefreshJob.made_dataset)
    for dataset_id in _still_stored(DatasetJob, made):
        with suppress(IntegrityError), transaction() as session:
            _delete_version(session, dataset_id)
    empty_trash()


def _still_stored(table: type[Job], ids: Select[str | None]) -> list[str]:
    stored = table.__table__.c.id
    with transaction() as session:
        return list(session.scalars(select(stored).where(stored.in_(ids)).order_by(stored)))


def _delete_run(session: Session, run_id: str) -> None:
    in_force = select(Alias.move_id)
    next_rollback = select(AliasMove.rollback_to).where(AliasMove.id.in_(in_force))
    by_a_person = (AliasMove.action == "promote") & AliasMove.refresh_id.is_(None)
    needed = by_a_person | AliasMove.id.in_(in_force) | AliasMove.id.in_(next_rollback)
    its_moves = session.scalars(select(AliasMove).filter_by(run_id=run_id)).all()
    run = session.get(RunJob, run_id)
    if run is None or session.scalar(select(exists().where(AliasMove.run_id == run_id, needed))):
        return
    # Rollbacks step over it from now on, and so still reach the runs that people promoted.
    for move in its_moves:
        leading_here = update(AliasMove).filter_by(rollback_to=move.id)
        session.execute(leading_here.values(rollback_to=move.rollback_to))
    jobs.remove_in(session, run, jobs.SCHEDULE)


def _delete_version(session: Session, dataset_id: str) -> None:
    if (version := session.get(DatasetJob, dataset_id)) is None:
        return
    lock_versions(session, version.first_id)
    family = versions(session, version.first_id)
    later = [each for each in family if each.version > version.version and each.output]
    awaited = (
        select(RefreshJob.id).filter_by(dataset_id=dataset_id).where(Job.state.in_(UNFINISHED))
    )
    # The latest version is the only home of the events that have joined it.
    if (version.output and not later) or session.scalar(awaited.limit(1)):
        return
    if later:  # The monitor's checks name a version only to say which keys reach them.
        checks = Job.metadata.tables[AuditJob.__tablename__]
        own = (checks.c.dataset_id == dataset_id) & checks.c.alias_id.is_not(None)
        session.execute(update(checks).where(own).values(dataset_id=later[-1].id))
    jobs.remove_in(session, version, jobs.SCHEDULE)
