"""`fairrec aliases`."""

from datetime import UTC, datetime, timedelta
from enum import StrEnum
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, cast

import typer

from fairrec_app.cli.commands import command
from fairrec_app.cli.jobs import confirm
from fairrec_app.cli.options import (
    Limit,
    Yes,
    input_file,
    read_ids,
)
from fairrec_app.cli.session import Connected
from fairrec_app.cli.terminal import note, print_fields, print_table, say, status
lazy from fairrec.client.models import Alias, Promotion, Schedule
lazy from fairrec_app.cli.views import moment

aliases = typer.Typer(name="aliases", help="Name the model that is served.", no_args_is_help=True)

AliasName = Annotated[str, typer.Argument(metavar="ALIAS")]
Reason = Annotated[str | None, typer.Option(help="Why. It is kept in the alias's history.")]
Expected = Annotated[
    str | None, typer.Option(help="Change nothing unless the alias still serves this run.")
]


class Use(StrEnum):
    lists = "lists"
    scores = "scores"


@command(aliases)
def promote(
    name: AliasName,
    run_id: Annotated[str, typer.Argument(metavar="RUN_ID")],
    session: Connected,
    serves: Annotated[
        list[Use] | None, typer.Option(help="What the alias may answer. Default: both.")
    ] = None,
    reason: Reason = None,
    expect_run_id: Expected = None,
) -> None:
    """Point an alias at a run. It takes a reason unless a pass covers all that it serves."""
    uses = cast("list[Any] | None", serves or None)
    alias = session.client.aliases.promote(
        name, run_id, reason, serves=uses, expect_run_id=expect_run_id
    )
    session.show(alias, _print_aliases)


@command(aliases)
def rollback(
    name: AliasName, session: Connected, reason: Reason = None, expect_run_id: Expected = None
) -> None:
    """Step back one promotion."""
    alias = session.client.aliases.rollback(name, reason, expect_run_id=expect_run_id)
    session.show(alias, _print_aliases)


@command(aliases, "list")
def list_aliases(session: Connected) -> None:
    """List aliases."""
    session.show(list(session.client.aliases.all()), lambda found: _print_aliases(*found))


@command(aliases)
def show(name: AliasName, session: Connected) -> None:
    """Show the run that it serves, how old that is, and the latest refresh and check."""
    session.show(session.client.aliases.get(name), _print_alias)


@command(aliases)
def history(name: AliasName, session: Connected, limit: Limit = 20) -> None:
    """Show who promoted what, and why."""
    changes = list(islice(session.client.aliases.history(name), limit))
    columns = ["When", "Action", "Run", "Verdict", "Serves", "Key", "Reason"]
    rows = ([moment(c.created_at), c.action, *_pointing(c), c.key_name, c.reason] for c in changes)
    session.show(changes, lambda _: print_table(columns, rows))


@command(aliases)
def unavailable(
    name: AliasName,
    session: Connected,
    replace: Annotated[Path | None, input_file("Take these item ids instead, one a line.")] = None,
    add: Annotated[list[str] | None, typer.Option(help="An item id to add.")] = None,
    remove: Annotated[list[str] | None, typer.Option(help="An item id to remove.")] = None,
) -> None:
    """Show or change the items that it never recommends."""
    if replace:
        session.client.aliases.set_unavailable(name, read_ids(replace))
    if add or remove:
        session.client.aliases.change_unavailable(name, add=add or (), remove=remove or ())
    session.show(session.client.aliases.unavailable(name), _print_lines)


@command(aliases)
def delete(name: AliasName, session: Connected, yes: Yes = False) -> None:
    """Stop serving under this name. The run stays."""
    confirm(f"Stop serving {name!r}?", yes)
    session.client.aliases.delete(name)
    note(f"Deleted {name}.")


def _pointing(promotion: Promotion) -> list[object]:
    return [promotion.run_id, status(promotion.verdict), ", ".join(promotion.serves)]


def describe_schedule(schedule: Schedule) -> str:
    window = f", on the last {schedule.window_days:g} days" if schedule.window_days else ""
    return (
        f"{schedule.cron} ({schedule.timezone}){window}, keeping {schedule.keep}. "
        f"The next refresh is at {moment(schedule.next_at)} local time."
    )


def _print_aliases(*found: Alias) -> None:
    print_table(
        ["Alias", "Run", "Verdict", "Serves", "Latest check", "Unavailable items", "Reason"],
        ([a.name, *_pointing(a), _check(a), a.unavailable_items, a.reason] for a in found),
    )
    for alias in found:
        for warning in alias.warnings:
            say(f"{alias.name}: {warning}", "yellow")


def _print_alias(alias: Alias) -> None:
    refresh = alias.latest_refresh
    ending = refresh and (refresh.result.reason if refresh.result else refresh.state)
    print_fields(
        {"Alias": alias.name}
        | dict(zip(("Run", "Verdict", "Serves"), _pointing(alias), strict=True))
        | {
            "Reason": alias.reason,
            "Latest check": _check(alias),
            "Trained": _with_age(alias.trained_at),
            "Data until": _with_age(alias.data_until),
            "Unavailable items": alias.unavailable_items,
            "Schedule": alias.schedule and describe_schedule(alias.schedule),
            "Latest refresh": refresh and f"{refresh.id}: {ending}",
        }
    )
    for warning in alias.warnings:
        say(warning, "yellow")


def _check(alias: Alias) -> object:
    return alias.latest_check and status(alias.latest_check.verdict)


def _with_age(time: datetime | None) -> str | None:
    if time is None:
        return None
    return f"{moment(time)} ({(datetime.now(UTC) - time) / timedelta(days=1):.1f} days ago)"


def _print_lines(lines: list[str]) -> None:
    for line in lines:
        say(line)
