"""Another system's table of scores or ranks: its rows numbered, labelled and cut into lists."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairrec.corrections.interface import rank_scores
from fairrec.data.dataset import REFUSED, UNSTATED, Dataset, column_bytes
from fairrec.data.kinds import usual_weight
from fairrec.data.split import Rows
from fairrec.errors import FairrecError
from fairrec.reading import list_rules
from fairrec.types import Floats, Ints


@dataclass(frozen=True)
class OutsideFile:
    """The rows of known users, sorted by user and, if lists are judged, by list and place."""

    table: pa.Table
    rows: Rows
    catalogue: Dataset
    """With the items that have no row, and then those that only the file has."""
    known_items: int
    notes: list[str]
    left_out: float
    """The share of the rows whose users the dataset does not have."""
    starts: Ints
    """Where each list starts, and the last one's end. Without lists, each row stands alone."""
    list_scores: Floats
    """What the lists are ordered by, on any scale."""


def number_rows(dataset: Dataset, table: pa.Table, k: int | None) -> OutsideFile:
    """`k` is the judged length, if lists are judged."""
    user, notes = numbers_in(table["user_id"], dataset.user_ids), []
    if (user < 0).all():
        cause = "None of the file's users is in the dataset. Check how their ids are spelled."
        raise FairrecError("unknown_users", cause)
    left_out = float(np.mean(user < 0))
    if strangers := np.count_nonzero(user < 0):
        notes.append(
            f"{strangers:,} of {len(user):,} rows are of users whom the dataset does not have, "
            "and were left out."
        )
        table, user = table.filter(user >= 0), user[user >= 0]
    catalogue, known_items = with_items_of(table, dataset)
    item = numbers_in(table["item_id"], catalogue.item_ids)

    by_rank = "rank" in table.column_names
    key: Ints
    if k is None:
        order, key = np.argsort(user, kind="stable"), np.arange(len(user))
    else:
        place = table["rank"].to_numpy() if by_rank else -table["score"].to_numpy()
        key = _list_keys(table, user, k)
        order = np.lexsort((place, key))
        key = key[order]
    table, starts = table.take(order), np.flatnonzero(np.diff(key, prepend=-1, append=-1))
    rows = Rows(
        user[order], item[order], np.zeros(len(user), bool), dataset.n_users, catalogue.n_items
    )

    scores = rank_scores(np.arange(len(key)) - starts[:-1].repeat(np.diff(starts)))
    given = table["score"].to_numpy().astype(np.float64) if "score" in table.column_names else None
    # Where ranks and scores disagree, the ranks are what people saw.
    from_ranks = given is None or bool(((np.diff(given) > 0) & (np.diff(key) == 0)).any())
    list_scores = scores if given is None or from_ranks else given
    return OutsideFile(table, rows, catalogue, known_items, notes, left_out, starts, list_scores)


def with_idle_users(dataset: Dataset, table: pa.Table, assume_consent: bool | None) -> Dataset:
    """The dataset with those of the table's users who are in its users file, but have no row."""
    if dataset.idle_users is None:
        return dataset
    users, asked = dataset.user_table(), table["user_id"].unique().cast(dataset.user_ids.type)
    wanted = np.array(pc.is_in(users["user_id"], asked))
    wanted[: dataset.n_users] = True
    users = users.take(np.argsort(~wanted, kind="stable"))
    extended = replace(dataset, user_ids=users["user_id"][: wanted.sum()]).with_users(users)
    if assume_consent is None:  # Nobody was asked what their silence means.
        silent = (extended.consent == UNSTATED) & (np.arange(extended.n_users) >= dataset.n_users)
        return replace(extended, consent=np.where(silent, REFUSED, extended.consent))
    return extended


def histories_of(dataset: Dataset, positive_above: float | None, n_items: int) -> Rows:
    """The pairs that groups are inferred from, which leaves out those that were only shown.

    Any other kind of event says something about its user, so none needs a stated weight.
    """
    positive = np.ones(len(dataset.user), bool)
    if dataset.rating is not None and positive_above is not None:
        positive = ~(dataset.rating <= positive_above)  # A pair with no rating is positive.
    rows = Rows(dataset.user, dataset.item, positive, dataset.n_users, n_items)
    weights = (
        {kind: float(usual_weight(kind) != 0) for kind in dataset.log.kinds} if dataset.log else {}
    )
    if all(weights.values()):
        return rows
    chosen = np.zeros(len(rows), bool)
    chosen[dataset.event_rows()[dataset.events.weights(weights) > 0]] = True
    return rows.where(chosen)


def fingerprint(table: pa.Table) -> str:
    """A hash of the table's content, whatever format its file had."""
    digest = hashlib.sha256()
    for name in sorted(table.column_names):
        digest.update(name.encode())
        for part in column_bytes(table[name].combine_chunks()):
            digest.update(part)
    return digest.hexdigest()[:32]


def _list_keys(table: pa.Table, user: Ints, k: int) -> Ints:
    """One number for each list, rising with the user."""
    names, key = table.column_names, user.astype(np.int64)
    columns = list_rules.key_columns(
        names, lambda: list_rules.first_repeat(user, table["rank"]) is not None
    )
    list_rules.refuse_empty_keys(table, columns)
    for name in columns[1:]:
        key = np.unique(key << 32 | list_rules.codes(table[name]), return_inverse=True)[1]
    # The message is stored with the job, where the id of a user who has been erased must not be.
    list_rules.refuse_repeats(table, key, columns, naming_user=False)
    if k > 1:
        alone = int(np.count_nonzero(np.bincount(key) == 1))
        ranks = len(table["rank"].unique()) if "rank" in names else 0
        list_rules.refuse_rows_with_own_times(columns, len(key), alone, ranks)
    return key


def numbers_in(ids: pa.ChunkedArray, known: pa.Array) -> Ints:
    """Each id's place among the known ones, or -1."""
    numbers: Ints = pc.index_in(ids.cast(known.type), known).fill_null(-1).to_numpy()
    return numbers


def with_items_of(table: pa.Table, dataset: Dataset) -> tuple[Dataset, int]:
    """The dataset with its idle items and then the table's unknown ones, and how many it knew."""
    items = dataset.item_table()
    known = items["item_id"].combine_chunks()
    new = table["item_id"].filter(numbers_in(table["item_id"], known) < 0).unique().cast(known.type)
    items = pa.concat_tables([items, pa.table({"item_id": new})], promote_options="default")
    return replace(dataset, item_ids=items["item_id"]).with_items(items), len(known)
