"""The service's answers, laid out for people."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from rich.text import Text

from fairrec.client.models import (
    Audit,
    Dataset,
    Erasure,
    Experiment,
    Export,
    Job,
    Recommendations,
    Refresh,
    Run,
)
from fairrec.downloads import write_tables
from fairrec.errors import FairrecError
from fairrec.experiments.rows import label
from fairrec.registry import criterion_class
from fairrec.report import wording
from fairrec.report.bias_table import flat_bias_table
from fairrec.report.numbers import ACCURACY, Scale
from fairrec.report.statements import Statement, baseline_of, statements
from fairrec.results import AuditResult, Evaluation, Interval, RunResult
from fairrec.spec import AuditSpec
from fairrec_app.cli.terminal import print_fields, print_table, say, status, text


def moment(time: datetime | None) -> str | None:
    return f"{time.astimezone():%Y-%m-%d %H:%M}" if time else None


def interval(figure: Interval, digits: int = 4) -> str:
    return f"{figure.estimate:.{digits}f} ({figure.low:.{digits}f} to {figure.high:.{digits}f})"


def print_jobs(jobs: Sequence[Job]) -> None:
    if not jobs:
        say("None yet.")
        return
    rows = [{"Id": job.id, "State": _state(job), **_summary(job), "Age": _age(job)} for job in jobs]
    columns = [name for name in rows[0] if any(row[name] is not None for row in rows)]
    print_table(columns, ([row[name] for name in columns] for row in rows))


def print_job(job: Job) -> None:
    print_fields(
        {"Id": job.id, "State": _state(job), **_summary(job)}
        | {"Dataset": getattr(job, "dataset_id", None), "Created": moment(job.created_at)}
        | {"Waiting for": job.waiting_for, "Error": job.error and job.error.detail}
    )
    match job:
        case Dataset():
            _print_profile(job)
        case Run() | Audit() if job.result:
            print_findings(job.spec, job.result)
        case Experiment():
            _print_rows(job)
        case Refresh() if job.result:
            say()
            say(job.result.reason)
        case Erasure() if job.state == "succeeded":
            say()
            print_fields(
                {
                    name.replace("_", " ").capitalize(): (
                        ", ".join(map(str, value)) or "none" if isinstance(value, list) else value
                    )
                    for name, value in job.receipt.items()
                }
            )


def print_findings(spec: AuditSpec, result: AuditResult) -> None:
    say()
    _say_verdict(result.decisive.verdict, wording.headline(spec, result))
    say(f"Tested: {wording.tested(spec, result)}")
    for sentence in wording.judged_rows(spec, result):
        say(f"  {sentence}")
    for statement in statements(spec, result):
        _print_statement(statement)

    before = baseline_of(spec, result)
    models = {"Base model": before, "This model": result.test} if before else {"": result.test}
    figures = [_other_figures(spec, result, evaluation) for evaluation in models.values()]
    if names := list(figures[-1]):
        columns = list(models)
        if isinstance(result, RunResult) and (popular := result.popularity.ndcg) is not None:
            columns.append("Most popular items")
            figures.append({wording.metric_name("ndcg", spec, result): ACCURACY.number(popular)})
        say()
        print_table(
            ["On test rows" if isinstance(result, RunResult) else "Other figures", *columns],
            ([name, *(each.get(name) for each in figures)] for name in names),
        )
    for remark in wording.remarks(result):
        say()
        say(remark, "dim")


def _say_verdict(verdict: str | None, words: str) -> None:
    say(Text.assemble(status(verdict) if verdict else text("no verdict"), ": ", text(words)))


def _print_statement(statement: Statement) -> None:
    finding, users = statement.finding, statement.users
    true = finding.gap.true if statement.is_estimate else None
    say()
    _say_verdict(finding.verdict, statement.title)
    for sentence in (
        statement.worst_off,
        statement.judgement,
        true is not None and f"From the true groups, the gap is {statement.scale.gap(true)}.",
        statement.before,
        statement.impact,
        statement.advice,
        users and f"Users: {wording.consent(users)}.",
        statement.disclosure,
    ):
        if sentence:
            say(f"  {sentence}")
    if (table := finding.bias_table) and table.by_group:
        print_table(
            ["Group", "Users", "Scores", "Selected", "Rate", "Impact ratio", "Estimate for all"],
            (
                [
                    *(group, row.users, row.rows, row.selected, row.rate, row.impact_ratio),
                    row.estimated_rate and interval(row.estimated_rate),
                ]
                for group, row in table.by_group.items()
            ),
            title=f"Scores above {table.cut:g} among users who disclosed "
            f"({table.unknown_users:,} unknown, {table.withheld_users:,} withheld)",
        )


def save_bias_table(job: Run | Audit, file: Path | None) -> Path:
    if not job.result:
        raise FairrecError("not_ready", f"{job.id} has no result, as its state is `{job.state}`.")
    table, file = flat_bias_table(job.spec, job.result), file or Path(f"{job.id}-bias-table.csv")
    if not table.num_rows:
        raise FairrecError(
            "no_bias_table",
            f"{job.id} has no bias-audit table. It takes a requirement with the criterion "
            "selection_rate, and more than a few users on each side of the cut.",
        )
    with file.open("wb") as sink:
        write_tables([table], table.schema, sink, "csv")
    return file


def print_knowledge(result: AuditResult) -> None:
    """Whose group is known, and how well the others' can be inferred."""
    fields: dict[str, object] = {"Users": result.users and wording.consent(result.users)}
    if quality := result.reconstruction:
        fields["Inference"] = f"AUC {quality.auc:.2f}; rho is the share of a group that it misses"
        fields |= {f"rho, {group}": interval(rho, 2) for group, rho in quality.rho.items()}
    print_fields(fields)


def print_recommendations(lists: Sequence[Recommendations]) -> None:
    for each in lists:
        titled = any(item.title for item in each.items)
        print_table(
            ["Rank", "Item", "Score", *["Title"] * titled],
            (
                [rank, item.item_id, item.score, *[item.title] * titled]
                for rank, item in enumerate(each.items, 1)
            ),
            title=f"For {each.user_id}"
            + (f" (fallback: {each.fallback})" if each.fallback else ""),
        )


def _state(job: Job) -> Text:
    return status(job.state) + (f" {job.progress:.0%}" if job.state == "running" else "")


def _age(job: Job) -> str:
    seconds = max((datetime.now(UTC) - job.created_at).total_seconds(), 0)
    units = (("d", 86_400), ("h", 3600), ("m", 60))
    unit, size = next(((unit, size) for unit, size in units if seconds >= size), ("s", 1))
    return f"{seconds // size:.0f}{unit}"


def _summary(job: Job) -> dict[str, object]:
    match job:
        case Dataset():
            counts = ("interactions", "users", "items")
            sizes = {name.capitalize(): getattr(job.profile, name, None) for name in counts}
            return {"Name": job.name, "Version": job.version, **sizes}
        case Run() | Audit():
            verdict = job.result and job.result.decisive.verdict
            return (
                {"Name": job.name, "Method": job.spec.method} if isinstance(job, Run) else {}
            ) | {
                "Attribute": wording.attribute_name(job.spec) or None,
                "Verdict": verdict and status(verdict),
            }
        case Experiment():
            succeeded = sum(cell.state == "succeeded" for cell in job.cells)
            return {"Name": job.name, "Runs": f"{succeeded} of {len(job.cells)} succeeded"}
        case Refresh():
            outcome = job.result and job.result.outcome
            return {"Alias": job.alias, "Run": job.run_id, "Outcome": outcome}
        case Erasure():
            return {"What": job.what}
        case Export():
            return {"Run": job.run_id, "Rows": job.result and job.result["rows"]}
    return {}


def _other_figures(spec: AuditSpec, result: AuditResult, model: Evaluation) -> dict[str, object]:
    figures: dict[str, object] = {}
    for metric in ("rmse", "ndcg"):
        if (value := getattr(model, metric)) is not None:
            figures[wording.metric_name(metric, spec, result)] = ACCURACY.number(value)
    if model.kept is not None and model.covers == "lists":
        figures["Kept of each list"] = f"{model.kept:.1%}"
    for name, gap in wording.unjudged_gaps(model).items():
        criterion = criterion_class(name)
        scale = Scale.around(gap.high, is_share=criterion.is_share)
        figures[f"{criterion.title} gap, not judged"] = scale.with_span(gap)
    return figures


def _print_profile(dataset: Dataset) -> None:
    if not (profile := dataset.profile):
        return
    if profile.attributes:
        say()
        print_table(
            ["Attribute", "Disclosed", "Groups"],
            (
                [
                    name,
                    f"{each.disclosed_share:.0%}",
                    ", ".join(f"{group} {users:,}" for group, users in each.groups.items())
                    if 0 < len(each.groups) == each.distinct <= 8
                    else f"{each.distinct:,} values",
                ]
                for name, each in profile.attributes.items()
            ),
        )
    events = ", ".join(f"{kind} {count:,}" for kind, count in profile.events.items())
    if events or profile.item_values:
        say()
        columns = ", ".join(profile.item_values)
        print_fields({"Events": events or None, "Numeric item columns": columns or None})
    print_reading_notes(dataset)


def print_reading_notes(dataset: Dataset) -> None:
    """What of the files did not go in as it stood."""
    for part, file in dataset.profile.files.items() if dataset.profile else ():
        remarks = [f"column {name} ignored: {why}" for name, why in file.ignored_columns.items()]
        if file.merged_rows:
            remarks.append(f"{file.merged_rows:,} repeated rows merged")
        if file.unrated_rows:
            remarks.append(f"{file.unrated_rows:,} rows without a rating left out")
        if file.backdated_rows:
            remarks.append(
                f"{file.backdated_rows:,} rows are no later than the earlier events, and count "
                "twice if they were sent before"
            )
        if file.erased_rows:
            remarks.append(f"{file.erased_rows:,} rows of erased users left out")
        for remark in remarks:
            say(f"In {part}: {remark}", "yellow")


def _print_rows(experiment: Experiment) -> None:
    if result := experiment.result:
        axes = ["method", *(axis for axis in result.varied if axis != "method")]
        metrics = [m for m in result.metrics if m in (result.main_metric, "rmse", "ndcg")]
        say()
        print_table(
            [*axes, "seeds", *metrics, "gap is", "passed"],
            (
                [
                    *(label(getattr(row, axis)) for axis in axes),
                    row.seeds,
                    *map(row.spread, metrics),
                    row.gap_source,
                    row.verdicts.get("pass", 0),
                ]
                for row in result.rows
            ),
        )
        if experiment.spec.base.requirements:
            say(wording.GRID_OF_REQUIREMENTS, "dim")
    for cell in experiment.cells:
        if cell.error:
            say(f"{cell.run_id} failed: {cell.error.detail}", "red")
