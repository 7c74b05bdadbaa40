"""The rating model's schedule for large data, on data that is small enough for a test."""

import pytest

import fairrec
from fairrec.models.factors import rating


def test_large_steps_are_nearly_as_accurate_as_small_ones(labelled, monkeypatch):
    def train(**settings):
        spec = fairrec.RunSpec(method="mf", objective="rating", **settings)
        return fairrec.train(labelled, spec).result

    small = train()
    monkeypatch.setattr(rating, "MANY_ROWS", 0)
    large = train(refit=True)
    assert large.chosen["large_steps"]
    assert large.chosen["steps"] <= 32
    assert large.test.rmse == pytest.approx(small.test.rmse, rel=0.02)
    assert large.served.rmse < large.test.rmse  # It has seen the test rows.
