"""Create the exports tables."""

revision = "exports"
down_revision = "aliases"


def upgrade() -> None:
    pass
