"""Tables for refreshes."""

revision = "refreshes"
down_revision = "live_events"


def upgrade() -> None:
    pass
