"""Every place that can hold a user's id, and how an erasure takes the id out of it.

A new place needs an entry in `STORES`, and a line in the test that plants an id everywhere.
"""

from collections.abc import Callable
from dataclasses import dataclass

from fairrec_worker.erasure import datasets, errors, events, exports, runs, served_lists, uploads
from fairrec_worker.erasure.state import Erasure

__all__ = ["STORES", "Erasure", "Store"]


@dataclass(frozen=True)
class Store:
    name: str
    """Shown as the job's stage. For the files of a kind of job, the name of its table."""
    erase: Callable[[Erasure], None]
    """Must be safe to repeat, to cut short, and to run beside another erasure."""


# In order: a store comes after those that its content is made from.
STORES = (
    Store("uploads", uploads.erase),
    Store("events", events.erase),
    Store("datasets", datasets.erase),
    Store("runs", runs.erase),
    Store("served lists", served_lists.erase),
    Store("exports", exports.erase),
    Store("withdrawals", events.erase_withdrawals),
    Store("errors", errors.erase),
)
