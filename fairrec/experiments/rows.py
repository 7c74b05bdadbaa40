"""An experiment's results. Cells that differ only in their seed are averaged into one row."""

from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import fmean, stdev
from typing import Any, Literal, Self

from fairrec.experiments.grid import Grid, setting
from fairrec.results import Evaluation, Finding, Gap, Verdict
from fairrec.spec import Method, RunSpec

GapName = Literal["dp", "equal_opportunity", "exposure"]
Metric = Literal["dp", "equal_opportunity", "exposure", "rmse", "ndcg"]
GAPS: tuple[GapName, ...] = ("dp", "equal_opportunity", "exposure")
METRICS: tuple[Metric, ...] = (*GAPS, "rmse", "ndcg")
ROW_AXES = [name for name in Grid.model_fields if name != "seed"]


class Spread(Finding):
    mean: float
    sd: float | None
    """The sample standard deviation over seeds; null for one seed."""

    @classmethod
    def of(cls, values: Iterable[float | None]) -> Self | None:
        present = [value for value in values if value is not None]
        if not present:
            return None
        return cls(mean=fmean(present), sd=stdev(present) if len(present) > 1 else None)

    def __str__(self) -> str:
        return f"{self.mean:.4f}" + ("" if self.sd is None else f" ± {self.sd:.4f}")


class Row(Finding):
    """Figures are on test rows, over the seeds that have succeeded. With several requirements,
    the attribute and its gaps are those of the first, and `verdicts` covers them all."""

    attribute: str | list[str] | None
    method: Method
    known_ratio: float | None
    refuse_ratio: float | None
    flip_ratio: float | None
    accuracy_budget: float
    seeds: int
    """How many runs the figures rest on."""
    missing: int
    """Runs that failed, were cancelled or have not ended."""
    gap_source: Literal["true", "estimate"] | None
    """Gaps are the true ones where every run knows them, else all are estimates."""
    dp: Spread | None
    equal_opportunity: Spread | None
    exposure: Spread | None
    rmse: Spread | None
    ndcg: Spread | None
    verdicts: dict[Verdict, int]

    def spread(self, metric: Metric) -> Spread | None:
        found: Spread | None = getattr(self, metric)
        return found


class ExperimentResult(Finding):
    rows: list[Row]
    main_metric: Metric
    """The gap of the runs' first requirement or, if the rows do not have it, their accuracy."""

    @classmethod
    def of(cls, cells: Iterable[tuple[RunSpec, Evaluation | None]]) -> Self:
        """From each cell's settings and, if it has succeeded, its test figures."""
        positions: dict[str, dict[str, Any]] = {}
        tests: dict[str, list[Evaluation | None]] = {}
        main_metric: Metric = "rmse"
        for cell, test in cells:
            main_metric = _main_metric(cell)
            position = {name: setting(cell, name) for name in ROW_AXES}
            key = repr(position)
            positions[key] = position
            tests.setdefault(key, []).append(test)
        rows = [_row(positions[key], tests[key]) for key in positions]
        return cls(rows=rows, main_metric=main_metric)

    @property
    def varied(self) -> list[str]:
        """The settings in which the rows differ."""
        return [a for a in ROW_AXES if len({repr(getattr(row, a)) for row in self.rows}) > 1]

    @property
    def metrics(self) -> list[Metric]:
        """The figures that some row has."""
        return [name for name in METRICS if any(row.spread(name) for row in self.rows)]

    def records(self) -> list[dict[str, Any]]:
        """Flat rows, for a CSV file or a DataFrame."""
        return [
            row.model_dump(include={*ROW_AXES, "seeds", "missing", "gap_source"})
            | {"attribute": row.attribute and label(row.attribute)}
            | {
                f"{metric}_{part}": getattr(row.spread(metric), part, None)
                for metric in METRICS
                for part in Spread.model_fields
            }
            for row in self.rows
        ]


def label(value: object) -> str:
    """A grid value as text."""
    if isinstance(value, list):
        return " x ".join(value)
    return f"{value:g}" if isinstance(value, float) else "none" if value is None else str(value)


def _main_metric(cell: RunSpec) -> Metric:
    by_criterion: dict[str | None, Metric] = {name: name for name in GAPS}
    by_criterion["demographic_parity"] = "dp"
    accuracy: Metric = "ndcg" if cell.objective == "ranking" else "rmse"
    return by_criterion.get(cell.first.criterion, accuracy) if cell.asked else accuracy


def _row(position: dict[str, Any], cells: Sequence[Evaluation | None]) -> Row:
    tests = [test for test in cells if test is not None]
    gaps: dict[str, list[Gap]] = {
        name: [gap for test in tests if (gap := getattr(test, name))] for name in GAPS
    }
    known = [gap.true is not None for found in gaps.values() for gap in found]
    source: Literal["true", "estimate"] = "true" if all(known) else "estimate"
    return Row(
        **position,
        **{name: Spread.of(getattr(gap, source) for gap in found) for name, found in gaps.items()},
        seeds=len(tests),
        missing=len(cells) - len(tests),
        gap_source=source if known else None,
        rmse=Spread.of(test.rmse for test in tests),
        ndcg=Spread.of(test.ndcg for test in tests),
        verdicts=Counter(test.verdict for test in tests if test.verdict),
    )
