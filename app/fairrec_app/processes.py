"""Child processes that never outlive their parent, and parents that notice a frozen child."""

import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from fairrec_app.logs import log
from fairrec_app.settings import settings

TETHERED = "FAIRREC_TETHERED"
WATCHED = "FAIRREC_WATCHED"
HEARTBEAT = 0.5


def spawn(
    module: str, *args: object, env: Mapping[str, str] = os.environ, **options: Any
) -> subprocess.Popen[bytes]:
    # -P: no folder in the working directory may shadow an installed package.
    command = [sys.executable, "-P", "-m", module, *map(str, args)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, env={**env, TETHERED: "1"}, **options)


def take_stdin() -> int:
    """Move standard input to a descriptor that no library knows of.

    On Windows, loading SciPy touches standard input, and hangs while a thread is reading it.
    """
    pipe = os.dup(0)
    with Path(os.devnull).open("rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    return pipe


def take_stdout() -> int:
    """As `take_stdin`, so that a library's stray print cannot pass for a message."""
    pipe = os.dup(1)
    os.dup2(2, 1)
    return pipe


def when_parent_ends(callback: Callable[[], object]) -> None:
    """In a process made by `spawn`: call back once stdin closes, however that came about."""
    if not os.environ.pop(TETHERED, None):
        return
    pipe = take_stdin()

    def watch() -> None:
        while os.read(pipe, 1024):
            pass
        callback()

    threading.Thread(target=watch, daemon=True).start()


def stop(process: subprocess.Popen[bytes], patience: float = 30) -> None:
    assert process.stdin
    with suppress(BrokenPipeError):
        process.stdin.close()
    try:
        process.wait(patience)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


class WatchedProcess:
    """A child that is killed, with its own children, once it shows no life for a lease's length.

    The child makes a `Watcher`, and `told` is what it last told that.
    """

    def __init__(self, module: str, *args: object, env: Mapping[str, str] = os.environ) -> None:
        self.process = spawn(module, *args, env={**env, WATCHED: "1"}, stdout=subprocess.PIPE)
        self.told: Any = None
        self.froze = False
        self._handle, self._beats = psutil.Process(self.process.pid), 0
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()
        threading.Thread(target=self._watch, daemon=True).start()

    @property
    def memory(self) -> int:
        try:
            return int(self._handle.memory_info().rss)
        except psutil.Error:
            return 0

    def stop(self, patience: float) -> None:
        """Stop the child. Once this returns, `told` no longer changes."""
        stop(self.process, patience)
        self._listener.join(5)

    def _listen(self) -> None:
        assert self.process.stdout
        with self.process.stdout as lines:
            for line in lines:
                self._beats += 1
                with suppress(ValueError):  # a heartbeat is an empty line
                    self.told = json.loads(line)

    def _watch(self) -> None:
        # Silence is counted in this thread's own wake-ups, so that a child is not taken for frozen
        # after the whole machine has slept.
        before, still = None, 0.0
        with suppress(psutil.Error):
            while self.process.poll() is None and still < settings().lease_seconds:
                time.sleep(HEARTBEAT)
                # A long call that holds the GIL sends no heartbeat, but it uses the CPU.
                signs = self._beats, self._handle.cpu_times()[:2]
                before, still = signs, still + HEARTBEAT if signs == before else 0
            if self.process.poll() is None:
                log("frozen process killed", pid=self.process.pid)
                self.froze = True
                for process in [*self._handle.children(recursive=True), self._handle]:
                    with suppress(psutil.Error):
                        process.kill()


class Watcher:
    """A child's line to its `WatchedProcess`, if it has one. It sends heartbeats by itself."""

    def __init__(self) -> None:
        self._pipe = take_stdout() if os.environ.pop(WATCHED, None) else None
        if self._pipe is not None:
            threading.Thread(target=self._beat, daemon=True).start()

    def tell(self, message: object) -> None:
        self._write(json.dumps(message))

    def _beat(self) -> None:
        while True:
            self._write("")
            time.sleep(HEARTBEAT)

    def _write(self, line: str) -> None:
        if self._pipe is not None:
            with suppress(OSError):  # the parent has ended, and so will this process
                os.write(self._pipe, f"{line}\n".encode())
