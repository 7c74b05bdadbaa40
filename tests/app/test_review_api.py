"""What a `review` key reads of two dataset versions that differ in one person's answer."""

import json
import re
from typing import Literal

import numpy as np
import pandas as pd
import pytest

from fairrec.audit.verdict import verdict_of
from fairrec.data.sample import write_sample
from fairrec.results import AuditResult, DataSummary, Evaluation, Finding, Gap, Interval, RunResult
from fairrec_app.review import coarsen
from tests.app.test_console import page_of, signed_in
from tests.app.test_reach_api import new_key, operations
from tests.service import FAIR, QUICK, path_of

pytestmark = pytest.mark.one_stack

NAMES = {"F": "Group-Ash", "M": "Group-Birch"}
SETTINGS = ".k", ".list_length", ".tolerance"
LEAKS = re.compile("|".join([*NAMES.values(), r"\b[0-9a-f]{64}\b"]))


def leaves(value, path=""):
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(inner, f"{path}.{key}")
    else:
        yield path, value


def differences(first, second):
    first, second = dict(leaves(first)), dict(leaves(second))
    paths = first.keys() | second.keys()
    return {path for path in paths if first.get(path) != second.get(path)}


@pytest.fixture(scope="module")
def pair(api, tmp_path_factory):
    """Each version's jobs. In the second, one member of a group has withdrawn their answer."""
    files = write_sample(tmp_path_factory.mktemp("pair"), users=1000, items=80, rows_per_user=25)
    users = pd.read_csv(files["users"], dtype=str).replace({"gender": NAMES})
    users.to_csv(files["users"], index=False)
    person = users.user_id[users.gender == NAMES["F"]].iloc[0]
    first = api.upload(files)
    blank = {"users": ("users.csv", f"user_id,gender\n{person},\n")}
    versions = [first, api.finish(api.post(f"{path_of(first)}/versions", files=blank))]

    made = []
    for dataset in versions:
        run = api.train(dataset, "posterior", **FAIR, **QUICK)
        api.put("/v1/aliases/reviewed", json={"run_id": run["id"], "reason": "a test"})
        scores = made[0]["scores"] if made else api.get(f"{path_of(run)}/predictions").text
        spec = {"spec": json.dumps({"dataset_id": dataset["id"], **FAIR})}
        audit = api.post("/v1/audits", files={"scores": ("scores.csv", scores)}, data=spec)
        lists = api.train(dataset, "posterior", **FAIR, **QUICK, objective="ranking")
        made.append(
            {
                "dataset": dataset,
                "run": run,
                "lists": lists,
                "audit": api.finish(audit),
                "scores": scores,
            }
        )
    api.put("/v1/aliases/reviewed/monitor", json={"cron": None}).raise_for_status()
    api.put("/v1/aliases/reviewed/schedule", json={"cron": "0 0 29 2 *"}).raise_for_status()
    made[1]["refresh"] = api.finish(api.post("/v1/aliases/reviewed/refreshes"))
    yield made
    api.delete("/v1/aliases/reviewed")


@pytest.fixture(scope="module")
def analyst(api, pair):
    return new_key(api, "review", datasets=[pair[0]["dataset"]["id"]])


@pytest.mark.parametrize("kind", ["run", "lists", "audit"])
def test_the_exact_results_name_the_persons_group_and_the_reviewed_ones_do_not(analyst, pair, kind):
    exact = [version[kind]["result"] for version in pair]
    telling = differences(*exact)
    assert {f".data.groups.{NAMES['F']}.users", ".users.disclosed"} <= telling
    assert telling & {".data.fingerprint", ".data.dataset_fingerprint"}
    assert f".reconstruction.rho.{NAMES['F']}.estimate" in telling

    shown = [analyst.read(version[kind])["result"] for version in pair]
    for result, truth in zip(shown, exact, strict=True):
        assert not LEAKS.search(json.dumps(result))
        assert result["test"]["verdict"] == truth["test"]["verdict"]
        assert not [path for path, value in leaves(result) if "worst_case" in path and value]
        gap = "exposure" if kind == "lists" else "dp"
        rounded, true = result["test"][gap], truth["test"][gap]
        assert rounded["low"] <= true["low"] <= true["high"] <= rounded["high"]
        step = result["test"]["requirements"][0]["tolerance"] / 2
        for path, value in leaves(result):
            if type(value) in (int, float) and not path.endswith(SETTINGS):
                whole_steps = value == pytest.approx(round(value / step) * step, rel=1e-12)
                assert whole_steps or value == float(f"{value:.3g}"), path
                assert type(value) is float or value % 10 == 0, path


def test_swapping_the_groups_changes_nothing_that_is_shown(pair):
    """So whatever differs between two versions cannot say in which group a person was."""
    for kind in ("run", "lists", "audit"):
        model = AuditResult if kind == "audit" else RunResult
        text = json.dumps(pair[1][kind]["result"])
        swap = dict(zip(NAMES.values(), reversed(NAMES.values()), strict=True))
        swapped = re.sub("|".join(swap), lambda name, swap=swap: swap[name[0]], text)
        assert swapped != text
        one, other = (coarsen(model.model_validate_json(each), 0.01) for each in (text, swapped))
        assert one.model_dump_json() == other.model_dump_json()


def test_no_route_or_page_gives_a_review_key_a_group_a_hash_or_a_count(api, service, analyst, pair):
    jobs = [version[kind] for version in pair for kind in ("dataset", "run", "lists", "audit")]
    jobs.append(pair[1]["refresh"])
    counts = [version["run"]["result"]["users"]["disclosed"] for version in pair]
    exact = re.compile(rf"[:>]\s*({'|'.join(str(n) for n in counts if n % 10)})\b(?!\.)")
    texts = {}
    for method, path, operation in operations(api):
        if "x-scope" not in operation:
            continue
        ids = [job["id"] for job in jobs if path_of(job).startswith(path.partition("{")[0])]
        for id in ids if "{id}" in path and ids else ["missing"]:
            url = re.sub(r"{\w+}", "reviewed", path.replace("{id}", id))
            reply = analyst.request(method, url)
            if reply.status_code != 403:
                assert (method, reply.status_code) == ("GET", 200), path
                texts[url] = reply.text
    with signed_in(service, analyst.made["key"]) as browser:
        pages = [f"/console/{name}" for name in ("datasets", "runs", "audits", "aliases/reviewed")]
        pages += [
            *map(page_of, jobs[:-1]),
            f"/console/compare?run={jobs[1]['id']}&run={jobs[5]['id']}",
        ]
        for page in [*pages, f"{page_of(jobs[1])}/report"]:
            texts[page] = browser.get(page).raise_for_status().text
            assert texts[page].count('method="post"') <= 1, page  # signing out
    assert len(texts) > 30
    for url, text in texts.items():
        assert not LEAKS.search(text), url
        assert not exact.search(text), url
    whole = api.get(f"{path_of(jobs[1])}/report").text
    assert LEAKS.search(whole)
    assert exact.search(whole + api.get(path_of(jobs[5])).text)


def test_a_review_key_reads_no_error_message(api, analyst, pair):
    files = {"interactions": ("rows.csv", "user_id,item_id,rating\nu1,i1,private\n")}
    version = api.wait(api.post(f"{path_of(pair[0]['dataset'])}/versions", files=files))
    run = api.wait(api.post_run(pair[0]["dataset"], min_user_interactions=10**6))
    for job in (version, run):
        shown = analyst.read(job)["error"]
        assert shown["code"] == job["error"]["code"]
        assert shown["detail"] != job["error"]["detail"]
    report = analyst.get(f"{path_of(run)}/report")
    assert report.status_code == 409
    assert run["error"]["detail"] not in report.json()["detail"]


def result_with(evaluation, model=AuditResult, **more):
    data = DataSummary.model_construct(users=1234, items=3, interactions=98_765, fingerprint="f00")
    return model(data=data, test=evaluation, **more)


def test_rounded_intervals_hold_the_exact_ones_and_never_turn_into_a_pass():
    random = np.random.default_rng(0)
    for tolerance in (0.01, 0.03, 0.025, 1e-5, 7):
        for ends in np.sort(random.exponential(tolerance, (200, 3))).tolist():
            gap = Gap(**dict(zip(("low", "estimate", "high"), ends, strict=True)))
            shown = coarsen(result_with(Evaluation(dp=gap)), tolerance).test.dp
            assert shown.low <= gap.low <= gap.high <= shown.high
            assert shown.low <= shown.estimate <= shown.high
            passes = [verdict_of(each, tolerance) == "pass" for each in (gap, shown)]
            assert passes[0] == passes[1]


def test_a_field_that_a_result_gains_is_covered():
    class Added(Finding):
        attribute: str = "age"
        verdict: Literal["pass", "fail"] | None = "fail"
        tolerance: float = 0.1
        gap: Interval = Interval(estimate=0.1234, low=0.111, high=0.16)
        smallest_group: str = "over 90"
        members: int = 347
        sizes: list[int] = [347, 12]  # noqa: RUF012
        means: dict[str, float] = {"over 90": 0.5}  # noqa: RUF012

    class Later(AuditResult):
        added: list[Added]

    notes = ["The group's 3 users in 'over 90' were left out of 1,234."]
    shown = coarsen(result_with(Evaluation(), Later, added=[Added()], notes=notes), 0.01)
    assert shown.added[0].model_dump() == {
        "attribute": "age",
        "verdict": "fail",
        "tolerance": 0.1,
        "gap": {"estimate": 0.1, "low": 0.1, "high": 0.2},
        "smallest_group": "withheld",
        "members": 350,
        "sizes": [],
        "means": {},
    }
    assert (
        shown.notes[1] == "The group's [withheld] users in [withheld] were left out of [withheld]."
    )


def test_a_set_of_items_that_is_named_after_a_group_is_not_shown():
    gap = {"estimate": 0.1, "low": 0.05, "high": 0.2}
    named = f"Items listed most for {NAMES['F']}"
    categories = {name: {"gap": gap, "by_group": {}} for name in (named, "Sales")}
    exposure = gap | {"category": named, "by_category": categories}
    shown = coarsen(result_with(Evaluation(exposure=exposure)), 0.03)
    assert not LEAKS.search(shown.model_dump_json())
    assert list(shown.test.exposure.by_category) == ["Sales"]
