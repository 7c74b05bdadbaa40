"""Deleting posted changes once versions hold them, and keeping the last version that does."""

from sqlalchemy import delete, select
from sqlalchemy.orm import Session, aliased

from fairrec_app.changes.event_ids import oldest_kept
from fairrec_app.changes.writing import add_refusals
from fairrec_app.problems import Problem
from fairrec_app.store.aliases import Alias, AliasMove
from fairrec_app.store.database import transaction
from fairrec_app.store.datasets import DatasetJob, versions
from fairrec_app.store.events import (
    CHANGES_AT_A_TIME,
    Change,
    ChangeLog,
    EventIds,
    Withdrawal,
    lock_log,
)
from fairrec_app.store.jobs import UNFINISHED, Job
from fairrec_app.store.runs import RunJob

NOT_FAILED = ("succeeded", *UNFINISHED)


def prune() -> None:
    """Safe to repeat, and to run on several machines at once. No step holds a lock for long."""
    living = select(DatasetJob.first_id).where(Job.state.in_(NOT_FAILED))
    with transaction() as session:
        logs = session.execute(select(ChangeLog, ChangeLog.first_id.in_(living))).all()
    for log, has_versions in logs:
        with transaction() as session:
            if not has_versions:  # A batch came as its dataset was being deleted.
                session.execute(delete(ChangeLog).filter_by(first_id=log.first_id))
                continue
            due = _prunable_through(session, log.first_id) > log.pruned_through
        while due:
            due = _prune_some(log.first_id)
        _forget_event_ids(log)


def _prunable_through(session: Session, first_id: str) -> int:
    """The last change that no version under way, no alias and no alias's next rollback needs.

    What only the latest version holds also stays, so that a bad upload can simply be deleted.
    """
    family = versions(session, first_id)
    held = [each.changes_through for each in family if each.state == "succeeded"]
    if len(held) < 2:
        return 0
    in_force, earlier = aliased(AliasMove), aliased(AliasMove)
    moves = select(earlier.run_id).join(in_force, in_force.rollback_to == earlier.id)
    moves = moves.where(in_force.id.in_(select(Alias.move_id)))
    served = RunJob.id.in_(select(Alias.run_id)) | RunJob.id.in_(moves)
    behind_aliases = set(session.scalars(select(RunJob.dataset_id).where(served)))
    needed = [
        each.changes_through
        for each in family
        if each.id in behind_aliases or each.state in UNFINISHED
    ]
    return min([held[-2], *needed])


def _prune_some(first_id: str) -> bool:
    with transaction() as session:
        if not (log := lock_log(session, first_id)):
            return False
        through = min(_prunable_through(session, first_id), log.pruned_through + CHANGES_AT_A_TIME)
        if through <= log.pruned_through:
            return False
        session.execute(delete(Change).where(Change.first_id == first_id, Change.seq <= through))
        log.pruned_through = through
    return True


def _forget_event_ids(log: ChangeLog) -> None:
    least, earliest = oldest_kept(log.event_ids)
    own = EventIds.first_id == log.first_id
    oldest = select(EventIds.count, EventIds.at).where(own).order_by(EventIds.count)
    while True:
        with transaction() as session:
            rows = session.execute(oldest.limit(CHANGES_AT_A_TIME))
            if not (old := [count for count, at in rows if count <= least or at <= earliest]):
                return
            session.execute(delete(EventIds).where(own, EventIds.count.in_(old)))


def before_deleting(session: Session, version: DatasetJob, *, force: bool = False) -> None:
    """Call in the transaction that deletes a version, so that no posted change is lost with it.

    The log goes with the dataset's last version. With `force`, the changes that only this version
    holds are given up, but for refusals of inference.
    """
    if not (log := lock_log(session, version.first_id)):
        return
    others = [each for each in versions(session, version.first_id) if each.id != version.id]
    left = [each for each in others if each.state == "succeeded"]
    if not any(each.state in NOT_FAILED for each in others):
        session.delete(log)
    elif left and left[-1].changes_through < log.pruned_through:
        if not force:
            detail = (
                f"{version.id} holds the only copy of some posted events, items or answers. "
                "Delete the older versions first, or give those changes up with `force`."
            )
            raise Problem(409, "holds_changes", detail)
        lost = Withdrawal.seq.between(left[-1].changes_through + 1, log.pruned_through)
        refusing = select(Withdrawal.user_id).filter_by(first_id=log.first_id).where(lost)
        add_refusals(session, log, session.scalars(refusing).all())
        left[-1].changes_through = log.pruned_through
