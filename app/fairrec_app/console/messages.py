"""The API's error messages in the words of the console's forms."""

import re
from dataclasses import dataclass, field

from fairrec_app.console.fields import FIELDS, BadField, Values, field_of
from fairrec_app.console.formats import as_percent
from fairrec_app.console.requirement_rows import row_prefixes
from fairrec_app.problems import Problem

FILE_PARTS = ("interactions", "users", "items", "scores")
_ALSO_COLUMNS = ("categories", "name", "user_id")

# Messages whose advice is about requests, which a person at a form does not write.
_BY_CODE = {
    "consent_required": "Some users neither disclosed their group nor said whether it may be "
    "inferred. Answer `assume_consent`",
    "alias_moved": "The alias was changed after this page was drawn, so nothing was done. Check "
    "what it serves now, and try again.",
    "in_use": "This cannot be deleted while it is in use. First delete what uses it:",
    "needed_for_rollback": "An alias would go back to this if it were rolled back. To give that "
    "up, tick the box and delete again. It is needed by:",
    "reason_required": "This promotion needs a `reason`, because no pass covers all that the "
    "alias would serve, or because the lists are less accurate than the most popular items.",
    "holds_changes": "This version holds the only copy of some posted events, items or answers. "
    "Delete the older versions first, or tick the box to give those changes up.",
    "outside_model": "This run corrects your own model, and has no lists of its own.",
    "monitor_required": "A refresh of your own model learns from the lists that it was sent. Turn "
    "the monitor on first, so that they are recorded.",
    "no_lists": "This run did not store its lists. Run it again to get them.",
    "not_monitored": "The monitor is off, so nothing has been recorded. Turn it on first.",
    "not_an_outside_model": "This model makes its own lists, and does not correct yours.",
}
_ABOVE = "above the file's first rows"
_PHRASES = {
    r"skip it with (the option )?`rename`": f"choose “Left out” for it {_ABOVE}",
    r"with the option `rename`, or `columns` for a file with no header": _ABOVE,
    r"Use the option `rename`": f"Say which column is which {_ABOVE}",
    r"(name the columns in|use) the option `(columns|rename)`( instead of `columns`)?": (
        f"say which column is which {_ABOVE}"
    ),
    r"With the option `rename`": _ABOVE.capitalize(),
    r"(with|in) (the option )?`(rename|columns)`(, as null)?": _ABOVE,
    r"To keep it, name it in the option `attributes`": "To keep it, choose it when you upload",
    r"(?m)^`(interactions|users|items)`(?=[,:])": r"The \1 file",
    r"(?m)^`scores`(?=[,:])": "The file",
    r", refresh_[0-9a-f]+,": "",
    r"The body is over the limit of ([\d,]+ bytes)\.": (
        r"The form holds more than the limit of \1. Pack large files with gzip, or use Parquet."
    ),
    r"rename it to null": "leave it out",
    r"[Ss]end (`interactions`, `users` or `items`)": "Choose at least one file",
    r"the option (?=`)": "",
    r"`?\?wait=60`? on it waits for its end\.": "Wait for its end.",
    r" with `(\?wait=60|PUT [^`]+)`": "",
    r"None of the (\w+(?: \w+)?) has the id '\w+'\.": (
        r"That is not among the \1. It was deleted, or your key does not reach it."
    ),
    r"`event_weights`, as in \{.*?\}": "`event_weights`",
    r"(?<=\. )`objective: ranking`": "A model of lists",
    r"`objective: ranking`": "a model of lists",
    r"`objective: rating`": "a model of scores",
}
# Pydantic's messages. The first that matches is used.
_FAULTS = {
    r"Field required|(String|List|Value) should have at least 1 .*": "this is needed",
    r"Input should be a valid integer.*": "must be a whole number",
    r"Input should be a (valid|finite) number.*": "must be a number",
    r"Input should be greater than or equal to (.*)": r"must be at least \1",
    r"Input should be less than or equal to (.*)": r"must be at most \1",
    r"Input should be greater than (.*)": r"must be above \1",
    r"Input should be less than (.*)": r"must be below \1",
    r"\w+ should have at most (\d+) characters": r"may have at most \1 characters",
    r"\w+ should have at most (\d+) items.*": r"may have at most \1 entries",
    r"String should match pattern.*": "has a character that is not allowed here",
    r"Input should be '.*": "must be one of the choices",
    r"(Input should be|Expected) .*|no such field": "cannot be read",
}
_FAULT = re.compile(r"`([^`]+)`: (.*?)\.(?: (?=`[^`]+`: )|$)", re.DOTALL)


@dataclass(frozen=True)
class Message:
    text: str
    fields: set[str] = field(default_factory=set)
    """The names of the fields that it is about."""


def reword(problem: Problem, values: Values) -> Message:
    """`values` is the refused form, whose rows of requirements the message may count."""
    prefixes = row_prefixes(values)
    if isinstance(problem, BadField):
        return Message(f"{_label(problem.name, prefixes)}: {problem.detail}", {problem.name})
    if problem.code == "invalid_request" and _FAULT.match(problem.detail):
        # A value that fits no type of a union has one fault for each type.
        faults: dict[str, str] = {}
        for place, cause in _FAULT.findall(problem.detail):
            name = _field_at(place, values, prefixes)
            if name not in faults or faults[name] == "cannot be read":
                faults[name] = _plain_fault(name, cause)
        lines = [f"{_label(name, prefixes)}: {cause}." for name, cause in faults.items()]
        return Message(_with_labels("\n".join(lines)), set(faults))
    text = _BY_CODE.get(problem.code, problem.detail)
    named = set(re.findall(r"`([\w.]+)[`:]", text)) & FIELDS.keys()
    return Message(in_form_words(text), named)


def in_form_words(detail: str) -> str:
    """Also for the error of a job that failed, which is put right in the form that started it."""
    for pattern, words in _PHRASES.items():
        detail = re.sub(pattern, words, detail)
    return _with_labels(detail)


def _with_labels(text: str) -> str:
    def labelled(match: re.Match[str]) -> str:
        name, _, value = match[1].partition(": ")
        found = FIELDS.get(name) or FIELDS.get(f"simulate.{name}")
        if not found or name in _ALSO_COLUMNS:
            return match[0]
        return (
            f"“{found.label}: {found.choices.get(value, value)}”" if value else f"“{found.label}”"
        )

    return re.sub(r"`([^`]+)`", labelled, text)


def _field_at(place: str, values: Values, prefixes: list[str]) -> str:
    """The field that a place in a request came from, as `r4.merge` for `requirements.1.merge`."""
    place = re.sub(r"^((spec|options|base|query|path)\.)+", "", place)
    prefix = ""
    if match := re.match(r"requirements\.(\d+)\.?", place):
        prefix, place = prefixes[min(int(match[1]), len(prefixes) - 1)], place[match.end() :]
    parts = place.split(".")
    if parts[0] == "bins":
        typed = [name for name in values if name.startswith(f"{prefix}bins.")]
        return next((name for name in typed if name.split(".")[-1] in parts), f"{prefix}bins")
    if parts[0] == "tolerance" and f"{prefix}points" in values:
        return f"{prefix}points"
    for start in ("scores", "schedule", "monitor"):
        if f"{start}.{parts[0]}" in values:
            return f"{start}.{parts[0]}"
    name = ".".join(parts[:2])
    return prefix + (name if field_of(name) else parts[0])


def _label(name: str, prefixes: list[str]) -> str:
    found, start = field_of(name), name.partition(".")[0]
    label = found.label if found else name.rpartition(".")[2].replace("_", " ").capitalize()
    if f"{start}." in prefixes:
        return f"Requirement {prefixes.index(f'{start}.') + 1}, {label}".removesuffix(", ")
    if start in FILE_PARTS and start != name:
        return f"{start.capitalize()} file, {label}"
    return label or "The settings"


def _plain_fault(name: str, cause: str) -> str:
    for pattern, words in _FAULTS.items():
        if match := re.fullmatch(pattern, cause, re.DOTALL):
            found, plain = field_of(name), match.expand(words)
            if found and found.format.is_percent:  # the API's limit is a share
                return re.sub(r"(?<= )[\d.]+$", lambda share: as_percent(share[0]), plain)
            return plain
    return cause
