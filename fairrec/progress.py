"""How long work tells its caller where it stands."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import accumulate

from pydantic import BaseModel, Field


class Step(BaseModel):
    """One point of a run's curve."""

    stage: str = Field(description="`base` for the base model, then the method's name.")
    step: int
    metrics: dict[str, float] = Field(
        description="On validation rows: `rmse` or `ndcg`, and `gap` once a method is at work."
    )


class Progress(BaseModel):
    fraction: float = Field(ge=0, le=1)
    stage: str
    step: Step | None = None


type OnProgress = Callable[[Progress], None]
type OnStep = Callable[[float, Step], None]
"""Takes the finished share of one stage, and the newest point of its curve."""


def silent(progress: Progress) -> None:
    """The default listener."""


class Stages:
    """Times the stages of a piece of work, and maps each one's progress onto the whole.

    A stage may be entered again. Its times then add up, and the progress does not go back.
    """

    def __init__(self, on_progress: OnProgress, shares: Mapping[str, float]) -> None:
        self.on_progress = on_progress
        total = sum(shares.values())
        self.spans = {
            name: ((end - share) / total, share / total)
            for (name, share), end in zip(shares.items(), accumulate(shares.values()), strict=True)
        }
        self.seconds: dict[str, float] = {}
        self._done = 0.0

    @contextmanager
    def __call__(self, name: str) -> Iterator[OnStep]:
        start, width = self.spans[name]

        def on_step(fraction: float, step: Step | None) -> None:
            self._done = max(self._done, min(1.0, start + width * min(1.0, fraction)))
            self.on_progress(Progress(fraction=self._done, stage=name, step=step))

        began = time.perf_counter()
        on_step(0.0, None)
        yield on_step
        self.seconds[name] = round(self.seconds.get(name, 0) + time.perf_counter() - began, 4)
