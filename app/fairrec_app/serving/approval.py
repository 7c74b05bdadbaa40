"""Which runs an alias may serve, and which only for a recorded reason."""

from collections.abc import Sequence

from fairrec.refresh.gate import loses_to_popularity
from fairrec.results import RunResult
from fairrec.spec import RunSpec
from fairrec_app.problems import Problem
from fairrec_app.serving.targets import reranks
from fairrec_app.store.aliases import Use
from fairrec_app.store.runs import RunJob


def reveals_answers(run: RunJob) -> bool:
    return RunSpec.model_validate(run.spec).reveals_answers


def require_private(run: RunJob) -> None:
    if reveals_answers(run):
        detail = (
            f"{run.id} was trained with the paper's fine-tuning step, so its scores reveal what "
            "each user disclosed. It cannot be promoted, even with a `reason`. Train it again with "
            "`fine_tuning: projected`, the default."
        )
        raise Problem(409, "reveals_answers", detail)


def require_usable(run: RunJob, serves: Sequence[Use]) -> None:
    if (use := reranks(run.spec)) and use not in serves:
        detail = (
            f"{run.id} corrects another system's {use}, so the alias would answer nothing. "
            f"Name {use} in `serves`."
        )
        raise Problem(409, "not_served", detail)


def objection(result: RunResult, serves: Sequence[Use]) -> str | None:
    """Why serving this takes a reason, as the end of a sentence about the run."""
    verdict, covers = result.decisive.verdict, result.decisive.covers
    if verdict != "pass":
        return f"has the verdict `{verdict}`." if verdict else "has had no fairness audit."
    if uncovered := [use for use in serves if use != covers]:
        return (
            f"passed for {covers}, but the audit did not cover its {uncovered[0]}. "
            f"Name only {covers} in `serves`, and the alias will refuse the rest."
        )
    if "lists" in serves and loses_to_popularity(result):
        ndcg, popular = result.test.ndcg, result.popularity.ndcg
        return (
            f"makes worse lists than the most popular items: its NDCG is {ndcg:.4f}, and theirs is "
            f"{popular:.4f}."
        )
    return None
