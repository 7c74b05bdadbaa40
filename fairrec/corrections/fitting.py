"""Fit the correction that the evidence calls for: of scores, or of lists."""

from dataclasses import replace

import numpy as np

from fairrec.audit.findings import Check
from fairrec.corrections.evidence import ListEvidence, ScoreEvidence, corrected_scores
from fairrec.corrections.interface import Correction
from fairrec.corrections.lists.path import ListPath
from fairrec.corrections.scores.path import ScorePath
from fairrec.corrections.selection import Budget, Fitted, Path, Search
from fairrec.errors import FairrecError
from fairrec.output import Lists, Output
from fairrec.progress import OnStep
from fairrec.requirements import Target
from fairrec.results import Validation
from fairrec.spec import RunSpec

Evidence = ScoreEvidence | ListEvidence


def fit_correction(
    evidence: Evidence, targets: list[Target], spec: RunSpec, headroom: float, on_step: OnStep
) -> Fitted:
    path = correction_path(evidence, targets)

    def output(correction: Correction | None) -> Output:
        if isinstance(evidence, ScoreEvidence):
            return Output(scores=corrected_scores(evidence.validation, correction))
        lists = path.lists if isinstance(path, ListPath) else np.arange(0)
        items = evidence.top(correction, lists, spec.k)[0]
        return Output(lists=Lists(evidence.user[lists], items, len(everyone)))

    everyone, checks = np.ones(len(targets[0].group_model.activity), bool), list[Check]()

    def passes(correction: Correction | None) -> list[bool]:
        if not checks:
            base = output(None)
            checks.extend(Check(target, None, base, everyone) for target in targets)
        judged = output(correction)
        if correction and not correction.consent.all():
            judged = replace(judged, if_refused=output(correction.without_consent(slice(None))))
        return [_passes(check, judged) for check in checks]

    return Search(path, spec.accuracy_budget, passes, headroom, on_step, spec.method).run()


def correction_path(
    evidence: Evidence, targets: list[Target], earlier: Correction | None = None
) -> Path:
    """`earlier` is a correction for the same targets, whose summaries of histories are reused."""
    if isinstance(evidence, ScoreEvidence):
        return ScorePath(evidence, targets)
    return ListPath(evidence, targets, earlier)


def uncorrected_validation(evidence: Evidence, spec: RunSpec) -> Validation | None:
    if isinstance(evidence, ScoreEvidence):
        error = evidence.validation.rmse
        return (
            None if error is None else Budget("rmse", error, spec.accuracy_budget).validation(error)
        )
    if not len(evidence.panel):
        return None
    ndcg = evidence.ndcg(evidence.top(None, evidence.panel, spec.k)[0])
    return Budget("ndcg", ndcg, spec.accuracy_budget).validation(ndcg)


def _passes(check: Check, output: Output) -> bool:
    """A requirement that no correction aims at does not hold the search up."""
    if check.criterion.only_judged:
        return True
    try:
        finding, _ = check.judge(output)
    except FairrecError:  # The validation rows are too few to tell.
        return False
    floor = check.criterion.spec.min_impact_ratio or 0
    ratios = finding.impact_ratios.values()
    return finding.verdict == "pass" and all(ratio.estimate >= floor for ratio in ratios)
