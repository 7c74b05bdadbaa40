"""Correct a whole file of another system's candidates, a batch at a time."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairrec.corrections.interface import rank_scores, rerank_flat
from fairrec.corrections.lists.correction import ListCorrection
from fairrec.corrections.scores.correction import ScoreCorrection
from fairrec.downloads import Format, write_tables
from fairrec.errors import FairrecError
from fairrec.models.interface import UNKNOWN
from fairrec.reading.files.source import Source
from fairrec.reading.lists import ListBatch, list_batches
from fairrec.reading.options import FileOptions, Limits
from fairrec.recommender.labels import Id, as_text
from fairrec.recommender.recommender import Recommender
from fairrec.replacing import replacing_file
from fairrec.types import Floats, Ints

_ANY_SIZE = Limits(rows=sys.maxsize, unpacked_bytes=sys.maxsize)


@dataclass
class Summary:
    lists: int = 0
    rows: int = 0
    """Those that were written."""
    unknown_users: int = 0
    """Lists that stayed as they were, because the run does not know their user."""
    too_few_candidates: int = 0
    """Lists with no more candidates than places to fill."""


def rerank_file(
    model: Recommender,
    file: Source,
    output: str | Path,
    k: int | None = None,
    *,
    options: FileOptions | None = None,
    exclude: Iterable[Id] = (),
) -> Summary:
    """Write each list's k best (default: all) as `Recommender.rerank` gives them.

    The file is as for `read_scores`, with each list's rows next to one another. Items in `exclude`
    are left out. `output` is Parquet if its name ends so, else CSV, and appears only when whole.
    """
    model.rerank([], k)  # which refuses a model or a length that cannot serve
    reranker, output = _Reranker(model, k, as_text(exclude)), Path(output)
    if isinstance(file, str | Path) and output.exists() and output.samefile(file):
        raise FairrecError("same_file", "The output would replace the input. Name another file.")
    tables = map(reranker.rerank, list_batches(file, options, _ANY_SIZE, choosing=k != 1))
    first = next(tables)
    format: Format = "parquet" if output.suffix.lower() == ".parquet" else "csv"
    with replacing_file(output) as sink:
        reranker.summary.rows = write_tables(chain([first], tables), first.schema, sink, format)
    return reranker.summary


class _Reranker:
    def __init__(self, model: Recommender, k: int | None, exclude: list[str]) -> None:
        self.model, self.correction, self.k, self.summary = model, model.correction, k, Summary()
        self.exclude = pa.array(exclude, pa.string())
        self.places = k or (self.correction.k if isinstance(self.correction, ListCorrection) else 0)

    def rerank(self, batch: ListBatch) -> pa.Table:
        table = batch.table
        user = _numbers(table["user_id"].take(batch.starts), self.model.users.numbers)
        rows: Ints = np.flatnonzero(~pc.is_in(table["item_id"], self.exclude).to_numpy())
        owner = batch.owner[rows]
        lengths = np.bincount(owner, minlength=len(user))
        starts = lengths.cumsum() - lengths
        place = np.arange(len(rows)) - starts[owner]
        rows, scores = self._best_first(table, rows, owner, place)

        if self.correction:
            items = _numbers(table["item_id"], self.model.catalogue.numbers)[rows]
            lists = np.flatnonzero((user != UNKNOWN) & (lengths > 0))
            flat = user[lists], starts[lists], lengths[lists], items, scores
            order, scores = rerank_flat(self.correction, *flat)
            rows = rows[order]

        self.summary.lists += len(user)
        self.summary.unknown_users += int(np.count_nonzero(user == UNKNOWN))
        self.summary.too_few_candidates += int(np.count_nonzero(lengths <= self.places))
        kept = place < (self.k or len(rows))
        others = [name for name in table.column_names if name not in ("rank", "score")]
        best = table.select(others).take(rows[kept])
        return best.append_column("rank", [place[kept] + 1]).append_column("score", [scores[kept]])

    def _best_first(
        self, table: pa.Table, rows: Ints, owner: Ints, place: Ints
    ) -> tuple[Ints, Floats]:
        """The rows in their order within each list, and the scores that the correction is given."""
        given = {n: table[n].to_numpy() for n in ("rank", "score") if n in table.column_names}
        if "rank" in given:
            rows = _sorted_within(rows, owner, given["rank"][rows])
        of_scores = isinstance(self.correction, ScoreCorrection)
        if "score" not in given:
            if of_scores:
                cause = "This run corrects scores, and the file has only ranks."
                raise FairrecError("missing_column", f"{cause} Add a `score` column.")
            return rows, rank_scores(place)
        if of_scores or "rank" not in given:
            rows = _sorted_within(rows, owner, -given["score"][rows])
        scores = given["score"][rows]
        # Where a list's ranks and scores disagree, the ranks are what people would have seen.
        disagreeing = owner[1:][(scores[1:] > scores[:-1]) & (place[1:] > 0)]
        return rows, np.where(np.isin(owner, disagreeing), rank_scores(place), scores)


def _sorted_within(rows: Ints, owner: Ints, values: Floats) -> Ints:
    """Ties keep their order. Most files are sorted already, which is far quicker to check."""
    if ((values[1:] >= values[:-1]) | (owner[1:] != owner[:-1])).all():
        return rows
    return rows[np.lexsort((values, owner))]


def _numbers(ids: pa.ChunkedArray, known: dict[str, int]) -> Ints:
    coded = ids.dictionary_encode().combine_chunks()
    numbers = np.array([known.get(id_, UNKNOWN) for id_ in coded.dictionary.to_pylist()], int)
    found: Ints = numbers[coded.indices.to_numpy()]
    return found
