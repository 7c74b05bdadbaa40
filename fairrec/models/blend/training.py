"""Train the blend: least squares first, then the other parts, then the weights that mix them."""

from dataclasses import fields, replace
from functools import cache, cached_property, partial

import numpy as np
import torch

from fairrec.data.split import Learnable, Rows
from fairrec.errors import FairrecError
from fairrec.models.accuracy import Panel
from fairrec.models.blend import new_items, repeats
from fairrec.models.blend.content import Content, factors_to_predict
from fairrec.models.blend.model import Blend, ItemSide, pair_weights
from fairrec.models.blend.neighbours import Neighbours
from fairrec.models.blend.parts import Mix, unit
from fairrec.models.blend.ranker import MAX_ITEMS
from fairrec.models.blend.search import Case, Search
from fairrec.models.blend.timelines import Timelines
from fairrec.models.blend.trends import trends
from fairrec.models.factors import ranking
from fairrec.models.factors.least_squares import LeastSquares
from fairrec.models.factors.model import FactorModel
from fairrec.models.history import History
from fairrec.models.interface import Task
from fairrec.models.top_k import Seen, gather
from fairrec.progress import OnStep
from fairrec.types import Floats, Ints, Mask

SEARCH_ROWS, SEARCH_USERS = 15_000, 3000
"""The weights are chosen on users with so many validation rows, and on at least so many users."""
LARGE_HISTORY, LARGE_DECAY = 2**20, 0.7
LEAST_NEW_SHARE = 0.01
"""Items without rows get at least this share of the places in lists, if they are that many."""


def fit(split: Learnable, task: Task, on_step: OnStep) -> tuple[Blend, dict[str, float]]:
    """The blend with the best validation NDCG, and the settings that gave it."""
    if task.start:
        return refit(split.train, task, task.start.chosen), task.start.chosen
    data = _Data(split.train, task)
    panel = Panel(split, task.k, task.seed, repeats=data.repeats)
    factors, chosen = ranking.search(data.problem, panel.of_new_items(), task, on_step)
    users = np.random.default_rng(task.seed).permutation(panel.users)
    enough = panel.wanted.counts[users].cumsum().searchsorted(SEARCH_ROWS)
    users = np.sort(users[: max(int(enough), SEARCH_USERS)])
    if data.repeats:
        asked = (panel.wanted.counts > 0)[data.timelines.user]
        returned = data.timelines.entries_in(panel.wanted)
        if asked.any():
            chosen |= repeats.learn_slopes(data.repeat_features[asked], returned[asked])
    wanted = Seen.from_counts(*gather(panel.wanted, users))
    cases = [Case(data.with_habits(chosen).of_users(users), factors.user_factors[users], wanted)]
    if task.split_by_time:  # Otherwise most last events are training rows, which the parts know.
        cases += _next_events(split.both, users, data, factors)
    allowed = data.has_rows if panel.allowed is None else data.has_rows & panel.allowed
    timed = data.history.time is not None and task.split_by_time
    search = Search(factors.item_factors, data.neighbours, data.trends, allowed, task.k, timed)
    new_share = float(np.mean(~data.has_rows[panel.wanted.item]))
    chosen |= search.best(cases).parts() | {"new_item_share": max(new_share, LEAST_NEW_SHARE)}
    model = data.blend(factors, chosen)
    on_step(1, ranking.last_step(model, panel))
    return model, chosen


def _next_events(both: Rows, users: Ints, data: _Data, factors: FactorModel) -> list[Case]:
    """These users just before their last validation events, if the order of events is known.

    Validation rows alone can lie weeks after a user's last training row. A list is also asked for
    right after a click, when the latest items say far more.
    """
    if not both.history or both.history.time is None:
        return []
    history = both.history.of_users(users)
    assert history.time is not None
    is_last = history.time == history.time[np.bincount(history.user).cumsum() - 1][history.user]
    if is_last.all():
        return []
    shape = len(users), both.n_items
    earlier = _Pairs(history.where(~is_last), *shape, data.task, data.usual_weight)
    last = Timelines.of(history.where(is_last), *shape, data.task.seed)[0]
    user_factors = ranking.user_factors(earlier.problem, factors)
    active = np.flatnonzero(earlier.timelines.counts)
    wanted = Seen.from_counts(*gather(last, active))
    return [Case(earlier.timelines.of_users(active), user_factors[active], wanted)]


def refit(rows: Rows, task: Task, chosen: dict[str, float]) -> Blend:
    data, first = _Data(rows, task), None
    if task.start and isinstance(task.start.model, Blend):
        first = task.start.by_item(task.start.model.items.factors)
    return data.blend(ranking.train(data.problem, task, chosen, first), chosen)


class _Pairs:
    """A history as timelines, and as the problem that least squares solves."""

    def __init__(
        self, history: History, n_users: int, n_items: int, task: Task, usual_weight: float = 0
    ) -> None:
        self.task, self.history = task, history
        self.timelines, self.entry, by_item = Timelines.of(history, n_users, n_items, task.seed)
        item, weights = self.timelines.item[by_item], pair_weights(self.timelines.weight[by_item])
        self.usual_weight = usual_weight or float(weights.mean(dtype=np.float64))
        pairs = Rows(self.timelines.user, item, np.ones(len(item), bool), n_users, n_items)
        self.problem = LeastSquares(pairs, torch.device(task.device), weights / self.usual_weight)


class _Data(_Pairs):
    """The training rows, in the forms that the parts need."""

    def __init__(self, rows: Rows, task: Task) -> None:
        if rows.n_items >= MAX_ITEMS:
            raise FairrecError(
                "too_many_items",
                f"The model `blend` takes fewer than {MAX_ITEMS:,} items. Raise "
                "`min_item_interactions`, or set `model.kind: factors`.",
            )
        if not (history := rows.history):
            liked = ranking.positives(rows)
            history = History(liked.user, liked.item, np.ones(len(liked), np.float32), None)
        super().__init__(history, rows.n_users, rows.n_items, task)
        self.repeats = history.has_repeats() if task.repeats is None else task.repeats
        self.has_rows = np.bincount(history.item, minlength=rows.n_items) > 0
        self.trends = cache(partial(trends, history, rows.n_items))
        self._counted = cache(partial(Neighbours.count, self.timelines, self.listable))

    def neighbours(self, decay: float) -> Neighbours:
        """On large data only near pairs are counted, and one table serves for every decay."""
        return self._counted(decay if len(self.history) < LARGE_HISTORY else LARGE_DECAY)

    @cached_property
    def repeat_features(self) -> Floats:
        return repeats.features(self.history, self.timelines, self.entry, len(self.has_rows))

    def with_habits(self, chosen: dict[str, float]) -> Timelines:
        if not self.repeats:
            return self.timelines
        return replace(self.timelines, habit=repeats.chances(self.repeat_features, chosen))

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

    def blend(self, factors: FactorModel, chosen: dict[str, float]) -> Blend:
        mix = Mix(**{each.name: chosen[each.name] for each in fields(Mix) if each.name in chosen})
        timelines, (trend, rise) = self.with_habits(chosen), self.trends(mix.trend_half_life)
        item_factors = factors.item_factors * self.has_rows[:, None]
        known, new = np.flatnonzero(self.has_rows), np.flatnonzero(~self.has_rows)
        gram = item_factors.T.astype(np.float64) @ item_factors
        targets = factors_to_predict(item_factors, timelines, unit(factors.user_factors, gram))
        content = Content.fit(self.task.items, known, targets, self.task.seed)
        side = ItemSide(
            mix=mix,
            factors=item_factors,
            gram=gram,
            regularisation=factors.regularisation,
            confidence=factors.confidence,
            usual_weight=self.usual_weight,
            freshness=rise**mix.freshness,
            bias=mix.trend * trend,
            neighbours=self.neighbours(mix.decay)
            if mix.neighbours
            else Neighbours.none(len(trend)),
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
        chance = k * min(share / max(len(margins), 1), 1 / max(int(listable.sum()), 1))
        bias[new] = new_items.common_lift(margins, chance)
        return replace(model, items=replace(side, factors=factors, bias=bias))
