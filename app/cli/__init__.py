"""The `fairrec` command. Its modules import what is slow only inside the command that needs it."""

import sys

import typer

from app.cli import reproduce, service
from app.cli.terminal import ExitCode, note
from fairrec.errors import FairrecError

cli = typer.Typer(
    help="Train and serve recommenders that are fair when few users disclose their group.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
    context_settings={"help_option_names": ["-h", "--help"]},
)
cli.command(rich_help_panel="Service")(service.serve)
cli.command(rich_help_panel="Service")(service.worker)
cli.command(rich_help_panel="Start here")(reproduce.reproduce)


def main() -> None:
    try:
        cli(prog_name="fairrec")
    except FairrecError as error:
        note(f"Error: {error.detail}", "red")
        sys.exit(ExitCode.REFUSED)
