"""Aliases and keys. Changes to them take effect at once, without a job."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from fairrec.client.connection import Connection
from fairrec.client.inputs import Id, as_ids
from fairrec.client.models import Alias, AliasChange, Key, NewKey, Scope, Use


@dataclass
class Aliases:
    _connection: Connection

    def promote(
        self,
        name: str,
        run_id: str,
        reason: str | None = None,
        *,
        serves: Use | Iterable[Use] | None = None,
        expect_run_id: str | None = None,
    ) -> Alias:
        """Point an alias at a run, creating the alias if need be.

        Args:
            name: The alias's name.
            run_id: The run to serve.
            reason: Why, for the alias's history. It is required unless the run passed for
                everything that the alias serves.
            serves: What the alias may answer: `lists`, `scores` or, by default, both.
            expect_run_id: If given, nothing changes unless the alias still serves this run.
        """
        body: dict[str, object] = {
            "run_id": run_id,
            "reason": reason,
            "expect_run_id": expect_run_id,
        }
        if serves is not None:
            body["serves"] = as_ids(serves)
        return Alias.model_validate(self._connection.send("PUT", "aliases", name, json=body).json())

    def rollback(
        self, name: str, reason: str | None = None, *, expect_run_id: str | None = None
    ) -> Alias:
        """Go back to the run that an alias served before its last promotion.

        Args:
            name: The alias's name.
            reason: Why, for the alias's history.
            expect_run_id: If given, nothing changes unless the alias still serves this run.
        """
        body = {"reason": reason, "expect_run_id": expect_run_id}
        answer = self._connection.send("POST", "aliases", name, "rollback", json=body)
        return Alias.model_validate(answer.json())

    def get(self, name: str) -> Alias:
        """The alias with its run, its age, its schedule, and its latest refresh and check."""
        return Alias.model_validate(self._connection.get("aliases", name))

    def all(self) -> Iterator[Alias]:
        """Every alias that the key reaches, newest first."""
        return map(Alias.model_validate, self._connection.pages("aliases"))

    def history(self, name: str) -> Iterator[AliasChange]:
        """The alias's promotions and rollbacks, newest first."""
        return map(AliasChange.model_validate, self._connection.pages("aliases", name, "history"))

    def unavailable(self, name: str) -> list[str]:
        """The items that the alias never recommends."""
        return list(self._connection.get("aliases", name, "unavailable")["item_ids"])

    def set_unavailable(self, name: str, item_ids: Iterable[Id]) -> None:
        """Replace the items that the alias never recommends."""
        body = {"item_ids": as_ids(item_ids)}
        self._connection.send("PUT", "aliases", name, "unavailable", json=body)

    def change_unavailable(
        self, name: str, *, add: Id | Iterable[Id] = (), remove: Id | Iterable[Id] = ()
    ) -> None:
        """Add items to those that the alias never recommends, and take others off."""
        body = {"add": as_ids(add), "remove": as_ids(remove)}
        self._connection.send("PATCH", "aliases", name, "unavailable", json=body)

    def delete(self, name: str) -> None:
        """Stop serving under this name. The alias's runs stay."""
        self._connection.send("DELETE", "aliases", name)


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
