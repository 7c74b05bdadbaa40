"""Aliases. A change takes effect at once, without a job."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from fairrec.client.connection import Connection
from fairrec.client.inputs import Id, as_ids
from fairrec.client.models import Alias, AliasChange, Use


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
