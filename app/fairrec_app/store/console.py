"""Who is signed in to the console."""

from datetime import datetime

from sqlalchemy.orm import Mapped, mapped_column

from fairrec_app.store.database import Base


class ConsoleSession(Base):
    """Holds only hashes, so neither the cookie nor the key can be recovered from it."""

    __tablename__ = "console_sessions"

    token_digest: Mapped[str] = mapped_column(primary_key=True)
    key_digest: Mapped[str]
    expires_at: Mapped[datetime] = mapped_column(index=True)
