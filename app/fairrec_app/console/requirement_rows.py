"""A form's rows of requirements. The first has plain names, the others a prefix such as `r2.`."""

import re
from collections.abc import Sequence

from fairrec.registry import CRITERIA, criterion_class
from fairrec.spec import MAX_REQUIREMENTS, Requirement
from fairrec_app.console.api import Json
from fairrec_app.console.fields import FIELDS, BadField, Values, read, read_all, write_all

_ATTRIBUTES = ("attribute", "attribute_2", "attribute_3", "attribute_4")
_PLAIN = sorted(set(Requirement.model_fields) - {"attribute", "bins"})
_NAMES = "|".join([*_ATTRIBUTES, *_PLAIN, "points"])
_FIELD = re.compile(rf"(r[1-9]\d{{0,3}}\.|)({_NAMES}|bins\..+)", re.DOTALL)


def row_prefixes(values: Values) -> list[str]:
    """Those of the rows in which something was typed, and always the first."""
    typed = (match[1] for name in values if (match := _FIELD.fullmatch(name)))
    return list(dict.fromkeys(["", *typed]))[: 2 * MAX_REQUIREMENTS]


def fields_for(criterion: str) -> list[str]:
    """The fields that apply to a criterion, of those that do not apply to all."""
    return [_gap_field(criterion), *criterion_class(criterion).options]


def usual_limits(criterion: str) -> dict[str, str]:
    """By field, the limit that a requirement has if it states none, as it would be typed."""
    usual = criterion_class(criterion).default_bound
    if "min_ratio" in usual:
        return {"min_ratio": f"{usual['min_ratio']:g}, if no gap is typed"}
    name = _gap_field(criterion)
    return {name: FIELDS[name].format.write(usual["tolerance"])} if usual else {}


def _gap_field(criterion: str) -> str:
    return "points" if criterion_class(criterion).is_share else "tolerance"


def read_requirements(values: Values) -> Json:
    """One requirement goes into the settings' own fields, and several into `requirements`."""
    prefixes = row_prefixes(values)
    for prefix in prefixes if prefixes[1:] else ():
        if f"{prefix}attribute" not in values:
            raise BadField(f"{prefix}attribute", "choose one, or remove the requirement.")
    requirements = [_read_row(values, prefix) for prefix in prefixes]
    return {"requirements": requirements} if requirements[1:] else requirements[0]


def _read_row(values: Values, prefix: str) -> Json:
    requirement = read_all(values, *_PLAIN, prefix=prefix)
    if columns := [values[prefix + name] for name in _ATTRIBUTES if prefix + name in values]:
        requirement["attribute"] = columns if columns[1:] else columns[0]
    for name in values:
        if (column := name.removeprefix(f"{prefix}bins.")) == name:
            continue
        if column not in columns:
            raise BadField(name, f"choose {column} as an attribute, or clear its bins.")
        requirement.setdefault("bins", {})[column] = read(values, name)
    for name in ("points", "tolerance"):
        if prefix + name not in values:
            continue
        if requirement.get("criterion") not in CRITERIA:
            raise BadField(f"{prefix}criterion", "choose one, as the largest gap depends on it.")
        if name != _gap_field(requirement["criterion"]):
            title = criterion_class(requirement["criterion"]).title.lower()
            raise BadField(prefix + name, f"a gap in {title} has another unit. Clear this field.")
        requirement["tolerance"] = read(values, prefix + name)
    return requirement


def write_requirements(requirements: Sequence[Requirement]) -> Values:
    values: Values = {}
    for number, requirement in enumerate(requirements, 1):
        row: Json = dict(zip(_ATTRIBUTES, requirement.columns, strict=False))
        row |= {"bins": requirement.cuts} | requirement.model_dump(include=set(_PLAIN))
        if requirement.criterion:
            row[_gap_field(requirement.criterion)] = row.pop("tolerance")
        values |= write_all(row, f"r{number}." if number > 1 else "")
    return values
