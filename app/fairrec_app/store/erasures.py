"""Erasures and their tombstones. Once an erasure has ended, only keyed hashes of its ids remain."""

import hmac
import secrets
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, ConfigDict
from sqlalchemy import ColumnElement, String, select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Mapped, mapped_column

from fairrec.reading.options import ErasureScope
from fairrec_app.store.database import Base, transaction
from fairrec_app.store.jobs import Job, job_id

USER_IDS = "user_ids"
"""The name of an erasure's upload: a JSON list."""


class Receipt(BaseModel):
    """What an erasure changed."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    users_requested: int
    users_found: int = 0
    """Those of them who were in a dataset, in what was posted to it, or in a run's predictions."""
    datasets: list[str] = []
    """Versions that were rewritten. Their cached base models were deleted."""
    changes: list[str] = []
    """Datasets, by their first id, whose posted events or answers were rewritten."""
    runs: list[str] = []
    """Runs that are no longer reproducible. Erased users left their models and predictions."""
    models: list[str] = []
    """Runs whose stored model or predictions were rewritten."""
    retrain: list[str] = []
    """Runs whose models learned from what was erased, and should be trained again."""
    aliases: list[str] = []
    """Aliases that serve one of those models."""
    audits: list[str] = []
    """Audits whose figures rest on what was erased. They hold nothing about one person."""
    exports: list[str] = []
    """Exports that were deleted."""
    served_records: int = 0
    """Lists and scores that monitors had recorded for the users, and that were deleted."""
    restarted: list[str] = []
    """Jobs that were under way, and started again on what is left."""
    errors: list[str] = []
    """Failed jobs whose error message named one of the users."""
    damaged: list[str] = []
    """Datasets and runs with a file that could not be read. The erasure fails if there are any."""


class ErasureJob(Job):
    """Its upload is the list of ids, which is deleted before it succeeds."""

    __tablename__ = "erasures"
    __mapper_args__ = {"polymorphic_identity": "erasure"}  # noqa: RUF012
    default_queue = "data"

    id: Mapped[str] = job_id()
    first_id: Mapped[str | None]
    """The dataset whose versions it reaches; null for all datasets."""
    what: Mapped[ErasureScope] = mapped_column(String)
    attributes: Mapped[list[str] | None]
    receipt: Mapped[dict[str, Any]]
    checkpoint: Mapped[dict[str, Any] | None]
    """What a later attempt must know beside the receipt."""


class Tombstone(Base):
    """Outlives its erasure's row and its dataset, and holds until it is lifted."""

    __tablename__ = "tombstones"

    erasure_id: Mapped[str] = mapped_column(primary_key=True)
    digest: Mapped[str] = mapped_column(primary_key=True, index=True)
    first_id: Mapped[str | None]
    what: Mapped[ErasureScope] = mapped_column(String)
    attributes: Mapped[list[str] | None]


class TombstoneKey(Base):
    __tablename__ = "tombstone_key"

    id: Mapped[str] = mapped_column(primary_key=True)
    secret: Mapped[str]


class Digests:
    """Hashes user ids with this deployment's key, which is made on first use."""

    def __init__(self) -> None:
        with suppress(IntegrityError), transaction() as session:
            if session.get(TombstoneKey, "key") is None:
                session.add(TombstoneKey(id="key", secret=secrets.token_hex(32)))
        with transaction() as session:
            key = session.get_one(TombstoneKey, "key").secret.encode()
        self._keyed = hmac.new(key, digestmod="sha256")

    def __call__(self, user_id: str) -> str:
        # `hmac.digest` would give up the GIL for each id, and a busy process is slow to return it.
        mac = self._keyed.copy()
        mac.update(user_id.encode(errors="replace"))
        return mac.hexdigest()[:32]


class Tombstones:
    """A set of tombstones in memory, to be asked about ids."""

    def __init__(self, which: ColumnElement[bool]) -> None:
        self._demands: dict[str, set[tuple[ErasureScope, tuple[str, ...]]]] = defaultdict(set)
        rows = select(Tombstone.digest, Tombstone.what, Tombstone.attributes).where(which)
        with transaction() as session:
            for digest, what, attributes in session.execute(rows):
                self._demands[digest].add((what, tuple(attributes or ())))
        self._digest = Digests()

    @classmethod
    def of_dataset(cls, first_id: str) -> Tombstones:
        return cls(Tombstone.first_id.is_(None) | (Tombstone.first_id == first_id))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tombstones) and self._demands == other._demands

    def __contains__(self, user_id: str) -> bool:
        return bool(self._demands) and self._digest(user_id) in self._demands

    def demands(
        self, user_ids: Iterable[str]
    ) -> dict[tuple[ErasureScope, tuple[str, ...]], list[str]]:
        """For each kind of erasure and its attributes, those of these users who asked for it."""
        found = defaultdict(list)
        for user_id in user_ids if self._demands else ():
            for demand in self._demands.get(self._digest(user_id), ()):
                found[demand].append(user_id)
        return found
