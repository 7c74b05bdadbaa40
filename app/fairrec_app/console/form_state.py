"""What the forms of one page show: the page's own values, or what was typed into a refused one."""

from collections.abc import Iterable
from dataclasses import dataclass

from fairrec_app.console.fields import Values
from fairrec_app.console.messages import reword
from fairrec_app.problems import Problem


@dataclass(frozen=True)
class Refusal:
    problem: Problem
    action: str | None
    """The path that a form was posted to."""
    values: Values | None
    """What the form held, if it was read."""


class FormState:
    """Templates call `begin` at the start of each form, and then ask about its fields."""

    def __init__(self, values: Values, refusal: Refusal | None) -> None:
        self._own_values, self.refusal = values, refusal
        self.message = refusal and reword(refusal.problem, refusal.values or {})
        self.values = values
        self.number = 0
        """Of the current form, to keep its fields' ids apart from the other forms'."""
        self.is_refused = False
        self.message_has_a_form = False

    def begin(self, action: str) -> str:
        self.number += 1
        self.is_refused = self.was_refused(action)
        self.message_has_a_form |= self.is_refused
        typed = self.refusal.values if self.refusal and self.is_refused else None
        self.values = self._own_values if typed is None else typed
        return ""

    def was_refused(self, action: str) -> bool:
        return bool(self.refusal and self.refusal.action == action.partition("?")[0])

    def is_invalid(self, name: str) -> bool:
        return bool(self.is_refused and self.message and name in self.message.fields)

    def is_ticked(self, name: str, value: str) -> bool:
        return value in self.values.get(name, "").split("\n")

    def has_any(self, starts: Iterable[str], prefix: str) -> bool:
        """Whether a closed section with these fields would hide a value or a fault."""
        faulty = self.message.fields if self.is_refused and self.message else ()
        starts = tuple(prefix + start for start in starts)
        return any(name.startswith(starts) for name in (*self.values, *faulty))
