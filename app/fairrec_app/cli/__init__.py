"""The `fairrec` command. Its modules import what is slow only inside the command that needs it."""

import io
import sys
from collections.abc import Callable

import typer

from fairrec_app.cli import (
    aliases,
    audits,
    datasets,
    demo,
    erasures,
    events,
    experiments,
    exports,
    keys,
    monitor,
    outside,
    refreshes,
    reproduce,
    runs,
    scoring,
    service,
    train,
)
from fairrec_app.cli.commands import command
from fairrec_app.cli.failures import report_failure

cli = typer.Typer(
    help="Train and serve recommenders that are fair when few users disclose their group.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
    context_settings={"help_option_names": ["-h", "--help"]},
)
PANELS: dict[str, list[Callable[..., None]]] = {
    "Start here": [demo.demo, train.train, datasets.sample, reproduce.reproduce],
    "Serving": [scoring.recommend, scoring.score, aliases.aliases, exports.exports],
    "Day to day": [events.events, refreshes.refreshes, monitor.monitor],
    "Your own model": [outside.correct, outside.rerank],
    "The service": [
        service.serve,
        service.worker,
        service.migrate,
        service.backup,
        service.restore,
        keys.keys,
    ],
    "Data and models": [
        datasets.datasets,
        runs.runs,
        experiments.experiments,
        audits.audits,
        erasures.erasures,
    ],
}
for panel, entries in PANELS.items():
    for entry in entries:
        if isinstance(entry, typer.Typer):
            cli.add_typer(entry, rich_help_panel=panel)
        else:
            command(cli, rich_help_panel=panel)(entry)


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a title may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        cli(arguments, prog_name="fairrec")
    except Exception as error:
        sys.exit(report_failure(error))
