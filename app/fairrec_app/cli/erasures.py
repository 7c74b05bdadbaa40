"""`fairrec erasures`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from fairrec_app.cli.commands import From, command
from fairrec_app.cli.jobs import confirm, finish, job_commands
from fairrec_app.cli.options import Wait, Yes, input_file, read_ids
from fairrec_app.cli.session import Connected
from fairrec_app.cli.terminal import say

erasures = job_commands("erasures", "Erase users from datasets and models.", cancellable=False)


def _people(
    user_ids: Annotated[list[str] | None, typer.Argument(metavar="[USER_ID]...")] = None,
    file: Annotated[
        Path | None, input_file("A file of further user ids, one on each line.")
    ] = None,
    dataset: Annotated[
        str | None, typer.Option(metavar="ID", help="Apply to all versions of this dataset.")
    ] = None,
    all_datasets: Annotated[
        bool, typer.Option("--all-datasets", help="Apply to every dataset, including later ones.")
    ] = False,
) -> dict[str, Any]:
    ids = [*(user_ids or []), *(read_ids(file) if file else [])]
    if not ids:
        raise typer.BadParameter("Name at least one user.")
    if all_datasets == bool(dataset):
        raise typer.BadParameter("Give either --dataset or --all-datasets.")
    return {"user_ids": ids, "dataset_id": dataset, "all_datasets": all_datasets}


People = Annotated[dict[str, Any], From(_people)]


@command(erasures)
def create(
    people: People,
    session: Connected,
    what: Annotated[
        Literal["user", "attribute", "consent"],
        typer.Option(help="What to erase: the whole user, or only their attributes or consent."),
    ] = "user",
    attribute: Annotated[
        list[str] | None, typer.Option(help="With --what attribute, erase only this attribute.")
    ] = None,
    yes: Yes = False,
    wait: Wait = True,
) -> None:
    """Erase users, their attributes or their consent, and show the receipt."""
    subject = {"user": "all data", "attribute": "attributes", "consent": "the consent"}[what]
    place = people["dataset_id"] or "every dataset"
    confirm(f"Erase {subject} of {len(people['user_ids']):,} user(s) in {place}, for good?", yes)
    session.allow_no_wait(wait)
    erasure = session.client.erasures.create(what=what, attributes=attribute, **people)
    finish(session, erasure, "Erasing", wait)


@command(erasures)
def lift(people: People, session: Connected) -> None:
    """Let later uploads hold erased users again. Nothing that was erased comes back."""
    lifted = session.client.erasures.lift(**people)
    session.show({"tombstones": lifted}, lambda _: say(f"Lifted {lifted:,} tombstone(s)."))
