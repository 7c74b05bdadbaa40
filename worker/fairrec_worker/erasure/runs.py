"""The models, predictions and judged lists of runs."""

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from sqlalchemy import select
from sqlalchemy.orm import Session
from upath import UPath

from fairrec.audit.judged_lists import LISTS_FILE
from fairrec.recommender import Recommender
from fairrec_app.damage import reading
from fairrec_app.store.aliases import Alias
from fairrec_app.store.runs import MODEL_FILE, PREDICTIONS_FILE, RunJob
from fairrec_worker.erasure.rewriting import noting_damage, replacing, visit
from fairrec_worker.erasure.state import Erasure


def erase(erasure: Erasure) -> None:
    visit(erasure, RunJob, RunJob.dataset_id.in_(erasure.dataset_ids), _erase_from)


def mark_outdated(erasure: Erasure, session: Session, run: RunJob) -> None:
    """For a run that learned from what is erased."""
    run.reproducible = False
    erasure.note("runs", [run.id])
    # An uncorrected model never saw an attribute, given or inferred.
    if erasure.job.what == "user" or run.method != "mf":
        erasure.note("retrain", [run.id])
        erasure.note("aliases", session.scalars(select(Alias.name).filter_by(run_id=run.id)))


def _erase_from(erasure: Erasure, run: RunJob) -> None:
    # Each file by itself: a model must stop serving the users even if its predictions are damaged.
    tables, model = dict[str, pa.Table](), None
    has_lists = LISTS_FILE in (run.checksums or {})
    for name in [PREDICTIONS_FILE] + [LISTS_FILE] * has_lists:
        with noting_damage(erasure, run):
            if (rows := _new_rows(erasure, run, name)) is not None:
                tables[name] = rows
    with noting_damage(erasure, run):
        model = _new_model(erasure, run)
    if not tables and model is None:
        return

    def write(folder: UPath) -> None:
        if model is not None:
            model.save(folder / MODEL_FILE)
        for name, rows in tables.items():
            with (folder / name).open("wb") as file:
                pq.write_table(rows, file)

    with replacing(erasure, run, write) as session:
        row = session.get_one(RunJob, run.id)
        row.model_revision += 1
        erasure.note("models", [run.id])
        if tables:
            mark_outdated(erasure, session, row)


def _new_rows(erasure: Erasure, run: RunJob, name: str) -> pa.Table | None:
    with reading(run, run.folder, [name]), (run.folder / name).open("rb") as file:
        rows = pq.read_table(file)
        column = rows["user_id"]
    # A dictionary can hold the ids of users who have no row.
    stored = [getattr(chunk, "dictionary", chunk) for chunk in column.chunks]
    users = erasure.find(id for chunk in stored for id in chunk.unique().to_pylist())
    if not users or erasure.job.what != "user":
        return None
    user_ids = column.cast(pa.string())
    rows = rows.set_column(rows.column_names.index("user_id"), "user_id", user_ids)
    return rows.filter(pc.invert(pc.is_in(user_ids, pa.array(users, pa.string()))))


def _new_model(erasure: Erasure, run: RunJob) -> Recommender | None:
    with reading(run, run.folder, [MODEL_FILE]):
        before = Recommender.load(run.model_file)
    if erasure.job.what == "user":
        after = before.without_users(erasure.requested | erasure.found)
    else:  # Only those who were found: a refusal puts the id into the model.
        after = before.without_consent(erasure.found)
    return None if after is before else after
