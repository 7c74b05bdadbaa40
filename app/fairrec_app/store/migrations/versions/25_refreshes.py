"""Create the tables of refreshes and timetables, and say which runs and moves a refresh made."""

import sqlalchemy as sa
from alembic import op

revision = "refreshes"
down_revision = "live_events"


def upgrade() -> None:
    alias = sa.ForeignKey("aliases.id", ondelete="CASCADE")
    op.create_table(
        "timetables",
        sa.Column("alias_id", sa.String(), alias, primary_key=True),
        sa.Column("task", sa.String(), primary_key=True),
        sa.Column("cron", sa.String(), nullable=False),
        sa.Column("timezone", sa.String(), nullable=False),
        sa.Column("settings", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("next_at", sa.Double(), nullable=False, index=True),
        sa.Column("last_at", sa.Double()),
    )
    job = sa.ForeignKey("jobs.id", ondelete="CASCADE")
    op.create_table(
        "refreshes",
        sa.Column("id", sa.String(), job, primary_key=True),
        sa.Column("alias_id", sa.String(), sa.ForeignKey("aliases.id"), nullable=False, index=True),
        sa.Column("alias", sa.String(), nullable=False),
        sa.Column("first_id", sa.String(), nullable=False),
        sa.Column("scheduled", sa.Boolean(), nullable=False),
        sa.Column("window_days", sa.Double()),
        sa.Column("keep", sa.Integer()),
        sa.Column("move_id", sa.String(), nullable=False),
        sa.Column("live_run_id", sa.String(), nullable=False),
        sa.Column("begun_at", sa.DateTime(timezone=True)),
        sa.Column("dataset_id", sa.String()),
        sa.Column("made_dataset", sa.Boolean(), nullable=False),
        sa.Column("run_id", sa.String()),
        sa.Column("result", sa.JSON(none_as_null=True)),
    )
    op.add_column("runs", sa.Column("start_id", sa.String()))
    op.add_column("alias_moves", sa.Column("refresh_id", sa.String()))
