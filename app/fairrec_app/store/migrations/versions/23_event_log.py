"""Tables for event log."""

revision = "event_log"
down_revision = "publishing"


def upgrade() -> None:
    pass
