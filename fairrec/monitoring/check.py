"""A check: the audit of what was served in one period, against a run's requirements.

A requirement that the record cannot show is `inconclusive`, with a reason. So a check always has
a verdict, and it passes only if every requirement was measured and met.
"""

import math
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import chain

import pyarrow.compute as pc

from fairrec.audit.comparison import Comparison
from fairrec.audit.evaluation import Auditor
from fairrec.audit.summary import count_users, group_notes
from fairrec.audit.verdict import worst
from fairrec.data.dataset import Dataset
from fairrec.errors import FairrecError
from fairrec.monitoring.period import Period
from fairrec.monitoring.results import FALSE_ALARM_RATE, CheckedRequirement, CheckSummary, Volume
from fairrec.monitoring.sample import Sample
from fairrec.recommender import Recommender
from fairrec.requirements import Target, prepare_targets
from fairrec.results import AuditResult, Evaluation, RequirementFinding
from fairrec.sources.outside_file import histories_of
from fairrec.spec import AuditSpec
from fairrec.versions import VERSIONS

MAX_UNFILLED = 0.1
"""The share of a group's places that may stay empty in a pass."""

NOTHING = Sample()

_NO_REQUIREMENT = "The run has no requirement to check. Train one with an `attribute`."
_UNFILLED = (
    f"Too few items were left: over {MAX_UNFILLED:.0%} of the places that a group's lists were "
    "asked for may have stayed empty."
)
_MAY_BE_CHANCE = (
    "The estimate is beyond the bound, but with this many users that could be chance. "
    "Check less often, so that each check has more of them."
)
_WIDER = (
    "Checks are repeated, so the end of an interval that can show a failure is wider than in other "
    "audits. It allows for who happened to come, and leaves a service that meets its bounds a "
    "chance of 1 in {:,.0f} of failing a check."
)


@dataclass(frozen=True)
class Checked:
    summary: CheckSummary
    """Has all of the requirements."""
    spec: AuditSpec
    """Has only the requirements that could be measured, as `result` does, if there are any."""
    result: AuditResult


def check_served(
    dataset: Dataset,
    spec: AuditSpec,
    *,
    lists: Sample = NOTHING,
    scores: Sample = NOTHING,
    model: Recommender | None = None,
    false_alarm_rate: float = FALSE_ALARM_RATE,
) -> Checked:
    """Audit one period's lists and scores, in a way that is safe to repeat for every period.

    Args:
        dataset: The latest users, answers, consent and items.
        spec: The settings of the run that is served, as the run filled them in.
        lists: The lists that were served, as from `Sample.of_lists`.
        scores: The scores of pairs that were served.
        model: The run's model. Without it, the gap among users who refuse inference is taken to
            be like that among the others, though the correction does less for them.
        false_alarm_rate: The greatest chance of a `fail` if the service meets every requirement.
    """
    spec = AuditSpec(**spec.model_dump(include=set(AuditSpec.model_fields) - {"simulate"}))
    period = Period(dataset, spec, {"lists": lists, "scores": scores}, model)
    judge = _Judge(period, false_alarm_rate)
    targets, evaluation = judge.measure(judge.targets())
    summary = _summary(
        period, dict(zip(targets, evaluation.requirements, strict=True)), judge.reasons
    )
    evaluation.verdict = summary.verdict

    result = AuditResult(data=period.summary(), test=evaluation, versions=VERSIONS)
    notes = _unmeasured(summary) + period.notes()
    if targets:
        first = next(iter(targets.values())).group_model
        result.users = count_users(first.membership, period.users)
        result.reconstruction = first.reconstruction.quality
        evaluation.assumption = f"{evaluation.assumption} {_WIDER.format(1 / false_alarm_rate)}"
        notes += judge.notes
    for target in targets.values():
        notes += group_notes(target.group_model, target.criterion.spec.columns)
    result.notes = list(dict.fromkeys(notes))
    return Checked(summary, _only(spec, [*targets]) if targets else spec, result)


class _Judge:
    """Measures the requirements that it can, which it knows by their numbers."""

    def __init__(self, period: Period, false_alarm_rate: float) -> None:
        self.period, asked = period, period.spec.asked
        bounds = [(each.tolerance, each.min_ratio, each.min_impact_ratio) for each in asked]
        self.rate_per_bound = false_alarm_rate / max(sum(map(bool, chain(*bounds))), 1)
        self.reasons = dict(enumerate(map(period.why_unmeasurable, asked)))
        """Why each requirement cannot be measured, or None."""
        self.notes: list[str] = []

    def targets(self, numbers: list[int] | None = None) -> dict[int, Target]:
        """All at once, which learns each attribute's groups only once, or else one by one."""
        numbers = numbers or [number for number, reason in self.reasons.items() if not reason]
        if not numbers:
            return {}
        spec, dataset = _only(self.period.spec, numbers), self.period.dataset
        histories = histories_of(dataset, spec.positive_above, dataset.n_items)
        try:
            targets, _ = prepare_targets(spec, dataset, self.period.known_items, histories)
        except FairrecError as error:
            if len(numbers) > 1:
                return {n: target for n in numbers for target in self.targets([n]).values()}
            self.reasons[numbers[0]] = error.detail
            return {}
        return dict(zip(numbers, targets, strict=True))

    def measure(self, targets: dict[int, Target]) -> tuple[dict[int, Target], Evaluation]:
        """Those of the targets that the audit does not refuse, and their evaluation."""
        try:
            return targets, self._evaluate([*targets.values()]) if targets else Evaluation()
        except FairrecError as error:
            if len(targets) == 1:
                self.reasons[next(iter(targets))] = error.detail
                return {}, Evaluation()
            usable = {n: target for n, target in targets.items() if self.measure({n: target})[0]}
            if len(usable) == len(targets):
                raise
            return self.measure(usable)

    def _evaluate(self, targets: list[Target]) -> Evaluation:
        period, served = self.period, self.period.served(self.rate_per_bound)
        memberships = [target.group_model.membership for target in targets]
        auditor = Auditor(targets, memberships, period.uncorrected(served), period.users)
        refused = period.if_refused(memberships)
        evaluation = auditor(replace(served, if_refused=refused), period.dataset.n_items)
        for number, check in enumerate(auditor.checks):
            finding = evaluation.requirements[number]
            # The stand-ins had no filters, so a pass must also hold by the gap in the real lists.
            if refused and finding.verdict == "pass":
                other, _ = check.judge(served)
                finding = finding if other.verdict == "pass" else other
            evaluation.requirements[number] = self._qualified(finding, targets[number])
        evaluation.kept, self.notes = None, auditor.notes
        return evaluation

    def _qualified(self, finding: RequirementFinding, target: Target) -> RequirementFinding:
        if finding.verdict == "pass" and target.criterion.about == "lists":
            if self._most_unfilled(target) > MAX_UNFILLED:
                finding.verdict, finding.reason = "inconclusive", _UNFILLED
        elif finding.verdict == "inconclusive" and not finding.reason:
            too_wide = finding.gap.estimate > (finding.tolerance or math.inf)
            too_low = finding.ratio and finding.ratio.estimate < (finding.min_ratio or 0)
            finding.reason = _MAY_BE_CHANCE if too_wide or too_low else None
        return finding

    def _most_unfilled(self, target: Target) -> float:
        """The largest share of any group's places that may have stayed empty."""
        shares = self.period.unfilled()
        if not shares.column(0).any():
            return 0.0
        comparison = Comparison(target.criterion.measure, target.group_model, None, None)
        return comparison.unseen(replace(shares, unseen=shares))[0]


def _only(spec: AuditSpec, numbers: list[int]) -> AuditSpec:
    if not spec.requirements:
        return spec
    return spec.model_copy(update={"requirements": [spec.requirements[n] for n in numbers]})


def _summary(
    period: Period, findings: dict[int, RequirementFinding], reasons: dict[int, str | None]
) -> CheckSummary:
    checked = []
    for number, requirement in enumerate(period.spec.asked):
        unmeasured = {"verdict": "inconclusive", "reason": reasons[number]}
        found = findings[number].model_dump() if number in findings else unmeasured
        checked.append(CheckedRequirement.model_validate(requirement.model_dump() | found))
    verdict = worst(each.verdict for each in checked) if checked else "inconclusive"
    causes = (each.reason for each in checked if each.verdict == verdict and each.reason)
    first = pc.min(period.records["time"]).as_py()
    lists, scores = (
        Volume(served=period.recorded[about].served, judged=len(period.samples.get(about, ())))
        for about in ("lists", "scores")
    )
    return CheckSummary(
        verdict=verdict,
        reason=next(causes, None) if checked else _NO_REQUIREMENT,
        requirements=checked,
        lists=lists,
        scores=scores,
        since=None if first is None else datetime.fromtimestamp(first, UTC),
    )


def _unmeasured(summary: CheckSummary) -> list[str]:
    if not summary.requirements:
        return [_NO_REQUIREMENT]
    return [
        f"The requirement of `{each.criterion}` by {each.groups} was not measured, so the check "
        f"cannot pass. {each.reason}"
        for each in summary.requirements
        if each.gap is None
    ]
