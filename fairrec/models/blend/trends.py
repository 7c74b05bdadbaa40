"""What is popular of late. A half-life is a share of the time that the events span."""

import numpy as np

from fairrec.models.history import History
from fairrec.types import Floats, Ints

PRIOR_EVENTS = 2.0


def trends(history: History, n_items: int, half_life: float) -> tuple[Floats, Floats]:
    """Each item's recent popularity, and the ratio of that to its popularity over all time."""
    ever = recent = np.bincount(history.item, history.weight, n_items)
    if history.time is not None:
        # A few events with dates far ahead must not make all the others look old.
        end = np.int64(np.quantile(_sample(history.time), 0.999, method="higher"))
        weight = history.weight * faded((end - history.time).clip(0), history.time, half_life)
        recent = np.bincount(history.item, weight, n_items)
    prior = PRIOR_EVENTS * history.weight.mean()
    rise = (recent + prior) / (ever * recent.sum() / ever.sum() + prior)
    return (recent / np.linalg.norm(recent)).astype(np.float32), rise.astype(np.float32)


def faded(ages: Ints, times: Ints, half_life: float) -> Floats:
    """What is left of events of these ages, where all events happened at `times`."""
    span = max(float(np.ptp(np.quantile(_sample(times), [0.01, 0.999]))), 1)
    left: Floats = np.exp2(ages.astype(np.float32) * np.float32(-1 / half_life / span))
    return left


def _sample(times: Ints) -> Ints:
    return times[:: len(times) // 2**17 + 1]
