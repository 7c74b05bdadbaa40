"""The real datasets and attributes that the fairness benchmarks share."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fairrec.data.dataset import Attribute, Dataset
from fairrec.data.options import DatasetOptions
from fairrec.data.reading import read_dataset
from fairrec.spec import RunSpec

PAPER = {
    "positive_above": 3,
    "split": {"by": "stratified", "validation": 0.15, "test": 0.15},
    "assume_consent": True,
}
PAPER_FILTERS = {"min_user_interactions": 50, "min_item_interactions": 10}
ML_1M_USERS = {"users": {"columns": ["user_id", "gender", "age", "occupation", "zip"]}}
ML_100K_USERS = {"users": {"columns": ["user_id", "age", "gender", "occupation", "zip"]}}


@dataclass(frozen=True)
class Case:
    name: str
    dataset: Dataset
    settings: dict

    def spec(self, method: str, seed: int, known: float, refuse: float = 0, **more) -> RunSpec:
        simulate = {"known_ratio": known, "refuse_ratio": refuse}
        return RunSpec(**self.settings | more, method=method, seed=seed, simulate=simulate)


def ml_1m(folder: Path) -> Dataset:
    files = folder / "ml-1m/ratings.dat", folder / "ml-1m/users.dat"
    dataset, _ = read_dataset(*files, None, DatasetOptions(**ML_1M_USERS))
    return _with_student(dataset, {"4", "10"})


def ml_100k(folder: Path) -> Dataset:
    files = folder / "ml-100k/u.data", folder / "ml-100k/u.user"
    dataset, _ = read_dataset(*files, None, DatasetOptions(**ML_100K_USERS))
    return _with_student(dataset, {"student"})


def cases(folder: Path) -> Iterator[Case]:
    """Gender, age under 35 and being a student, on both datasets."""
    for name, dataset, filters in (
        ("ML-1M", ml_1m(folder), PAPER_FILTERS),
        ("ML-100K", ml_100k(folder), {}),
    ):
        for attribute, bins in (("gender", None), ("age", [35]), ("student", None)):
            settings = PAPER | filters | {"attribute": attribute, "bins": bins}
            yield Case(f"{name} {attribute}", dataset, settings)


def _with_student(dataset: Dataset, occupations: set[str]) -> Dataset:
    occupation = dataset.attributes["occupation"]
    studies = np.array([value in occupations for value in occupation.values], np.int32)
    student = Attribute(["no", "yes"], studies[occupation.codes])
    return replace(dataset, attributes=dataset.attributes | {"student": student})
