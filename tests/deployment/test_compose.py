"""`docker-compose.yml`, as Compose resolves it, run as plain processes: no engine is needed."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import pytest

from fairrec_app.launch import free_port
from tests.servers import Postgres, Redis, eventually, program
from tests.service import FAIR, QUICK, TEST_ENV, Api

SECRETS = {"FAIRREC_ADMIN_KEY": "a" * 64, "POSTGRES_PASSWORD": "b" * 64}


@pytest.fixture
def config(tmp_path):
    """On a copy, which has no developer's `.env` beside it."""
    shutil.copy(Path(__file__).parents[2] / "docker-compose.yml", tmp_path)
    command = [program("docker-compose"), "--profile", "gpu", "config", "--format", "json"]

    def resolve(env):
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    return resolve


@pytest.fixture
def services(config):
    return json.loads(config(SECRETS).stdout)["services"]


@pytest.mark.parametrize("missing", SECRETS)
def test_no_secret_has_a_default(config, missing):
    refused = config({name: value for name, value in SECRETS.items() if name != missing})
    assert refused.returncode
    assert missing in refused.stderr


def test_only_the_api_is_published_and_only_on_loopback(services):
    published = [
        (name, port["host_ip"]) for name, each in services.items() for port in each.get("ports", [])
    ]
    assert published == [("api", "127.0.0.1")]
    assert [name for name, each in services.items() if "healthcheck" not in each] == ["migrate"]
    assert [name for name, each in services.items() if "profiles" in each] == ["gpu-worker"]


def test_each_services_own_command_and_environment_make_a_deployment(
    services, tmp_path, small_files
):
    with Postgres() as postgres, Redis() as redis, ExitStack() as running:
        port = free_port()
        here = {
            "postgresql://fairrec@postgres:5432/fairrec": postgres.new_database(),
            "redis://redis:6379/0": redis.url,
            "/data": str(tmp_path / "data"),
            "0.0.0.0": "127.0.0.1",
            "8000": str(port),
        }
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])

        def start(name, command=None):
            service = services[name]
            env = {key: here.get(value, value) for key, value in service["environment"].items()}
            words = [
                here.get(word, word).replace(":8000/", f":{port}/")
                for word in command or service["command"]
            ]
            env |= TEST_ENV | {"PATH": path}
            process = running.enter_context(subprocess.Popen(words, env=env, cwd=tmp_path))
            running.callback(process.terminate)
            return process

        def is_healthy(name):
            return start(name, services[name]["healthcheck"]["test"][1:]).wait() == 0

        assert start("migrate").wait() == 0
        assert not is_healthy("worker")
        lasting = [start(name) for name in ("api", "worker", "gpu-worker")]
        api = Api(f"http://127.0.0.1:{port}", SECRETS["FAIRREC_ADMIN_KEY"])

        def has_both_workers():
            with suppress(httpx.TransportError):
                return len(api.get("/v1/workers").json()["items"]) == 2

        eventually(has_both_workers, pause=0.3)
        eventually(lambda: is_healthy("api") and is_healthy("worker"))
        run = api.train(api.upload(small_files), "posterior", **FAIR, **QUICK)
        listed = api.get(f"/v1/models/{run['id']}/recommendations?user_id=u001").json()
        assert (listed["fallback"], len(listed["items"])) == (None, 10)
        assert not (tmp_path / "data/admin.key").exists()
        for process in lasting:
            process.terminate()
        assert [process.wait(30) for process in lasting] == [0, 0, 0]
