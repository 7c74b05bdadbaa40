"""Files in, a dataset and its profile out."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pyarrow as pa

from fairrec.data.dataset import Dataset
from fairrec.data.profile import Profile, describe
from fairrec.errors import FairrecError
from fairrec.progress import OnProgress, Progress, silent
from fairrec.reading.catalogue import NOTHING, item_table, read_items
from fairrec.reading.cells.ids import with_ids
from fairrec.reading.cells.text import as_text, matches
from fairrec.reading.conventions import after_reading, id_names, with_options
from fairrec.reading.files.layout import id_columns, plain_name
from fairrec.reading.files.source import Source, open_source
from fairrec.reading.files.upload import LINE, Upload, quote
from fairrec.reading.matching import check_ids, count_idle
from fairrec.reading.options import Conventions, DatasetOptions, Limits
from fairrec.reading.pairs import VALUES, Pairs, read_pairs, sort_pairs
from fairrec.reading.people import NOBODY, Statements, user_table

TOTAL = "(grand )?totals?:?|sum|summe|gesamt"


def read_dataset(
    interactions: Source | None,
    users: Source | None = None,
    items: Source | None = None,
    options: DatasetOptions | None = None,
    *,
    earlier: Dataset | None = None,
    limits: Limits | None = None,
    on_progress: OnProgress = silent,
) -> tuple[Dataset, Profile]:
    """Read paths or DataFrames. With `earlier`, the result is that dataset with them added.

    Such an append follows that dataset's `conventions` wherever `options` leave a matter open.
    """
    given = DatasetOptions.model_validate(options or {})
    conventions = with_options(earlier.conventions if earlier else Conventions(), given)
    sources = {"interactions": interactions, "users": users, "items": items}
    uploads = {
        part: Upload(part, getattr(given, part), limits or Limits(), getattr(conventions, part))
        for part, source in sources.items()
        if source is not None
    }
    people = {part: Statements(uploads[part], conventions) for part in uploads if part != "items"}
    pairs, listed = Pairs(), NOTHING
    errors: list[FairrecError] = []

    def on_read(share: float) -> None:
        on_progress(Progress(fraction=0.8 * min(share, 1), stage="reading"))

    if interactions is not None:
        with _collected(errors):
            part = "interactions"
            if earlier and earlier.timestamp is not None and len(earlier.timestamp):
                uploads[part].latest = int(earlier.timestamp.max())
            pairs = read_pairs(uploads[part], interactions, on_read, people[part])
    for upload in uploads.values():
        upload.related = id_names(uploads.get("interactions"), conventions)
    if users is not None:
        with _collected(errors):
            _read_users(people["users"], users)
    if items is not None:
        with _collected(errors):
            rows = _read_listing(uploads["items"], items)
            listed = read_items(uploads["items"], rows, earlier.item_values if earlier else ())
    if errors:
        raise FairrecError(errors[0].code, "\n".join(error.detail for error in errors))
    _check_attributes(given, list(people.values()), earlier)

    on_progress(Progress(fraction=0.8, stage="sorting"))
    dataset = _with_pairs(earlier, pairs, uploads.get("interactions"))
    before = (earlier.user_table(), earlier.item_table()) if earlier else (NOBODY, NOTHING)
    dataset = dataset.with_users(user_table(dataset.user_ids, list(people.values()), before[0]))
    dataset = dataset.with_items(item_table(dataset.item_ids, listed, before[1]))
    check_ids(dataset, earlier)
    if users is not None:
        count_idle(uploads["users"], people["users"].listed, dataset.user_ids, earlier)
    if items is not None:
        count_idle(uploads["items"], listed["item_id"].unique(), dataset.item_ids, earlier)
    varying = {name for file in people.values() for name in file.varying}
    dataset = replace(dataset, conventions=after_reading(conventions, uploads, varying))
    return dataset, describe(dataset, {part: upload.report for part, upload in uploads.items()})


@contextmanager
def _collected(errors: list[FairrecError]) -> Iterator[None]:
    """Go on to the next file, so that one upload shows the faults of all."""
    try:
        yield
    except FairrecError as error:
        errors.append(error)


def _read_listing(upload: Upload, source: Source, people: Statements | None = None) -> pa.Table:
    """A file of users or of items, whole."""
    with open_source(upload, source, lambda share: None) as (layout, batches):
        if people:
            people.choose_columns(layout)
        tables = [with_ids(upload, layout, batch) for batch in batches if len(batch)]
    if people:
        for table in filter(len, tables):
            people.keep(people.take(table))
        people.finish()
    upload.finish()
    rows = pa.concat_tables(tables)
    last = {name: as_text(rows[name][-1:]) for name in rows.column_names}
    if matches(last[id_columns(upload)[0]], TOTAL).all() and any(
        matches(cell, "").all() for cell in last.values()
    ):
        cause = (
            "this looks like a row of totals. Remove it, or if it is real data, move it away from "
            "the end of the file."
        )
        raise upload.refusal("malformed_row", cause, rows[LINE][-1].as_py())
    return rows


def _read_users(people: Statements, source: Source) -> None:
    rows = _read_listing(people.upload, source, people)
    people.listed = as_text(rows["user_id"]).unique()
    people.upload.report.merged_rows = len(rows) - len(people.listed)


def _check_attributes(
    options: DatasetOptions, files: list[Statements], earlier: Dataset | None
) -> None:
    found = {plain_name(name) for file in files for name in file.answers}
    found.update(map(plain_name, earlier.attributes if earlier else ()))
    if absent := [name for name in options.attributes or [] if plain_name(name) not in found]:
        cause = f"`attributes` names {quote(absent[0])}, which is not a column about users."
        raise FairrecError("missing_column", cause)


def _with_pairs(earlier: Dataset | None, pairs: Pairs, upload: Upload | None) -> Dataset:
    """The rows alone, as yet without what is known of users and items."""
    if upload is None:
        if earlier is None:
            raise FairrecError("missing_file", "A new dataset needs `interactions`.")
        return earlier
    if earlier is not None and len(earlier.user):
        _check_same_kind(earlier, upload)
        for name in VALUES["interactions"]:
            old = getattr(earlier, name)
            if (old is None) == (name in pairs.values):
                cause = (
                    f"the dataset has no `{name}`. Skip {quote(upload.report.columns[name])} with "
                    "the option `rename`, or upload all rows as a new dataset."
                    if old is None
                    else f"no column is `{name}`, which every row of the dataset has."
                )
                raise upload.refusal("mismatched_columns", cause)
            if old is not None:
                pairs.values[name] = np.concatenate([old, pairs.values[name]])
        pairs.users.insert(0, pa.DictionaryArray.from_arrays(earlier.user, earlier.user_ids))
        pairs.items.insert(0, pa.DictionaryArray.from_arrays(earlier.item, earlier.item_ids))
        upload.check_size(rows=len(pairs))
    rows = len(pairs)
    user_ids, item_ids, columns = sort_pairs(
        pairs, ["rating", "timestamp"] if upload.is_outcome else ["timestamp"]
    )
    upload.report.merged_rows = rows - len(columns["user"])
    return Dataset(
        user_ids=user_ids,
        item_ids=item_ids,
        user=columns["user"],
        item=columns["item"],
        rating=columns.get("rating"),
        timestamp=columns.get("timestamp"),
        consent=np.empty(0, np.int8),
    )


def _check_same_kind(earlier: Dataset, upload: Upload) -> None:
    """Clicks must not join stars as the lowest of them."""
    had_outcomes = "outcome" in (upload.earlier.columns or [])
    has_stars = earlier.rating is not None and earlier.rating.max() > 1
    if upload.is_outcome and has_stars and not had_outcomes:
        raise upload.refusal(
            "mismatched_columns",
            f"{quote(upload.report.columns['rating'])} holds outcomes, and the dataset ratings. "
            "If they are on one scale, call it `rating` with the option `rename`.",
        )
