"""What the commands print. Results go to stdout; progress and errors go to stderr.

Ids, titles and group names are other people's text, so everything printed passes through `text`.
"""

import json
import os
import re
import shlex
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum
from pathlib import Path

from pydantic_core import to_jsonable_python
from rich import box, progress
from rich.console import Console
from rich.table import Table
from rich.text import Text

out = Console(markup=False, emoji=False, highlight=False)
err = Console(markup=False, emoji=False, highlight=False, stderr=True)

# Control characters, line separators, and the marks that reverse the direction of writing.
_ACTIVE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_STYLES = {
    "succeeded": "green",
    "pass": "bold green",
    "failed": "red",
    "fail": "bold red",
    "inconclusive": "yellow",
    "running": "cyan",
}


class ExitCode(IntEnum):
    FAILED = 1
    """A job failed or was cancelled."""
    REFUSED = 2
    """The command line or the request is at fault."""
    UNREACHABLE = 3
    DENIED = 4
    NOT_PASSED = 5
    """`--require-pass` was given, and the verdict is not `pass`."""


def text(value: object, style: str = "") -> Text:
    """Any value as inert text: no markup is read, and control characters are spelled out."""
    if isinstance(value, Text):
        return value
    if isinstance(value, float):
        value = f"{value:.4f}"
    elif isinstance(value, bool):
        value = "yes" if value else "no"
    elif isinstance(value, int):
        value = f"{value:,}"
    shown = "-" if value is None else str(value)
    return Text(_ACTIVE.sub(lambda match: ascii(match[0])[1:-1], shown), style)


def status(word: str | None) -> Text:
    """A job's state or a verdict, in its colour."""
    return text(word, _STYLES.get(word or "", ""))


def say(message: object = "", style: str = "") -> None:
    out.print(text(message, style), soft_wrap=not out.is_terminal)


def suggest(commands: dict[str, str]) -> None:
    """Lines to copy: each command's arguments, and what it is for."""
    # Through run.py the program is in a virtual environment that is not on the PATH.
    on_path = shutil.which("fairrec") or Path(sys.argv[0]).stem != "fairrec"
    program = "fairrec" if on_path else shlex.quote(os.path.relpath(sys.argv[0]))
    width = max(map(len, commands))
    for arguments, purpose in commands.items():
        command = text(f"  {program} {arguments:{width}}", "cyan")
        out.print(command + text(f"  # {purpose}", "dim"), soft_wrap=True)


def note(message: object, style: str = "") -> None:
    err.print(text(message, style), soft_wrap=True)


def print_table(
    columns: Sequence[str], rows: Iterable[Sequence[object]], *, title: str | None = None
) -> None:
    """Columns of numbers align right."""
    rows = list(rows)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, column in enumerate(columns):
        numeric = any(type(row[index]) in (int, float) for row in rows)
        table.add_column(text(column), justify="right" if numeric else "left")
    for row in rows:
        table.add_row(*map(text, row))
    if title:
        say()
        say(title, "bold")
    _print_unbroken(table)


def print_fields(fields: dict[str, object]) -> None:
    """Print names beside their values, leaving out those that are None."""
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim")
    grid.add_column()
    for name, value in fields.items():
        if value is not None:
            grid.add_row(text(name), text(value))
    _print_unbroken(grid)


def print_json(value: object) -> None:
    print(json.dumps(to_jsonable_python(value), indent=2))


def progress_bars() -> progress.Progress:
    """Give each task a `stage`. Where stderr is no terminal, only the last state is printed."""
    return progress.Progress(
        progress.SpinnerColumn(finished_text=Text("✓", "green")),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(bar_width=28),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[stage]}", style="dim", markup=False),
        console=err,
        redirect_stdout=False,
    )


@contextmanager
def counter(description: str, unit: str) -> Iterator[Callable[[int, int], None]]:
    """A progress bar, and the function that tells it how many are done of how many."""
    with progress_bars() as bars:
        task = bars.add_task(description, stage="")
        yield lambda done, total: bars.update(
            task, completed=done, total=total, stage=f"{done} of {total} {unit}"
        )


def _print_unbroken(table: Table) -> None:
    """A row stays one line, whatever the terminal's width, so that ids can be copied and found."""
    for segments in out.render_lines(table, out.options.update(width=100_000), pad=False):
        line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        out.print(line, soft_wrap=True)
