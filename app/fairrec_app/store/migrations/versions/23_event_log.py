"""Let the versions of a dataset share files, and note which live changes each holds."""

import sqlalchemy as sa
from alembic import op

revision = "event_log"
down_revision = "publishing"


def upgrade() -> None:
    op.add_column(
        "datasets", sa.Column("changes_through", sa.BigInteger, nullable=False, server_default="0")
    )
    op.add_column(
        "datasets", sa.Column("is_append", sa.Boolean, nullable=False, server_default=sa.false())
    )
    op.create_table(
        "kept_parts",
        sa.Column("id", sa.String, sa.ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("first_id", sa.String, nullable=False, index=True),
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("is_append", sa.Boolean, nullable=False),
    )
