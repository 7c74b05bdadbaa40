"""Formats that name their own columns: Parquet, JSON Lines, and tables in memory."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fairrec.errors import FairrecError
from fairrec.reading.cells.text import as_text
from fairrec.reading.files.layout import ABOUT_CONSENT, SPELLINGS, Layout, id_columns, named_layout
from fairrec.reading.files.text import Block
from fairrec.reading.files.upload import LINE, SHOWN_FAULTS, Upload

BATCH_ROWS = 2**16
BATCH_TEXT_BYTES = 2**28


def read_parquet(upload: Upload, stream: IO[bytes]) -> tuple[Layout, Iterator[pa.Table]]:
    upload.report.format = "parquet"
    metadata = pq.read_metadata(stream)
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    unpacked = sum(group.total_byte_size for group in groups)
    upload.check_size(
        rows=metadata.num_rows, columns=metadata.num_columns, unpacked=upload.unpacked + unpacked
    )
    schema = metadata.schema.to_arrow_schema()
    layout = _layout(upload, schema)
    wanted = [schema.names[at] for at in layout.positions.values()]
    # Text arrives as dictionaries, whose size when spelled out can be checked first.
    text = [name for name in wanted if schema.field(name).type in (pa.string(), pa.large_string())]
    file = pq.ParquetFile(stream, metadata=metadata, read_dictionary=text, pre_buffer=False)
    batches = file.iter_batches(BATCH_ROWS, columns=wanted, use_threads=False)
    return layout, _numbered(upload, layout, (batch.select(wanted) for batch in batches))


def read_frame(upload: Upload, frame: Any) -> tuple[Layout, Iterator[pa.Table]]:
    upload.report.format = "table"
    table = frame_table(frame)
    layout = _layout(upload, table.schema)
    batches = table.select(list(layout.positions.values())).to_batches(BATCH_ROWS)
    return layout, _numbered(upload, layout, batches)


def frame_table(frame: Any) -> pa.Table:
    """A pandas DataFrame, or any table that speaks Arrow. A named index is a column."""
    if hasattr(frame, "select_dtypes"):
        frame = frame.reset_index(drop=set(frame.index.names) <= {None, *frame.columns})
        columns = [_column(frame.iloc[:, at]) for at in range(frame.shape[1])]
        frame = pa.table(columns, names=list(map(str, frame.columns)))
    return pa.table(frame)


def read_json_lines(upload: Upload, blocks: Iterator[Block]) -> tuple[Layout, Iterator[pa.Table]]:
    """Read whole before the layout is known, as a key may first appear on the last line.

    Scores are not, so that they can be streamed: every row needs all the keys that count.
    """
    upload.report.format = "jsonl"
    names: dict[str, None] = {}
    tables = (_json_table(upload, block, names) for block in blocks)
    head = [next(tables)] if upload.part == "scores" else list(tables)
    upload.raise_faults()
    layout = named_layout(upload, header := list(names))

    def batches() -> Iterator[pa.Table]:
        for table in chain(head, tables):
            empty = pa.nulls(len(table), pa.string())
            columns = dict(zip(table.column_names, table.columns, strict=True))
            named = {name: columns.get(header[at], empty) for name, at in layout.positions.items()}
            yield pa.table(named | {LINE: table[LINE]})
        for key in list(names)[len(header) :]:
            upload.report.ignored_columns[key[:200]] = "is missing from the first rows"

    return layout, batches()


def _json_table(upload: Upload, block: Block, names: dict[str, None]) -> pa.Table:
    """Adds the block's keys to `names`."""
    records = dict(_json_records(upload, block))
    names |= dict.fromkeys(key for record in records.values() for key in record if key)
    upload.check_size(rows=block.first_line, columns=len(names))
    columns = {
        name: pa.array([_json_text(row.get(name)) for row in records.values()], pa.string())
        for name in names
    }
    return pa.table(columns | {LINE: pa.array(records, pa.int64())})


def _json_records(upload: Upload, block: Block) -> Iterator[tuple[int, dict[str, Any]]]:
    # Numbers stay as written, so that an id of 20 digits keeps them all.
    decoder = json.JSONDecoder(parse_int=str, parse_float=lambda text: text.removesuffix(".0"))
    for line, text in enumerate(block.data.splitlines(), block.first_line):
        if not text.strip():
            upload.report.empty_rows += 1
            continue
        try:
            record = decoder.decode(text.decode())
        except ValueError, RecursionError:
            record = None
        if isinstance(record, dict):
            yield line, record
        else:
            cause = "this is not one JSON object. JSON Lines has one on each line."
            upload.fault(line, None, cause, "malformed_row")
            if upload.fault_count > SHOWN_FAULTS:
                upload.raise_faults()


def _json_text(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, list):
        return "|".join(str(entry) for entry in value if entry is not None)
    return json.dumps(value)


def _column(series: Any) -> pa.Array:
    try:
        return pa.array(series)
    except pa.ArrowException, OverflowError:  # Mixed types, or integers beyond 64 bits.
        return pa.array(series.astype("string"))


def _layout(upload: Upload, schema: pa.Schema) -> Layout:
    layout = named_layout(upload, schema.names)
    for name, at in list(layout.positions.items()):
        kind, has_role = schema.field(at).type, name in SPELLINGS[upload.part]
        if pa.types.is_list(kind) or pa.types.is_large_list(kind):
            kind = kind.value_type if name == "categories" or not has_role else kind
        if not (pa.types.is_nested(kind) or kind == pa.json_() or _is_opaque(kind)):
            continue
        if name in id_columns(upload):
            cause = f"`{name}` holds lists or records. Give each id a row of its own."
            raise upload.refusal("invalid_value", cause)
        if upload.part != "items" and (has_role or ABOUT_CONSENT.search(name)):
            cause = f"`{name}` holds lists or records. Export one value, or skip it with `rename`."
            raise upload.refusal("invalid_value", cause)
        upload.ignore(name, "holds records")
        del layout.positions[name]
    return layout


def _is_opaque(kind: pa.DataType) -> bool:
    if isinstance(kind, pa.BaseExtensionType):
        return bool(kind != pa.uuid() and kind != pa.bool8())
    return bool(pa.types.is_interval(kind))


def _numbered(
    upload: Upload, layout: Layout, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.Table]:
    row = 1
    for batch in batches:
        columns = [
            _without_raw_bytes(upload, name, _spelled_out(upload, column, row))
            for name, column in zip(layout.positions, batch.columns, strict=True)
        ]
        lines = np.arange(row, row + len(batch))
        yield pa.table([*columns, lines], names=[*layout.positions, LINE])
        row += len(batch)


def _without_raw_bytes(upload: Upload, name: str, column: pa.Array) -> pa.Array:
    """Some writers store text as bytes. A further column of any other bytes is not needed."""
    if "binary" in str(column.type) and name not in SPELLINGS[upload.part]:
        try:
            as_text(column)
        except FairrecError:
            upload.ignore(name, "holds bytes that are not text")
            return pa.nulls(len(column), column.type)
    return column


def _spelled_out(upload: Upload, column: pa.Array, row: int) -> pa.Array:
    if column.type in (pa.string_view(), pa.binary_view()):  # Few of Arrow's functions take these.
        return column.cast(pa.large_string() if column.type == pa.string_view() else pa.binary())
    if column.type == pa.bool8():
        return column.storage.cast(pa.bool_())
    if not pa.types.is_dictionary(column.type):
        return column
    if column.type.value_type in (pa.string(), pa.large_string(), pa.binary()):
        size = pc.sum(pc.binary_length(column.dictionary).take(column.indices)).as_py() or 0
        if size > BATCH_TEXT_BYTES:
            cause = f"a column is past the limit of {BATCH_TEXT_BYTES // BATCH_ROWS:,} bytes a row."
            raise upload.refusal("limit_exceeded", cause, row)
    return column.dictionary_decode()
