"""Runs the examples of the README and the docs against a real service, and checks their output.

A page's `sh` blocks run as one script, and its `python` blocks as another, each in a new folder
that holds the files of `fairrec sample .`. `$DATASET` is that sample's id, and `$RUN` a run on it.
For examples about scores, the folder `ratings` holds the sample with ratings, whose ids are in
`$RATING_DATASET` and `$RATING_RUN`. A block is left out if the line before it is
`<!-- not run: REASON -->`.

A `text` or `json` block that comes directly after an example shows what that example prints.
`tests/shown.py` says how closely it must match. After a change that moves the figures, run these
tests with `UPDATE_DOCS=1` to write the new numbers into the pages, and then read the prose again.
"""

import io
import os
import re
import runpy
import shutil
import subprocess
import sys
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import pytest

from fairrec.client import Client
from fairrec.data.job_board import JobBoard
from tests.servers import program
from tests.service import FAIR, TEST_ENV
from tests.shown import shows, with_printed_numbers

ROOT = Path(__file__).parent.parent
README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").rglob("*.md"))]
UNTIL_FENCE = r"(?:(?!```).*\n)*"
BLOCK = re.compile(rf"^```(\w*)\n{UNTIL_FENCE}```$", re.M)
EXAMPLE = re.compile(
    rf"^(<!-- not run: .+ -->\n+)?```(sh|python)\n({UNTIL_FENCE})```$"
    rf"(?:\n+```(?:text|json)\n({UNTIL_FENCE})```$)?",
    re.M,
)
FIXTURES = {
    "DATASET": "board",
    "RUN": "board_run",
    "RATING_DATASET": "dataset",
    "RATING_RUN": "run",
}
END = "-- end of example --"
PRINT_END = {"sh": f"echo '{END}'\n", "python": f"print('{END}', flush=True)\n"}


@dataclass(frozen=True)
class Example:
    code: str
    shown: str


def examples(page, language):
    found = EXAMPLE.findall(page.read_text(encoding="utf-8"))
    return [Example(*both) for skip, name, *both in found if name == language and not skip]


def update(page, blocks, outputs):
    content = page.read_text(encoding="utf-8")
    for block, printed in zip(blocks, outputs, strict=True):
        before, code, after = content.partition(block.code)
        renewed = with_printed_numbers(block.shown, printed)
        content = before + code + after.replace(block.shown, renewed, 1)
    page.write_text(content, encoding="utf-8")


def in_new_process(*interpreter):
    def execute(script):
        done = subprocess.run(
            [*interpreter, "-c", script],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=900,
        )
        assert done.returncode == 0, f"{done.stdout[-1500:]}\n{done.stderr[-3000:]}"
        return done.stdout

    return execute


def in_this_process(script):
    """Importing the libraries anew would take longer than most examples do."""
    names = {"__name__": "__main__"}
    with redirect_stdout(io.StringIO()) as printed:
        exec(script, names)
    for client in names.values():
        if isinstance(client, Client):
            client.close()
    return printed.getvalue()


def pages_with(language):
    return [pytest.param(page, id=page.name) for page in PAGES if examples(page, language)]


@pytest.fixture(scope="module")
def board_files(tmp_path_factory):
    return JobBoard().write(tmp_path_factory.mktemp("board"))


@pytest.fixture(scope="module")
def board(api, board_files):
    return api.upload(board_files)


@pytest.fixture(scope="module")
def board_run(api, board):
    return api.train(board, "posterior", **FAIR, accuracy_budget=0.05)


@pytest.fixture
def check(request, service, board_files, sample_files, tmp_path, monkeypatch):
    for folder, files in {tmp_path: board_files, tmp_path / "ratings": sample_files}.items():
        folder.mkdir(exist_ok=True)
        for file in files.values():
            shutil.copy(file, folder)
    env = {"FAIRREC_URL": service.url, "FAIRREC_KEY": service.key, "no_proxy": "127.0.0.1"}
    for name, value in (TEST_ENV | env).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)

    def run_and_compare(page, language, execute):
        blocks = examples(page, language)
        script = "".join(block.code + PRINT_END[language] for block in blocks)
        for tool in ("curl", "jq"):
            if tool in script:
                program(tool)
        for variable, fixture in FIXTURES.items():
            if re.search(rf"\b{variable}\b", script):
                monkeypatch.setenv(variable, request.getfixturevalue(fixture)["id"])
        outputs = execute(script).split(END)[:-1]
        if os.environ.get("UPDATE_DOCS"):
            update(page, blocks, outputs)
            blocks = examples(page, language)
        wrong = [
            f"The example\n{block.code}\nis shown to print\n{block.shown}\nbut printed\n{printed}"
            for block, printed in zip(blocks, outputs, strict=True)
            if not shows(block.shown, printed)
        ]
        if wrong:
            pytest.fail("\n".join(wrong), pytrace=False)

    return run_and_compare


@pytest.mark.parametrize("page", pages_with("sh"))
def test_shell_examples_print_what_is_shown(page, check):
    check(page, "sh", in_new_process(program("bash"), "-euxo", "pipefail"))


@pytest.mark.parametrize("page", pages_with("python"))
def test_python_examples_print_what_is_shown(page, check):
    """The README's get a new process, which also shows that the package's lazy imports work."""
    check(page, "python", in_new_process(sys.executable) if page == README else in_this_process)


def test_the_tutorials_pictures_can_be_drawn_again(board_run, tmp_path):
    folder = ROOT / "docs" / "tutorial"
    runpy.run_path(str(folder / "draw.py"))["draw"](board_run, tmp_path)
    assert {file.name for file in tmp_path.iterdir()} == {
        file.name for file in folder.glob("*.svg")
    }


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_example_escapes_under_another_name(page):
    languages = set(BLOCK.findall(page.read_text(encoding="utf-8")))
    assert not languages & {"bash", "shell", "console", "py", "output"}


def prose(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.+)$", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_local_links_lead_to_a_file_and_its_heading(page):
    def leads_somewhere(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    links = re.findall(r"\]\((?!\w+:)([^)\s]+)", prose(page))
    assert [link for link in links if not leads_somewhere(link)] == []


@pytest.mark.parametrize(
    ("shown", "printed", "expected"),
    [
        ('{"gap": 0.0123, "k": 10}', '{\n  "gap": 0.012467,\n  "k": 10\n}', True),
        ("gap 0.0123", "gap 0.0150", False),
        ("gap 0.0001", "gap 3e-05", True),
        ("gap 0.5", "gap -0.5", False),
        ("ratio 1.0", "ratio 1", True),
        ("users 3,000", "users 3,001", False),
        ("users 30", "users 300", False),
        ("verdict pass", "first line\nverdict   pass\nlast line", True),
        ("verdict pass", "verdict fail pass", False),
        ("a ... c", "a b b c", True),
        ("c ... a", "a b c", False),
        ("run_0646f1a2b3c4d5e6f70 done", "run_1646f1a2b3c4d5e6f7a done", True),
        ("run_0646f1a2b3c4d5e6f70", "audit_1646f1a2b3c4d5e6f7a", False),
        ('"run_..." ok', '"run_1646f1a2b3c4d5e6f7a" ok', True),
        ("Gap\n────\n1", "Gap\n──────\n1", True),
    ],
)
def test_the_comparison_forgives_only_what_differs_between_machines(shown, printed, expected):
    assert shows(shown, printed) == expected


def test_an_update_changes_numbers_and_never_words():
    printed = "pass: gap 0.04567 in Sales, 12 users"
    assert (
        with_printed_numbers("pass: gap 0.01 ... 9 users", printed) == "pass: gap 0.05 ... 12 users"
    )
    assert with_printed_numbers("fail: gap 0.01", printed) == "fail: gap 0.01"
