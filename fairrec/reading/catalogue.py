"""The table of items: their text, dates and numbers, laid over an earlier one."""

import re
from collections.abc import Container

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairrec.data.dataset import ITEM_DATES, ITEM_FIELDS, ITEM_TEXT
from fairrec.data.overview import NO_IDS, NOTHING, among
from fairrec.reading.cells.amounts import NotNumericError, read_amounts
from fairrec.reading.cells.answers import NO, YES, is_blank, one_spelling
from fairrec.reading.cells.dates import read_dates
from fairrec.reading.cells.text import as_mask, as_text, as_words, distinct, matches, normalized
from fairrec.reading.files.layout import RECBOLE_TYPE
from fairrec.reading.files.upload import LINE, Upload
from fairrec.reading.people import with_idle

FEWEST_FLAGS = 3
IDENTIFIER = re.compile(r"(^|_)(id|isbn\d*|ean|upc|sku|asin)$")


def read_items(upload: Upload, rows: pa.Table, numeric: Container[str] = ()) -> pa.Table:
    """Those of `ITEM_FIELDS` that it has, with `categories` separated by bars, and its numbers.

    `numeric` names those that the dataset already has.
    """
    columns = {name: as_text(rows[name]) for name in rows.column_names if name != LINE}
    further = [name for name in columns if name not in ITEM_FIELDS]
    flags = [name for name in further if matches(columns[name], f"{YES}|{NO}").all()]
    flags = [name for name in flags if name not in numeric]
    if "categories" in columns:
        if upload.report.columns["categories"].endswith(":token_seq"):
            columns["categories"] = pc.replace_substring(columns["categories"], " ", "|")
        # As a warehouse or pandas writes a list into a CSV: ['Drama', 'Comedy'].
        text = columns["categories"]
        inner = pc.replace_substring_regex(text, r"""^\[['"]?|['"]?\]$|['"], ?['"]""", "|")
        columns["categories"] = pc.if_else(matches(text, r"""\[(['"].*['"])?\]"""), inner, text)
    elif len(flags) >= FEWEST_FLAGS:
        # A column of 0 and 1 for each category, as in MovieLens 100K.
        labels = upload.report.columns if upload.report.header else {}
        named = (
            pc.if_else(
                matches(columns[name], YES), RECBOLE_TYPE.sub("", labels.get(name, name)), ""
            )
            for name in flags
        )
        columns["categories"] = pc.binary_join_element_wise(*named, "|")
        further = [name for name in further if name not in flags]
    upload.report.merged_rows = len(rows) - len(pc.unique(columns["item_id"]))
    kept = {name: columns[name] for name in ITEM_TEXT if name in columns}
    for name in filter(columns.__contains__, ITEM_DATES):
        kept[name] = read_dates(upload, name, rows[name], rows[LINE].to_numpy())
    upload.raise_faults()
    for name in further:
        if name not in upload.report.columns or IDENTIFIER.search(name):
            upload.ignore(name, "is a further id")
            continue
        try:
            values = read_amounts(upload, rows[name], rows[LINE].to_numpy())
        except NotNumericError as reason:
            if name in numeric:  # Ignoring it would leave the old numbers in place.
                cause = f"the dataset keeps `{name}` as numbers, but {reason}."
                raise upload.refusal("invalid_value", cause) from None
            upload.ignore(name, f"is neither title, description, categories nor numbers: {reason}")
            continue
        if name in numeric or not np.isnan(values).all():
            kept[name] = pa.array(values, from_pandas=True)
        else:
            upload.ignore(name, "is empty")
    return pa.table(kept)


def changed_items(listed: pa.Table, earlier: pa.Table) -> pa.Table:
    """The whole rows of the listed items, with their earlier values in the columns not listed."""
    known = (
        pc.unique(pc.list_flatten(earlier["categories"]))
        if "categories" in earlier.column_names
        else NO_IDS
    )
    return item_table(NO_IDS, listed, earlier.filter(among(earlier, listed["item_id"])), known)


def item_table(
    active: pa.Array,
    listed: pa.Table = NOTHING,
    earlier: pa.Table = NOTHING,
    known: pa.Array | None = None,
) -> pa.Table:
    """As `Dataset.item_table` gives it. An item listed twice has its last title and numbers,
    and the categories of both rows. Those are spelled as in `known`, or else as in `earlier`."""
    ids = with_idle(active, [earlier["item_id"], listed["item_id"]])
    before = earlier.take(pc.index_in(ids, earlier["item_id"].combine_chunks()))
    columns = {name: before[name].combine_chunks() for name in before.column_names}
    listed = listed[::-1] if len(listed) else listed
    place = pc.index_in(ids, listed["item_id"].combine_chunks())
    new = {
        name: listed[name]
        .combine_chunks()
        .take(place)
        .cast("int64" if name in ITEM_DATES else "double")
        for name in listed.column_names
        if name not in ITEM_TEXT
    }
    for name in filter(listed.column_names.__contains__, ("title", "description")):
        text = normalized(listed[name].combine_chunks().cast(pa.string()), "NFC").take(place)
        new[name] = pc.if_else(pc.equal(text, ""), None, text)
    if "categories" in listed.column_names:
        if known is None:
            known = columns["categories"].flatten().unique() if "categories" in columns else NO_IDS
        new["categories"] = _category_lists(ids, listed, known)
    for name, values in new.items():
        columns[name] = pc.if_else(place.is_valid(), values, columns.get(name, values))
    if "categories" in columns:
        lists = columns["categories"].cast(pa.list_(pa.string()))
        columns["categories"] = lists.fill_null(pa.scalar([], lists.type))
    names = [name for name in ITEM_FIELDS[1:] if name in columns]
    names += [name for name in columns if name not in ITEM_FIELDS]
    return pa.table({"item_id": ids} | {name: columns[name] for name in names})


def _category_lists(ids: pa.Array, listed: pa.Table, known: pa.Array) -> pa.Array:
    """For each id its categories, sorted, each once and in one spelling."""
    lists = pc.split_pattern(as_text(listed["categories"]), "|")
    item = pc.index_in(listed["item_id"], ids).to_numpy()[pc.list_parent_indices(lists).to_numpy()]
    words, codes = distinct(lists.flatten())
    words = as_words(words)
    blank = is_blank(words) | matches(words, r"\(no genres listed\)")
    words = one_spelling(pc.if_else(blank, "", words), known)
    names = pc.unique(words).drop_null().sort()
    given = as_mask(words.is_valid())[codes]
    category = pc.index_in(words, names).fill_null(0).to_numpy()[codes]
    item, category = np.unique(np.stack([item[given], category[given]]), axis=1)
    offsets = np.searchsorted(item, np.arange(len(ids) + 1)).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, names.take(category))
