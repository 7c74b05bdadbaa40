"""`fairrec refreshes`."""

from typing import Annotated

import typer

from fairrec_app.cli.aliases import AliasName, describe_schedule
from fairrec_app.cli.commands import command
from fairrec_app.cli.jobs import finish, job_commands
from fairrec_app.cli.options import Wait
from fairrec_app.cli.session import Connected
from fairrec_app.cli.terminal import ExitCode, note, say

refreshes = job_commands("refreshes", "Train an alias's model again on the latest data.")

WindowDays = Annotated[
    float | None,
    typer.Option(help="Learn only from this many last days. Default: as the live run did."),
]


@command(refreshes)
def create(
    name: AliasName,
    session: Connected,
    window_days: WindowDays = None,
    keep: Annotated[
        int | None,
        typer.Option(help="Delete its version and run once this many newer refreshes exist."),
    ] = None,
    wait: Wait = True,
    require_promoted: Annotated[
        bool, typer.Option("--require-promoted", help="Exit with 5 if the live model is kept.")
    ] = False,
) -> None:
    """Refresh now. The run is promoted if it passes and is not clearly less accurate."""
    session.allow_no_wait(wait)
    job = session.client.refreshes.create(name, window_days=window_days, keep=keep)
    job = finish(session, job, "Refreshing", wait or require_promoted)
    if require_promoted and not (job.result and job.result.promoted):
        raise typer.Exit(ExitCode.NOT_PASSED)


@command(refreshes)
def schedule(
    name: AliasName,
    cron: Annotated[str, typer.Argument(help="In quotes, as in '30 3 * * mon', or @daily.")],
    session: Connected,
    timezone: Annotated[str, typer.Option(help="Whose clocks the times follow.")] = "UTC",
    window_days: WindowDays = None,
    keep: Annotated[
        int | None,
        typer.Option(help="How many of the latest keep their version and run. Default: 5."),
    ] = None,
) -> None:
    """Refresh on a timetable, in place of any that the alias had."""
    timetable = session.client.refreshes.schedule(
        name, cron, timezone=timezone, window_days=window_days, keep=keep
    )
    session.show(timetable, lambda _: say(describe_schedule(timetable)))
    if session.temporary:
        note("A schedule is followed only while the service runs: start `fairrec serve`.")


@command(refreshes)
def unschedule(name: AliasName, session: Connected) -> None:
    """Start no more refreshes. One that is under way goes on."""
    session.client.refreshes.unschedule(name)
    note(f"{name} has no schedule now.")
