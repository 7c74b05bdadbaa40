"""Keeping posted events and answers from undoing an erasure."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import batched
from typing import Any

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from fairrec.reading.cells.answers import CONSENT
from fairrec.reading.options import ErasureScope
from fairrec_app.changes.batch import Batch
from fairrec_app.store.database import MAX_PARAMETERS
from fairrec_app.store.erasures import Digests, Tombstone
from fairrec_app.store.events import (
    Withdrawal,
    user_of,
)

_TOMBSTONES = select(Tombstone.digest, Tombstone.what, Tombstone.attributes).where(
    Tombstone.first_id.is_(None) | (Tombstone.first_id == bindparam("id"))
)
_ANY_TOMBSTONE = _TOMBSTONES.limit(1)
_TOMBSTONES_AMONG = _TOMBSTONES.where(Tombstone.digest.in_(bindparam("keys", expanding=True)))


def drop_erased(
    session: Session, first_id: str, batches: Sequence[Batch], digest: Digests
) -> set[str]:
    """Remove from the batches what an erasure took away.

    Returns:
        The users among them who refuse inference by an erasure, and of whom the log does not yet
        say so.
    """
    batches = [batch for batch in batches if batch.subject != "items"]
    if not batches or not session.connection().scalar(_ANY_TOMBSTONE, {"id": first_id}):
        return set()
    user_ids = {user_of(row) for batch in batches for row in batch.rows.values()}
    users = {digest(user_id): user_id for user_id in user_ids}
    demands: dict[str, list[tuple[ErasureScope, list[str] | None]]] = defaultdict(list)
    for keys in batched(users, MAX_PARAMETERS, strict=False):
        found = session.connection().execute(_TOMBSTONES_AMONG, {"id": first_id, "keys": keys})
        for key, what, attributes in found:
            demands[users[key]].append((what, attributes))
    if not demands:
        return set()
    for batch in batches:
        for place, row in list(batch.rows.items()):
            if any(after_erasure(row, *demand) != row for demand in demands.get(user_of(row), ())):
                del batch.rows[place]
                batch.erased += 1
    # A model knows nothing of the refusal of a user who was new to it.
    refusing = {id_ for id_, each in demands.items() if all(what != "user" for what, _ in each)}
    stated = select(Withdrawal.user_id).filter_by(first_id=first_id)
    for keys in batched([*map(digest, refusing)], MAX_PARAMETERS, strict=False):
        refusing.difference_update(session.scalars(stated.where(Withdrawal.digest.in_(keys))))
    return refusing


def after_erasure(row: Any, what: ErasureScope, attributes: Iterable[str] | None) -> Any:
    """A user's event or answer without what an erasure takes away; None if that is all of it."""
    if what == "user":
        return None
    if not isinstance(row, dict):
        return row
    answers = row.keys() - {"user_id", CONSENT} if what == "attribute" else set()
    gone = dict.fromkeys(answers.intersection(attributes or answers))
    return row | gone | ({CONSENT: False} if CONSENT in row else {})
