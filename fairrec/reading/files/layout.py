"""Which row is the header, and which column is which."""

import re
import unicodedata
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from fairrec.errors import FairrecError
from fairrec.reading.files.headerless import (
    ASK,
    MATRIX,
    default_columns,
    is_matrix,
    is_placeholder,
    stands_out,
)
from fairrec.reading.files.upload import LINE, Upload, quote
from fairrec.reading.options import MAX_COLUMNS

type Record = tuple[int, list[str]]
"""A row's line and its cells."""

HEAD_ROWS = 50
# Spellings without case or punctuation. The groups between bars are tried in turn, so that
# `user_id` wins over a `user` beside it.
USER = "userid | uid customerid memberid visitorid reviewerid accountid | user customer username"
ITEM = (
    "itemid | iid movieid productid bookid articleid artistid trackid songid videoid jobid"
    " businessid animeid contentid isbn asin sku | item movie product artist"
)
CONSENT = "allowinference | allowsinference inferenceallowed inferenceconsent"
TIMESTAMP = (
    "timestamp | datetime eventtime eventtimestamp ratedat servedat shownat requesttime"
    " unixreviewtime ts | date | time | createdat"
)
OUTCOME = (
    "clicked click isclick isclicked applied apply liked like purchased purchase bought converted"
    " conversion relevant relevance reward isliked isapplied hasclicked hasapplied"
)
SPELLINGS = {
    "interactions": {
        "user_id": USER,
        "item_id": ITEM,
        "rating": "rating | ratings bookrating userrating stars overall | score | label | outcome"
        f" | {OUTCOME} eventvalue",
        "event": "event eventtype | eventname eventkind | interactiontype actiontype activitytype"
        " behaviortype behaviourtype | action behavior behaviour",
        "timestamp": TIMESTAMP,
        "allow_inference": CONSENT,
    },
    "users": {"user_id": USER + " | id", "allow_inference": CONSENT},
    "items": {
        "item_id": ITEM + " | id",
        "title": "title | movietitle booktitle | name itemname productname",
        "description": "description | itemdescription productdescription jobdescription | desc"
        " | synopsis | overview | summary",
        "categories": "categories | category genres genre | categoryl1 | class",
        "available_from": "availablefrom | availablesince validfrom | postedat dateposted"
        " | creationtimestamp",
        "available_until": "availableuntil | availableto validuntil validthrough validto"
        " | expiresat expires expiry expirydate expirationdate | closingdate",
    },
    "scores": {
        "user_id": USER,
        "item_id": ITEM,
        "score": "score | prediction pred predicted predictedrating probability est yscore ypred",
        "rank": "rank | position",
        "label": f"label | ytrue target actual | outcome | {OUTCOME} eventvalue | rating",
        "request_id": "requestid | reqid recommendationid slateid listid queryid searchid"
        " | impressionid | request",
        "timestamp": TIMESTAMP,
    },
}
# A like may be taken back, so its latest row counts. A click stays a click.
LASTING_OUTCOMES = {"outcome", *OUTCOME.split()} - {"like", "liked", "isliked", "relevance"}
ABOUT_CONSENT = re.compile(r"infer|consent|profiling|(^|_)(opt(ed)?_?(in|out)|do_?not)(_|$)")
RECBOLE_TYPE = re.compile(r":(token|float)(_seq)?\s*$")


@dataclass(frozen=True)
class Layout:
    positions: dict[str, int]
    """Where each column that is read stands in the file."""
    width: int
    header: list[str] | None
    start: int
    """The line of the header, or the last before the data."""
    constants: dict[str, str] = field(default_factory=dict)
    """Further columns, each with the one value that a folder's name gives it."""

    @property
    def names(self) -> list[str]:
        return [*self.positions, *self.constants]

    def table(self, records: Sequence[Record]) -> pa.Table:
        columns = {
            name: pa.array([cells[at] if at < len(cells) else "" for _, cells in records], "string")
            for name, at in self.positions.items()
        }
        return pa.table(columns | {LINE: pa.array([line for line, _ in records], pa.int64())})


type Opened = tuple[Layout, Iterator[pa.Table]]


def plain_name(name: str) -> str:
    """`Age Group`, `ageGroup` and RecBole's `age_group:token` are all `age_group`."""
    name = RECBOLE_TYPE.sub("", unicodedata.normalize("NFKC", name[:200]))
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)
    return re.sub(r"[\s\x00-/:-@\[-`{-\x7f]+", "_", name).strip("_").lower()


def stored_name(name: str, known: Container[str]) -> str:
    """Headers are normalised on reading, so `Age Group` must find `age_group`."""
    return plain_name(name) if name not in known and plain_name(name) in known else name


def id_columns(upload: Upload) -> list[str]:
    return [name for name in SPELLINGS[upload.part] if name in ("user_id", "item_id")]


def find_header(upload: Upload, head: Sequence[Record]) -> int | None:
    """The place in `head` of the row that names the ids; of several, the one that names most."""
    best, most = None, (0, 0)
    for place, (_, cells) in enumerate(head):
        cells = cells[: upload.limits.columns]
        if given := upload.options.columns:
            # The same word elsewhere in a row is data, such as a role called `user`.
            roles = _roles(upload, given)
            cells = [cell if [at] in roles.values() else "" for at, cell in enumerate(cells)]
        roles = _roles(upload, _renamed(upload, [*cells, *upload.constants]))
        named = len(roles), sum(bool(cell.strip()) for cell in cells)
        if set(id_columns(upload)) <= set(roles) and named > most:
            best, most = place, named
    return best


def lay_out(upload: Upload, head: Sequence[Record]) -> Layout:
    """From the first rows that are not empty."""
    if not head:
        raise upload.refusal("empty_file", "the file has no rows.")
    upload.check_size(columns=max(len(cells) for _, cells in head))
    place = find_header(upload, head)
    if place is not None:
        upload.report.title_rows = place
        return named_layout(upload, head[place][1], head[place][0])

    place = next((at for at, (_, cells) in enumerate(head) if len(cells) > 1), 0)
    rows = [cells for _, cells in head[place:]]
    if not upload.options.rename and is_placeholder(upload, rows):
        place, rows = place + 1, rows[1:]
    elif _looks_like_header(upload, rows):
        upload.report.title_rows = place
        return named_layout(upload, rows[0], head[place][0], MATRIX if is_matrix(rows) else "")
    try:
        names = (
            upload.options.columns
            or _earlier_columns(upload, rows)
            or default_columns(upload, rows)
        )
    except FairrecError:
        if upload.guesses is None:
            raise
        names = []
    upload.report.title_rows, upload.report.header = place, False
    return _place(upload, names, len(rows[0]), None, head[place][0] - 1)


def named_layout(upload: Upload, header: list[str], line: int = 0, advice: str = "") -> Layout:
    upload.check_size(columns=len(header))
    cells = [*header, *upload.constants]
    if unknown := set(map(plain_name, upload.options.rename)) - set(map(plain_name, cells)):
        cause = f"`rename` names {_listed(sorted(unknown))}, but the columns are {_listed(cells)}."
        raise upload.refusal("missing_column", cause)
    names = upload.options.columns or _renamed(upload, header)
    return _place(upload, names, len(header), header, line, advice)


def _earlier_columns(upload: Upload, rows: list[list[str]]) -> list[str | None] | None:
    """An append without a header has the columns of the file before it."""
    names, ids = upload.earlier.columns, id_columns(upload)
    if not names or len(names) == len(rows[0]):
        return names
    if names[: len(ids)] != ids:
        cause = (
            f"the file has no header, and does not have the {len(names)} columns that the "
            "dataset's earlier file had."
        )
        raise upload.refusal("missing_column", f"{cause} {ASK}")
    return None


def _renames(upload: Upload) -> dict[str, str | None]:
    """Those given, and those of earlier files that they leave open."""
    given = {plain_name(old): new for old, new in upload.options.rename.items()}
    taken = set(_roles(upload, list(given.values()))) if given else set()
    kept = upload.earlier.rename.items()
    return {
        old: new for old, new in kept if not (taken and taken & set(_roles(upload, [new])))
    } | given


def _renamed(upload: Upload, header: Sequence[str]) -> list[str | None]:
    rename = _renames(upload)
    names = [re.sub(r"^unnamed_\d+$|^index_level_\d+$", "", plain_name(cell)) for cell in header]
    units_off = [plain_name(re.sub(r"[(\[].*", "", cell[:200])) for cell in header]
    known = _roles(upload, units_off)
    bare = {at for places in known.values() for at in places}
    return [
        rename.get(name, units_off[at] if at in bare else name) for at, name in enumerate(names)
    ]


def _squeezed(name: str | None) -> str:
    return plain_name(name).replace("_", "") if name else ""


def _roles(upload: Upload, names: Sequence[str | None]) -> dict[str, list[int]]:
    squeezed = list(map(_squeezed, names))
    roles = {}
    for role, spellings in SPELLINGS[upload.part].items():
        # Of `book_id` and `isbn`, the id is the one that the interactions use.
        related = _squeezed(upload.related.get(role))
        for group in map(str.split, f"{spellings} | {related}".split("|")):
            if places := [at for at, name in enumerate(squeezed) if name in group]:
                roles[role] = [at for at in places if squeezed[at] == related] or places
                break
    return roles


def _place(
    upload: Upload,
    given: Sequence[str | None],
    width: int,
    header: list[str] | None,
    start: int,
    advice: str = "",
) -> Layout:
    if len(given) > width:
        cause = f"`columns` has {len(given)} names, but the file has {width} columns."
        raise upload.refusal("missing_column", cause)
    cells = [*(header or [""] * width), *upload.constants]
    labels = [cell.strip()[:200] or f"column {at + 1}" for at, cell in enumerate(cells)]
    names = [*given, *[None] * (width - len(given)), *_renamed(upload, list(upload.constants))]
    for role, places in _roles(upload, names).items():
        for at in places:
            if role == "rating":
                upload.is_outcome = _squeezed(names[at]) in LASTING_OUTCOMES
            names[at] = role
    if upload.guesses is not None:
        upload.guesses[:] = names[:width]
        return Layout({str(at): at for at in range(width)}, width, header, start)
    positions: dict[str, int] = {}
    for at, name in enumerate(names):
        if not name:
            upload.report.ignored_columns[labels[at]] = "has no name, or the options skip it"
        elif (first := positions.setdefault(name, at)) != at and at < width:
            both = f"{quote(labels[first])} and {quote(labels[at])}"
            cause = f"{both} could both be `{name}`. Skip one with the option `rename`, as null."
            raise upload.refusal("ambiguous_column", cause)
    if missing := [name for name in id_columns(upload) if name not in positions]:
        raise upload.refusal(
            "missing_column",
            f"no column is `{'` or `'.join(missing)}`; the columns are {_listed(labels)}. Say "
            "which is which with the option `rename`, or `columns` for a file with no header. "
            f"{advice}".strip(),
        )
    upload.report.columns = {name: labels[at] for name, at in positions.items()}
    _remember(upload, names[:width], header)
    values = dict(enumerate(upload.constants.values(), width))
    inside = {name: at for name, at in positions.items() if at < width}
    constants = {name: values[at] for name, at in positions.items() if at >= width}
    return Layout(inside, width, header, start, constants)


def _remember(upload: Upload, names: Sequence[str | None], header: list[str] | None) -> None:
    """Note each column's meaning by its place and by its name, for appends."""
    kept = [name[:200] if name else None for name in names]
    if upload.is_outcome:
        kept = ["outcome" if name == "rating" else name for name in kept]
    rename = _renames(upload) | dict(zip(map(plain_name, header or ()), kept, strict=False))
    changed = [(old, new) for old, new in rename.items() if old and old != new]
    upload.settled |= {"columns": kept[:MAX_COLUMNS], "rename": dict(changed[-MAX_COLUMNS:])}


def _looks_like_header(upload: Upload, rows: list[list[str]]) -> bool:
    """Whether a first row that lacks the ids' usual names is still no row of data."""
    if given := upload.options.columns:
        roles = _roles(upload, given)
        if any(re.fullmatch(r"[\d\W]*", cell) for cell in rows[0][: len(given)]):
            return False
        odd = {role for role, places in roles.items() if stands_out(rows, places[0])}
        if odd & {"rating", "timestamp", "score", "rank"}:
            return True
        if odd >= set(id_columns(upload)):
            raise upload.refusal(
                "ambiguous_column",
                f"the first row, {_listed(rows[0])}, could be a header or data. If it is a "
                "header, use the option `rename` instead of `columns`. If not, add one.",
            )
        return False
    if upload.options.rename:
        return True
    if any(re.fullmatch(r"\W*\d[\d\W]*", cell) for cell in rows[0]):
        return False
    named = not any(re.search(r"\d", cell) for cell in rows[0])
    if named and _roles(upload, _renamed(upload, rows[0])):
        return True
    # Items have titles, so a row of theirs may well stand out.
    columns = range(len(rows[0])) if named or upload.part != "items" else []
    return any(stands_out(rows, at) for at in columns)


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(quote, list(names)[:20]))
