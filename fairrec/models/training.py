"""The model before any correction, trained once for its rows and settings."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import torch
from safetensors import SafetensorError

from fairrec import stored
from fairrec.data.dataset import column_bytes
from fairrec.data.split import Learnable
from fairrec.errors import FairrecError
from fairrec.models.interface import Task, TrainableModel
from fairrec.progress import OnStep, Step
from fairrec.registry import model_class
from fairrec.replacing import write_whole
from fairrec.types import Floats, Ints, Location, Mask
from fairrec.versions import VERSIONS


@dataclass(frozen=True)
class Trained:
    model: TrainableModel
    chosen: dict[str, float]
    curve: list[Step]


def pick_device(name: str) -> str:
    if name == "cuda" and not torch.cuda.is_available():
        raise FairrecError("no_gpu", "`device: cuda` needs a GPU, and there is none. Use `auto`.")
    return "cuda" if name != "cpu" and torch.cuda.is_available() else "cpu"


def train_base(rows: Learnable, task: Task, on_step: OnStep, cache: Location | None) -> Trained:
    """Runs that share a `cache` folder share a model if their rows and settings are the same."""
    if cache is None or task.start:
        return _fit(rows, task, on_step)
    file = cache / f"{_key(rows, task)}.safetensors"
    try:
        parts = stored.decode(file.read_bytes())
    except FileNotFoundError, SafetensorError:
        base = _fit(rows, task, on_step)
        cache.mkdir(parents=True, exist_ok=True)
        search = {"search": [base.chosen, base.curve]}
        with suppress(FileNotFoundError):  # An erasure may delete the cache at any time.
            write_whole(file, stored.encode(base.model.parts() | search))
        return base
    chosen, steps = parts.pop("search")
    curve = [Step(**step) for step in steps]
    for step in curve:
        on_step(1.0, step)
    return Trained(_class_for(task).from_parts(parts), chosen, curve)


def _fit(rows: Learnable, task: Task, on_step: OnStep) -> Trained:
    curve = []

    def record(fraction: float, step: Step) -> None:
        curve.append(step)
        on_step(fraction, step)

    return Trained(*_class_for(task).fit(rows, task, record), curve)


def _class_for(task: Task) -> type[TrainableModel]:
    assert task.settings.kind
    return model_class(task.settings.kind)


def _key(rows: Learnable, task: Task) -> str:
    settings = replace(task, items=None)
    digest = hashlib.sha256(f"{settings}{VERSIONS}{rows.train.n_items}".encode())
    columns: list[Floats | Ints | Mask | None] = [rows.available]
    for part in rows.train, rows.validation:
        columns += [part.offsets, part.item, part.positive]
    if history := rows.train.history:
        columns += [history.user, history.item, history.weight, history.time]
    for column in columns:
        digest.update(b"none" if column is None else np.ascontiguousarray(column).data)
    if (items := task.items) is not None:
        for name in items.column_names:
            digest.update(name.encode() + b"".join(column_bytes(items[name].combine_chunks())))
    return digest.hexdigest()[:32]
