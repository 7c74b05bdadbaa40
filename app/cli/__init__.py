"""The `fairrec` command. Its modules import what is slow only inside the command that needs it."""

import sys

import typer

from app.cli import datasets, demo, keys, reproduce, runs, service, serving, train
from app.cli.failures import report_failure
from app.cli.shared import command

cli = typer.Typer(
    help="Train and serve recommenders that are fair when few users disclose their group.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
    context_settings={"help_option_names": ["-h", "--help"]},
)
for panel, functions in {
    "Start here": [demo.demo, train.train, datasets.sample, reproduce.reproduce],
    "The service": [
        service.serve,
        service.worker,
        service.migrate,
        service.backup,
        service.restore,
    ],
    "Serving": [serving.recommend, serving.score],
}.items():
    for function in functions:
        command(cli, rich_help_panel=panel)(function)
for panel, groups in {
    "The service": [keys.keys],
    "Serving": [serving.aliases, serving.exports],
    "Data and models": [
        datasets.datasets,
        runs.runs,
        runs.experiments,
        runs.audits,
        datasets.erasures,
    ],
}.items():
    for group in groups:
        cli.add_typer(group, rich_help_panel=panel)


def main(arguments: list[str] | None = None) -> None:
    try:
        cli(arguments, prog_name="fairrec")
    except Exception as error:
        sys.exit(report_failure(error))
