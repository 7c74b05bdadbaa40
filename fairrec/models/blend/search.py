"""Choose the blend's weights on validation rows.

Each part names its best items for a sample of users. Weights are then tried on that pool alone,
which takes milliseconds whatever the size of the catalogue.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np

from fairrec.models.accuracy import ndcg_and_recall
from fairrec.models.blend import parts
from fairrec.models.blend.neighbours import Neighbours
from fairrec.models.blend.parts import Mix
from fairrec.models.blend.ranker import Ranker, user_vectors
from fairrec.models.blend.timelines import Timelines
from fairrec.models.top_k import NO_ITEM, Boosts, Seen, is_in
from fairrec.types import Floats, Ints, Mask

WEIGHTS = (0, 0.03, 0.06, 0.12, 0.18, 0.25, 0.35, 0.5, 0.7, 1, 2, 4)
DECAYS = (0.5, 0.7, 0.85)
HALF_LIVES = (1 / 256, 1 / 64, 1 / 16, 1 / 4)
UNTIMED = {"neighbours": WEIGHTS, "trend": WEIGHTS[:-2]}
TIMED = {
    "neighbours": WEIGHTS,
    "decay": DECAYS,
    "latest": WEIGHTS,
    "trend": WEIGHTS,
    "freshness": (0, 0.25, 0.5, 1),
    "trend_half_life": HALF_LIVES,
}
REPEATS = {"repeats": (1 / 16, 1 / 4, 1, 4, 16)}
TIMED_START = Mix(neighbours=0.25, latest=0.25, decay=0.7, freshness=0.25, trend_half_life=1 / 16)
"""Where few users have validation rows, the search stays near this."""
LEAST_EVIDENCE = 0.75
"""A change must gain this many standard errors, or the search would follow noise."""
LEAST_GAIN = 0.005
"""Neighbours cost time and memory, and are left out if they add less than this share of NDCG."""
DEPTH = 3
"""Lists this many times as long as the judged ones also count, as their NDCG is less noisy."""

type Judge = Callable[[Mix], Floats]
"""From weights to a figure for each user."""


@dataclass(frozen=True)
class Case:
    """Some users, with what they had done and what they went on to want."""

    timelines: Timelines
    user_factors: Floats
    wanted: Seen


@dataclass(frozen=True)
class Search:
    item_factors: Floats
    neighbours: Callable[[float], Neighbours]
    trends: Callable[[float], tuple[Floats, Floats]]
    allowed: Mask
    k: int
    timed: bool

    @cached_property
    def gram(self) -> Floats:
        gram: Floats = self.item_factors.T @ self.item_factors
        return gram

    @cached_property
    def plain(self) -> Ranker:
        return Ranker(self.item_factors, np.zeros(len(self.allowed)), self.gram)

    @cached_property
    def trending(self) -> Ranker:
        trend, rise = self.trends(HALF_LIVES[1])
        return Ranker(self.item_factors * rise[:, None], trend, self.gram)

    def best(self, cases: Sequence[Case]) -> Mix:
        """The weights for items that are new to a user come first, and then that of repeats. So a
        list is good with repeats, and also where a request leaves them out."""
        pools = [_Pool(self, case) for case in cases]
        start, choices = (TIMED_START, TIMED) if self.timed else (Mix(), UNTIMED)
        judges = [pool.judge(repeats=False) for pool in pools]
        mix = _climb(start, choices, judges)
        without = replace(mix, neighbours=0.0)
        if all(judge(without).sum() >= (1 - LEAST_GAIN) * judge(mix).sum() for judge in judges):
            mix = without
        if cases[0].timelines.habit is None:
            return mix
        return _climb(replace(mix, repeats=1), REPEATS, [pools[0].judge(repeats=True)])


class _Pool:
    """For each user of a case, distinct items, with `NO_ITEM` in the unused places."""

    def __init__(self, search: Search, case: Case) -> None:
        self.search, self.case = search, case
        timelines, factors, length = case.timelines, search.item_factors, DEPTH * search.k + 10
        gram = search.gram
        self.taste = parts.unit(case.user_factors, gram)
        latest, inverse = cache(partial(parts.Latest, timelines)), parts.damped_inverse(gram)
        self.latest = cache(lambda decay: latest(decay).tastes(factors, gram, inverse))
        self.near = cache(lambda decay: latest(decay).near_items(search.neighbours(decay)))

        def top(tastes: Floats, ranker: Ranker) -> Ints:
            vectors, users = user_vectors(tastes, gram), np.arange(len(tastes))
            return ranker.lists(vectors, None, users, length, timelines, search.allowed)[0]

        found = [top(self.taste, search.plain)]
        found += [self.near(decay).items for decay in (DECAYS[::2] if search.timed else [1.0])]
        if search.timed:
            found.append(top(self.taste, search.trending))
            found.append(top(self.latest(DECAYS[1]), search.plain))
        if timelines.habit is not None:
            found.append(parts.repeated_items(timelines).items[:, :length])
        pool = np.sort(np.hstack(found), axis=1)
        pool[:, 1:][pool[:, 1:] == pool[:, :-1]] = NO_ITEM
        pool = np.sort(np.where(search.allowed[pool], pool, NO_ITEM), axis=1)
        self.items = pool[:, -(pool != NO_ITEM).sum(axis=1).max(initial=1) :]

    def judge(self, *, repeats: bool) -> Judge:
        """NDCG, for the users who want some item of the pool. That of the others is always 0."""
        search, timelines, wanted = self.search, self.case.timelines, self.case.wanted
        pool, n_wanted = self.items, np.diff(wanted.offsets)
        hits = is_in(pool, n_wanted, wanted.item)
        if not repeats:
            pool = np.where(is_in(pool, timelines.counts, timelines.item), NO_ITEM, pool)
            again = timelines.user[timelines.entries_in(wanted)]
            hits, n_wanted = (
                hits & (pool != NO_ITEM),
                n_wanted - np.bincount(again, None, len(pool)),
            )
        rows = np.flatnonzero(hits.any(axis=1))
        pool, hits, n_wanted = pool[rows], hits[rows], n_wanted[rows]
        unused = np.where(pool == NO_ITEM, -np.inf, 0).astype(np.float32)
        factors = search.item_factors.take(pool, axis=0)

        def dots(tastes: Floats) -> Floats:
            products: Floats = (factors @ tastes[rows, :, None])[:, :, 0]
            return products

        def spread(boosts: Boosts) -> Floats:
            return boosts.of_users(rows).of_lists(pool)

        taste = dots(self.taste)
        habit = spread(parts.repeated_items(timelines)) if repeats else 0
        latest = cache(lambda decay: dots(self.latest(decay)))
        near = cache(lambda decay: spread(self.near(decay)))
        trend = cache(lambda life: search.trends(life)[0][pool])
        fresh = cache(lambda life, power: (search.trends(life)[1] ** power)[pool])

        @cache
        def judge(**weights: float) -> Floats:
            mix = Mix(**weights)
            scores = taste + mix.neighbours * near(mix.decay) + mix.latest * latest(mix.decay)
            scores *= fresh(mix.trend_half_life, mix.freshness)
            scores += mix.trend * trend(mix.trend_half_life) + mix.repeats * habit + unused
            found = _best_hits(scores, hits, DEPTH * search.k)
            short, long = (
                ndcg_and_recall(each, n_wanted)[0] for each in (found[:, : search.k], found)
            )
            return short + long

        return lambda mix: judge(**mix.parts())


def _best_hits(scores: Floats, hits: Mask, length: int) -> Mask:
    """Which of each row's best `length` items are hits. A hit loses every tie."""
    bits = scores.astype(np.float32, copy=False).view(np.int32)
    key = (bits ^ (bits >> 31 & 0x7FFFFFFF)) & ~1 | ~hits  # These sort as the scores do.
    key.sort(axis=1)
    best: Mask = key[:, : -length - 1 : -1] & 1 == 0
    return best


def _climb(mix: Mix, choices: Mapping[str, Sequence[float]], judges: Sequence[Judge]) -> Mix:
    """Give each weight in turn its best value, until none changes. Each judge counts alike."""
    totals = [max(float(judge(mix).sum()), 1) for judge in judges]

    def figures(trial: Mix) -> Floats:
        return np.concatenate([each(trial) / n for each, n in zip(judges, totals, strict=True)])

    for _ in range(3):
        before = mix
        for name, values in choices.items():
            best = max((replace(mix, **{name: v}) for v in values), key=lambda m: figures(m).sum())
            gain = figures(best) - figures(mix)
            if gain.sum() > LEAST_EVIDENCE * np.linalg.norm(gain - gain.sum() / max(len(gain), 1)):
                mix = best
        if mix is before:
            break
    return mix
