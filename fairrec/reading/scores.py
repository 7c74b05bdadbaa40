"""Another model's scores or lists: every row, in the order of the file."""

from collections.abc import Iterator

import pyarrow as pa

from fairrec.data.profile import FileProfile
from fairrec.reading.files.layout import SPELLINGS, Layout
from fairrec.reading.files.source import Source, open_source
from fairrec.reading.files.upload import Upload, quote
from fairrec.reading.options import FileOptions, Limits
from fairrec.reading.pairs import Pairs, convert_batches


def read_scores(
    file: Source, options: FileOptions | None = None, *, limits: Limits | None = None
) -> pa.Table:
    """Read another model's scores or lists, for `audit_outside` or `correct_outside`.

    Args:
        file: A path or a DataFrame with `user_id`, `item_id`, and `score` or `rank` or both. It may
            also have `label`, `request_id` and `timestamp`.
        options: How to read the file, where it does not show it itself.
        limits: The largest file and number of rows to accept.

    Returns:
        Every row, in the file's order. Ids are text, and times are milliseconds since 1970.
    """
    return read_scores_and_profile(file, options, limits=limits)[0]


def read_scores_and_profile(
    file: Source, options: FileOptions | None = None, *, limits: Limits | None = None
) -> tuple[pa.Table, FileProfile]:
    upload = _upload(options, limits)
    with open_source(upload, file, lambda share: None) as (layout, batches):
        _choose_columns(upload, layout)
        pairs, _ = convert_batches(upload, layout, batches, len)
    upload.finish()
    return _table(pairs), upload.report


def score_batches(
    file: Source, options: FileOptions | None = None, *, limits: Limits | None = None
) -> Iterator[pa.Table]:
    """The rows of `read_scores` in bounded memory. A list may run on into the next batch, and a
    fault is raised only when its batch is reached."""
    upload = _upload(options, limits)
    with open_source(upload, file, lambda share: None) as (layout, batches):
        _choose_columns(upload, layout)
        for batch in batches:
            pairs, _ = convert_batches(upload, layout, [batch], len)
            upload.raise_faults()
            upload.earlier = upload.conventions()  # Each batch is read as an append is.
            if len(pairs):
                if "timestamp" in pairs.values:
                    upload.latest = int(pairs.values["timestamp"].max())
                yield _table(pairs)
    upload.finish()


def _upload(options: FileOptions | None, limits: Limits | None) -> Upload:
    return Upload("scores", FileOptions.model_validate(options or {}), limits or Limits())


def _choose_columns(upload: Upload, layout: Layout) -> None:
    if not {"score", "rank"} & set(layout.names):
        found = ", ".join(map(quote, list(upload.report.columns.values())[:20]))
        cause = f"no column is `score` or `rank`; the columns are {found}. Use the option `rename`."
        raise upload.refusal("missing_column", cause)
    for name in layout.names:
        if name not in SPELLINGS["scores"]:
            upload.ignore(name, "is not used by an audit")


def _table(pairs: Pairs) -> pa.Table:
    ids = {"user_id": pairs.users, "item_id": pairs.items, "request_id": pairs.requests}
    columns = pairs.values | {
        name: pa.chunked_array([piece.dictionary_decode() for piece in pieces])
        for name, pieces in ids.items()
        if pieces
    }
    return pa.table({name: columns[name] for name in SPELLINGS["scores"] if name in columns})
