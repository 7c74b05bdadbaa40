"""The exact top-k of `taste . factors + bias + boost`, without scoring most of a large catalogue.

Items are scanned in the order of what they could score at best, by the Cauchy-Schwarz inequality.
A user's scan ends where that falls below the k-th best score so far.

A float32 product rounds differently from one shape to another. So vectors are rounded beforehand
to 12 bits, with which every product and partial sum is exact. A user's list is then the same, to
the last digit and tie, alone, in a batch and in an export.
"""

from functools import cached_property

import numpy as np

from fairrec.models import top_k
from fairrec.models.top_k import LOWEST, NO_ITEM, Boosts, ItemsByUser
from fairrec.threads import for_each
from fairrec.types import Floats, Ints, Mask

MAX_ITEMS = 2**24
BLOCK_USERS = 2**7
"""A found item is packed with its row and its score into 63 bits, so one sort orders a block."""
SCANNED_WHOLE = 2**14
"""With so few items, one list is quickest from the scores of all."""
HEAD_ITEMS = 2**12
_TILE_CELLS = 2**18
_MAX_STACK = 16
_MAX_LENGTH = 4000
"""Of a rounded vector, in units of its last bit. Its square is below 2**24, with room to round."""


def user_vectors(tastes: Floats, gram: Floats) -> Floats:
    """Tastes as a `Ranker` takes them: rounded, and with a last entry that multiplies the bias."""
    return _rounded(np.hstack([tastes, np.full((len(tastes), 1), _bias_scale(gram), np.float32)]))


class Ranker:
    def __init__(self, factors: Floats, bias: Floats, gram: Floats) -> None:
        """Users' tastes should have a length of about 1 under `gram`, or less can be skipped."""
        self.n_items, self._gram = len(bias), gram
        vectors = np.zeros(
            (self.n_items + 1, len(gram) + 1), np.float32
        )  # The last is `NO_ITEM`'s.
        vectors[:-1, :-1], vectors[:-1, -1] = factors, bias / _bias_scale(gram)
        self.vectors = _rounded(vectors)

    def pairs(self, users: Floats, items: Ints) -> Floats:
        """Without boosts, the score of each user's row of items."""
        scores: Floats = (self.vectors.take(items, axis=0) @ users[:, :, None])[:, :, 0]
        return scores

    def one_list(
        self,
        user: Floats,
        boosted: Ints,
        boosts: Floats,
        k: int,
        barred: Ints,
        allowed: Mask | None,
    ) -> tuple[Ints, Floats]:
        if self.n_items > SCANNED_WHOLE:
            real = (
                boosted != NO_ITEM if allowed is None else allowed[boosted] & (boosted != NO_ITEM)
            )
            return self._order.scan_one(user, boosted[real], boosts[real], k, barred, allowed)
        scores = self.vectors.dot(user)
        scores[boosted] += boosts
        return top_k.best_of(scores[:-1], k, barred, allowed)

    def lists(
        self,
        vectors: Floats,
        boosts: Boosts | None,
        users: Ints,
        k: int,
        seen: ItemsByUser | None,
        allowed: Mask | None,
    ) -> tuple[Ints, Floats]:
        """`one_list` for these users. The other arguments have a row for every user."""
        (items, scores), places = top_k.empty_lists(len(users), k), self._order.among(allowed)

        def fill(start: int) -> None:
            block = users[rows := slice(start, start + BLOCK_USERS)]
            barred = (0 * block, block[:0]) if seen is None else top_k.gather(seen, block)
            scan = _Scan(
                self, vectors[block], k, barred, boosts and boosts.of_users(block), allowed
            )
            items[rows], scores[rows] = scan.run(places)

        for_each(fill, range(0, len(users), BLOCK_USERS))
        return items, scores

    @cached_property
    def _order(self) -> _Order:
        return _Order(self.vectors[:-1], self._gram)


class _Order:
    """The items by falling ceiling. No score exceeds its ceiling times the user's `reach`."""

    def __init__(self, vectors: Floats, gram: Floats) -> None:
        spectrum, axes = np.linalg.eigh(gram.astype(np.float64))
        stretch = np.sqrt(spectrum.clip(1e-3 * spectrum[-1] + 1e-20))
        self._to_unit, self._bias_scale = axes * stretch, _bias_scale(gram)
        whitened = vectors[:, :-1] @ (axes / stretch).astype(np.float32)
        ceilings = (
            np.sqrt(np.vecdot(whitened, whitened)) + vectors[:, -1].clip(0) * self._bias_scale
        )
        self.items = (-ceilings).argsort().astype(np.int32)
        self.ceilings, self.vectors = ceilings[self.items], vectors[self.items]
        self._rising = -self.ceilings
        self.place = np.empty_like(self.items)
        self.place[self.items] = np.arange(len(self.items))

    def reach(self, users: Floats) -> Floats:
        lengths = np.linalg.norm(users[:, :-1] @ self._to_unit, axis=1)
        reach: Floats = 1.01 * np.maximum(lengths, users[:, -1] / self._bias_scale)
        return reach

    def scan_one(
        self,
        user: Floats,
        boosted: Ints,
        boosts: Floats,
        k: int,
        barred: Ints,
        allowed: Mask | None,
    ) -> tuple[Ints, Floats]:
        """What `_Scan` finds, for one user in a tenth of the NumPy calls."""
        boosted, barred, [reach] = self.place[boosted], self.place[barred], self.reach(user[None])
        scores, own = np.empty(len(self.items), np.float32), self.vectors[boosted] @ user + boosts
        stop, needed = 0, len(scores)
        while stop < needed:
            part = slice(stop, stop := min(needed, max(3 * stop, HEAD_ITEMS)))
            self.vectors[part].dot(user, scores[part])
            if allowed is not None:
                scores[part][~allowed.take(self.items[part])] = -np.inf
            scores[boosted], scores[barred] = own, -np.inf
            if len(best := top_k.shortlist_row(scores[:stop], k)) >= k:
                needed = int(
                    self._rising.searchsorted(np.float32(-scores[best].min() / reach), "right")
                )
        best = np.append(best, boosted[(boosted >= stop) & (scores[boosted] > -np.inf)])
        best = best[np.lexsort((self.items[best], -scores[best]))[:k]]
        return self.items[best], scores[best]

    def among(self, allowed: Mask | None) -> Ints | None:
        """The places of the allowed items."""
        return None if allowed is None else np.flatnonzero(allowed.take(self.items))


class _Scan:
    """The lists of one block of users."""

    def __init__(
        self,
        ranker: Ranker,
        users: Floats,
        k: int,
        barred: tuple[Ints, Ints],
        boosts: Boosts | None,
        allowed: Mask | None,
    ) -> None:
        self.order, self.users, self.k = ranker._order, users, k
        self.floor = np.full(len(users), LOWEST)
        self.found: list[Ints] = [np.zeros(0, np.int64)]
        row, item = np.arange(len(users)).repeat(barred[0]), np.asarray(barred[1], np.int64)
        if boosts and boosts.items.size:  # These are scored here, and then skipped like the barred.
            real = (boosts.items != NO_ITEM) & ~top_k.is_in(boosts.items, *barred)
            real = real if allowed is None else real & allowed[boosts.items]
            scores = ranker.pairs(users, boosts.items) + boosts.values
            rows, items = real.nonzero()[0], boosts.items[real]
            self.found.append(_packed(rows, scores[real], items))
            row, item = np.append(row, rows), np.append(item, items)
        self.skipped = np.sort(self.order.place[item].astype(np.int64) * BLOCK_USERS + row)

    def run(self, places: Ints | None) -> tuple[Ints, Floats]:
        """`places` are those of the items to choose among. None stands for all."""
        order, reach = self.order, self.order.reach(self.users)
        n_items = len(order.items if places is None else places)
        start, settled = 0, 0
        while start < n_items:
            ceiling = order.ceilings[start if places is None else places[start]]
            if not len(rows := np.flatnonzero(reach * ceiling >= self.floor)):
                break
            stop = start + (min(_TILE_CELLS // len(rows), start) if start else HEAD_ITEMS)
            stop = min(stop, n_items)
            self._score(
                rows, slice(start, stop) if places is None else places[start:stop], not start
            )
            start = stop
            is_crowded = sum(map(len, self.found)) > 2 * _TILE_CELLS + self.k * len(self.users)
            if start < n_items and (start >= 2 * settled or is_crowded):
                self._settle()
                settled = start
        return self._settle()

    def _score(self, rows: Ints, places: Ints | slice, is_head: bool) -> None:
        """Find the items of one tile that reach their user's floor."""
        scores = self.users[rows] @ self.order.vectors[places].T
        ends = (
            (places.start, places.stop)
            if isinstance(places, slice)
            else (places[0], places[-1] + 1)
        )
        first, last = self.skipped.searchsorted(np.multiply(ends, BLOCK_USERS))
        place, row = np.divmod(self.skipped[first:last], BLOCK_USERS)
        local = np.full(len(self.users), -1)
        local[rows] = np.arange(len(rows))
        row, column = local[row], place - ends[0]
        if not isinstance(places, slice):
            column = places.searchsorted(place)
            row[places[column] != place] = -1
        scores[row[row >= 0], column[row >= 0]] = -np.inf
        if is_head and (width := scores.shape[1]) >= self.k:
            # The k-th highest among the tops of stacks is a floor, and cheap to find.
            depth = int(np.clip(width // (8 * self.k), 1, _MAX_STACK))
            tops = scores[:, : width - width % depth].reshape(len(rows), depth, -1).max(axis=1)
            self.floor[rows] = np.partition(tops, -self.k, axis=1)[:, -self.k].clip(LOWEST)
        hits = np.flatnonzero(scores >= self.floor[rows, None])
        row, column = np.divmod(hits, scores.shape[1])
        self.found.append(_packed(rows[row], scores.take(hits), self.order.items[places][column]))

    def _settle(self) -> tuple[Ints, Floats]:
        """Keep each user's k best, raise the floors to the last of them, and give the lists."""
        keys = np.concatenate(self.found)
        keys.sort()
        starts = keys.searchsorted(np.arange(len(self.users), dtype=np.int64) << 56)
        real = np.arange(self.k) < np.diff(starts, append=len(keys))[:, None]
        keys = np.append(keys, 0).take(starts[:, None] + np.arange(self.k), mode="clip")
        self.found = [keys[real]]
        scores = _flipped((0x7FFFFFFF - (keys >> 24 & 0xFFFFFFFF)).astype(np.int32)).view(
            np.float32
        )
        self.floor = np.where(real[:, -1], scores[:, -1], self.floor)
        return np.where(real, keys & MAX_ITEMS - 1, NO_ITEM), np.where(real, scores, np.nan)


def _packed(row: Ints, score: Floats, item: Ints) -> Ints:
    """Numbers that sort by row, then by falling score, then by item. Adding 0 turns -0.0 into 0."""
    falling = 0x7FFFFFFF - _flipped((score + np.float32(0)).view(np.int32)).astype(np.int64)
    keys: Ints = row << 56 | falling << 24 | item
    return keys


def _flipped(bits: Ints) -> Ints:
    """From the bits of a float32 to an integer that sorts as the float does, and back."""
    return bits ^ (bits >> 31 & 0x7FFFFFFF)


def _bias_scale(gram: Floats) -> float:
    """A power of 2 near the length of a taste, so that neither takes the other's bits."""
    return float(2.0 ** -round(float(0.5 * np.log2(gram.trace() / len(gram) + 1e-12) + 1)))


def _rounded(vectors: Floats) -> Floats:
    lengths = np.sqrt(np.vecdot(vectors, vectors)).clip(1e-12)
    scale = np.ldexp(np.float32(0.5), np.frexp(_MAX_LENGTH / lengths)[1])[:, None]
    rounded: Floats = np.rint(vectors * scale) / scale
    return rounded
