"""The audit of someone else's model, from a table of its scores or its top-k lists."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from fairrec.audit.exposure import audit_exposure, exposure_categories
from fairrec.audit.scores import ScoreAudit
from fairrec.audit.statistic import rmse
from fairrec.audit.summary import VERSIONS, count_users, group_notes, summarise_data
from fairrec.audit.verdict import add_list_verdict
from fairrec.data.dataset import Dataset
from fairrec.data.profile import Profile, describe
from fairrec.data.split import Rows
from fairrec.errors import FairrecError
from fairrec.groups.knowledge import learn_groups
from fairrec.groups.membership import read_membership
from fairrec.progress import OnProgress, Stages, silent
from fairrec.resolve import Spec, resolve_audit
from fairrec.results import AuditResult, Evaluation, GroupFigures
from fairrec.spec import AuditSpec
from fairrec.study import labelled_rows, true_groups
from fairrec.top_k import NO_ITEM
from fairrec.types import Floats, Ints, Mask


def settle(spec: Spec, table: pa.Table, profile: Profile) -> Spec:
    """The audit's final settings. By default ranks are judged as lists, and scores as scores."""
    criterion = spec.criterion or (
        "exposure" if "rank" in table.column_names else "demographic_parity"
    )
    if criterion != "exposure" and "score" not in table.column_names:
        raise FairrecError(
            "missing_column", f"`{criterion}` needs a `score` column. For ranks, use `exposure`."
        )
    return resolve_audit(spec.model_copy(update={"criterion": criterion}), profile)


def audit_outside(
    dataset: Dataset, table: pa.Table, spec: AuditSpec, *, on_progress: OnProgress = silent
) -> AuditResult:
    """`table` is as `read_scores` gives it. `dataset` has the users' groups and histories."""
    spec = settle(spec, table, describe(dataset))
    stages = Stages(on_progress, {"prepare": 1, "audit": 1})
    with stages("prepare"):
        histories, stated = labelled_rows(dataset, spec), read_membership(dataset, spec)
        knowledge, truth = learn_groups(histories, stated, spec), true_groups(stated)
        notes, data = group_notes(knowledge), summarise_data(histories, stated, dataset.fingerprint)
        dataset, table, rows = _numbered(dataset, table, notes)
        labels = _labels(table, rows, dataset, spec)
        rows = rows if labels is None else replace(rows, positive=labels)

    with stages("audit"):
        evaluation = Evaluation(by_group={name: GroupFigures() for name in stated.names})
        if "score" in table.column_names:
            scores = table["score"].to_numpy().astype(np.float64)
            if scores.min() < 0 or scores.max() > 1:
                notes.append("Scores lie outside 0 to 1. Gaps and `tolerance` are in their units.")
            elif labels is not None:
                evaluation.rmse = rmse(scores, rows)
            audit = ScoreAudit(rows, scores, knowledge, truth, spec, labelled=labels is not None)
            audit.fill(evaluation, scores)
        if spec.criterion == "exposure":
            by_rank = "rank" in table.column_names
            lists = _lists(rows, table["rank"].to_numpy() if by_rank else -scores, spec.k)
            _require_known_items(lists, data.items, dataset)
            categories = exposure_categories(dataset, spec, lists)
            found = audit_exposure(lists, categories, knowledge, truth) if categories else None
            add_list_verdict(evaluation, found, spec)
    return AuditResult(
        data=data,
        users=count_users(knowledge),
        reconstruction=knowledge.reconstruction.quality,
        test=evaluation,
        notes=notes,
        timings=stages.seconds,
        versions=VERSIONS,
    )


def _numbered(
    dataset: Dataset, table: pa.Table, notes: list[str]
) -> tuple[Dataset, pa.Table, Rows]:
    """The rows of known users in order, and the dataset with any new items at its end."""
    user = _numbers(table["user_id"], dataset.user_ids)
    if (user < 0).all():
        raise FairrecError(
            "unknown_users",
            "None of the file's users is in the dataset. Check how ids are spelled.",
        )
    if strangers := np.count_nonzero(user < 0):
        notes.append(
            f"{strangers:,} of {len(user):,} rows are of users whom the dataset does not have, "
            "and were left out."
        )
    new_items = table["item_id"].filter(_numbers(table["item_id"], dataset.item_ids) < 0).unique()
    item_ids = pa.concat_arrays([dataset.item_ids, new_items.cast(dataset.item_ids.type)])
    if len(new_items) and dataset.categories is not None:
        notes.append(f"{len(new_items):,} items are not in the dataset, and count in no category.")
    item = _numbers(table["item_id"], item_ids)
    order = np.lexsort((item, user))[strangers:]
    rows = Rows(
        user[order], item[order], np.zeros(len(order), bool), dataset.n_users, len(item_ids)
    )
    return replace(dataset, item_ids=item_ids), table.take(order), rows


def _numbers(ids: pa.ChunkedArray, known: pa.Array) -> Ints:
    numbers: Ints = pc.index_in(ids.cast(known.type), known).fill_null(-1).to_numpy()
    return numbers


def _labels(table: pa.Table, rows: Rows, dataset: Dataset, spec: AuditSpec) -> Mask | None:
    """From the file (0/1, or ratings), else from the dataset if it has every pair."""
    labels: Mask | None = None
    if "label" in table.column_names:
        given = table["label"].to_numpy()
        binary = np.isin(given, (0, 1)).all()
        labels = given > (0 if binary else spec.positive_above or 0)
    elif dataset.rating is not None:
        known = labelled_rows(dataset, spec)
        shape = (known.n_users, known.n_items)
        found = csr_array((known.positive + np.int8(1), known.item, known.offsets), shape)
        found = found[rows.user, rows.item]
        labels = found == 2 if found.all() else None
    if labels is None and spec.criterion == "equal_opportunity":
        raise FairrecError(
            "missing_column",
            "`equal_opportunity` needs to know which rows are positive. Add a `label` column.",
        )
    return labels


def _require_known_items(lists: Ints, n_known: int, dataset: Dataset) -> None:
    """Unknown items are in no category, so lists made of them would pass whatever they hold."""
    listed = lists[lists != NO_ITEM]
    if dataset.categories is not None and (share := np.mean(listed >= n_known)) > 0.5:
        raise FairrecError(
            "unknown_items",
            f"{share:.0%} of the listed items are not in the dataset, so their categories are "
            "unknown. Check how ids are spelled.",
        )


def _lists(rows: Rows, rank: Floats, k: int) -> Ints:
    """Each user's k items of lowest rank."""
    order = np.lexsort((rank, rows.user))
    place = np.arange(len(rows)) - rows.offsets[rows.user]
    lists = np.full((rows.n_users, k), NO_ITEM, np.int32)
    lists[rows.user[place < k], place[place < k]] = rows.item[order[place < k]]
    return lists
