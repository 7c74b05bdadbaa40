"""Create the tables of monitors and of what they record, and let an audit be a check."""

import sqlalchemy as sa
from alembic import op

revision = "monitor"
down_revision = "refreshes"


def upgrade() -> None:
    alias = sa.ForeignKey("aliases.id", ondelete="CASCADE")
    op.create_table(
        "monitors",
        sa.Column("alias_id", sa.String(), alias, primary_key=True),
        sa.Column("keep_days", sa.Double(), nullable=False),
        sa.Column("max_per_hour", sa.Integer(), nullable=False),
        sa.Column("false_alarm_rate", sa.Double(), nullable=False),
        sa.Column("flushes", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
    )
    monitor = sa.ForeignKey("monitors.alias_id", ondelete="CASCADE")
    op.create_table(
        "served_batches",
        sa.Column("id", sa.String(), primary_key=True),
        sa.Column("alias_id", sa.String(), monitor, nullable=False),
        sa.Column("first_id", sa.String(), nullable=False, index=True),
        sa.Column("run_id", sa.String(), nullable=False),
        sa.Column("about", sa.String(), nullable=False),
        sa.Column("first_at", sa.Double(), nullable=False),
        sa.Column("served", sa.Integer(), nullable=False),
        sa.Column("recorded", sa.Integer(), nullable=False),
        sa.Column("share", sa.Double(), nullable=False),
        sa.Column("check_id", sa.String()),
        sa.Column("judged", sa.Boolean(), nullable=False),
        sa.Column("rows", sa.LargeBinary(), nullable=False),
        sa.Index(None, "alias_id", "judged"),
        sa.Index(None, "alias_id", "first_at"),
    )
    op.create_table(
        "unwritten_lists",
        sa.Column("process_id", sa.String(), primary_key=True),
        sa.Column("alias_id", sa.String(), primary_key=True),
        sa.Column("first_at", sa.Double(), nullable=False),
    )
    op.add_column("audits", sa.Column("alias_id", sa.String(), index=True))
    op.add_column("audits", sa.Column("run_id", sa.String()))
    op.add_column(
        "audits", sa.Column("scheduled", sa.Boolean(), nullable=False, server_default="0")
    )
    op.add_column("audits", sa.Column("summary", sa.JSON(none_as_null=True)))
