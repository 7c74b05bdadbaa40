"""The OpenAPI document: Schemathesis against the real service, its examples, and its page."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.service import FAIR, QUICK, Api, new_stack

pytestmark = pytest.mark.one_stack

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance"
CHECKS += ",response_schema_conformance"


def test_schemathesis_finds_no_500_and_no_reply_outside_the_schema(
    stack_kind, tmp_path, small_files
):
    with new_stack(stack_kind, tmp_path / "home") as stack, stack.running() as service:
        api = Api(service.url, service.key)
        dataset = api.upload(small_files)
        run = api.train(dataset, "posterior", **FAIR, **QUICK)
        api.put("/v1/aliases/live", json={"run_id": run["id"], "reason": "a test"})
        # Real ids, so that requests get past the 404.
        real = {"/v1/runs": run, "/v1/datasets": dataset}
        settings = '[parameters]\n"path.model" = "live"\n' + "".join(
            f'[[operations]]\ninclude-path-regex = "^{path}/"\n'
            f'parameters = {{ "path.id" = "{job["id"]}" }}\n'
            for path, job in real.items()
        )
        (tmp_path / "schemathesis.toml").write_text(settings)
        options = ["--checks", CHECKS, "--seed", "1", "--max-examples", "15", "--no-color"]
        options += ["--phases", "examples,fuzzing", "--suppress-health-check", "all"]
        options += ["--header", f"Authorization: Bearer {service.key}"]
        program = Path(sys.executable).with_name("schemathesis")
        done = subprocess.run(
            [program, "run", f"{service.url}/openapi.json", *options],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
    assert done.returncode == 0, done.stdout[-6000:]
    assert int(re.search(r"Tested: (\d+)", done.stdout)[1]) > 50


def test_the_examples_of_runs_work_on_the_sample(api, small_dataset):
    body = api.get("/openapi.json").json()["paths"]["/v1/runs"]["post"]["requestBody"]
    examples = body["content"]["application/json"]["examples"].values()
    assert len(examples) >= 3
    for example in examples:
        request = json.dumps(example["value"]).replace("DATASET_ID", small_dataset["id"])
        assert api.finish(api.post("/v1/runs", json=json.loads(request)))["result"]["test"]["dp"]


def test_the_docs_page_needs_no_other_host(service):
    stranger = Api(service.url)
    links = re.findall(r'(?:src|href)="([^"]+)"', stranger.get("/docs").text)
    assert len(links) >= 2
    assert all(re.match("/[^/]", link) for link in links)
    assert {stranger.get(link).status_code for link in links} == {200}
