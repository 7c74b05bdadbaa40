"""Train a model or correct another system's, and store the model, predictions and figures."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq
from sqlalchemy import select

from fairrec.audit.judged_lists import LISTS_FILE
from fairrec.data.dataset import Dataset
from fairrec.errors import FairrecError
from fairrec.pipeline import Run, Start, correct_outside, train
from fairrec.progress import Progress
from fairrec.recommender import Recommender
from fairrec.refresh.training import retrain
from fairrec.results import Measure, RunResult
from fairrec.spec import OUTSIDE, RunSpec
from fairrec_app import jobs
from fairrec_app.checks import recent_requests
from fairrec_app.damage import reading
from fairrec_app.store.aliases import Alias, AliasMove
from fairrec_app.store.database import transaction
from fairrec_app.store.datasets import DatasetJob
from fairrec_app.store.files import make_folder
from fairrec_app.store.refreshes import RefreshJob
from fairrec_app.store.runs import MODEL_FILE, PREDICTIONS_FILE, Metric, RhoEstimate, RunJob
from fairrec_worker.attempt import Attempt
from fairrec_worker.inputs import uploaded_scores, with_withdrawals


def handle(job: RunJob, attempt: Attempt) -> None:
    source = jobs.succeeded(DatasetJob, job.dataset_id)
    spec, profile = RunSpec.model_validate(job.spec), None
    dataset = with_withdrawals(source)
    if job.start_id:
        run = _refreshed(job, job.start_id, dataset, spec, attempt)
    elif spec.model.kind == OUTSIDE:
        attempt.report(Progress(fraction=0, stage="reading"))
        table, profile = uploaded_scores(job, source.first_id)
        run = correct_outside(dataset, table, spec, on_progress=attempt.report)
    else:
        run = train(dataset, spec, on_progress=attempt.report, cache=make_folder(source.cache))
    run.model.save(attempt.folder / MODEL_FILE)
    with (attempt.folder / PREDICTIONS_FILE).open("wb") as file:
        pq.write_table(run.predictions, file)
    if run.judged:
        with (attempt.folder / LISTS_FILE).open("wb") as file:
            run.judged.write(file)
    with attempt.commit() as session:
        job.spec = run.spec.model_dump(mode="json")
        job.file = profile.model_dump(mode="json") if profile else None
        job.result = run.result.model_dump(mode="json")
        job.verdict = run.result.decisive.verdict
        session.add_all(metric_rows(job.id, run.result))
        if reconstruction := run.result.reconstruction:
            session.add_all(
                RhoEstimate(run_id=job.id, group_name=group, **dict(rho))
                for group, rho in reconstruction.rho.items()
            )


def _refreshed(job: RunJob, live_id: str, dataset: Dataset, spec: RunSpec, attempt: Attempt) -> Run:
    if spec.model.kind == OUTSIDE:
        attempt.report(Progress(fraction=0, stage="reading"))
        return correct_outside(dataset, _recorded_requests(job), spec, on_progress=attempt.report)
    live = jobs.succeeded(RunJob, live_id)
    with reading(live, live.folder, [MODEL_FILE]):
        model = Recommender.load(live.model_file)
    # After an erasure, a warm start would carry over what the model learned from those users.
    start = Start(model, RunResult.model_validate(live.result), warm=live.reproducible)
    return retrain(dataset, spec, start, on_progress=attempt.report)


def _recorded_requests(job: RunJob) -> pa.Table:
    """None are read if the alias has since moved to another dataset, which other keys reach."""
    own = select(Alias).join(RefreshJob).join(AliasMove, AliasMove.id == Alias.move_id)
    own = own.where(RefreshJob.run_id == job.id, RefreshJob.first_id == AliasMove.first_id)
    with transaction() as session:
        alias = session.scalar(own)
    if alias is None or not len(requests := recent_requests(alias)):
        raise FairrecError(
            "no_requests",
            "The alias's monitor holds no requests to fit the correction to. Keep the monitor "
            "turned on, and refresh once the alias has re-ranked some lists.",
        )
    return requests


def metric_rows(run_id: str, result: RunResult) -> Iterator[Metric]:
    for evaluation in ("test", "baseline", "served"):
        if (overall := getattr(result, evaluation)) is None:
            continue
        for group, figures in [(None, overall), *overall.by_group.items()]:
            for name, value in figures:
                row = Metric(run_id=run_id, evaluation=evaluation, name=name, group_name=group)
                if isinstance(value, Measure):
                    row.estimate, row.low, row.high = value.estimate, value.low, value.high
                    row.true_value = value.true
                    yield row
                elif isinstance(value, float):
                    row.estimate = value
                    yield row
