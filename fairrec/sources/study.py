"""A run's rows: filtered, labelled and split."""

import time
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

import numpy as np

from fairrec.data.dataset import Dataset
from fairrec.data.split import (
    Learnable,
    Parts,
    Rows,
    Split,
    hold_out,
    hold_out_by_time,
    require_held_out,
    split_rows,
)
from fairrec.errors import FairrecError
from fairrec.registry import model_class
from fairrec.results import DataSummary
from fairrec.sources.signals import Signals, zero_means_not_taken
from fairrec.spec import ResolvedRunSpec
from fairrec.types import Ints, Mask

_EPOCH, _MILLISECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(milliseconds=1)


@dataclass(frozen=True)
class Setting:
    """What lists are made under at one point: for validation, for the test, or when served."""

    users: Mask
    """Those whose lists are judged, as they have a history."""
    seen: Rows | None
    """What each user's list leaves out. None where repeats are wanted."""
    available: Mask | None = None
    """The items that may be listed. None: all."""


@dataclass(frozen=True)
class Study:
    spec: ResolvedRunSpec
    """With `repeats` filled in."""
    given: Dataset
    dataset: Dataset
    """After the filters."""
    rows: Rows
    seen: Rows
    """What each user has had, also before any window."""
    split: Split
    validation: Setting
    test: Setting
    served: Setting
    summary: DataSummary
    test_time: Ints | None = None
    """`ranking` with timestamps: when each test row's first event took place."""
    doubt: str | None = None
    """Why the judged lists cannot stand for those that are served, if they cannot."""

    @property
    def corrects_once(self) -> bool:
        """Whether the correction that is chosen on validation rows fits the tested model too."""
        if self.spec.objective == "rating":
            return True
        return not (self.spec.refit or self.spec.split.by == "time" or self.summary.available_at)


def prepare_study(
    given: Dataset, spec: ResolvedRunSpec, known_until: datetime | None = None
) -> Study:
    """`known_until` is the end of an earlier run's data. If it can, the test starts after it."""
    if spec.objective == "rating":
        return _with_availability(_study_of_ratings(given, spec), None)
    dataset = _filtered(given, spec)
    if spec.min_item_interactions == 1 and model_class(spec.model.kind).scores_new_items:
        dataset = dataset.with_idle_items()
    signals = _signals(dataset, spec)
    if not (signals.positive & signals.counted).any():
        cause = "No event is positive. Change `positive_above`, `event_weights` or the filters."
        raise FairrecError("one_class", cause)
    parts = _split_events(signals, spec, milliseconds(known_until) if known_until else None)
    return _with_availability(_study_of_events(given, signals, spec, parts), parts)


def labelled_rows(dataset: Dataset, positive_above: float | None) -> Rows:
    """Without a threshold every interaction is positive."""
    if dataset.rating is None or positive_above is None:
        positive = np.ones(len(dataset.user), bool)
    else:
        positive = dataset.rating > positive_above
    return Rows(dataset.user, dataset.item, positive, dataset.n_users, dataset.n_items)


def milliseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // _MILLISECOND


def _moment(milliseconds: int | None) -> datetime | None:
    return None if milliseconds is None else _EPOCH + int(milliseconds) * _MILLISECOND


def _study_of_ratings(given: Dataset, spec: ResolvedRunSpec) -> Study:
    assert given.rating is not None
    rated = ~np.isnan(given.rating)
    dataset = _filtered(given if rated.all() else given.keep_rows(rated), spec)
    seen = rows = labelled_rows(dataset, spec.positive_above)
    if not rows.positive.any() or rows.positive.all():
        side = "above" if rows.positive.any() else "at or below"
        raise FairrecError(
            "one_class",
            f"Every rating left by the filters is {side} {spec.positive_above:g}, so there is "
            "nothing to tell apart. Change `positive_above` or the filters.",
        )
    if zero_means_not_taken(dataset):
        seen = rows.where(rows.positive)
    split = split_rows(rows, dataset.timestamp, spec.split, spec.split.seed)
    everyone, learnable = rows.counts > 0, split.learnable
    return Study(
        *(spec, given, dataset, rows, seen, split),
        validation=Setting(everyone, learnable.train),
        test=Setting(everyone, learnable.both),
        served=Setting(everyone, seen),
        summary=_summary(given, rows, split),
    )


def _signals(dataset: Dataset, spec: ResolvedRunSpec) -> Signals:
    return Signals(dataset, spec.positive_above, spec.event_weights, spec.window_days)


def _split_events(signals: Signals, spec: ResolvedRunSpec, known_until: int | None) -> Parts:
    split, events, counted = spec.split, signals.events, signals.counted
    if split.by != "time" and not spec.repeats:  # A pair's events stay together.
        rows, present = signals.rows(counted), signals.pairs_with(counted)
        parts = hold_out(rows.user, rows.positive, None, split, split.seed)
        parts = parts.among(present)
        return Parts(parts.train[signals.pair] & counted, parts.test[signals.pair] & counted)
    user, positive = events.user[counted], signals.positive[counted]
    timestamp = None if events.timestamp is None else events.timestamp[counted]
    if split.at is None or timestamp is None:
        return hold_out(user, positive, timestamp, split, split.seed).among(counted)
    cut = None if split.at == "auto" else milliseconds(split.at)
    if cut is not None and known_until is not None and cut <= known_until:
        cut = None  # The date was chosen for the earlier run's data.
    if cut is not None and not timestamp.min() < cut <= timestamp.max():
        first, last = (
            f"{_moment(int(each)):%Y-%m-%d}" for each in (timestamp.min(), timestamp.max())
        )
        cause = f"`split.at` must lie inside the data, which runs from {first} to {last}."
        raise FairrecError("too_few_interactions", cause)
    parts = hold_out_by_time(user, positive, timestamp, split, split.seed, cut, known_until)
    return parts.among(counted)


def _study_of_events(
    given: Dataset, signals: Signals, spec: ResolvedRunSpec, parts: Parts
) -> Study:
    counted, before_test = signals.counted, signals.counted & ~parts.test
    train, both, rows = map(signals.rows, (parts.train, before_test, counted))
    if spec.repeats is None:
        learned = spec.split.by == "time" and both.history and both.history.has_repeats()
        spec = spec.model_copy(update={"repeats": bool(learned)})

    def to_find(held_out: Mask, known: Mask, history: Rows) -> Mask:
        """A list is judged by what it could have held, for a user of whom something was known."""
        held_out = held_out & (history.counts > 0)[signals.events.user]
        if spec.repeats:
            return held_out
        return held_out & ~signals.pairs_with(known | signals.earlier)[signals.pair]

    def setting(known: Mask, history: Rows) -> Setting:
        return Setting(history.counts > 0, None if spec.repeats else signals.seen(known, history))

    tested = to_find(parts.test, before_test, both)
    validation = signals.rows(to_find(before_test & ~parts.train, parts.train, train))
    held_out = ~signals.pairs_with(parts.train)[signals.pairs_with(before_test)]
    split = Split(Learnable(train, validation, both, held_out), signals.rows(tested))
    require_held_out(split, "raise `window_days`" if spec.window_days else "change `split`")

    test_time = None
    if (timestamp := signals.events.timestamp) is not None:
        test_time = timestamp[tested][np.unique(signals.pair[tested], return_index=True)[1]]
    summary = _summary(given, rows, split)
    summary.events, summary.test_from = int(counted.sum()), _moment(parts.test_from)
    summary.events_before_window = int(signals.earlier.sum()) if spec.window_days else None
    summary.event_kinds = signals.events.kinds
    summary.events_ignored = int(np.count_nonzero(~counted & ~signals.earlier))
    summary.items_without_rows = rows.n_items - int(np.count_nonzero(np.bincount(rows.item)))
    seen = signals.seen(counted, rows)
    return Study(
        *(spec, given, signals.dataset, rows, seen, split),
        validation=setting(parts.train, train),
        test=setting(before_test, both),
        served=Setting(rows.counts > 0, None if spec.repeats else seen),
        summary=summary,
        test_time=test_time,
    )


def _summary(given: Dataset, rows: Rows, split: Split) -> DataSummary:
    return DataSummary(
        users=np.count_nonzero(rows.counts),
        items=rows.n_items,
        interactions=len(rows),
        fingerprint=given.fingerprint,
        until=_moment(_last_event(given)),
        test_rows=len(split.test),
        test_users=np.count_nonzero(split.test.where(split.test.positive).counts),
    )


def _last_event(dataset: Dataset) -> int | None:
    timestamp = (dataset if dataset.log is None else dataset.log).timestamp
    return None if timestamp is None else int(timestamp.max())


def _with_availability(study: Study, parts: Parts | None) -> Study:
    """Served lists hold what is available now, and lists at a cut what was available then."""
    dataset, k, doubt = study.dataset, study.spec.k, None
    if dataset.available_from is None and dataset.available_until is None:
        return study

    def at(setting: Setting, moment: int | None) -> Setting:
        available = None if moment is None else dataset.available_at(moment)
        return replace(setting, available=available)

    now: int | None = time.time_ns() // 10**6
    if (count := dataset.available_at(now or 0).sum()) < min(k, dataset.n_items):
        now = _last_event(dataset)
        now = now if now is not None and dataset.available_at(now).sum() >= k else None
        instead = "all items" if now is None else "the items that were available when the data ends"
        doubt = (
            f"Only {count} items are available now, too few to fill a list. The lists were judged "
            f"on {instead}, so they are not the ones that are served. Append current items."
        )
    served = at(study.served, now)
    if served.available is not None:
        study.summary.available_at = _moment(now)
        study.summary.items_available = int(served.available.sum())
    validation = at(study.validation, parts.validation_from if parts else None)
    learnable = replace(study.split.learnable, available=validation.available)
    return replace(
        study,
        split=replace(study.split, learnable=learnable),
        validation=validation,
        test=at(study.test, parts.test_from if parts else None),
        served=served,
        doubt=doubt,
    )


def _filtered(dataset: Dataset, spec: ResolvedRunSpec) -> Dataset:
    """One pass over users, then one over items, as in the paper."""
    if spec.min_user_interactions == spec.min_item_interactions == 1:
        return dataset
    counts = np.ones(len(dataset.user), bool)
    if spec.objective == "ranking":
        signals = _signals(dataset, spec)
        counts = signals.pairs_with(signals.counted)
    keep = (np.bincount(dataset.user, counts) >= spec.min_user_interactions)[dataset.user]
    item_counts = np.bincount(dataset.item[keep & counts], minlength=dataset.n_items)
    keep &= (item_counts >= spec.min_item_interactions)[dataset.item]
    if not keep.any():
        raise FairrecError(
            "too_few_interactions",
            "No rows pass the filters. Lower `min_user_interactions` or `min_item_interactions`.",
        )
    return dataset.keep_rows(keep)
