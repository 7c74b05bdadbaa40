"""The Python client against a real service."""

import subprocess
import sys

import httpx
import numpy as np
import pandas as pd
import pytest

from fairrec.client import ApiError, Client, JobFailed, Unreachable
from fairrec.errors import FairrecError
from fairrec.recommender import Recommender
from fairrec.spec import RunSpec
from fairrec_app.launch import free_port

ODD_IDS = ["007", "7", "NA", "a/b"]


@pytest.fixture(scope="module")
def client(service):
    with Client(service.url, service.key) as client:
        yield client


def test_dataframes_give_the_same_dataset_as_their_files(client, dataset, sample_files):
    frames = {part: pd.read_csv(file) for part, file in sample_files.items()}
    frames["users"] = frames["users"].set_index("user_id")
    uploaded = client.wait(client.datasets.create(**frames))
    ours = uploaded.profile.model_dump(mode="json", exclude={"files"})
    assert ours == {name: value for name, value in dataset["profile"].items() if name != "files"}


def test_ids_in_a_dataframe_stay_text_from_upload_to_score(client):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(
        [(user, item, random.integers(1, 6)) for user in ODD_IDS for item in range(30)],
        columns=["user_id", "item_id", "rating"],
    )
    dataset = client.wait(client.datasets.create(rows))
    seen = []
    run = client.wait(client.runs.create(dataset.id, RunSpec(method="mf")), on_progress=seen.append)
    assert (dataset.profile.users, seen[-1]) == (4, run)
    scores = client.score(run.id, zip(ODD_IDS, np.arange(4), strict=True))
    assert [(s.user_id, s.fallback) for s in scores] == [(user, None) for user in ODD_IDS]
    with pytest.raises(FairrecError, match=r"7\.0"):
        client.recommend(run.id, [7.0])


def test_any_number_of_users_get_what_the_downloaded_model_gives(client, run, tmp_path):
    users = [f"u{number:04}" for number in range(1, 1201)]
    model = Recommender.load(client.download_model(run["id"], tmp_path / "model"))
    history = {"new": ["job001", "job002"]}
    expected = model.recommend(users, 3) + model.recommend(["new"], 3, history=history)
    lists = client.recommend(run["id"], [*users, "new"], 3, history=history)
    assert [[item.item_id for item in each.items] for each in lists] == [
        [item["item_id"] for item in each["items"]] for each in expected
    ]
    assert lists[-1].fallback == "history"


def test_lists_follow_their_pages(client, api, dataset):
    for number in range(3):
        client.datasets.create(pd.DataFrame({"user_id": ["a"], "item_id": [number]}))
    whole = api.get("/v1/datasets", params={"limit": 500}).json()["items"]
    assert [each.id for each in client.datasets.all(limit=2)] == [each["id"] for each in whole]


def test_a_failed_job_and_a_refusal_are_raised_with_their_codes(client, dataset, tmp_path):
    (tmp_path / "bad.csv").write_text("user_id,item_id,rating\na,b,4\na,c,five\n")
    with pytest.raises(JobFailed, match="line 3") as failed:
        client.wait(client.datasets.create(tmp_path / "bad.csv"))
    assert failed.value.job.state == "failed"
    with pytest.raises(ApiError) as refused:
        client.runs.create(dataset["id"], method="mf", attribute="caste")
    assert (refused.value.status, refused.value.code) == (422, "unknown_attribute")


def test_waiting_can_time_out_and_the_job_goes_on_until_cancelled(client, dataset):
    job = client.experiments.create(dataset["id"], {"seed": range(50)}, method="mf")
    try:
        with pytest.raises(TimeoutError):
            client.wait(job, timeout=0.05)
        assert not client.experiments.get(job.id).ended
    finally:
        client.experiments.cancel(job.id)
    with pytest.raises(JobFailed, match="cancelled"):
        client.wait(job)


def test_a_lost_answer_is_asked_for_again_without_a_second_job(service, sample_files):
    lost = []

    def lose_the_first(response):
        if not lost:
            response.read()
            lost.append(response.json()["id"])
            raise httpx.ReadError("lost on the way")

    with Client(service.url, service.key) as client:
        client._connection.http.event_hooks["response"].append(lose_the_first)
        dataset = client.wait(client.datasets.create(sample_files["interactions"]))
    assert lost == [dataset.id]


def test_a_refused_download_leaves_an_existing_file_alone(client, tmp_path):
    (file := tmp_path / "report.html").write_text("signed")
    with pytest.raises(ApiError):
        client.runs.report("../keys", file)
    assert [(each, each.read_text()) for each in tmp_path.iterdir()] == [(file, "signed")]


def test_a_missing_service_and_a_bad_address_are_named():
    with Client(f"http://127.0.0.1:{free_port()}", "key") as client, pytest.raises(Unreachable):
        client.runs.get("any")
    with pytest.raises(FairrecError, match="not a valid address"):
        Client("localhost:8000", "key")


def test_importing_the_client_loads_neither_torch_nor_pandas():
    check = "import sys, fairrec.client; assert not {'torch', 'pandas'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
