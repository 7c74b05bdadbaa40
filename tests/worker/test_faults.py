"""Real jobs on PostgreSQL and Redis, while every part of the deployment fails in turn."""

import resource
import time
from contextlib import ExitStack, contextmanager

import psutil
import pytest
from celery import Celery

from fairrec_app.launch import free_port, running_service
from tests.servers import eventually
from tests.service import (
    QUICK,
    Api,
    is_gone,
    new_stack,
    path_of,
    refusal,
    start_long_run,
    trainer_of,
)

# The database itself counts the commits, whatever the service believes.
COUNT_COMMITS = """
CREATE TABLE commits (job_id text);
CREATE FUNCTION count_commit() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN INSERT INTO commits VALUES (NEW.id); RETURN NEW; END';
CREATE TRIGGER count_commit AFTER UPDATE OF state ON jobs
    FOR EACH ROW WHEN (NEW.state = 'succeeded') EXECUTE FUNCTION count_commit();
"""
WORKER_OF_JOB = "SELECT pid FROM workers JOIN jobs ON worker_id = workers.id WHERE jobs.id = :id"


class Deployment:
    def __init__(self, stack, exits, files):
        self.stack, self.exits, self.port = stack, exits, free_port()
        self.processes = set()
        self.workers = [self.start_worker(), self.start_worker()]
        self.start_api()
        self.api = exits.enter_context(Api(self.service.url, self.service.key))
        stack.sql(COUNT_COMMITS)
        self.dataset = self.api.upload(files)
        self.reference = self.api.train(self.dataset, **QUICK)
        self.lists = self.recommend(self.reference).json()["items"]
        self.quick, self.slow, self.raced, self.failed = [self.reference], [], [], []

    def start_worker(self):
        return psutil.Process(self.exits.enter_context(self.stack.worker()).pid)

    def start_api(self):
        service = running_service(self.stack.home, self.stack.env, self.port)
        self.service = self.exits.enter_context(service)

    def recommend(self, run):
        return self.api.get(f"/v1/models/{run['id']}/recommendations?user_id=u0001")

    def post(self):
        reply = self.api.post_run(self.dataset, **QUICK)
        assert reply.status_code == 202, reply.text
        return reply.json()

    @contextmanager
    def in_mid_run(self):
        """Gives a worker that is training, with more runs queued. All must succeed afterwards."""
        slow = start_long_run(self.api, self.dataset, steps=800)
        [(pid,)] = eventually(lambda: self.stack.sql(WORKER_OF_JOB, id=slow["id"]))
        quick = [self.post() for _ in range(3)]
        for worker in self.workers:
            self.processes.update([worker, *worker.children()])
        yield psutil.Process(pid), slow
        for run in quick:
            self.watch(run)
        self.api.finish(slow)
        self.quick += quick
        self.slow.append(slow)

    def watch(self, run):
        """Ask for the model all the while: it is refused, or it is whole."""
        while (reply := self.recommend(run)).status_code != 200:
            assert refusal(reply) == (409, "run_not_ready")
            assert self.api.read(run)["state"] != "failed"
            time.sleep(0.1)
        assert reply.json()["items"] == self.lists


def kill_a_trainer(site):
    with site.in_mid_run() as (worker, run):
        trainer_of(worker.pid).kill()
    assert site.api.read(run)["attempt"] >= 2


def kill_a_worker(site):
    with site.in_mid_run() as (worker, run):
        trainers = worker.children()
        worker.kill()
        site.workers[site.workers.index(worker)] = site.start_worker()
        eventually(lambda: all(map(is_gone, trainers)))
    assert site.api.read(run)["attempt"] >= 2


def freeze_a_worker(site):
    """It wakes with a trainer that believes the job is still its own."""
    with site.in_mid_run() as (worker, run):
        frozen = [worker, *worker.children()]
        for process in frozen:
            process.suspend()
        try:
            eventually(lambda: site.api.read(run)["attempt"] >= 2)
        finally:
            for process in frozen:
                process.resume()


def freeze_a_trainer(site):
    with site.in_mid_run() as (worker, run):
        (trainer := trainer_of(worker.pid)).suspend()
        eventually(lambda: is_gone(trainer))
    assert site.api.read(run)["attempt"] >= 2


def freeze_a_worker_but_not_its_trainers(site):
    """They must not take job after job that nobody renews, until each has failed."""
    with site.in_mid_run() as (worker, run):
        worker.suspend()
        try:
            eventually(lambda: site.api.read(run)["state"] == "succeeded", timeout=300)
        finally:
            worker.resume()


def kill_the_api(site):
    with site.in_mid_run():
        site.service.process.kill()
        site.service.process.wait()
        site.start_api()


def lose_redis(site):
    with site.in_mid_run():
        site.stack.redis.stop()
        assert site.recommend(site.reference).json()["items"] == site.lists
        assert site.api.get("/readyz").status_code == 200
        accepted = site.post()
        site.stack.redis.start()
        site.quick.append(site.api.finish(accepted))


def freeze_redis(site):
    redis = psutil.Process(site.stack.redis.process.pid)
    redis.suspend()
    try:
        accepted = site.post()
        assert site.recommend(site.reference).json()["items"] == site.lists
        eventually(lambda: "jobs not published yet" in site.service.log_file.read_text())
    finally:
        redis.resume()
    site.quick.append(site.api.finish(accepted))


def crash_postgresql(site):
    with site.in_mid_run():
        site.stack.postgres.stop()
        for path in ("/readyz", "/v1/runs"):
            assert refusal(site.api.get(path)) == (503, "database_unavailable")
        site.stack.postgres.start()


def duplicate_messages(site):
    with site.in_mid_run(), Celery(broker=site.stack.redis.url, set_as_current=False) as celery:
        for run in 5 * site.api.get("/v1/runs").json()["items"]:
            celery.send_task("fairrec.run", [run["id"]], queue="cpu")


def fill_the_disk(site):
    """No file may grow past a few blocks, so writes fail part of the way through."""
    processes = [psutil.Process(site.service.process.pid)]
    processes += [trainer_of(worker.pid) for worker in site.workers]
    for process in processes:
        process.rlimit(resource.RLIMIT_FSIZE, (2048, resource.RLIM_INFINITY))
    upload = site.api.post_dataset({"interactions": "user_id,item_id\n" + "u1,i1\n" * 1000})
    assert refusal(upload) == (507, "storage_full")
    run = site.api.wait(site.post())
    assert run["error"]["code"] == "storage_full"
    assert refusal(site.recommend(run)) == (409, "run_not_ready")
    site.failed.append(run)
    for process in processes:
        if not is_gone(process):
            process.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)


def race_cancel_with_finish(site):
    """Each cancel comes sooner after a success and later after a cancel, to home in on the end."""
    delay = 0.1
    for _ in range(16):
        run = site.post()
        eventually(
            lambda run=run: (now := site.api.read(run))["stage"] or now["result"], pause=0.01
        )
        time.sleep(delay)
        answer = site.api.post(f"{path_of(run)}/cancel").json()
        delay *= 0.6 if answer["state"] == "succeeded" else 1.5
        site.raced.append(answer)


FAULTS = [
    duplicate_messages,
    race_cancel_with_finish,
    freeze_redis,
    lose_redis,
    crash_postgresql,
    kill_the_api,
    freeze_a_worker,
    freeze_a_worker_but_not_its_trainers,
    freeze_a_trainer,
    kill_a_trainer,
    kill_a_worker,
    fill_the_disk,
]


@pytest.fixture
def site(tmp_path, small_files):
    settings = {"FAIRREC_LEASE_SECONDS": "3", "FAIRREC_MAX_ATTEMPTS": "20"}
    with new_stack("servers", tmp_path, **settings) as stack, ExitStack() as exits:
        yield Deployment(stack, exits, small_files)


def test_no_job_is_lost_or_committed_twice(site):
    for fault in FAULTS:
        fault(site)

    runs = site.api.get("/v1/runs?limit=500").json()["items"]
    expected = {run["id"]: "succeeded" for run in site.quick + site.slow}
    expected |= {run["id"]: run["state"] for run in site.raced + site.failed}
    assert {run["id"]: run["state"] for run in runs} == expected
    assert {run["state"] for run in site.raced} == {"succeeded", "cancelled"}
    assert len(runs) >= 50

    done = [run for run in runs if run["state"] == "succeeded"]
    commits = site.stack.sql("SELECT job_id FROM commits WHERE job_id LIKE 'run%'")
    assert sorted(job_id for (job_id,) in commits) == sorted(run["id"] for run in done)
    rmse = site.stack.sql(
        "SELECT run_id, estimate FROM metrics"
        " WHERE (evaluation, name) = ('test', 'rmse') AND group_name IS NULL"
    )
    assert sorted(rmse) == sorted((run["id"], run["result"]["test"]["rmse"]) for run in done)

    folder = site.stack.home / "files"
    kept = {
        folder / "runs" / run["id"] / str(run["attempt"]) / name
        for run in done
        for name in ("model.safetensors", "predictions.parquet", "lists.parquet")
    }
    eventually(lambda: {f for f in site.stack.files() if site.dataset["id"] not in f.parts} == kept)

    site.exits.close()
    eventually(lambda: all(map(is_gone, site.processes)))
