"""Training an alias's model again, on request or on a schedule."""

from fairrec.client.jobs import CancellableJobs
from fairrec.client.models import Refresh, Schedule


class Refreshes(CancellableJobs[Refresh]):
    """`all(alias="production")` gives the refreshes of one alias."""

    model = Refresh

    def create(
        self, alias: str, *, window_days: float | None = None, keep: int | None = None
    ) -> Refresh:
        """Train on the latest data, and promote the run if it passes and is accurate enough.

        Args:
            alias: The name of the alias whose run is trained again.
            window_days: Learn only from this many last days. Default: as the live run did.
            keep: Delete its version and its run once this many newer refreshes exist, as a
                schedule does. By default they stay.

        Returns:
            The job. After `Client.wait`, its `result` has `run_id`, `promoted` and `reason`.
        """
        body = {"window_days": window_days, "keep": keep}
        answer = self._connection.start("aliases", alias, "refreshes", json=body)
        return Refresh.model_validate(answer)

    def schedule(
        self,
        alias: str,
        cron: str,
        *,
        timezone: str = "UTC",
        window_days: float | None = None,
        keep: int | None = None,
    ) -> Schedule:
        """Refresh an alias on a timetable, in place of any that it had.

        Args:
            alias: The name of the alias.
            cron: Five fields, as in `30 3 * * mon`, or a word such as `@daily`.
            timezone: Whose clocks `cron` follows, as in `Europe/Berlin`.
            window_days: As for `create`.
            keep: How many of the latest scheduled refreshes keep their version and run. Default: 5.
        """
        body = {"cron": cron, "timezone": timezone, "window_days": window_days}
        stated = body if keep is None else {**body, "keep": keep}
        answer = self._connection.send("PUT", "aliases", alias, "schedule", json=stated)
        return Schedule.model_validate(answer.json())

    def unschedule(self, alias: str) -> None:
        """Start no more refreshes of this alias. One that is under way goes on."""
        self._connection.send("DELETE", "aliases", alias, "schedule")
