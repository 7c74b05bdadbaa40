"""Events, items and answers that were posted one by one, as a part of a dataset.

Their senders have been told that they are stored, so nothing here refuses them.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairrec.data.kinds import PLAIN
from fairrec.data.overview import NO_IDS, NOTHING, Overview, overlaid
from fairrec.data.parts import Part
from fairrec.reading.catalogue import changed_items
from fairrec.reading.files.upload import LINE, Upload
from fairrec.reading.options import FileOptions, Limits
from fairrec.reading.pairs import Pairs, as_events
from fairrec.reading.people import Statements, changed_users


def read_changes(
    events: pa.Table, users: Sequence[pa.Table], items: Sequence[pa.Table], earlier: Overview
) -> Part:
    """Lay changes over a dataset.

    Args:
        events: `user_id`, `item_id`, `timestamp` in milliseconds, and `event` and `rating`,
            which may be null. A dataset without timestamps stays without.
        users: Tables of `user_id` with `allow_inference` or attributes. Null clears an answer.
        items: Tables such as `read_items` gives. No user or item is in two tables.
        earlier: The dataset.
    """
    pairs = Pairs([_encoded(events["user_id"])], [_encoded(events["item_id"])])
    if events["event"].null_count < len(events):
        pairs.kinds = [_encoded(events["event"].fill_null(PLAIN))]
    if events["rating"].null_count < len(events):
        pairs.values["rating"] = np.array(events["rating"], np.float32)
    if earlier.counts.period or not earlier.counts.events:
        pairs.values["timestamp"] = np.array(events["timestamp"], np.int64)
    user_ids, item_ids, ordered = as_events(pairs)
    answers = changed_users(user_ids, [_statements(each, earlier) for each in users], earlier.users)
    described = NOTHING
    for listed in items:
        described = overlaid([described, changed_items(listed, earlier.items)])
    return Part.made_of(ordered, answers, described, item_ids, earlier.conventions)


def _encoded(text: pa.ChunkedArray) -> pa.DictionaryArray:
    return pc.dictionary_encode(text.combine_chunks() if len(text) else NO_IDS)


def _statements(users: pa.Table, earlier: Overview) -> Statements:
    """As if from a file, so that answers get the spellings that the dataset has."""
    names = [name for name in users.column_names if name != "user_id"]
    upload = Upload("users", FileOptions(), Limits())
    upload.report.columns = {name: name for name in names}
    people = Statements(upload, earlier.conventions, answers={name: [] for name in names})
    people.listed = users["user_id"].combine_chunks()
    rows = {name: users[name] for name in names} | {"user_id": _encoded(users["user_id"])}
    people.keep(people.take(pa.table(rows | {LINE: np.arange(len(users))})))
    return people
