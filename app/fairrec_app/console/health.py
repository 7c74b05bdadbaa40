"""Whether an alias is healthy, from its run, its latest check and its latest refresh."""

from collections.abc import Iterator
from dataclasses import dataclass

from fairrec.results import Verdict
from fairrec_app.console.api import Json

_TITLES: dict[Verdict, str] = {
    "fail": "Needs attention",
    "inconclusive": "Not confirmed",
    "pass": "Healthy",
}
_OF_THE_RUN: dict[str | None, tuple[Verdict, str]] = {
    "fail": ("fail", "The run that it serves failed its audit."),
    "inconclusive": ("inconclusive", "The audit of the run that it serves was inconclusive."),
    None: ("inconclusive", "The run that it serves has had no fairness audit."),
}
_ALL_WELL = "Its run passed the audit, and what it has served passed the latest check."


@dataclass(frozen=True)
class Health:
    tone: Verdict
    title: str
    reasons: list[str]


def health_of(alias: Json, is_monitored: bool) -> Health:
    """It is healthy only on evidence: an alias that nobody has checked is not confirmed."""
    concerns = sorted(_concerns(alias, is_monitored), key=lambda concern: concern[0] != "fail")
    tone = concerns[0][0] if concerns else "pass"
    return Health(tone, _TITLES[tone], [reason for _, reason in concerns] or [_ALL_WELL])


def _concerns(alias: Json, is_monitored: bool) -> Iterator[tuple[Verdict, str]]:
    if alias["verdict"] in _OF_THE_RUN:
        yield _OF_THE_RUN[alias["verdict"]]
    check, refresh = alias["latest_check"], alias["latest_refresh"]
    is_stuck = refresh and refresh["error"] and refresh["live_run_id"] == alias["run_id"]
    is_alarming = (check and check["alarm"]) or is_stuck
    for warning in alias["warnings"]:
        yield "fail" if is_alarming else "inconclusive", warning
    if not is_monitored:
        yield "inconclusive", "The monitor is off, so what it really serves is not checked."
    elif not check:
        yield "inconclusive", "What it really serves has not been checked yet."
    elif check["outdated"]:
        yield "inconclusive", "The alias has changed since its latest check."
    elif check["verdict"] != "pass":
        yield check["verdict"], f"Its latest check did not pass. {check['reason'] or ''}"
