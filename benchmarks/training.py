"""A DRFO step, and the way from upload to a served DRFO model, in plain-autograd steps.

python -m benchmarks.training DATA_FOLDER [--device cuda]
"""

import argparse
import threading
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import torch

from app.launch import running_service
from benchmarks.cases import cases
from benchmarks.plain import median_seconds, plain_step_seconds
from fairrec.audit.statistic import MeanScore
from fairrec.client import Client
from fairrec.data.options import DatasetOptions
from fairrec.data.profile import describe
from fairrec.groups.ambiguity import AmbiguitySet
from fairrec.methods.drfo import RobustPenalty
from fairrec.resolve import resolve
from fairrec.spec import RunSpec
from fairrec.study import Study, prepare_study
from fairrec.training.base import base_model
from fairrec.training.rating import Batch, Trainer


class PeakMemory:
    """The most that a process and its children held at once, counting shared pages once."""

    def __init__(self, pid: int) -> None:
        self.process, self.gigabytes, self.done = psutil.Process(pid), 0.0, threading.Event()

    def __enter__(self) -> "PeakMemory":
        threading.Thread(target=self._watch).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.done.set()

    def _watch(self) -> None:
        while not self.done.wait(0.25):
            try:
                family = [self.process, *self.process.children(recursive=True)]
                total = sum(member.memory_full_info().pss for member in family)
            except psutil.NoSuchProcess:
                continue
            self.gigabytes = max(self.gigabytes, total / 1e9)


def drfo_step_seconds(study: Study, device: torch.device) -> tuple[float, float]:
    """Lines 8 to 12 of Algorithm 1, and the five sparse calls inside them on their own."""
    statistic = MeanScore(study.split.train, study.spec)
    base = base_model(study, device, lambda *_: None, None).weights
    trainer = Trainer(base, Batch(statistic.rows, device, statistic), 1e-3)
    ambiguity = AmbiguitySet(study.knowledge, statistic.weight)
    penalty = RobustPenalty(ambiguity, statistic.weight, study.spec.drfo)
    pattern, model = trainer.batch.blocks[0].pattern, trainer.model

    def kernels() -> float:
        values = pattern.dots(model.users, model.items)
        pattern.spread(pattern.totals(values))
        pattern.sum_by_user(values, model.items)
        return pattern.sum_by_item(values, model.users)[0, 0].item()

    def step() -> float:
        trainer.step(penalty)
        return model.offset.item()  # waits for a GPU

    return median_seconds(step, 100), median_seconds(kernels, 100)


def upload_to_served(folder: Path, spec: RunSpec) -> tuple[float, float]:
    with (
        TemporaryDirectory() as home,
        running_service(Path(home)) as service,
        Client(service.url, service.key) as client,
    ):
        time.sleep(6)  # a running service has its trainer ready
        with PeakMemory(service.process.pid) as memory:
            started = time.perf_counter()
            dataset = client.datasets.create(
                folder / "ml-1m/ratings.dat",
                folder / "ml-1m/users.dat",
                options=DatasetOptions(users={"columns": ["user_id", "gender"]}),
            )
            client.wait(dataset)
            run = client.wait(client.runs.create(dataset.id, **spec.model_dump(mode="json")))
            client.recommend(run.id, "1")
            seconds = time.perf_counter() - started
    result = run.result
    print(f"Through HTTP: {result.data.items} items; {result.data.groups}")
    print(f"Test RMSE of the base model: {result.baseline.rmse:.4f}; stages: {result.timings}")
    return seconds, memory.gigabytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    case = cases(arguments.data)["ML-1M gender"]
    spec = case.spec("drfo", 0, 0.3, device=arguments.device)
    study = prepare_study(case.dataset, resolve(spec, describe(case.dataset)))
    plain = plain_step_seconds(study.split.train, device=arguments.device)
    step, kernels = drfo_step_seconds(study, torch.device(arguments.device))
    print(f"A plain-autograd step on {len(study.split.train):,} rows: {1000 * plain:.0f} ms")
    print(f"A DRFO step: {1000 * step:.2f} ms, {plain / step:.0f}x faster")
    print(f"Its bare sparse kernels: {1000 * kernels:.2f} ms; the step is {step / kernels:.2f}x")
    seconds, gigabytes = upload_to_served(arguments.data, spec)
    print(
        f"Upload to served: {seconds:.1f} s, {seconds / plain:.0f} plain steps, {gigabytes:.2f} GB"
    )


if __name__ == "__main__":
    main()
