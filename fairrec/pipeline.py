"""The one pipeline: data, split, model, group estimates, correction, audit.

An audit of another system's file is the same pipeline with an outside model and no correction.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import pyarrow as pa

from fairrec.audit.evaluation import Auditor
from fairrec.audit.judged_lists import JudgedLists, ListsOf
from fairrec.audit.notes import run_notes
from fairrec.audit.summary import count_users, group_notes, summarise_groups
from fairrec.audit.verdict import withhold_pass
from fairrec.corrections.fitting import correction_path, fit_correction, uncorrected_validation
from fairrec.corrections.interface import Correction
from fairrec.corrections.paper.fine_tuning import FineTuning
from fairrec.corrections.selection import Fitted
from fairrec.data.dataset import Dataset
from fairrec.data.profile import describe
from fairrec.data.split import Rows
from fairrec.errors import FairrecError
from fairrec.progress import OnProgress, OnStep, Stages, silent
from fairrec.recommender import Recommender
from fairrec.requirements import prepare_targets
from fairrec.resolve import objective_of, resolve, with_objective
from fairrec.results import Accuracy, AuditResult, Evaluation, RunResult
from fairrec.sources.base_models import BaseModels, Start
from fairrec.sources.interface import Source
from fairrec.sources.model_lists import popular_accuracy
from fairrec.sources.outside import OutsideSource
from fairrec.sources.study import Study, prepare_study
from fairrec.sources.trained import RefittedSource, TrainedSource
from fairrec.spec import AuditSpec, RunSpec
from fairrec.types import Location, Mask
from fairrec.versions import VERSIONS

__all__ = [
    "Run",
    "Start",
    "Tested",
    "audit_outside",
    "correct_outside",
    "settle_and_audit",
    "train",
]


@dataclass(frozen=True)
class Tested:
    """The corrected model as `result.test` judged it, which has seen no test row."""

    source: TrainedSource
    correction: Correction | None

    @property
    def study(self) -> Study:
        return self.source.study

    @property
    def available(self) -> Mask | None:
        """The items that its lists could hold. None: all."""
        return self.study.test.available

    @cached_property
    def model(self) -> Recommender:
        seen = self.study.test.seen
        seen = self.study.split.learnable.both if seen is None else seen
        return self.source.recommender(self.correction, seen)


@dataclass(frozen=True)
class Run:
    """What `train` and `correct_outside` return."""

    spec: RunSpec
    """With every default filled in."""
    result: RunResult
    model: Recommender
    predictions: pa.Table
    """The test rows with their scores, from which anyone can check the figures."""
    judged: JudgedLists | None = None
    tested: Tested | None = None
    """Both are None for another system's model."""

    def lists(self, evaluation: ListsOf = "served") -> pa.Table:
        """The lists that were judged, as `user_id`, `item_id` and `rank`.

        Args:
            evaluation: `served` gives the lists that the verdict is about. `test` gives those whose
                accuracy was measured on the test rows, and `baseline` those before the correction.
        """
        if self.judged is None:
            raise FairrecError("no_lists", "Another system's lists are in `predictions`.")
        return self.judged.table(evaluation)

    def report(self) -> str:
        """One self-contained HTML page."""
        from fairrec.report import render_report  # draws plots, which most runs never need

        return render_report(self.spec, self.result)


def train(
    dataset: Dataset,
    spec: RunSpec,
    *,
    start: Start | None = None,
    on_progress: OnProgress = silent,
    cache: "Location | None" = None,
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
        training = _Training(BaseModels(study, start), stages)
    with stages("base") as on_step:
        training.models.search(on_step, cache)
        _ = training.tested
    with stages("method") as on_step:
        fitted = training.take_over(start, on_step) if start else training.search(on_step)
    run = training.finish(fitted)
    if fitted.insist and run.result.decisive.verdict != "pass" and not study.doubt:
        # What was enough for earlier rows is not enough for the latest.
        run = training.finish(fitted.insist())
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
        job = _Job(spec, source.catalogue, source.known_items, source.histories)
    with stages("method") as on_step:
        fitted = job.correct(source, spec, on_step)
    with stages("audit"):
        baseline, test, notes = job.audit(source, source, fitted.correction)
    result = _run_result(job.result(source, test, notes, stages), baseline, fitted, spec)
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
        job = _Job(source.spec, source.catalogue, source.known_items, source.histories)
    with stages("audit"):
        _, test, notes = job.audit(source, source, None)
    return source.spec, job.result(source, test, notes, stages)


class _Job:
    """The steps that runs and audits share. It alone holds the groups that `simulate` hid."""

    def __init__(self, spec: AuditSpec, catalogue: Dataset, known: int, histories: Rows) -> None:
        self.targets, self._stated = prepare_targets(spec, catalogue, known, histories)

    def correct(self, source: Source, spec: RunSpec, on_step: OnStep) -> Fitted:
        evidence = source.evidence()
        if spec.method == "mf":
            return Fitted(uncorrected_validation(evidence, spec))
        return fit_correction(evidence, self.targets, spec, source.headroom, on_step)

    def audit(
        self, base: Source, corrected: Source, correction: Correction | None, *, both: bool = True
    ) -> tuple[Evaluation, Evaluation, list[str]]:
        """Before and after the method, with the notes on the latter. Without `both`, the first is
        the same as the second."""
        before, n_items = base.output(None), base.catalogue.n_items
        auditor = Auditor(self.targets, self._stated, before, base.judged_users)
        if corrected is base and not correction:
            baseline = auditor(before, n_items)
            return baseline, baseline.model_copy(deep=True), auditor.notes
        baseline = auditor(before, n_items) if both else None
        after = auditor(corrected.judged_output(correction, self.targets), n_items)
        return baseline or after, after, auditor.notes

    def result(
        self, source: Source, test: Evaluation, notes: list[str], stages: Stages
    ) -> AuditResult:
        result = AuditResult(data=source.summary(), test=test, versions=VERSIONS)
        for target in self.targets:
            notes = notes + group_notes(target.group_model, target.criterion.spec.columns)
        result.notes, result.timings = list(dict.fromkeys(source.notes + notes)), stages.seconds
        if self.targets:
            rows, first = source.rows, self.targets[0].group_model
            result.data.groups = summarise_groups(rows, self._stated[0], labelled=source.labelled)
            result.users = count_users(first.membership, rows.counts > 0)
            result.reconstruction = first.reconstruction.quality
        return result


class _Training:
    """The steps of `train` that follow the search for the base model."""

    def __init__(self, models: BaseModels, stages: Stages) -> None:
        self.models, self.stages = models, stages
        self.study, self.spec = models.study, models.study.spec
        self.job = self._job_on(self.study.split.learnable.both)

    @cached_property
    def tested(self) -> TrainedSource:
        return TrainedSource(self.study, self.models.tested)

    def search(self, on_step: OnStep) -> Fitted:
        """Choose the correction on validation rows."""
        if self.spec.fine_tunes:
            return self._fine_tune(self.tested, self.study.split.learnable.train, on_step)
        source = TrainedSource(self.study, self.models.validated)
        fitted = self.job.correct(source, self.spec, on_step)
        return self._for_tested(fitted)

    def take_over(self, start: Start, on_step: OnStep) -> Fitted:
        """The correction at the strength that an earlier run chose."""
        if self.spec.fine_tunes:  # The gap swings from step to step, so the step is chosen anew.
            return self.search(on_step)
        strength = start.result.chosen.get("strength", 0.0)
        fitted = Fitted(None, given_strength=strength)
        if self.spec.method == "mf":
            return fitted
        correction = self._correction(self.job, self.tested, strength, None)
        passed = start.result.decisive.verdict == "pass"
        return replace(fitted, correction=correction, insist=self._search_fully if passed else None)

    def finish(self, fitted: Fitted) -> Run:
        """Audit the tested model and, with `refit`, train, correct and audit the served one."""
        study, spec, job, correction = self.study, self.spec, self.job, fitted.correction
        with self.stages("audit"):
            source = tested = TrainedSource(study, fitted.model) if fitted.model else self.tested
            baseline, test, notes = job.audit(self.tested, tested, correction)
            lists = {"baseline": self.tested.tested_lists(None)}
            lists["test"], served = tested.tested_lists(correction), None
        if spec.refit:
            with self.stages("refit"):
                base = RefittedSource(study, self.models.refitted, tested.accuracy(correction))
                job, source, correction = self._correct_again(base, fitted)
                _, served, notes = job.audit(base, source, correction, both=False)
        lists["served"] = source.shown_lists(correction)

        audit = job.result(source, test, notes, self.stages)
        if study.doubt and spec.objective == "ranking":
            audit.notes.insert(0, study.doubt)
            withhold_pass(served or test, study.doubt)
        result = _run_result(
            *(audit, baseline, fitted, spec),
            served=served,
            popularity=popular_accuracy(study),
            chosen=self.models.chosen,
            device=self.models.task.device,
        )
        return Run(
            *(spec, result, source.recommender(correction), tested.predictions(fitted.correction)),
            judged=JudgedLists(lists, study.dataset.user_ids, study.dataset.item_ids),
            tested=Tested(tested, fitted.correction),
        )

    def _job_on(self, histories: Rows) -> _Job:
        return _Job(self.spec, self.study.dataset, self.study.dataset.n_items, histories)

    def _search_fully(self) -> Fitted:
        fitted = self.search(_unreported)
        return fitted.insist() if fitted.insist else fitted

    def _for_tested(self, fitted: Fitted) -> Fitted:
        """The chosen strength, fitted to the lists of the tested model."""
        if insist := fitted.insist:
            return replace(fitted, insist=lambda: self._for_tested(insist()))
        if self.study.corrects_once:
            return fitted
        correction = self._correction(self.job, self.tested, fitted.strength, fitted.correction)
        return replace(fitted, correction=correction)

    def _correct_again(
        self, base: RefittedSource, first: Fitted
    ) -> tuple[_Job, TrainedSource, Correction | None]:
        """Repeat the chosen correction on a base model that was trained on all rows."""
        job, earlier = self.job, first.correction
        if self.study.summary.test_from:  # Some users have all their rows after the cut.
            job, earlier = self._job_on(self.study.rows), None
        if first.strength and self.spec.fine_tunes:
            model = self._fine_tune(base, self.study.rows, _unreported).model or base.model
            return job, RefittedSource(self.study, model, base.held_out), None
        return job, base, self._correction(job, base, first.strength, earlier)

    def _correction(
        self, job: _Job, source: TrainedSource, strength: float, earlier: Correction | None
    ) -> Correction | None:
        if not strength:
            return None
        return correction_path(source.final_evidence(), job.targets, earlier).walk_to(strength)

    def _fine_tune(self, source: TrainedSource, rows: Rows, on_step: OnStep) -> Fitted:
        validation, device = self.study.split.learnable.validation, self.models.task.device
        settings = self.job.targets[0], self.spec, device, on_step
        return FineTuning(source.model, rows, validation, *settings).run()


def _run_result(
    audit: AuditResult,
    baseline: Evaluation,
    fitted: Fitted,
    spec: RunSpec,
    *,
    served: Evaluation | None = None,
    popularity: Accuracy | None = None,
    chosen: dict[str, float] | None = None,
    device: str = "cpu",
) -> RunResult:
    for evaluation in filter(None, (audit.test, served)):
        for number, finding in enumerate(evaluation.requirements):
            if finding.verdict != "pass":
                finding.budget_needed = fitted.budget_needed(number)
    result = RunResult(
        **dict(audit),
        baseline=baseline,
        served=served,
        popularity=popularity or Accuracy(),
        validation=fitted.validation,
        frontier=fitted.frontier,
        chosen=(chosen or {}) | ({} if spec.method == "mf" else {"strength": fitted.strength}),
        device=device,
    )
    result.notes = run_notes(spec, result) + result.notes
    return result


def _unreported(*_: object) -> None:
    """For steps that are not part of the run's curve."""
