"""What release 0.1.0 stored opens whole, and gives the answers that it gave then.

`0.1.0.zip` was written by that release from generated data, and must never be made again by a
later one. It holds a service's `home`, a downloaded `model.safetensors`, and in `answers.json`
the requests that were sent to the service with its replies.
"""

import json
import zipfile
from pathlib import Path

import pytest

from fairrec.recommender import Recommender
from tests.service import FAIR, QUICK, Api, Stack


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    with zipfile.ZipFile(Path(__file__).with_name("0.1.0.zip")) as archive:
        archive.extractall(folder)
    return folder


@pytest.fixture(scope="module")
def then(folder):
    return json.loads((folder / "answers.json").read_text())


@pytest.fixture(scope="module")
def upgraded(folder):
    with Stack(folder / "home").running() as service, Api(service.url, service.key) as api:
        yield api


def assert_holds(now, then, where="reply"):
    """Later releases may add fields, and change none."""
    if isinstance(then, dict):
        for name, value in then.items():
            assert_holds(now[name], value, f"{where}.{name}")
    elif isinstance(then, list):
        for index, pair in enumerate(zip(now, then, strict=True)):
            assert_holds(*pair, f"{where}[{index}]")
    else:
        assert now == (pytest.approx(then, rel=1e-6) if isinstance(then, float) else then), where


def test_every_resource_and_download_reads_as_it_did(upgraded, then):
    for path, resource in then["resources"].items():
        assert_holds(upgraded.get(path).json(), resource, path)
    for path, text in then["downloads"].items():
        assert upgraded.get(path).text == text


def test_runs_and_audits_still_have_reports(upgraded, then):
    for path in then["resources"]:
        if path.startswith(("/v1/runs/", "/v1/audits/")):
            assert "gender" in upgraded.get(f"{path}/report").raise_for_status().text


def test_stored_keys_get_the_same_lists_and_scores(upgraded, then):
    for model, lists in then["lists"].items():
        scope = "score" if model == "production" else "train"
        with Api(upgraded.base_url, then["keys"][scope]) as api:
            reply = api.post(f"/v1/models/{model}/recommendations", json=then["list_request"])
        assert_holds(reply.json(), lists)
    for model, scores in then["scores"].items():
        reply = upgraded.post(f"/v1/models/{model}/scores", json=then["score_request"])
        assert_holds(reply.json(), scores)


def test_a_downloaded_model_gives_the_same_lists_also_once_saved_again(folder, then):
    model, request = Recommender.load(folder / "model.safetensors"), then["list_request"]
    model.save(folder / "again.safetensors")
    for each in (model, Recommender.load(folder / "again.safetensors")):
        lists = each.recommend(request["user_ids"], request["k"], history=request["history"])
        assert_holds(lists, then["lists"][then["runs"]["ranking"]]["results"])


def test_a_stored_dataset_trains_and_keeps_its_erased_user_out(upgraded, then):
    latest = then["resources"][f"/v1/runs/{then['runs']['rating']}"]["dataset_id"]
    rows = f"user_id,item_id,rating,timestamp\n{then['erased']},job01,5,2025-03-01\n"
    files = {"interactions": ("new.csv", rows)}
    appended = upgraded.finish(upgraded.post(f"/v1/datasets/{latest}/versions", files=files))
    assert appended["profile"]["files"]["interactions"]["erased_rows"] == 1
    assert upgraded.train(appended, **FAIR, **QUICK)["result"]["data"]["users"] == 150
    before = then["resources"][f"/v1/datasets/{appended['previous_id']}"]["profile"]
    assert_holds(appended["profile"], before | {"files": {}})
