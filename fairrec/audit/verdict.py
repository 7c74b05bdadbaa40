"""From intervals to a verdict, and what the verdict rests on."""

from collections.abc import Iterable

from fairrec.audit.estimates import Estimator
from fairrec.groups.membership import Membership
from fairrec.results import Evaluation, Interval, Verdict

ROUNDING = 1 + 1e-9
"""A figure that equals its bound must pass, however the sums were rounded."""
USERS_TO_PASS = 30


def verdict_of(gap: Interval | None, tolerance: float) -> Verdict:
    if gap is not None and gap.high <= tolerance * ROUNDING:
        return "pass"
    return "fail" if gap is not None and gap.low > tolerance * ROUNDING else "inconclusive"


def verdict_of_ratio(ratio: Interval | None, min_ratio: float) -> Verdict:
    if ratio is not None and ratio.low * ROUNDING >= min_ratio:
        return "pass"
    return "fail" if ratio is not None and ratio.high * ROUNDING < min_ratio else "inconclusive"


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=["pass", "inconclusive", "fail"].index)


def withhold_pass(evaluation: Evaluation, reason: str) -> None:
    """For an audit of something other than what is served."""
    for finding in evaluation.requirements:
        if finding.verdict == "pass":
            finding.verdict, finding.reason = "inconclusive", reason
    if evaluation.verdict == "pass":
        evaluation.verdict = "inconclusive"


def too_few_to_pass(estimator: Estimator) -> bool:
    """Whether too few users were judged. The intervals cover only those users, and a handful
    cannot represent the rest."""
    probability = estimator.beliefs[0].probability
    judged, everyone = (estimator.weight > 0) @ probability, probability.sum(axis=0)
    thin = judged * ROUNDING < (everyone / 2).clip(max=USERS_TO_PASS)
    return bool(judged.sum() * ROUNDING < USERS_TO_PASS or thin.any())


def margin(gap: Interval, tolerance: float) -> float:
    """How far the whole interval would have to move for another verdict."""
    match verdict_of(gap, tolerance):
        case "pass":
            return max(0.0, tolerance - gap.high)
        case "fail":
            return gap.low - tolerance
    reach = gap.high - gap.estimate
    to_fail = tolerance - (gap.low or min(0.0, gap.estimate - reach))
    return min(to_fail, gap.high - tolerance) if reach <= tolerance else to_fail


def assumption(membership: Membership, disclosure: str | None) -> str:
    if not (membership.inferred | membership.not_inferred).any():
        return "Every user's group is known, so the gap on the judged rows is exact."
    sentences = [
        "The intervals cover the uncertainty about undisclosed users' groups, on the judged rows."
    ]
    if disclosure == "self_selected":
        sentences.append(
            "Disclosure does not look random: users who disclosed differ from the others in what "
            "is judged. The estimate allows for that. It assumes that, within a group and at a "
            "given result and activity, disclosing does not also depend on a user's tastes."
        )
    elif membership.inferred.any():
        tested = "Disclosure looks random, so they" if disclosure else "They"
        sentences.append(
            f"{tested} assume that among users with similar histories and results, those who did "
            "not disclose fall into the groups as those who did."
        )
    if membership.not_inferred.any():
        sentences.append(
            "Users whose group is not inferred are assumed to have the disclosed users' mix of "
            "groups and about their gap. The data cannot check that."
        )
    return " ".join(sentences)
