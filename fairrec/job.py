"""The steps that runs and audits share: estimate the groups, correct, audit, and sum up."""

from fairrec.audit.evaluation import Auditor
from fairrec.audit.notes import run_notes
from fairrec.audit.summary import count_users, group_notes, summarise_groups
from fairrec.corrections.fitting import fit_correction, uncorrected_validation
from fairrec.corrections.interface import Correction
from fairrec.corrections.selection import Fitted
from fairrec.data.dataset import Dataset
from fairrec.data.split import Rows
from fairrec.progress import OnStep, Stages
from fairrec.requirements import prepare_targets
from fairrec.results import Accuracy, AuditResult, Evaluation, RunResult
from fairrec.sources.interface import Source
from fairrec.spec import AuditSpec, RunSpec
from fairrec.versions import VERSIONS


class Job:
    """It alone holds the groups that `simulate` hid."""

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
        first = auditor(before, n_items) if both else None
        after = auditor(corrected.judged_output(correction, self.targets), n_items)
        return first or after, after, auditor.notes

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


def run_result(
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
