"""The parts of one table, as Spark writes them, read as if they were one file."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from fairrec.errors import FairrecError
from fairrec.reading.files.layout import Layout, Opened
from fairrec.reading.files.members import partition_values
from fairrec.reading.files.upload import LINE, LINES_A_FILE, Upload

type OpenPart = Callable[[Upload, str], AbstractContextManager[Opened]]


def read_parts(upload: Upload, names: list[str], open_part: OpenPart) -> Opened:
    upload.files = names
    batches = _batches(upload, names, open_part)
    layout, first = next(batches, (None, None))
    if layout is None or first is None:
        raise upload.refusal("empty_file", "none of the parts has a row.")
    return layout, chain([first], (batch for _, batch in batches))


def with_constants(layout: Layout, batches: Iterator[pa.Table]) -> Opened:
    """With the columns that stand in the names of folders."""

    def completed(batch: pa.Table) -> pa.Table:
        for name, value in layout.constants.items():
            batch = batch.append_column(name, pa.repeat(value, len(batch)))
        return batch

    return layout, map(completed, batches)


def _batches(
    upload: Upload, names: list[str], open_part: OpenPart
) -> Iterator[tuple[Layout, pa.Table]]:
    schema = None
    for place, name in enumerate(names):
        part = Upload(upload.part, upload.options, upload.limits, upload.earlier)
        part.files, part.unpacked, part.related = [name], upload.unpacked, upload.related
        part.guesses = upload.guesses
        part.constants = partition_values(name)
        try:
            with open_part(part, name) as (layout, batches):
                for batch in filter(len, batches):
                    if schema is None:
                        schema = batch.schema
                        upload.adopt(part)
                    lines = pc.add(batch[LINE], place * LINES_A_FILE)
                    numbered = batch.set_column(batch.column_names.index(LINE), LINE, lines)
                    yield layout, _conformed(part, numbered, schema)
            part.raise_faults()
        except FairrecError as error:
            if error.code != "empty_file":
                raise
        upload.unpacked = part.unpacked
        with upload.lock:
            upload.report.empty_rows += part.report.empty_rows
            upload.report.title_rows += part.report.title_rows


def _conformed(part: Upload, batch: pa.Table, schema: pa.Schema) -> pa.Table:
    if part.report.format == "jsonl":  # Spark leaves out the keys whose value is null.
        for name in set(schema.names).difference(batch.column_names):
            batch = batch.append_column(name, pa.nulls(len(batch), pa.string()))
    if set(batch.column_names) == set(schema.names):
        with suppress(pa.ArrowException):
            return batch.select(schema.names).cast(schema)
    cause = "its columns or their types differ from the first part's. Export the table again."
    raise part.refusal("mismatched_columns", cause)
