"""`fairrec events`."""

import csv
import io
import json
import sys
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import typer

from fairrec.errors import FairrecError
from fairrec_app.cli.commands import command
from fairrec_app.cli.options import DatasetId, given
from fairrec_app.cli.session import Connected, Session
from fairrec_app.cli.terminal import note, print_fields, print_table, say
lazy from fairrec.client.events import Posted

events = typer.Typer(
    name="events",
    help="Post events, items and users' answers as they happen.",
    no_args_is_help=True,
)

SHOWN_REJECTIONS = 20
RecordsFile = Annotated[
    Path,
    typer.Argument(
        metavar="FILE",
        exists=True,
        dir_okay=False,
        allow_dash=True,
        help="JSON Lines, or CSV with a header, in UTF-8. A dash reads the standard input.",
    ),
]


@command(events)
def post(dataset_id: DatasetId, file: RecordsFile, session: Connected) -> None:
    """Post events: user_id, item_id, and optionally event, rating, timestamp and event_id."""
    _report(session, session.client.events.post(dataset_id, _read(file)))


@command(events)
def items(dataset_id: DatasetId, file: RecordsFile, session: Connected) -> None:
    """Add or change items: item_id, and the fields that change."""
    _report(session, session.client.events.post_items(dataset_id, _read(file)))


@command(events)
def user(
    dataset_id: DatasetId,
    user_id: Annotated[str, typer.Argument(metavar="USER_ID")],
    session: Connected,
    allow_inference: Annotated[
        bool | None,
        typer.Option(
            "--allow-inference/--refuse-inference",
            help="Whether undisclosed attributes may be estimated. A refusal holds at once.",
        ),
    ] = None,
    answer: Annotated[
        list[str] | None,
        typer.Option(metavar="ATTRIBUTE=VALUE", help="A new answer. No value takes one back."),
    ] = None,
) -> None:
    """Change one user's consent or answers."""
    if any("=" not in each for each in answer or ()):
        raise typer.BadParameter("Write it as in gender=F.", param_hint="--answer")
    record: dict[str, Any] = dict(each.split("=", 1) for each in answer or ())
    record |= given(user_id=user_id, allow_inference=allow_inference)
    _report(session, session.client.events.post_users(dataset_id, [record]))


@command(events)
def waiting(dataset_id: DatasetId, session: Connected) -> None:
    """Count the posted records that wait for the dataset's next version."""
    session.show(session.client.events.waiting(dataset_id), lambda found: print_fields(dict(found)))


def _read(file: Path) -> list[dict[str, Any]]:
    """Whole, so that a fault in the file is found before any of it is posted."""
    content = sys.stdin.buffer.read() if str(file) == "-" else file.read_bytes()
    try:
        with io.StringIO(content.decode("utf-8-sig"), newline="") as lines:
            first = next((line for line in lines if line.strip()), "")
            read = _json_lines if first.lstrip().startswith(("{", "[")) else _csv_rows
            records = list(read(first, lines))
    except (ValueError, csv.Error) as error:
        detail = f"{file} is neither JSON Lines nor CSV in UTF-8: {error}. Nothing was posted."
        raise FairrecError("unreadable_file", detail) from None
    if not records:
        raise FairrecError("empty_file", f"{file} has no records.")
    return records


def _json_lines(first: str, lines: Iterator[str]) -> Iterator[dict[str, Any]]:
    for number, line in enumerate(filter(str.strip, chain([first], lines)), 1):
        try:
            record = json.loads(line)
        except ValueError:
            record = None
        if not isinstance(record, dict):
            raise ValueError(f"record {number} is not one JSON object on one line")
        yield record


def _csv_rows(first: str, lines: Iterator[str]) -> Iterator[dict[str, Any]]:
    rows = csv.reader(chain([first], lines), delimiter=max(",;\t", key=first.count), strict=True)
    names = [name.strip().lower() for name in next(rows, ())]
    if len(set(names)) < len(names):
        raise ValueError("two columns have the same name")
    for number, cells in enumerate(filter(any, rows), 1):
        if len(cells) != len(names):
            raise ValueError(f"record {number} has {len(cells)} cells, and the header {len(names)}")
        yield dict(zip(names, cells, strict=True))


def _report(session: Session, posted: Posted) -> None:
    session.show(posted, _print_posted)
    if posted.rejected:
        detail = (
            f"{len(posted.rejected):,} record(s) were rejected. The others, if any, were taken."
        )
        raise FairrecError("records_rejected", detail)


def _print_posted(posted: Posted) -> None:
    say(
        f"Accepted {posted.accepted:,}, duplicates {posted.duplicates:,}, erased {posted.erased:,}."
    )
    if ahead := posted.future_timestamps:
        note(f"{ahead:,} event(s) were dated in the future, and got the present time instead.")
    for name, reason in posted.ignored_fields.items():
        note(f"The field {name} was ignored: it {reason}.")
    if shown := posted.rejected[:SHOWN_REJECTIONS]:
        print_table(["Record", "Fault"], ([each.index + 1, each.detail] for each in shown))
