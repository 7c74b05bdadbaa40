"""Events and answers that were posted to a dataset, and the versions that are taking them in."""

from collections.abc import Sequence
from datetime import timedelta

from pydantic_core import from_json, to_json
from sqlalchemy import delete, select, true

from fairrec_app.changes.tombstones import after_erasure
from fairrec_app.serving.lease import wait_for_leases
from fairrec_app.store.database import transaction
from fairrec_app.store.datasets import DatasetJob
from fairrec_app.store.erasures import Tombstone
from fairrec_app.store.events import (
    CHANGES_AT_A_TIME,
    Change,
    ChangeLog,
    ChangeRows,
    Withdrawal,
    lock_log,
    user_of,
)
from fairrec_app.store.jobs import UNFINISHED, Job
from fairrec_worker.erasure.state import Erasure

CLOCKS_DIFFER = timedelta(minutes=1)


def erase(erasure: Erasure) -> None:
    for first_id in _logs(erasure):
        _erase_from(erasure, first_id)


def erase_withdrawals(erasure: Erasure) -> None:
    """Only once the users have left the models, which would otherwise guess about them again."""
    for first_id in _logs(erasure):
        wait_for_leases()
        own = Withdrawal.first_id == first_id
        with erasure.step() as session:
            log = lock_log(session, first_id)
            users = erasure.find(session.scalars(select(Withdrawal.user_id).where(own)))
            if log and users and erasure.job.what == "user" and not erasure.receipt.damaged:
                erased = select(Tombstone.digest).filter_by(erasure_id=erasure.job.id)
                session.execute(delete(Withdrawal).where(own, Withdrawal.digest.in_(erased)))
                log.revision += 1


def _logs(erasure: Erasure) -> Sequence[str]:
    reach = ChangeLog.first_id == erasure.job.first_id if erasure.job.first_id else true()
    with transaction() as session:
        return session.scalars(select(ChangeLog.first_id).where(reach)).all()


def _erase_from(erasure: Erasure, first_id: str) -> None:
    with erasure.step() as session:
        # Whoever takes this lock later sees the tombstones, and leaves the users out.
        if not (log := lock_log(session, first_id)):
            return
        # A version that began before the tombstones may have read the changes already.
        early = Job.created_at < erasure.job.created_at + CLOCKS_DIFFER
        joining = select(DatasetJob.id).filter_by(first_id=first_id).where(early)
        erasure.await_jobs(session.scalars(joining.where(Job.state.in_(UNFINISHED))))
    about_users = (Change.first_id == first_id) & (Change.subject != "items")
    for after in range(log.pruned_through, log.last_seq, CHANGES_AT_A_TIME):
        some = about_users & Change.seq.between(after + 1, after + CHANGES_AT_A_TIME)
        with transaction() as session:
            found = session.execute(select(Change.seq, Change.content).where(some)).all()
        if held := [seq for seq, content in found if _rest(erasure, content) is not None]:
            _rewrite(erasure, first_id, held)


def _rewrite(erasure: Erasure, first_id: str, seqs: list[int]) -> None:
    """An emptied change stays, so that the numbers have no gap."""
    with erasure.step() as session:
        if not (log := lock_log(session, first_id)):
            return
        log.revision += 1
        erasure.note("changes", [first_id])
        held = select(Change).where(Change.first_id == first_id, Change.seq.in_(seqs))
        for change in session.scalars(held):  # anew, as another erasure may have been here
            if (rows := _rest(erasure, change.content)) is not None:
                change.content, change.size = to_json(rows).decode(), len(rows)


def _rest(erasure: Erasure, content: str) -> ChangeRows | None:
    """The rows that are left of a change; None if the erasure takes nothing from it."""
    before, job = from_json(content), erasure.job
    if not (users := erasure.find(map(user_of, before))):
        return None
    rows = [
        after_erasure(r, job.what, job.attributes) if user_of(r) in users else r for r in before
    ]
    return None if rows == before else [row for row in rows if row is not None]
