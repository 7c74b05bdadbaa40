"""Carry out a check: the audit of what an alias has served since the last one."""

import time
from collections.abc import Sequence

from sqlalchemy import select, update

from fairrec.data.dataset import Dataset
from fairrec.errors import FairrecError
from fairrec.monitoring.check import check_served
from fairrec.monitoring.sample import Sample
from fairrec.progress import Progress
from fairrec.recommender import Recommender
from fairrec.spec import AuditSpec
from fairrec_app import jobs
from fairrec_app.store.audits import AuditJob
from fairrec_app.store.database import transaction
from fairrec_app.store.datasets import DatasetJob, versions
from fairrec_app.store.events import Pruned
from fairrec_app.store.jobs import UNFINISHED, Job
from fairrec_app.store.monitor import (
    DAY,
    Monitor,
    ServedBatch,
    await_flush,
    read_batches,
    unexpired,
)
from fairrec_app.store.runs import RunJob
from fairrec_worker.attempt import Attempt
from fairrec_worker.inputs import with_changes


def handle(job: AuditJob, attempt: Attempt) -> None:
    attempt.report(Progress(fraction=0, stage="reading"))
    first_id, dataset = _latest_data(job, attempt)
    model = _model_of(job)
    await_flush(job.created_at.timestamp(), job.alias_id)
    monitor, taken = _take_batches(job, attempt)
    own = [batch for batch in taken if batch.first_id == first_id]
    lists = _sample([batch for batch in own if batch.about == "lists"])
    scores = _sample([batch for batch in own if batch.about == "scores"])
    attempt.report(Progress(fraction=0.3, stage="audit"))
    checked = check_served(
        dataset,
        AuditSpec.model_validate(job.spec),
        lists=lists,
        scores=scores,
        model=model,
        false_alarm_rate=monitor.false_alarm_rate,
    )
    checked.summary.from_earlier_runs = sum(b.served for b in own if b.run_id != job.run_id)
    foreign = sum(batch.served for batch in taken) - lists.served - scores.served
    checked.result.notes += _notes(job, monitor, checked.summary.from_earlier_runs, foreign)
    with attempt.commit() as session:
        session.execute(update(ServedBatch).filter_by(**_taken_by(job)).values(judged=True))
        job.spec = checked.spec.model_dump(mode="json")
        job.result = checked.result.model_dump(mode="json")
        job.check = checked.summary.model_dump(mode="json")
        job.verdict = checked.summary.verdict


def _latest_data(job: AuditJob, attempt: Attempt) -> tuple[str, Dataset]:
    version = _latest_version(job, attempt)
    try:
        return version.first_id, with_changes(version)
    except Pruned:  # A newer version has just taken over the posted changes.
        if _latest_version(job, attempt).id == version.id:
            raise
        return _latest_data(job, attempt)


def _latest_version(job: AuditJob, attempt: Attempt) -> DatasetJob:
    with attempt.transaction() as session:
        row = session.get_one(AuditJob, job.id)
        family = versions(session, session.get_one(DatasetJob, row.dataset_id).first_id)
        # An erasure restarts the readers of a version by this link.
        row.dataset_id = [each for each in family if each.state == "succeeded"][-1].id
    return jobs.get(DatasetJob, row.dataset_id)  # anew, as an erasure may have moved its files


def _model_of(job: AuditJob) -> Recommender | None:
    """None if the alias has moved on and the run has been deleted while the check was queued."""
    with transaction() as session:
        run = session.get(RunJob, job.run_id)
    return Recommender.load(run.model_file) if run else None


def _taken_by(job: AuditJob) -> dict[str, object]:
    return {"alias_id": job.alias_id, "judged": False, "check_id": job.id}


def _take_batches(job: AuditJob, attempt: Attempt) -> tuple[Monitor, Sequence[ServedBatch]]:
    """Those from before the check was asked for that no other check has judged, or is judging."""
    others = select(Job.id).where(Job.state.in_(UNFINISHED), Job.kind == job.kind, Job.id != job.id)
    free = ServedBatch.check_id.is_(None) | ServedBatch.check_id.not_in(others)
    due = ~ServedBatch.judged & (ServedBatch.first_at <= job.created_at.timestamp())
    with attempt.transaction() as session:
        if (monitor := session.get(Monitor, job.alias_id, with_for_update=True)) is None:
            raise FairrecError("not_monitored", "The monitor was turned off before this check ran.")
        taking = update(ServedBatch).where(unexpired(monitor), due, free).values(check_id=job.id)
        session.execute(taking, execution_options={"synchronize_session": False})
        taken = select(ServedBatch).filter_by(**_taken_by(job)).order_by(ServedBatch.first_at)
        return monitor, session.scalars(taken).all()


def _sample(batches: Sequence[ServedBatch]) -> Sample:
    share = min((batch.share for batch in batches), default=1.0)
    tables = read_batches([batch.id for batch in batches])
    return Sample.of_batches(tables, sum(batch.served for batch in batches), share)


def _notes(job: AuditJob, monitor: Monitor, earlier: int, foreign: int) -> list[str]:
    notes = []
    if earlier:
        notes.append(
            f"{earlier:,} of the lists and scores came from a run that the alias served earlier. "
            "They were judged together with the rest."
        )
    if foreign:
        notes.append(f"{foreign:,} lists and scores from a run on another dataset were left out.")
    before = (AuditJob.alias_id == job.alias_id) & (AuditJob.id < job.id)
    previous = select(AuditJob.created_at).where(before, Job.state == "succeeded")
    with transaction() as session:
        last = session.scalar(previous.order_by(AuditJob.id.desc()).limit(1)) or monitor.created_at
    if time.time() - max(last, monitor.created_at).timestamp() > DAY * monitor.keep_days:
        notes.append(
            "The period is longer than `keep_days`, so its first part had expired and was not "
            "judged. Check more often, or raise `keep_days`."
        )
    return notes
