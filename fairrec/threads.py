"""Independent parts of a computation, such as many small matrix products, side by side.

BLAS's own threads spin while they wait for each other. On small products they gain little, and on
busy cores they are several times slower than one thread. So each part gets a thread instead.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import batched, islice
from typing import Any

from threadpoolctl import ThreadpoolController

_MAX_THREADS = 4
"""More would mostly wait for the GIL."""
_limiting = threading.Lock()


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


def for_each[Part, Result](work: Callable[[Part], Result], parts: Sequence[Part]) -> list[Result]:
    """Work through `parts` on as many threads as BLAS is allowed."""
    # The limit holds for the whole process, so only one caller at a time sets and restores it.
    if len(parts) < 2 or not _limiting.acquire(blocking=False):
        return list(map(work, parts))
    try:
        threads = min([_MAX_THREADS, *(library["num_threads"] for library in _blas().info())])
        with _blas().limit(limits=1), ThreadPoolExecutor(threads) as pool:
            return list((pool.map if min(threads, len(parts)) > 1 else map)(work, parts))
    finally:
        _limiting.release()


def in_batches[Part, Result](
    work: Callable[[Part], Result], parts: Iterable[Part]
) -> Iterator[Result]:
    """As `for_each`, but with only a few results in memory at a time. The first part goes alone,
    so that it fills whatever caches the others share."""
    rest = iter(parts)
    yield from map(work, islice(rest, 1))
    for batch in batched(rest, _MAX_THREADS, strict=False):
        yield from for_each(work, batch)
