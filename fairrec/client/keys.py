"""API keys. A change takes effect at once, without a job."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from fairrec.client.connection import Connection
from fairrec.client.inputs import as_ids
from fairrec.client.models import Key, NewKey, Scope


@dataclass
class Keys:
    _connection: Connection

    def create(
        self, name: str, scope: Scope, datasets: str | Iterable[str] | None = None
    ) -> NewKey:
        """Make a key. Its secret is in the answer, and is never shown again.

        Args:
            name: A label, which the audit log shows.
            scope: What the key may do.
            datasets: Ids, each standing for all its versions, or `"all"`. Without them a `train`
                key reaches what it uploads, and a `score` key reaches all aliases.
        """
        granted = None if datasets is None else _datasets(datasets)
        body = {"name": name, "scope": scope, "datasets": granted}
        return NewKey.model_validate(self._connection.send("POST", "keys", json=body).json())

    def set_datasets(self, id: str, datasets: str | Iterable[str]) -> Key:
        """Replace the datasets that the key `id` reaches, including those that it uploaded."""
        body = {"datasets": _datasets(datasets)}
        return Key.model_validate(self._connection.send("PATCH", "keys", id, json=body).json())

    def all(self) -> Iterator[Key]:
        """Every key, without its secret."""
        return map(Key.model_validate, self._connection.pages("keys"))

    def revoke(self, id: str) -> None:
        """Make the key stop working."""
        self._connection.send("DELETE", "keys", id)


def _datasets(datasets: str | Iterable[str]) -> list[str] | str:
    ids = as_ids(datasets)
    return "all" if ids == ["all"] else ids
