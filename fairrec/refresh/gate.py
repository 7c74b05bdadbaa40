"""Whether a refreshed run may replace the live one without a person's approval."""

from dataclasses import dataclass
from itertools import zip_longest
from typing import Literal

from fairrec.results import AgainstLive, RequirementFinding, RunResult

Outcome = Literal["promoted", "not_passed", "weaker_audit", "less_accurate", "alias_moved"]

MARGIN = 0.02
"""The loss of accuracy that is too small to matter. With enough users any loss can be shown, and
without a margin a stale model could stay for good."""
LARGE_LOSS = 0.2
"""With few users even this loss is not certain, so it takes a second sign to keep a run out."""


@dataclass(frozen=True)
class Decision:
    outcome: Outcome
    reason: str
    """It names no group and rounds its figures, because `review` keys read it too."""

    @property
    def promoted(self) -> bool:
        return self.outcome == "promoted"


def decide(live: RunResult, new: RunResult) -> Decision:
    """Promote a run that passes the live run's requirements and is not clearly less accurate.

    Args:
        live: The result of the run that is being served.
        new: The result of the refreshed run, with `against_live` filled in.
    """
    audit = new.decisive
    if audit.verdict is None:
        cause = "The live run states no fairness requirement, so the new run could pass none."
        return Decision("not_passed", f"{cause} Promote a run that has one, or this one by hand.")
    if audit.verdict != "pass":
        unmet = "; ".join(_named(each) for each in audit.requirements if each.verdict != "pass")
        return Decision("not_passed", f"The new run's verdict is `{audit.verdict}` for {unmet}.")
    if weakness := _weakened(live.decisive.requirements, audit.requirements):
        return Decision("weaker_audit", f"The new run passed, but {weakness}")
    if (accuracy := new.against_live) is None:
        return Decision("promoted", "The new run passed. No labelled rows could compare accuracy.")
    figures = _figures(accuracy)
    if accuracy.gain.high < -MARGIN:
        return Decision("less_accurate", f"The new run is clearly less accurate. {figures}")
    seems_broken = accuracy.metric == "ndcg" and accuracy.gain.estimate < -LARGE_LOSS
    if seems_broken and loses_to_popularity(new) and not loses_to_popularity(live):
        cause = "The new run makes worse lists than the most popular items do."
        return Decision("less_accurate", f"{cause} {figures}")
    return Decision("promoted", f"The new run passed, and is not clearly less accurate. {figures}")


def loses_to_popularity(result: RunResult) -> bool:
    ndcg, popular = result.test.ndcg, result.popularity.ndcg
    return ndcg is not None and popular is not None and ndcg < popular


def _weakened(live: list[RequirementFinding], new: list[RequirementFinding]) -> str | None:
    """How the new pass says less than the live run's verdict did, if it does."""
    for before, after in zip_longest(live, new):
        if before is None:
            break
        if after is None or _demand(after) != _demand(before):
            return f"it was not held to the live run's requirement on {_named(before)}."
        if before.by_group.keys() - after.by_group.keys():
            return (
                f"a group that the live run judged is now too small to judge for {_named(after)}."
            )
    return None


def _demand(finding: RequirementFinding) -> tuple[object, ...]:
    return finding.attribute, finding.criterion, finding.tolerance, finding.min_ratio


def _named(finding: RequirementFinding) -> str:
    attribute = finding.attribute
    columns = attribute if isinstance(attribute, str) else " and ".join(attribute)
    return f"`{finding.criterion}` by {columns}"


def _figures(accuracy: AgainstLive) -> str:
    rows = (
        "On the same latest rows"
        if accuracy.rows == "latest"
        else "The latest rows allow no fair comparison. On each run's own test rows"
    )
    gain = accuracy.gain
    return (
        f"{rows}, its {accuracy.metric.upper()} is {accuracy.model:.3g} and the live model's is "
        f"{accuracy.live:.3g}: a change in accuracy of {gain.estimate:+z.0%} "
        f"(95% interval {gain.low:+z.0%} to {gain.high:+z.0%})."
    )
