"""Experiments: grids of ordinary runs."""

from collections.abc import Sequence
from typing import Annotated, Any

import pyarrow as pa
from fastapi import Body, Query, Response
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from fairrec.errors import FairrecError
from fairrec.experiments.grid import MAX_CELLS, ExperimentSpec, SharedSpec, name_cell
from fairrec.experiments.rows import METRICS, ExperimentResult, Metric
from fairrec.results import Evaluation
from fairrec.spec import Name, RunSpec
from fairrec_app import jobs
from fairrec_app.downloads import table_response
from fairrec_app.problems import Problem, as_problem
from fairrec_app.routes.jobs import IdempotencyKey, JobError, JobView, add_job_routes
from fairrec_app.routes.runs import new_run
from fairrec_app.routing import CurrentCaller, IdFilter, View, api_router
from fairrec_app.store.database import transaction
from fairrec_app.store.datasets import DatasetJob
from fairrec_app.store.experiments import ExperimentJob
from fairrec_app.store.jobs import BULK, Job, State
from fairrec_app.store.lifecycle import Condition
from fairrec_app.store.runs import RunJob
lazy from fairrec.experiments.plots import plot_rows

router = api_router("/v1/experiments", "train", "Experiments")

MAX_QUEUED_CELLS = 10 * MAX_CELLS
EXAMPLE = {
    "base": {"dataset_id": "DATASET_ID", "attribute": "gender", "assume_consent": True},
    "grid": {"method": ["mf", "drfo", "posterior"], "seed": [0, 1, 2]},
}


class SharedRequest(SharedSpec):
    dataset_id: Name


class ExperimentRequest(ExperimentSpec):
    base: SharedRequest
    """What all cells share. The grid's values take precedence."""
    name: Name | None = None
    """A label for people."""


class Cell(View):
    run_id: str
    position: dict[str, Any]
    """The cell's value on each axis of the grid."""
    state: State
    error: JobError | None


class ExperimentView(JobView):
    name: str | None
    dataset_id: str
    spec: ExperimentSpec
    cells: list[Cell] = []  # noqa: RUF012
    result: ExperimentResult | None = None
    """From the cells that have succeeded so far, whatever became of the others."""


@router.post("", status_code=202)
def create_experiment(
    request: Annotated[ExperimentRequest, Body(examples=[EXAMPLE])],
    caller: CurrentCaller,
    idempotency_key: IdempotencyKey = None,
) -> ExperimentView:
    """Start one run for each combination in the grid, up to 1,000.

    A single run that comes later goes ahead of the cells that are still queued. The experiment
    succeeds if any cell does: `cells` and each row's `missing` tell of the others.
    """
    cells = request.cells()
    dataset = jobs.succeeded(DatasetJob, request.base.dataset_id)
    runs = [_new_cell(cell, request.position(cell), dataset) for cell in cells]
    spec = request.model_dump(mode="json", exclude={"name": True, "base": {"dataset_id"}})
    experiment = jobs.submit(
        ExperimentJob(dataset_id=dataset.id, name=request.name, spec=spec),
        caller,
        idempotency_key=idempotency_key,
        request=request,
        children=runs,
        also=_check_room,
    )
    return present(experiment)


def _new_cell(cell: RunSpec, position: dict[str, Any], dataset: DatasetJob) -> RunJob:
    try:
        return new_run(cell, dataset, priority=BULK)
    except FairrecError as error:
        detail = f"{name_cell(position)}: {error.detail}"
        raise Problem(as_problem(error).status, error.code, detail) from error


def _check_room(session: Session) -> None:
    queued = select(func.count()).where(Job.state == "queued", Job.parent_id.is_not(None))
    if (session.scalar(queued) or 0) > MAX_QUEUED_CELLS:
        detail = f"At most {MAX_QUEUED_CELLS:,} cells can be queued. Wait, or cancel an experiment."
        raise Problem(429, "queue_full", detail, {"Retry-After": "60"})


def present(experiment: ExperimentJob) -> ExperimentView:
    view = ExperimentView.model_validate(experiment)
    figures = (*METRICS, "verdict")
    # Whole results are large, and a grid has up to a thousand.
    query = select(
        RunJob.id,
        RunJob.state,
        RunJob.error,
        RunJob.spec,
        *(RunJob.result[("test", name)] for name in METRICS),
        RunJob.verdict,
    )
    with transaction() as session:
        runs: Sequence[Any] = session.execute(
            query.where(RunJob.parent_id == experiment.id).order_by(RunJob.id)
        ).all()
    tests: list[tuple[RunSpec, Evaluation | None]] = []
    for run_id, state, error, settings, *values in runs:
        cell = RunSpec.model_validate(settings)
        position = view.spec.position(cell)
        view.cells.append(Cell(run_id=run_id, position=position, state=state, error=error))
        test = Evaluation.model_validate(dict(zip(figures, values, strict=True)))
        tests.append((cell, test if state == "succeeded" else None))
    if any(test for _, test in tests):
        view.result = ExperimentResult.of(tests)
    return view


async def experiment_filters(dataset_id: IdFilter = None) -> list[Condition]:
    return [ExperimentJob.dataset_id == dataset_id] if dataset_id else []


add_job_routes(
    router,
    ExperimentJob,
    ExperimentView,
    filters=experiment_filters,
    present=present,
    holds_models=True,
)


def _result(id: str) -> ExperimentResult:
    result = present(jobs.get(ExperimentJob, id)).result
    if result is None:
        raise Problem(409, "experiment_not_ready", f"No cell of {id} has succeeded so far.")
    return result


@router.get(
    "/{id}/results", response_class=Response, responses={200: {"content": {"text/csv": {}}}}
)
def get_results(id: str) -> Response:
    """`result.rows` as CSV."""
    rows = pa.RecordBatch.from_pylist(_result(id).records())
    return table_response([rows], rows.schema, id, "csv")


@router.get(
    "/{id}/plot", response_class=Response, responses={200: {"content": {"image/svg+xml": {}}}}
)
def get_plot(
    id: str,
    metric: Annotated[Metric | None, Query(description="Default: the criterion's gap.")] = None,
) -> Response:
    """Lines along a ratio or the budget, or bars where the grid varies none of them."""
    result = _result(id)
    return Response(plot_rows(result, metric or result.main_metric), media_type="image/svg+xml")
