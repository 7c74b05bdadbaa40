"""`fairrec runs`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from fairrec_app.cli.commands import command
from fairrec_app.cli.jobs import add_report_commands, exit_unless_passed, finish, job_commands
from fairrec_app.cli.options import (
    AuditSettings,
    DatasetId,
    Id,
    Label,
    Output,
    RequirePass,
    TrainingSettings,
    Wait,
    run_settings,
)
from fairrec_app.cli.session import Connected
from fairrec_app.cli.terminal import print_table

runs = job_commands("runs", "Train and audit models.")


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
    run = session.client.runs.create(dataset_id, run_settings(training, settings), name=name)
    run = finish(session, run, f"Training {run.spec.method}", wait or require_pass)
    if require_pass:
        exit_unless_passed(run)


add_report_commands(runs, "runs")


@command(runs)
def predictions(id: Id, session: Connected, output: Output = None) -> None:
    """Save the test rows with their scores: as Parquet if the name ends so, else as CSV."""
    file = output or Path(f"{id}.csv")
    session.saved(session.client.runs.predictions(id, file, _format_of(file)))


@command(runs)
def lists(
    id: Id,
    session: Connected,
    output: Output = None,
    evaluation: Annotated[
        Literal["served", "test", "baseline"],
        typer.Option(help="The lists of the verdict, of the accuracy, or before the correction."),
    ] = "served",
) -> None:
    """Save the lists that were judged: as Parquet if the name ends so, else as CSV."""
    file = output or Path(f"{id}-lists.csv")
    session.saved(session.client.runs.lists(id, file, _format_of(file), evaluation=evaluation))


def _format_of(file: Path) -> Literal["csv", "parquet"]:
    return "parquet" if file.suffix.lower() == ".parquet" else "csv"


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
