"""Files in, a dataset and its profile out."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from fairrec.data.dataset import Dataset
from fairrec.data.overview import NOTHING, Overview
from fairrec.data.parts import Part
from fairrec.data.profile import FileProfile, Profile, describe, growth
from fairrec.errors import FairrecError
from fairrec.progress import OnProgress, Progress, silent
from fairrec.reading.catalogue import changed_items, read_items
from fairrec.reading.cells.ids import with_ids
from fairrec.reading.cells.kinds import check_kind_count
from fairrec.reading.cells.text import as_text, matches
from fairrec.reading.conventions import after_reading, id_names, with_options
from fairrec.reading.files.layout import id_columns, plain_name
from fairrec.reading.files.source import Source, open_source
from fairrec.reading.files.upload import LINE, Upload, quote
from fairrec.reading.matching import check_ids, count_idle
from fairrec.reading.options import DatasetOptions, Limits
from fairrec.reading.pairs import Pairs, as_events, read_pairs
from fairrec.reading.people import Statements, changed_users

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
    """Read and check a dataset, as an upload to the service does.

    Args:
        interactions: A path or a DataFrame with one row for each event or rating.
        users: The users' attributes, and their consent in `allow_inference`.
        items: The items' titles, categories and other columns.
        options: How to read the files, where they do not show it themselves.
        earlier: A dataset to append to. The files are read as its own were, unless `options`
            say otherwise.
        limits: The largest files and numbers of rows to accept.
        on_progress: Called as the work advances.

    Returns:
        The dataset, and a profile that says what it holds and how each file was read.

    Raises:
        FairrecError: A file is faulty or ambiguous. The message names the line and the remedy.
    """
    first = Part.of(earlier) if earlier else None
    before = first.overview if first else None
    part, files = read_part(
        interactions, users, items, options, earlier=before, limits=limits, on_progress=on_progress
    )
    whole = Part.joined([first, part]) if first else part
    added = growth(before or Overview(), whole.overview)
    return whole.to_dataset(), describe(whole.overview, files, added)


def read_part(
    interactions: Source | None,
    users: Source | None = None,
    items: Source | None = None,
    options: DatasetOptions | None = None,
    *,
    earlier: Overview | None = None,
    limits: Limits | None = None,
    on_progress: OnProgress = silent,
) -> tuple[Part, dict[str, FileProfile]]:
    """Only what these files add to `earlier`, and how each was read. See `read_dataset`."""
    if interactions is None and earlier is None:
        raise FairrecError("missing_file", "A new dataset needs `interactions`.")
    given, before = DatasetOptions.model_validate(options or {}), earlier or Overview()
    conventions = with_options(before.conventions, given)
    sources = {"interactions": interactions, "users": users, "items": items}
    uploads = {
        part: Upload(part, getattr(given, part), limits or Limits(), getattr(conventions, part))
        for part, source in sources.items()
        if source is not None
    }
    people = {
        part: Statements(uploads[part], conventions, before.users.column_names)
        for part in uploads
        if part != "items"
    }
    pairs, listed = Pairs(), NOTHING
    errors: list[FairrecError] = []

    def on_read(share: float) -> None:
        on_progress(Progress(fraction=0.8 * min(share, 1), stage="reading"))

    if interactions is not None:
        with _collected(errors):
            part = "interactions"
            uploads[part].latest = before.counts.period[1] if before.counts.period else None
            pairs = read_pairs(uploads[part], interactions, on_read, people[part])
            _check_fit(before, uploads[part], len(pairs))
    for upload in uploads.values():
        upload.related = id_names(uploads.get("interactions"), conventions)
    if users is not None:
        with _collected(errors):
            _read_users(people["users"], users)
    if items is not None:
        with _collected(errors):
            rows = _read_listing(uploads["items"], items)
            listed = read_items(uploads["items"], rows, before.items.column_names)
    if errors:
        raise FairrecError(errors[0].code, "\n".join(error.detail for error in errors))
    _check_attributes(given, list(people.values()), before)

    on_progress(Progress(fraction=0.8, stage="sorting"))
    user_ids, item_ids, events = as_events(pairs)
    if events.timestamp is not None and (period := before.counts.period):
        uploads["interactions"].report.backdated_rows = int((events.timestamp <= period[1]).sum())
    varying = {name for file in people.values() for name in file.varying}
    new = Part.made_of(
        events,
        changed_users(user_ids, list(people.values()), before.users),
        changed_items(listed, before.items),
        item_ids,
        after_reading(conventions, uploads, varying),
    )
    if events.kinds:
        check_kind_count(uploads["interactions"], len(events.kinds))
    check_ids(new.overview, before)
    if users is not None or items is not None:
        whole = Overview.joined([before, new.overview]) if earlier else new.overview
        if users is not None:
            count_idle(uploads["users"], people["users"].listed, whole.user_ids, earlier)
        if items is not None:
            count_idle(uploads["items"], listed["item_id"].unique(), whole.item_ids, earlier)
    return new, {part: upload.report for part, upload in uploads.items()}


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


def _check_attributes(options: DatasetOptions, files: list[Statements], earlier: Overview) -> None:
    found = {plain_name(name) for file in files for name in file.answers}
    found.update(map(plain_name, earlier.users.column_names[2:]))
    if absent := [name for name in options.attributes or [] if plain_name(name) not in found]:
        cause = f"`attributes` names {quote(absent[0])}, which is not a column about users."
        raise FairrecError("missing_column", cause)


def _check_fit(earlier: Overview, upload: Upload, rows: int) -> None:
    """New rows must say as much as the earlier ones, and mean the same by it."""
    counts, columns = earlier.counts, upload.report.columns
    if not counts.events:
        return
    upload.check_size(rows=counts.events + rows)
    earlier_columns = upload.earlier.columns or []
    had = {"timestamp": counts.period is not None}
    # Without the column, impressions would count as views.
    if counts.kinds and "event" in earlier_columns:
        had["event"] = True
    # Among events with kinds, any may lack a rating.
    elif "event" not in columns and counts.rated in (0, counts.events):
        had["rating"] = counts.rated > 0
    for name in sorted(had):
        if had[name] != (name in columns):
            cause = (
                f"no column is `{name}`, which every row of the dataset has."
                if had[name]
                else f"the dataset has no `{name}`. Skip {quote(columns[name])} with the option "
                "`rename`, or upload all rows as a new dataset."
            )
            raise upload.refusal("mismatched_columns", cause)
    # Clicks must not join stars as the lowest of them.
    has_stars = counts.ratings is not None and counts.ratings.high > 1
    if upload.is_outcome and has_stars and "outcome" not in earlier_columns:
        raise upload.refusal(
            "mismatched_columns",
            f"{quote(columns['rating'])} holds outcomes, and the dataset ratings. "
            "If they are on one scale, call it `rating` with the option `rename`.",
        )
