"""The service's configuration, read from `FAIRREC_*` environment variables."""

from functools import cache
from pathlib import Path

from pydantic import ByteSize, Field, PositiveFloat, PositiveInt, SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict


class ServiceSettings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="FAIRREC_", env_ignore_empty=True, hide_input_in_errors=True
    )

    home: Path = Path("~/.fairrec")
    """Holds the database, broker and files that are not configured to be elsewhere."""
    database_url: str | None = Field(None, repr=False)
    broker_url: str | None = Field(None, repr=False)
    storage_url: str | None = None
    admin_key: SecretStr | None = None

    max_upload_size: ByteSize = ByteSize(8 * 2**30)
    max_unpacked_size: ByteSize = ByteSize(8 * 2**30)
    """Of each uploaded file."""
    max_rows: PositiveInt = 100_000_000
    """Of each uploaded file, and of a dataset."""
    max_body_size: ByteSize = ByteSize(16 * 2**20)
    """For every request that is not an upload."""
    max_queued_jobs: PositiveInt = 1000
    """Of each kind, so that a queue full of runs never keeps an erasure out."""
    model_cache_size: ByteSize = ByteSize(2 * 2**30)
    """Memory for loaded models in each API process."""
    recent_events_size: ByteSize = ByteSize(512 * 2**20)
    """Memory for the posted events of each model behind an alias, in each API process."""
    event_id_days: PositiveFloat = 30
    """How long a posted `event_id` is remembered, so that a retry adds nothing."""
    max_event_ids: PositiveInt = 25_000_000
    """The most ids that one dataset remembers. Each takes 8 bytes in every API process."""

    job_time_limit: PositiveFloat = 24 * 3600
    job_memory_limit: ByteSize | None = None
    lease_seconds: PositiveFloat = 15
    """How long a worker may be silent before its jobs go to another."""
    max_attempts: PositiveInt = 5

    debug: bool = False
    """Log the messages of unexpected exceptions, which may quote personal data."""

    @field_validator("home")
    @classmethod
    def _absolute(cls, home: Path) -> Path:
        return home.expanduser().absolute()

    @property
    def embedded(self) -> bool:
        return self.broker_url is None

    @property
    def key_file(self) -> Path:
        return self.home / "admin.key"

    def find_admin_key(self) -> str | None:
        """The configured key, or else the one that the first start made."""
        if self.admin_key:
            return self.admin_key.get_secret_value()
        return self.key_file.read_text().strip() if self.key_file.exists() else None


@cache
def settings() -> ServiceSettings:
    return ServiceSettings()
