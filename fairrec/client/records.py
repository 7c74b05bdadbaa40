"""The resources that take effect at once."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from fairrec.client.connection import Connection
from fairrec.client.inputs import Id, as_ids
from fairrec.client.models import Alias, AliasChange, Key, NewKey, Scope


@dataclass
class Aliases:
    _connection: Connection

    def promote(self, name: str, run_id: str, reason: str | None = None) -> Alias:
        """Point an alias at a run. Any verdict but `pass` needs a `reason`."""
        body = {"run_id": run_id, "reason": reason}
        return Alias.model_validate(self._connection.send("PUT", "aliases", name, json=body).json())

    def rollback(self, name: str, reason: str | None = None) -> Alias:
        """Step back one promotion."""
        answer = self._connection.send("POST", "aliases", name, "rollback", json={"reason": reason})
        return Alias.model_validate(answer.json())

    def get(self, name: str) -> Alias:
        return Alias.model_validate(self._connection.get("aliases", name))

    def all(self) -> Iterator[Alias]:
        return map(Alias.model_validate, self._connection.pages("aliases"))

    def history(self, name: str) -> Iterator[AliasChange]:
        """Newest first."""
        return map(AliasChange.model_validate, self._connection.pages("aliases", name, "history"))

    def unavailable(self, name: str) -> list[str]:
        """The items that the alias never recommends."""
        return list(self._connection.get("aliases", name, "unavailable")["item_ids"])

    def set_unavailable(self, name: str, item_ids: Iterable[Id]) -> None:
        body = {"item_ids": as_ids(item_ids)}
        self._connection.send("PUT", "aliases", name, "unavailable", json=body)

    def delete(self, name: str) -> None:
        self._connection.send("DELETE", "aliases", name)


@dataclass
class Keys:
    _connection: Connection

    def create(self, name: str, scope: Scope) -> NewKey:
        answer = self._connection.send("POST", "keys", json={"name": name, "scope": scope})
        return NewKey.model_validate(answer.json())

    def all(self) -> Iterator[Key]:
        return map(Key.model_validate, self._connection.pages("keys"))

    def revoke(self, id: str) -> None:
        self._connection.send("DELETE", "keys", id)
