"""Install fairrec into ./.venv if needed, then run `fairrec ARGS`. `test` runs pytest."""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")


def install(extras: str) -> None:
    recipe = b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt"))
    stamp = VENV / f"installed-{hashlib.sha256(recipe + extras.encode()).hexdigest()[:16]}"
    if stamp.exists():
        return
    print("Installing fairrec into .venv; the first time takes a few minutes.", file=sys.stderr)
    if not BIN.exists():
        venv.create(VENV, with_pip=True)
    pip = [str(BIN / "python"), "-m", "pip", "install", "--quiet", "-c", "constraints.txt"]
    if subprocess.call([*pip, "-e", f".{extras}"], cwd=ROOT, stdout=sys.stderr):
        sys.exit("The installation failed: see pip's message above.")
    stamp.touch()


def main(args: list[str]) -> None:
    if sys.version_info < (3, 15):  # noqa: UP036 (this file runs before anything checks)
        sys.exit("fairrec needs Python 3.15 or newer.")
    if args[:1] == ["test"]:
        install("[dev]")
        os.chdir(ROOT)
        command = [str(BIN / "python"), "-m", "pytest", *args[1:]]
    else:
        install("")
        command = [str(BIN / "fairrec"), *args]
    if os.name == "nt":  # exec there detaches from the console
        sys.exit(subprocess.call(command))
    os.execv(command[0], command)


if __name__ == "__main__":
    main(sys.argv[1:])
