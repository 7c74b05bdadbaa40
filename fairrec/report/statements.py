"""One requirement's finding in plain words."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from fairrec.criteria.interface import Criterion
from fairrec.registry import criterion_class
from fairrec.report.numbers import RATIO, Scale
from fairrec.results import (
    AuditResult,
    Evaluation,
    Measure,
    RequirementFinding,
    RunResult,
    UserCounts,
    Verdict,
)
from fairrec.spec import AuditSpec, RunSpec
lazy from fairrec.audit import verdict

_AGAINST_TOLERANCE: dict[Verdict, str] = {
    "pass": "is within",
    "fail": "is beyond",
    "inconclusive": "may or may not be within",
}
_AGAINST_RATIO: dict[Verdict, str] = {
    "pass": "meets",
    "fail": "is below",
    "inconclusive": "may or may not meet",
}


def models_of(spec: AuditSpec, result: AuditResult) -> dict[str, Evaluation]:
    """The audits to show side by side. The last is the one that the verdict follows."""
    baseline = baseline_of(spec, result)
    models = {"Base model": baseline} if baseline else {}
    if result.decisive is result.test:
        return models | {"This model": result.test}
    return models | {"Before retraining": result.test, "Served model": result.decisive}


def baseline_of(spec: AuditSpec, result: AuditResult) -> Evaluation | None:
    """The model before the correction, where there was one."""
    corrected = isinstance(spec, RunSpec) and spec.method != "mf"
    return result.baseline if corrected and isinstance(result, RunResult) else None


def is_left_uncorrected(result: AuditResult) -> bool:
    """Corrections were tried, and none was chosen."""
    return isinstance(result, RunResult) and result.chosen.get("strength") == 0


def columns_name(columns: list[str]) -> str:
    return " \N{MULTIPLICATION SIGN} ".join(columns)


def statements(spec: AuditSpec, result: AuditResult) -> list[Statement]:
    """One for each requirement, about the model that is served."""
    spec = spec.model_copy(update={"k": result.data.list_length or spec.k})
    asked = spec.asked[: len(result.decisive.requirements)]
    return [Statement(spec.only(each), result, index) for index, each in enumerate(asked)]


@dataclass(frozen=True)
class Statement:
    spec: AuditSpec
    """With this requirement alone, in its own fields."""
    result: AuditResult
    index: int

    @property
    def finding(self) -> RequirementFinding:
        return self.result.decisive.requirements[self.index]

    @property
    def by_model(self) -> dict[str, RequirementFinding]:
        models = models_of(self.spec, self.result)
        return {name: each.requirements[self.index] for name, each in models.items()}

    @property
    def criterion(self) -> type[Criterion]:
        return criterion_class(self.finding.criterion)

    @cached_property
    def scale(self) -> Scale:
        return Scale.of(self.finding)

    @cached_property
    def ratio_scale(self) -> Scale:
        ratio = self.finding.ratio
        return RATIO.telling_apart(self.finding.min_ratio, (ratio.low, ratio.high) if ratio else ())

    @property
    def attribute(self) -> str:
        return columns_name(self.spec.columns)

    @property
    def is_first_attribute(self) -> bool:
        return self.finding.attribute == self.result.decisive.requirements[0].attribute

    @property
    def title(self) -> str:
        return f"{self.criterion.title} by {self.attribute}"

    @property
    def question(self) -> str:
        return self.criterion.explain(self.spec)

    @property
    def figure(self) -> str:
        """The name of one group's figure."""
        return self.criterion.figure.format(column=self.spec.column, category=self.finding.category)

    @property
    def users(self) -> UserCounts | None:
        return self.finding.users or self.result.users

    @property
    def some_undisclosed(self) -> bool:
        return bool(self.users and self.users.inferred + self.users.not_inferred)

    @property
    def is_estimate(self) -> bool:
        return self.some_undisclosed or self.finding.gap.low < self.finding.gap.high

    @property
    def impact_ratios(self) -> dict[str, dict[str, Measure]]:
        """By model. Those of the first attribute are known whatever its criterion."""
        found = {
            name: model.requirements[self.index].impact_ratios
            or ({} if self.index else model.impact_ratios)
            for name, model in models_of(self.spec, self.result).items()
        }
        return found if [*found.values()][-1] else {}

    @property
    def impact(self) -> str | None:
        if not self.impact_ratios:
            return None
        ratios = [*self.impact_ratios.values()][-1]
        each = (f"{RATIO.number(r.estimate)} for the top {share}" for share, r in ratios.items())
        sentence = (
            "If only the highest scores are selected, the ratio of the groups' chances to be "
            f"selected (the impact ratio) is {', '.join(each)}."
        )
        if floor := self.spec.min_impact_ratio:
            return f"{sentence} The requirement fails if one is shown to be below {floor:g}."
        stated = self.spec.tolerance or self.spec.min_ratio
        return f"{sentence} These do not decide its verdict." if stated else sentence

    @property
    def worst_off(self) -> str | None:
        """None where the groups' figures are withheld."""
        ranked = sorted(self.finding.by_group.items(), key=lambda pair: pair[1].estimate)
        if len(ranked) < 2:
            return None
        (lowest, low), (highest, high) = ranked[0], ranked[-1]
        if self.scale.level(low.estimate) == self.scale.level(high.estimate):
            return f"Every group's {self.figure} is about {self.scale.level(low.estimate)}."
        sentence = self.criterion.shortfall.format(
            lowest=f"“{lowest}”",
            highest=f"“{highest}”",
            low=self.scale.level(low.estimate),
            high=self.scale.level(high.estimate),
            figure=self.figure,
            category=f"“{self.finding.category}”",
        )
        uncertain = self.finding.gap.low == 0
        return sentence + " The data cannot show that the groups really differ." * uncertain

    @property
    def judgement(self) -> str:
        """The figures that the verdict follows, against their limits."""
        return " ".join(filter(None, [*self._against_limits(), self.finding.reason, self._caveat]))

    @property
    def before(self) -> str | None:
        baseline = baseline_of(self.spec, self.result)
        if not baseline or is_left_uncorrected(self.result):
            return None
        then = baseline.requirements[self.index]
        figures = [f"the gap was {self.scale.gap(then.gap.estimate)}"] * bool(then.tolerance)
        if then.min_ratio and then.ratio:
            figures.append(f"the ratio was {self.ratio_scale.number(then.ratio.estimate)}")
        figures.append(f"the verdict was “{then.verdict}”")
        sentence = f"Before the correction, {' and '.join(figures)}"
        if not (then.by_group and then.gap.low):
            return f"{sentence}."
        lowest = min(then.by_group, key=lambda group: then.by_group[group].estimate)
        where = f" in “{then.category}”" if then.category else ""
        return f"{sentence}, with the group “{lowest}” lowest{where}."

    @property
    def advice(self) -> str | None:
        """What to try after a verdict other than a pass."""
        finding = self.finding
        if finding.verdict == "pass":
            return None
        narrower = (
            finding.verdict == "inconclusive" and self.some_undisclosed and not finding.reason
        )
        more = "If more users stated their group, the range would be narrower." if narrower else ""
        return " ".join(filter(None, [self._on_the_correction, more])) or None

    @property
    def disclosure(self) -> str | None:
        if self.finding.disclosure == "random":
            return "Disclosure looks random: those who stated their group resemble the others."
        if self.finding.disclosure == "self_selected":
            return (
                "Disclosure does not look random: those who stated their group differ from the "
                "others in what is judged. The estimates allow for that, with wider ranges."
            )
        untested = "Whether disclosure is random was not tested."
        return untested if self.some_undisclosed else None

    def _against_limits(self) -> Iterator[str]:
        finding = self.finding
        of_gap, of_ratio = self._verdicts()
        gap = f"The gap is {self.scale.with_span(finding.gap)}"
        if finding.tolerance:
            limit = self.scale.gap(finding.tolerance)
            yield f"{gap}, which {_AGAINST_TOLERANCE[of_gap]} the limit of {limit}."
        if finding.min_ratio and finding.ratio:
            ratio = f"The ratio is {self.ratio_scale.with_span(finding.ratio)}"
            least = self.ratio_scale.number(finding.min_ratio)
            yield f"{ratio}, which {_AGAINST_RATIO[of_ratio]} the minimum of {least}."
        elif finding.min_ratio:
            yield f"{gap}. A mean is negative, so there is no ratio: limit the gap instead."

    def _verdicts(self) -> tuple[Verdict, Verdict]:
        """Of the gap and of the ratio, each on its own."""
        finding = self.finding
        several = finding.reason or (finding.tolerance and finding.min_ratio)
        if finding.verdict == "pass" or not several:
            return finding.verdict, finding.verdict

        return (
            verdict.verdict_of(finding.gap, finding.tolerance or 0),
            verdict.verdict_of_ratio(finding.ratio, finding.min_ratio or 0),
        )

    @property
    def _caveat(self) -> str | None:
        """A finding without its own counts was stored by 0.1.0, which estimated no gap for the
        users who were not inferred."""
        if self.finding.users or not (self.users and self.users.not_inferred):
            return None
        sentence = "The estimate may be too low, as it gives the users who were not inferred no gap"
        if (disclosed := self.finding.gap.disclosed_only) is None:
            return f"{sentence}."
        return f"{sentence}. Among those who disclosed, the gap is {self.scale.gap(disclosed)}."

    @property
    def _on_the_correction(self) -> str | None:
        spec, result = self.spec, self.result
        if self.criterion.only_judged:
            return "It is not corrected, as that could only be done by making some lists worse."
        if not (isinstance(spec, RunSpec) and isinstance(result, RunResult)):
            return None
        if spec.method == "mf":
            return "No correction was applied. The posterior method is the one to try first."
        if not result.validation or (self.finding.reason and self.finding.verdict != "fail"):
            return None
        allowed = f"The correction was allowed to cost {100 * spec.accuracy_budget:g}% of accuracy"
        if needed := self.finding.budget_needed:
            return f"{allowed}. A budget of {100 * needed:g}% met it in trials."
        if result.test.requirements[self.index].verdict == "pass":
            return None
        if spec.fine_tunes or not self.finding.users:  # No larger budget was searched.
            return f"{allowed}. A larger budget may narrow the gap."
        return f"{allowed}, and no larger budget was found that would meet this requirement."
