"""The table of users: gathered from `users` and `interactions`, and laid over an earlier one."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from fairrec.data.overview import among
from fairrec.reading.cells.answers import (
    CONSENT,
    REFUSAL,
    contradictions,
    one_spelling,
    read_answers,
    refusing_users,
)
from fairrec.reading.cells.text import as_mask, as_text, matches
from fairrec.reading.files.layout import ABOUT_CONSENT, SPELLINGS, Layout, plain_name
from fairrec.reading.files.upload import LINE, SHOWN_FAULTS, Upload, quote
from fairrec.reading.options import Conventions

PERSONAL = re.compile(
    r"((first|given|middle|last|family|sur|full|nick|user|display|screen|real|customer|contact)_?)?name"
    r"|(.*_)?(e_?mail|(tele|cell_?|mobile_?)?phone|mobile_n(o|umber)|fax|address|street|ip|ssn"
    r"|social_security|passport|password|iban|credit_card|card_number|dob|date_of_birth"
    r"|birth_?(date|day))(_?(address|addr|number|no|line)?_?\d?)"
)
"""Columns that single a person out. They form no groups, so keeping them is only a risk."""
EMAIL = r"[^@\s]+@[^@\s]+\.\w+"
LEFT_OUT = "looks personal. To keep it, name it in the option `attributes`"
ABOUT_EVENTS = {
    "impression",
    "impressions",
    "recommendation_id",
    "event_attribution_source",
    "event_id",
}
"""Amazon Personalize's reserved columns, among others. A user may have only one value in them."""


@dataclass
class Statements:
    """What one file says about users."""

    upload: Upload
    options: Conventions
    earlier: Collection[str] = ()
    """The attributes that the dataset has already."""
    answers: dict[str, list[pa.Table]] = field(default_factory=dict)
    listed: pa.Array = field(default_factory=lambda: pa.array([], pa.string()))
    """The users of a `users` file, for whom an empty cell says "undisclosed"."""
    without_rows: pa.Array = field(default_factory=lambda: pa.array([], pa.string()))
    """Users with rows that were skipped. What they said holds even if no row is left."""
    varying: set[str] = field(default_factory=set)
    further: list[str] = field(default_factory=list)
    """The columns that may be about users, whether or not they are kept."""
    refusing: list[pa.Array] = field(default_factory=list)
    """A refusal holds even where its column is dropped."""

    def choose_columns(self, layout: Layout) -> None:
        chosen = self.options.attributes
        for name in layout.names:
            if name in SPELLINGS[self.upload.part] and name != CONSENT:
                continue
            self.further.append(name)
            if name == CONSENT or plain_name(name) in map(plain_name, chosen or []):
                self.answers[name] = []
            elif ABOUT_CONSENT.search(plain_name(name)) and CONSENT not in layout.names:
                raise self.upload.refusal(
                    "ambiguous_column",
                    f"{quote(name)} may hold refusals of inference. If true allows inference, "
                    f"make it `{CONSENT}` with the option `rename`. If it is about something "
                    "else, rename it to null, or name it in the option `attributes`.",
                )
            elif self.upload.part == "interactions" and name in self.options.varying:
                self.upload.ignore(name, "varies within a user")
            elif self.upload.part == "interactions" and plain_name(name) in ABOUT_EVENTS:
                self.upload.ignore(name, "is about the event, and is not used")
            elif chosen is None and is_personal(name) and not self._is_wanted(name):
                self.upload.ignore(name, LEFT_OUT)
            elif chosen is None:
                self.answers[name] = []
            else:
                self.upload.ignore(name, "is not in `attributes`")

    def take(self, batch: pa.Table) -> dict[str, pa.Table]:
        """Safe on any thread. A column that varies is dropped early, as it may be large."""
        taken = {}
        for name in self.answers.keys() & self.upload.report.columns.copy().keys():
            if not self._is_wanted(name) and holds_addresses(batch[name]):
                self.upload.ignore(name, LEFT_OUT)
                continue
            answers = read_answers(self.upload, batch, name, self.options)
            if not self._varies(name, answers):
                taken[name] = answers
        for name in set(self.further).difference(taken):
            self.refusing.append(refusing_users(batch, name))
        return taken

    def keep(self, taken: dict[str, pa.Table]) -> None:
        for name, answers in taken.items():
            self.answers[name].append(answers)

    def finish(self) -> None:
        for name, pieces in list(self.answers.items()):
            dropped = name not in self.upload.report.columns
            if dropped or not pieces or self._varies(name, pa.concat_tables(pieces)):
                self.refusing += [refusing_users(piece, "text") for piece in pieces]
                del self.answers[name]
            else:
                _fault_contradictions(name, [self])

    def _is_wanted(self, name: str) -> bool:
        """Whether the options ask for this column by name, or the dataset has it already."""
        own = self.upload.options
        named = [*(self.options.attributes or ()), *own.rename.values(), *(own.columns or ())]
        wanted = [plain_name(each) for each in [CONSENT, *named, *self.earlier] if each]
        return plain_name(name) in wanted

    def _varies(self, name: str, answers: pa.Table) -> bool:
        """Whether this is a column about interactions, such as a device, rather than users."""
        if self.upload.part == "users" or name == CONSENT or self.options.attributes:
            return False
        if varies := any(contradictions(answers)):
            self.varying.add(name)
            self.upload.ignore(name, "varies within a user")
        return varies


def is_personal(name: str) -> bool:
    return bool(PERSONAL.fullmatch(plain_name(name)))


def holds_addresses(cells: pa.Array) -> bool:
    """Whether the first cells are mostly e-mail addresses, whatever their column is called."""
    if not (pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)):
        return False
    text = as_text(cells[:200])
    return bool(2 * matches(text, EMAIL).sum() > (~matches(text, "")).sum())


def changed_users(active: pa.Array, files: list[Statements], earlier: pa.Table) -> pa.Table:
    """The whole rows of the `active` users, and then of the others that the files name.

    New answers replace earlier ones. An empty cell in a `users` file clears an attribute, but
    never lifts a refusal.
    """
    ids = with_idle(active, [users for file in files for users in (file.listed, file.without_rows)])
    before = earlier.filter(among(earlier, ids))
    before = before.take(pc.index_in(ids, before["user_id"].combine_chunks()))
    columns = {name: before[name].combine_chunks() for name in before.column_names}
    refusing = pa.chunked_array([users for file in files for users in file.refusing], pa.string())
    refused = as_mask(pc.is_in(ids, refusing.combine_chunks()))
    for name in dict.fromkeys(name for file in files for name in file.answers):
        having = [file for file in files if name in file.answers]
        if len(having) > 1:
            _fault_contradictions(name, having)
            having[-1].upload.raise_faults()
        answers = pa.concat_tables(piece for file in having for piece in file.answers[name])
        place = pc.index_in(ids, answers["user_id"].combine_chunks())
        text = answers["text"].combine_chunks()
        if name == CONSENT:
            columns[name] = pc.coalesce(pc.equal(text, "yes").take(place), columns[name])
            continue
        old = columns.get(name, pa.nulls(len(ids), pa.string()))
        declined = pc.equal(text, REFUSAL)
        refused |= as_mask(declined.take(place))
        known = pc.unique(earlier[name]).drop_null() if name in columns else []
        text = one_spelling(pc.if_else(declined, "", text), known)
        listed = pc.is_in(ids, pa.concat_arrays([file.listed for file in having]))
        columns[name] = pc.if_else(pc.or_(listed, place.is_valid()), text.take(place), old)
    consent = pc.if_else(refused, False, columns[CONSENT])
    return pa.table(columns | {"user_id": ids, CONSENT: consent})


def with_idle(active: pa.Array, listed: list[pa.Array]) -> pa.Array:
    """The ids that have rows, followed by those that are only listed."""
    others = pc.unique(pa.chunked_array(listed, pa.string()))
    return pa.concat_arrays([active, others.filter(pc.invert(pc.is_in(others, active))).sort()])


def _fault_contradictions(name: str, files: list[Statements]) -> None:
    tables = [pa.concat_tables(file.answers[name]) for file in files]
    answers = pa.concat_tables(tables)
    for rows in islice(contradictions(answers), SHOWN_FAULTS):
        first, second = answers.take(list(rows)).to_pylist()
        files[-1].upload.fault(
            second[LINE],
            name,
            f"user {quote(first['user_id'])} has two values: {quote(second['text'])} here, and "
            f"{quote(first['text'])} in {files[0].upload.where(first[LINE])}. Keep one.",
            "conflicting_values",
        )
