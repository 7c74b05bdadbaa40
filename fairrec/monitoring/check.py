"""A check: the audit of what was served in one period, against a run's requirements.

A requirement that the record cannot show is `inconclusive`, with a reason. So a check always has
a verdict, and it passes only if every requirement was measured and met.
"""

from dataclasses import dataclass, replace
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairrec.audit.comparison import Comparison
from fairrec.audit.evaluation import Auditor
from fairrec.audit.summary import count_users, group_notes
from fairrec.audit.verdict import worst
from fairrec.criteria.interface import Statistics
from fairrec.data.dataset import REFUSED, UNDISCLOSED, UNSTATED, Dataset
from fairrec.errors import FairrecError
from fairrec.monitoring import records, stand_ins
from fairrec.monitoring.results import FALSE_ALARM_RATE, CheckedRequirement, CheckSummary, Volume
from fairrec.monitoring.sample import Sample
from fairrec.output import Output, Traffic
from fairrec.recommender import Recommender
from fairrec.registry import criterion_class
from fairrec.requirements import Target, prepare_targets
from fairrec.results import AuditResult, DataSummary, Evaluation, RequirementFinding
from fairrec.sources.outside_file import fingerprint, histories_of, with_idle_users, with_items_of
from fairrec.spec import AuditSpec, Requirement
from fairrec.versions import VERSIONS

MOST_UNFILLED = 0.1
"""The share of a group's places that may stay empty in a pass."""

NOTHING = Sample()

_NO_REQUIREMENT = "The run has no requirement to check. Train one with an `attribute`."
_NEEDS_LABELS = "It needs to know which items each user liked, which a record of replies cannot."
_UNFILLED = (
    f"Too few items were left: over {MOST_UNFILLED:.0%} of the places that a group's lists were "
    "asked for may have stayed empty."
)
_MAY_BE_CHANCE = (
    "The estimate is beyond the bound, but with this many users that could be chance. "
    "Check less often, so that each check has more of them."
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
    period = _Period(dataset, spec, {"lists": lists, "scores": scores}, model, false_alarm_rate)
    return period.check()


class _Period:
    def __init__(
        self,
        dataset: Dataset,
        spec: AuditSpec,
        recorded: dict[str, Sample],
        model: Recommender | None,
        false_alarm_rate: float,
    ) -> None:
        self.spec, self.recorded, self.model, self.rate = spec, recorded, model, false_alarm_rate
        self.given, self.everything = dataset, pa.concat_tables(s.table for s in recorded.values())
        dataset = with_idle_users(dataset, self.everything, spec.assume_consent)
        dataset = _without_assumed_consent(dataset, spec)
        required = {_about(each) for each in spec.asked if not _needs_labels(each)}
        known = {about: recorded[about].of_users(dataset.user_ids) for about in sorted(required)}
        self.samples = {about: sample for about, sample in known.items() if len(sample)}
        shown = [chunk for sample in self.samples.values() for chunk in sample.item_ids.chunks]
        items = pa.table({"item_id": pa.chunked_array(shown, pa.string())})
        self.dataset, self.known_items = with_items_of(items, dataset)
        self.users = np.zeros(dataset.n_users, bool)
        for sample in self.samples.values():
            self.users[sample.users_in(dataset)] = True
        self.reasons = {
            number: reason
            for number, requirement in enumerate(spec.asked)
            if (reason := self._obstacle(requirement))
        }
        """By their numbers, why requirements cannot be measured."""
        self.notes: list[str] = []

    def check(self) -> Checked:
        result = AuditResult(data=self._data(), test=Evaluation(), versions=VERSIONS)
        targets = self._targets()
        if targets := self._measure(targets, result):
            first = next(iter(targets.values())).group_model
            result.users = count_users(first.membership, self.users)
            result.reconstruction = first.reconstruction.quality
        for target in targets.values():
            self.notes += group_notes(target.group_model, target.criterion.spec.columns)
        summary = self._summary(dict(zip(targets, result.test.requirements, strict=True)))
        result.test.verdict = summary.verdict
        result.notes = list(dict.fromkeys(self._opening_notes(summary) + self.notes))
        return Checked(summary, self._only([*targets]) if targets else self.spec, result)

    def _obstacle(self, requirement: Requirement) -> str | None:
        about = _about(requirement)
        if _needs_labels(requirement):
            return _NEEDS_LABELS
        gone = [name for name in requirement.columns if name not in self.dataset.attributes]
        if requirement.column and requirement.column not in self.dataset.item_values:
            gone.append(requirement.column)
        if gone:
            return f"The dataset no longer has the column {gone[0]!r}."
        if not self.recorded[about].served:
            return f"It is about {about}, and none were served in this period."
        if about not in self.samples:
            return f"None of the recorded {about} were for a user whom the dataset has."
        if not len(self.samples[about].item_ids):
            return "Every list was empty, since no item was left to list."
        return None

    def _only(self, numbers: list[int]) -> AuditSpec:
        if not self.spec.requirements:
            return self.spec
        chosen = [self.spec.requirements[number] for number in numbers]
        return self.spec.model_copy(update={"requirements": chosen})

    def _targets(self) -> dict[int, Target]:
        """All at once, which learns each attribute's groups once, or else one by one."""
        numbers = [n for n in range(len(self.spec.asked)) if n not in self.reasons]
        if not numbers:
            return {}
        histories = histories_of(self.dataset, self.spec.positive_above, self.dataset.n_items)

        def prepare(some: list[int]) -> dict[int, Target]:
            try:
                found = prepare_targets(self._only(some), self.dataset, self.known_items, histories)
            except FairrecError as error:
                if len(some) > 1:
                    return {n: target for n in some for target in prepare([n]).values()}
                self.reasons[some[0]] = error.detail
                return {}
            return dict(zip(some, found[0], strict=True))

        return prepare(numbers)

    def _measure(self, targets: dict[int, Target], result: AuditResult) -> dict[int, Target]:
        """Put the evaluation into `result`, and give the targets that are in it."""
        if not targets:
            return {}
        try:
            result.test = self._evaluate([*targets.values()])
        except FairrecError as error:
            if len(targets) == 1:
                self.reasons[next(iter(targets))] = error.detail
                return {}
            trial = result.model_copy()
            usable = {n: each for n, each in targets.items() if self._measure({n: each}, trial)}
            if len(usable) == len(targets):
                raise
            return self._measure(usable, result)
        return targets

    def _evaluate(self, targets: list[Target]) -> Evaluation:
        served = self._served()
        base = served
        if self.model and served.scores:
            scores = stand_ins.uncorrected(served.scores, self.model, self.dataset)
            base = replace(served, scores=scores)
        stated = [target.group_model.membership for target in targets]
        auditor = Auditor(targets, stated, base, self.users)
        refused = self._if_refused(targets)
        evaluation = auditor(replace(served, if_refused=refused), self.dataset.n_items)
        if refused and any(each.verdict == "pass" for each in evaluation.requirements):
            # The stand-ins had no filters, so a pass must also hold by the gap in the real lists.
            for number, check in enumerate(auditor.checks):
                own = evaluation.requirements[number]
                if own.verdict == "pass" and (other := check.judge(served)[0]).verdict != "pass":
                    evaluation.requirements[number] = other
        for target, finding in zip(targets, evaluation.requirements, strict=True):
            self._qualify(finding, target)
        evaluation.kept, self.notes = None, auditor.notes
        return evaluation

    def _served(self) -> Output:
        """Lists and scores are sampled apart, and the sparser sample's allowance serves both."""
        bounds = sum(
            bool(bound)
            for each in self.spec.asked
            for bound in (each.tolerance, each.min_ratio, each.min_impact_ratio)
        )
        traffic = Traffic(self.rate / max(bounds, 1))
        if (share := min(sample.share for sample in self.samples.values())) < 1:
            halves = {about: sample.half for about, sample in self.samples.items()}
            traffic = replace(traffic, share=share, half=self._output(halves))
        unknown = max(1 - len(s) / len(self.recorded[about]) for about, s in self.samples.items())
        return replace(self._output(self.samples), left_out=unknown, traffic=traffic)

    def _output(self, samples: dict[str, Sample]) -> Output:
        scores, lists = samples.get("scores"), samples.get("lists")
        return Output(
            None if scores is None else scores.as_scores(self.dataset),
            None if lists is None else lists.as_lists(self.dataset, self.spec.k),
        )

    def _if_refused(self, targets: list[Target]) -> Output | None:
        model, memberships = self.model, [target.group_model.membership for target in targets]
        if not (model and model.correction and model.correction.consent.any()):
            return None
        if not any((membership.not_inferred & self.users).any() for membership in memberships):
            return None
        disclosed = np.any([membership.disclosed for membership in memberships], axis=0)
        user_ids = self.dataset.user_ids.filter(disclosed)
        samples = {
            about: stand_ins.if_refused(sample, model, user_ids, self.spec.k)
            for about, sample in self.samples.items()
        }
        return self._output(samples) if all(len(s.item_ids) for s in samples.values()) else None

    def _qualify(self, finding: RequirementFinding, target: Target) -> None:
        if finding.verdict == "pass" and target.criterion.about == "lists":
            if self._unfilled(target) > MOST_UNFILLED:
                finding.verdict, finding.reason = "inconclusive", _UNFILLED
        elif finding.verdict == "inconclusive" and not finding.reason:
            too_wide = finding.gap.estimate > (finding.tolerance or np.inf)
            too_low = finding.ratio and finding.ratio.estimate < (finding.min_ratio or 0)
            finding.reason = _MAY_BE_CHANCE if too_wide or too_low else None

    def _unfilled(self, target: Target) -> float:
        """The largest share of any group's places that may have stayed empty."""
        sample, n_users = self.samples["lists"], self.dataset.n_users
        user, places = sample.users_in(self.dataset), sample.table["places"].to_numpy().clip(1)
        empty = (1 - records.lengths_of(sample.table["items"]) / places).clip(0)
        if not empty.any():
            return 0.0
        counts = np.bincount(user, minlength=n_users).astype(np.float64)
        shares = Statistics((np.bincount(user, empty, n_users) / counts.clip(1))[:, None], counts)
        comparison = Comparison(target.criterion.measure, target.group_model, None, None)
        return comparison.unseen(replace(shares, unseen=shares))[0]

    def _data(self) -> DataSummary:
        shown = [sample.item_ids for sample in self.samples.values()]
        lists = self.samples.get("lists")
        return DataSummary(
            users=np.count_nonzero(self.users),
            items=len({id_ for item_ids in shown for id_ in item_ids.unique().to_pylist()}),
            interactions=sum(map(len, shown)),
            fingerprint=fingerprint(self.everything.select(["user_id", "items"])),
            dataset_fingerprint=self.given.fingerprint,
            lists=None if lists is None else len(lists),
            list_length=None if lists is None else self.spec.k,
        )

    def _summary(self, findings: dict[int, RequirementFinding]) -> CheckSummary:
        fields, checked = set(CheckedRequirement.model_fields), []
        for number, requirement in enumerate(self.spec.asked):
            unmeasured = {"verdict": "inconclusive", "reason": self.reasons.get(number)}
            found = findings[number].model_dump() if number in findings else unmeasured
            checked.append(CheckedRequirement(**requirement.model_dump(include=fields) | found))
        verdict = worst(each.verdict for each in checked) if checked else "inconclusive"
        reasons = (each.reason for each in checked if each.verdict == verdict and each.reason)
        first = pc.min(self.everything["time"]).as_py()
        volumes = {
            about: Volume(served=sample.served, judged=len(self.samples.get(about, ())))
            for about, sample in self.recorded.items()
        }
        return CheckSummary(
            verdict=verdict,
            reason=next(reasons, None) if checked else _NO_REQUIREMENT,
            requirements=checked,
            since=None if first is None else datetime.fromtimestamp(first, UTC),
            **volumes,
        )

    def _opening_notes(self, summary: CheckSummary) -> list[str]:
        notes = [] if summary.requirements else [_NO_REQUIREMENT]
        notes += [
            f"The requirement of `{each.criterion}` by {each.groups} was not measured, so the "
            f"check cannot pass. {each.reason}"
            for each in summary.requirements
            if each.gap is None
        ]
        for about, sample in self.recorded.items():
            if sample.served and about not in map(_about, self.spec.asked):
                notes.append(f"{sample.served:,} {about} were served that no requirement is about.")
            if about not in self.samples:
                continue
            if sample.share < 1:
                notes.append(
                    f"A random {100 * sample.share:.2g}% of the {sample.served:,} {about} were "
                    "judged, and the intervals allow for that."
                )
            if unknown := len(sample) - len(self.samples[about]):
                notes.append(
                    f"{unknown:,} of {len(sample):,} {about} were for users whom the dataset does "
                    "not have, and were left out."
                )
        if len(self.reasons) < len(summary.requirements):
            notes.append(
                "Checks are repeated, so the end of an interval that can show a failure is wider "
                "than in other audits. It allows for who happened to come, and leaves a service "
                f"that meets its bounds a chance of 1 in {1 / self.rate:,.0f} of failing a check."
            )
        return notes


def _about(requirement: Requirement) -> str:
    return criterion_class(requirement.criterion or "").about


def _needs_labels(requirement: Requirement) -> bool:
    return criterion_class(requirement.criterion or "").needs_labels


def _without_assumed_consent(dataset: Dataset, spec: AuditSpec) -> Dataset:
    """A run need not say what silence means if it concerns nobody. Now it may, and it means no."""
    if spec.assume_consent is not None:
        return dataset
    names = {name for each in spec.asked for name in each.columns} & dataset.attributes.keys()
    undisclosed = np.any([dataset.attributes[name].codes == UNDISCLOSED for name in names], axis=0)
    silent = (dataset.consent == UNSTATED) & undisclosed
    return replace(dataset, consent=np.where(silent, REFUSED, dataset.consent))
