"""Who is calling, what they may do, and the log of what they did."""

import asyncio
import hashlib
import secrets
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import select
from sqlalchemy.orm import Session
from starlette.concurrency import run_in_threadpool

from fairrec_app.logs import request_id
from fairrec_app.problems import Problem
from fairrec_app.settings import settings
from fairrec_app.store.database import transaction
from fairrec_app.store.datasets import DatasetJob
from fairrec_app.store.keys import Event, Grant, Key, Scope

Need = Scope | Literal["any"]
"""What a route asks of a key."""
_ALLOWED: dict[Scope, set[Need]] = {
    "score": {"any", "score"},
    "events": {"any", "events"},
    "review": {"any", "review"},
    "train": {"any", "score", "events", "review", "train"},
    "admin": {"any", "score", "events", "review", "train", "admin"},
}
TRUST_SECONDS = 30
"""How long known keys keep working while the database cannot be asked."""


@dataclass(frozen=True)
class Caller:
    id: str
    name: str
    scope: Scope
    datasets: frozenset[str] | None = None
    """The `first_id` of each dataset that it reached about a second ago; None for all."""

    def may(self, scope: Need) -> bool:
        return scope in _ALLOWED[self.scope]

    def require(self, scope: Need) -> None:
        if not self.may(scope):
            detail = f"This needs a key with the scope `{scope}`; yours has `{self.scope}`."
            raise Problem(403, "forbidden", detail)


def new_secret() -> str:
    return f"frk_{secrets.token_urlsafe(32)}"


def digest(secret: str) -> str:
    """Keys are long and random, so a fast hash is as safe as a slow one."""
    return hashlib.sha256(secret.encode()).hexdigest()


def granted_datasets(session: Session, keys: Sequence[Key]) -> dict[str, frozenset[str] | None]:
    """By each key's id, the datasets that it reaches and that still exist; None for all."""
    limited = [key.id for key in keys if not key.all_datasets]
    grants = select(Grant.key_id, Grant.first_id).where(
        Grant.key_id.in_(limited), Grant.first_id.in_(select(DatasetJob.first_id))
    )
    found = defaultdict(set)
    for key_id, first_id in session.execute(grants) if limited else ():
        found[key_id].add(first_id)
    return {key.id: None if key.all_datasets else frozenset(found[key.id]) for key in keys}


class Keyring:
    """All valid keys in memory, so that a check costs a hash and no query."""

    def __init__(self) -> None:
        self._callers: dict[str, Caller] = {}
        self._read_at = -float("inf")
        self._reading = asyncio.Lock()

    def refresh(self) -> None:
        started = time.monotonic()
        with transaction() as session:
            keys = session.scalars(select(Key).where(Key.revoked_at.is_(None))).all()
            granted = granted_datasets(session, keys)
        callers = {key.digest: Caller(key.id, key.name, key.scope, granted[key.id]) for key in keys}
        if admin_key := settings().find_admin_key():
            callers[digest(admin_key)] = Caller("admin", "admin key", "admin")
        if started > self._read_at:  # a slow, older read must not bring a revoked key back
            self._callers, self._read_at = callers, started

    async def identify(self, key_digest: str) -> Caller | None:
        asked_at = time.monotonic()
        # An unknown key may just have been made by another process.
        if key_digest not in self._callers or asked_at - self._read_at > TRUST_SECONDS:
            async with self._reading:  # a flood of wrong keys shares one query at a time
                if self._read_at < asked_at:
                    await run_in_threadpool(self.refresh)
        return self._callers.get(key_digest)


keyring = Keyring()


def record(session: Session, caller: Caller, action: str, target: str, **details: Any) -> None:
    """Add to the audit log, in the transaction that makes the change. Never pass a user's id."""
    session.add(
        Event(
            key_id=caller.id,
            key_name=caller.name,
            action=action,
            target=target,
            details=details,
            request_id=request_id.get(),
        )
    )
