"""Create the erasures tables."""

revision = "erasures"
down_revision = "audits"


def upgrade() -> None:
    pass
