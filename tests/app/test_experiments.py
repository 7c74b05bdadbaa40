"""Experiments through HTTP."""

import io
from statistics import fmean, stdev
from xml.etree import ElementTree

import pandas as pd
import pytest

from fairrec.data.sample import write_sample

pytestmark = pytest.mark.one_stack

QUICK = {"assume_consent": True, "model": {"factors": 4, "regularisation": 5, "max_steps": 10}}


@pytest.fixture(scope="module")
def labelled(api, tmp_path_factory):
    files = write_sample(tmp_path_factory.mktemp("labelled"), users=300, items=100, disclosed=1)
    return api.upload(files)


def post(api, dataset, grid, headers=None, **base):
    base = {"dataset_id": dataset["id"], "attribute": "gender", **QUICK, **base}
    return api.post("/v1/experiments", json={"base": base, "grid": grid}, headers=headers)


def runs_of(api, experiment):
    return [api.get(f"/v1/runs/{cell['run_id']}").json() for cell in experiment["cells"]]


@pytest.fixture(scope="module")
def experiment(api, labelled):
    grid = {"method": ["mf", "posterior"], "known_ratio": [0.3, 0.6], "seed": [0, 1]}
    return api.finish(post(api, labelled, grid))


def test_rows_are_the_mean_and_spread_of_ordinary_runs(api, experiment):
    runs, rows = runs_of(api, experiment), experiment["result"]["rows"]
    assert (len(runs), experiment["progress"]) == (8, 1)
    places = [(row["method"], row["known_ratio"]) for row in rows]
    assert places == [("mf", 0.3), ("mf", 0.6), ("posterior", 0.3), ("posterior", 0.6)]
    for place, row in zip(places, rows, strict=True):
        tests = [
            run["result"]["test"]
            for run in runs
            if (run["spec"]["method"], run["spec"]["simulate"]["known_ratio"]) == place
        ]
        assert (row["seeds"], row["gap_source"]) == (2, "true")
        for metric, values in {
            "dp": [test["dp"]["true"] for test in tests],
            "rmse": [test["rmse"] for test in tests],
            "ndcg": [test["ndcg"] for test in tests],
        }.items():
            assert row[metric] == pytest.approx({"mean": fmean(values), "sd": stdev(values)})


def test_a_cell_gives_what_the_same_run_gives_alone(api, labelled, experiment):
    cell = runs_of(api, experiment)[-1]
    settings = {"attribute": "gender", "seed": 1, "simulate": {"known_ratio": 0.6}}
    alone = api.train(labelled, "posterior", **QUICK, **settings)
    assert (alone["spec"], alone["result"]["test"]) == (cell["spec"], cell["result"]["test"])


def test_the_csv_holds_the_rows(api, experiment):
    table = pd.read_csv(io.StringIO(api.get(f"/v1/experiments/{experiment['id']}/results").text))
    means = [row["dp"]["mean"] for row in experiment["result"]["rows"]]
    assert table["dp_mean"].tolist() == pytest.approx(means)
    assert table["known_ratio"].tolist() == [0.3, 0.6, 0.3, 0.6]


@pytest.mark.parametrize(("query", "axis"), [({}, "parity"), ({"metric": "rmse"}, "RMSE")])
def test_the_plot_is_svg_with_a_line_for_each_method(api, experiment, query, axis):
    reply = api.get(f"/v1/experiments/{experiment['id']}/plot", params=query)
    assert reply.headers["content-type"] == "image/svg+xml"
    words = " ".join(ElementTree.fromstring(reply.text).itertext())
    assert all(word in words for word in ("mf", "posterior", axis))


def test_without_full_labels_the_row_says_that_its_gap_is_an_estimate(api, dataset):
    done = api.finish(post(api, dataset, {"method": ["mf"]}))
    ((row,), (run,)) = done["result"]["rows"], runs_of(api, done)
    assert row["gap_source"] == "estimate"
    assert row["dp"]["mean"] == pytest.approx(run["result"]["test"]["dp"]["estimate"])


def test_a_failed_cell_leaves_the_other_results(api, labelled):
    done = api.finish(post(api, labelled, {"known_ratio": [0.01, 0.5]}, method="posterior"))
    assert [cell["state"] for cell in done["cells"]] == ["failed", "succeeded"]
    assert done["cells"][0]["error"]["detail"]
    lost, kept = done["result"]["rows"]
    assert (lost["seeds"], lost["missing"], lost["dp"]) == (0, 1, None)
    assert kept["dp"]["mean"] > 0


def test_a_later_run_overtakes_a_large_grid_which_can_be_cancelled_and_deleted(api, labelled):
    large = post(api, labelled, {"seed": list(range(300))}, method="drfo").json()
    path = f"/v1/experiments/{large['id']}"
    try:
        single = api.train(labelled, **QUICK)
    finally:
        cancelled = api.post(f"{path}/cancel").json()
    assert single["state"] == "succeeded"
    states = [cell["state"] for cell in cancelled["cells"]]
    assert cancelled["state"] == "cancelled"
    assert set(states) <= {"cancelled", "succeeded"}
    assert states.count("cancelled") > 280

    assert api.delete(path).status_code == 204
    assert api.get("/v1/runs", params={"experiment_id": large["id"]}).json()["items"] == []
    assert api.get(f"/v1/runs/{single['id']}").status_code == 200


def test_a_retried_request_gives_the_same_experiment(api, labelled):
    request = ({"method": ["mf"]}, {"Idempotency-Key": "one grid"})
    first, second = (post(api, labelled, *request).json() for _ in range(2))
    assert first["id"] == second["id"]
    assert len(api.finish(second)["cells"]) == 1


@pytest.mark.parametrize(
    ("grid", "code", "cause"),
    [
        ({"method": ["mf", "drfo"], "seed": list(range(501))}, "grid_too_large", "1,002"),
        ({"method": ["drfo", "cgl"], "flip_ratio": [0.2]}, "invalid_cell", "method=cgl"),
        ({"method": ["mf"], "attribute": ["gender", "caste"]}, "unknown_attribute", "=caste"),
        ({"method": ["mf"], "factors": [8]}, "invalid_request", "grid.factors"),
    ],
)
def test_a_grid_with_a_cell_that_cannot_run_starts_nothing(api, labelled, grid, code, cause):
    before = api.get("/v1/runs", params={"dataset_id": labelled["id"]}).json()
    reply = post(api, labelled, grid)
    assert (reply.status_code, reply.json()["code"]) == (422, code)
    assert cause in reply.json()["detail"]
    assert api.get("/v1/runs", params={"dataset_id": labelled["id"]}).json() == before
