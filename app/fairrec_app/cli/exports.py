"""`fairrec exports`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from fairrec_app.cli.commands import command
from fairrec_app.cli.jobs import finish, job_commands
from fairrec_app.cli.options import (
    Id,
    ListFilters,
    ListLength,
    Model,
    Output,
    Wait,
)
from fairrec_app.cli.session import Connected
from fairrec_app.cli.terminal import note

exports = job_commands("exports", "Write every user's recommendations to a file.")


@command(exports)
def create(
    model: Model,
    filters: ListFilters,
    session: Connected,
    k: ListLength = 10,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", dir_okay=False, help="Also save the file.")
    ] = None,
    format: Annotated[
        Literal["parquet", "csv"] | None,
        typer.Option(help="Default: csv if the output's name ends in .csv, and otherwise parquet."),
    ] = None,
    wait: Wait = True,
) -> None:
    """Compute every user's top items."""
    session.allow_no_wait(wait)
    format = format or ("csv" if output and output.suffix.lower() == ".csv" else "parquet")
    job = session.client.exports.create(model, k, format=format, **filters)
    finish(session, job, "Exporting", wait or output is not None)
    if output:
        note(f"Saved {session.client.exports.download(job.id, output)}")


@command(exports)
def download(id: Id, session: Connected, output: Output = None) -> None:
    """Save the file."""
    file = output or f"{id}.{session.client.exports.get(id).spec['format']}"
    session.saved(session.client.exports.download(id, file))
