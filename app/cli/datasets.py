"""`fairrec datasets`, `fairrec erasures` and `fairrec sample`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from app.cli.jobs import confirm, finish, job_commands
from app.cli.options import DatasetId, Files, Label, Wait, Yes, input_file, read_ids
from app.cli.session import Connected
from app.cli.shared import command
from app.cli.terminal import err, say

datasets = job_commands("datasets", "Upload interactions, users and items.")
erasures = job_commands("erasures", "Erase users from all datasets and models.", cancellable=False)

INTERACTIONS = "user_id, item_id, optionally rating and timestamp."
Interactions = Annotated[Path, typer.Argument(exists=True, dir_okay=False, help=INTERACTIONS)]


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
    interactions: Annotated[Path | None, input_file(INTERACTIONS, panel="Files")] = None,
    name: Label = None,
    wait: Wait = True,
) -> None:
    """Add rows. The result is a new version with an id of its own."""
    session.allow_no_wait(wait)
    with err.status("Uploading"):
        dataset = session.client.datasets.append(dataset_id, interactions, name=name, **files)
    finish(session, dataset, "Reading", wait)


@command(erasures, "create")
def erase(
    session: Connected,
    user_ids: Annotated[list[str] | None, typer.Argument(metavar="[USER_ID]...")] = None,
    file: Annotated[Path | None, input_file("More user ids, one a line.")] = None,
    what: Annotated[
        Literal["user", "attribute", "consent"], typer.Option(help="What of each user goes.")
    ] = "user",
    attribute: Annotated[
        list[str] | None, typer.Option(help="With --what attribute: only this one.")
    ] = None,
    yes: Yes = False,
    wait: Wait = True,
) -> None:
    """Erase users, their attributes or their consent, and show the receipt."""
    ids = [*(user_ids or []), *(read_ids(file) if file else [])]
    if not ids:
        raise typer.BadParameter("Name at least one user.")
    subject = {"user": "all data", "attribute": "the attributes", "consent": "the consent"}[what]
    confirm(f"Erase {subject} of {len(ids):,} user(s) from every dataset, for good?", yes)
    session.allow_no_wait(wait)
    finish(
        session, session.client.erasures.create(ids, what, attributes=attribute), "Erasing", wait
    )


def sample(
    folder: Annotated[Path, typer.Argument(file_okay=False)] = Path("sample"),
    seed: Annotated[int, typer.Option(min=0)] = 0,
    disclosed: Annotated[
        float, typer.Option(min=0, max=1, help="The share of users who give their attributes.")
    ] = 0.4,
) -> None:
    """Write a generated job board with a planted bias, as three CSV files."""
    from fairrec.data.sample import write_sample

    for part in ("interactions", "users", "items"):
        if (file := folder / f"{part}.csv").exists():
            raise typer.BadParameter(f"{file} exists already. Name another folder.")
    for file in write_sample(folder, seed, disclosed=disclosed).values():
        say(file)
