"""Create the aliases tables."""

revision = "aliases"
down_revision = "runs"


def upgrade() -> None:
    pass
