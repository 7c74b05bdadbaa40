"""The resources that are jobs. `create` returns at once; `Client.wait` holds until the end."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from fairrec.client.connection import Connection
from fairrec.client.inputs import (
    Fields,
    Id,
    Table,
    as_ids,
    as_json,
    file_parts,
    item_filters,
    json_text,
)
from fairrec.client.models import Audit, Dataset, Erasure, Experiment, Export, Job, Run
from fairrec.experiments.rows import Metric
from fairrec.progress import Step


class Jobs[AnyJob: Job]:
    """The methods that every kind of job has."""

    model: type[AnyJob]

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def get(self, id: str) -> AnyJob:
        """Fetch the current state of the job with this `id`."""
        return self.model.model_validate(self._connection.get(self.model.resource, id))

    def all(self, **filters: object) -> Iterator[AnyJob]:
        """Iterate over the jobs, newest first. `filters` are the API's, such as `state`."""
        pages = self._connection.pages(self.model.resource, **filters)
        return map(self.model.model_validate, pages)

    def delete(self, id: str, *, force: bool = False) -> None:
        """Stop a job, and delete it with its files.

        Args:
            id: The job's id.
            force: Delete a run or an experiment even if an alias needs it for its next rollback.
        """
        params = {"force": True} if force else {}
        self._connection.send("DELETE", self.model.resource, id, params=params)

    def _start(self, *path: str, **request: Any) -> AnyJob:
        answer = self._connection.start(self.model.resource, *path, **request)
        return self.model.model_validate(answer)

    def _start_with_scores(
        self, *path: str, scores: Table, spec: Mapping[str, Any], options: Fields
    ) -> AnyJob:
        fields = {"spec": json_text(spec), "options": json_text(as_json(options))}
        with file_parts({"scores": scores}) as files:
            return self._start(*path, data=fields, files=files)

    def _download(self, id: str, what: str, to: str | Path, **params: str) -> Path:
        return self._connection.download(self.model.resource, id, what, to=to, **params)


class CancellableJobs[AnyJob: Job](Jobs[AnyJob]):
    def cancel(self, id: str) -> AnyJob:
        """Stop the job with this `id`, and return its state."""
        answer = self._connection.send("POST", self.model.resource, id, "cancel")
        return self.model.model_validate(answer.json())


class JudgedJobs[AnyJob: Job](CancellableJobs[AnyJob]):
    """The methods of the jobs that end in a verdict."""

    def report(self, id: str, to: str | Path) -> Path:
        """Save the report of the job `id` to the path `to`, as one HTML page."""
        return self._download(id, "report", to)

    def bias_table(self, id: str, to: str | Path) -> Path:
        """Save the bias-audit table of the job `id` to the path `to`, as CSV."""
        return self._download(id, "bias-table", to)


class Datasets(CancellableJobs[Dataset]):
    """Uploaded interactions, users and items."""

    model = Dataset

    def create(
        self,
        interactions: Table,
        users: Table | None = None,
        items: Table | None = None,
        *,
        name: str | None = None,
        options: Fields = None,
    ) -> Dataset:
        """Upload a new dataset.

        Args:
            interactions: A path or a DataFrame with one row for each event or rating.
            users: The users' attributes, and their consent in `allow_inference`.
            items: The items' titles, categories and other columns.
            name: A label for people.
            options: How to read the files. See `fairrec.reading.options.DatasetOptions`.
        """
        return self._upload((), (interactions, users, items), name, options)

    def append(
        self,
        id: str,
        interactions: Table | None = None,
        users: Table | None = None,
        items: Table | None = None,
        *,
        name: str | None = None,
        options: Fields = None,
    ) -> Dataset:
        """Add to a dataset. This makes a new version of it, which has its own id.

        Args:
            id: Any version of the dataset. The new version always builds on the latest one.
            interactions: A path or a DataFrame with one row for each event or rating.
            users: The users' attributes, and their consent in `allow_inference`.
            items: The items' titles, categories and other columns.
            name: A label for people.
            options: How to read the files. See `fairrec.reading.options.DatasetOptions`.
        """
        return self._upload((id, "versions"), (interactions, users, items), name, options)

    def _upload(
        self,
        path: Sequence[str],
        tables: Sequence[Table | None],
        name: str | None,
        options: Fields,
    ) -> Dataset:
        fields = {"options": json_text(as_json(options))} | ({"name": name} if name else {})
        parts = dict(zip(("interactions", "users", "items"), tables, strict=True))
        with file_parts(parts) as files:
            return self._start(*path, data=fields, files=files)


class Runs(JudgedJobs[Run]):
    """Jobs that train or take a model, correct it, and audit it."""

    model = Run

    def create(self, dataset_id: str, spec: Fields = None, **settings: Any) -> Run:
        """Start training, correcting and auditing a model.

        Args:
            dataset_id: The dataset to train on.
            spec: The run's settings, as a `fairrec.RunSpec` or a dictionary.
            settings: Further fields of `spec` as keywords. They take precedence.
        """
        return self._start(json=as_json(spec) | settings | {"dataset_id": dataset_id})

    def correct_outside(
        self,
        dataset_id: str,
        scores: Table,
        spec: Fields = None,
        *,
        options: Fields = None,
        **settings: Any,
    ) -> Run:
        """Start fitting a correction to your own model, which `Client.rerank` can then apply.

        Args:
            dataset_id: The dataset with the users' attributes and histories.
            scores: A path or a DataFrame with `user_id`, `item_id`, and `score` or `rank`.
            spec: The run's settings, as a `fairrec.RunSpec` or a dictionary.
            options: How to read the file. See `fairrec.reading.options.FileOptions`.
            settings: Further fields of `spec` as keywords. They take precedence.
        """
        spec = as_json(spec) | settings | {"dataset_id": dataset_id}
        return self._start_with_scores("outside", scores=scores, spec=spec, options=options)

    def history(self, id: str) -> list[Step]:
        """Fetch the training curve of the run `id`, as far as it has come."""
        return list(map(Step.model_validate, self._connection.get("runs", id, "history")["items"]))

    def predictions(
        self, id: str, to: str | Path, format: Literal["csv", "parquet"] = "csv"
    ) -> Path:
        """Save the test rows of the run `id`, with their scores, to the path `to` in `format`."""
        return self._download(id, "predictions", to, format=format)

    def lists(
        self,
        id: str,
        to: str | Path,
        format: Literal["csv", "parquet"] = "csv",
        *,
        evaluation: Literal["served", "test", "baseline"] = "served",
    ) -> Path:
        """Save the lists that were judged, as `user_id`, `item_id` and `rank`.

        Args:
            id: The run's id.
            to: The file to write.
            format: The file's format.
            evaluation: `served` gives the lists that the verdict is about. `test` gives those whose
                accuracy was measured on the test rows, and `baseline` those before the correction.
        """
        return self._download(id, "lists", to, format=format, evaluation=evaluation)


class Experiments(CancellableJobs[Experiment]):
    """Grids of runs, with their results averaged over seeds."""

    model = Experiment

    def create(
        self,
        dataset_id: str,
        grid: Mapping[str, Iterable[Any]],
        base: Fields = None,
        *,
        name: str | None = None,
        **settings: Any,
    ) -> Experiment:
        """Start one run for each combination of the values in `grid`.

        Args:
            dataset_id: The dataset to train on.
            grid: The values to try for each setting, as in `{"seed": [0, 1, 2]}`.
            base: The settings that all runs share.
            name: A label for people.
            settings: Further fields of `base` as keywords. They take precedence.
        """
        shared = as_json(base) | settings | {"dataset_id": dataset_id}
        return self._start(json={"base": shared, "grid": grid, "name": name})

    def results(self, id: str, to: str | Path) -> Path:
        """Save the table of the experiment `id` to the path `to`, as CSV."""
        return self._download(id, "results", to)

    def plot(self, id: str, to: str | Path, metric: Metric | None = None) -> Path:
        """Save a plot of an experiment as SVG.

        Args:
            id: The experiment's id.
            to: Where to save the plot.
            metric: What to plot. The default is the gap of the runs' first requirement.
        """
        return self._download(id, "plot", to, **({"metric": metric} if metric else {}))


class Audits(JudgedJobs[Audit]):
    """Jobs that judge another system's scores or lists."""

    model = Audit

    def create(
        self,
        dataset_id: str,
        scores: Table,
        spec: Fields = None,
        *,
        options: Fields = None,
        **settings: Any,
    ) -> Audit:
        """Start an audit of your own model's scores or lists.

        Args:
            dataset_id: The dataset with the users' attributes and histories.
            scores: A path or a DataFrame with `user_id`, `item_id`, and `score` or `rank`.
            spec: The requirements, as a `fairrec.AuditSpec` or a dictionary.
            options: How to read the file. See `fairrec.reading.options.FileOptions`.
            settings: Further fields of `spec` as keywords. They take precedence.
        """
        spec = as_json(spec) | settings | {"dataset_id": dataset_id}
        return self._start_with_scores(scores=scores, spec=spec, options=options)


class Exports(CancellableJobs[Export]):
    """Jobs that write every user's list to one file."""

    model = Export

    def create(
        self,
        model: str,
        k: int = 10,
        *,
        format: Literal["parquet", "csv"] = "parquet",
        exclude_seen: bool | None = None,
        candidates: Iterable[Id] | None = None,
        exclude: Iterable[Id] | None = None,
        categories: Sequence[str] | None = None,
    ) -> Export:
        """Start making every user's list. `download` then saves them.

        Args:
            model: An alias, or a run's id.
            k: The length of each list.
            format: The file's format.
            exclude_seen: Whether to leave out the items that a user already has. Default: yes,
                unless the run has `repeats`.
            candidates: If given, only these items are ranked.
            exclude: Items that are never listed.
            categories: If given, only items in one of these categories are listed.
        """
        body = {"model": model, "k": k, "format": format, "exclude_seen": exclude_seen}
        return self._start(json=body | item_filters(candidates, exclude, categories))

    def download(self, id: str, to: str | Path) -> Path:
        """Save the file of the export `id` to the path `to`."""
        return self._download(id, "file", to)


class Erasures(Jobs[Erasure]):
    """Jobs that remove users from everything that the service stores."""

    model = Erasure

    def create(
        self,
        user_ids: Id | Iterable[Id],
        what: Literal["user", "attribute", "consent"] = "user",
        *,
        dataset_id: str | None = None,
        all_datasets: bool = False,
        attributes: Sequence[str] | None = None,
    ) -> Erasure:
        """Start erasing users from datasets and their models. This cannot be undone.

        Args:
            user_ids: One user or up to 10,000.
            what: Whether to erase the whole user, their attributes, or only their consent.
            dataset_id: The dataset to apply this to, with all its versions.
            all_datasets: Apply this to every dataset instead.
            attributes: With `what="attribute"`, the attributes to erase. The default is all.
        """
        people = _people(user_ids, dataset_id, all_datasets)
        return self._start(json=people | {"what": what, "attributes": attributes})

    def lift(
        self,
        user_ids: Id | Iterable[Id],
        *,
        dataset_id: str | None = None,
        all_datasets: bool = False,
    ) -> int:
        """Let later uploads include erased users again. Nothing that was erased comes back.

        Args:
            user_ids: One user or up to 10,000.
            dataset_id: The dataset to apply this to, with all its versions.
            all_datasets: Apply this to every dataset instead.

        Returns:
            How many tombstones were removed. A tombstone is what keeps an erased user out.
        """
        people = _people(user_ids, dataset_id, all_datasets)
        return int(
            self._connection.send("POST", "erasures", "lift", json=people).json()["tombstones"]
        )


def _people(
    user_ids: Id | Iterable[Id], dataset_id: str | None, everywhere: bool
) -> dict[str, Any]:
    return {"user_ids": as_ids(user_ids), "dataset_id": dataset_id, "all_datasets": everywhere}
