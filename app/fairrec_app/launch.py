"""Starting the API and workers. Heavy imports wait until they are needed."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
lazy import uvicorn
lazy from filelock import FileLock
lazy from sqlalchemy.exc import ArgumentError, DBAPIError

from fairrec.errors import FairrecError
from fairrec_app.logs import configure_logs, log
from fairrec_app.processes import WatchedProcess, spawn, stop, when_parent_ends
from fairrec_app.settings import settings
lazy from fairrec_app.access import new_secret
lazy from fairrec_app.sqlite_transport import open_broker_file
lazy from fairrec_app.store.database import engine
lazy from fairrec_app.store.files import check_storage
lazy from fairrec_app.store.integrity import put_in_place
lazy from fairrec_app.store.migrations import migrate


def prepare(*, make_key: bool = False) -> None:
    """Make the home folder, update the database's schema, and check that files can be stored."""
    os.umask(0o077)  # everything that the service writes may be personal
    settings().home.mkdir(parents=True, exist_ok=True)
    with FileLock(settings().home / "start.lock"):
        try:
            migrate(engine())
        except (ArgumentError, DBAPIError) as error:
            cause = str(getattr(error, "orig", error)).splitlines()[0]
            detail = f"The database cannot be used ({cause}). Check FAIRREC_DATABASE_URL."
            raise FairrecError("database_unavailable", detail) from error
        check_storage()
        if settings().embedded:
            open_broker_file().close()
        if make_key and not settings().find_admin_key():
            unfinished = settings().key_file.with_suffix(".partial")
            unfinished.write_text(new_secret() + "\n")
            put_in_place(unfinished, settings().key_file)


def serve(host: str = "127.0.0.1", port: int = 8000) -> None:
    """Run the API until interrupted and, if no broker is configured, a worker beside it."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        detail = f"Cannot listen on {host}:{port}: {error.strerror}. Choose another `--port`."
        raise FairrecError("cannot_listen", detail) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    configure_logs()
    prepare(make_key=True)
    config = uvicorn.Config(
        "fairrec_app.main:create_app",
        factory=True,
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=5,
    )
    server = uvicorn.Server(config)
    when_parent_ends(lambda: setattr(server, "should_exit", True))
    # Uvicorn raises the signal again once it has stopped; the worker must still be stopped.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), _own_worker() if settings().embedded else nullcontext():
        _announce(f"http://{host}:{listener.getsockname()[1]}")
        server.run([listener])


def _announce(url: str) -> None:
    key = "FAIRREC_ADMIN_KEY" if settings().admin_key else str(settings().key_file)
    if sys.stderr.isatty():
        print(f"Console: {url}\nAPI docs: {url}/docs\nAdmin key: in {key}", file=sys.stderr)
    else:
        log("serving", url=url, admin_key_in=key)


def work(slots: int | None = None, threads: int | None = None) -> None:
    """Become a worker that trains `slots` runs at once, each on `threads` threads.

    The default is one slot for each GPU, or else one, and an equal share of the cores.
    """
    options = [f"--{name}={n}" for name, n in (("slots", slots), ("threads", threads)) if n]
    command = [sys.executable, "-P", "-m", "fairrec_worker", *options]
    if os.name == "nt":  # exec there detaches from the console
        sys.exit(subprocess.call(command))
    os.execv(sys.executable, command)


@contextmanager
def _own_worker() -> Iterator[None]:
    stopping = threading.Event()

    def keep_alive() -> None:
        while not stopping.is_set():
            worker = WatchedProcess("fairrec_worker")
            while not stopping.wait(1) and worker.process.poll() is None:
                pass
            worker.stop(patience=30)

    keeper = threading.Thread(target=keep_alive)
    keeper.start()
    try:
        yield
    finally:
        stopping.set()
        keeper.join()


@dataclass(frozen=True)
class RunningService:
    url: str
    key: str
    home: Path
    log_file: Path
    process: subprocess.Popen[bytes]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def running_service(
    home: Path | None = None, env: Mapping[str, str] | None = None, port: int | None = None
) -> Iterator[RunningService]:
    """The service as a child process on a loopback port, for the length of the block.

    `env` adds to this process's environment. The log goes to `service.log` in the home folder.
    """
    home = (home or settings().home).absolute()
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    environment = {**os.environ, **(env or {}), "FAIRREC_HOME": str(home)}
    port, log_file = port or free_port(), home / "service.log"
    url = f"http://127.0.0.1:{port}"
    with log_file.open("ab") as output:
        process = spawn("fairrec_app", port, env=environment, stdout=output, stderr=output)
    try:
        with httpx.Client(base_url=url, timeout=120, trust_env=False, verify=False) as probe:
            while not _is_alive(probe):
                if process.poll() is not None:
                    ending = log_file.read_text(errors="replace")[-2000:]
                    raise FairrecError("service_failed", f"The service did not start:\n{ending}")
                time.sleep(0.05)
        key = environment.get("FAIRREC_ADMIN_KEY") or (home / "admin.key").read_text().strip()
        yield RunningService(url, key, home, log_file, process)
    finally:
        stop(process)


def _is_alive(probe: httpx.Client) -> bool:
    try:
        return probe.get("/healthz").is_success
    except httpx.TransportError:
        return False
