"""The paper's four claims, each with a rule that decides it from mean results over seeds."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import fmean, linear_regression, stdev

from fairrec.paper.parts import (
    BASELINES,
    FLIP_RATIOS,
    REFUSE_RATIOS,
    STRESSED_RATIOS,
    Part,
    Results,
)
from fairrec.spec import Method


@dataclass(frozen=True)
class Comparison:
    """One figure of DRFO and of a rival, seed by seed. Lower is better."""

    where: str
    rival: Method
    ours: list[float]
    theirs: list[float]

    @property
    def holds(self) -> bool:
        return fmean(self.ours) < fmean(self.theirs)

    @property
    def standard_error(self) -> float | None:
        """The standard error of the mean difference. The runs are paired by seed, because a seed
        fixes the split and who discloses."""
        differences = [a - b for a, b in zip(self.ours, self.theirs, strict=True)]
        return stdev(differences) / len(differences) ** 0.5 if len(differences) > 1 else None


@dataclass(frozen=True)
class Claim:
    statement: str
    part: Part
    """What has to be run to judge it."""
    rule: str
    compare: Callable[[Results], Iterator[Comparison]]

    def holds(self, results: Results) -> bool:
        return all(comparison.holds for comparison in self.compare(results))


def _at_low_ratios(results: Results) -> Iterator[Comparison]:
    for known in (0.1, 0.3, 0.5):
        for rival in BASELINES:
            ours, theirs = results.gaps("drfo", known), results.gaps(rival, known)
            yield Comparison(f"{known:.0%} known", rival, ours, theirs)


def _under_flips(results: Results) -> Iterator[Comparison]:
    def rise(method: Method, known: float) -> list[float]:
        by_flip = [results.gaps(method, known, flip_ratio=flip) for flip in FLIP_RATIOS]
        span = FLIP_RATIOS[-1] - FLIP_RATIOS[0]
        curves = zip(*by_flip, strict=True)
        return [span * linear_regression(FLIP_RATIOS, curve).slope for curve in curves]

    for known in STRESSED_RATIOS:
        yield Comparison(f"{known:.0%} known", "flrsa", rise("drfo", known), rise("flrsa", known))


def _in_both_strata(results: Results) -> Iterator[Comparison]:
    def largest(method: Method) -> list[float]:
        return [max(seed) for seed in zip(*results.deviations(method).values(), strict=True)]

    rivals: list[Method] = ["mf", *BASELINES]
    for rival in rivals:
        yield Comparison("30% known", rival, largest("drfo"), largest(rival))


def _under_refusals(results: Results) -> Iterator[Comparison]:
    for known in STRESSED_RATIOS:
        for refusing in REFUSE_RATIOS:
            where = f"{known:.0%} known, {refusing:.0%} refusing"
            ours = results.gaps("drfo", known, refuse_ratio=refusing)
            yield Comparison(where, "mf", ours, results.gaps("mf", known))


CLAIMS = [
    Claim(
        "DRFO beats the baselines at low known ratios",
        "table2",
        "With 10%, 30% and 50% known, its mean gap is below that of each of `regk`, `flrsa` "
        "and `cgl`.",
        _at_low_ratios,
    ),
    Claim(
        "DRFO degrades more gently as errors grow",
        "figure3",
        "With 30% and 50% known, the least-squares line through its gaps rises less from 10% to "
        "50% flipped than that of `flrsa`.",
        _under_flips,
    ),
    Claim(
        "DRFO is fair to both known and unknown users",
        "figure4",
        "The largest of the four distances in Figure 4, taken for each seed and then averaged, is "
        "below that of the base model and of each baseline.",
        _in_both_strata,
    ),
    Claim(
        "DRFO survives refusals",
        "figure5",
        "With 30% and 50% known and any share refusing, its mean gap is below the base model's.",
        _under_refusals,
    ),
]
