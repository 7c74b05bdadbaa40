"""The full audit of a model's output: its accuracy, and a finding for each requirement."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fairrec.audit import verdict
from fairrec.audit.bias_table import bias_table
from fairrec.audit.comparison import Column, Comparison
from fairrec.audit.findings import Check, Measured
from fairrec.criteria.interface import Statistics, lists_of, scores_of
from fairrec.data.user_means import UserMeans
from fairrec.groups.membership import Membership
from fairrec.models.accuracy import coverage
from fairrec.models.top_k import NO_ITEM
from fairrec.output import Lists, Output
from fairrec.registry import criterion_class
from fairrec.requirements import Target
from fairrec.results import Evaluation, Exposure, GroupFigures, Measure, StratumFigures
from fairrec.spec import Requirement
from fairrec.types import Floats, Mask

_FIELDS = {
    "demographic_parity": "dp",
    "equal_opportunity": "equal_opportunity",
    "exposure": "exposure",
}
"""The criteria that are reported for the first attribute, whether or not they are required."""


class Auditor:
    """Audits the output of a base model, and of models made from it, on the same rows."""

    def __init__(
        self, targets: list[Target], stated: list[Membership], base: Output, users: Mask
    ) -> None:
        truths = [t.group_model.truth(groups) for t, groups in zip(targets, stated, strict=True)]
        self.checks = [Check(*each, base, users) for each in zip(targets, truths, strict=True)]
        self.base, self.notes = base, list[str]()
        """`notes` are those of the output that was audited last."""
        self._truth = truths[0] if truths else None
        self._reported = {
            name: Check(target, self._truth, base, users)
            for name, target in (_beside(targets, base) if targets else {}).items()
        }
        self._comparisons: dict[str, Comparison] = {}
        self._of_base_lists: Measured | None = None

    def __call__(self, output: Output, n_items: int) -> Evaluation:
        evaluation = Evaluation(rmse=output.scores and output.scores.rmse)
        if accuracy := output.accuracy:
            evaluation.ndcg = accuracy.overall(accuracy.ndcg)
            evaluation.recall = accuracy.overall(accuracy.recall)
        if output.lists:
            evaluation.coverage = coverage(output.lists.items, n_items)
            if output is not self.base:
                evaluation.kept = share_kept(output.lists.items, lists_of(self.base).items)
        if not self.checks:
            return evaluation

        # The lists that users would get if they refused come with no labels to judge them by.
        as_served = replace(output, if_refused=None)
        judged = [c.judge(as_served if c.criterion.only_judged else output) for c in self.checks]
        for check, (finding, found) in zip(self.checks, judged, strict=True):
            finding.bias_table = bias_table(check.criterion, output, found.column.estimator)
        evaluation.requirements = [finding for finding, _ in judged]
        evaluation.verdict = verdict.worst(finding.verdict for finding, _ in judged)
        self.notes = [note for _, measured in judged for note in _notes(measured)]
        self._describe_first(evaluation, judged[0][1])

        first = self.checks[0].group_model
        same_groups = {
            check.criterion.spec.criterion: pair
            for check, pair in reversed(list(zip(self.checks, judged, strict=True)))
            if check.group_model is first
        }
        means = None
        for name, field in _FIELDS.items():
            measured = same_groups[name][1] if name in same_groups else self._report(name, output)
            setattr(evaluation, field, measured and measured.gap)
            if field == "dp" and measured:
                means = measured.column.by_group()
                evaluation.impact_ratios = (
                    same_groups[name][0].impact_ratios
                    if name in same_groups
                    else self._reported[name].impact_ratios(output)
                )
        evaluation.by_group = self._by_group(output, means or {}, n_items)
        return evaluation

    def _report(self, name: str, output: Output) -> Measured | None:
        check = self._reported.get(name)
        if check is None or check.criterion.about == "scores" or not self._same_lists(output):
            return check.measure(output) if check else None
        self._of_base_lists = self._of_base_lists or check.measure(self.base)
        return self._of_base_lists

    def _same_lists(self, output: Output) -> bool:
        """A correction of scores changes nobody's list."""
        return output.lists is self.base.lists

    def _describe_first(self, evaluation: Evaluation, measured: Measured) -> None:
        check, finding, column = self.checks[0], evaluation.requirements[0], measured.column
        membership, weight = check.group_model.membership, column.estimator.weight
        evaluation.covers, evaluation.ratio = check.criterion.about, finding.ratio
        evaluation.strata = {
            name: _stratum(column, users & check.users)
            for name, users in membership.strata.items()
            if (users & check.users).any()
        }
        evaluation.assumption = verdict.assumption(membership, finding.disclosure)
        unknown = weight @ (membership.inferred | membership.not_inferred) / weight.sum()
        if unknown and (tolerance := check.criterion.spec.tolerance) and not finding.reason:
            evaluation.bias_to_change_verdict = verdict.margin(finding.gap, tolerance) / unknown

    def _by_group(
        self, output: Output, means: dict[str, Measure], n_items: int
    ) -> dict[str, GroupFigures]:
        check = self.checks[0]
        figures = {"mean_score": means}

        def compare(name: str, value: Callable[[Output], tuple[Floats, Floats]]) -> None:
            def measure(output: Output, _: Output) -> Statistics:
                values, weight = value(output)
                return Statistics(values[:, None], weight)

            if name not in self._comparisons:
                comparison = Comparison(measure, check.group_model, self._truth, self.base)
                self._comparisons[name] = comparison
            plain = Output(output.scores, output.lists, output.accuracy)
            figures[name] = next(self._comparisons[name](plain)[1]).by_group()

        def squared_error(output: Output) -> tuple[Floats, Floats]:
            scores = scores_of(output)
            means = UserMeans(scores.labelled_rows, check.criterion.spec.weighting)
            return means(np.asarray(scores.squared_errors)), means.weight

        if output.scores and output.scores.rmse is not None:
            compare("rmse", squared_error)
            figures["rmse"] = {group: _root(square) for group, square in figures["rmse"].items()}
        if output.accuracy:
            weight = output.accuracy.counts.astype(np.float64)
            for name in ("ndcg", "recall"):
                compare(name, lambda each, name=name: (getattr(each.accuracy, name), weight))  # type: ignore[misc]
        membership = check.group_model.membership
        return {
            group: GroupFigures(
                **{name: found.get(group) for name, found in figures.items()},
                coverage=_coverage(output.lists, membership.group == number, n_items),
            )
            for number, group in enumerate(membership.names)
        }


def share_kept(lists: np.ndarray, before: np.ndarray) -> float:
    """The mean share of each list's items that its earlier version had too."""
    listed = lists != NO_ITEM
    kept = sum((lists == earlier[:, None]) & listed for earlier in before.T)
    return float(np.sum(kept) / max(listed.sum(), 1))


def _beside(targets: list[Target], base: Output) -> dict[str, Target]:
    """The first attribute's targets for the reported criteria that the output allows."""
    first = targets[0]
    required = {t.criterion.spec.criterion for t in targets if t.group_model is first.group_model}
    spec, context = first.criterion.spec, first.criterion.context
    possible = {
        "demographic_parity": base.scores,
        "equal_opportunity": base.scores and base.scores.labelled,
        "exposure": base.lists and context.catalogue.categories is not None,
    }
    return {
        name: Target(
            criterion_class(name)(
                spec.only(Requirement(attribute=spec.attribute, categories=spec.categories)),
                context,
            ),
            first.group_model,
        )
        for name, allowed in possible.items()
        if allowed and name not in required
    }


def _notes(measured: Measured) -> list[str]:
    gap, notes = measured.gap, measured.statistics.notes
    if isinstance(gap, Exposure) and all(
        gap.unmeasured > category.gap.high for category in gap.by_category.values()
    ):
        return [
            *notes,
            "The upper end of the exposure gap's interval comes from a category with no figures, "
            "because that category depends on a few users or is rarely listed. Set `categories` "
            "to choose which ones are judged.",
        ]
    return notes


def _stratum(column: Column, users: Mask) -> StratumFigures | None:
    everyone, refused = column.estimator.weight, column.if_refused
    estimator = column.estimator.among(users)
    if (gap := estimator.difference(column.value, if_refused=refused)) is None:
        return None
    deviation = column.value - everyone @ column.value / everyone.sum()
    by_group = estimator.by_group(deviation, if_refused=refused)
    return StratumFigures(users=users.sum(), gap=gap, deviation=by_group)


def _coverage(lists: Lists | None, users: Mask, n_items: int) -> float | None:
    return coverage(lists.items[users[lists.user]], n_items) if lists else None


def _root(square: Measure) -> Measure:
    figures = square.model_dump(exclude_none=True)
    return Measure(**{name: max(0.0, value) ** 0.5 for name, value in figures.items()})
