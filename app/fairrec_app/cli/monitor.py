"""`fairrec monitor`."""

from collections.abc import Sequence
from itertools import islice
from typing import Annotated

import typer

from fairrec.monitoring.results import CheckedRequirement
from fairrec.registry import criterion_class
from fairrec_app.cli.aliases import AliasName
from fairrec_app.cli.commands import command
from fairrec_app.cli.jobs import confirm, exit_unless_passed
from fairrec_app.cli.options import Limit, Output, RequirePass, Wait, Yes, given
from fairrec_app.cli.session import Connected
from fairrec_app.cli.terminal import note, print_fields, print_table, say, status
lazy from fairrec.client.monitor import Check, Monitor
lazy from fairrec.report.numbers import RATIO, Scale
lazy from fairrec_app.cli.views import moment

monitor = typer.Typer(
    name="monitor", help="Record what an alias serves, and check it.", no_args_is_help=True
)


@command(monitor, "on")
def turn_on(
    name: AliasName,
    session: Connected,
    cron: Annotated[
        str, typer.Option(help="When to check, as in '0 6 * * *'. With 'never', only on request.")
    ] = "@daily",
    timezone: Annotated[str, typer.Option(help="Whose clocks the times follow.")] = "UTC",
    keep_days: Annotated[
        float | None, typer.Option(help="How long the record is kept. Default: 30.")
    ] = None,
    max_per_hour: Annotated[
        int | None, typer.Option(help="Above this rate, record a sample. Default: 100,000.")
    ] = None,
    false_alarm_rate: Annotated[
        float | None, typer.Option(help="The chance allowed for each check. Default: 0.001.")
    ] = None,
) -> None:
    """Turn the monitor on, or replace its settings."""
    more = given(keep_days=keep_days, max_per_hour=max_per_hour, false_alarm_rate=false_alarm_rate)
    when = None if cron == "never" else cron
    session.show(session.client.monitors.set(name, when, timezone=timezone, **more), _print_monitor)


@command(monitor)
def show(name: AliasName, session: Connected) -> None:
    """Show its settings, and how much it holds."""
    session.show(session.client.monitors.get(name), _print_monitor)


@command(monitor, "off")
def turn_off(name: AliasName, session: Connected, yes: Yes = False) -> None:
    """Stop recording, and delete what has been recorded. The checks stay."""
    confirm(f"Delete all that has been recorded of {name!r}?", yes)
    session.client.monitors.delete(name)
    note(f"The monitor of {name} is off.")


@command(monitor)
def check(
    name: AliasName, session: Connected, wait: Wait = True, require_pass: RequirePass = False
) -> None:
    """Audit what the alias has served since the last check."""
    session.allow_no_wait(wait)
    job = session.client.monitors.check(name)
    if wait or require_pass:
        job = session.follow(job, "Checking")
    session.show(job, _print_check)
    if require_pass:
        exit_unless_passed(job)


@command(monitor)
def checks(name: AliasName, session: Connected, limit: Limit = 20) -> None:
    """List the alias's checks."""
    session.show(list(islice(session.client.monitors.checks(name), limit)), _print_series)


@command(monitor)
def plot(name: AliasName, session: Connected, output: Output = None, limit: Limit = 90) -> None:
    """Save a plot of the latest checks, as SVG."""
    session.saved(session.client.monitors.plot(name, output or f"{name}-checks.svg", limit))


def _print_monitor(shown: Monitor) -> None:
    print_fields(
        {
            "Checks": f"{shown.cron} ({shown.timezone})" if shown.cron else "on request",
            "Next check": moment(shown.next_at),
            "Kept for": f"{shown.keep_days:g} days",
            "Sampled above": f"{shown.max_per_hour:,} an hour in each API process",
            "False alarms": f"at most 1 in {1 / shown.false_alarm_rate:,.0f} checks",
            "Recorded": f"{shown.recorded:,} lists and scores in {shown.stored_bytes:,} bytes",
        }
    )


def _print_check(job: Check) -> None:
    print_fields({"Id": job.id, "Verdict": status(job.verdict or job.state), "Run": job.run_id})
    if not (job.check and job.result):
        return
    for name, volume in ("Lists", job.check.lists), ("Scores", job.check.scores):
        if volume.served:
            say(f"{name}: {volume.served:,} served, {volume.judged:,} judged")
    rows = ([f"{r.criterion} by {r.groups}", *_judged(r)] for r in job.check.requirements)
    print_table(["Requirement", "Verdict", "Bound", "Found"], rows)
    reasons = [each.reason for each in job.check.requirements if each.gap and each.reason]
    for remark in dict.fromkeys(reasons + job.result.notes):
        say(remark, "dim")


def _judged(requirement: CheckedRequirement) -> list[object]:
    if bound := requirement.tolerance:
        scale = Scale.around(bound, is_share=criterion_class(requirement.criterion).is_share)
        limit, figure = f"gap at most {scale.gap(bound)}", requirement.gap
    else:
        bound, scale = requirement.min_ratio, RATIO
        limit, figure = f"ratio at least {bound:g}", requirement.ratio
    found = figure and scale.telling_apart(bound, (figure.low, figure.high)).with_span(figure)
    return [status(requirement.verdict), limit, found or "not measured"]


def _print_series(found: Sequence[Check]) -> None:
    rows = (
        [
            *(each.id, moment(each.created_at), status(each.verdict or each.state)),
            *((each.check.lists.served, each.check.scores.served) if each.check else (None, None)),
            each.run_id,
        ]
        for each in found
    )
    print_table(["Id", "When", "Verdict", "Lists", "Scores", "Run"], rows)
