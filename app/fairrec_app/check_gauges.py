"""The monitored aliases' latest checks, as Prometheus gauges."""

from collections.abc import Iterator
from contextlib import suppress
from typing import get_args

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from fairrec.results import Verdict
from fairrec_app.checks import LatestCheck, latest_check
from fairrec_app.problems import DATABASE_DOWN
from fairrec_app.reach import reachable
from fairrec_app.store.aliases import Alias
from fairrec_app.store.audits import AuditJob
from fairrec_app.store.database import transaction
from fairrec_app.store.monitor import Monitor

_HELP = {
    "monitor_start_timestamp_seconds": "When the alias's monitor was turned on.",
    "check_timestamp_seconds": "When the latest check was asked for.",
    "check_pass_timestamp_seconds": "The same for the latest check that passed, or 0.",
    "check_alarm": "1 if a check has failed and none has passed since.",
    "check_verdict": "1 for the verdict of the latest check, and 0 for the other two.",
    "check_served": "The lists or scores that were served in the latest check's period.",
    "check_requirement_verdict": "As fairrec_check_verdict, for one requirement.",
    "check_gap": "A requirement's gap in the latest check, with the ends of its interval.",
    "check_ratio": "The same for its ratio.",
    "check_tolerance": "The largest gap that passes.",
    "check_min_ratio": "The least ratio that passes.",
}

Sample = tuple[str, dict[str, str], float]


class CheckCollector(Collector):
    """It shows the aliases that the scraping key reaches."""

    def describe(self) -> list[GaugeMetricFamily]:
        return []  # or registering would query the database

    def collect(self) -> Iterator[GaugeMetricFamily]:
        gauges = {name: GaugeMetricFamily(f"fairrec_{name}", text) for name, text in _HELP.items()}
        monitored = select(Alias, Monitor).join(Monitor).where(reachable(Alias))
        with suppress(*DATABASE_DOWN), transaction() as session:
            for alias, monitor in session.execute(monitored).all():
                for name, labels, value in _samples(session, alias, monitor):
                    gauge = gauges[name]
                    gauge.add_sample(gauge.name, {"alias": alias.name, **labels}, value)
        yield from gauges.values()


def _samples(session: Session, alias: Alias, monitor: Monitor) -> Iterator[Sample]:
    yield "monitor_start_timestamp_seconds", {}, monitor.created_at.timestamp()
    passes = (AuditJob.alias_id == alias.id) & (AuditJob.verdict == "pass")
    passed = session.scalar(select(func.max(AuditJob.created_at)).where(passes))
    yield "check_pass_timestamp_seconds", {}, passed.timestamp() if passed else 0
    if check := latest_check(session, alias):
        yield from _of_check(check)


def _of_check(check: LatestCheck) -> Iterator[Sample]:
    yield "check_timestamp_seconds", {}, check.created_at.timestamp()
    yield "check_alarm", {}, check.alarm
    yield from _one_of("check_verdict", {}, check.verdict)
    yield "check_served", {"kind": "lists"}, check.lists.served
    yield "check_served", {"kind": "scores"}, check.scores.served
    for number, each in enumerate(check.requirements, 1):
        labels = {"requirement": str(number), "attribute": each.groups, "criterion": each.criterion}
        yield from _one_of("check_requirement_verdict", labels, each.verdict)
        for name, interval in ("check_gap", each.gap), ("check_ratio", each.ratio):
            for figure, value in interval or ():
                yield name, labels | {"figure": figure}, value
        for name, bound in ("check_tolerance", each.tolerance), ("check_min_ratio", each.min_ratio):
            if bound:
                yield name, labels, bound


def _one_of(name: str, labels: dict[str, str], verdict: Verdict) -> Iterator[Sample]:
    for each in get_args(Verdict):
        yield name, labels | {"verdict": each}, each == verdict
