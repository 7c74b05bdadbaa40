"""The commands that every kind of job has, and how a command that starts one ends."""

from itertools import islice
from typing import Annotated, Any, Literal

import typer

from fairrec_app.cli.commands import command
from fairrec_app.cli.options import Id, Limit, Output, Yes
from fairrec_app.cli.session import Connected, Session
from fairrec_app.cli.terminal import ExitCode, note
lazy from fairrec.client.models import Audit, Job, Run
lazy from fairrec_app.cli.views import print_job, print_jobs, save_bias_table

FORCE_OVERCOMES = {
    "datasets": "it has the only copy of some posted changes",
    "runs": "an alias's next rollback needs it",
    "experiments": "an alias's next rollback needs one of its runs",
}


def job_commands(resource: str, help: str, *, cancellable: bool = True) -> typer.Typer:
    app = typer.Typer(name=resource, help=help, no_args_is_help=True)

    def jobs(session: Session) -> Any:
        return getattr(session.client, resource)

    @command(app, "list", help=f"List {resource}.")
    def list_jobs(
        session: Connected,
        state: Literal["queued", "running", "succeeded", "failed", "cancelled"] | None = None,
        limit: Limit = 20,
    ) -> None:
        found = jobs(session).all(state=state, limit=min(limit, 200))
        session.show(list(islice(found, limit)), print_jobs)

    @command(app, help="Show its state and its result.")
    def show(
        id: Id,
        session: Connected,
        wait: Annotated[bool, typer.Option("--wait", help="Wait for it to end first.")] = False,
    ) -> None:
        finish(session, jobs(session).get(id), "Waiting", wait)

    if cancellable:

        @command(app, help="Stop it.")
        def cancel(id: Id, session: Connected) -> None:
            show_job(session, jobs(session).cancel(id))

    obstacle = FORCE_OVERCOMES.get(resource)
    force_option = typer.Option(
        "--force", help=f"Delete it even if {obstacle}.", hidden=not obstacle
    )

    @command(app, help="Stop it, and delete it with its files.")
    def delete(
        id: Id, session: Connected, yes: Yes = False, force: Annotated[bool, force_option] = False
    ) -> None:
        confirm(f"Delete {id!r} for good?", yes)
        jobs(session).delete(id, force=force)
        note(f"Deleted {id}.")

    return app


def add_report_commands(app: typer.Typer, resource: str) -> None:
    """For the jobs that end in a verdict: runs and audits."""

    @command(app, help="Save the report, one HTML page.")
    def report(id: Id, session: Connected, output: Output = None) -> None:
        session.saved(getattr(session.client, resource).report(id, output or f"{id}.html"))

    @command(app, "bias-table")
    def bias_table(id: Id, session: Connected, output: Output = None) -> None:
        """Save the counts, rates and impact ratios of the selection_rate requirements, as CSV."""
        session.saved(save_bias_table(getattr(session.client, resource).get(id), output))


def confirm(question: str, yes: bool) -> None:
    if not yes:
        typer.confirm(question, abort=True, err=True)


def show_job(session: Session, job: Job) -> None:
    session.show(job, print_job)


def finish[AnyJob: Job](
    session: Session, job: AnyJob, description: str, wait: bool = True
) -> AnyJob:
    """Show the job, at its end if `wait`. An experiment that lost cells counts as failed."""
    if wait:
        job = session.follow(job, description)
    show_job(session, job)
    if wait and any(cell.state != "succeeded" for cell in getattr(job, "cells", [])):
        raise typer.Exit(ExitCode.FAILED)
    return job


def exit_unless_passed(job: Run | Audit) -> None:
    if not job.result or job.result.decisive.verdict != "pass":
        raise typer.Exit(ExitCode.NOT_PASSED)
