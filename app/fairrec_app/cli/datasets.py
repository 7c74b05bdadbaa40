"""`fairrec datasets` and `fairrec sample`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from fairrec.reading.options import FileOptions
from fairrec_app.cli.commands import command
from fairrec_app.cli.jobs import finish, job_commands
from fairrec_app.cli.options import DatasetId, Files, Label, Wait
from fairrec_app.cli.session import Connected
from fairrec_app.cli.terminal import err, print_table, say
lazy from fairrec.data.job_board import JobBoard
lazy from fairrec.data.sample import write_sample
lazy from fairrec.reading.preview import preview_file

datasets = job_commands("datasets", "Upload interactions, users and items.")

_INTERACTIONS = typer.Argument(
    exists=True, help="user_id, item_id, optionally event, rating and timestamp."
)
Interactions = Annotated[Path, _INTERACTIONS]


@command(datasets)
def create(
    interactions: Interactions,
    files: Files,
    session: Connected,
    name: Label = None,
    wait: Wait = True,
) -> None:
    """Upload files, and show how they were read."""
    session.allow_no_wait(wait)
    with err.status("Uploading"):
        dataset = session.client.datasets.create(interactions, name=name, **files)
    finish(session, dataset, "Reading", wait)


@command(datasets)
def append(
    dataset_id: DatasetId,
    files: Files,
    session: Connected,
    interactions: Annotated[Path | None, _INTERACTIONS] = None,
    name: Label = None,
    wait: Wait = True,
) -> None:
    """Add rows to the latest version, or update its users and items. That makes a new version.

    What was posted since joins it too.
    """
    session.allow_no_wait(wait)
    with err.status("Uploading"):
        dataset = session.client.datasets.append(dataset_id, interactions, name=name, **files)
    finish(session, dataset, "Reading", wait)


@command(datasets)
def preview(
    file: Annotated[Path, typer.Argument(exists=True)],
    part: Annotated[
        Literal["interactions", "users", "items", "scores"],
        typer.Option(help="What the file should hold."),
    ] = "interactions",
    options: Annotated[str, typer.Option(help="That one file's options, as JSON.")] = "{}",
) -> None:
    """Show how a file's columns would be read. Nothing is uploaded."""
    columns = preview_file(file, part, FileOptions.model_validate_json(options)).columns
    print_table(
        ["column", "read as", "first values"],
        (
            [each.name or place, each.role or "-", ", ".join(each.values)]
            for place, each in enumerate(columns, 1)
        ),
    )


def sample(
    folder: Annotated[Path, typer.Argument(file_okay=False)] = Path("sample"),
    seed: Annotated[int, typer.Option(min=0)] = 0,
    disclosed: Annotated[
        float, typer.Option(min=0, max=1, help="The share of users who give their attributes.")
    ] = 0.4,
    ratings: Annotated[
        bool,
        typer.Option("--ratings", help="Write ratings from 1 to 5, for the rating methods."),
    ] = False,
) -> None:
    """Write a generated job board with a planted bias, as three CSV files."""
    for part in ("interactions", "users", "items"):
        if (file := folder / f"{part}.csv").exists():
            raise typer.BadParameter(f"{file} exists already. Name another folder.")
    if ratings:
        files = write_sample(folder, seed, disclosed=disclosed)
    else:
        files = JobBoard(seed=seed, disclosed=disclosed).write(folder)
    for file in files.values():
        say(file)
