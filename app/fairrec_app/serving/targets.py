"""What a model's name stands for in the store."""

import re
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from sqlalchemy import select
from sqlalchemy.orm import Session

from fairrec.spec import OUTSIDE
from fairrec_app import jobs
from fairrec_app.problems import Problem
from fairrec_app.reach import reachable
from fairrec_app.routing import ALIAS_PATTERN, ID_PATTERN
from fairrec_app.store.aliases import USES, Alias, Use
from fairrec_app.store.database import transaction
from fairrec_app.store.datasets import DatasetJob
from fairrec_app.store.monitor import MonitorSampling, sampling_of
from fairrec_app.store.runs import RunJob

Question = Use | Literal["rerank"]

is_id = re.compile(ID_PATTERN).fullmatch


@dataclass(frozen=True)
class Target:
    run_id: str
    revision: int
    first_id: str
    k: int
    """The length of the lists that the run was judged on."""
    reranks: Use | None
    """What the run corrects of another system's model; None if it trained its own."""
    dataset_id: str
    changes_through: int
    """The last posted change that the run's version of the dataset holds."""
    is_alias: bool = False
    serves: tuple[str, ...] = USES
    monitor: MonitorSampling | None = None
    unavailable_version: str | None = None
    unavailable: frozenset[str] = field(default=frozenset(), compare=False)

    def require(self, question: Question) -> None:
        use = self.reranks if question == "rerank" else question
        if use is None:
            detail = (
                "This run trained a model of its own, and was never judged on other scores. Ask "
                "for recommendations with `candidates`, or make a run with `/v1/runs/outside`."
            )
            raise Problem(409, "not_an_outside_model", detail)
        if self.reranks and question != "rerank":
            detail = (
                "This run corrects another system's model, and has no lists or scores of its own. "
                "Send that model's candidates to `/v1/models/MODEL/rerank`, or a file of them to "
                "`fairrec rerank`."
            )
            raise Problem(409, "outside_model", detail)
        if use not in self.serves:
            detail = (
                f"This alias serves {self.serves[0]} only. For {use}, promote a run to it with "
                f"`{use}` in `serves`, or name another alias."
            )
            raise Problem(409, "not_served", detail)


def find_alias(session: Session, name: str) -> Alias:
    named = select(Alias).where(Alias.name == name, reachable(Alias))
    alias = session.scalar(named) if re.fullmatch(ALIAS_PATTERN, name) else None
    if alias is None:
        detail = f"No alias is named {name[:80]!r}. Make it with `PUT /v1/aliases/NAME`."
        raise Problem(404, "not_found", detail)
    return alias


def reranks(spec: dict[str, Any]) -> Use | None:
    """`Target.reranks`, from the stored settings of a run that has succeeded."""
    if spec["model"].get("kind") != OUTSIDE:
        return None
    return "lists" if spec["objective"] == "ranking" else "scores"


def look_up_run(run_id: str) -> Target:
    run = jobs.succeeded(RunJob, run_id)
    return _of_run(run, jobs.get(DatasetJob, run.dataset_id))


def _of_run(run: Any, version: Any) -> Target:
    """Each argument is the row, or these columns of it."""
    return Target(
        run.id,
        run.model_revision,
        version.first_id,
        run.spec["k"],
        reranks(run.spec),
        run.dataset_id,
        version.changes_through,
    )


def look_up(name: str, known: Target | None = None) -> Target:
    """The target of an alias or a succeeded run's id; `known` itself if nothing has changed."""
    if is_id(name):
        target = look_up_run(name)
        return known if target == known else target
    with transaction() as session:
        alias = find_alias(session, name)
        runs, versions = RunJob.__table__.c, DatasetJob.__table__.c
        of_run = select(runs.id, runs.model_revision, runs.spec, runs.dataset_id)
        of_run = of_run.add_columns(versions.first_id, versions.changes_through)
        of_run = of_run.where(runs.id == alias.run_id, versions.id == runs.dataset_id)
        if (run := session.execute(of_run).first()) is None:  # moved, and the run deleted, just now
            return look_up(name, known)
        target = replace(
            _of_run(run, run),
            is_alias=True,
            serves=tuple(alias.serves),
            monitor=sampling_of(session, alias.id, run.spec),
            unavailable_version=alias.unavailable_version,
        )
        if target == known:
            return known
        return replace(target, unavailable=frozenset(alias.unavailable))
