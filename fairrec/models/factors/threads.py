"""Many small matrix products, side by side.

BLAS's own threads spin while they wait for each other. On small products they gain little, and on
busy cores they are several times slower than one thread. So each part gets a thread instead.
"""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_MAX_THREADS = 4
"""More would mostly wait for the GIL."""
_limiting = threading.Lock()


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


def for_each[Part](work: Callable[[Part], None], parts: Sequence[Part]) -> None:
    """Work through `parts` on as many threads as BLAS is allowed."""
    # The limit holds for the whole process, so only one caller at a time sets and restores it.
    if len(parts) < 2 or not _limiting.acquire(blocking=False):
        for part in parts:
            work(part)
        return
    try:
        threads = min([_MAX_THREADS, *(library["num_threads"] for library in _blas().info())])
        with _blas().limit(limits=1), ThreadPoolExecutor(threads) as pool:
            list((pool.map if min(threads, len(parts)) > 1 else map)(work, parts))
    finally:
        _limiting.release()
