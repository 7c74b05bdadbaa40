"""Shortcuts for runs in the library."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from fairrec.data.dataset import Attribute
from fairrec.data.profile import describe
from fairrec.pipeline import train
from fairrec.requirements import prepare_targets
from fairrec.resolve import resolve
from fairrec.sources.study import prepare_study
from fairrec.spec import RunSpec

DEFAULTS = {"attribute": "gender", "assume_consent": True, "device": "cpu"}
SHORT = {"drfo": {"max_steps": 40}, "penalty": {"strengths": [1, 10], "max_steps": 20}}
"""For tests that are not about how fair the result is."""


def spec_of(method, **settings):
    return RunSpec(**DEFAULTS | settings, method=method)


def run(dataset, method, **settings):
    return train(dataset, spec_of(method, **settings))


def study_of(dataset, method="posterior", **settings):
    """A run's materials: the fields of its `Study`, its `targets`, and the first one's groups."""
    study = prepare_study(dataset, resolve(spec_of(method, **settings), describe(dataset)))
    histories = study.split.learnable.both
    targets, stated = prepare_targets(study.spec, study.dataset, histories.n_items, histories)
    groups = {"group_model": targets[0].group_model, "stated": stated[0]}
    return SimpleNamespace(**vars(study), study=study, targets=targets, **groups)


def with_attribute(dataset, codes, name="gender", values=("F", "M")):
    attribute = Attribute(list(values), np.asarray(codes))
    return replace(dataset, attributes=dataset.attributes | {name: attribute})


def arrays_of(recommender):
    """Every number that a model and its correction store."""
    parts = filter(None, (recommender.model, recommender.correction))
    return [
        value.tobytes() if isinstance(value, np.ndarray) else repr(value)
        for part in parts
        for value in part.parts().values()
        if value is not None
    ]
