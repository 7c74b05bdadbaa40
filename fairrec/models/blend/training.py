"""Train the blend: least squares first, then the other parts, then the weights that mix them."""

from dataclasses import fields, replace

import numpy as np
import torch

from fairrec.data.split import Learnable, Rows
from fairrec.errors import FairrecError
from fairrec.models.accuracy import Panel
from fairrec.models.blend import new_items, parts
from fairrec.models.blend.content import Content
from fairrec.models.blend.model import Blend, ItemSide, pair_weights
from fairrec.models.blend.neighbours import MAX_ITEMS, Neighbours
from fairrec.models.blend.parts import Mix
from fairrec.models.blend.search import Search
from fairrec.models.blend.timelines import Timelines
from fairrec.models.factors import ranking
from fairrec.models.factors.least_squares import LeastSquares
from fairrec.models.factors.model import FactorModel
from fairrec.models.history import History
from fairrec.models.interface import Task
from fairrec.progress import OnStep, Step
from fairrec.types import Floats, Ints, Mask

SEARCH_USERS = 6000
LEAST_NEW_SHARE = 0.01
"""Items without rows get at least this share of the places in lists, if they are that many."""


def fit(split: Learnable, task: Task, on_step: OnStep) -> tuple[Blend, dict[str, float]]:
    """The blend with the best validation NDCG, and the settings that gave it."""
    if task.start:
        return refit(split.train, task, task.start.chosen), task.start.chosen
    data, steps = _Data(split.train, task), [0]
    everything = Panel(split, task.k, task.seed, repeats=data.repeats)

    def searching(fraction: float, step: Step) -> None:
        steps.append(step.step)
        on_step(0.8 * fraction, step)

    factors, chosen = ranking.search(data.problem, everything.of_new_items(), task, searching)
    neighbours = Neighbours.count(data.timelines, data.listable)
    users = np.sort(np.random.default_rng(task.seed).permutation(everything.users)[:SEARCH_USERS])
    sides = factors.user_factors, factors.item_factors
    search = Search(data.history, data.timelines, data.entry, *sides, neighbours, users)
    allowed = data.has_rows if everything.allowed is None else data.has_rows & everything.allowed
    mix = search.best(everything.wanted, task.k, split.train, allowed, data.repeats)
    new_share = float(np.mean(~data.has_rows[everything.wanted.item]))
    chosen |= mix.parts() | {"new_item_share": max(new_share, LEAST_NEW_SHARE)}
    model = data.blend(factors, chosen, neighbours)
    on_step(1, Step(stage="base", step=steps[-1] + 1, metrics={"ndcg": everything.ndcg(model)}))
    return model, chosen


def refit(rows: Rows, task: Task, chosen: dict[str, float]) -> Blend:
    data, first = _Data(rows, task), None
    if task.start and isinstance(task.start.model, Blend):
        first = task.start.by_item(task.start.model.items.factors)
    return data.blend(ranking.train(data.problem, task, chosen, first), chosen)


class _Data:
    """The training rows, in the forms that the parts need."""

    def __init__(self, rows: Rows, task: Task) -> None:
        if rows.n_items >= MAX_ITEMS:
            raise FairrecError(
                "too_many_items",
                f"The model `blend` takes fewer than {MAX_ITEMS:,} items. Raise "
                "`min_item_interactions`, or set `model.kind: factors`.",
            )
        self.task, self.history = task, getattr(rows, "history", None)
        if not self.history:
            liked = ranking.positives(rows)
            self.history = History(liked.user, liked.item, np.ones(len(liked), np.float32), None)
        self.repeats = self.history.has_repeats() if task.repeats is None else task.repeats
        shape = rows.n_users, rows.n_items
        self.timelines, self.entry, by_item = Timelines.of(self.history, *shape, task.seed)
        item, weights = self.timelines.item[by_item], pair_weights(self.timelines.weight[by_item])
        self.usual_weight = float(weights.mean(dtype=np.float64))
        pairs = Rows(self.timelines.user, item, np.ones(len(item), bool), *shape)
        self.problem = LeastSquares(pairs, torch.device(task.device), weights / self.usual_weight)
        self.has_rows = np.bincount(item, minlength=rows.n_items) > 0

    @property
    def listable(self) -> Mask:
        """The items that have not expired by the last event."""
        return ~(self._dates("available_until") <= self._end)

    @property
    def _end(self) -> float:
        return -np.inf if self.history.time is None else float(self.history.time.max())

    def _dates(self, name: str) -> Floats:
        items = self.task.items
        if items is None or name not in items.column_names:
            return np.full(len(self.has_rows), np.nan)
        return np.asarray(items[name].cast("int64").to_numpy(), np.float64)

    def blend(
        self, factors: FactorModel, chosen: dict[str, float], neighbours: Neighbours | None = None
    ) -> Blend:
        mix = Mix(**{each.name: chosen.get(each.name, each.default) for each in fields(Mix)})
        timelines, n_items = self.timelines, len(self.has_rows)
        if self.repeats:
            habits = parts.habits(self.history, self.entry, mix.repeats_half_life)
            timelines = replace(timelines, habit=habits)
        if not mix.neighbours:
            neighbours = Neighbours(np.zeros((n_items, 0), np.int32), np.zeros((n_items, 0), "f4"))
        trend, rise = parts.trends(self.history, n_items, mix.trend_half_life)
        item_factors = factors.item_factors * self.has_rows[:, None]
        known, new = np.flatnonzero(self.has_rows), np.flatnonzero(~self.has_rows)
        content = Content.fit(self.task.items, known, item_factors, self.task.seed)
        side = ItemSide(
            mix=mix,
            factors=item_factors,
            gram=item_factors.T.astype(np.float64) @ item_factors,
            regularisation=factors.regularisation,
            confidence=factors.confidence,
            usual_weight=self.usual_weight,
            freshness=rise**mix.freshness,
            bias=mix.trend * trend,
            neighbours=neighbours or Neighbours.count(timelines, self.listable),
            content=content,
        )
        model = Blend(side, timelines, *side.profiles(timelines, factors.user_factors))
        return self._with_new(model, new, chosen.get("new_item_share", LEAST_NEW_SHARE))

    def _with_new(self, model: Blend, new: Ints, share: float) -> Blend:
        """Give the items without rows their factors, and `share` of the places in lists. They never
        get more than their share of the catalogue."""
        if not len(new) or self.task.items is None:
            return model
        side, listable, k = model.items, self.listable, self.task.k
        factors, bias = side.factors.copy(), side.bias.copy()
        factors[new] = side.content.factors(self.task.items.take(new))
        rivals = listable & self.has_rows
        margins = new_items.Audience(model, k, rivals).margins(factors[new[listable[new]]])
        chance = k * min(share / max(len(margins), 1), 1 / max(listable.sum(), 1))
        bias[new] = new_items.common_lift(margins, chance)
        return replace(model, items=replace(side, factors=factors, bias=bias))
