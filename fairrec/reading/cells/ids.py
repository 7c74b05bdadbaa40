"""Ids: opaque text, kept as typed but for padding, and numbered in sorted order."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairrec.reading.cells.text import as_mask, as_text, distinct, matches
from fairrec.reading.files.layout import Layout, id_columns
from fairrec.reading.files.upload import LINE, Upload, quote
from fairrec.reading.options import MAX_ID_LENGTH
from fairrec.types import Ints

WRITTEN_AS_FLOAT = r"(-?\d+)\.0+"


def with_ids(
    upload: Upload, layout: Layout, batch: pa.Table, names: Iterable[str] = ()
) -> pa.Table:
    """The batch with its ids as dictionaries, less empty rows and repeats of the header."""
    ids = {name: _distinct_ids(upload, batch, name) for name in names or id_columns(upload)}
    lacking = {name: as_mask(pc.equal(text, ""))[codes] for name, (text, codes) in ids.items()}
    empty = np.logical_and.reduce(list(lacking.values()))
    if len(suspects := np.flatnonzero(empty)):
        for name in layout.positions:
            empty[suspects] &= as_mask(pc.equal(as_text(batch[name].take(suspects)), ""))
    header = np.full(len(batch), layout.start > 0 and layout.header is not None)
    lines = batch[LINE].to_numpy()
    for name, (text, codes) in ids.items():
        if layout.header and header.any() and name in layout.positions:
            header &= as_mask(pc.equal(text, layout.header[layout.positions[name]].strip()))[codes]
        cells = pa.DictionaryArray.from_arrays(codes, text, safe=False)
        advice = (
            " Remove any row of totals, units or notes." if upload.report.format != "jsonl" else ""
        )
        upload.fault_cells(lacking[name] & ~empty, cells, lines, name, f"is not an id.{advice}")
        if (long := as_mask(pc.greater(pc.utf8_length(text), MAX_ID_LENGTH))).any():
            cause = f"is longer than the limit of {MAX_ID_LENGTH} characters for an id."
            upload.fault_cells(long[codes], cells, lines, name, cause)
        if pa.types.is_floating(kind := batch[name].type):
            exact = 2.0 ** (np.finfo(kind.to_pandas_dtype()).nmant + 1)
            rounded = np.abs(batch[name].to_numpy()) >= exact
            cause = "is a float, which has lost digits. Export the ids as text or integers."
            upload.fault_cells(rounded, cells, lines, name, cause)
        batch = batch.set_column(batch.column_names.index(name), name, cells)
    with upload.lock:
        upload.report.empty_rows += int(empty.sum())
        upload.report.title_rows += int(header.sum())
        upload.report.rows += len(batch) - int((empty | header).sum())
    return batch.filter(~(empty | header)) if (empty | header).any() else batch


def _distinct_ids(upload: Upload, batch: pa.Table, name: str) -> tuple[pa.Array, Ints]:
    """Notes the ids that some program has written as numbers, and so changed."""
    text, codes = distinct(batch[name])
    dotted = as_mask(pc.match_substring(text, "."))
    if not dotted.any():
        return text, codes
    lines, rounded = batch[LINE].to_numpy(), dotted.copy()
    rounded[dotted] = matches(text.filter(dotted), r"\d\.\d{1,14}(?-i:E)\+\d\d")
    if rounded.any():
        cause = "is a number that a spreadsheet has rounded. Export the ids as text."
        upload.fault_cells(rounded[codes], text.take(codes), lines, name, cause)
    choice = upload.options.decimal_ids or upload.earlier.decimal_ids
    if choice == "trim":
        text = pc.replace_substring_regex(text, f"^{WRITTEN_AS_FLOAT}$", r"\1")
    elif choice is None and are_floats(text):
        cause = (
            f"every id has a decimal point, as in {quote(text.filter(dotted)[0].as_py())}. Set the "
            "option `decimal_ids` to `trim` for whole numbers, or to `keep`."
        )
        upload.fault(int(lines[0]), name, cause, "ambiguous_value")
    return text, codes


def are_floats(ids: pa.Array) -> bool:
    pattern = f"{WRITTEN_AS_FLOAT}|"
    return len(ids) > 0 and all(matches(some, pattern).all() for some in (ids[:10], ids))


def look_alikes(ids: pa.Array, known: pa.Array) -> list[str]:
    """An id that is not `known` only because an accent is stored another way, and its twin."""
    ids, known = (each.filter(pc.invert(pc.string_is_ascii(each))) for each in (ids, known))
    new = ids.filter(pc.invert(pc.is_in(ids, known)))
    twins = pc.index_in(pc.utf8_normalize(new, "NFD"), pc.utf8_normalize(known, "NFD"))
    found = np.flatnonzero(as_mask(twins.is_valid()))
    return [new[found[0]].as_py(), known[twins[found[0]].as_py()].as_py()] if len(found) else []


def number_ids(pieces: Sequence[pa.DictionaryArray], dtype: str = "i4") -> tuple[pa.Array, Ints]:
    """The sorted ids that occur in these pieces of a column, and each row's number among them."""
    words, codes = distinct(pa.chunked_array([piece.dictionary for piece in pieces], pa.string()))
    starts = np.cumsum([0, *(len(piece.dictionary) for piece in pieces)])
    used = np.zeros(len(words), bool)
    for piece, start in zip(pieces, starts, strict=False):
        present = np.zeros(len(piece.dictionary), bool)
        present[piece.indices.to_numpy()] = True
        used[codes[start + np.flatnonzero(present)]] = True
    order = pc.sort_indices(words).to_numpy()
    order = order[used[order]]
    rank = np.zeros(len(words), dtype)
    rank[order] = np.arange(len(order))
    numbers, row = np.empty(sum(map(len, pieces)), dtype), 0
    for piece, start in zip(pieces, starts, strict=False):
        mapping = rank[codes[start : start + len(piece.dictionary)]]
        mapping.take(piece.indices.to_numpy(), out=numbers[row : row + len(piece)], mode="clip")
        row += len(piece)
    return words.take(order), numbers
