"""Runs the examples of the README and the docs against a real service.

A page's `sh` blocks run as one script, and its `python` blocks as another, each in a new folder
that holds the sample's files. `$DATASET` is the sample's id, and `$RUN` a run on it. A block is
left out if the line before it is `<!-- not run: REASON -->`.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.servers import program
from tests.service import TEST_ENV

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^(<!-- not run: [^\n]+ -->\n+)?```(\w*)\n(.*?)^```$", re.M | re.S)


def script(page, language):
    blocks = BLOCK.findall(page.read_text(encoding="utf-8"))
    return "\n".join(code for skip, name, code in blocks if name == language and not skip)


def pages_with(language):
    return [pytest.param(page, id=page.name) for page in PAGES if script(page, language)]


@pytest.fixture
def execute(service, run, sample_files, tmp_path):
    for file in sample_files.values():
        shutil.copy(file, tmp_path)
    env = os.environ | TEST_ENV
    env |= {"FAIRREC_URL": service.url, "FAIRREC_KEY": service.key, "no_proxy": "127.0.0.1"}
    env |= {"DATASET": run["dataset_id"], "RUN": run["id"]}
    env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), env["PATH"]])

    def call(*command):
        done = subprocess.run(
            command,
            cwd=tmp_path,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=900,
        )
        assert done.returncode == 0, f"{done.stdout[-1500:]}\n{done.stderr[-3000:]}"

    return call


@pytest.mark.parametrize("page", pages_with("sh"))
def test_shell_examples_run(page, execute):
    code = script(page, "sh")
    for tool in ("curl", "jq"):
        if tool in code:
            program(tool)
    execute(program("bash"), "-euxo", "pipefail", "-c", code)


@pytest.mark.parametrize("page", pages_with("python"))
def test_python_examples_run(page, execute):
    execute(sys.executable, "-c", script(page, "python"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_example_escapes_under_another_name_and_local_links_lead_somewhere(page):
    content = page.read_text(encoding="utf-8")
    assert not {name for _, name, _ in BLOCK.findall(content)} & {"bash", "shell", "console", "py"}
    links = re.findall(r"\]\((?!\w+:)([^)#\s]+)", BLOCK.sub("", content))
    assert [link for link in links if not (page.parent / link).exists()] == []
