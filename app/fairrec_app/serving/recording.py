"""Recording what a monitored alias serves. A request only appends to a buffer, and a thread writes.

Each list gets a random draw from 0 to 1, and is recorded if that is below a share which falls as
traffic rises. A check keeps the draws below the lowest share that any process had, so every list
of its period has had the same chance, whether it was served in a quiet hour or in a busy one.
"""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from hashlib import blake2b
from random import random
from typing import Any

import numpy as np
import pyarrow as pa
from prometheus_client import Counter
from sqlalchemy import delete, select, update

from fairrec.monitoring import records
from fairrec.recommender import PairScore, Recommendations
from fairrec.recommender.labels import stored
from fairrec_app.logs import log
from fairrec_app.problems import DATABASE_DOWN
from fairrec_app.serving.targets import Target
from fairrec_app.store.aliases import Use
from fairrec_app.store.database import new_id, transaction
from fairrec_app.store.erasures import Tombstones
from fairrec_app.store.monitor import POLL_SECONDS, Monitor, MonitorSampling, ServedBatch, Unwritten

HOUR = 3600
BATCH_SECONDS = 10
"""How long a list may wait to be written. That is also the most that a killed process loses."""
BATCH_ROWS = 2000
"""Converting so many rows holds the GIL for about a millisecond at a time."""
MAX_WAITING = 200_000
"""Rows that are kept in memory while the database is down."""

LOST = Counter("fairrec_monitor_lost", "Recorded lists and scores that could not be written.")


def record(target: Target, lists: Sequence[Recommendations], k: int) -> None:
    """Note lists that have been made for a reply, if the alias has a monitor.

    `k` is how many items each could have had: the request's `k`, or its candidates if fewer.
    """
    if target.monitor:
        share, drawn = recorder.draw(target.monitor, "lists", lists)
        at = time.time()
        rows = [records.list_row(each, at, draw, k, target.k) for each, draw in drawn]
        recorder.add(target, "lists", len(lists), share, rows)


def record_scores(target: Target, scores: Sequence[PairScore]) -> None:
    """As `record`, for the scores of pairs."""
    if target.monitor:
        share, drawn = recorder.draw(target.monitor, "scores", scores)
        at = time.time()
        rows = [records.score_row(each, at, draw) for each, draw in drawn]
        recorder.add(target, "scores", len(scores), share, rows)


def record_reranked(
    target: Target, result: Recommendations, candidates: Sequence[Any], k: int | None
) -> None:
    """As `record`, for one re-ranked list with the candidates that it was chosen from."""
    if target.monitor and (about := target.reranks):
        share, drawn = recorder.draw(target.monitor, about, [result])
        of_scores = about == "scores"
        at, kept = time.time(), records.MAX_CANDIDATES if of_scores else target.k
        rows = [
            records.reranked_row(result, at, draw, k, kept, candidates, with_scores=of_scores)
            for _, draw in drawn
        ]
        recorder.add(target, about, 1, share, rows)


@dataclass
class _Batch:
    alias_id: str
    first_id: str
    run_id: str
    about: Use
    first_at: float = field(default_factory=time.time)
    served: int = 0
    share: float = 1.0
    rows: list[records.Row] = field(default_factory=list)


@dataclass
class _Traffic:
    """How many lists, or scores, this process has served under one alias."""

    hour: int = 0
    this_hour: int = 0
    last_hour: int = 0

    def add(self, count: int) -> int:
        """Count these in, and give how many to expect in this hour."""
        if (hour := int(time.time() // HOUR)) != self.hour:
            self.last_hour = self.this_hour if hour == self.hour + 1 else 0
            self.hour, self.this_hour = hour, 0
        self.this_hour += count
        return max(self.this_hour, self.last_hour, 1)


class Recorder:
    """This process's unwritten batches. Safe to use from any thread."""

    def __init__(self) -> None:
        self._adding, self._writing = threading.Lock(), threading.Lock()
        self._traffic: dict[tuple[str, Use], _Traffic] = {}
        self._open: dict[tuple[str, str, Use], _Batch] = {}
        self._closed: list[_Batch] = []
        self._flushes: dict[str, int] = {}
        """By alias, the monitor's `flushes` when this process last acted on it."""
        self._erased: dict[tuple[str, str], tuple[int, Tombstones]] = {}
        self._id, self._announced = new_id("process"), dict[str, float]()
        self._random = np.random.default_rng()

    def draw(
        self, sampling: MonitorSampling, about: Use, answers: Sequence[Any]
    ) -> tuple[float, Iterable[tuple[Any, float]]]:
        """The share that is now recorded, and the answers that fall into it with their draws."""
        with self._adding:
            if (traffic := self._traffic.get((sampling.alias_id, about))) is None:
                traffic = self._traffic[sampling.alias_id, about] = _Traffic()
            share = min(1.0, sampling.max_per_hour / traffic.add(len(answers)))
        if sampling.by_user:
            draws = [_draw_of(sampling, answer["user_id"]) for answer in answers]
        elif len(answers) == 1:
            draws = [random()]
        else:
            every = self._random.random(len(answers))
            places = np.flatnonzero(every < share)
            chosen = map(answers.__getitem__, places.tolist())
            return share, zip(chosen, every[places].tolist(), strict=True)
        return share, [pair for pair in zip(answers, draws, strict=True) if pair[1] < share]

    def add(
        self, target: Target, about: Use, served: int, share: float, rows: Sequence[records.Row]
    ) -> None:
        assert target.monitor
        key = target.monitor.alias_id, target.run_id, about
        with self._adding:
            if (batch := self._open.get(key)) is None:
                batch = self._open[key] = _Batch(key[0], target.first_id, target.run_id, about)
            batch.served += served
            batch.share = min(batch.share, share)
            batch.rows += rows
            if len(batch.rows) >= BATCH_ROWS:
                self._closed.append(self._open.pop(key))

    @asynccontextmanager
    async def running(self, _: object = None) -> AsyncIterator[None]:
        """Write in the background while the application runs, and the rest when it stops."""
        stopped = threading.Event()

        def write_until_stopped() -> None:
            while not stopped.wait(POLL_SECONDS):
                self.write()
            self.write(everything=True)

        thread = threading.Thread(target=write_until_stopped, name="recorder", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stopped.set()
            await asyncio.to_thread(thread.join, 5)

    def write(self, *, everything: bool = False) -> None:
        """Write the batches that are full, old or asked for. If the database is down, they wait."""
        with self._writing:
            try:
                if self._open:
                    self._close_due(everything)
                self._announce()
                for _ in range(len(self._closed)):
                    self._write_first()
                self._announce()
            except DATABASE_DOWN:
                while sum(len(batch.rows) for batch in self._closed) > MAX_WAITING:
                    LOST.inc(len(self._closed.pop(0).rows))
            except Exception as error:  # The thread must outlive it, and tries again.
                log("served lists not recorded yet", cause=type(error).__name__)

    def _announce(self) -> None:
        """Keep this process's `Unwritten` rows true."""
        with self._adding:
            held = sorted([*self._closed, *self._open.values()], key=lambda each: -each.first_at)
        oldest = {batch.alias_id: batch.first_at for batch in held}
        if oldest != self._announced:
            with transaction() as session:
                session.execute(delete(Unwritten).filter_by(process_id=self._id))
                session.add_all(
                    Unwritten(process_id=self._id, alias_id=alias_id, first_at=first_at)
                    for alias_id, first_at in oldest.items()
                )
            self._announced = oldest

    def _close_due(self, everything: bool) -> None:
        with transaction() as session:
            counts = select(Monitor.alias_id, Monitor.flushes)
            flushes = dict(session.execute(counts).all())
        with self._adding:
            for key, batch in list(self._open.items()):
                asked = flushes.get(batch.alias_id) != self._flushes.get(batch.alias_id, 0)
                if everything or asked or time.time() - batch.first_at > BATCH_SECONDS:
                    self._closed.append(self._open.pop(key))
        self._flushes = flushes

    def _write_first(self) -> None:
        batch = self._closed[0]
        try:
            table = records.as_table(batch.rows)
            while not self._store(batch, table):
                pass
        except DATABASE_DOWN:
            raise
        except Exception as error:  # One bad batch must not end the recording.
            log("served lists not recorded", error)
            LOST.inc(len(batch.rows))
        del self._closed[0]

    def _store(self, batch: _Batch, table: pa.Table) -> bool:
        """False if an erasure may have come since the tombstones were read.

        An erasure raises `flushes` and then goes through the stored batches. So either it finds
        this batch, or the update below finds that the count has moved.
        """
        own = Monitor.alias_id == batch.alias_id
        with transaction() as session:
            flushes = session.scalar(select(Monitor.flushes).where(own))
        if flushes is None:  # The monitor has been turned off.
            return True
        key = batch.alias_id, batch.first_id
        if key not in self._erased or self._erased[key][0] != flushes:
            self._erased[key] = flushes, Tombstones.of_dataset(batch.first_id)
        table = _without(self._erased[key][1], table)
        columns = {name: value for name, value in vars(batch).items() if name != "rows"}
        row = ServedBatch(
            id=new_id("batch"), recorded=len(table), rows=records.pack(table), **columns
        )
        unmoved = update(Monitor).where(own, Monitor.flushes == flushes).values(flushes=flushes)
        with transaction() as session:
            if session.scalar(unmoved.returning(Monitor.alias_id)) is None:
                return False
            session.add(row)
        return True


def _draw_of(sampling: MonitorSampling, user_id: str) -> float:
    """The same for all of a user's lists, in every process."""
    text = f"{sampling.alias_id} {stored(user_id)}".encode(errors="replace")
    return int.from_bytes(blake2b(text, digest_size=3).digest()) / 2**24


def _without(tombstones: Tombstones, table: pa.Table) -> pa.Table:
    demands = tombstones.demands(table["user_id"].unique().to_pylist())
    erased = [user for (what, _), users in demands.items() if what == "user" for user in users]
    return records.without_users(table, erased)


recorder = Recorder()
