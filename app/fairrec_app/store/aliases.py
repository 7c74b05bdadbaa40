"""Aliases, and the history of where each has pointed."""

from datetime import datetime
from typing import Literal, get_args

from sqlalchemy import ForeignKey, String
from sqlalchemy.orm import Mapped, mapped_column

from fairrec_app.store.database import Base, now

Action = Literal["promote", "rollback"]
Use = Literal["lists", "scores"]
USES: tuple[Use, ...] = get_args(Use)


class Alias(Base):
    __tablename__ = "aliases"

    id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(unique=True)
    run_id: Mapped[str] = mapped_column(ForeignKey("runs.id"), index=True)
    """The foreign key is what keeps a model behind an alias from being deleted."""
    verdict: Mapped[str | None]
    reason: Mapped[str | None]
    serves: Mapped[list[str]]
    move_id: Mapped[str]
    """The move that is in force."""
    updated_at: Mapped[datetime] = mapped_column(default=now)

    unavailable: Mapped[list[str]] = mapped_column(default=list, deferred=True)
    unavailable_items: Mapped[int] = mapped_column(default=0)
    unavailable_version: Mapped[str | None]
    """New with each set, so that API processes read a set only once."""


class AliasMove(Base):
    __tablename__ = "alias_moves"

    id: Mapped[str] = mapped_column(primary_key=True)
    alias_id: Mapped[str] = mapped_column(ForeignKey("aliases.id", ondelete="CASCADE"), index=True)
    rollback_to: Mapped[str | None]
    """The move whose run a rollback from this one brings back."""
    action: Mapped[Action] = mapped_column(String)
    run_id: Mapped[str]
    """No foreign key: the history outlives a run."""
    first_id: Mapped[str | None]
    """The run's dataset, which decides who sees this move."""
    serves: Mapped[list[str]]
    verdict: Mapped[str | None]
    reason: Mapped[str | None]
    key_name: Mapped[str]
    refresh_id: Mapped[str | None]
    """The refresh that made this move. Null if a person did."""
    created_at: Mapped[datetime] = mapped_column(default=now)
