"""The schema's history, for Alembic."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from sqlalchemy import text

from app.store.database import engine


def alembic_config() -> Config:
    config = Config()
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    return config


def migrate() -> None:
    """Bring the schema up to date. Processes that start together take turns."""
    config = alembic_config()
    with engine().begin() as connection:
        sqlite = connection.dialect.name == "sqlite"
        connection.execute(text("BEGIN IMMEDIATE" if sqlite else "SELECT pg_advisory_xact_lock(1)"))
        config.attributes["connection"] = connection
        command.upgrade(config, "head")
