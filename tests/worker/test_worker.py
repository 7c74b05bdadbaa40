"""A worker's limits, and the embedded service across a crash and a shutdown."""

import os
import resource
import signal
from pathlib import Path

import psutil
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import create_engine

from fairrec.errors import FairrecError
from fairrec_app.launch import running_service
from fairrec_app.store.database import Base
from fairrec_app.store.migrations import migrate
from fairrec_worker.devices import share_out
from tests.servers import Redis, eventually
from tests.service import (
    QUICK,
    Api,
    Stack,
    is_gone,
    path_of,
    post_long_run,
    refusal,
    start_long_run,
    trainer_of,
)

STATE_OF_RUN = "SELECT state, losses FROM jobs WHERE kind = 'run'"


def test_the_migrations_make_the_tables_that_the_code_declares(tmp_path):
    database = create_engine(f"sqlite:///{tmp_path}/new.db")
    migrate(database)
    with database.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []


def test_each_gpu_gets_one_slot_and_the_threads_are_shared(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr("fairrec_worker.devices.cpu_count", lambda: 12)

    def plan(gpus, slots=None):
        shares = share_out(gpus, slots, None)
        return [(s.queues, s.environment["CUDA_VISIBLE_DEVICES"], s.threads) for s in shares]

    both, cpu, data = ("gpu", "cpu"), ("cpu",), ("data",)
    assert plan([]) == [(cpu, "", 12), (data, "", 12)]
    assert plan(["2", "5"]) == [(both, "2", 6), (both, "5", 6), (data, "", 6)]
    assert plan(["0"], slots=2) == [(both, "0", 6), (cpu, "", 6), (data, "", 6)]


def test_a_run_is_finished_once_after_frozen_processes_kill_9_and_a_shutdown(tmp_path, small_files):
    def await_attempt(number):
        eventually(lambda: (now := api.read(run))["attempt"] == number and now["stage"] == "method")

    stack = Stack(tmp_path, FAIRREC_LEASE_SECONDS="2", FAIRREC_MAX_ATTEMPTS="20")
    with stack.api() as service, Api(service.url, service.key) as api:
        run = start_long_run(api, api.upload(small_files), steps=2000)
        (worker,) = (root := psutil.Process(service.process.pid)).children()
        # A thread that reads standard input would make SciPy's import hang on Windows.
        for process in [root, worker, *worker.children()] if psutil.LINUX else ():
            assert Path(f"/proc/{process.pid}/fd/0").readlink() == Path(os.devnull)
        for attempt, freeze in (2, trainer_of(worker.pid)), (3, worker):
            family = [freeze, *freeze.children()]
            for process in family:
                process.suspend()
            eventually(lambda family=family: all(map(is_gone, family)))
            await_attempt(attempt)
        for process in [root, *root.children(recursive=True)]:
            process.kill()
    [(state, losses)] = stack.sql(STATE_OF_RUN)
    assert state == "running"

    with stack.api() as service, Api(service.url, service.key) as api:
        await_attempt(4)
        children = psutil.Process(service.process.pid).children(recursive=True)
        service.process.send_signal(signal.SIGTERM)
        assert service.process.wait(60) == 0
    assert all(map(is_gone, children))
    assert stack.sql(STATE_OF_RUN) == [("queued", losses + 1)]

    with stack.api() as service, Api(service.url, service.key) as api:
        assert api.finish(run)["attempt"] == 5
        history = api.get(f"{path_of(run)}/history").json()["items"]
    assert [step["step"] for step in history if step["stage"] == "drfo"] == list(range(1, 2001))
    assert stack.sql("SELECT count(*) FROM rho_estimates") == [(2,)]
    assert {file.parent.name for file in stack.files_of(run)} == {"5"}


def test_a_database_that_cannot_be_reached_is_named_at_the_start(tmp_path):
    nowhere = {"FAIRREC_DATABASE_URL": f"sqlite:///{tmp_path}/no/such/folder.db"}
    with (
        pytest.raises(FairrecError, match="Check FAIRREC_DATABASE_URL"),
        running_service(tmp_path, nowhere),
    ):
        pass


class TestLimits:
    """On an API that has a broker, and so starts no worker of its own."""

    @pytest.fixture(scope="class")
    @staticmethod
    def limited(tmp_path_factory):
        limits = {"FAIRREC_MAX_QUEUED_JOBS": "2", "FAIRREC_MAX_ATTEMPTS": "2"}
        with Redis() as redis:
            home = tmp_path_factory.mktemp("limited")
            stack = Stack(home, FAIRREC_BROKER_URL=redis.url, **limits)
            with stack.api() as service, Api(service.url, service.key) as api:
                yield stack, api

    @pytest.fixture
    def dataset(self, limited, small_files):
        """One that another test has left, or else a new one, which takes a worker's start."""
        stack, api = limited
        for dataset in api.get("/v1/datasets").json()["items"]:
            if dataset["state"] == "succeeded":
                return dataset
        with stack.worker():
            return api.upload(small_files)

    def test_without_a_worker_jobs_say_so_until_the_queue_is_full(self, limited, small_files):
        _, api = limited
        waiting = [api.post_dataset(small_files).json() for _ in range(2)]
        assert "fairrec worker" in waiting[0]["waiting_for"]
        assert refusal(api.post_run(waiting[0])) == (409, "dataset_not_ready")
        assert refusal(api.post_dataset(small_files)) == (429, "queue_full")
        for dataset in waiting:
            api.post(f"{path_of(dataset)}/cancel")
        assert limited[0].files() == []

    def test_out_of_memory_fails_one_job_and_the_next_one_runs(self, limited, small_files):
        stack, api = limited
        with stack.worker() as worker:
            dataset = api.upload(small_files)
            api.train(dataset, **QUICK)
            trainer = trainer_of(worker.pid)
            trainer.rlimit(resource.RLIMIT_DATA, (trainer.memory_info().data,) * 2)
            failed = api.wait(api.post_run(dataset, model={"factors": 512}))
            assert failed["error"]["code"] == "out_of_memory"
            assert "more memory" in failed["error"]["detail"]

            # As the kernel does it: the cause is unknown, so the job is tried again first.
            killed = start_long_run(api, dataset)
            trainer_of(worker.pid).kill()
            eventually(lambda: api.read(killed)["attempt"] == 2)
            trainer_of(worker.pid).kill()
            assert api.wait(killed)["error"]["code"] == "out_of_memory"
            api.train(dataset, **QUICK)

    @pytest.mark.parametrize(
        ("limit", "code"),
        [
            ({"FAIRREC_JOB_TIME_LIMIT": "0.1"}, "time_limit"),
            ({"FAIRREC_JOB_MEMORY_LIMIT": "1MB"}, "out_of_memory"),
        ],
    )
    def test_a_job_past_its_limit_is_stopped(self, limited, dataset, limit, code):
        stack, api = limited
        with stack.worker(**limit) as worker:
            trainer = trainer_of(worker.pid)
            assert api.wait(post_long_run(api, dataset))["error"]["code"] == code
            assert is_gone(trainer)


def test_waiting_threads_sleep_unless_the_operator_says_otherwise(monkeypatch):
    monkeypatch.delenv("OMP_WAIT_POLICY", raising=False)
    assert {share.environment["OMP_WAIT_POLICY"] for share in share_out([], 2, 2)} == {"passive"}
    monkeypatch.setenv("OMP_WAIT_POLICY", "active")
    assert {share.environment["OMP_WAIT_POLICY"] for share in share_out([], 2, 2)} == {"active"}
