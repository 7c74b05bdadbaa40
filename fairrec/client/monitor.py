"""The monitor of an alias, and its checks."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from fairrec.client.connection import Connection
from fairrec.client.models import Answer, Audit
from fairrec.monitoring.results import CheckSummary
from fairrec.results import Verdict


class Monitor(Answer):
    cron: str | None
    timezone: str
    keep_days: float
    max_per_hour: int
    false_alarm_rate: float
    next_at: datetime | None
    recorded: int
    """The lists and scores that are stored."""
    stored_bytes: int


class Check(Audit):
    """An audit of what an alias served. Its verdict and summary are None until it has succeeded."""

    run_id: str
    verdict: Verdict | None
    check: CheckSummary | None


@dataclass
class Monitors:
    _connection: Connection

    def set(self, alias: str, cron: str | None = "@daily", **settings: Any) -> Monitor:
        """Record what an alias serves, and check it on a timetable.

        Args:
            alias: The alias's name.
            cron: When to check, as in `0 6 * * *`. With None, it is checked only on request.
            **settings: `keep_days`, `timezone`, `max_per_hour` and `false_alarm_rate`. One that
                is left out goes back to its default.
        """
        body = {"cron": cron, **settings}
        answer = self._connection.send("PUT", "aliases", alias, "monitor", json=body)
        return Monitor.model_validate(answer.json())

    def get(self, alias: str) -> Monitor:
        """The monitor's settings, and how much it holds."""
        return Monitor.model_validate(self._connection.get("aliases", alias, "monitor"))

    def delete(self, alias: str) -> None:
        """Stop recording, and delete what has been recorded. The checks stay."""
        self._connection.send("DELETE", "aliases", alias, "monitor")

    def check(self, alias: str) -> Check:
        """Start an audit of what the alias has served since the last check.

        Returns:
            A job for `Client.wait`. `Client.audits.report` saves its report.
        """
        return Check.model_validate(self._connection.start("aliases", alias, "checks"))

    def checks(self, alias: str) -> Iterator[Check]:
        """The alias's checks, newest first."""
        return map(Check.model_validate, self._connection.pages("aliases", alias, "checks"))

    def plot(self, alias: str, to: str | Path, limit: int = 90) -> Path:
        """Save a plot of the latest `limit` checks as SVG, in the file `to`."""
        return self._connection.download("aliases", alias, "checks", "plot", to=to, limit=limit)
