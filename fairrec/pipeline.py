"""The one pipeline: data, split, model, group estimates, correction, audit.

An audit of another system's file is the same pipeline with an outside model and no correction.
"""

from typing import cast

import pyarrow as pa

from fairrec.data.dataset import Dataset
from fairrec.data.profile import describe
from fairrec.job import Job, run_result
from fairrec.progress import OnProgress, Stages, silent
from fairrec.resolve import objective_of, resolve, with_objective
from fairrec.results import AuditResult
from fairrec.run import Run, Tested
from fairrec.sources.base_models import BaseModels, Start
from fairrec.sources.outside import OutsideSource
from fairrec.sources.study import prepare_study
from fairrec.spec import AuditSpec, RunSpec
from fairrec.training import Training
from fairrec.types import Location

__all__ = [
    "Run",
    "Start",
    "Tested",
    "audit_outside",
    "correct_outside",
    "settle_and_audit",
    "train",
]


def train(
    dataset: Dataset,
    spec: RunSpec,
    *,
    start: Start | None = None,
    on_progress: OnProgress = silent,
    cache: Location | None = None,
) -> Run:
    """Train a base model, correct it, and audit it before and after the correction.

    Args:
        dataset: The data, from `read_dataset`.
        spec: The run's settings. Defaults that depend on the data are filled in.
        start: An earlier run with the same settings, on less data. What its searches chose is
            taken over. The correction's strength is searched again only if it no longer passes.
        on_progress: Called as the work advances.
        cache: A folder in which runs with the same data and model settings share a base model.

    Returns:
        The run, with its findings in `result` and the model to serve in `model`.

    Raises:
        FairrecError: The settings do not fit the data. The message says what to change.
    """
    spec = resolve(spec, describe(dataset))
    effort = {"mf": 0, "posterior": 1, "drfo": 6}.get(spec.method, 3)
    shares = {"prepare": 1, "base": 3, "method": effort, "audit": 1, "refit": 2 * spec.refit}
    stages = Stages(on_progress, shares)
    with stages("prepare"):
        study = prepare_study(dataset, spec, start.result.data.until if start else None)
        training = Training(BaseModels(study, start), stages)
    with stages("base") as on_step:
        training.models.search(on_step, cache)
        _ = training.tested
    with stages("method") as on_step:
        fitted = training.take_over(start, on_step) if start else training.search(on_step)
    run = training.finish(fitted)
    while stronger := training.stronger(fitted, run.result):
        run = training.finish(fitted := stronger)
    return run


def correct_outside(
    dataset: Dataset, table: pa.Table, spec: RunSpec, *, on_progress: OnProgress = silent
) -> Run:
    """Fit a correction to a model that fairrec did not train, and audit it before and after.

    Args:
        dataset: The users' attributes and histories and the items' categories, from `read_dataset`.
        table: The model's candidates or scores, from `read_scores`.
        spec: The requirements, the method and the accuracy budget.
        on_progress: Called as the work advances.

    Returns:
        The run. Its `model.rerank` applies the correction to new candidates.
    """
    stages = Stages(on_progress, {"prepare": 1, "method": 2, "audit": 1})
    with stages("prepare"):
        source = OutsideSource(dataset, table, spec)
        spec = with_objective(cast(RunSpec, source.spec), objective_of(source.spec) or "rating")
        job = Job(spec, source.catalogue, source.known_items, source.histories)
    with stages("method") as on_step:
        fitted = job.correct(source, spec, on_step)
    with stages("audit"):
        baseline, test, notes = job.audit(source, source, fitted.correction)
    result = run_result(job.result(source, test, notes, stages), baseline, fitted, spec)
    correction = fitted.correction
    return Run(spec, result, source.recommender(correction), source.predictions(correction))


def audit_outside(
    dataset: Dataset, table: pa.Table, spec: AuditSpec, *, on_progress: OnProgress = silent
) -> AuditResult:
    """Judge the scores or lists of a model that fairrec did not train, without changing them.

    Args:
        dataset: The users' attributes and histories and the items' categories, from `read_dataset`.
        table: The model's lists or scores, from `read_scores`.
        spec: The requirements to judge them by.
        on_progress: Called as the work advances.

    Returns:
        The result. `test.verdict` is the verdict, and `test.requirements` has the findings.
    """
    return settle_and_audit(dataset, table, spec, on_progress)[1]


def settle_and_audit(
    dataset: Dataset, table: pa.Table, spec: AuditSpec, on_progress: OnProgress
) -> tuple[AuditSpec, AuditResult]:
    """Also gives the settings, with what the file decides filled in."""
    stages = Stages(on_progress, {"prepare": 1, "audit": 1})
    with stages("prepare"):
        own = spec.model_dump(include=set(AuditSpec.model_fields))
        source = OutsideSource(dataset, table, AuditSpec(**own))
        job = Job(source.spec, source.catalogue, source.known_items, source.histories)
    with stages("audit"):
        _, test, notes = job.audit(source, source, None)
    return source.spec, job.result(source, test, notes, stages)
