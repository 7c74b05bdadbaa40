"""How `fairrec serve` lets the other commands on its machine find it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout


@contextmanager
def announce(home: Path, host: str, port: int) -> Iterator[None]:
    """Record the service's address. Readers trust it only while its lock is held, so a killed
    service leaves no stale address."""
    host = {"0.0.0.0": "127.0.0.1", "": "127.0.0.1", "::": "::1"}.get(host, host)
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    with ExitStack() as stack:
        with suppress(Timeout):  # another API process on this home is announced already
            stack.enter_context(FileLock(home / "address.lock", timeout=0.2))
            (home / "address").write_text(f"http://{f'[{host}]' if ':' in host else host}:{port}")
        yield


def announced_url(home: Path) -> str | None:
    if not (home / "address").exists():
        return None
    try:
        with FileLock(home / "address.lock", timeout=0):
            return None
    except Timeout:
        return (home / "address").read_text()
