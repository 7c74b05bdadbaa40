"""How a setting is typed into a form, and how it is written back into one.

A format only changes the shape of what was typed. The API judges the values.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal


@dataclass(frozen=True)
class Format:
    read: Callable[[str], Any]
    """Raises a `ValueError` whose message follows the field's label."""
    write: Callable[[Any], str]
    control: Literal["text", "number", "lines", "flag"] = "text"
    is_percent: bool = False


def _plain(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _share(percent: str) -> float:
    try:
        share = Decimal(percent.strip().removesuffix("%")) / 100
        if 0 <= share <= 1:
            return float(share)
    except ArithmeticError:
        pass
    raise ValueError(f"must be a number between 0 and 100, and is {percent.strip()!r}.")


def as_percent(share: float | str) -> str:
    """Exact, so that 0.07 is 7 and not 7.000000000000001."""
    return f"{(100 * Decimal(str(share))).normalize():f}"


def lines_of(text: str) -> list[str]:
    return [line.strip() for line in text.split("\n") if line.strip()]


def _several(each: Format) -> Format:
    """Numbers on one line."""

    def read(text: str) -> list[Any]:
        if re.search(r"\d,\d", text):
            raise ValueError(
                f"{text!r} can be read in two ways. Put spaces between numbers, as in 30 50, "
                "and write decimals as 2.5."
            )
        return [each.read(word) for word in re.findall(r"[^\s,;]+", text)]

    def write(values: list[Any]) -> str:
        return " ".join(map(each.write, values))

    return Format(read, write, is_percent=each.is_percent)


def _named(each: Format, pattern: str, example: str) -> Format:
    """Lines that each have a name, a colon and a value."""

    def read(text: str) -> dict[str, Any]:
        found = {}
        for line in lines_of(text):
            if not (match := re.fullmatch(pattern, line)):
                raise ValueError(f"write the line {line!r} like this: {example!r}.")
            if (name := match[1].strip()) in found:
                raise ValueError(f"two lines start with {name!r}. Keep one.")
            found[name] = each.read(match[2])
        return found

    def write(values: dict[str, Any]) -> str:
        return "\n".join(f"{name}: {each.write(value)}" for name, value in values.items())

    return Format(read, write, "lines", each.is_percent)


def _seeds(text: str) -> list[int]:
    if not re.fullmatch(r"\d{1,3}", text.strip()) or not int(text):
        raise ValueError("must be a whole number from 1 to 999.")
    return list(range(int(text)))


TEXT = Format(str.strip, _plain)
NUMBER = Format(str.strip, _plain, "number")
PERCENT = Format(_share, as_percent, "number", is_percent=True)
FLAG = Format(str.strip, _plain, "flag")
LINES = Format(lines_of, lambda values: "\n".join(map(_plain, values)), "lines")
NUMBERS = _several(NUMBER)
PERCENTS = _several(PERCENT)
SEEDS = Format(_seeds, lambda seeds: str(len(seeds)), "number")
SEPARATOR = Format(lambda text: "\t" if text == "tab" else text, lambda s: s.replace("\t", "tab"))
_ALTERNATIVES = Format(lambda text: [each.strip() for each in text.split("|")], " | ".join)
MERGES = _named(_ALTERNATIVES, r"(.+?):(.+)", "not single: married | widowed")
NAMED_PERCENTS = _named(PERCENT, r"(.+):(.+)", "F: 30")
