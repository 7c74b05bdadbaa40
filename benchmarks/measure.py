"""Time and memory."""

import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from multiprocessing import get_context
from statistics import median
from typing import Any

import psutil


def median_seconds(work: Callable[[], object], repeats: int) -> float:
    work()
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - started)
    return median(seconds)


class Usage:
    """The length of a block, and the most memory that a process and its children held in it."""

    def __init__(self, pid: int | None = None) -> None:
        self.process, self.done = psutil.Process(pid or os.getpid()), threading.Event()
        self.seconds = self.gigabytes = 0.0

    def __enter__(self) -> Usage:
        self._sample()
        threading.Thread(target=self._watch).start()
        self.started = time.perf_counter()
        return self

    def __exit__(self, *_: object) -> None:
        self.seconds = time.perf_counter() - self.started
        self.done.set()

    def _watch(self) -> None:
        while not self.done.wait(0.05):
            self._sample()

    def _sample(self) -> None:
        with suppress(psutil.NoSuchProcess):
            family = [self.process, *self.process.children(recursive=True)]
            total = sum(member.memory_info().rss for member in family)
            self.gigabytes = max(self.gigabytes, total / 1e9)


def in_new_process(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """So that no measurement inherits another's memory or warm caches."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments, **keywords).result()
