"""Create the audits tables."""

revision = "audits"
down_revision = "exports"


def upgrade() -> None:
    pass
