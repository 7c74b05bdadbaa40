"""Merging the parts that deleted versions leave, so that a dataset never has thousands."""

import secrets
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby

from sqlalchemy import delete, exists, select

from fairrec.data.storage import load_joined, save_part
from fairrec_app.damage import Damaged, check_copy
from fairrec_app.store import lifecycle
from fairrec_app.store.database import transaction
from fairrec_app.store.datasets import KeptPart, Link, links, lock_versions
from fairrec_app.store.erasures import ErasureJob
from fairrec_app.store.files import discard, make_folder, storage
from fairrec_app.store.integrity import seal
from fairrec_app.store.jobs import UNFINISHED, Job
from fairrec_app.store.publishing import publishing
from fairrec_worker.attempt import Attempt
from fairrec_worker.erasure.rewriting import SETTLE, Moved

MERGED_AT_ONCE = 8


def merge_kept_parts(first_id: str, attempt: Attempt) -> None:
    """An event is copied only when its part at least doubles, so a few times in its life."""
    with transaction() as session:
        family = links(session, first_id)
    for is_kept, neighbours in groupby(family, lambda link: link.is_kept):
        if is_kept and len(run := list(neighbours)) > MERGED_AT_ONCE:
            # Whatever stands in the way is dealt with by an erasure, a deletion or the next append.
            with suppress(Moved, Damaged, FileNotFoundError):
                if len(small := _small_tail(run)) >= MERGED_AT_ONCE:
                    _merge(first_id, small, attempt)


def _small_tail(run: Sequence[Link]) -> Sequence[Link]:
    """The last parts, down to one that is larger than all those above it together."""
    sizes = [link.folder.fs.du(link.folder.path) for link in run]
    start = next((at for at, size in enumerate(sizes) if 2 * size <= sum(sizes[at:])), len(run))
    return run[start:]


def _merge(first_id: str, parts: Sequence[Link], attempt: Attempt) -> None:
    with transaction() as session:
        rows = session.scalars(select(KeptPart).where(Job.id.in_([p.id for p in parts]))).all()
    for row in rows:  # New checksums must not vouch for old damage.
        check_copy(row, row.folder)
    *lower, top = parts
    path = f"{KeptPart.path_of(top.id)}/merged-{secrets.token_hex(4)}"
    checksums: dict[str, str] = {}

    def fill() -> None:
        save_part(load_joined([part.folder for part in parts]), make_folder(storage() / path))
        checksums.update(seal(storage(), path))

    with publishing(path, fill) as session:
        attempt.fence(session)
        lock_versions(session, first_id)
        # An erasure that starts after this check waits for this job, and then looks again.
        erasing = session.scalar(
            select(exists(select(ErasureJob).where(Job.state.in_(UNFINISHED))))
        )
        if erasing or not set(parts) <= set(links(session, first_id)):
            raise Moved
        session.get_one(KeptPart, top.id).is_append = parts[0].is_append
        session.flush()
        lifecycle.change(session, Job.id == top.id, output=path, checksums=checksums)
        merged = delete(Job).where(Job.id.in_([part.id for part in lower]))
        session.execute(merged, execution_options={"synchronize_session": False})
        for old in [top.output, *(KeptPart.path_of(part.id) for part in lower)]:
            discard(session, old, after=SETTLE)
