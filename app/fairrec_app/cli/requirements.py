"""The text of `--require`, as a requirement."""

import csv
from typing import Any

import typer
from pydantic import ValidationError

from fairrec.spec import Requirement

LISTS = ("attribute", "bins", "categories", "merge")
"""Settings that take one more value each time that they are named."""


def parse_requirement(text: str) -> dict[str, Any]:
    """From `attribute=age,bins=30,bins=50,merge.older=30-50`. The pairs are one line of CSV."""
    settings: dict[str, Any] = {}
    for pair in next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True), []):
        name, equals, value = (part.strip() for part in pair.partition("="))
        if not (name and equals):
            raise _refusal(
                f"{pair!r} is not NAME=VALUE. For a list, repeat the name, as in bins=30,bins=50. "
                "Put a pair that holds a comma in double quotes."
            )
        _put(settings, name, value)
    if len(settings.get("attribute", [])) == 1:
        (settings["attribute"],) = settings["attribute"]
    try:
        return Requirement.model_validate(settings).model_dump(exclude_none=True)
    except ValidationError as error:
        fault = error.errors()[0]
        where = f"{fault['loc'][0]}: " if fault["loc"] else ""
        cause = fault["msg"].removeprefix("Value error, ")
        if fault["type"] == "extra_forbidden":
            cause = f"no such setting. There are {', '.join(Requirement.model_fields)}"
        raise _refusal(f"In {text!r}, {where}{cause}.") from None


def _put(settings: dict[str, Any], name: str, value: str) -> None:
    setting, _, key = name.partition(".")
    place = settings.setdefault(setting, {}) if key else settings
    key = key or setting
    if not isinstance(place, dict) or isinstance(place.get(key), str | dict):
        raise _refusal(f"{name} has a value already. Give --require once for each requirement.")
    place[key] = [*place.get(key, []), value] if setting in LISTS else value


def _refusal(cause: str) -> typer.BadParameter:
    return typer.BadParameter(cause, param_hint="--require")
