"""What this machine has to train on."""

import json
import os
import subprocess
import sys
from importlib.metadata import version

from joblib import cpu_count

_ASK_TORCH = """
import json, torch
print(json.dumps([torch.cuda.get_device_name(n) for n in range(torch.cuda.device_count())]))
"""


def find_gpus() -> dict[str, str]:
    """Each GPU's name, by the value of `CUDA_VISIBLE_DEVICES` that selects it alone."""
    if version("torch").endswith("+cpu"):
        return {}
    # Asked in a process of its own, so that the supervisor holds neither torch nor a GPU.
    answer = subprocess.run([sys.executable, "-P", "-c", _ASK_TORCH], capture_output=True)
    names = json.loads(answer.stdout) if answer.returncode == 0 else []
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    selectors = visible.split(",") if visible else map(str, range(len(names)))
    return dict(zip(selectors, names, strict=False))


def default_threads(slots: int) -> int:
    """An equal share of the cores that this process, or its container, may use."""
    return int(os.environ.get("OMP_NUM_THREADS") or max(1, cpu_count() // slots))


def trainer_environment(threads: int, gpu: str = "") -> dict[str, str]:
    """torch and Arrow follow OpenMP's variable; each BLAS has its own."""
    pools = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
    return dict.fromkeys(pools, str(threads)) | {"CUDA_VISIBLE_DEVICES": gpu}
