"""Every form field: its label, its hint and its format, under the name that the API gives it.

Forms are drawn and read from this table, and error messages take their words from it.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, get_args

from fairrec.reading.options import TimeUnit
from fairrec.registry import MODELS
from fairrec_app.console import formats
from fairrec_app.console.formats import FLAG, LINES, NUMBER, NUMBERS, PERCENT, PERCENTS, Format
from fairrec_app.problems import Problem

type Values = dict[str, str]
"""A form's text by field. The values of ticked boxes that share a name are on separate lines."""


@dataclass(frozen=True)
class Field:
    label: str
    hint: str = ""
    format: Format = formats.TEXT
    default: str = ""
    """What an empty field means."""
    choices: Mapping[str, str] = field(default_factory=dict)


def _same(*words: str) -> dict[str, str]:
    return {word: word for word in words}


_METHODS = {
    "posterior": "posterior (recommended)",
    "drfo": "drfo (the paper's method)",
    "flrsa": "flrsa (baseline)",
    "cgl": "cgl (baseline)",
    "regk": "regk (baseline)",
    "oracle": "oracle (needs everyone's group)",
    "mf": "mf (no correction)",
}
_SUITS = "What suits the data"
_ONE_A_LINE = "Item ids, one on each line."

_REQUIREMENTS = {
    "attribute": Field("Attribute", "Whose groups should be treated alike."),
    "attribute_2": Field("Second attribute", "Compares the groups of both together."),
    "attribute_3": Field("Third attribute"),
    "attribute_4": Field("Fourth attribute"),
    "criterion": Field("What should be fair"),
    # Two fields for one setting, so that a number never changes its unit with the criterion.
    "points": Field(
        "Largest gap that passes, in percentage points",
        "Type 3 to allow 30% for one group and 27% for another.",
        PERCENT,
        "The default",
    ),
    "tolerance": Field(
        "Largest gap that passes, in the units compared",
        "In the units of the scores, of the item column or of NDCG.",
        NUMBER,
        "The default",
    ),
    "min_ratio": Field(
        "Least ratio that passes",
        "The lowest group's figure over the highest, as in 0.8.",
        NUMBER,
        "The default",
    ),
    "min_impact_ratio": Field(
        "Least ratio among the top scores",
        "Of the groups' shares of the top 10, 25 and 50% of all scores.",
        NUMBER,
        "The default",
    ),
    "top_share": Field("Percent of scores selected", "The highest are selected.", PERCENT, "50"),
    "threshold": Field("Or selected above the score", "", NUMBER),
    "column": Field("Item column", "A numeric column of the items file."),
    "categories": Field("Only these categories", "One on each line. Empty means all.", LINES),
    "bins": Field(
        "Bins",
        "Type 30 50 for three groups: under 30, from 30 to under 50, and 50 or more.",
        NUMBERS,
    ),
    "merge": Field(
        "Groups to compare as one",
        "One on each line, as in `not single: married | widowed`.",
        formats.MERGES,
    ),
    "population_shares": Field(
        "Known percent of all users",
        "One group on each line, as in `F: 30`.",
        formats.NAMED_PERCENTS,
    ),
}

_SETTINGS = {
    "method": Field("Method", "How the gap is narrowed.", choices=_METHODS),
    "accuracy_budget": Field(
        "Accuracy budget, in percent", "How much accuracy fairness may cost.", PERCENT, "2"
    ),
    "assume_consent": Field(
        "May groups be inferred for users who gave no answer on consent?",
        choices={
            "true": "Yes. It gives a fairer model and narrower intervals.",
            "false": "No. Treat them as having refused.",
        },
    ),
    "objective": Field(
        "What the model predicts",
        "Used where no requirement decides it.",
        default=_SUITS,
        choices={"ranking": "Lists", "rating": "Scores"},
    ),
    "weighting": Field("What counts once", "", default="Each row", choices={"user": "Each user"}),
    "positive_above": Field(
        "Liked above", "A rating above this counts as a like.", NUMBER, "The middle of the scale"
    ),
    "k": Field("Length of the lists", "", NUMBER, "10"),
    "event_weights": Field("Weights of events", format=NUMBER),
    "split.by": Field(
        "Rows held out",
        "The model is judged on them. By default, lists are judged on what followed a late date.",
        default=_SUITS,
        choices={
            "time": "The latest",
            "random": "At random",
            "stratified": "At random, within each label",
        },
    ),
    "split.at": Field(
        "Hold out from this date",
        "Such as 2025-03-01, or `auto`. Without one, “The latest” means each user's latest rows.",
    ),
    "window_days": Field("Learn from the last days only", "A number of days.", NUMBER, "All"),
    "repeats": Field(
        "List items that a user has had",
        default=_SUITS,
        choices={"true": "Yes, as for groceries", "false": "No, as for films"},
    ),
    "refit": Field(
        "Model served",
        default=_SUITS,
        choices={"true": "Trained again on all rows", "false": "The one that was tested"},
    ),
    "min_user_interactions": Field("Fewest rows a user needs", "", NUMBER, "1"),
    "min_item_interactions": Field("Fewest rows an item needs", "", NUMBER, "1"),
    "model.kind": Field("Kind of model", default=_SUITS, choices=_same(*MODELS)),
    "model.factors": Field("Factors", "", NUMBER, "The default"),
    "seed": Field("Seed", "", NUMBER, "0"),
    "simulate.known_ratio": Field(
        "Simulate: percent who disclose", "For studies. 30 hides the group of 70%.", PERCENT, "100"
    ),
    "simulate.refuse_ratio": Field("Simulate: percent of the rest who refuse", "", PERCENT, "0"),
    "grid.method": Field("Methods to compare", "", LINES, choices=_METHODS),
    "grid.known_ratio": Field(
        "Percent of users who disclose",
        "Such as 10 30 50. The others' groups are hidden from the method, and used to judge it.",
        PERCENTS,
        "100",
    ),
    "grid.refuse_ratio": Field("Percent of the rest who refuse", "Such as 0 50.", PERCENTS, "0"),
    "grid.accuracy_budget": Field("Accuracy budgets, in percent", "Such as 1 2 5.", PERCENTS, "2"),
    "grid.seed": Field("Repeats", "Each has its own seed.", formats.SEEDS, "1"),
}

_AS_THE_FILE = "As the file shows"
FILE_OPTIONS = {
    "separator": Field("Separator", "One character, `::` or `tab`.", formats.SEPARATOR, "Detected"),
    "encoding": Field("Encoding", "Such as `cp1252`.", default="UTF-8"),
    "sheet": Field("Sheet", "Of a workbook, or a table inside a zip."),
    "decimal": Field("Decimal mark", default=_AS_THE_FILE, choices={".": "Point", ",": "Comma"}),
    "date_order": Field(
        "Order in dates", default=_AS_THE_FILE, choices=_same("day first", "month first")
    ),
    "date_format": Field("Format of dates", "Such as `%d/%m/%Y %H:%M`."),
    "timestamp_unit": Field(
        "Unit of timestamps", default=_AS_THE_FILE, choices=_same(*get_args(TimeUnit))
    ),
    "empty_ratings": Field(
        "Rows with an empty rating", default="Skip a few", choices=_same("skip", "zero")
    ),
    "unrated": Field("Ratings that mean unrated", "Such as 0.", NUMBERS),
    "decimal_ids": Field("Ids written as 7.0", default="Ask me", choices=_same("keep", "trim")),
    "new_ids": Field("None of these ids has an interaction yet", "", FLAG),
}
DATASET_OPTIONS = {
    "attributes": Field("Keep only these attributes", "One on each line. Empty keeps all.", LINES),
    "missing_values": Field(
        "Values that mean undisclosed",
        "One on each line, besides `N/A`, `unknown` and the like.",
        LINES,
    ),
    "group_values": Field(
        "Values that are real groups", "One on each line, such as `NA` for Namibia.", LINES
    ),
}

_OTHERS = {
    "name": Field("Name"),
    "kept": Field("Other settings"),
    "user_id": Field("User id"),
    "reason": Field("Reason", "It is kept in the alias's history, with your key's name."),
    "serves": Field(
        "What it serves",
        "The alias refuses other requests.",
        Format(str.split, " ".join),
        choices={
            "lists scores": "Lists and scores",
            "lists": "Lists only",
            "scores": "Scores only",
        },
    ),
    "new_alias": Field("Name of the new alias", "Such as `production`. Use no spaces."),
    "confirmation": Field("The alias's name", "To be sure that it is this one."),
    "cron": Field(
        "When",
        "`@hourly`, `@daily`, `@weekly`, or minute, hour, day, month and weekday: `30 3 * * mon`.",
    ),
    "timezone": Field("Time zone", "Such as `Europe/Berlin`.", default="UTC"),
    "keep": Field("Refreshes to keep", "The runs of older ones are deleted.", NUMBER, "5"),
    "keep_days": Field("Days to keep what was served", "The checks' figures stay.", NUMBER, "30"),
    "max_per_hour": Field("Most lists to record in an hour", "More are sampled.", NUMBER, "100000"),
    "false_alarm_rate": Field(
        "Chance of a false alarm, in percent", "That a check fails a fair model.", PERCENT, "0.1"
    ),
    "add": Field("Stop listing", _ONE_A_LINE, LINES),
    "remove": Field("List again", _ONE_A_LINE, LINES),
    "format": Field("File format", choices={"csv": "CSV", "parquet": "Parquet"}),
    "exclude_seen": Field(
        "Items that a user has seen",
        default="As the run decided",
        choices={"true": "Left out", "false": "May be listed"},
    ),
    "candidates": Field("Only these items", _ONE_A_LINE, LINES),
    "exclude": Field("Never these items", _ONE_A_LINE, LINES),
    "user_ids": Field("User ids", "One on each line, exactly as in your files.", LINES),
    "dataset_id": Field("Dataset"),
    "withdrawn": Field("Only these attributes", "One on each line. Empty withdraws all.", LINES),
    "understood": Field("I know that this cannot be undone", "", FLAG),
    "what": Field(
        "What to erase",
        choices={
            "user": "Everything about these users",
            "attribute": "Only what they disclosed",
            "consent": "Only their consent to inference",
        },
    ),
    "scope": Field(
        "Scope",
        choices={
            "score": "score: asks aliases for lists and scores",
            "events": "events: posts events and items",
            "review": "review: reads verdicts and reports",
            "train": "train: also works with data, runs and aliases",
            "admin": "admin: does everything",
        },
    ),
    "datasets": Field("Datasets it reaches", "", LINES),
}

FIELDS = _REQUIREMENTS | _SETTINGS | FILE_OPTIONS | DATASET_OPTIONS | _OTHERS
_PREFIX = re.compile(r"(r\d+|interactions|users|items|scores|schedule|monitor)\.")
_FAMILIES = {"bins": "Bins for {}", "event_weights": "Weight of {}"}
"""Settings that have a field for each of their keys, such as `bins.age`."""


def field_of(name: str) -> Field | None:
    """A name may start with its row, its file or its form, as `r2.merge` or `users.sheet`."""
    name = _PREFIX.sub("", name, count=1) if _PREFIX.match(name) else name
    family, _, member = name.partition(".")
    if member and family in _FAMILIES:
        return replace(FIELDS[family], label=_FAMILIES[family].format(member))
    return FIELDS.get(name)


class BadField(Problem):
    """A field that the console itself cannot read. `cause` follows its label."""

    def __init__(self, name: str, cause: str) -> None:
        super().__init__(422, "invalid_request", cause)
        self.name = name


def read(values: Values, name: str) -> Any:
    """What the API takes for one field, or None if it is empty."""
    if not (text := values.get(name)):
        return None
    try:
        return (field_of(name) or Field(name)).format.read(text)
    except ValueError as error:
        raise BadField(name, str(error)) from None


def read_all(values: Values, *names: str, prefix: str = "") -> dict[str, Any]:
    """Those of the fields that are filled. A name such as `split.by` nests."""
    return nested({name: read(values, prefix + name) for name in names if prefix + name in values})


def write_all(settings: Mapping[str, Any], prefix: str = "") -> Values:
    """The reverse of `read_all`, for those of the settings that have a field."""
    return {
        prefix + name: found.format.write(value)
        for name, value in flat(settings).items()
        if (found := field_of(name))
    }


def nested(settings: Mapping[str, Any]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for name, value in settings.items():
        section, _, inner = name.partition(".")
        (tree.setdefault(section, {}) if inner else tree)[inner or name] = value
    return tree


def flat(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The reverse of `nested`, less what is null. A mapping that one field holds stays whole."""
    found: dict[str, Any] = {}
    for name, value in settings.items():
        if isinstance(value, dict) and (name in _FAMILIES or name not in FIELDS):
            found |= {f"{name}.{inner}": each for inner, each in value.items()}
        else:
            found[name] = value
    return {name: value for name, value in found.items() if value is not None}
