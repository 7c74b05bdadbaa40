"""Create the console tables."""

revision = "console"
down_revision = "experiments"


def upgrade() -> None:
    pass
