"""What a check finds, in brief. The full figures are in its audit's result."""

from datetime import datetime

from fairrec.results import Finding, Interval, Verdict

FALSE_ALARM_RATE = 0.001
"""The default for the greatest chance that one check fails a service that meets its bounds."""


class CheckedRequirement(Finding):
    """One of the run's requirements. It has no figures if what was served cannot show it."""

    attribute: str | list[str]
    criterion: str
    tolerance: float | None = None
    min_ratio: float | None = None
    verdict: Verdict
    gap: Interval | None = None
    ratio: Interval | None = None
    category: str | None = None
    """For `exposure`, the most uneven category."""
    reason: str | None = None
    """Why it is not a pass, where the figures alone do not say so."""

    @property
    def groups(self) -> str:
        """The attribute, or those of an intersection, as one name."""
        return self.attribute if isinstance(self.attribute, str) else " & ".join(self.attribute)


class Volume(Finding):
    served: int = 0
    judged: int = 0
    """Fewer than were served if they were sampled, or if their users are unknown or erased."""


class CheckSummary(Finding):
    verdict: Verdict
    """The worst of the requirements' verdicts."""
    reason: str | None = None
    """The reason of the first requirement that has this verdict, if it has one."""
    requirements: list[CheckedRequirement] = []  # noqa: RUF012
    """All of the run's requirements, in order."""
    lists: Volume = Volume()
    scores: Volume = Volume()
    from_earlier_runs: int = 0
    """How many of those came from runs that the alias served before the live one."""
    since: datetime | None = None
    """When the first of them was served; null if nothing was."""
