"""A refreshed model's accuracy beside the live one's, on rows that neither was trained on.

The new model is judged as it was tested, before any refit. The live model is judged as it would
be served, so it is given the new items, and the events that the new model could learn from.
"""

from collections import defaultdict
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from typing import cast

import numpy as np
import pyarrow as pa

from fairrec.data.split import Rows
from fairrec.models.accuracy import judge_lists
from fairrec.models.interface import UNKNOWN
from fairrec.models.top_k import NO_ITEM
from fairrec.pipeline import Start, Tested
from fairrec.recommender.usage import Event
from fairrec.results import AgainstLive, Interval
from fairrec.sources.model_lists import ListMaker
from fairrec.sources.outside_file import numbers_in
from fairrec.sources.study import milliseconds
from fairrec.types import Floats, Ints, Mask

MIN_USERS = 100
"""With fewer, even a model that is half as accurate could go unnoticed."""
MAX_USERS = 3000
"""The live model makes a list at a time for users with new events, so a sample bounds the cost."""
NEGLIGIBLE = 0.005
"""So small a share of all rows gives the model that has them no advantage."""
Z_95 = 1.96


def compare_with_live(tested: Tested, live: Start) -> AgainstLive | None:
    """Compare on the latest rows if they allow it, and otherwise on each run's own test rows.

    Args:
        tested: The new run's `tested`.
        live: The run that is being served.

    Returns:
        None if the live run has no accuracy to compare with.
    """
    comparison = _Comparison(tested, live)
    latest = comparison.on_latest_rows()
    # A contest that favours the live model counts only if the new one wins it all the same.
    if latest and (comparison.is_even or latest.gain.estimate >= 0):
        return latest
    return comparison.on_own_rows()


class _Comparison:
    def __init__(self, tested: Tested, live: Start) -> None:
        self.tested, self.live, self.study = tested, live, tested.study
        self.dataset, self.test = self.study.dataset, self.study.split.test
        self.is_ranking = self.study.spec.objective == "ranking"
        until, cut = live.result.data.until, self.study.summary.test_from
        self.until, self.cut = until and milliseconds(until), cut and milliseconds(cut)
        self.moment = milliseconds(cut or self.study.summary.until or datetime.now(UTC))
        self.available = self.dataset.available_at(self.moment)

    @property
    def is_even(self) -> bool:
        """False if the live model has learned from many rows that the new one had to hold out."""
        old = int(np.count_nonzero(~self._fresh))
        return self.live.result.served is None or old <= NEGLIGIBLE * len(self.study.rows)

    @cached_property
    def _fresh(self) -> Mask:
        return self._is_new(self.test.user, self.test.item, self.study.test_time)

    def on_latest_rows(self) -> AgainstLive | None:
        """On the new run's test rows that are not in the live run's data."""
        fresh = self._fresh
        rows = self.test.where(fresh & self.test.positive if self.is_ranking else fresh)
        users = np.flatnonzero(rows.counts)
        if len(users) < MIN_USERS:
            return None
        users = np.sort(np.random.default_rng(self.study.spec.seed).permutation(users)[:MAX_USERS])
        if self.is_ranking:
            lists = self._new_lists(users, self.test.where(fresh)), self._live_lists(users)
            new, live = (judge_lists(each, rows, users).ndcg for each in lists)
            count = len(users)
        else:
            rows = rows.where(np.isin(rows.user, users))
            scores = self._new_scores(rows), self._live_scores(rows)
            new, live = (_squared_errors(each, rows) for each in scores)
            count = len(rows)
        if not live.any():
            return None
        total = float(live.sum())
        ratio = float(new.sum()) / total
        error = float(np.linalg.norm(new - ratio * live)) / total
        return self._finding(len(users), total / count, ratio, error, same_rows=True)

    def on_own_rows(self) -> AgainstLive | None:
        """Each run's figure on its own test rows. It notices only a large loss."""
        held_out = self.live.result.test
        if self.is_ranking:
            lists = self.tested.source.tested_lists(self.tested.correction)
            quality = judge_lists(lists.items, self.test, lists.user)
            sums, live = quality.ndcg[quality.judged], held_out.ndcg
            counts: Ints = np.ones(len(sums), int)
        else:
            sums, live = _squared_errors(self._new_scores(self.test), self.test), held_out.rmse
            counts, live = self.test.counts[self.test.counts > 0], live and live**2
        if not live or not len(sums):
            return None
        mean = sums.sum() / counts.sum()
        # The live run's users are taken to vary as much as these, and independently of them.
        both = 1 + len(sums) / (self.live.result.data.test_users or len(sums))
        error = np.sqrt(both * np.square(sums - mean * counts).sum()) / counts.sum()
        return self._finding(len(sums), live, mean / live, error / live, same_rows=False)

    def _finding(
        self, users: int, live: float, ratio: float, error: float, *, same_rows: bool
    ) -> AgainstLive:
        """From the live model's mean NDCG or squared error, and the new one's ratio to it."""
        ratios = np.maximum(ratio + Z_95 * error * np.array([-1, 0, 1]), 0)
        low, estimate, high = ratios - 1 if self.is_ranking else 1 - np.sqrt(ratios[::-1])
        power = 1 if self.is_ranking else 0.5
        return AgainstLive(
            metric="ndcg" if self.is_ranking else "rmse",
            rows="latest" if same_rows else "own",
            users=users,
            live=live**power,
            model=(ratio * live) ** power,
            gain=Interval(estimate=estimate, low=low, high=high),
        )

    def _is_new(self, user: Ints, item: Ints, time: Ints | None) -> Mask:
        """Which of these events or rows came after the live run's data."""
        if time is not None and self.until:
            return time > self.until
        model = self.live.model
        users = _numbers(model.users.ids, self.dataset.user_ids)
        items = _numbers(model.catalogue.ids, self.dataset.item_ids)
        had_user, had_item = users.repeat(np.diff(model.seen.offsets)), items[model.seen.item]
        still_there = (had_user != UNKNOWN) & (had_item != UNKNOWN)
        had = self._pairs(had_user[still_there], had_item[still_there])
        return ~np.isin(self._pairs(user, item), had)

    def _pairs(self, user: Ints, item: Ints) -> Ints:
        pairs: Ints = user.astype(np.int64) * self.dataset.n_items + item
        return pairs

    def _new_lists(self, users: Ints, fresh: Rows) -> Ints:
        """They leave out the same items as the live model's lists, also older test items."""
        study, seen = self.study, self.study.served.seen
        if seen is not None:
            is_fresh = np.isin(
                self._pairs(seen.user, seen.item), self._pairs(fresh.user, fresh.item)
            )
            seen = seen.where(~is_fresh)
        setting = replace(study.test, seen=seen, available=self.available)
        maker = ListMaker(self.tested.source.model, setting, study.spec)
        return maker.top(self.tested.correction, users, study.spec.k)[0]

    def _live_lists(self, users: Ints) -> Ints:
        dataset, k, moment = self.dataset, self.study.spec.k, self.moment
        model = self.live.model.with_items(
            dataset.item_table().slice(0, dataset.n_items), now=moment
        )
        answers = model.recommend(
            dataset.user_ids.take(users).to_pylist(),
            k,
            candidates=dataset.item_ids.filter(self.available).to_pylist(),
            recent=self._recent_events(users),
            now=moment,
        )
        listed = [item["item_id"] for answer in answers for item in answer["items"]]
        filled = np.arange(k) < np.array([[len(answer["items"])] for answer in answers])
        lists = np.full(filled.shape, NO_ITEM)
        lists[filled] = _numbers(listed, dataset.item_ids)
        return lists

    def _recent_events(self, users: Ints) -> dict[str, list[Event]]:
        """The events of these users that the new model had, and the live one did not."""
        events = self.dataset.events
        events = events.where(np.isin(events.user, users))
        if self.cut and events.timestamp is not None:
            held_out = events.timestamp >= self.cut
        else:
            tested = self._pairs(self.test.user, self.test.item)
            held_out = np.isin(self._pairs(events.user, events.item), tested)
        events = events.where(self._is_new(events.user, events.item, events.timestamp) & ~held_out)
        nothing = [None] * len(events)
        ratings = nothing if events.rating is None else events.rating.tolist()
        recent = defaultdict(list)
        for user_id, *event in zip(
            self.dataset.user_ids.take(events.user).to_pylist(),
            self.dataset.item_ids.take(events.item).to_pylist(),
            nothing if events.kind is None else [events.kinds[kind] for kind in events.kind],
            [None if rating is None or np.isnan(rating) else rating for rating in ratings],
            nothing if events.timestamp is None else events.timestamp.tolist(),
            strict=True,
        ):
            recent[user_id].append(cast(Event, tuple(event)))
        return recent

    def _new_scores(self, rows: Rows) -> Floats:
        model, correction = self.tested.source.model, self.tested.correction
        return (correction.applied_to(model) if correction else model).score(rows.user, rows.item)

    def _live_scores(self, rows: Rows) -> Floats:
        user_ids, item_ids = (
            self.dataset.user_ids.take(rows.user),
            self.dataset.item_ids.take(rows.item),
        )
        pairs = zip(user_ids.to_pylist(), item_ids.to_pylist(), strict=True)
        return np.array([pair["score"] for pair in self.live.model.score(pairs)])


def _squared_errors(scores: Floats, rows: Rows) -> Floats:
    """Their sum for each user who has a row, because one user's errors go together."""
    sums = np.bincount(rows.user, np.square(scores - rows.positive), rows.n_users)
    return sums[rows.counts > 0]


def _numbers(ids: list[str], among: pa.Array) -> Ints:
    """The place of each id, or `UNKNOWN`."""
    return numbers_in(pa.chunked_array([ids], among.type), among)
