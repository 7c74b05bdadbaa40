"""What a reader should know about a run before relying on its figures."""

from fairrec.registry import criterion_class
from fairrec.results import RequirementFinding, RunResult
from fairrec.spec import RunSpec


def run_notes(spec: RunSpec, result: RunResult) -> list[str]:
    notes = []
    if spec.method != "mf":
        unmet = (finding for finding in result.decisive.requirements if finding.verdict != "pass")
        notes += [_unmet(finding, spec, result) for finding in unmet if not finding.reason]
    if result.test.covers == "scores":
        notes.append(
            "The verdict covers scores only. It says nothing of what is in each group's lists: "
            "that takes a run with a requirement on lists, such as exposure."
        )
    ndcg, popular = result.test.ndcg, result.popularity.ndcg
    if ndcg is not None and popular is not None and ndcg < popular:
        advice = " A run for ranking makes better lists." if spec.objective == "rating" else ""
        notes.append(
            "This model's lists are less accurate than a list of the most popular items: "
            f"NDCG@{spec.k} is {ndcg:.3f} against {popular:.3f}.{advice}"
        )
    if result.frontier and not result.chosen["strength"]:
        notes.append(
            "No correction was applied. On validation rows, either the base model already passed, "
            "or no correction within the accuracy budget was fairer."
        )
    if unused := sorted(set(spec.event_weights or ()) - set(result.data.event_kinds)):
        notes.append(
            f"`event_weights` names {', '.join(map(repr, unused))}, but no event is of such a "
            "kind. Check the spelling, unless those events are still to come."
        )
    if spec.reveals_answers:
        notes.append(
            "This model was trained with the paper's exact step, so its scores reveal what users "
            "disclosed. It is for studies, and cannot be promoted."
        )
    return notes


def _unmet(finding: RequirementFinding, spec: RunSpec, result: RunResult) -> str:
    columns = [finding.attribute] if isinstance(finding.attribute, str) else finding.attribute
    start = f"`{finding.criterion}` by {' & '.join(columns)} is not shown to be met"
    if criterion_class(finding.criterion).only_judged:
        return (
            f"{start}. This criterion is never corrected, because that could only be done by "
            "making some lists worse."
        )
    if finding.budget_needed:
        return (
            f"{start} inside the budget of {spec.accuracy_budget:g}. On validation rows, an "
            f"`accuracy_budget` of {finding.budget_needed:g} met it."
        )
    if spec.fine_tunes or not result.validation:
        return f"{start}."
    return f"{start}, and no larger `accuracy_budget` that was tried met it."
