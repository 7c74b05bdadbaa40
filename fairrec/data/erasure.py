"""Taking users, their attributes or their consent out of a dataset."""

import ast
import re
from collections.abc import Callable, Collection
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from fairrec.data.dataset import Dataset
from fairrec.data.overview import among
from fairrec.data.parts import Part
from fairrec.reading.options import ErasureScope

QUOTED = re.compile(r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")""")
SHORTEST_ID_IN_A_CELL = 6


def erase(
    dataset: Dataset,
    user_ids: Collection[str],
    what: ErasureScope = "user",
    attributes: Collection[str] | None = None,
) -> Dataset:
    """The dataset without what these users took back; the same object if it had none of it.

    Args:
        dataset: It is not changed.
        user_ids: Those whom the dataset does not know are passed over.
        what: The whole `user`, an `attribute`, or only the `consent` to inference.
        attributes: Which to withdraw (default: all). That also refuses inference, or they
            would be guessed back.
    """
    before = Part.of(dataset)
    after = erase_from_part(before, user_ids, what, attributes)
    return dataset if after is before else after.to_dataset()


def erase_from_part(
    part: Part, user_ids: Collection[str], what: ErasureScope, attributes: Collection[str] | None
) -> Part:
    """As `erase`. Each part has whole rows for its users, so each is erased from by itself."""
    users = part.overview.users
    named = among(users, pa.array(list(user_ids), pa.string()))
    if not named.any():
        return part
    if what == "user":
        return part.without_users(named)
    changes: dict[str, bool | None] = {"allow_inference": False}
    if what == "attribute":
        held = set(users.column_names) - {"user_id", "allow_inference"}
        changes |= dict.fromkeys(held.intersection(attributes or held))
    for name, value in changes.items():
        column = pc.if_else(named, value, users[name])
        users = users.set_column(users.column_names.index(name), name, column)
    return part if users.equals(part.overview.users) else part.with_users(users)


def redact(message: str, is_erased: Callable[[str], bool]) -> str:
    """An error message without the lines that quote an erased user."""

    def quotes_user(line: str) -> bool:
        cells = []
        for quoted in QUOTED.findall(line):
            with suppress(SyntaxError, ValueError):
                cells.append(ast.literal_eval(quoted))
        # With the wrong separator, an id is only a part of a cell.
        parts = (part.strip() for cell in cells for part in re.split(r'[,;|\t"]|::', cell))
        long_parts = (part for part in parts if len(part) >= SHORTEST_ID_IN_A_CELL)
        return any(map(is_erased, [*cells, *long_parts]))

    note = "(A message about an erased user was removed.)"
    return "\n".join(note if quotes_user(line) else line for line in message.split("\n"))
