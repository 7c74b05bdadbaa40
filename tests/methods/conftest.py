import pytest

from fairrec.data.profile import describe
from fairrec.data.sample import sample_dataset
from fairrec.pipeline import train
from fairrec.resolve import resolve
from fairrec.spec import RunSpec
from fairrec.study import prepare_study

DEFAULTS = {"attribute": "gender", "assume_consent": True, "device": "cpu"}
SHORT = {"drfo": {"max_steps": 40}, "penalty": {"strengths": [1, 10], "max_steps": 20}}
"""For tests that are not about how fair the result is."""


def spec_of(method, **settings):
    return RunSpec(**DEFAULTS | settings, method=method)


def run(dataset, method, **settings):
    return train(dataset, spec_of(method, **settings))


def study_of(dataset, method="posterior", **settings):
    return prepare_study(dataset, resolve(spec_of(method, **settings), describe(dataset)))


@pytest.fixture(scope="session")
def labelled():
    """Everyone disclosed, and women like 0.08 more of what they rate."""
    return sample_dataset(users=1500, items=200, disclosed=1, bias=0.08)


@pytest.fixture(scope="session")
def small():
    return sample_dataset(users=400, items=100, rows_per_user=40, disclosed=1, bias=0.1)
