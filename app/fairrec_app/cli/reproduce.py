"""`fairrec reproduce`: the paper's evaluation, on this machine and with no service."""

import os
from pathlib import Path
from typing import Annotated, Literal, get_args

import typer

from fairrec.paper.parts import Part
from fairrec_app.cli.terminal import counter, print_table, say, text
lazy from fairrec.paper import reproduce as paper
lazy from fairrec.paper.datasets import find_datasets


def reproduce(
    data_folder: Annotated[
        Path,
        typer.Argument(
            exists=True, help="A folder with ml-1m/ or ml-1m.zip, QB-video.csv, or both."
        ),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", file_okay=False, help="Where the results go.")
    ] = Path("reproduction"),
    seeds: Annotated[
        int, typer.Option(min=1, max=20, help="How many seeds to run, starting from 0.")
    ] = 5,
    only: Annotated[
        str | None,
        typer.Option(help="Some of table1, table2 and figure2 to figure5, with commas between."),
    ] = None,
    workers: Annotated[
        int, typer.Option(min=1, help="How many runs train at once, each on one thread.")
    ] = min(os.cpu_count() or 1, 4),
    tenrec_label: Annotated[
        Literal["click", "like"],
        typer.Option(
            help="Tenrec's label. The paper's text says like, but its authors' code uses click."
        ),
    ] = "click",
) -> None:
    """Rerun the paper's tables and figures, and judge its claims.

    Finished runs are kept in the output folder: after an interruption, give the command again.
    """
    known: tuple[Part, ...] = get_args(Part)
    names = {name.strip().lower() for name in only.split(",")} if only else set(known)
    if unknown := names.difference(known):
        raise typer.BadParameter(
            f"{min(unknown)!r} is not one of {', '.join(known)}.", param_hint="--only"
        )
    for published, dataset in find_datasets(data_folder, tenrec_label):
        with counter(published.name, "runs") as on_progress:
            document = paper.reproduce(
                published,
                dataset,
                output / published.name.lower(),
                parts=[part for part in known if part in names],
                seeds=seeds,
                workers=workers,
                on_progress=on_progress,
            )
        if document.claims:
            holds, fails = text("holds", "green"), text("does not hold", "red")
            print_table(
                ["Claim", published.name],
                (
                    [c.statement, holds if c.holds(document.results) else fails]
                    for c in document.claims
                ),
            )
        say(f"Tables, figures and each claim's evidence: {document.folder / 'README.md'}")
