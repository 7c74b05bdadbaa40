"""Starting and stopping refreshes, for the API and for the timetable alike."""

from typing import Annotated

from pydantic import Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from fairrec.spec import Settings
from fairrec_app import jobs
from fairrec_app.access import Caller
from fairrec_app.cron import Timing
from fairrec_app.logs import log
from fairrec_app.problems import Problem
from fairrec_app.serving.approval import require_private
from fairrec_app.serving.targets import reranks
from fairrec_app.store import lifecycle
from fairrec_app.store.aliases import Alias
from fairrec_app.store.datasets import DatasetJob
from fairrec_app.store.jobs import UNFINISHED, Job
from fairrec_app.store.monitor import Monitor
from fairrec_app.store.refreshes import RefreshJob, unfinished_refreshes
from fairrec_app.store.runs import RunJob
from fairrec_app.store.timetables import Timetable

Keep = Annotated[int, Field(ge=1, le=1000)]


class _Training(Settings):
    window_days: float | None = Field(None, gt=0, le=36_500)
    """For a `ranking` run: learn only from this many last days. Default: as the live run did."""


class RefreshRequest(_Training):
    keep: Keep | None = None
    """For a scheduler of your own: treat this refresh as a scheduled one, whose version and run
    are deleted once this many newer ones exist. By default they stay."""


class Schedule(Timing, _Training):
    keep: Keep = 5
    """How many of the latest scheduled refreshes keep their version and run."""


def caller_of(refresh: RefreshJob) -> Caller:
    """Who the alias's history and the audit log name for what a refresh does."""
    return Caller(refresh.id, "schedule" if refresh.scheduled else "refresh", "train")


def check_refreshable(session: Session, alias: Alias, window_days: float | None) -> None:
    """Refuse at once what a worker could only fail at."""
    run = session.get_one(RunJob, alias.run_id)
    require_private(run)
    outside = reranks(run.spec)
    if outside and session.get(Monitor, alias.id) is None:
        detail = (
            f"`{alias.name}` corrects another system's model, so a refresh needs its recent "
            f"requests. Have them recorded with `PUT /v1/aliases/{alias.name}/monitor`."
        )
        raise Problem(409, "monitor_required", detail)
    if window_days and (outside or run.spec["objective"] != "ranking"):
        detail = (
            "`window_days` is for models that fairrec trains with `objective: ranking`, and "
            f"`{alias.name}` serves another kind. Leave it out."
        )
        raise Problem(422, "unsupported_combination", detail)


def start_from_live(refresh: RefreshJob, alias: Alias, session: Session) -> RefreshJob:
    """Have a new refresh start from what the alias serves now."""
    dataset = select(DatasetJob.first_id).where(
        DatasetJob.id == select(RunJob.dataset_id).filter_by(id=alias.run_id).scalar_subquery()
    )
    refresh.first_id = session.execute(dataset).scalar_one()
    refresh.alias_id, refresh.alias = alias.id, alias.name
    refresh.move_id, refresh.live_run_id = alias.move_id, alias.run_id
    return refresh


def start_scheduled(session: Session, alias: Alias) -> None:
    """A schedule that is quicker than its refreshes skips turns, and so builds up no backlog."""
    if unfinished_refreshes(session, alias.id):
        log("scheduled refresh skipped, as one is under way", alias=alias.name)
        return
    settings = session.get_one(Timetable, (alias.id, "refresh")).settings
    refresh = start_from_live(RefreshJob(scheduled=True, **settings), alias, session)
    jobs.add_in(session, refresh, jobs.SCHEDULE)


def stop_steps(session: Session, refresh: RefreshJob) -> None:
    """Cancel the version or the run that a refresh is waiting for."""
    # Locked and read anew, so that the refresh cannot add a step unseen.
    unfinished = (Job.id == refresh.id) & Job.state.in_(UNFINISHED)
    if lifecycle.change(session, unfinished, stage=None):
        session.refresh(refresh)
        if refresh.own_step:
            lifecycle.cancel(session, refresh.own_step)


def remove_refreshes(session: Session, caller: Caller, which: lifecycle.Condition) -> None:
    """Stop refreshes and delete their records. The versions and runs that they made stay."""
    for refresh in session.scalars(select(RefreshJob).where(which)).all():
        stop_steps(session, refresh)
        jobs.remove_in(session, refresh, caller)
