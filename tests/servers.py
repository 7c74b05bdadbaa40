"""Real PostgreSQL, Redis and S3 servers on free loopback ports, and helpers to wait on them."""

import atexit
import http.client
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import closing
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psycopg
import pytest

from fairrec_app.launch import free_port


def program(name, *, optional=False):
    """The path of a program that a test needs. Without it the test skips, or in CI fails."""
    debian = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")))
    found = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], "/usr/sbin", *debian]))
    if not found:
        required = os.environ.get("CI") == "true" and not optional
        (pytest.fail if required else pytest.skip)(f"{name} is not installed")
    return found


def eventually(check, timeout=120, pause=0.1):
    """The first true value of `check()`."""
    deadline = time.monotonic() + timeout
    while not (value := check()):
        assert time.monotonic() < deadline, f"still false after {timeout} s"
        time.sleep(pause)
    return value


class Server:
    stop_signal = signal.SIGKILL
    user = None

    def __init__(self):
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="fairrec-test-"))
        self.process = None

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        command = self.command()
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                command, cwd=self.folder, stdout=log, stderr=log, user=self.user
            )
        eventually(lambda: self.process.poll() is not None or self.answers())
        assert self.process.poll() is None, (self.folder / "log").read_text()

    def stop(self):
        if self.process:
            self.process.send_signal(self.stop_signal)
            self.process.wait()

    def answers(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class Redis(Server):
    """Keeps nothing, so a restart is also a loss of all messages."""

    @property
    def url(self):
        return f"redis://127.0.0.1:{self.port}/0"

    def command(self):
        options = ["--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        return [program("redis-server"), *options]


class RedisOverTls(Redis):
    def __init__(self, certificate, key):
        super().__init__()
        self.tls = ["--tls-cert-file", certificate, "--tls-key-file", key]

    def command(self):
        only_tls = ["--port", "0", "--tls-port", str(self.port), "--tls-auth-clients", "no"]
        return [*super().command(), *only_tls, *self.tls]


def self_signed(folder):
    """A certificate for 127.0.0.1, and its key."""
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    command = [program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes"]
    command += ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*command, "-out", certificate, "-keyout", key], check=True, capture_output=True)
    return certificate, key


@cache
def empty_cluster(user):
    """Made once, since a copy is much quicker than `initdb`."""
    initdb = [program("initdb"), "--no-sync", "-A", "trust", "-U", "fairrec", "-E", "UTF8"]
    folder = Path(tempfile.mkdtemp(prefix="fairrec-test-"))
    atexit.register(shutil.rmtree, folder)
    if user:
        shutil.chown(folder, user)
    subprocess.run([*initdb, "data"], cwd=folder, user=user, check=True, capture_output=True)
    return folder / "data"


class Postgres(Server):
    stop_signal = signal.SIGQUIT  # a crash: the next start recovers from the journal
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root

    def url(self, database="postgres"):
        return f"postgresql://fairrec@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        name = f"test_{time.time_ns()}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def command(self):
        if not (self.folder / "data").exists():
            if self.user:
                shutil.chown(self.folder, self.user)
            copy = ["cp", "-Rp", empty_cluster(self.user), "data"]
            subprocess.run(copy, cwd=self.folder, user=self.user, check=True)
        options = ["-h", "127.0.0.1", "-p", str(self.port), "-k", "", "-F"]
        return [program("postgres"), "-D", "data", *options]

    def answers(self):
        try:
            psycopg.connect(self.url()).close()
        except psycopg.OperationalError:
            return False
        return True


class S3(Server):
    """SeaweedFS, with the bucket `fairrec`."""

    @property
    def environment(self):
        return {
            "FAIRREC_STORAGE_URL": "s3://fairrec/files",
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def command(self):
        user = {"name": "test", "credentials": [{"accessKey": "test", "secretKey": "test"}]}
        identities = {"identities": [user | {"actions": ["Admin"]}]}
        (self.folder / "s3.json").write_text(json.dumps(identities))
        options = {"dir": ".", "ip": "127.0.0.1", "ip.bind": "127.0.0.1", "s3.config": "s3.json"}
        options |= {"master.telemetry": "false", "volume.minFreeSpace": "1MiB"}
        options |= {f"{part}.localSocket": f"{part}.sock" for part in ("filer", "s3")}
        for part in ("master", "volume", "filer", "s3"):
            options |= {f"{part}.port": free_port(), f"{part}.port.grpc": free_port()}
        options |= {"s3.port": self.port, "s3.port.iceberg": 0}
        return [program("weed"), "server", "-s3", *(f"-{k}={v}" for k, v in options.items())]

    def start(self):
        import s3fs  # here, because the benchmarks use this module without the `s3` extra

        super().start()
        endpoint = self.environment["AWS_ENDPOINT_URL"]
        self.files = s3fs.S3FileSystem(
            key="test", secret="test", endpoint_url=endpoint, use_listings_cache=False
        )
        self.files.mkdir("fairrec")


class Proxy(ThreadingHTTPServer):
    """Passes HTTP on to a loopback port, unless `fault(request)` gives a status and a body."""

    def __init__(self, target_port, tls=None):
        super().__init__(("127.0.0.1", 0), Relay)
        self.target_port, self.fault = target_port, lambda request: None
        self.scheme = "https" if tls else "http"
        self.url = f"{self.scheme}://127.0.0.1:{self.server_port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.socket.close()


class Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if fault := self.server.fault(self):
            (status, content), headers = fault, [("Content-Length", len(fault[1]))]
        else:
            status, headers, content = self.ask_target(body)
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else content)

    def ask_target(self, body):
        headers = {**self.headers, "X-Forwarded-Proto": self.server.scheme}
        with closing(http.client.HTTPConnection("127.0.0.1", self.server.target_port)) as target:
            target.request(self.command, self.path, body, headers)
            reply = target.getresponse()
            content = reply.read()
        chunked = ("Content-Length", len(content))
        headers = [
            chunked if h[0].lower() == "transfer-encoding" else h for h in reply.getheaders()
        ]
        return reply.status, headers, content

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = relay

    def log_message(self, *_):
        pass
