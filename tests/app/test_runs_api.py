"""Runs through HTTP: what they store, and how bad input is answered."""

import io

import numpy as np
import pandas as pd
import pytest

from fairrec_app.gpus import find_gpus
from tests.servers import eventually
from tests.service import FAIR, QUICK, path_of, refusal, start_long_run


def ratings(rating=lambda user, item: 1 + (user + item) % 5, item_id="i{}"):
    rows = [f"u{u},{item_id.format(i)},{rating(u, i)}" for u in range(40) for i in range(20)]
    return "\n".join(["user_id,item_id,rating", *rows])


def test_predictions_reproduce_the_reported_rmse(api, run):
    rows = pd.read_csv(io.BytesIO(api.get(f"{path_of(run)}/predictions").content))
    assert list(rows) == ["user_id", "item_id", "label", "score"]
    rmse = np.sqrt(((rows.label - rows.score) ** 2).mean())
    assert rmse == pytest.approx(run["result"]["test"]["rmse"], abs=1e-5)


def test_the_judged_lists_are_those_that_are_served(api, run):
    lists = pd.read_csv(io.BytesIO(api.get(f"{path_of(run)}/lists").content))
    assert list(lists) == ["user_id", "item_id", "rank"]
    assert len(lists) == 10 * run["result"]["data"]["users"]
    assert lists.item_id.nunique() / 600 == pytest.approx(run["result"]["test"]["coverage"])
    asked = {"user_id": "u0007", "k": 10}
    served = api.get(f"/v1/models/{run['id']}/recommendations", params=asked).json()
    own = lists.item_id[lists.user_id == "u0007"].tolist()
    assert own == [item["item_id"] for item in served["items"]]

    exact = api.get(f"{path_of(run)}/lists?evaluation=test&format=parquet").content
    tested = pd.read_parquet(io.BytesIO(exact))
    assert len(tested) == len(lists)
    assert (tested.item_id != lists.item_id).any()
    assert api.get(f"{path_of(run)}/lists?evaluation=other").status_code == 422


def test_a_formula_stays_text_in_csv_and_exact_in_parquet(api):
    run = api.train(api.upload({"interactions": ratings(item_id="=1+{}")}), **QUICK)
    csv = pd.read_csv(io.BytesIO(api.get(f"{path_of(run)}/predictions").content))
    exact = api.get(f"{path_of(run)}/predictions?format=parquet").content
    item_ids = pd.read_parquet(io.BytesIO(exact)).item_id
    assert item_ids.str.startswith("=1+").all()
    assert list(csv.item_id) == list("'" + item_ids)


def test_rho_and_metrics_are_rows(stack, run):
    result = run["result"]
    rho = stack.sql(
        "SELECT group_name, estimate FROM rho_estimates WHERE run_id = :id", id=run["id"]
    )
    assert dict(rho) == {g: r["estimate"] for g, r in result["reconstruction"]["rho"].items()}
    rows = stack.sql(
        "SELECT evaluation, name, group_name, estimate, high FROM metrics WHERE run_id = :id",
        id=run["id"],
    )
    metrics = {tuple(row[:3]): tuple(row[3:]) for row in rows}
    gap, women = result["baseline"]["dp"], result["test"]["by_group"]["F"]["mean_score"]
    assert metrics["test", "rmse", None] == (result["test"]["rmse"], None)
    assert metrics["baseline", "dp", None] == (gap["estimate"], gap["high"])
    assert metrics["test", "mean_score", "F"] == (women["estimate"], women["high"])


def test_the_spec_comes_back_resolved(run):
    resolved = {"objective": "rating", "positive_above": 3, "criterion": "demographic_parity"}
    assert run["spec"].items() >= resolved.items()


def test_progress_and_history_are_live_and_cancel_stops_them(api, stack, small_dataset):
    run = start_long_run(api, small_dataset)

    def history(skip=0):
        return api.get(f"{path_of(run)}/history?skip={skip}").json()["items"]

    progress, earlier = api.read(run)["progress"], history()
    later = eventually(lambda: history(len(earlier)))
    assert history()[: len(earlier) + len(later)] == earlier + later
    assert 0 < progress < api.read(run)["progress"] < 1
    assert refusal(api.get(f"{path_of(run)}/predictions")) == (409, "run_not_ready")

    assert api.post(f"{path_of(run)}/cancel").json()["state"] == "cancelled"
    steps = len(history())
    api.train(small_dataset, **QUICK)  # the slot is free again
    assert len(history()) == steps
    assert (api.read(run)["state"], api.read(run)["result"]) == ("cancelled", None)
    eventually(lambda: not stack.files_of(run))


@pytest.mark.parametrize(
    ("spec", "code", "named"),
    [
        ({"method": "drfo", **FAIR, "attribute": "height"}, "unknown_attribute", "gender"),
        ({"method": "oracle", **FAIR}, "needs_full_labels", "oracle"),
        ({"method": "drfo", "attribute": "gender"}, "consent_required", "assume_consent"),
        ({"method": "drfo"}, "invalid_request", "attribute"),
        ({"method": "svd"}, "invalid_request", "posterior"),
        ({"method": "mf", "epochs": 3}, "invalid_request", "epochs"),
        ({"method": "mf", "split": {"test": 0.9}}, "invalid_request", "split.test"),
        ({"method": "mf", "positive_above": 5}, "one_class", "positive_above"),
    ],
)
def test_settings_that_cannot_work_are_refused_at_once(api, small_dataset, spec, code, named):
    reply = api.post_run(small_dataset, **spec)
    assert refusal(reply) == (422, code)
    assert named in reply.json()["detail"]


def test_a_group_with_too_few_disclosed_users_is_refused(api):
    users = "user_id,gender\nu0,F\n" + "".join(f"u{n},M\n" for n in range(1, 30))
    reply = api.post_run(api.upload({"interactions": ratings(), "users": users}), "drfo", **FAIR)
    problem = reply.json() if reply.is_error else api.wait(reply)["error"]
    assert problem["code"] in ("group_too_small", "too_few_groups")
    assert "disclosed" in problem["detail"]


def test_what_only_training_finds_fails_the_job_by_name(api, small_dataset):
    run = api.wait(api.post_run(small_dataset, min_item_interactions=199))
    assert (run["state"], run["attempt"], run["result"]) == ("failed", 1, None)
    assert run["error"]["code"] == "too_few_interactions"


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("user_id,rating\nu1,5\n", "item_id"),
        (ratings(lambda user, item: "good" if (user, item) == (1, 2) else 3), "line 24"),
    ],
    ids=["missing column", "rating that is no number"],
)
def test_a_bad_file_fails_its_dataset_which_then_takes_no_run(api, text, named):
    dataset = api.wait(api.post_dataset({"interactions": text}))
    assert named in dataset["error"]["detail"]
    assert refusal(api.post_run(dataset)) == (409, "dataset_not_ready")


@pytest.mark.parametrize(
    "body",
    [
        b'{"method": "mf"',
        b'{"method": "mf", "dataset_id": "x", "tolerance": NaN}',
        b'{"method": "mf", "dataset_id": "x", "\\ud800": 1}',
        b'{"method": "mf", "dataset_id": "\\u0000"}',
        b"[" * 100_000 + b"]" * 100_000,
        b"",
    ],
    ids=["cut short", "nan", "surrogate", "nul", "nested", "empty"],
)
def test_broken_json_is_a_422(api, body):
    reply = api.post("/v1/runs", content=body, headers={"Content-Type": "application/json"})
    assert refusal(reply)[0] == 422


def test_json_sent_as_a_form_is_told_about_the_header(api):
    form = {"Content-Type": "application/x-www-form-urlencoded"}  # what `curl -d` sends
    reply = api.post("/v1/runs", content=b'{"method": "mf"}', headers=form)
    assert "Content-Type: application/json" in reply.json()["detail"]


@pytest.mark.skipif(bool(find_gpus()), reason="needs a machine without a GPU")
def test_cuda_without_a_gpu_is_refused_or_says_what_it_waits_for(api, stack_kind, small_dataset):
    reply = api.post_run(small_dataset, device="cuda")
    if stack_kind == "embedded":
        assert refusal(reply) == (422, "no_gpu")
        return
    api.train(small_dataset, **QUICK)  # a later run passes it
    waiting = api.read(reply.json())
    assert waiting["state"] == "queued"
    assert "GPU" in waiting["waiting_for"]
    api.delete(path_of(waiting))


@pytest.mark.skipif(not find_gpus(), reason="needs a GPU")
def test_a_model_trained_on_a_gpu_is_served_by_the_api(api, small_dataset):
    run = api.train(small_dataset, "drfo", **FAIR, device="cuda")
    assert run["result"]["device"] == "cuda"
    assert api.get(f"/v1/models/{run['id']}/recommendations?user_id=u0001").json()["items"]
