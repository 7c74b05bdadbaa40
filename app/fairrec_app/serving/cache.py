"""Models in memory: loaded on first use, off the event loop, and bounded in size."""

import asyncio
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from sqlalchemy import select

from fairrec.errors import FairrecError
from fairrec.recommender import Recommender
from fairrec_app import jobs
from fairrec_app.damage import reading
from fairrec_app.problems import DATABASE_DOWN, Problem
from fairrec_app.serving.live import LiveUpdater
from fairrec_app.serving.recent import BYTES_PER_ID
from fairrec_app.serving.targets import Target, look_up_run
from fairrec_app.settings import settings
from fairrec_app.store.aliases import Alias
from fairrec_app.store.database import transaction
from fairrec_app.store.events import Position, position
from fairrec_app.store.runs import MODEL_FILE, RunJob

Version = tuple[str, int]
"""A run's id and the revision of its files."""


def read_model(run_id: str) -> Recommender:
    try:
        run = jobs.succeeded(RunJob, run_id)
        with reading(run, run.folder, [MODEL_FILE]):
            return Recommender.load(run.model_file)
    except Problem:
        raise
    except (OSError, FairrecError) as error:
        jobs.get(RunJob, run_id)  # a 404 if the run has just been deleted
        detail = f"The model file of {run_id} is missing, damaged or out of reach. Check storage."
        raise Problem(503, "model_unavailable", detail) from error


def _read_and_size(run_id: str) -> tuple[Recommender, int]:
    model = read_model(run_id)
    # Counting the ids also builds their indexes here, and not in the first request.
    ids = len(model.users.numbers) + 2 * len(model.catalogue.numbers)
    return model, model.nbytes + BYTES_PER_ID * ids


@dataclass
class _Loaded:
    model: Recommender
    size: int
    updaters: dict[bool, LiveUpdater] = field(default_factory=dict)
    """One for aliases and one for the run's id. Here, they leave memory with the model."""


class ModelCache:
    """For the event loop's thread only. The model used last always stays, whatever its size."""

    def __init__(self) -> None:
        self._loaded: OrderedDict[Version, _Loaded] = OrderedDict()
        self._loading: dict[Version, asyncio.Task[_Loaded]] = {}
        self._readers = ThreadPoolExecutor(2, "load")

    async def get(self, target: Target) -> LiveUpdater:
        version = target.run_id, target.revision
        if loaded := self._loaded.get(version):
            self._loaded.move_to_end(version)
        else:
            loaded = await self.read(target)
        if (updater := loaded.updaters.get(target.is_alias)) is None:
            updater = loaded.updaters[target.is_alias] = LiveUpdater(loaded.model, target)
        return updater

    async def read(self, target: Target) -> _Loaded:
        """From the file even if it is in memory, since other processes will need the file."""
        version = target.run_id, target.revision
        if version not in self._loading:
            self._loading[version] = asyncio.create_task(self._load(version))
        return await asyncio.shield(self._loading[version])

    async def _load(self, version: Version) -> _Loaded:
        loop = asyncio.get_running_loop()
        try:
            read = await loop.run_in_executor(self._readers, _read_and_size, version[0])
        finally:
            del self._loading[version]
        loaded = self._loaded.setdefault(version, _Loaded(*read))
        self._loaded.move_to_end(version)
        while len(self._loaded) > 1 and self.size > settings().model_cache_size:
            self._loaded.popitem(last=False)
        return loaded

    @property
    def size(self) -> int:
        return sum(loaded.size for loaded in self._loaded.values())

    def __len__(self) -> int:
        return len(self._loaded)

    async def drop_outdated(self) -> None:
        """Forget deleted and rewritten models, which hold people's data, even if nobody asks."""
        for (run_id, revision), loaded in list(self._loaded.items()):
            with suppress(*DATABASE_DOWN):
                state = await asyncio.to_thread(_state_of, run_id)
                if state is None or state.revision != revision:
                    self._loaded.pop((run_id, revision), None)
                    continue
                for is_alias, updater in list(loaded.updaters.items()):
                    erased_from = updater.position.revision < state.position.revision
                    if erased_from or (is_alias and not state.behind_alias):
                        del loaded.updaters[is_alias]
                    else:
                        updater.keep_up(state.position)


class _State(NamedTuple):
    revision: int
    position: Position
    behind_alias: bool


def _state_of(run_id: str) -> _State | None:
    try:
        target = look_up_run(run_id)
    except Problem:
        return None
    with transaction() as session:
        alias = session.scalar(select(Alias.id).filter_by(run_id=run_id).limit(1))
        return _State(target.revision, position(session, target.first_id), bool(alias))
