"""Whether the ids of one file meet those of the others, and those of the dataset before."""

import pyarrow as pa
import pyarrow.compute as pc

from fairrec.data.overview import Overview, among
from fairrec.errors import FairrecError
from fairrec.reading.cells.ids import are_floats, look_alikes
from fairrec.reading.files.layout import id_columns
from fairrec.reading.files.upload import Upload, quote


def check_ids(new: Overview, earlier: Overview) -> None:
    """One user under two ids would lose a part of their rows, or their refusal."""
    for name, ids, active, known in (
        (
            "user_id",
            new.users["user_id"].combine_chunks(),
            new.user_ids,
            earlier.users["user_id"].combine_chunks(),
        ),
        ("item_id", _all_items(new), new.item_ids, _all_items(earlier)),
    ):
        if alike := look_alikes(ids, known) or look_alikes(ids, pa.concat_arrays([active, known])):
            raise FairrecError(
                "unmatched_ids",
                f"The `{name}` values {' and '.join(map(quote, alike))} differ only in how an "
                "accent is stored. Write them the same way in all files.",
            )
        if len(ids) and are_floats(known) and not are_floats(ids):
            raise FairrecError(
                "unmatched_ids",
                f"Every `{name}` of the dataset has a decimal point, as in "
                f"{quote(known[0].as_py())}, but the new ones have none. Write them the same "
                "way, or upload all rows as a new dataset.",
            )


def _all_items(overview: Overview) -> pa.Array:
    return pa.concat_arrays([overview.item_ids, overview.items["item_id"].combine_chunks()])


def count_idle(
    upload: Upload, listed: pa.Array, active: pa.Array, earlier: Overview | None
) -> None:
    """`listed` are the file's distinct ids, and `active` all those that have interactions."""
    upload.report.idle_rows = len(listed) - pc.is_in(active, listed).true_count
    if upload.report.idle_rows < len(listed) or upload.options.new_ids or not len(active):
        return
    # New items arrive before their rows all the time. A refusal under a misspelled id is lost.
    if earlier and (upload.part == "items" or among(earlier.users, listed).any()):
        return
    raise upload.refusal(
        "unmatched_ids",
        f"no `{id_columns(upload)[0]}` here matches one that has interactions: this file has "
        f"{quote(listed[0].as_py())}, and they have {quote(active[0].as_py())}. Ids are compared "
        "as text, so 007 and 7.0 are not 7. If all of these are new, set the option `new_ids`.",
    )
