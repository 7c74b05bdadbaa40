"""Another system's model, known by a file of its output, as the source of what is judged."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from fairrec.corrections.evidence import ListEvidence, ScoreEvidence, corrected_scores
from fairrec.corrections.fitting import Evidence
from fairrec.corrections.interface import Candidates, Correction, padded_blocks, rerank_flat
from fairrec.data.dataset import Dataset
from fairrec.data.profile import Profile, describe
from fairrec.data.split import Rows
from fairrec.errors import FairrecError
from fairrec.models import top_k
from fairrec.models.accuracy import PANEL_USERS, is_among, judge_lists, ndcg_and_recall
from fairrec.output import ListAccuracy, Lists, Output, Scores
from fairrec.recommender import Recommender
from fairrec.recommender.building import build_reranker
from fairrec.registry import criterion_class
from fairrec.results import DataSummary
from fairrec.sources.interface import Source
from fairrec.sources.outside_file import fingerprint, histories_of, number_rows, with_idle_users
from fairrec.sources.outside_settings import dataset_threshold, file_labels, settle, subjects
from fairrec.spec import AuditSpec, RunSpec
from fairrec.types import Floats, Ints, Mask

HEADROOM = 0.8
AS_GIVEN, CALIBRATED = (0.0, 1.0), 1.1
"""Scores count as probabilities unless their RMSE is this many times that of their best line."""
MARGIN = 0.02
"""Scores may be corrected to this share of their range beyond the lowest and the highest."""


class OutsideSource(Source):
    """Its *units* are its lists or, if only scores are judged, its rows. An audit judges them all.

    A run holds a share of each user's units out for the test: the latest, if they have times. A
    user's only unit is both fitted and judged, but its labels serve just one of the two.
    """

    def __init__(self, dataset: Dataset, table: pa.Table, spec: AuditSpec) -> None:
        profile, self.dataset, self.given = describe(dataset), dataset, table
        spec = settle(spec, table, profile)
        dataset = with_idle_users(dataset, table, spec.assume_consent)
        self.has_lists = "lists" in subjects(spec)
        self.file = file = number_rows(dataset, table, spec.k if self.has_lists else None)
        self.catalogue, self.known_items, self.notes = file.catalogue, file.known_items, file.notes
        self.lengths, self.owner = np.diff(file.starts), file.rows.user[file.starts[:-1]]
        self.spec = spec = self._with_judged_length(spec) if self.has_lists else spec

        threshold = dataset_threshold(spec, table, profile)
        self.histories = histories_of(dataset, threshold, self.catalogue.n_items)
        labels = self._labels(profile)
        self.labelled = labels is not None
        self.rows = file.rows if labels is None else replace(file.rows, positive=labels)
        if not self.has_lists and not isinstance(spec, RunSpec):
            self.notes.append(
                "The verdict covers scores only. To judge what is in each group's lists, set "
                "`criterion: exposure`."
            )
        self.fitted = self.judged = self.tested = np.ones(len(self.owner), bool)
        if isinstance(spec, RunSpec):
            self._hold_out(spec)

    def summary(self) -> DataSummary:
        return DataSummary(
            users=np.count_nonzero(self.rows.counts),
            items=np.count_nonzero(np.bincount(self.rows.item)),
            interactions=len(self.rows),
            fingerprint=fingerprint(self.given),
            dataset_fingerprint=self.dataset.fingerprint,
            lists=len(self.owner) if self.has_lists else None,
            list_length=self.spec.k if self.has_lists else None,
        )

    def evidence(self) -> Evidence:
        if self.has_lists:
            return _FileLists(self)
        fitted = self._scores(self.fitted, ~self.tested)
        low, high = fitted.values.min(), fitted.values.max()
        margin = MARGIN * ((high - low) or abs(high) or 1)
        floor, ceiling = 0 if low >= 0 else -np.inf, 1 if low >= 0 and high <= 1 else np.inf
        ends = max(low - margin, floor), min(high + margin, ceiling)
        return ScoreEvidence(fitted, np.ones(len(fitted.rows)), fitted, *map(float, ends))

    def output(self, correction: Correction | None, users: Mask | None = None) -> Output:
        return replace(self._output(correction, users), left_out=self.file.left_out)

    def _output(self, correction: Correction | None, users: Mask | None) -> Output:
        scores = None
        if "score" in self.file.table.column_names and not (self.has_lists and self._is_run):
            scores = corrected_scores(self._scores(self.judged, self.tested), correction)
        if not self.has_lists:
            return Output(scores)
        chosen = np.flatnonzero(self.judged if users is None else self.judged & users[self.owner])
        cells = self.best_cells(correction, chosen, self.spec.k)[0]
        lists = Lists(self.owner[chosen], self.items_in(cells), self.rows.n_users)
        if not self.labelled:
            return Output(scores, lists)
        wanted = self.wanted[chosen]
        hits = self.rows.positive[cells] & (cells >= 0)
        judged = self.tested[chosen] & (wanted > 0)
        return Output(scores, lists, ListAccuracy.of(lists, judged, *ndcg_and_recall(hits, wanted)))

    def recommender(self, correction: Correction | None) -> Recommender:
        return build_reranker(correction, self.catalogue)

    def predictions(self, correction: Correction | None) -> pa.Table:
        file, lists = self.file, np.flatnonzero(self.judged)
        order: Ints = np.arange(len(self.rows))
        scores = file.list_scores
        if correction:
            flat = file.starts[lists], self.lengths[lists], self.rows.item, scores
            order, scores = rerank_flat(correction, self.owner[lists], *flat)
        kept = [name for name in file.table.column_names if name not in ("score", "rank", "label")]
        columns = {name: file.table[name].take(order) for name in kept}
        if self.labelled:
            columns["label"] = self.rows.positive[order].astype("int8")
        if self.has_lists:
            columns["rank"] = np.arange(len(order)) - file.starts[:-1].repeat(self.lengths) + 1
        columns |= {"score": scores, "uncorrected": file.list_scores[order]}
        return pa.table(columns).filter(self.judged.repeat(self.lengths))

    def best_cells(
        self, correction: Correction | None, lists: Ints, length: int
    ) -> tuple[Ints, Floats]:
        """The rows in these lists' first places, padded with -1, and their scores."""
        best, best_scores = top_k.empty_lists(len(lists), length)
        lengths = self.lengths[lists] if correction else self.lengths[lists].clip(max=length)
        for block, cells, real in padded_blocks(self.file.starts[lists], lengths):
            cells, scores = np.where(real, cells, -1), self.file.list_scores[cells]
            scores[~real] = np.nan
            if correction:
                candidates = Candidates(self.owner[lists[block]], self.items_in(cells), scores)
                places, scores = correction.rerank(candidates, length)
                cells = np.take_along_axis(cells, places, axis=1)
            best[block, : cells.shape[1]], best_scores[block, : cells.shape[1]] = cells, scores
        return best, best_scores

    def items_in(self, cells: Ints) -> Ints:
        return np.where(cells >= 0, self.rows.item[cells], top_k.NO_ITEM)

    @property
    def wanted(self) -> Ints:
        """How many of each list's candidates are positive."""
        counts: Ints = np.add.reduceat(self.rows.positive, self.file.starts[:-1], dtype=int)
        return counts

    @property
    def _is_run(self) -> bool:
        return isinstance(self.spec, RunSpec)

    def _scores(self, units: Mask, labelled_units: Mask) -> Scores:
        values, kept = (
            self.file.table["score"].to_numpy().astype(np.float64),
            units.repeat(self.lengths),
        )
        fitted = ~self.tested.repeat(self.lengths)
        calibration = _calibration(values[fitted], self.rows.positive[fitted])
        if values.min() >= 0 and values.max() <= 1:
            errors = (
                Scores(self.rows.where(fitted), values[fitted], True, each)
                for each in (calibration, AS_GIVEN)
            )
            calibrated, as_given = (each.rmse or np.inf for each in errors)
            calibration = AS_GIVEN if as_given <= CALIBRATED * calibrated else calibration
        usable = labelled_units.repeat(self.lengths)[kept]
        rows = self.rows.where(kept)
        rows = replace(rows, positive=rows.positive & usable)
        return Scores(rows, values[kept], self.labelled, calibration, usable)

    def _with_judged_length(self, spec: AuditSpec) -> AuditSpec:
        longest = int(self.lengths.max())
        if isinstance(spec, RunSpec) and spec.method != "mf" and longest <= spec.k:
            raise FairrecError(
                "too_few_candidates",
                f"The longest list has {longest} candidates, which leaves no choice for a top "
                f"{spec.k}. Send about {5 * spec.k} candidates for each list, or lower `k`.",
            )
        k = min(spec.k, longest)
        if short := np.count_nonzero(self.lengths < k):
            self.notes.append(f"{short:,} of {len(self.owner):,} lists have fewer than {k} items.")
        if longest > k and not isinstance(spec, RunSpec):
            beyond = (self.lengths - k).clip(0).sum()
            self.notes.append(
                f"{beyond:,} rows were not judged, because they lie beyond the top {k}."
            )
        return spec.model_copy(update={"k": k})

    def _labels(self, profile: Profile) -> Mask | None:
        """From the file, or else from the dataset if it has every pair."""
        table, rows, spec = self.file.table, self.file.rows, self.spec
        needed = [
            r.criterion for r in spec.asked if criterion_class(r.criterion or "").needs_labels
        ]
        if "label" in table.column_names:
            given = table["label"].to_numpy()
            if (labels := file_labels(given, spec, profile)) is not None:
                return labels
            cause = (
                f"The labels run from {given.min():g} to {given.max():g}, which is not the "
                "dataset's scale. Set `positive_above` to say which of them are positive."
            )
            if needed or self._is_run:
                raise FairrecError("ambiguous_labels", cause)
            self.notes.append(f"No accuracy was measured. {cause}")
            return None
        pairs, histories = rows.item[:, None], self.histories
        if self.dataset.rating is not None and is_among(pairs, histories, rows.user).all():
            return is_among(pairs, histories.where(histories.positive), rows.user)[:, 0]
        if needed:
            cause = f"`{needed[0]}` needs to know which rows are positive. Add a `label` column."
            raise FairrecError("missing_column", cause)
        return None

    def _hold_out(self, spec: RunSpec) -> None:
        random = np.random.default_rng(
            [spec.seed if spec.split.seed is None else spec.split.seed, 0]
        )
        owner, table = self.owner, self.file.table
        keys = [random.random(len(owner)), owner]
        if spec.split.by == "time":
            keys.insert(1, table["timestamp"].to_numpy()[self.file.starts[:-1]])
        sizes = np.bincount(owner)
        from_the_end = np.empty(len(owner), int)
        from_the_end[np.lexsort(keys)] = sizes.cumsum().repeat(sizes) - np.arange(len(owner))
        tested = np.floor(sizes * spec.split.test + random.random(len(sizes)))
        tested = np.where(sizes > 1, tested.clip(1, sizes - 1), tested)
        self.tested, alone = from_the_end <= tested[owner], (sizes == 1)[owner]
        self.fitted, self.judged = ~self.tested | alone, self.tested | alone
        self.headroom = 1.0 if alone.all() else HEADROOM
        if alone.mean() > 0.1:
            unit = "list" if self.has_lists else "row"
            self.notes.append(
                f"{alone.sum():,} users have a single {unit}, which the correction was both fitted "
                "to and judged on. Only its labels were held out. If you send several for each "
                "user, the gap is judged on ones that the correction has not seen."
            )
        if self.labelled:  # The dataset may hold the very rows that the test labels came from.
            test = self.rows.where(self.tested.repeat(self.lengths))
            order = np.lexsort((test.item, test.user))
            test, known = replace(test, item=test.item[order]), self.histories
            self.histories = known.where(~is_among(known.item[:, None], test, known.user)[:, 0])


class _FileLists(ListEvidence):
    def __init__(self, source: OutsideSource) -> None:
        self._source, self._lists = source, np.flatnonzero(source.fitted)
        self.user = source.owner[self._lists]
        usable = np.flatnonzero(((source.wanted > 0) & ~source.tested)[self._lists])
        self.panel = np.sort(np.random.default_rng(0).permutation(usable)[:PANEL_USERS])
        lists = self._lists[self.panel]
        positive = source.rows.positive & np.isin(np.arange(len(source.owner)), lists).repeat(
            source.lengths
        )
        place = np.searchsorted(source.file.starts[lists], positive.nonzero()[0], "right") - 1
        item = source.rows.item[positive]
        item, liked = item[np.lexsort((item, place))], np.ones(len(item), bool)
        self._wanted = Rows(place, item, liked, len(lists), source.rows.n_items)

    def top(self, correction: Correction | None, lists: Ints, length: int) -> tuple[Ints, Floats]:
        cells, scores = self._source.best_cells(correction, self._lists[lists], length)
        return self._source.items_in(cells), scores

    def ndcg(self, items: Ints) -> float:
        return float(judge_lists(items, self._wanted).ndcg.mean())


def _calibration(scores: Floats, positive: Mask) -> tuple[float, float] | None:
    """The least-squares line from a score to the chance of a positive label."""
    if not len(scores) or not scores.var():
        return None
    slope = (scores - scores.mean()) @ positive / len(scores) / scores.var()
    return float(positive.mean() - slope * scores.mean()), float(slope)
