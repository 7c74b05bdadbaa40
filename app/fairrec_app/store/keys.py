"""API keys, and the log of what was done with them."""

from datetime import datetime
from typing import Any, Literal

from sqlalchemy import ForeignKey, String
from sqlalchemy.orm import Mapped, mapped_column

from fairrec_app.store.database import Base, new_id, now

Scope = Literal["score", "events", "review", "train", "admin"]


class Key(Base):
    __tablename__ = "keys"

    id: Mapped[str] = mapped_column(primary_key=True, default=lambda: new_id("key"))
    name: Mapped[str]
    scope: Mapped[Scope] = mapped_column(String)
    digest: Mapped[str] = mapped_column(unique=True)
    created_at: Mapped[datetime] = mapped_column(default=now)
    revoked_at: Mapped[datetime | None]
    all_datasets: Mapped[bool] = mapped_column(default=False)


class Grant(Base):
    """A dataset, with all its versions, that a key uploaded or was given."""

    __tablename__ = "grants"

    key_id: Mapped[str] = mapped_column(ForeignKey("keys.id"), primary_key=True)
    first_id: Mapped[str] = mapped_column(primary_key=True)


class Event(Base):
    __tablename__ = "audit_log"

    id: Mapped[str] = mapped_column(primary_key=True, default=lambda: new_id("event"))
    at: Mapped[datetime] = mapped_column(default=now)
    key_id: Mapped[str]
    key_name: Mapped[str]
    action: Mapped[str] = mapped_column(index=True)
    target: Mapped[str] = mapped_column(index=True)
    details: Mapped[dict[str, Any]]
    request_id: Mapped[str | None]
