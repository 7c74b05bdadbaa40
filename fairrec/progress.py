"""How long work tells its caller where it stands."""

from collections.abc import Callable
from typing import TypeAlias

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


OnProgress: TypeAlias = Callable[[Progress], None]


def silent(progress: Progress) -> None:
    """The default listener."""
