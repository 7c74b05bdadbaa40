"""A running service for tests, on either stack, and a client with a few shortcuts."""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import psutil
from sqlalchemy import create_engine, text

from fairrec_app.launch import running_service
from fairrec_app.processes import spawn, stop
from tests.servers import Postgres, Redis, eventually

TEST_ENV = {"FAIRREC_DEBUG": "1", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
NO_WORKER = {"FAIRREC_BROKER_URL": "memory://"}
"""With a broker, the API starts no worker of its own."""

FAIR = {"attribute": "gender", "assume_consent": True}
QUICK = {"model": {"factors": 4, "regularisation": 3, "max_steps": 10}}


class Api(httpx.Client):
    def __init__(self, url, key=None):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        super().__init__(base_url=url, headers=headers, timeout=120, trust_env=False, verify=False)

    def wait(self, job, timeout=600):
        """The job once it has ended. `job` is its JSON, or the reply that created it."""
        if isinstance(job, httpx.Response):
            assert job.status_code == 202, job.text
            job = job.json()
        deadline = time.monotonic() + timeout
        while True:
            reply = self.get(f"{path_of(job)}?wait=30")
            assert reply.status_code == 200, reply.text
            job = reply.json()
            if job["state"] not in ("queued", "running"):
                return job
            assert time.monotonic() < deadline, job

    def finish(self, job):
        """As `wait`, for a job that must succeed."""
        job = self.wait(job)
        assert job["state"] == "succeeded", job["error"]
        return job

    def post_dataset(self, files, **fields):
        """`files` maps each part to a path, or to the text of a CSV file."""
        parts = {
            part: (f"{part}.csv", file) if isinstance(file, str) else (file.name, file.read_bytes())
            for part, file in files.items()
        }
        return self.post("/v1/datasets", files=parts, data=fields)

    def upload(self, files, **fields):
        return self.finish(self.post_dataset(files, **fields))

    def post_run(self, dataset, method="mf", **spec):
        return self.post("/v1/runs", json={"dataset_id": dataset["id"], "method": method, **spec})

    def train(self, dataset, method="mf", **spec):
        return self.finish(self.post_run(dataset, method, **spec))

    def read(self, job):
        return self.get(path_of(job)).json()

    def with_scope(self, scope):
        """A client with a new key of this scope."""
        key = self.post("/v1/keys", json={"name": f"test {scope}", "scope": scope}).json()["key"]
        return Api(self.base_url, key)


def path_of(job):
    kind = job["id"].split("_")[0]
    return f"/v1/{kind}{'es' if kind.endswith('sh') else 's'}/{job['id']}"


def trainer_of(worker_pid, handler="runs"):
    """The live trainer process of a worker with one training slot."""

    def find():
        for child in psutil.Process(worker_pid).children():
            with suppress(psutil.Error):
                if child.cmdline()[-1:] == [handler]:
                    return child
        return None

    return eventually(find)


def post_long_run(api, dataset, steps=10_000, factors=4):
    """A run that idles for this many steps of some milliseconds."""
    drfo = {"learning_rate": 1e-9, "max_steps": steps}
    model = QUICK["model"] | {"factors": factors}
    return api.post_run(dataset, "drfo", **FAIR, model=model, accuracy_budget=0.5, drfo=drfo).json()


def start_long_run(api, dataset, **length):
    run = post_long_run(api, dataset, **length)
    eventually(lambda: api.read(run)["stage"] == "method", pause=0.02)
    return run


def append(api, dataset, **files):
    parts = {part: (f"{part}.csv", text) for part, text in files.items()}
    return api.post(f"{path_of(dataset)}/versions", files=parts)


def erase(api, dataset, user_id, **more):
    body = {"user_ids": [user_id], "dataset_id": dataset["id"], **more}
    return api.post("/v1/erasures", json=body)


def post_audit(api, dataset, scores, **spec):
    fields = {"spec": json.dumps({"dataset_id": dataset["id"], **FAIR, **spec})}
    return api.post("/v1/audits", files={"scores": ("scores.csv", scores)}, data=fields)


def fallback(api, model, user_id):
    reply = api.get(f"/v1/models/{model}/recommendations", params={"user_id": user_id})
    return reply.json()["fallback"]


def refusal(reply):
    """The status and code of a reply that must be a problem document."""
    assert reply.headers["content-type"] == "application/problem+json", reply.text
    problem = reply.json()
    assert problem["status"] == reply.status_code
    assert problem["detail"]
    return reply.status_code, problem["code"]


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Stack:
    """The state that a service keeps, and the means to start processes on it."""

    def __init__(self, home, **env):
        self.home = home
        self.env = {**TEST_ENV, "FAIRREC_HOME": str(home), **env}

    @contextmanager
    def api(self, **env):
        with running_service(self.home, self.env | env) as service:
            yield service

    @contextmanager
    def worker(self, *options, **env):
        self.home.mkdir(exist_ok=True)
        with (self.home / "worker.log").open("ab") as log:
            process = spawn("fairrec_worker", *options, env=os.environ | self.env | env, stderr=log)
        try:
            yield process
        finally:
            stop(process)

    @contextmanager
    def running(self, **env):
        """The API with one worker."""
        with ExitStack() as processes:
            if "FAIRREC_BROKER_URL" in self.env:
                processes.enter_context(self.worker(**env))
            yield processes.enter_context(self.api(**env))

    def python(self, *arguments):
        """Run Python with this stack's settings, to its end."""
        line = [sys.executable, *map(str, arguments)]
        return subprocess.run(line, env=os.environ | self.env, capture_output=True, text=True)

    def command(self, *words):
        return self.python("-m", "fairrec_app.cli", *words)

    def sql(self, statement, **values):
        url = self.env.get("FAIRREC_DATABASE_URL", f"sqlite:///{self.home}/fairrec.db")
        engine = create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
        try:
            with engine.begin() as connection:
                result = connection.execute(text(statement), values)
                return result.all() if result.returns_rows else None
        finally:
            engine.dispose()

    def log(self):
        """The entries of all its processes. A line that is not JSON is an error."""
        lines = [line for file in self.home.glob("*.log") for line in file.read_text().splitlines()]
        return [json.loads(line) for line in lines]

    def files(self):
        return files_under(self.home / "files")

    def files_of(self, job):
        return [file for file in self.files() if job["id"] in file.parts]


def files_under(folder):
    """Unlike `rglob`, `os.walk` goes on when the running service deletes a folder on its way."""
    return sorted(Path(parent, name) for parent, _, names in os.walk(folder) for name in names)


def flip_a_bit(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 3] ^= 1
    file.write_bytes(content)


@contextmanager
def new_stack(kind, home, **env):
    """`embedded`, or `servers` for PostgreSQL with Redis."""
    if kind == "embedded":
        yield Stack(home, **env)
        return
    with Postgres() as postgres, Redis() as redis:
        urls = {"FAIRREC_DATABASE_URL": postgres.new_database(), "FAIRREC_BROKER_URL": redis.url}
        stack = Stack(home, **urls, **env)
        stack.postgres, stack.redis = postgres, redis
        yield stack
