"""Tables for live events."""

revision = "live_events"
down_revision = "event_log"


def upgrade() -> None:
    pass
