"""How all API processes come to agree on what a model's name stands for.

A process acts on what it has read for `TRUST_SECONDS`, counted from before the read. Whoever
changes an alias or a model waits that long before reporting it done. From then on no process
starts a request on the old state, and yet a request costs no query and no message to a broker.
"""

import asyncio
import time
from collections.abc import Coroutine
from contextvars import Context
from typing import Any

TRUST_SECONDS = 0.1
PATIENCE_SECONDS = 2
"""How long requests wait for a silent database before they go on with what is known."""


def wait_for_leases() -> None:
    """Call after committing a change to an alias or a run's model, and before reporting it."""
    time.sleep(TRUST_SECONDS)


def shared_task[T](work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """Start a read that all callers share, and that so must not run within the reach of one."""
    task = asyncio.create_task(work, context=Context())
    # Nobody may be waiting for it, and asyncio logs an exception that was never read.
    task.add_done_callback(lambda done: done.cancelled() or done.exception())
    return task
