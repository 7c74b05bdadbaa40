"""Tables for events, items and answers that are posted one batch at a time."""

import sqlalchemy as sa
from alembic import op

revision = "live_events"
down_revision = "event_log"


def upgrade() -> None:
    op.create_table(
        "change_logs",
        sa.Column("first_id", sa.String(), primary_key=True),
        sa.Column("last_seq", sa.BigInteger(), nullable=False),
        sa.Column("pruned_through", sa.BigInteger(), nullable=False),
        sa.Column("consent_seq", sa.BigInteger(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("event_ids", sa.BigInteger(), nullable=False),
        sa.Column("names", sa.JSON(), nullable=False),
    )
    op.create_table(
        "changes",
        _log_id(),
        sa.Column("seq", sa.BigInteger(), primary_key=True),
        sa.Column("subject", sa.String(), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("content", sa.String(), nullable=False),
    )
    op.create_table(
        "withdrawals",
        _log_id(),
        sa.Column("digest", sa.String(), primary_key=True),
        sa.Column("user_id", sa.JSON(), nullable=False),
        sa.Column("seq", sa.BigInteger(), nullable=False),
    )
    op.create_table(
        "event_ids",
        _log_id(),
        sa.Column("count", sa.BigInteger(), primary_key=True),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("hashes", sa.LargeBinary(), nullable=False),
    )


def _log_id() -> sa.Column[str]:
    log = sa.ForeignKey("change_logs.first_id", ondelete="CASCADE")
    return sa.Column("first_id", sa.String(), log, primary_key=True)
