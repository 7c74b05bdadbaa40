"""How the service connects to PostgreSQL and Redis, and what it makes of their faults."""

import shutil

import psutil
import psycopg
import pytest

from tests.servers import Postgres, RedisOverTls, Server, eventually, program, self_signed
from tests.service import NO_WORKER, Api, Stack, refusal

KEY = {"name": "a test", "scope": "score"}


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as server:
        yield server


def execute(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        return connection.execute(statement)


def test_the_options_in_a_database_url_are_kept(postgres, tmp_path):
    url = postgres.new_database()
    execute(url, "CREATE SCHEMA own")
    stack = Stack(tmp_path, FAIRREC_DATABASE_URL=f"{url}?options=-csearch_path%3Down", **NO_WORKER)
    assert stack.command("migrate").returncode == 0
    assert stack.sql("SELECT schemaname FROM pg_tables WHERE tablename = 'jobs'") == [("own",)]


class PgBouncer(Server):
    user = Postgres.user

    def __init__(self, postgres):
        super().__init__()
        self.target_port = postgres.port

    def command(self):
        (self.folder / "users").write_text('"fairrec" ""\n')
        (self.folder / "ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.target_port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = trust\nauth_file = users\npool_mode = transaction\n"
        )
        if self.user:
            shutil.chown(self.folder, self.user)
        return [program("pgbouncer", optional=True), "ini"]


def test_the_service_works_through_pgbouncer(postgres, tmp_path):
    with PgBouncer(postgres) as pooler:
        url = postgres.new_database().replace(f":{postgres.port}/", f":{pooler.port}/")
        stack = Stack(tmp_path, FAIRREC_DATABASE_URL=url)
        with stack.running() as service, Api(service.url, service.key) as api:
            for _ in range(8):  # psycopg would prepare a statement on its sixth use
                assert api.upload({"interactions": "user_id,item_id\na,x\n"})["attempt"] == 1


def test_a_read_only_or_frozen_database_is_an_outage(postgres, tmp_path):
    url = postgres.new_database()
    stack = Stack(tmp_path, FAIRREC_DATABASE_URL=url, **NO_WORKER)

    def set_read_only(state):
        execute(url, f"ALTER SYSTEM SET default_transaction_read_only = {state}")
        execute(url, "SELECT pg_reload_conf()")

    with stack.api() as service, Api(service.url, service.key) as api:
        set_read_only("on")
        eventually(lambda: api.post("/v1/keys", json=KEY).is_error)
        assert refusal(api.post("/v1/keys", json=KEY)) == (503, "database_unavailable")
        set_read_only("off")
        eventually(lambda: api.post("/v1/keys", json=KEY).is_success)

        (server := psutil.Process(postgres.process.pid)).suspend()
        frozen = server.children()
        try:
            for process in frozen:
                process.suspend()
            assert api.get("/readyz").status_code == 503
        finally:
            for process in [*frozen, server]:
                process.resume()
        eventually(lambda: api.get("/readyz").is_success)


IDLE_TOO_LONG = """
import time
from sqlalchemy import select
from fairrec_app.problems import as_problem
from fairrec_app.store.database import transaction

try:
    with transaction() as session:
        session.execute(select(1))
        time.sleep(2)
        session.execute(select(1))
except Exception as error:
    print(as_problem(error).code)
"""


def test_a_transaction_that_stood_still_is_ended_and_may_be_retried(postgres, tmp_path):
    stack = Stack(tmp_path, FAIRREC_DATABASE_URL=postgres.url(), FAIRREC_LEASE_SECONDS="0.1")
    assert stack.python("-c", IDLE_TOO_LONG).stdout == "database_unavailable\n"


def test_the_certificate_of_redis_is_checked(tmp_path):
    connect = "from fairrec_app.broker import celery; celery().connection_for_write().connect()"
    certificate, key = self_signed(tmp_path)
    with RedisOverTls(certificate, key) as redis:

        def refusal_of(url):
            return Stack(tmp_path, FAIRREC_BROKER_URL=url).python("-c", connect).stderr

        url = redis.url.replace("redis:", "rediss:")
        assert "certificate verify failed" in refusal_of(url)
        assert refusal_of(f"{url}?ssl_ca_certs={certificate}") == ""
