"""`fairrec train`: from files to a report."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from fairrec.errors import FairrecError
from fairrec.spec import RunSpec
from fairrec_app.cli.datasets import Interactions
from fairrec_app.cli.jobs import exit_unless_passed
from fairrec_app.cli.options import (
    AuditSettings,
    Files,
    Label,
    RequirePass,
    TrainingSettings,
    run_settings,
)
from fairrec_app.cli.session import Connected, Session
from fairrec_app.cli.terminal import err, print_json, say, suggest
lazy from fairrec.client.models import Run
lazy from fairrec_app.cli.views import print_findings, print_reading_notes

CONSENT_QUESTION = (
    "Some users neither disclosed the attribute nor said whether it may be inferred.\n"
    "Inference stays in memory, and gives a fairer model. A user's own refusal always holds.\n"
    "May fairrec infer these users' groups?"
)


def train(
    interactions: Interactions,
    files: Files,
    training: TrainingSettings,
    settings: AuditSettings,
    session: Connected,
    report: Annotated[
        Path | None,
        typer.Option(dir_okay=False, help="Where the report goes. Default: the run's id, .html."),
    ] = None,
    name: Label = None,
    require_pass: RequirePass = False,
) -> None:
    """Upload files, train a fair model, and save its report.

    Events such as views and purchases give lists, and ratings give scores. To try it, write a
    generated job board with `fairrec sample .` and run:

    fairrec train interactions.csv --users users.csv --items items.csv --attribute gender
    --assume-consent --accuracy-budget 0.05

    With no service running, one is started for the length of the command.
    """
    # What can be refused without the data is refused before the upload.
    spec = run_settings(training, settings)
    RunSpec.model_validate(spec)
    if report and not report.parent.is_dir():
        raise typer.BadParameter(f"There is no folder {report.parent}.", param_hint="--report")

    client = session.client
    with err.status("Uploading"):
        dataset = client.datasets.create(interactions, name=name, **files)
    try:
        dataset = session.follow(dataset, "Reading")
        run = _start(session, dataset.id, spec | {"name": name})
    except FairrecError, typer.Abort:
        client.datasets.delete(dataset.id)  # or each corrected command would leave another copy
        raise
    run = session.follow(run, f"Training {run.spec.method}")
    file = client.runs.report(run.id, report or f"{run.id}.html")

    if session.as_json:
        print_json(dict(run) | {"report": file})
    elif run.result:
        print_reading_notes(dataset)
        print_findings(run.spec, run.result)
        say()
        say(f"The report is in {file}. Next:", "bold")
        serves = f" --serves {covers}" if (covers := run.result.decisive.covers) else ""
        suggest(
            {
                f"recommend {run.id} USER_ID": "a user's list",
                f"runs lists {run.id}": "every list that was judged",
                f"aliases promote live {run.id}{serves}": "serve it",
            }
        )
    if require_pass:
        exit_unless_passed(run)


def _start(session: Session, dataset_id: str, spec: dict[str, Any]) -> Run:
    try:
        return session.client.runs.create(dataset_id, spec)
    except FairrecError as error:
        if error.code != "consent_required" or not sys.stdin.isatty():
            raise
    consent = typer.confirm(CONSENT_QUESTION, default=None, err=True)
    return session.client.runs.create(dataset_id, spec, assume_consent=consent)
