"""A whole run or audit in plain words, shared by the report, the console and the command line."""

import json
from collections import Counter
from typing import Literal

from fairrec import registry
from fairrec.registry import criterion_class
from fairrec.report.statements import baseline_of, columns_name, is_left_uncorrected, statements
from fairrec.results import Accuracy, AuditResult, Evaluation, Gap, Measure, RunResult, UserCounts
from fairrec.spec import OUTSIDE, AuditSpec, Criterion, Method, RunSpec

VERDICTS = {"pass": "Pass", "fail": "Fail", "inconclusive": "Inconclusive", None: "No verdict"}
CRITERIA = {name: criterion_class(name).title for name in registry.CRITERIA}
METHODS: dict[Method, str] = {
    "posterior": "narrows the gap expected under what is known of the groups",
    "drfo": "narrows the worst gap that wrongly inferred groups could hide",
    "flrsa": "takes inferred groups as true",
    "cgl": "takes confidently inferred groups as true",
    "regk": "learns from the users who disclosed, and no others",
    "oracle": "uses everyone's true group, for studies",
    "mf": "is the base model, with no correction",
}
GRID_OF_REQUIREMENTS = (
    "Gaps are between the groups of the first requirement's attribute. A run passes only if it "
    "meets every requirement, and its own page has the finding for each."
)
STRATA = {"disclosed": "Disclosed", "inferred": "Inferred", "not_inferred": "Not inferred"}


def attribute_name(spec: AuditSpec) -> str:
    """Every attribute that a requirement names."""
    return ", ".join(dict.fromkeys(columns_name(each.columns) for each in spec.asked))


def settings_text(spec: AuditSpec) -> str:
    """JSON that wraps as a paragraph, and can be sent again as it is."""
    return json.dumps(spec.model_dump(exclude_none=True), ensure_ascii=False)


def is_outside(spec: AuditSpec) -> bool:
    return not isinstance(spec, RunSpec) or spec.model.kind == OUTSIDE


def gaps_of(evaluation: Evaluation) -> dict[Criterion, Gap]:
    """The gaps that are measured for the first attribute, whether or not they are required."""
    found: dict[Criterion, Gap | None] = {
        "demographic_parity": evaluation.dp,
        "equal_opportunity": evaluation.equal_opportunity,
        "exposure": evaluation.exposure,
    }
    return {criterion: gap for criterion, gap in found.items() if gap}


def unjudged_gaps(evaluation: Evaluation) -> dict[Criterion, Gap]:
    """Those of `gaps_of` that no requirement covers."""
    findings = evaluation.requirements
    judged = {each.criterion for each in findings if each.attribute == findings[0].attribute}
    return {name: gap for name, gap in gaps_of(evaluation).items() if name not in judged}


def gaps_by_stratum(evaluation: Evaluation) -> dict[str, Measure]:
    """The first requirement's gap among all users, then in each stratum that has an estimate."""
    first = evaluation.requirements[0]
    strata = {
        STRATA[name]: found.gap
        for name, found in evaluation.strata.items()
        if found and (first.users or name != "not_inferred")  # 0.1.0 stored a zero for them
    }
    return {"All users": first.gap, **(strata if len(evaluation.strata) > 1 else {})}


def main_metric(result: AuditResult) -> Literal["rmse", "ndcg"]:
    if isinstance(result, RunResult) and result.validation:
        return result.validation.metric
    return "ndcg" if result.test.rmse is None else "rmse"


def metric_name(metric: str, spec: AuditSpec, result: AuditResult) -> str:
    k = result.data.list_length or spec.k
    names = {"rmse": "RMSE", "ndcg": f"NDCG@{k}", "recall": f"Recall@{k}"}
    return names.get(metric, "Catalogue coverage")


def change(after: Accuracy, before: Accuracy, metric: str) -> str | None:
    """How much better or worse a model is than another by one metric."""
    now, then = getattr(after, metric), getattr(before, metric)
    if now is None or not then:
        return None
    if now == then:
        return "unchanged"
    size = f"{abs(now / then - 1):.2%}"
    direction = "worse" if (now > then) == (metric == "rmse") else "better"
    return f"{'under 0.01%' if size == '0.00%' else size} {direction}"


def headline(spec: AuditSpec, result: AuditResult) -> str:
    """The verdict in plain words. With `refit`, it is about the model that is served."""
    counts = Counter(finding.verdict for finding in result.decisive.requirements)
    if not spec.asked:
        return "No attribute was named, so accuracy was measured and fairness was not."
    if not result.decisive.verdict or not counts:
        return f"The gap between the groups by {attribute_name(spec)} could not be measured."
    if result.decisive.verdict == "inconclusive" and counts["pass"] == counts.total():
        return "The requirements that could be measured are met, but others could not be measured."
    model = "the model" if result.decisive is result.test else "the served model"
    model = "what was served" if result.data.live else model
    subject = model.capitalize()
    if counts.total() == 1:
        requirement = f"the fairness requirement for {attribute_name(spec)}"
        return {
            "pass": f"{subject} meets {requirement}.",
            "fail": f"{subject} does not meet {requirement}.",
            "inconclusive": f"The data cannot tell whether {model} meets {requirement}.",
        }[result.decisive.verdict]
    if counts["pass"] == counts.total():
        return f"{subject} meets each of the {counts.total()} fairness requirements."
    of_all = f"of the {counts.total()} fairness requirements"
    unclear = f" For {counts['inconclusive']}, the data cannot tell." * bool(counts["inconclusive"])
    if counts["pass"]:
        failed = f" It fails {counts['fail']}." * bool(counts["fail"])
        return f"{subject} meets {counts['pass']} {of_all}.{failed}{unclear}"
    if counts["fail"]:
        return f"{subject} fails {counts['fail'] if unclear else 'each'} {of_all}.{unclear}"
    return f"The data cannot tell whether {model} meets any {of_all}."


def tested(spec: AuditSpec, result: AuditResult) -> str:
    """Which model was judged, and on what."""
    data = result.data
    size = f"{data.interactions:,} rows about {data.users:,} users and {data.items:,} items"
    k = data.list_length or spec.k
    subjects = dict.fromkeys(each.criterion.about for each in statements(spec, result))
    what = " and ".join(subjects).replace("lists", f"top {k} lists") or "accuracy"
    lists = f", in {data.lists:,} lists" if data.lists else ""
    if data.live and not subjects:
        return "Nothing that the alias served in this period could be judged."
    if data.live:
        return f"The {what} that the alias served in this period: {size}{lists}."
    if not is_outside(spec):
        size = size.replace("rows", "user-item pairs") if data.events_ignored else size
        return f"The {what} of a model that fairrec trained on a dataset with {size}."
    if not data.dataset_fingerprint:  # 0.1.0 kept the dataset's figures, and not the file's.
        output = result.decisive.covers or "output"
        return f"The {output} of another system's model, for a dataset with {size}."
    return f"The {what} of another system's model, from a file with {size}{lists}."


def terms(spec: AuditSpec, result: AuditResult) -> dict[str, str]:
    """The meaning of each term that the report's first section uses."""
    subjects = {each.criterion.about for each in statements(spec, result)}
    k = result.data.list_length or spec.k
    found = {"item": "something that can be recommended, such as a job or a film"}
    if "scores" in subjects:
        found["score"] = "the model's number for how well an item suits a user"
    if "lists" in subjects:
        found[f"top {k} list"] = f"the {k} items that are recommended to one user"
    found["row"] = "one record about a user and an item"
    if rows := judged_rows(spec, result):
        if any("events" in sentence for sentence in rows):
            found["event"] = "something that a user did, and its weight is how much that counts"
        found["test row"] = "a row that was held back to see how well the model predicts it"
    if result.decisive is not result.test:
        found["served model"] = "the final model, which is trained on all rows and put to use"
    return found


def judged_rows(spec: AuditSpec, result: AuditResult) -> list[str]:
    """Which events a trained model learned from, and which rows and items its figures are about."""
    data = result.data
    if not isinstance(spec, RunSpec) or data.test_rows is None:
        return []
    sentences = []
    if data.event_kinds and (weights := spec.event_weights):
        kinds = sorted(data.event_kinds, key=lambda kind: weights[kind])
        each = ", ".join(f"{kind} {weights[kind]:g}" for kind in kinds)
        sentences.append(f"It learned from {data.events:,} events, with these weights: {each}.")
    if data.events_ignored:
        sentences.append(f"It left out {data.events_ignored:,} events that show no interest.")
    if data.events_before_window:
        sentences.append(
            f"It did not learn from the {data.events_before_window:,} events from before the last "
            f"{spec.window_days:g} days."
        )
    held_out = "drawn at random from each user's rows"
    if data.test_from and data.until:
        held_out = f"those from {data.test_from:%Y-%m-%d} to {data.until:%Y-%m-%d}"
    elif spec.split.by == "time":
        held_out = "each user's latest"
    users = f" of {data.test_users:,} users" if spec.objective == "ranking" else ""
    sentences.append(
        f"Accuracy was measured on {data.test_rows:,} test rows{users}, which are {held_out}."
    )
    if data.sampled_users:
        sentences.append(
            f"The figures from before the last training are of {data.sampled_users:,} users, drawn "
            "at random. The verdict is about all users."
        )
    if spec.objective == "ranking":
        have = "may hold" if spec.repeats else "leave out"
        sentences.append(f"Lists {have} the items that a user has already had.")
    if data.available_at:
        sentences.append(
            f"They were judged on the {data.items_available:,} items that were available on "
            f"{data.available_at:%Y-%m-%d}."
        )
    if data.items_without_rows:
        sentences.append(
            f"Of the {data.items:,} items, {data.items_without_rows:,} have no rows yet."
        )
    return sentences


def total(users: UserCounts) -> int:
    return users.disclosed + users.inferred + users.not_inferred + users.left_out


def consent(users: UserCounts) -> str:
    """Who stated their group, and on what ground the others' was estimated."""
    parts = [f"{users.disclosed:,} disclosed"]
    if users.consent_assumed is None:
        parts.append(f"{users.inferred:,} inferred with stated or assumed consent")
    else:
        stated = max(users.inferred - users.consent_assumed, 0)  # both may have been rounded
        parts.append(f"{stated:,} inferred with stated consent")
        parts.append(f"{users.consent_assumed:,} inferred with assumed consent")
    parts.append(f"{users.not_inferred:,} not inferred")
    parts += [f"{users.left_out:,} left out in rare groups"] * bool(users.left_out)
    return ", ".join(parts)


def what_changed(spec: AuditSpec, result: AuditResult) -> str:
    baseline, test = baseline_of(spec, result), result.test
    if not (baseline and isinstance(result, RunResult)):
        return "Nothing. The model was measured as it is, and no correction was applied."
    if is_left_uncorrected(result):
        if result.decisive.verdict == "pass":
            return "Nothing. The model passes as it is, and no correction was applied."
        if any(finding.budget_needed for finding in result.decisive.requirements):
            return "Nothing. The corrections that helped would cost more accuracy than was allowed."
        return "Nothing. In trials the model already passed, or no affordable correction helped."
    sentences = [f"fairrec corrected the model's {test.covers} to bring the groups closer."]
    if cost := change(test, baseline, main_metric(result)):
        sentences.append(f"Its accuracy, measured on rows that it did not learn from, is {cost}.")
    else:
        sentences.append("The cost in accuracy is not known, as nothing says what users liked.")
    if result.decisive.kept is not None and test.covers == "lists":
        sentences.append(f"On average, {result.decisive.kept:.0%} of each list stayed the same.")
    if result.served:
        sentences.append("It was then trained again on all rows, and that served model is judged.")
    return " ".join(sentences)


def not_covered(spec: AuditSpec, result: AuditResult) -> list[str]:
    """What a reader might wrongly take the verdict to speak of."""
    found = statements(spec, result)
    subjects = {each.criterion.about for each in found}
    lines = []
    if "lists" in subjects:
        later = "" if result.data.live else ", and lists that are filtered or re-ranked later"
        lines.append(f"Lists of another length{later}.")
    else:
        lines.append("What is in anyone's list: equal scores can go with very different lists.")
    if "scores" not in subjects:
        lines.append("Whether some groups get higher scores than others.")
    for each in found:
        lines.append(each.criterion.leaves_out.format(k=each.spec.k, column=each.spec.column))
        if each.spec.categories:
            lines.append("Categories that the settings do not name.")
        if each.users and each.users.left_out:
            lines.append(
                f"{each.users.left_out:,} users whose group by {each.attribute} is too rare to "
                "compare."
            )
    if "lists" in subjects and result.data.available_at:
        lines.append("Lists on a later day, when items have expired and new ones have arrived.")
    if "lists" in subjects and (result.data.events_ignored or result.data.events_before_window):
        lines.append("The lists of users who have no event that counts.")
    if "scores" in subjects and result.decisive is not result.test:
        lines.append("Rows that the served model has not seen, as it was trained on all of them.")
    if result.data.live:
        lines.append("Other attributes, and single users.")
    else:
        lines.append("Other attributes, single users, new users and data that arrives later.")
    lines.append("Whether any law is complied with.")
    return list(filter(None, dict.fromkeys(lines)))


def remarks(result: AuditResult) -> list[str]:
    """The notes, less those on an unmet requirement, which its statement already gives."""
    repeated = tuple(f"`{finding.criterion}` by " for finding in result.decisive.requirements)
    return [note for note in result.notes if not note.startswith(repeated)]
