"""`fairrec keys`."""

from typing import Annotated, Literal

import typer

from fairrec_app.cli.commands import command
from fairrec_app.cli.options import Id
from fairrec_app.cli.session import Connected
from fairrec_app.cli.terminal import note, print_table
lazy from fairrec.client.models import Key
lazy from fairrec_app.cli.views import moment

keys = typer.Typer(name="keys", help="Give and revoke access.", no_args_is_help=True)

DATASETS = "A dataset's id, which stands for all its versions, or `all`. Repeat it for several."


@command(keys)
def create(
    name: Annotated[str, typer.Argument(help="Who or what will use the key.")],
    session: Connected,
    scope: Annotated[
        Literal["score", "events", "review", "train", "admin"],
        typer.Option(
            help="score asks aliases; events posts events and items; review reads verdicts and "
            "reports; train does all three, and works with data and runs; admin does everything."
        ),
    ] = "score",
    datasets: Annotated[
        list[str] | None,
        typer.Option(
            "--dataset",
            "--datasets",
            help=f"{DATASETS} Default: all for score and admin, else only what the key uploads.",
        ),
    ] = None,
) -> None:
    """Make a key, and print its secret this once."""
    key = session.client.keys.create(name, scope, datasets or None)
    note(f"Made {key.id} with the scope {key.scope}. Its secret cannot be shown again.")
    if not key.datasets:
        note(f"It reaches no stored dataset. To change that: fairrec keys change {key.id} --help")
    session.show(key, lambda _: print(key.key))


@command(keys)
def change(
    id: Id,
    session: Connected,
    datasets: Annotated[
        list[str] | None, typer.Option("--dataset", "--datasets", help=DATASETS)
    ] = None,
    no_datasets: Annotated[bool, typer.Option("--no-datasets", help="Take all away.")] = False,
) -> None:
    """Replace the datasets that a key reaches, also those that it uploaded."""
    if no_datasets == bool(datasets):
        raise typer.BadParameter("Give either --dataset or --no-datasets.")
    session.show(session.client.keys.set_datasets(id, datasets or []), _print_keys)


@command(keys, "list")
def list_keys(session: Connected) -> None:
    """List keys, without their secrets."""
    session.show(list(session.client.keys.all()), lambda found: _print_keys(*found))


@command(keys)
def revoke(id: Id, session: Connected) -> None:
    """Refuse a key from now on."""
    session.client.keys.revoke(id)
    note(f"Revoked {id}.")


def _print_keys(*found: Key) -> None:
    def reach(key: Key) -> str:
        return "all" if key.datasets == "all" else " ".join(key.datasets) or "none"

    print_table(
        ["Id", "Name", "Scope", "Datasets", "Created", "Revoked"],
        (
            [k.id, k.name, k.scope, reach(k), moment(k.created_at), moment(k.revoked_at)]
            for k in found
        ),
    )
