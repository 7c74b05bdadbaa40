"""The lists and scores that monitors have recorded, and those that API processes still hold."""

import time

from sqlalchemy import select, true

from fairrec.monitoring import records
from fairrec_app.store.database import transaction
from fairrec_app.store.monitor import ServedBatch, ask_for_flush, await_flush
from fairrec_worker.erasure.state import Erasure

AT_A_TIME = 100


def erase(erasure: Erasure) -> None:
    """A record holds no answer and no consent, so only the erasure of a whole user changes it."""
    if erasure.job.what != "user":
        return
    # From this commit on, every process leaves the users out of what it writes.
    with transaction() as session:
        if not ask_for_flush(session, true()):
            return
    await_flush(time.time())
    first_id, after = erasure.job.first_id, ""
    batches = select(ServedBatch.id, ServedBatch.rows).order_by(ServedBatch.id).limit(AT_A_TIME)
    batches = batches.where(ServedBatch.first_id == first_id if first_id else true())
    while True:
        with transaction() as session:
            some = session.execute(batches.where(ServedBatch.id > after)).all()
        if not some:
            return
        for batch_id, packed in some:
            if users := erasure.find(records.unpack(packed)["user_id"].unique().to_pylist()):
                _rewrite(erasure, batch_id, users)
        after = some[-1].id


def _rewrite(erasure: Erasure, batch_id: str, users: set[str]) -> None:
    """It is read again under a lock, since another erasure may be rewriting it too."""
    with erasure.step() as session:
        if batch := session.get(ServedBatch, batch_id, with_for_update=True):
            kept = records.without_users(records.unpack(batch.rows), users)
            erasure.receipt.served_records += batch.recorded - len(kept)
            batch.rows, batch.recorded = records.pack(kept), len(kept)
