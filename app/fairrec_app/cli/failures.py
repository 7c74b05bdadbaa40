"""How a command ends when it cannot do its work."""

import re

from pydantic import ValidationError
from pydantic_core import PydanticSerializationError

from fairrec.errors import FairrecError
from fairrec_app.cli.terminal import ExitCode, note
lazy from fairrec.client import ApiError, JobFailed, Unreachable

# The API's messages name its fields; on the command line these are options.
_FIELD = re.compile(
    r"`(accuracy_budget|assume_consent|attribute|bins|criterion|method|objective|positive_above"
    r"|reason|tolerance)(?::( \w+))?`"
)
_READING_OPTION = re.compile(r"^`(interactions|users|items|scores)`.* option `(\w+)`", re.MULTILINE)
_EXAMPLE_VALUES = {"columns": "='[\"user_id\", ...]'", "rename": ".OLD_NAME=NEW_NAME"}
_HINTS = {
    "consent_required": "Add --assume-consent or --no-assume-consent.",
    "unauthorized": "The command line takes its key from FAIRREC_KEY.",
}


def report_failure(error: Exception) -> ExitCode:
    """Print one error for people. A fault in fairrec itself is raised again, with its trace."""
    match error:
        case FairrecError():
            detail = error.detail
        case ValidationError():
            detail = " ".join(
                (f"`{'.'.join(map(str, each['loc']))}`: " if each["loc"] else "")
                + each["msg"].removeprefix("Value error, ")
                + "."
                for each in error.errors()
            )
        case OSError(filename=str(name)):
            detail = f"{name}: {error.strerror}."
        case UnicodeDecodeError():
            detail = "A file of ids is not UTF-8 text. Save it as UTF-8."
        case PydanticSerializationError() | UnicodeEncodeError():
            detail = "An argument is not text in this terminal's encoding. Use a UTF-8 locale."
        case _:
            raise error
    detail = _FIELD.sub(lambda field: f"`--{field[1].replace('_', '-')}{field[2] or ''}`", detail)
    for line in detail.split("\n"):
        note(f"Error: {line}", "red")
    if isinstance(error, FairrecError) and error.code in _HINTS:
        note(_HINTS[error.code])
    for part, option in dict.fromkeys(_READING_OPTION.findall(detail)):
        note(f"On the command line: {_reading_option(part, option)}")
    match error:
        case JobFailed():
            return ExitCode.FAILED
        case ApiError(status=401 | 403) | FairrecError(code="no_key"):
            return ExitCode.DENIED
        case Unreachable() | FairrecError(code="service_failed" | "no_service"):
            return ExitCode.UNREACHABLE
        case ApiError() if error.status >= 500 or error.status == 429:
            return ExitCode.UNREACHABLE
    return ExitCode.REFUSED


def _reading_option(part: str, option: str) -> str:
    if (part, option) == ("users", "columns"):
        return "--user-columns user_id,gender,..."
    name = option if part == "scores" or option == "attributes" else f"{part}.{option}"
    return f"--read {name}{_EXAMPLE_VALUES.get(option, '=VALUE')}"
