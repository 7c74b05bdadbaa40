"""This machine's GPUs."""

import json
import os
import subprocess
import sys
from functools import cache
from importlib.metadata import version

from fairrec_app.logs import log

PATIENCE = 120

# Torch also lists cards that it has no code for, so each card is tested with a computation.
_ASK_TORCH = """
import ctypes, json, os

# Without NVIDIA's driver this fails at once, which spares the seconds that importing torch takes.
try:
    ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
except OSError:
    raise SystemExit("NVIDIA's driver is not installed.")
import torch

def fault_of(card):
    try:
        ones = torch.ones(2, 2, device=f"cuda:{card}")
        (ones @ ones).sum().item()
    except Exception as error:
        return str(error)

torch.cuda.init()
cards = range(torch.cuda.device_count())
print(json.dumps([[torch.cuda.get_device_name(card), fault_of(card)] for card in cards]))
"""


@cache
def find_gpus() -> dict[str, str]:
    """Each working GPU's name, by the value of `CUDA_VISIBLE_DEVICES` that selects it alone."""
    cards = _ask_torch()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    selectors = visible.split(",") if visible else map(str, range(len(cards)))
    working = {}
    for selector, (name, fault) in zip(selectors, cards, strict=False):
        if fault is None:
            working[selector] = name
        else:
            _log_unusable(f"{name}: {fault}")
    return working


def _ask_torch() -> list[tuple[str, str | None]]:
    if version("torch").endswith("+cpu"):
        _log_unusable("This build of torch is for the CPU alone.")
        return []
    # In a process of its own, so that this one holds neither torch nor a GPU.
    command = [sys.executable, "-P", "-c", _ASK_TORCH]
    try:
        answer = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=PATIENCE
        )
    except subprocess.TimeoutExpired:
        _log_unusable(f"CUDA did not answer within {PATIENCE} s.")
        return []
    if answer.returncode:
        _log_unusable(answer.stderr[-500:] or f"CUDA crashed, with status {answer.returncode}.")
        return []
    return [(name, fault) for name, fault in json.loads(answer.stdout.splitlines()[-1])]


def _log_unusable(cause: str) -> None:
    log("gpu not usable", torch=version("torch"), cause=cause.strip())
