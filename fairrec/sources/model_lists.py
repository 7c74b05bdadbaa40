"""A trained model's lists, made once and then corrected in any number of ways."""

import numpy as np

from fairrec.corrections.evidence import ListEvidence
from fairrec.corrections.interface import Correction
from fairrec.corrections.lists.correction import ListCorrection, depth
from fairrec.data.split import Rows
from fairrec.errors import FairrecError
from fairrec.models.accuracy import PANEL_USERS, is_among, judge_lists, popular_lists
from fairrec.models.interface import Model, TrainableModel
from fairrec.models.top_k import NO_ITEM
from fairrec.output import Lists
from fairrec.results import Accuracy
from fairrec.sources.study import Setting, Study
from fairrec.spec import ResolvedRunSpec
from fairrec.types import Floats, Ints, Mask

SPARE = 3
"""Further candidates, which move up in a served list where test items drop out."""
_BLOCK_USERS = 2**15


class ListMaker:
    """Where a correction re-ranks, each user's candidates are kept, as they take most of the time.

    A model that folds the correction into itself is asked anew.
    """

    def __init__(
        self,
        model: TrainableModel,
        setting: Setting,
        spec: ResolvedRunSpec,
        like: tuple[ListMaker, Rows] | None = None,
    ) -> None:
        """`like` is a maker whose lists differ only in that they may hold these further rows."""
        self.model, self.setting, self.spec, self._like = model, setting, spec, like
        self.users = np.flatnonzero(setting.users)
        self._reranks = spec.method != "mf" and model.user_vectors is None
        self._depth = depth(spec.k) if self._reranks else spec.k
        spare = 0 if like or (spec.refit and spec.objective == "ranking") else SPARE
        self._items = np.empty((len(setting.users), self._depth + spare), np.int32)
        self._scores = np.empty(self._items.shape, np.float32)
        self._made = np.zeros(len(setting.users), bool)
        self._lists: dict[ListCorrection | None, Lists] = {}

    def lists(self, correction: Correction | None) -> Lists:
        """Of all the judged users."""
        correction = correction if isinstance(correction, ListCorrection) else None
        if correction not in self._lists:
            items = np.empty((len(self.users), self.spec.k), np.int32)
            for start in range(0, len(items), _BLOCK_USERS):
                block = slice(start, start + _BLOCK_USERS)
                users = self.users[block]
                items[block] = (
                    self.top(correction, users, self.spec.k)[0]
                    if correction
                    else self._candidates(users)[0][:, : self.spec.k]
                )
            self._lists[correction] = Lists(self.users, items, len(self._made))
        return self._lists[correction]

    def of_users(self, correction: Correction | None, chosen: Mask) -> Lists:
        users = np.flatnonzero(chosen & self.setting.users)
        return Lists(users, self.top(correction, users, self.spec.k)[0], len(chosen))

    def top(self, correction: Correction | None, users: Ints, length: int) -> tuple[Ints, Floats]:
        """As `Model.top_k`."""
        if not self._reranks:
            model = correction.applied_to(self.model) if correction else self.model
            return self._ask(model, users, length)
        width = self._depth if correction else length
        items, scores = self._candidates(users)
        items, scores = items[:, :width], scores[:, :width]
        if isinstance(correction, ListCorrection):
            return correction.best_of(users, items, scores, length)
        return items, scores

    def _candidates(self, users: Ints) -> tuple[Ints, Floats]:
        missing, width = users[~self._made[users]], self._items.shape[1]
        self._made[missing] = True
        if self._like:
            maker, rows = self._like
            items, scores = maker._candidates(missing)
            barred = is_among(items, rows, missing)
            places = barred.argsort(axis=1, kind="stable")[:, :width]
            self._items[missing] = np.take_along_axis(items, places, axis=1)
            self._scores[missing] = np.take_along_axis(scores, places, axis=1)
            missing = missing[barred.sum(axis=1) > items.shape[1] - width]
        if len(missing):
            self._items[missing], self._scores[missing] = self._ask(self.model, missing, width)
        return self._items[users], self._scores[users]

    def _ask(self, model: Model, users: Ints, length: int) -> tuple[Ints, Floats]:
        return model.top_k(users, length, seen=self.setting.seen, allowed=self.setting.available)


class ModelLists(ListEvidence):
    reads_scores = True

    def __init__(
        self, maker: ListMaker, validation: Rows | None = None, held_out_count: float = 1
    ) -> None:
        """`held_out_count` is for how many places a listed validation item counts."""
        self.maker, self.user, self.user_vectors = maker, maker.users, maker.model.user_vectors
        self.validation, self._held_out_count = validation, held_out_count
        self.panel = self.user[:0]
        if validation is not None:
            judged = np.flatnonzero(validation.where(validation.positive).counts[self.user])
            if not len(judged):
                cause = "No validation row is positive, so no list can be judged."
                raise FairrecError("too_few_interactions", f"{cause} Raise `split.validation`.")
            drawn = np.random.default_rng(maker.spec.split.seed).permutation(judged)
            self.panel = np.sort(drawn[:PANEL_USERS])

    def top(self, correction: Correction | None, lists: Ints, length: int) -> tuple[Ints, Floats]:
        return self.maker.top(correction, self.user[lists], length)

    def ndcg(self, items: Ints) -> float:
        assert self.validation is not None
        return float(judge_lists(items, self.validation, self.user[self.panel]).ndcg.mean())

    def place_counts(self, lists: Ints, items: Ints) -> Floats:
        """Without `refit`, the served list also leaves out the user's test items, which are more
        typical of the group than the items that move up: ignoring them overcorrects by a fifth. No
        test row may be looked at here, so each validation item is taken off for itself, and again
        for them."""
        counts = super().place_counts(lists, items)
        if self.validation is not None and self._held_out_count != 1:
            counts[is_among(items, self.validation, self.user[lists])] = self._held_out_count
        return counts


def popular_accuracy(study: Study) -> Accuracy:
    """Of lists of the most popular items, under the same rules as the model's on the test rows."""
    setting, k, known = study.test, study.spec.k, study.split.learnable.both
    seen = known if setting.seen is None else setting.seen
    numbers = np.arange(seen.n_items)
    if (available := setting.available) is not None:
        seen, numbers = seen.where(available[seen.item]), numbers[available]
        item = np.searchsorted(numbers, seen.item)
        seen = Rows(seen.user, item, seen.positive, seen.n_users, len(numbers))
    if setting.seen is None:
        popularity = np.bincount(seen.item[seen.positive], minlength=seen.n_items)
        lists: Ints = np.tile(np.argsort(-popularity, kind="stable")[:k], (seen.n_users, 1))
    else:
        lists = popular_lists(seen, k)
    if not len(numbers):
        return Accuracy()
    users = np.flatnonzero(setting.users)
    items = np.append(numbers, NO_ITEM)[lists[users]]
    return judge_lists(items, study.split.test, users).overall()
