"""`fairrec correct` and `fairrec rerank`, for another system's model."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from fairrec.reading.options import FileOptions
from fairrec_app.cli.jobs import exit_unless_passed, finish
from fairrec_app.cli.options import (
    AuditSettings,
    DatasetId,
    Label,
    RequirePass,
    TrainingSettings,
    Wait,
    assign,
)
from fairrec_app.cli.session import Connected, Session
from fairrec_app.cli.terminal import err, note, say
lazy from fairrec.client import ApiError
lazy from fairrec.recommender import Recommender
lazy from fairrec.recommender.rerank_file import Summary, rerank_file

CandidatesFile = Annotated[
    Path,
    typer.Argument(
        metavar="FILE",
        exists=True,
        help="user_id, item_id, then score or rank. Optionally label, and request_id or timestamp.",
    ),
]
Reading = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=VALUE", help="How to read the file, as in rename.p=score."),
]


def correct(
    dataset_id: DatasetId,
    file: CandidatesFile,
    training: TrainingSettings,
    settings: AuditSettings,
    session: Connected,
    read: Reading = None,
    name: Label = None,
    wait: Wait = True,
    require_pass: RequirePass = False,
) -> None:
    """Fit a correction to your own model's candidates, and audit it before and after."""
    options = assign({}, read, "--read")
    session.allow_no_wait(wait)
    with err.status("Uploading"):
        run = session.client.runs.correct_outside(
            dataset_id, file, training | settings, options=options, name=name
        )
    run = finish(session, run, "Correcting", wait or require_pass)
    if require_pass:
        exit_unless_passed(run)


def rerank(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A model's file, a run's id, or an alias.")
    ],
    file: CandidatesFile,
    output: Annotated[
        Path,
        typer.Option(
            "--output",
            "-o",
            dir_okay=False,
            help="The file to write: Parquet if its name ends in .parquet, and otherwise CSV.",
        ),
    ],
    session: Connected,
    k: Annotated[
        int | None,
        typer.Option("-k", min=1, help="How many items of each list to keep. Default: all."),
    ] = None,
    read: Reading = None,
) -> None:
    """Correct a whole file of your own model's candidates, on this machine."""
    options = FileOptions.model_validate(assign({}, read, "--read"))
    if not output.parent.is_dir():
        raise typer.BadParameter(f"There is no folder {output.parent}.", param_hint="--output")
    loaded, unavailable = _load(model, session)
    with err.status("Correcting"):
        summary = rerank_file(loaded, file, output, k, options=options, exclude=unavailable)
    session.show(vars(summary) | {"file": output}, lambda _: _print_summary(summary, output))


def _load(model: str, session: Session) -> tuple[Recommender, list[str]]:
    """The model, and the items that it must leave out if it is an alias."""
    if Path(model).is_file() or Path(model).suffix == ".safetensors":
        return Recommender.load(model), []

    with tempfile.TemporaryDirectory() as folder:
        loaded = Recommender.load(session.client.download_model(model, Path(folder, "model")))
    try:
        return loaded, session.client.aliases.unavailable(model)
    except ApiError as error:
        if error.status != 404:  # which a run's id gets
            raise
    return loaded, []


def _print_summary(summary: Summary, output: Path) -> None:
    note(f"Wrote {summary.rows:,} rows of {summary.lists:,} lists.")
    if summary.unknown_users:
        note(f"{summary.unknown_users:,} lists are of unknown users, and were not corrected.")
    if summary.too_few_candidates:
        note(f"{summary.too_few_candidates:,} lists had too few candidates to choose among.")
    say(output)
