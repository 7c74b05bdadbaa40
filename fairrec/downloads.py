"""Tables written for download: exact as Parquet, or as CSV that a spreadsheet opens safely."""

from collections.abc import Iterable
from typing import IO, Literal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

type Format = Literal["parquet", "csv"]
MEDIA_TYPES: dict[Format, str] = {"parquet": "application/vnd.apache.parquet", "csv": "text/csv"}

# Some spreadsheets also run the full-width forms of the four signs.
_FORMULA = r"^('*(?:[\t\r\n]|\s*[-=+@\x{FF0D}\x{FF1D}\x{FF0B}\x{FF20}]))"
_NEGATIVE_NUMBER = r"^-\d+(\.\d+)?$"


def write_tables(
    tables: Iterable[pa.Table | pa.RecordBatch], schema: pa.Schema, sink: IO[bytes], format: Format
) -> int:
    """Write the parts one after another, holding one at a time, and count their rows."""
    if format == "parquet":
        writer = pyarrow.parquet.ParquetWriter(sink, schema)
    else:
        options = pyarrow.csv.WriteOptions(quoting_header="none")
        writer = pyarrow.csv.CSVWriter(sink, schema, write_options=options)
    rows = 0
    with writer:
        for table in tables:
            if format == "csv":
                table = pa.table(
                    [_as_plain_text(column) for column in table.columns], schema=schema
                )
            writer.write(table)
            rows += table.num_rows
    return rows


def _as_plain_text(column: pa.Array) -> pa.Array:
    """Put an apostrophe before text that a spreadsheet would run as a formula.

    Text that looks escaped already gets one more, so that two ids never become one.
    """
    if pa.types.is_dictionary(column.type):
        return _as_plain_text(column.cast(column.type.value_type)).cast(column.type)
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return column
    escaped = pc.replace_substring_regex(column, _FORMULA, r"'\1")
    return pc.if_else(pc.match_substring_regex(column, _NEGATIVE_NUMBER), column, escaped)
