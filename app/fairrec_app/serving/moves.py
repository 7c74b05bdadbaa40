"""Moving an alias: each move is one transaction that also writes its history."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import select, update
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session, aliased

from fairrec.results import RunResult
from fairrec_app.access import Caller, record
from fairrec_app.problems import Problem
from fairrec_app.reach import reachable
from fairrec_app.routing import find
from fairrec_app.serving.approval import objection, require_private, require_usable, reveals_answers
from fairrec_app.serving.lease import wait_for_leases
from fairrec_app.serving.requests import Promotion, Rollback
from fairrec_app.serving.targets import find_alias
from fairrec_app.store.aliases import Alias, AliasMove
from fairrec_app.store.database import new_id, now, transaction
from fairrec_app.store.datasets import DatasetJob
from fairrec_app.store.jobs import Job
from fairrec_app.store.lifecycle import Condition
from fairrec_app.store.refreshes import RefreshJob, unfinished_refreshes
from fairrec_app.store.runs import RunJob


@contextmanager
def changing() -> Iterator[Session]:
    """A transaction that ends once every API process acts on it."""
    with transaction() as session:
        yield session
    wait_for_leases()


def _lock(session: Session, which: Condition) -> bool:
    """Whether there is such an alias, within the caller's reach or not."""
    # An UPDATE, because SQLite has no SELECT FOR UPDATE.
    locking = update(Alias).where(which).values(updated_at=Alias.updated_at)
    return session.scalar(locking.returning(Alias.id)) is not None


def locked(session: Session, name: str) -> Alias:
    _lock(session, Alias.name == name)
    return find_alias(session, name)


def lock_by_id(session: Session, alias_id: str) -> Alias | None:
    return session.get(Alias, alias_id) if _lock(session, Alias.id == alias_id) else None


def promote(name: str, request: Promotion, caller: Caller) -> Alias:
    """Repeating a promotion changes nothing, so that a retry is safe."""
    try:
        return _promote(name, request, caller)
    except IntegrityError:  # another request has just made the alias, or deleted the run
        return _promote(name, request, caller)


def _promote(name: str, request: Promotion, caller: Caller) -> Alias:
    with changing() as session:
        alias = _own_alias(session, name) if _lock(session, Alias.name == name) else None
        _check_expected(name, alias, request.expect_run_id)
        run = find(session, RunJob, request.run_id)
        require_private(run)
        require_usable(run, request.serves)
        result = RunResult.model_validate(run.result)
        if not request.reason and (cause := objection(result, request.serves)):
            detail = f"{run.id} {cause} To promote it all the same, give a `reason` to record."
            raise Problem(409, "reason_required", detail)
        move = AliasMove(
            action="promote",
            run_id=run.id,
            first_id=session.get_one(DatasetJob, run.dataset_id).first_id,
            verdict=result.decisive.verdict,
            reason=request.reason,
            serves=request.serves,
        )
        if alias is None:
            alias = Alias(id=new_id("alias"), name=name)
        elif alias.run_id != run.id:
            move.rollback_to = alias.move_id
        elif (alias.reason, alias.serves) != (move.reason, move.serves):
            move.rollback_to = session.get_one(AliasMove, alias.move_id).rollback_to
        else:
            return alias
        return _apply(session, alias, move, caller)


def promote_refreshed(
    session: Session, alias: Alias, refresh: RefreshJob, run: RunJob, reason: str, caller: Caller
) -> None:
    """Move a locked alias for a refresh. What the alias may answer stays as a person set it."""
    move = AliasMove(
        action="promote",
        run_id=run.id,
        first_id=refresh.first_id,
        verdict=run.verdict,
        reason=reason,
        serves=alias.serves,
        rollback_to=alias.move_id,
        refresh_id=refresh.id,
    )
    _apply(session, alias, move, caller)
    for waiting in unfinished_refreshes(session, alias.id):
        if waiting.id != refresh.id and waiting.move_id == move.rollback_to:
            waiting.move_id, waiting.live_run_id = move.id, run.id


def _own_alias(session: Session, name: str) -> Alias:
    try:
        return find_alias(session, name)
    except Problem:
        detail = (
            f"The name {name!r} is taken by an alias that this key cannot reach. Choose another "
            "name."
        )
        raise Problem(404, "not_found", detail) from None


def _check_expected(name: str, alias: Alias | None, expected: str | None) -> None:
    if expected is not None and expected != (alias.run_id if alias else ""):
        state = f"now serves {alias.run_id}" if alias else "does not exist"
        detail = f"`{name}` {state}, which is not what you expected. Nothing was changed."
        raise Problem(409, "alias_moved", detail)


def rollback_move(session: Session, alias: Alias) -> AliasMove:
    """The move that a rollback would bring back."""
    earlier_id = session.get_one(AliasMove, alias.move_id).rollback_to
    earlier = session.scalar(
        select(AliasMove).where(AliasMove.id == earlier_id, reachable(AliasMove))
    )
    if earlier_id is None:
        detail = f"`{alias.name}` has no earlier run to go back to."
        raise Problem(409, "nothing_to_roll_back", detail)
    if earlier is None:
        detail = f"This key does not reach the run that `{alias.name}` served before."
        raise Problem(404, "not_found", detail)
    if (run := session.get(RunJob, earlier.run_id)) is None:
        raise _run_deleted(alias.name)
    require_private(run)
    return earlier


def _run_deleted(name: str) -> Problem:
    detail = f"The run that `{name}` served before has been deleted. Promote another."
    return Problem(409, "run_deleted", detail)


def plan_rollback(name: str, request: Rollback) -> tuple[Alias, AliasMove]:
    """The alias as it stands, and the move to bring back once its model is known to load."""
    with transaction() as session:
        alias = find_alias(session, name)
        _check_expected(name, alias, request.expect_run_id)
        return alias, rollback_move(session, alias)


def roll_back(seen: Alias, earlier: AliasMove, reason: str | None, caller: Caller) -> Alias:
    """Undo the promotion in force, unless the alias has moved since it was `seen`."""
    try:
        with changing() as session:
            alias = locked(session, seen.name)
            if alias.move_id != seen.move_id:
                detail = f"`{alias.name}` was just moved to {alias.run_id}. Nothing was changed."
                raise Problem(409, "alias_moved", detail)
            move = AliasMove(
                action="rollback",
                run_id=earlier.run_id,
                first_id=earlier.first_id,
                verdict=earlier.verdict,
                reason=reason,
                serves=earlier.serves,
                rollback_to=earlier.rollback_to,
            )
            return _apply(session, alias, move, caller)
    except IntegrityError as error:
        raise _run_deleted(seen.name) from error


def require_unneeded(table: type[Job], id: str) -> None:
    """Refuse to delete a run, or the parent of one, that an alias's next rollback goes back to."""
    in_force, earlier = aliased(AliasMove), aliased(AliasMove)
    needing = (
        select(Alias.name, reachable(Alias), RunJob)
        .select_from(Alias)
        .join(in_force, in_force.id == Alias.move_id)
        .join(earlier, earlier.id == in_force.rollback_to)
        .join(RunJob, RunJob.id == earlier.run_id)
        .where((RunJob.id == id) | (RunJob.parent_id == id))
    )
    with transaction() as session:
        find(session, table, id)
        names = [
            f"`{name}`" if reached else "an alias"
            for name, reached, run in session.execute(needing)
            if not reveals_answers(run)
        ]
    if not names:
        return
    detail = (
        f"The next rollback of {names[0]} needs {id}. "
        "To give up that rollback, delete it with `force`."
    )
    raise Problem(409, "needed_for_rollback", detail)


def _apply(session: Session, alias: Alias, move: AliasMove, caller: Caller) -> Alias:
    move.id, move.alias_id, move.key_name = new_id("move"), alias.id, caller.name
    details = {name: getattr(move, name) for name in ("run_id", "verdict", "reason", "serves")}
    for name, value in details.items():
        setattr(alias, name, value)
    alias.move_id, alias.updated_at = move.id, now()
    session.add(alias)
    session.flush()
    session.add(move)
    record(session, caller, f"alias.{move.action}", alias.name, **details)
    return alias
