"""Tables for monitor."""

revision = "monitor"
down_revision = "refreshes"


def upgrade() -> None:
    pass
