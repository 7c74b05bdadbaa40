"""The state that an alias's page starts with."""

import pytest

from fairrec_app.console.health import health_of

pytestmark = pytest.mark.one_stack

PASSED = {"verdict": "pass", "alarm": False, "outdated": False, "reason": None}
WELL = {
    "run_id": "served",
    "verdict": "pass",
    "latest_check": PASSED,
    "latest_refresh": None,
    "warnings": [],
}
WARNED = {"warnings": ["A warning of the API."]}


def failed_refresh(of_run):
    return WARNED | {"latest_refresh": {"error": {"code": "crashed"}, "live_run_id": of_run}}


@pytest.mark.parametrize(
    ("change", "title"),
    [
        ({}, "Healthy"),
        ({"verdict": None}, "Not confirmed"),
        ({"verdict": "fail"}, "Needs attention"),
        ({"latest_check": None}, "Not confirmed"),
        ({"latest_check": PASSED | {"outdated": True}}, "Not confirmed"),
        ({"latest_check": PASSED | {"verdict": "inconclusive"}}, "Not confirmed"),
        ({"latest_check": PASSED | {"verdict": "fail"}}, "Needs attention"),
        (WARNED | {"latest_check": PASSED | {"outdated": True, "alarm": True}}, "Needs attention"),
        (failed_refresh("served"), "Needs attention"),
        (failed_refresh("replaced since"), "Not confirmed"),
    ],
)
def test_an_alias_is_healthy_only_on_evidence(change, title):
    assert health_of(WELL | change, is_monitored=True).title == title


def test_the_worst_reason_comes_first():
    health = health_of(WELL | WARNED | {"latest_check": PASSED | {"verdict": "fail"}}, True)
    assert health.reasons[0].startswith("Its latest check did not pass")
    assert health_of(WELL, is_monitored=False).title == "Not confirmed"
