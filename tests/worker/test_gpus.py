"""The search for GPUs, against stand-ins for the driver and torch that fail as CUDA does."""

import json
import os

import pytest

from tests.service import Stack

TORCH = """
import os, types

def init():
    if os.environ["DRIVER"] == "old":
        raise RuntimeError("The NVIDIA driver on your system is too old")

cuda = types.SimpleNamespace(init=init, device_count=lambda: 2, get_device_name="AB".__getitem__)

def ones(*shape, device):
    import numpy
    if device == "cuda:0":
        raise RuntimeError("no kernel image is available for execution on the device")
    return numpy.ones(shape)
"""
DRIVER = """
import ctypes, os, sys

def load(name, *_, **__):
    if os.environ["DRIVER"] == "missing":
        raise OSError(f"{name}: cannot open shared object file")

if sys.argv[0] == "-c" and "-P" in sys.orig_argv:  # the process that asks torch
    ctypes.CDLL = load
"""
FIND = """
from fairrec_app import gpus, logs
logs.configure_logs()
print(gpus.find_gpus())
"""


@pytest.mark.parametrize(
    ("driver", "found", "cause"),
    [("missing", {}, "not installed"), ("old", {}, "too old"), ("new", {"5": "B"}, "A: no kernel")],
)
def test_a_gpu_that_cannot_compute_is_left_out_and_the_log_says_why(tmp_path, driver, found, cause):
    (tmp_path / "torch.py").write_text(TORCH)
    (tmp_path / "sitecustomize.py").write_text(DRIVER)
    (tmp_path / "torch-9.dist-info").mkdir()
    (tmp_path / "torch-9.dist-info/METADATA").write_text("Name: torch\nVersion: 9\n")
    paths = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    stack = Stack(tmp_path, PYTHONPATH=paths, DRIVER=driver, CUDA_VISIBLE_DEVICES="2,5")
    answer = stack.python("-c", FIND)
    assert answer.stdout == f"{found}\n"
    assert cause in json.loads(answer.stderr)["cause"]
