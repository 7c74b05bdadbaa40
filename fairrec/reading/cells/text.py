"""Cells as text, whichever type the file gave them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairrec.errors import FairrecError
from fairrec.reading.options import PADDING
from fairrec.types import Ints, Mask


def as_text(cells: pa.Array) -> pa.Array:
    """Without padding; empty for null. The number 7, of any type, is the text `7`."""
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.combine_chunks()
    kind = cells.type
    try:
        if kind == pa.uuid():
            cells = pa.array([uuid and str(uuid) for uuid in cells.to_pylist()], pa.string())
        elif pa.types.is_list(kind) or pa.types.is_large_list(kind):
            cells = pc.binary_join(cells.cast(pa.list_(pa.string())), "|")
        elif pa.types.is_floating(kind):
            values = cells.to_numpy(zero_copy_only=False)
            whole = (np.abs(values) < np.float64(2**63)) & (values == np.round(values))
            digits = pa.array(np.where(whole, values, 0).astype(np.int64)).cast(pa.string())
            cells = pc.if_else(whole, digits, pa.array(values, from_pandas=True).cast(pa.string()))
        elif pa.types.is_decimal(kind):
            # Arrow writes every digit of the scale: 7 as 7.000, and 0 as 0E-10.
            zeros = r"^(0)E-\d+$|\.0+$|(\.\d*[1-9])0+$"
            cells = pc.replace_substring_regex(cells.cast(pa.string()), zeros, r"\1\2")
        cells = cells.cast(pa.string())
        cells.validate(full=True)
    except pa.ArrowException:
        cause = f"A column of type {kind} cannot be read as text. Export it as text, or skip it."
        raise FairrecError("invalid_value", cause) from None
    return pc.utf8_trim(cells.fill_null(""), PADDING)


def distinct(cells: pa.Array) -> tuple[pa.Array, Ints]:
    """The different cells as text, and each row's place there. Trimming can produce duplicates."""
    if pa.types.is_nested(cells.type) or cells.type in (pa.uuid(), pa.null(), pa.float16()):
        cells = as_text(cells)
    encoded = pc.dictionary_encode(cells, null_encoding="encode")
    if isinstance(encoded, pa.ChunkedArray):
        encoded = encoded.combine_chunks()
    return as_text(encoded.dictionary), encoded.indices.to_numpy()


def as_words(text: pa.Array) -> pa.Array:
    """One spelling for what looks the same: accents composed, and single spaces."""
    return pc.replace_substring_regex(normalized(text, "NFC"), r"[\pZ\p{Cc}]+", " ")


def normalized(text: pa.Array, form: str) -> pa.Array:
    """ASCII is in every normal form, and Arrow is slow to find that out."""
    return text if pc.all(pc.string_is_ascii(text)).as_py() else pc.utf8_normalize(text, form)


def matches(text: pa.Array, pattern: str) -> Mask:
    return as_mask(pc.match_substring_regex(text, f"(?i)^(?:{pattern})$"))


def as_mask(flags: pa.Array) -> Mask:
    mask: Mask = flags.fill_null(False).to_numpy(zero_copy_only=False)
    return mask
