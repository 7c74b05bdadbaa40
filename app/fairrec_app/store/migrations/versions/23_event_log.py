"""Let the versions of a dataset share files, and note which live changes each holds."""

import sqlalchemy as sa
from alembic import op

revision = "event_log"
down_revision = "publishing"


def upgrade() -> None:
    op.add_column(
        "datasets", sa.Column("changes_through", sa.BigInteger, nullable=False, server_default="0")
    )
