"""Appending batches to a dataset's log, in one transaction for all that are waiting."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from itertools import batched, groupby
from time import time

from pydantic_core import to_json
from sqlalchemy import delete, insert
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from fairrec.data.kinds import MAX_KINDS
from fairrec.reading.cells.answers import CONSENT
from fairrec.reading.options import MAX_COLUMNS
from fairrec_app.changes.batch import Batch
from fairrec_app.changes.event_ids import KnownIds
from fairrec_app.changes.tombstones import drop_erased
from fairrec_app.problems import Problem
from fairrec_app.store.database import MAX_PARAMETERS, limit_idling, transaction
from fairrec_app.store.datasets import versions
from fairrec_app.store.erasures import Digests
from fairrec_app.store.events import (
    Change,
    ChangeLog,
    ChangeRows,
    Subject,
    Withdrawal,
    lock_log,
)

IDLE_SECONDS = 3600
"""A dataset that has taken no batch for so long gives up the memory for its ids."""

_digests = cache(Digests)
_known_ids: dict[str, KnownIds] = {}


def append(first_id: str, batches: Sequence[Batch]) -> None:
    """Store the batches durably, in their order, and note in each what was left out.

    In one process, only one thread at a time may call this for a dataset.
    """
    digest, known = _digests(), _ids_of(first_id)
    with transaction() as session:
        if log := lock_log(session, first_id):
            # Under the lock, so that an erasure which comes later finds what is stored here.
            refusing = drop_erased(session, first_id, batches, digest)
            for batch in batches:
                _limit_names(log, batch)
            if known.count < log.event_ids:
                known.catch_up(session)
            elif known.count > log.event_ids:
                del _known_ids[first_id]
                raise Problem(503, "database_unavailable", "The database was just reset. Retry.")
            if hashes := _drop_duplicates(known, batches):
                known.store(session, log, hashes)
            add_refusals(session, log, refusing)
            for subject, alike in groupby(batches, lambda batch: batch.subject):
                _add(session, log, subject, [row for each in alike for row in each.rows.values()])
    if log:
        known.remember(hashes, log.event_ids, time())
    else:
        _start_log(first_id)
        append(first_id, batches)


def _ids_of(first_id: str) -> KnownIds:
    for each in list(_known_ids.values()):
        if each.used_at < time() - IDLE_SECONDS:
            _known_ids.pop(each.first_id, None)
    if (known := _known_ids.get(first_id)) is None:
        known = _known_ids[first_id] = KnownIds(first_id, _digests()(first_id).encode())
        with transaction() as session:  # before the lock, as this may take seconds
            limit_idling(session.connection(), 0)
            known.catch_up(session)
    known.used_at = time()
    return known


def _start_log(first_id: str) -> None:
    """In a transaction of its own, since an erasure cannot wait for a row that it does not see."""
    with suppress(IntegrityError), transaction() as session:
        if not any(each.state == "succeeded" for each in versions(session, first_id)):
            raise Problem(404, "not_found", "The dataset has just been deleted.")
        session.add(ChangeLog(first_id=first_id))


def add_refusals(session: Session, log: ChangeLog, user_ids: Iterable[str]) -> None:
    """To a log that is locked."""
    _add(session, log, "users", [{"user_id": user_id, CONSENT: False} for user_id in user_ids])


def _add(session: Session, log: ChangeLog, subject: Subject, rows: ChangeRows) -> None:
    if not rows:
        return
    log.last_seq += 1
    key = {"first_id": log.first_id, "seq": log.last_seq}
    change = {"subject": subject, "size": len(rows), "content": to_json(rows).decode()}
    session.connection().execute(insert(Change), key | change)
    if subject == "users" and (said := {r["user_id"]: r[CONSENT] for r in rows if CONSENT in r}):
        own, digest = Withdrawal.first_id == log.first_id, _digests()
        for keys in batched(map(digest, said), MAX_PARAMETERS, strict=False):
            session.execute(delete(Withdrawal).where(own, Withdrawal.digest.in_(keys)))
        refusing = [user_id for user_id, allows in said.items() if not allows]
        session.add_all(Withdrawal(**key, digest=digest(id_), user_id=id_) for id_ in refusing)
        log.consent_seq = log.last_seq


def _limit_names(log: ChangeLog, batch: Batch) -> None:
    """What is acknowledged must fit into the next version, which has these limits."""
    profile, is_event = batch.destination.profile, batch.subject == "events"
    if batch.subject == "users":
        return
    posted = log.names.get(batch.subject, [])
    known = {None, *posted, *(profile.events if is_event else profile.item_values)}
    limit, noun = (MAX_KINDS, "kinds of event") if is_event else (MAX_COLUMNS, "item fields")
    for place, row in list(batch.rows.items()):
        if known.issuperset(names := row[2:3] if is_event else row):
            continue
        if len(known.union(names)) > limit:
            batch.reject(place, f"The dataset has reached its limit of {limit} {noun}.")
        else:
            posted = [*posted, *set(names).difference(known)]
            known.update(names)
            log.names = log.names | {batch.subject: posted}


def _drop_duplicates(known: KnownIds, batches: Sequence[Batch]) -> list[int]:
    """Give the hashes of the ids that are new."""
    named = [
        (batch, place, known.hash(event_id))
        for batch in batches
        for place, event_id in batch.event_ids.items()
        if place in batch.rows
    ]
    seen, new = known.among([key for _, _, key in named]), []
    for batch, place, key in named:
        if key in seen:
            del batch.rows[place]
            batch.duplicates += 1
        else:
            seen.add(key)
            new.append(key)
    return new
