"""Commands that run or maintain the service itself."""

from pathlib import Path
from typing import Annotated

import typer

from fairrec_app.cli.terminal import note
lazy from fairrec_app import backup as backups
lazy from fairrec_app import launch
lazy from fairrec_app.cli.address import announce
lazy from fairrec_app.settings import settings


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The port to listen on. 0 takes a free one.")
    ] = 8000,
) -> None:
    """Run the API and the console and, with no broker configured, a worker."""
    port = port or launch.free_port()
    with announce(settings().home, host, port):
        launch.serve(host, port)


def worker(
    slots: Annotated[
        int | None,
        typer.Option(min=1, help="How many runs train at once. Default: one for each GPU, or one."),
    ] = None,
    threads: Annotated[
        int | None, typer.Option(min=1, help="Threads for each run. Default: a share of the cores.")
    ] = None,
) -> None:
    """Take jobs from the broker."""
    launch.work(slots, threads)


def migrate() -> None:
    """Bring the database up to date. `serve` and `worker` do so too when they start."""
    launch.prepare()
    note("The database is up to date.")


def backup(folder: Annotated[Path, typer.Argument(file_okay=False)]) -> None:
    """Copy the database and the files into a new folder."""
    backups.backup(folder)
    note(f"Backed up to {folder}.")


def restore(folder: Annotated[Path, typer.Argument(exists=True, file_okay=False)]) -> None:
    """Load a backup into an empty service."""
    backups.restore(folder)
    note(f"Restored from {folder}.")
