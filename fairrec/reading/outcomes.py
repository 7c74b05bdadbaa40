"""Which rows of `interactions` say that a user responded to an item."""

import re
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairrec.data.kinds import kind_name, usual_weight
from fairrec.reading.cells.answers import NO, YES, is_blank
from fairrec.reading.cells.text import distinct, matches
from fairrec.reading.files.layout import plain_name
from fairrec.reading.files.upload import Upload, quote
from fairrec.types import Floats, Mask

MOST_UNRATED = 0.05
"""Beyond this share, empty ratings mean something, and leaving them out would bias the rest."""
NEGATIVE = (
    r"impressions?|shown|served|displayed|exposed|skip(ped)?|ignored?|dismiss(ed)?|rejected"
    r"|dislike[ds]?|negative|thumbs?.?down|(no|not|non|un).?(click|appl|lik|interest|relevant)\w*"
)
COUNT = re.compile(r"click|play|view|watch|listen|purchase|appl(y|ie|ication)|count$|quantity|qty")
OPINION = re.compile(r"rating|stars?(_|$)|grade|vote|thumb|feedback")
FEW_VALUES = 50


@dataclass
class Outcomes:
    """Watches the further columns of a file without ratings, whose every row counts as a like."""

    upload: Upload
    names: list[str]
    signs: dict[str, str] = field(default_factory=dict)
    """For a column that may hold outcomes, what shows it."""
    flags: dict[str, tuple[list[pa.Array], list[pa.Array]]] = field(init=False)
    """For a column of nothing but yes and no so far, the users who have each."""

    def __post_init__(self) -> None:
        self.flags = {name: ([], []) for name in self.names}

    def watch(self, batch: pa.Table) -> None:
        """Safe on any thread."""
        for name in set(self.names).difference(self.signs.copy()):
            plain = plain_name(name)
            if not COUNT.search(plain) and len(distinct(batch[name][:1000])[0]) > FEW_VALUES:
                self.flags.pop(name, None)
                continue
            text, codes = distinct(batch[name])
            yes, no, blank = (
                matches(text, f"{YES}|y|t"),
                matches(text, f"{NO}|n|f|-1"),
                is_blank(text),
            )
            numeric = (matches(text, r"[+-]?\d[\d.,]*") | blank).all() and not blank.all()
            if (negative := matches(text, NEGATIVE)).any():
                self.signs[name] = f"holds {quote(text.filter(negative)[0].as_py())}"
            elif (~blank).sum() > 1 and all(
                map(usual_weight, text.filter(~blank)[:FEW_VALUES].to_pylist())
            ):
                self.signs[name] = "holds kinds of event"
            elif numeric and (OPINION.search(plain) or (COUNT.search(plain) and no.any())):
                self.signs[name] = "holds ratings or counts"
            if not (yes | no | blank).all():
                self.flags.pop(name, None)
            for users, having in zip(self.flags.get(name, ()), (yes, no), strict=False):
                ids = batch["user_id"].combine_chunks()
                users.append(ids.dictionary.take(ids.indices.filter(having[codes]).unique()))

    def check(self) -> None:
        """Refuse to drop such a column unasked."""
        for name, users in self.flags.items():
            yes, no = (pa.chunked_array(pieces, pa.string()) for pieces in users)
            if pc.any(pc.is_in(yes, no.combine_chunks())).as_py():
                self.signs[name] = "is yes in some of a user's rows and no in others"
        for name in self.names:
            if name in self.signs and name not in self.upload.report.columns:
                raise self.upload.refusal(
                    "ambiguous_column",
                    f"{quote(name)} {self.signs[name]}, so it may say how users responded, and "
                    "without it every row counts as a like. With the option `rename`, call it "
                    "`event` (words such as view), `outcome` (0 and 1, or counts), `rating`, or "
                    "null if every row is a like.",
                )


def rated_rows(upload: Upload, ratings: Floats, kinds: list[pa.DictionaryArray]) -> Mask | None:
    """The rows that stay, or None for all. Empty ratings are NaN, and may become 0 in place.

    An event with a kind means something without a rating, so it stays unless the options say not.
    """
    empty = np.isnan(ratings)
    choice = upload.options.empty_ratings or upload.earlier.empty_ratings
    keeps_unrated = choice is None and "event" in upload.report.columns
    if choice == "zero":
        ratings[empty], empty = 0, np.zeros_like(empty)
    # An empty outcome is more likely a no than a gap.
    elif not (choice or keeps_unrated) and empty.mean() > (
        0 if upload.is_outcome else MOST_UNRATED
    ):
        raise upload.refusal(
            "invalid_value",
            f"{empty.sum():,} of {len(empty):,} rows have no rating in "
            f"{quote(upload.report.columns['rating'])}. Set the option `empty_ratings` to `skip` "
            "to leave them out, or to `zero`. To count every row as a like, skip the column with "
            "the option `rename`.",
            upload.first_unrated,
        )
    unrated = upload.earlier.unrated if upload.options.unrated is None else upload.options.unrated
    if unrated is None and keeps_unrated and not upload.is_outcome and _zero_fills(ratings, kinds):
        unrated = upload.settled["unrated"] = [0.0]
    if unrated:
        empty |= np.isin(ratings, np.array(unrated, ratings.dtype))
    if keeps_unrated:
        ratings[empty] = np.nan
        return None
    upload.report.unrated_rows = int(empty.sum())
    if empty.all():
        raise upload.refusal("empty_file", "no row has a rating.")
    return ~empty if empty.any() else None


def _zero_fills(ratings: Floats, kinds: list[pa.DictionaryArray]) -> bool:
    """Whether a kind such as `view` has no rating but 0, which then only fills the column.

    As ratings, these zeros would turn every view into a dislike.
    """
    if not (zero := ratings == 0).any():
        return False
    named = pa.chunked_array(kinds)
    with_zero, with_others = (
        {kind_name(kind) for kind in named.filter(rows).unique().to_pylist()}
        for rows in (zero, ~(zero | np.isnan(ratings)))
    )
    return any(map(usual_weight, with_zero - with_others))
