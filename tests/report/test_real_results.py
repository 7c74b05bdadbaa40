"""Reports of results that the pipeline made, whole and as a review key sees them."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

import fairrec
from fairrec.data.sample import sample_dataset
from fairrec.report import render_report
from fairrec_app.cli.views import print_findings
from fairrec_app.review import coarsen
from tests.report.test_report import Page

FAIR = {"method": "posterior", "assume_consent": True}
SMALL_MODEL = {"factors": 4, "regularisation": 10, "max_steps": 5}


@pytest.fixture(scope="module")
def jobs():
    dataset = sample_dataset(users=500, items=60, rows_per_user=25, disclosed=0.5, refusing=0.3)
    return replace(dataset, item_values={"salary": 30_000 + 1000.0 * np.arange(dataset.n_items)})


@pytest.fixture
def shown(capsys):
    """The report's text, having checked that the other views agree on the verdicts."""

    def text_of(spec, result):
        for seen in (coarsen(result, spec.first.tolerance), result):
            text = Page(render_report(spec, seen)).text
            print_findings(spec, seen)
            printed = capsys.readouterr().out
            verdicts = [line.partition(": ")[0] for line in printed.splitlines()]
            expected = [result.decisive, *result.decisive.requirements]
            assert [v for v in verdicts if v in ("pass", "fail", "inconclusive")] == [
                each.verdict for each in expected
            ]
            assert "None" not in text + printed
        return text

    return text_of


def test_several_requirements_on_lists_each_name_their_worst_off_group(jobs, shown):
    requirements = [
        {"attribute": "age", "bins": [35], "criterion": "item_value", "column": "salary"},
        {"attribute": "gender", "criterion": "exposure"},
        {"attribute": "gender", "criterion": "quality", "min_ratio": 1},
    ]
    run = fairrec.train(jobs, fairrec.RunSpec(**FAIR, model=SMALL_MODEL, requirements=requirements))
    text = shown(run.spec, run.result).partition("The figures for each")[0]
    value = run.result.served.requirements[0].by_group
    lowest = min(value, key=lambda group: value[group].estimate)
    salary = f"{value[lowest].estimate:,.0f}"
    assert f"“{lowest}” gets the lists with the lowest mean salary: {salary}" in text
    assert "2. Exposure by gender" in text
    assert "It is not corrected" in text
    assert f"{run.result.served.kept:.0%} of each list stayed the same" in text


def test_equal_opportunity_shows_the_means_that_its_verdict_compares(jobs, shown):
    settings = {"attribute": "gender", "criterion": "equal_opportunity", "refit": True}
    run = fairrec.train(jobs, fairrec.RunSpec(**FAIR, model=SMALL_MODEL, **settings))
    text, served = shown(run.spec, run.result), run.result.served
    assert f"{served.requirements[0].by_group['F'].estimate:.4f}" in text
    assert f"{served.by_group['F'].mean_score.estimate:.4f}" not in text


def test_another_systems_lists_are_described_as_they_were_sent(jobs, shown):
    scores = np.random.default_rng(0).random(len(jobs.user)) + 0.01 * (jobs.item % 8)
    ids = {"user_id": jobs.user_ids.take(jobs.user), "item_id": jobs.item_ids.take(jobs.item)}
    frame = pa.table({**ids, "score": scores}).to_pandas()
    unlabelled = replace(jobs, rating=None)
    spec = fairrec.RunSpec(**FAIR, attribute="gender", criterion="exposure", k=5)
    run = fairrec.correct_outside(unlabelled, fairrec.read_scores(frame), spec)
    text = shown(run.spec, run.result)
    assert "top 5 lists of another system's model" in text
    assert "accuracy could not be measured" in text
    assert "Most popular items" not in text

    top = frame[frame.user_id < "u301"].groupby("user_id").head(3)
    spec = fairrec.AuditSpec(attribute="gender", criterion="exposure", assume_consent=True)
    result = fairrec.audit_outside(unlabelled, fairrec.read_scores(top), spec)
    text = shown(spec, result)
    assert f"a file with {len(top)} rows about 300 users" in text
    assert f"Hash of the file {result.data.fingerprint}" in text
    assert "top 3" in text
    assert not re.search("top 10(?!%)", text)
