"""How often a check fails a service that meets its bound, and catches one that does not.

    python -m benchmarks.false_alarms [--checks 1000]

The site has 4,000 users and 8 categories, and its bound on the exposure gap is 0.03. A true gap of
exactly 0.03 is the worst case for false alarms. Every 50 checks, the site is made anew. The first
100 periods of each row also get an ordinary audit, which does not allow for who happened to come.
"""

import argparse
from collections import Counter

from fairrec import audit_outside
from fairrec.monitoring.check import check_served
from tests.logs import lists_table
from tests.monitoring.site import SPEC, Site

CHECKS_A_SITE, AUDITS = 50, 100
# The true gap, the share of users who disclosed, lists in a period, and the share of --checks.
CASES = [
    (0.03, 1.0, 100, 1),
    (0.03, 1.0, 1000, 1),
    (0.03, 1.0, 10_000, 0.5),
    (0.03, 0.4, 1000, 0.3),
    (0.0, 1.0, 10_000, 0.05),
    (0.06, 1.0, 10_000, 0.05),
    (0.1, 1.0, 1000, 0.05),
    (0.1, 0.4, 1000, 0.05),
    (0.1, 0.4, 10_000, 0.05),
]


def simulate(gap: float, disclosed: float, lists: int, periods: int) -> tuple[Counter, Counter]:
    checks, audits = Counter(), Counter()
    for period in range(periods):
        if period % CHECKS_A_SITE == 0:
            site = Site(gap, disclosed=disclosed, seed=period)
        user, items = site.visit(lists)
        verdict = check_served(site.dataset, SPEC, lists=site.sample(user, items)).summary.verdict
        checks[verdict] += 1
        checks["wrong pass"] += verdict == "pass" and site.true_gap(user, items) > SPEC.tolerance
        if period < AUDITS:
            table = lists_table(site.dataset, items, user, request_id=range(len(user)))
            audits[audit_outside(site.dataset, table, SPEC).test.verdict] += 1
    return checks, audits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checks", type=int, default=1000)
    arguments = parser.parse_args()
    print("| True gap | Disclosed | Lists | Checks | Fail | Pass | Wrong pass | Audits that fail |")
    print("|---" * 8 + "|")
    for gap, disclosed, lists, part in CASES:
        periods = max(round(part * arguments.checks), 1)
        checks, audits = simulate(gap, disclosed, lists, periods)
        counts = (checks[name] for name in ("fail", "pass", "wrong pass"))
        cells = gap, f"{disclosed:.0%}", f"{lists:,}", f"{periods:,}", *counts
        print("", *cells, f"{audits['fail']} of {audits.total()} |", sep=" | ", flush=True)


if __name__ == "__main__":
    main()
