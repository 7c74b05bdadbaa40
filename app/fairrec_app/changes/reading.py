"""Posted records into stored rows, by the code that reads the cells of files.

A file with a fault is refused whole. Here a fault rejects only its own record.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from time import time
from typing import Any

import numpy as np
import pyarrow as pa

from fairrec.data.dataset import ITEM_DATES
from fairrec.data.kinds import MAX_KINDS
from fairrec.errors import FairrecError
from fairrec.reading.catalogue import read_items
from fairrec.reading.cells.answers import CONSENT, REFUSAL, read_answers
from fairrec.reading.cells.ids import with_ids
from fairrec.reading.cells.kinds import read_kinds
from fairrec.reading.cells.numbers import finish_numbers, start_numbers
from fairrec.reading.cells.text import as_text
from fairrec.reading.cells.timestamps import finish_timestamps, start_timestamps
from fairrec.reading.files.layout import Layout, named_layout
from fairrec.reading.files.upload import LINE, Upload, quote
from fairrec.reading.options import MAX_ID_LENGTH, FileOptions, Limits
from fairrec.types import Ints, Mask
from fairrec_app.changes.batch import Batch, Destination
from fairrec_app.store.events import EVENT_SCHEMA, ChangeRows, Subject

EVENT_FIELDS = frozenset([*EVENT_SCHEMA.names, "event_id"])
DAY = 86_400_000
MAX_FIELDS = 100
MAX_TEXT = 100_000
MAX_FIELD_SETS = 1000
"""Different sets of fields in one batch. Each is read as a file of its own."""
MAX_BISECTIONS = 125
"""In one batch, so that faults which a reader cannot place do not stall it for long."""

_EVERY_ROW_COUNTS = Layout({LINE: 0}, 1, None, 0)
"""No row is empty in this layout, so one without ids is a fault and is not skipped."""
_LIMITS, _NO_OPTIONS, _JSON_NUMBERS = Limits(), FileOptions(), FileOptions(decimal=".")
_is_plain_id = re.compile(rf"[!-\-/-~]{{1,{MAX_ID_LENGTH}}}", re.ASCII).fullmatch
"""Without spaces or points, there is nothing that the reader of ids would change or refuse."""

Cells = dict[str, str | None]
Records = dict[int, Cells]
"""By their place in the request."""


class _BatchUpload(Upload):
    """Sends each fault to its record. A line is a place in the request."""

    def __init__(self, batch: Batch, options: FileOptions = _NO_OPTIONS) -> None:
        part = "interactions" if batch.subject == "events" else batch.subject
        super().__init__(part, options, _LIMITS, getattr(batch.destination.conventions, part))
        self.batch, self.latest, self.report.format = batch, int(1000 * time()), "jsonl"

    def where(self, line: int | None = None, column: str | None = None) -> str:
        return f"`{column}`" if column else "This cannot be read"

    def line(self, number: int) -> str:
        return f"`{self.part}.{number}`"

    def fault(self, line: int, column: str | None, cause: str, code: str = "invalid_value") -> None:
        detail = f"{self.where(line, column)}: {cause}"
        if code == "ambiguous_value":  # Only the first of many such cells is ever named.
            raise FairrecError(code, detail)
        self.batch.reject(line, detail)

    def fault_cells(self, bad: Mask, cells: pa.Array, lines: Ints, column: str, cause: str) -> None:
        for row in np.flatnonzero(bad):
            cell = cells[row].as_py()
            self.fault(int(lines[row]), column, f"{quote(str(cell or ''))} {cause}")


def read_batch(subject: Subject, posted: Sequence[Any], destination: Destination) -> Batch:
    batch, records = Batch(subject, destination), {}
    usual_names = cache(partial(_usual_names, batch))
    for place, record in enumerate(posted):
        try:
            if type(record) is not dict or len(record) > MAX_FIELDS:
                raise ValueError(f"This is not a JSON object with at most {MAX_FIELDS} fields.")
            if subject == "events" and not record.keys() <= EVENT_FIELDS:
                record = {new: record[old] for old, new in usual_names(tuple(record)).items()}
            records[place] = _as_cells(record)
        except (ValueError, FairrecError) as error:
            batch.reject(place, str(error))
    if subject == "events":
        rows = _read_events(batch, records)
    else:
        rows = {}
        for group in _by_field_set(records):
            rows |= _bisecting(batch, _read_items if subject == "items" else _read_users, group)
    batch.rows = {place: rows[place] for place in sorted(rows) if place not in batch.rejected}
    return batch


def _by_field_set(records: Records) -> Iterable[Records]:
    """Grouped by their fields, and by which of their dates are counts."""
    groups: dict[object, Records] = defaultdict(dict)
    for place, cells in records.items():
        counts = (_is_number(cells.get(name) or "") for name in ITEM_DATES)
        groups[frozenset(cells), *counts][place] = cells
    if len(groups) > MAX_FIELD_SETS:
        detail = f"These records have over {MAX_FIELD_SETS:,} different sets of fields. Send fewer."
        raise FairrecError("limit_exceeded", detail)
    return groups.values()


def _usual_names(batch: Batch, fields: tuple[str, ...]) -> dict[str, str]:
    """An event's fields may be spelled as a file's columns may, such as `EVENT_TYPE`."""
    upload = _BatchUpload(batch)
    names = {fields[at]: name for name, at in _layout(upload, fields).positions.items()}
    if unknown := [given for given, name in names.items() if name not in EVENT_FIELDS]:
        raise ValueError(
            f"{quote(unknown[0][:80])} is not a field of an event. The fields are "
            f"{', '.join(sorted(EVENT_FIELDS))}."
        )
    batch.ignored_fields |= upload.report.ignored_columns
    return names


def _layout(upload: Upload, fields: Iterable[str]) -> Layout:
    return named_layout(upload, [name.encode(errors="replace").decode() for name in fields])


def _as_cells(record: dict[str, Any]) -> Cells:
    return {
        name: value
        if type(value) is str and value.isascii() and len(value) <= MAX_TEXT
        else _as_cell(name, value)
        for name, value in record.items()
    }


def _as_cell(name: str, value: Any) -> str | None:
    """The text that a file of JSON Lines would give."""
    kind, is_id = type(value), name.endswith("_id")
    if value is None or kind is int:
        return None if value is None else str(value)
    if kind is str:
        if len(value) > MAX_TEXT:
            raise ValueError(f"{quote(name[:80])} is longer than {MAX_TEXT:,} characters.")
        if value.encode(errors="replace").decode() != value:
            raise ValueError(f"{quote(name[:80])} holds half of a Unicode character.")
        return str(value)
    if kind is float and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    if is_id:
        raise ValueError(f"{quote(name[:80])} must be text or a whole number.")
    if kind is list and name not in EVENT_FIELDS and all(type(v) in (str, int) for v in value):
        return _as_cell(name, "|".join(map(str, value)))
    if kind in (list, dict) or (kind is bool and name in ("event", "timestamp")):
        raise ValueError(f"{quote(name[:80])} must be text or a number.")
    return json.dumps(value)


def _bisecting(
    batch: Batch, read: Callable[[Batch, Records], dict[int, Any]], records: Records
) -> dict[int, Any]:
    """Where `read` refuses all the records for the fault of some, find those by halving."""
    if not records:
        return {}
    try:
        return read(batch, records)
    except FairrecError as error:
        places = list(records)
        if len(places) == 1:
            batch.reject(places[0], error.detail)
            return {}
        batch.bisections += 1
        if batch.bisections > MAX_BISECTIONS:
            detail = f"Too many records are at fault, so none was stored. {error.detail}"
            raise FairrecError(error.code, detail) from None
    halves = places[: len(places) // 2], places[len(places) // 2 :]
    first, second = (_bisecting(batch, read, {p: records[p] for p in half}) for half in halves)
    return first | second


def _column(records: Records, name: str) -> pa.ChunkedArray:
    return pa.chunked_array([[cells.get(name) for cells in records.values()]], pa.string())


def _lines(records: Records) -> Ints:
    return np.fromiter(records, np.int64, len(records))


def _read_events(batch: Batch, records: Records) -> dict[int, ChangeRows]:
    def having(name: str) -> Records:
        return {place: cells for place, cells in records.items() if cells.get(name)}

    users = _bisecting(batch, partial(_read_ids, "user_id"), records)
    items = _bisecting(batch, partial(_read_ids, "item_id"), records)
    # JSON's own numbers have a point, whichever decimal mark the dataset's files have.
    plain, other = _split(having("rating"), "rating")
    ratings = _bisecting(batch, partial(_read_ratings, _JSON_NUMBERS), plain)
    ratings |= _bisecting(batch, partial(_read_ratings, _NO_OPTIONS), other)
    # A file holds either counts or dates, but a batch may gather the events of many senders.
    counts, dates = _split(having("timestamp"), "timestamp")
    times = _bisecting(batch, _read_times, counts) | _bisecting(batch, _read_times, dates)
    kinds = _bisecting(batch, _read_kinds, having("event"))
    for place, cells in having("event_id").items():
        batch.event_ids[place] = event_id = str(cells["event_id"])
        if len(event_id) > MAX_ID_LENGTH:
            batch.reject(place, f"`event_id` is longer than {MAX_ID_LENGTH} characters.")
    now = int(1000 * time())
    # One wrong clock would otherwise become the end of the data, from which windows are counted.
    latest = max(now, batch.destination.last_event) + DAY
    batch.retimed = {place for place, moment in times.items() if moment > latest}
    times |= dict.fromkeys(batch.retimed, now)
    return {
        place: [
            users[place],
            items[place],
            kinds.get(place),
            ratings.get(place),
            times.get(place, now),
        ]
        for place in records
        if place not in batch.rejected
    }


def _is_number(text: str) -> bool:
    return text.removeprefix("-").replace(".", "", 1).isdigit()


def _split(records: Records, name: str) -> tuple[Records, Records]:
    """Those with a plain number in this field, and the others."""
    plain = {place: cells for place, cells in records.items() if _is_number(cells[name] or "")}
    return plain, {place: cells for place, cells in records.items() if place not in plain}


def _read_ids(name: str, batch: Batch, records: Records) -> dict[int, str]:
    given = {place: cells.get(name) or "" for place, cells in records.items()}
    if all(map(_is_plain_id, given.values())):
        return given
    table = pa.table({name: _column(records, name), LINE: _lines(records)})
    ids = with_ids(_BatchUpload(batch), _EVERY_ROW_COUNTS, table, [name])[name].chunk(0)
    text = ids.dictionary.to_pylist()
    return dict(zip(records, map(text.__getitem__, ids.indices.to_pylist()), strict=True))


def _read_ratings(options: FileOptions, batch: Batch, records: Records) -> dict[int, float]:
    upload = _BatchUpload(batch, options)
    piece = start_numbers(upload, _column(records, "rating"), _lines(records), np.float32)
    ratings = finish_numbers(upload, "rating", [piece], np.float32)
    unrated = np.array(upload.earlier.unrated or [], np.float32)
    rated = ~(np.isnan(ratings) | np.isin(ratings, unrated))
    return dict(zip(_lines(records)[rated].tolist(), ratings[rated].tolist(), strict=True))


def _read_times(batch: Batch, records: Records) -> dict[int, int]:
    upload = _BatchUpload(batch)
    piece = start_timestamps(upload, _column(records, "timestamp"), _lines(records))
    return dict(zip(records, finish_timestamps(upload, [piece]).tolist(), strict=True))


def _read_kinds(batch: Batch, records: Records) -> dict[int, str]:
    """The same few spellings come in every batch, and reading them takes longer than the rest."""
    given, spelled = {p: cells["event"] for p, cells in records.items()}, batch.destination.kinds
    if all(map(spelled.__contains__, given.values())):
        return {place: spelled[text] for place, text in given.items()}
    upload = _BatchUpload(batch)
    upload.report.columns["event"] = "event"
    read = read_kinds(upload, _column(records, "event"), _lines(records))
    kinds = dict(zip(records, read.dictionary_decode().to_pylist(), strict=True))
    if len(spelled) < MAX_KINDS:
        spelled.update((given[p], kind) for p, kind in kinds.items() if p not in batch.rejected)
    return kinds


def _as_file(upload: _BatchUpload, records: Records) -> pa.Table:
    """Records with the same fields, under the names that a file's columns would get."""
    fields = list(next(iter(records.values())))
    named = _layout(upload, fields)
    columns = {name: _column(records, fields[at]) for name, at in named.positions.items()}
    table = with_ids(upload, _EVERY_ROW_COUNTS, pa.table(columns | {LINE: _lines(records)}))
    return table.filter([place not in upload.batch.rejected for place in records])


def _read_items(batch: Batch, records: Records) -> dict[int, Any]:
    upload = _BatchUpload(batch)
    if not len(table := _as_file(upload, records)):
        return {}
    items = read_items(upload, table, batch.destination.profile.item_values)
    batch.ignored_fields |= upload.report.ignored_columns
    rows = dict(zip(table[LINE].to_pylist(), items.to_pylist(), strict=True))
    for place, row in rows.items():
        start, end = map(row.get, ITEM_DATES)
        if start is not None and end is not None and start > end:
            batch.reject(place, "`available_from` is later than `available_until`.")
    return rows


def _read_users(batch: Batch, records: Records) -> dict[int, Any]:
    upload, known = _BatchUpload(batch), batch.destination.profile.attributes
    table = _as_file(upload, records)
    names = [name for name in table.column_names if name not in ("user_id", LINE)]
    if unknown := [name for name in names if name != CONSENT and name not in known]:
        cause = f"{quote(unknown[0])} is neither `{CONSENT}` nor one of {sorted(known)[:20]}."
        _reject_all(batch, records, cause)
    if unknown or not len(table):
        return {}
    places = table[LINE].to_pylist()
    ids = as_text(table["user_id"]).to_pylist()
    # Each record is its own user here, or the second of two equal answers would be left out.
    each = table.drop_columns("user_id")
    each = each.append_column("user_id", table[LINE].cast(pa.string()).dictionary_encode())
    answers: dict[int, Cells] = {place: dict.fromkeys(names) for place in places}
    for name in names:
        given = read_answers(upload, each, name, batch.destination.conventions)
        for place, text in zip(given[LINE].to_pylist(), given["text"].to_pylist(), strict=True):
            answers[place][name] = text
    rows = {p: {"user_id": id_} | _stated(answers[p]) for p, id_ in zip(places, ids, strict=True)}
    nothing = (place for place, row in rows.items() if len(row) == 1)
    _reject_all(batch, nothing, f"Give `{CONSENT}`, or an attribute.")
    return rows


def _stated(answers: Cells) -> dict[str, Any]:
    """Taking an answer back also refuses inference, or the answer would be guessed again."""
    consent = answers.pop(CONSENT, None)
    row: dict[str, Any] = {name: None if v == REFUSAL else v for name, v in answers.items()}
    if REFUSAL in answers.values() or (consent is None and None in answers.values()):
        consent = "no"
    return row if consent is None else row | {CONSENT: consent == "yes"}


def _reject_all(batch: Batch, places: Iterable[int], cause: str) -> None:
    for place in places:
        batch.reject(place, cause)
