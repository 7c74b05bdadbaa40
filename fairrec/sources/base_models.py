"""A run's base models. Each has seen more rows than the one before, and starts from it."""

from dataclasses import dataclass, replace
from functools import cached_property

from fairrec.data.split import Rows
from fairrec.errors import FairrecError
from fairrec.models import interface
from fairrec.models.interface import Task, TrainableModel
from fairrec.models.training import pick_device, train_base
from fairrec.progress import OnStep
from fairrec.recommender import Recommender
from fairrec.registry import model_class
from fairrec.results import RunResult
from fairrec.sources.study import Study, milliseconds
from fairrec.types import Location


@dataclass(frozen=True)
class Start:
    """An earlier run with the same settings, from which `train` carries on."""

    model: Recommender
    result: RunResult
    warm: bool = True
    """False takes only what its searches chose, and nothing that its model learned."""


class BaseModels:
    def __init__(self, study: Study, start: Start | None) -> None:
        spec, dataset = study.spec, study.dataset
        self.study, self.start, self.kind = study, start, model_class(spec.model.kind)
        self.task = Task(
            *(spec.objective, spec.model, spec.k, spec.split.seed, pick_device(spec.device)),
            items=dataset.item_table().slice(0, dataset.n_items),
            repeats=bool(spec.repeats),
            split_by_time=spec.split.by == "time",
        )
        self.chosen: dict[str, float] = {}
        if start:
            objective = "ranking" if start.result.test.rmse is None else "rating"
            if (start.model.kind, objective) != (spec.model.kind, spec.objective):
                cause = "`start` must be a run with the same `objective` and `model.kind`."
                raise FairrecError("unsupported_combination", cause)
            self.chosen = {n: v for n, v in start.result.chosen.items() if n != "strength"}

    def search(self, on_step: OnStep, cache: Location | None) -> None:
        """Choose the settings on validation rows, unless an earlier run has."""
        if not self.start:
            base = train_base(self.study.split.learnable, self.task, on_step, cache)
            self.validated, self.chosen = base.model, base.chosen

    @cached_property
    def validated(self) -> TrainableModel:
        """Trained without the validation rows."""
        return self._fit(self.study.split.learnable.train, None)

    @cached_property
    def tested(self) -> TrainableModel:
        """Trained without the test rows. With a split by time it has the validation rows, or it
        would be judged on what users did next without knowing what they did last."""
        spec, learnable = self.study.spec, self.study.split.learnable
        if spec.objective == "rating" or spec.split.by != "time":
            return self.validated
        if not self.start:
            return self._fit(learnable.both, interface.Start(self.validated, self.chosen))
        return self._fit(learnable.both, self._live(self.start))

    @cached_property
    def refitted(self) -> TrainableModel:
        """Trained on all rows."""
        is_warm = self.study.spec.objective == "ranking"
        earlier = interface.Start(self.tested, self.chosen) if is_warm else None
        return self._fit(self.study.rows, earlier)

    def _live(self, start: Start) -> interface.Start | None:
        """The earlier run's model, if it cannot have seen a test row."""
        until, test_time = start.result.data.until, self.study.test_time
        if start.warm and until and test_time is not None and test_time.min() > milliseconds(until):
            return start.model.start_for(self.study.dataset, self.chosen)
        return None

    def _fit(self, rows: Rows, earlier: interface.Start | None) -> TrainableModel:
        return self.kind.refit(rows, replace(self.task, start=earlier), self.chosen)
