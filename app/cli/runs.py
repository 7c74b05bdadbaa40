"""`fairrec runs`, `fairrec audits` and `fairrec experiments`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from app.cli.jobs import exit_unless_passed, finish, job_commands
from app.cli.options import (
    AuditSettings,
    DatasetId,
    Id,
    Label,
    Output,
    RequirePass,
    TrainingSettings,
    Wait,
    assign,
    parse_value,
    split_assignment,
)
from app.cli.session import Connected
from app.cli.shared import command
from app.cli.terminal import err, print_table

runs = job_commands("runs", "Train and audit models.")
audits = job_commands("audits", "Audit another system's scores or lists.")
experiments = job_commands("experiments", "Compare methods and settings over seeds.")


@command(runs)
def create(
    dataset_id: DatasetId,
    training: TrainingSettings,
    settings: AuditSettings,
    session: Connected,
    name: Label = None,
    wait: Wait = True,
    require_pass: RequirePass = False,
) -> None:
    """Train a model on an uploaded dataset."""
    session.allow_no_wait(wait)
    run = session.client.runs.create(dataset_id, training | settings, name=name)
    run = finish(session, run, f"Training {run.spec.method}", wait or require_pass)
    if require_pass:
        exit_unless_passed(run)


@command(runs)
def report(id: Id, session: Connected, output: Output = None) -> None:
    """Save the report, one HTML page."""
    session.saved(session.client.runs.report(id, output or f"{id}.html"))


@command(runs)
def predictions(id: Id, session: Connected, output: Output = None) -> None:
    """Save the test rows with their scores: as Parquet if the name ends so, else as CSV."""
    file = output or Path(f"{id}.csv")
    format: Literal["csv", "parquet"] = "parquet" if file.suffix == ".parquet" else "csv"
    session.saved(session.client.runs.predictions(id, file, format))


@command(runs)
def model(id: Id, session: Connected, output: Output = None) -> None:
    """Save the model, to score with in Python."""
    session.saved(session.client.download_model(id, output or f"{id}.safetensors"))


@command(runs)
def history(id: Id, session: Connected) -> None:
    """Show the training curve so far."""
    steps = session.client.runs.history(id)
    names = list(dict.fromkeys(name for step in steps for name in step.metrics))
    rows = ([step.stage, step.step, *map(step.metrics.get, names)] for step in steps)
    session.show(steps, lambda _: print_table(["stage", "step", *names], rows))


@command(audits, "create")
def audit(
    dataset_id: DatasetId,
    scores: Annotated[
        Path,
        typer.Argument(exists=True, dir_okay=False, help="user_id, item_id, then score or rank."),
    ],
    settings: AuditSettings,
    session: Connected,
    read: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="How to read the file, as in rename.p=score."),
    ] = None,
    wait: Wait = True,
    require_pass: RequirePass = False,
) -> None:
    """Audit a file of scores or lists for the users of an uploaded dataset."""
    options = assign({}, read, "--read")
    session.allow_no_wait(wait)
    with err.status("Uploading"):
        job = session.client.audits.create(dataset_id, scores, settings, options=options)
    job = finish(session, job, "Auditing", wait or require_pass)
    if require_pass:
        exit_unless_passed(job)


@command(audits, "report")
def audit_report(id: Id, session: Connected, output: Output = None) -> None:
    """Save the report, one HTML page."""
    session.saved(session.client.audits.report(id, output or f"{id}.html"))


@command(experiments, "create")
def experiment(
    dataset_id: DatasetId,
    grid: Annotated[
        list[str],
        typer.Option(
            metavar="NAME=A,B",
            help="Values to try for method, seed, attribute, accuracy_budget, known_ratio, "
            "refuse_ratio or flip_ratio. Repeat it for each.",
        ),
    ],
    training: TrainingSettings,
    settings: AuditSettings,
    session: Connected,
    name: Label = None,
    wait: Wait = True,
) -> None:
    """Train one run for each combination of values, and show means over seeds."""
    axes: dict[str, list[Any]] = {}
    for axis, values in (split_assignment(each, "--grid") for each in grid):
        parse = str if axis == "attribute" else parse_value
        axes.setdefault(axis, []).extend(parse(value.strip()) for value in values.split(","))
    session.allow_no_wait(wait)
    job = session.client.experiments.create(dataset_id, axes, training | settings, name=name)
    finish(session, job, "Training", wait)


@command(experiments)
def results(id: Id, session: Connected, output: Output = None) -> None:
    """Save the rows as CSV."""
    session.saved(session.client.experiments.results(id, output or f"{id}.csv"))


@command(experiments)
def plot(
    id: Id,
    session: Connected,
    output: Output = None,
    metric: Annotated[
        Literal["dp", "equal_opportunity", "exposure", "rmse", "ndcg"] | None,
        typer.Option(help="Default: the gap that the verdicts follow."),
    ] = None,
) -> None:
    """Save a plot as SVG."""
    session.saved(session.client.experiments.plot(id, output or f"{id}.svg", metric))
