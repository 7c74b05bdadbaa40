"""Choose the blend's weights on validation rows.

Each part names its best items for a sample of users. Weights are then tried on that pool alone,
which takes milliseconds whatever the size of the catalogue.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from fairrec.data.split import Rows
from fairrec.models.accuracy import is_among, ndcg_and_recall
from fairrec.models.blend import parts
from fairrec.models.blend.neighbours import Neighbours
from fairrec.models.blend.parts import Mix
from fairrec.models.blend.timelines import Timelines
from fairrec.models.factors.scorer import Scorer
from fairrec.models.history import History
from fairrec.models.top_k import NO_ITEM, Boosts, Seen, positions
from fairrec.types import Floats, Ints, Mask

WEIGHTS = (0, 1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1, 2, 4, 8)
DECAYS = (0.5, 0.7, 0.85)
HALF_LIVES = (1 / 256, 1 / 64, 1 / 16, 1 / 4, 1)
UNTIMED = {"neighbours": WEIGHTS, "trend": WEIGHTS[:-2]}
TIMED = UNTIMED | {
    "latest": WEIGHTS,
    "decay": DECAYS,
    "freshness": (0, 0.25, 0.5, 1),
    "trend_half_life": HALF_LIVES,
}
REPEATS = {"repeats": (1 / 256, 1 / 64, 1 / 16, 1 / 4, 1, 4), "repeats_half_life": HALF_LIVES}
TIMED_START = Mix(0.25, 0.25, DECAYS[1], 1 / 8, 0.25, 1 / 16)
"""Where few users have validation rows, the search stays near this."""
LEAST_EVIDENCE = 1.0
"""A change must gain this many standard errors, or the search would follow noise."""
DEPTH = 3
"""Lists this many times as long as the judged ones also count, as their NDCG is less noisy."""


class Search:
    def __init__(
        self,
        history: History,
        timelines: Timelines,
        entry: Ints,
        user_factors: Floats,
        item_factors: Floats,
        neighbours: Neighbours,
        users: Ints,
    ) -> None:
        """The arguments describe all training rows, and `users` are the sample."""
        self.history, self.users, self.item_factors = history, users, item_factors
        self.timelines = timelines.of_users(users)
        gram = item_factors.T @ item_factors
        self.taste = parts.unit(user_factors[users], gram)
        self.latest = cache(lambda d: parts.latest_tastes(self.timelines, item_factors, gram, d))
        self.near = cache(lambda d: Boosts(*parts.near_items(self.timelines, neighbours, d)))
        self.trends = cache(lambda life: parts.trends(history, len(item_factors), life))

        @cache
        def repeated(half_life: float) -> Boosts:
            with_habits = replace(timelines, habit=parts.habits(history, entry, half_life))
            return Boosts(*parts.repeated_items(with_habits.of_users(users)))

        self.repeated = repeated

    def best(self, wanted: Rows, k: int, seen: Rows, allowed: Mask, repeats: bool) -> Mix:
        """The weights for items that are new to a user are chosen first, and then those of repeats.
        So a list is good with repeats, and also where a request leaves them out."""
        timed = self.history.time is not None
        pool = self._pool(k, seen, allowed, repeats)
        had = is_among(pool, seen, self.users)
        hits = is_among(pool, wanted, self.users)
        new = wanted.where(~is_among(wanted.item[:, None], seen, wanted.user)[:, 0])
        judge = self._judge(np.where(had, NO_ITEM, pool), hits & ~had, new.counts[self.users], k)
        mix = _climb(TIMED_START if timed else Mix(), TIMED if timed else UNTIMED, judge)
        if not repeats:
            return mix
        judge = self._judge(pool, hits, wanted.counts[self.users], k)
        return _climb(replace(mix, repeats=1, repeats_half_life=1 / 4), REPEATS, judge)

    def _pool(self, k: int, seen: Rows, allowed: Mask, repeats: bool) -> Ints:
        """For each user, distinct items in rising order, with `NO_ITEM` in the unused places."""
        counts, at = positions(seen.offsets, self.users)
        own, rows = Seen.from_counts(counts, seen.item[at]), np.arange(len(self.users))
        no_bias = np.zeros(len(self.item_factors), np.float32)

        def top(tastes: Floats, factors: Floats, bias: Floats, length: int) -> Ints:
            scorer = Scorer.for_users(tastes, factors, bias)
            return scorer.lists(tastes, 0 * tastes[:, 0], rows, length, own, allowed)[0]

        length, timed = DEPTH * k + 10, self.history.time is not None
        found = [top(self.taste, self.item_factors, no_bias, length + 20)]
        trend, rise = self.trends(HALF_LIVES[1])
        found.append(top(self.taste, self.item_factors * rise[:, None], trend, length))
        found += [self.near(decay).items for decay in (DECAYS[::2] if timed else [Mix.decay])]
        if timed:
            found.append(top(self.latest(DECAYS[1]), self.item_factors, no_bias, length))
        if repeats:
            found += [self.repeated(life).items[:, :length] for life in HALF_LIVES[1::2]]
        pool = np.sort(np.hstack(found), axis=1)
        pool[:, 1:][pool[:, 1:] == pool[:, :-1]] = NO_ITEM
        pool = np.sort(np.where(allowed[pool], pool, NO_ITEM), axis=1)
        return pool[:, -max((pool != NO_ITEM).sum(axis=1).max(), 1) :]

    def _judge(self, pool: Ints, hits: Mask, n_wanted: Ints, k: int) -> Callable[[Mix], Floats]:
        """From weights to the NDCG of each user. Those with no hit in the pool always have 0."""
        rows = np.flatnonzero(hits.any(axis=1))
        pool, hits, n_wanted = pool[rows], hits[rows], n_wanted[rows]
        unused = np.where(pool == NO_ITEM, -np.inf, 0).astype(np.float32)
        factors = self.item_factors.take(pool, axis=0)

        def dots(tastes: Floats) -> Floats:
            return (factors @ tastes[rows, :, None])[:, :, 0]

        def spread(boosts: Boosts) -> Floats:
            return boosts.of_pairs(rows.repeat(pool.shape[1]), pool.ravel()).reshape(pool.shape)

        taste = dots(self.taste)
        latest = cache(lambda decay: dots(self.latest(decay)))
        near = cache(lambda decay: spread(self.near(decay)))
        repeated = cache(lambda life: spread(self.repeated(life)))
        trends = cache(lambda life: [each[pool] for each in self.trends(life)])

        def judge(mix: Mix) -> Floats:
            trend, rise = trends(mix.trend_half_life)
            scores = taste + mix.neighbours * near(mix.decay) + mix.latest * latest(mix.decay)
            scores = scores * rise**mix.freshness + mix.trend * trend + unused
            if mix.repeats:
                scores += mix.repeats * repeated(mix.repeats_half_life)
            found = _best_hits(scores, hits, DEPTH * k)
            return sum(ndcg_and_recall(found[:, :cut], n_wanted)[0] for cut in (k, DEPTH * k))

        return judge


def _best_hits(scores: Floats, hits: Mask, length: int) -> Mask:
    """Which of each row's best `length` items are hits. A hit loses every tie."""
    bits = scores.view(np.int32)
    key = (bits ^ (bits >> 31 & 0x7FFFFFFF)) & ~1 | ~hits  # These sort as the scores do.
    key.sort(axis=1)
    best: Mask = key[:, : -length - 1 : -1] & 1 == 0
    return best


def _climb(mix: Mix, choices: Mapping[str, Sequence[float]], judge: Callable[[Mix], Floats]) -> Mix:
    """Give each weight in turn its best value, until none changes."""
    scores = judge(mix)
    names = [*choices] * 3
    unchanged = 0
    while names and len(scores) and unchanged < len(choices):
        name = names.pop(0)
        trials = [replace(mix, **{name: value}) for value in choices[name]]
        results = [judge(trial) for trial in trials]
        best = int(np.argmax([each.sum() for each in results]))
        gain = results[best] - scores
        unchanged += 1
        if gain.sum() > LEAST_EVIDENCE * np.linalg.norm(gain - gain.mean()):
            mix, scores, unchanged = trials[best], results[best], 1
    return mix
