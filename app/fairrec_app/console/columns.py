"""Which column of a file is which, and the other options for reading it.

A file's fields start with its part: `users.sheet`, or `users.2.role` for its third column.
"""

import json
from dataclasses import dataclass, field
from itertools import count, takewhile
from typing import Literal

from fastapi import Request, Response

from fairrec.reading.files.layout import SPELLINGS
from fairrec_app.console.api import CurrentApi, Json
from fairrec_app.console.fields import FILE_OPTIONS, BadField, Values, read_all, write_all
from fairrec_app.console.guard import console_router
from fairrec_app.console.messages import reword
from fairrec_app.console.pages import add_to_templates, render
from fairrec_app.console.posted import Upload
from fairrec_app.problems import Problem
from fairrec_app.routing import IdFilter
from fairrec_app.settings import settings

router = console_router()

Part = Literal["interactions", "users", "items", "scores"]
LEFT_OUT, OTHER = "-", "+"
_ROLES = {"user_id": "User id", "item_id": "Item id", "allow_inference": "Consent"}
_OTHER_ROLES = {
    "interactions": "User attribute:",
    "users": "Attribute:",
    "items": "Number:",
    "scores": "Named:",
}


@dataclass
class Column:
    heading: str
    """Empty in a file with no header."""
    chosen: str
    """The name that it is read under, or `LEFT_OUT`."""
    usual: str = ""
    """What the reader would choose if it were not told, where that is known."""
    is_personal: bool = False
    cells: list[str] = field(default_factory=list)


@add_to_templates
def roles_of(part: Part) -> dict[str, str]:
    known = {
        role: _ROLES.get(role, role.replace("_", " ").capitalize()) for role in SPELLINGS[part]
    }
    return {LEFT_OUT: "Left out"} | known | {OTHER: _OTHER_ROLES[part]}


@add_to_templates
def typed_columns(values: Values, part: Part) -> list[Column]:
    starts = takewhile(lambda start: f"{start}role" in values, (f"{part}.{n}." for n in count()))
    columns = []
    for start in starts:
        role, name = values[f"{start}role"], values.get(f"{start}name", "").strip()
        heading, usual = values.get(f"{start}heading", ""), values.get(f"{start}usual", "")
        columns.append(Column(heading, name if role == OTHER else role, usual))
    return columns


def read_file_options(values: Values, part: Part) -> Json:
    options, columns = (
        read_all(values, *FILE_OPTIONS, prefix=f"{part}."),
        typed_columns(values, part),
    )
    for place, column in enumerate(columns):
        if not column.chosen:
            raise BadField(f"{part}.column_{place + 1}", "type a name for it, or leave it out.")

    def name(column: Column) -> str | None:
        return None if column.chosen == LEFT_OUT else column.chosen

    if any(column.heading for column in columns):
        # The reader learns from a column's own name, such as `clicked`, so that stays if it can.
        changed = [column for column in columns if column.chosen != column.usual]
        return options | {"rename": {column.heading: name(column) for column in changed}}
    return options | ({"columns": list(map(name, columns))} if any(map(name, columns)) else {})


def write_file_options(options: Json, part: str) -> Values:
    """The fields for the options that a file was read with."""
    values = write_all({name: options.get(name) for name in FILE_OPTIONS}, f"{part}.")
    named = [("", name) for name in options.get("columns") or ()]
    for place, (heading, name) in enumerate(named or options.get("rename", {}).items()):
        values[f"{part}.{place}.role"] = OTHER if name else LEFT_OUT
        values |= {f"{part}.{place}.heading": heading, f"{part}.{place}.name": name or ""}
    return values


@router.post("/preview/{part}", max_body_size=int(settings().max_upload_size))
async def preview(
    request: Request, api: CurrentApi, form: Upload, part: Part, previous: IdFilter = None
) -> Response:
    """The piece of a form that shows a file's first rows. Choices that were made are kept."""
    try:
        options = json.dumps(read_all(form.values, *FILE_OPTIONS, prefix=f"{part}."))
        files = form.files
        found = await api.call(
            "POST", "/datasets/previews", data={"part": part, "options": options}, files=files
        )
    except Problem as problem:
        columns, fault = typed_columns(form.values, part), reword(problem, form.values).text
        return await render(request, "preview.html", part=part, columns=columns, fault=fault)
    columns = [_column(each) for each in found["columns"]]
    if previous:
        _follow_earlier_file(columns, (await api.get(f"/datasets/{previous}"))["profile"], part)
    _keep_choices(columns, typed_columns(form.values, part))
    return await render(request, "preview.html", part=part, columns=columns, fault=None)


def _column(found: Json) -> Column:
    chosen = LEFT_OUT if found["personal"] else found["role"] or LEFT_OUT
    usual = "" if found["personal"] else chosen
    return Column(found["name"] or "", chosen, usual, found["personal"], found["values"])


def _follow_earlier_file(columns: list[Column], profile: Json | None, part: Part) -> None:
    """An append is read as the file before it was."""
    if earlier := profile and profile["files"].get(part):
        names = dict.fromkeys(earlier["ignored_columns"], LEFT_OUT)
        names |= {heading: name for name, heading in earlier["columns"].items()}
        for number, column in enumerate(columns, 1):
            if name := names.get(column.heading or f"column {number}"):
                column.chosen = column.usual = name


def _keep_choices(columns: list[Column], typed: list[Column]) -> None:
    chosen = {
        column.heading or place: column.chosen
        for place, column in enumerate(typed)
        if column.chosen != column.usual
    }
    for place, column in enumerate(columns):
        column.chosen = chosen.get(column.heading or place, column.chosen)
