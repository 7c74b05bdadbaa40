"""Refusing JSON that has a great many faults, without describing each of them."""

from itertools import islice
from typing import Any

from pydantic import TypeAdapter, ValidationError

from fairrec_app.problems import Problem, describe_invalid

FEW_FAULTS = 100
MOST_DESCRIBED = 2000
SAMPLE_ENTRIES, SAMPLE_DEPTH = 200, 6


def refuse_many_faults(adapter: TypeAdapter[Any], value: Any, place: tuple[str, ...]) -> None:
    """Raise if the value has more than a few faults, and leave those to the usual validation.

    Describing a fault costs far more than finding it, and pydantic describes all or none. A
    sample of the value is tried first, so that the first of a million can still be named.
    """
    for candidate in (_sample(value, SAMPLE_DEPTH), value):
        try:
            adapter.validate_python(candidate)
        except ValidationError as error:
            if error.error_count() > MOST_DESCRIBED:
                detail = (
                    f"Over {MOST_DESCRIBED:,} values are wrong. Send only a few of them to see "
                    "what is wrong with each."
                )
                raise Problem(422, "invalid_request", detail) from None
            if error.error_count() > FEW_FAULTS:
                # The sample may lack a field that the value has.
                faults = [fault for fault in error.errors() if fault["type"] != "missing"]
                raise describe_invalid(faults or error.errors(), place) from None


def _sample(value: Any, depth: int) -> Any:
    if depth and isinstance(value, list):
        return [_sample(entry, depth - 1) for entry in value[:SAMPLE_ENTRIES]]
    if depth and isinstance(value, dict):
        entries = islice(value.items(), SAMPLE_ENTRIES)
        return {name: _sample(entry, depth - 1) for name, entry in entries}
    return value
