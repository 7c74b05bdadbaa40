"""The paper's tables and figures, as grids."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from fairrec.experiments.grid import ExperimentSpec, setting
from fairrec.experiments.rows import ExperimentResult
from fairrec.paper.published import KNOWN_RATIOS, Published
from fairrec.results import Evaluation, RunResult
from fairrec.spec import Method, RunSpec

Part = Literal["table1", "table2", "figure2", "figure3", "figure4", "figure5"]

BASELINES: list[Method] = ["regk", "flrsa", "cgl"]
METHODS: list[Method] = ["mf", "oracle", *BASELINES, "drfo", "posterior"]
STRESSED_RATIOS = [0.3, 0.5]
"""The known ratios of Figures 3 and 5."""
FLIP_RATIOS = [0.1, 0.2, 0.3, 0.4, 0.5]
REFUSE_RATIOS = [0.0, 0.25, 0.5, 0.75, 1.0]
CASE_STUDY_RATIO = 0.3
CASE_STUDY_METHODS = [method for method in METHODS if method != "oracle"]
"""`oracle` is left out, because it has no unknown users."""

# Flips and refusals reach neither `mf` nor `oracle`, so Figures 3 and 5 take them from Table 2.
REFERENCES: list[Method] = ["mf", "oracle"]
_REFERENCE_GRID = {"method": REFERENCES, "known_ratio": STRESSED_RATIOS}
_MAIN_GRID = {"method": METHODS, "known_ratio": KNOWN_RATIOS}
GRIDS: dict[Part, list[dict[str, Any]]] = {
    "table1": [{"method": ["mf"], "known_ratio": [CASE_STUDY_RATIO], "seed": [0]}],
    "table2": [_MAIN_GRID],
    "figure2": [_MAIN_GRID],
    "figure3": [
        _REFERENCE_GRID,
        {
            "method": ["regk", "flrsa", "drfo", "posterior"],
            "known_ratio": STRESSED_RATIOS,
            "flip_ratio": FLIP_RATIOS,
        },
    ],
    "figure4": [{"method": CASE_STUDY_METHODS, "known_ratio": [CASE_STUDY_RATIO]}],
    "figure5": [
        _REFERENCE_GRID,
        {
            "method": [*BASELINES, "drfo", "posterior"],
            "known_ratio": STRESSED_RATIOS,
            "refuse_ratio": REFUSE_RATIOS,
        },
    ],
}


def plan(published: Published, parts: Iterable[Part], seeds: int) -> list[RunSpec]:
    """The runs that the parts need. One that several parts need is listed once."""
    specs = (
        ExperimentSpec.model_validate(
            {"base": published.settings, "grid": {"seed": range(seeds)} | grid}
        )
        for part in parts
        for grid in GRIDS[part]
    )
    cells = {cell.model_dump_json(): cell for spec in specs for cell in spec.cells()}
    return list(cells.values())


@dataclass(frozen=True)
class Results:
    """Finished runs, to be looked up by their place in a grid."""

    runs: list[tuple[RunSpec, RunResult]]

    def tests(
        self,
        method: Method,
        known_ratio: float,
        *,
        flip_ratio: float | None = None,
        refuse_ratio: float = 0.0,
    ) -> list[Evaluation]:
        """One for each seed, in the seeds' order."""
        if method in REFERENCES:
            flip_ratio, refuse_ratio = None, 0.0
        wanted = {
            "method": method,
            "known_ratio": known_ratio,
            "flip_ratio": flip_ratio,
            "refuse_ratio": refuse_ratio,
        }
        return [
            result.test
            for cell, result in sorted(self.runs, key=lambda run: run[0].seed)
            if all(setting(cell, name) == value for name, value in wanted.items())
        ]

    def gaps(self, method: Method, known_ratio: float, **stress: float) -> list[float]:
        """The true gap of each seed."""
        tests = self.tests(method, known_ratio, **stress)
        return [test.dp.true for test in tests if test.dp and test.dp.true is not None]

    def deviations(self, method: Method) -> dict[str, list[float]]:
        """Figure 4: how far each group's mean score lies from everyone's, seed by seed."""
        found: dict[str, list[float]] = {}
        for test in self.tests(method, CASE_STUDY_RATIO):
            for stratum, figures in test.strata.items():
                for group, deviation in figures.deviation.items() if figures else ():
                    if deviation and deviation.true is not None:
                        name = f"{group}, {'known' if stratum == 'disclosed' else 'unknown'}"
                        found.setdefault(name, []).append(abs(deviation.true))
        return found

    def summary(self) -> ExperimentResult:
        return ExperimentResult.of((cell, result.test) for cell, result in self.runs)
