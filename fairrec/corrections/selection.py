"""The one rule by which a correction's strength is chosen, on validation rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import ClassVar, Literal

import numpy as np

from fairrec.corrections.interface import Correction
from fairrec.groups.reconstruction import Z95
from fairrec.models.interface import TrainableModel
from fairrec.progress import OnStep, Step
from fairrec.results import Candidate, Validation
from fairrec.types import Floats

NEAR_BEST = 1.05
MOST_COST = 0.3
"""The search for the budget that would meet every requirement ends at this loss of accuracy."""

type Passes = Callable[[Correction | None], list[bool]]
"""Which requirements the full audit passes on validation rows. It is slower than `Trial.met`."""


@dataclass(frozen=True)
class Fitted:
    """What a method leaves: a model that it trained further, a correction, or neither."""

    validation: Validation | None
    model: TrainableModel | None = None
    correction: Correction | None = None
    frontier: list[Candidate] = field(default_factory=list)
    budget_needed: Callable[[int], float | None] = lambda requirement: None
    """Searches on, past the budget, for the least one that meets this requirement."""
    given_strength: float = 0.0
    """Where no search was made: the strength that was taken over from an earlier run."""
    insist: Callable[[], Fitted] | None = None
    """Where the search was skipped, or the base model was kept as it passed: searches after all."""
    strongest: Callable[[], Fitted | None] | None = None
    """The strongest correction inside the budget, if it is much stronger than this one."""

    @property
    def strength(self) -> float:
        """Of the chosen candidate; 0 for the base model."""
        chosen = (candidate.strength for candidate in self.frontier if candidate.chosen)
        return next(chosen, self.given_strength)


@dataclass(frozen=True)
class Gaps:
    """One requirement's estimated gaps, in units of its bound, with their sds."""

    size: Floats
    sd: Floats
    binding: int | None = None
    """How many of them, from the first, decide the verdict. Default: all."""

    @property
    def risk(self) -> float:
        """The largest expected squared gap."""
        return float((self.size**2 + self.sd**2).max(initial=0))

    @property
    def high(self) -> float:
        return float((self.size + Z95 * self.sd)[: self.binding].max(initial=0))


@dataclass(frozen=True)
class Trial:
    candidate: Candidate
    correction: Correction | None
    gaps: list[Gaps]

    @property
    def risk(self) -> float:
        return sum(gaps.risk for gaps in self.gaps)

    @property
    def is_settled(self) -> bool:
        """Whether the gaps are too small to tell apart from their own uncertainty."""
        return self.risk <= NEAR_BEST * sum(float(g.sd.max(initial=0)) ** 2 for g in self.gaps)


class Path(ABC):
    """The corrections of one model at rising strengths. Each starts from a weaker one."""

    strengths: ClassVar[Sequence[float]]
    bisections: ClassVar[int]
    stops_when_settled: ClassVar[bool]
    """Whether a stronger correction leaves the uncertainty as it is, and so only costs."""

    @abstractmethod
    def trial(self, strength: float) -> Trial:
        """Strength 0 gives the base model. `within_budget` is left to the caller."""

    def walk_to(self, strength: float) -> Correction | None:
        for weaker in (0.0, *(each for each in self.strengths if each < strength)):
            self.trial(weaker)
        return self.trial(strength).correction


@dataclass(frozen=True)
class Budget:
    metric: Literal["rmse", "ndcg"]
    baseline: float
    share: float

    def cost(self, candidate: Candidate) -> float:
        """The share of accuracy that is lost."""
        value: float = getattr(candidate, self.metric)
        worse, better = (self.baseline, value) if self.metric == "rmse" else (value, self.baseline)
        return 1 - worse / better if better else 0.0

    def validation(self, model: float) -> Validation:
        kept = 1 - self.share
        limit = self.baseline / kept if self.metric == "rmse" else self.baseline * kept
        return Validation(metric=self.metric, baseline=self.baseline, limit=limit, model=model)

    @classmethod
    def of(cls, base: Candidate, share: float) -> Budget | None:
        if base.rmse is not None:
            return cls("rmse", base.rmse, share)
        return None if base.ndcg is None else cls("ndcg", base.ndcg, share)


class Search:
    """Finds the strength of a correction. A base model that already passes is left as it is.

    With labels, it takes the weakest correction that is about as fair as any within the accuracy
    budget. Without labels, it takes the weakest that passes. That pass must stay within the share
    `headroom` of each bound, so that it also holds on the rows that were held out.
    """

    def __init__(
        self, path: Path, share: float, passes: Passes, headroom: float, on_step: OnStep, name: str
    ) -> None:
        self.path, self.passes, self.headroom = path, passes, headroom
        self.on_step, self.name = on_step, name
        self.trials = [path.trial(0.0)]
        self.budget = Budget.of(self.trials[0].candidate, share)
        self._met: dict[float, list[bool]] = {}

    def run(self, *, keep_base: bool = True) -> Fitted:
        chosen = self.trials[0]
        passes = keep_base and all(self._meets(chosen))
        if not passes:
            chosen = self._inside_budget() if self.budget else self._weakest_passing()
        fitted = self._choose(chosen)
        if not self.budget:
            return fitted
        if passes:
            return replace(fitted, insist=partial(self.run, keep_base=False))
        return replace(fitted, strongest=partial(self._strongest, chosen))

    def _strongest(self, chosen: Trial) -> Fitted | None:
        for strength in self.path.strengths:
            if not all(trial.candidate.within_budget for trial in self.trials):
                break
            if strength > max(map(_strength, self.trials)):
                self._try(strength)
        best = max((trial for trial in self.trials if trial.candidate.within_budget), key=_strength)
        return self._choose(best) if _strength(best) > 2 * _strength(chosen) else None

    def _choose(self, chosen: Trial) -> Fitted:
        self.trials.sort(key=lambda trial: trial.candidate.strength)
        frontier = [t.candidate.model_copy(update={"chosen": t is chosen}) for t in self.trials]
        if not (budget := self.budget):
            return Fitted(None, correction=chosen.correction, frontier=frontier)
        return Fitted(
            budget.validation(getattr(chosen.candidate, budget.metric)),
            correction=chosen.correction,
            frontier=frontier,
            budget_needed=partial(self._budget_needed, budget, chosen),
        )

    def _inside_budget(self) -> Trial:
        def within(trial: Trial) -> bool:
            return trial.candidate.within_budget

        for strength in self.path.strengths:
            if not within(trial := self._try(strength)) or self._is_last(trial):
                break
        self._bisect(within)
        return self._weakest_near_best(list(filter(within, self.trials)))

    def _weakest_passing(self) -> Trial:
        def fails(trial: Trial) -> bool:
            return not all(self._meets(trial))

        for strength in self.path.strengths:
            if not fails(trial := self._try(strength)) or self._is_last(trial):
                break
        self._bisect(fails)
        passing = [trial for trial in self.trials if not fails(trial)]
        return min(passing, key=_strength) if passing else self._weakest_near_best(self.trials)

    def _is_last(self, trial: Trial) -> bool:
        return self.path.stops_when_settled and trial.is_settled

    def _bisect(self, holds: Callable[[Trial], bool]) -> None:
        """Close in on the strength from which `holds` is false."""
        if not (beyond := [_strength(trial) for trial in self.trials if not holds(trial)]):
            return
        high = min(beyond)
        low = max(s for s in map(_strength, self.trials) if s < high) or high / 30
        for _ in range(self.path.bisections):
            middle = float(np.sqrt(low * high))
            low, high = (middle, high) if holds(self._try(middle)) else (low, middle)

    def _weakest_near_best(self, trials: list[Trial]) -> Trial:
        enough = NEAR_BEST * min(trial.risk for trial in trials)
        return min((trial for trial in trials if trial.risk <= enough), key=_strength)

    def _try(self, strength: float) -> Trial:
        trial = self.path.trial(strength)
        candidate, budget, step = trial.candidate, self.budget, len(self.trials)
        candidate.within_budget = not budget or budget.cost(candidate) <= budget.share
        self.trials.append(trial)
        metrics = candidate.model_dump(include={"rmse", "ndcg", "kept", "gap"}, exclude_none=True)
        done = step / (len(self.path.strengths) + self.path.bisections)
        self.on_step(done, Step(stage=self.name, step=step, metrics=metrics))
        return trial

    def _meets(self, trial: Trial, only: int | None = None) -> list[bool]:
        """The full audit's intervals are wider than the trial's, so it only has to confirm."""
        bound = 1.0 if self.budget or not trial.correction else self.headroom
        roughly = [gaps.high <= bound for gaps in trial.gaps]
        if not (all(roughly) if only is None else roughly[only]):
            return [False] * len(roughly)
        if (strength := _strength(trial)) not in self._met:
            self._met[strength] = self.passes(trial.correction)
        return self._met[strength]

    def _budget_needed(self, budget: Budget, chosen: Trial, requirement: int) -> float | None:
        """Validation rows on which it is met already cannot show what more it would take."""
        if not chosen.gaps[requirement].size.size or self._meets(chosen, requirement)[requirement]:
            return None
        for trial in self._past_the_budget(budget):
            cost = budget.cost(trial.candidate)
            if cost > budget.share and self._meets(trial, requirement)[requirement]:
                return float(np.ceil(1000 * cost + 1) / 1000)
            if cost > MOST_COST or self._is_last(trial):
                break
        return None

    def _past_the_budget(self, budget: Budget) -> Iterator[Trial]:
        yield from [trial for trial in self.trials if not trial.candidate.within_budget]
        for strength in self.path.strengths:
            if strength > _strength(self.trials[-1]):
                self.trials.append(trial := self.path.trial(strength))
                trial.candidate.within_budget = budget.cost(trial.candidate) <= budget.share
                yield trial


def _strength(trial: Trial) -> float:
    return trial.candidate.strength
