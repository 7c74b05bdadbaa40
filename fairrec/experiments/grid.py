"""An experiment's settings, and the runs that they stand for."""

from itertools import product
from math import prod
from typing import Annotated, Any, Self

from pydantic import Field, ValidationError, model_validator

from fairrec.errors import FairrecError
from fairrec.spec import Method, Name, RunSpec, Settings, Share, Simulation

MAX_CELLS = 1000

type Axis[_Value] = Annotated[list[_Value], Field(min_length=1, max_length=MAX_CELLS)] | None


class Grid(Settings):
    """The values to try. Every combination is one run, a *cell*."""

    # The order of the fields is the order of the cells: the last varies fastest.
    attribute: Axis[Name | list[Name]] = None
    method: Axis[Method] = None
    known_ratio: Axis[Annotated[float, Field(gt=0, le=1)]] = None
    refuse_ratio: Axis[Share] = None
    flip_ratio: Axis[Annotated[float, Field(ge=0, le=0.5)] | None] = None
    accuracy_budget: Axis[Annotated[float, Field(ge=0, le=0.5)]] = None
    seed: Axis[Annotated[int, Field(ge=0, lt=2**32)]] = None

    @property
    def axes(self) -> dict[str, list[Any]]:
        return {name: values for name, values in self if values is not None}

    @model_validator(mode="after")
    def _check_repeats(self) -> Self:
        for name, values in self.axes.items():
            if any(values.count(value) > 1 for value in values):
                raise ValueError(f"`{name}` holds a value twice, which would count a run twice")
        return self


class SharedSpec(RunSpec):
    """A run's settings, without those that the grid supplies."""

    method: Method | None = None  # type: ignore[assignment]

    # Whether the settings fit together is decided for each cell, once they are complete.
    def _check_groups(self) -> Self:  # type: ignore[override]
        return self

    def _check_requirements(self) -> Self:  # type: ignore[override]
        return self

    def _check_method(self) -> Self:  # type: ignore[override]
        return self


class ExperimentSpec(Settings):
    base: SharedSpec
    """What all cells share. The grid's values take precedence."""
    grid: Grid

    def cells(self) -> list[RunSpec]:
        """Seeds vary fastest, so workers begin on different base models and then share them."""
        axes = self.grid.axes
        size = prod(map(len, axes.values()))
        if size > MAX_CELLS:
            raise FairrecError(
                "grid_too_large",
                f"The grid has {size:,} cells, and the limit is {MAX_CELLS:,}. "
                "Split it into several experiments.",
            )
        if self.base.method is None and "method" not in axes:
            raise FairrecError("invalid_cell", "Name a `method`, in `base` or in `grid`.")
        if self.base.requirements and "attribute" in axes:
            raise FairrecError(
                "invalid_cell",
                "The grid cannot vary `attribute`, as each of the `requirements` names its own. "
                "Take it out of the grid, or state one requirement in the fields of `base`.",
            )
        cells = [self._cell(dict(zip(axes, cell, strict=True))) for cell in product(*axes.values())]
        if isinstance(self.base.bins, dict):
            unused = set(self.base.bins).difference(*(cell.columns for cell in cells))
            if unused:
                raise FairrecError(
                    "invalid_cell",
                    f"`bins` names {min(unused)!r}, which is not an attribute of any run in "
                    "the grid.",
                )
        return cells

    def _cell(self, values: dict[str, Any]) -> RunSpec:
        settings = self.base.model_dump(include=set(RunSpec.model_fields), exclude_unset=True)
        for name, value in values.items():
            if name in Simulation.model_fields:
                settings["simulate"] = {**(settings.get("simulate") or {}), name: value}
            else:
                settings[name] = value
        if isinstance(self.base.bins, dict) and "attribute" in values:
            columns = SharedSpec.model_construct(attribute=values["attribute"]).columns
            settings["bins"] = {
                c: cuts for c, cuts in self.base.bins.items() if c in columns
            } or None
        try:
            return RunSpec.model_validate(settings)
        except ValidationError as error:
            reason = error.errors()[0]["msg"].removeprefix("Value error, ")
            raise FairrecError("invalid_cell", f"{name_cell(values)}: {reason}.") from None

    def position(self, cell: RunSpec) -> dict[str, Any]:
        """A cell's value on each of the grid's axes."""
        return {name: setting(cell, name) for name in self.grid.axes}


def setting(cell: RunSpec, name: str) -> Any:
    """What a run has for one of the settings that a grid can vary."""
    if name in Simulation.model_fields:
        return getattr(cell.simulate, name, None)
    return getattr(cell.first, name)


def name_cell(position: dict[str, Any]) -> str:
    values = ", ".join(f"{name}={value}" for name, value in position.items())
    return f"In the cell {values}" if values else "In `base`"
