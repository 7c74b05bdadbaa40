"""A typed client of the REST service.

client = Client()
dataset = client.wait(client.datasets.create("ratings.csv", users="users.csv"))
run = client.wait(client.runs.create(dataset.id, method="posterior", attribute="gender"))
client.recommend(run.id, "u0001")
"""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import batched
from pathlib import Path
from typing import Any, Self

from fairrec.client.aliases import Aliases
from fairrec.client.connection import ApiError, Connection, Unreachable
from fairrec.client.events import Events
from fairrec.client.inputs import Id, as_ids, item_filters
from fairrec.client.jobs import Audits, Datasets, Erasures, Experiments, Exports, Runs
from fairrec.client.keys import Keys
from fairrec.client.models import Job, PairScore, Recommendations, RerankedList
from fairrec.client.monitor import Monitors
from fairrec.client.refreshes import Refreshes
from fairrec.errors import FairrecError

__all__ = ["ApiError", "Client", "JobFailed", "Unreachable"]

DEFAULT_URL = "http://127.0.0.1:8000"
USERS_PER_REQUEST = 1000
PAIRS_PER_REQUEST = 10_000
CANDIDATES_PER_REQUEST = 20_000
OUTAGE_SECONDS = 60
"""Jobs outlive a restart of the service, so `wait` does too."""


class JobFailed(FairrecError):
    """A job failed or was cancelled. `job` is its last state, with any partial result."""

    def __init__(self, job: Job) -> None:
        if job.error:
            super().__init__(job.error.code, job.error.detail)
        else:
            super().__init__(job.state, f"The job {job.id} was {job.state}.")
        self.job = job


class Client:
    """A connection to a fairrec service.

    Attributes such as `datasets`, `runs` and `aliases` have the methods of each resource. To close
    the connection, call `close` or use the client in a `with` block.

    Args:
        url: The service's address. The default is `FAIRREC_URL`, or else this machine's port 8000.
        key: The key to send. The default is `FAIRREC_KEY`.
        timeout: How many seconds to wait for the answer to one request.
    """

    def __init__(
        self, url: str | None = None, key: str | None = None, *, timeout: float = 120
    ) -> None:
        key = (key or os.environ.get("FAIRREC_KEY", "")).strip()
        if not key:
            raise FairrecError("no_key", "A key is needed. Pass one, or set FAIRREC_KEY.")
        self.url = (url or os.environ.get("FAIRREC_URL") or DEFAULT_URL).rstrip("/")
        self._connection = connection = Connection(self.url, key, timeout)
        self.datasets = Datasets(connection)
        self.runs = Runs(connection)
        self.experiments = Experiments(connection)
        self.audits = Audits(connection)
        self.exports = Exports(connection)
        self.erasures = Erasures(connection)
        self.aliases = Aliases(connection)
        self.events = Events(connection)
        self.refreshes = Refreshes(connection)
        self.monitors = Monitors(connection)
        self.keys = Keys(connection)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.http.close()

    def wait[AnyJob: Job](
        self,
        job: AnyJob,
        *,
        timeout: float | None = None,
        on_progress: Callable[[AnyJob], object] | None = None,
    ) -> AnyJob:
        """Wait until a job has succeeded, and return its final state.

        Args:
            job: The job, as `create` or `get` returned it.
            timeout: How many seconds to wait. The default is no limit.
            on_progress: Called with the job's state a few times a second.

        Raises:
            JobFailed: The job failed or was cancelled.
            TimeoutError: The timeout has passed. The job keeps running.
        """
        started = answered = time.monotonic()
        while not job.ended:
            left = float("inf") if timeout is None else started + timeout - time.monotonic()
            if left <= 0:
                raise TimeoutError(f"The job {job.id} is still {job.state} after {timeout:g} s.")
            try:
                hold = min(left, 0.25 if on_progress else 30)
                job = job.model_validate(self._connection.get(job.resource, job.id, wait=hold))
                answered = time.monotonic()
            except Unreachable:
                if time.monotonic() - answered > OUTAGE_SECONDS:
                    raise
                time.sleep(min(left, 1))
            if on_progress:
                on_progress(job)
        if job.state != "succeeded":
            raise JobFailed(job)
        return job

    def recommend(
        self,
        model: str,
        user_ids: Id | Iterable[Id],
        k: int = 10,
        *,
        exclude_seen: bool | None = None,
        candidates: Iterable[Id] | None = None,
        exclude: Iterable[Id] | None = None,
        categories: Sequence[str] | None = None,
        history: Mapping[str, Sequence[Id]] | None = None,
    ) -> list[Recommendations]:
        """Get each user's best items.

        Args:
            model: An alias, or a run's id.
            user_ids: One user or any number of them.
            k: The length of each list.
            exclude_seen: Whether to leave out the items that the user already has. By default
                they are left out, unless the run was trained for repeats.
            candidates: If given, only these items are ranked.
            exclude: Items that are never listed.
            categories: If given, only items in one of these categories are listed.
            history: For each user id, further items that the user liked.

        Returns:
            One list for each user, in the order of `user_ids`.
        """
        users, histories = as_ids(user_ids), {as_ids(u)[0]: h for u, h in (history or {}).items()}
        settings: dict[str, Any] = {"k": k}
        if exclude_seen is not None:
            settings["exclude_seen"] = exclude_seen
        settings |= item_filters(candidates, exclude, categories)
        found: list[Recommendations] = []
        for batch in batched(users, USERS_PER_REQUEST, strict=False):
            seen = {user: as_ids(histories[user]) for user in batch if user in histories}
            body = settings | {"user_ids": batch} | ({"history": seen} if seen else {})
            answer = self._connection.send("POST", "models", model, "recommendations", json=body)
            lists = answer.json()
            found += [Recommendations(model=lists["model"], **each) for each in lists["results"]]
        return found

    def score(self, model: str, pairs: Iterable[tuple[Id, Id]]) -> list[PairScore]:
        """Get the scores of user-item pairs, in the order given.

        Args:
            model: An alias, or a run's id.
            pairs: Any number of (user id, item id).
        """
        named = [dict(zip(("user_id", "item_id"), as_ids(pair), strict=True)) for pair in pairs]
        found: list[PairScore] = []
        for batch in batched(named, PAIRS_PER_REQUEST, strict=False):
            answer = self._connection.send("POST", "models", model, "scores", json={"pairs": batch})
            found += map(PairScore.model_validate, answer.json()["scores"])
        return found

    def rerank(
        self, model: str, lists: Iterable[Mapping[str, Any]], k: int | None = None
    ) -> list[RerankedList]:
        """Apply a correction to your own model's candidates.

        Args:
            model: An alias or the id of a run that `runs.correct_outside` made.
            lists: Any number of lists such as `{"user_id": "u1", "items": [{"item_id": "a",
                "score": 1.7}, ...]}`. Without scores, the order of the items is the ranking.
            k: How many items to return from each list. The default is all.

        Returns:
            The corrected lists, in the order given.
        """
        found: list[RerankedList] = []
        for batch in _in_requests(lists):
            body = {"lists": batch} | ({} if k is None else {"k": k})
            answer = self._connection.send("POST", "models", model, "rerank", json=body).json()
            found += [RerankedList(model=answer["model"], **each) for each in answer["results"]]
        return found

    def download_model(self, model: str, to: str | Path) -> Path:
        """Save a model's file, which `fairrec.Recommender.load` reads, and return its path.

        Args:
            model: An alias, or a run's id.
            to: Where to save the file.
        """
        return self._connection.download("models", model, "file", to=to)


def _in_requests(lists: Iterable[Mapping[str, Any]]) -> Iterator[list[Mapping[str, Any]]]:
    batch: list[Mapping[str, Any]] = []
    entries = 0
    for each in lists:
        batch.append(each)
        entries += len(each.get("items", ())) + len(each.get("history", ()))
        if len(batch) == USERS_PER_REQUEST or entries >= CANDIDATES_PER_REQUEST:
            yield batch
            batch, entries = [], 0
    if batch:
        yield batch
