"""The chance that a user comes back to an item: a logistic regression on a few counts."""

import numpy as np
lazy from sklearn.linear_model import LogisticRegression

from fairrec.logistic import sigmoid
from fairrec.models.blend.timelines import Timelines
from fairrec.models.blend.trends import faded, trends
from fairrec.models.history import History
from fairrec.types import Floats, Ints, Mask

USUAL_SLOPES = {
    "repeats_lately": 0.3,
    "repeats_this_season": 0.6,
    "repeats_ever": 0.5,
    "repeats_by_others": 0.5,
    "repeats_rising": 0.3,
    "repeats_intercept": -2.0,
}
"""One for each column of `features`. They stand where validation rows are too few to learn from."""
LEAST_RETURNS = 50
MAX_ENTRIES = 200_000


def features(history: History, timelines: Timelines, entry: Ints, n_items: int) -> Floats:
    """A row for each entry of the timelines. `entry` says which one each event belongs to."""
    weight = history.weight / history.weight.mean()
    counts = [timelines.weight / history.weight.mean()] * 3
    if history.time is not None:
        ages = history.time[np.bincount(history.user).cumsum() - 1][history.user] - history.time
        counts[:2] = (
            np.bincount(entry, weight * faded(ages, history.time, life)) for life in (1 / 16, 1 / 4)
        )
    events, users = (
        np.bincount(item, minlength=n_items) for item in (history.item, timelines.item)
    )
    of_items = (events - users + 1) / (events + 5), trends(history, n_items, 1 / 16)[1]
    columns = [np.log(count + 0.05) for count in counts]
    columns += [np.log(each)[timelines.item] for each in of_items]
    return np.stack([*columns, np.ones(len(timelines.item))], axis=1, dtype=np.float32)


def learn_slopes(features: Floats, returned: Mask) -> dict[str, float]:
    """Mostly from the entries that are most like a habit, since those compete for a list."""
    is_frequent = features[:, 1] >= np.quantile(features[:, 1], 0.75)
    rows = np.flatnonzero(is_frequent | (np.arange(len(features)) % 8 == 0))
    rows = rows[:: len(rows) // MAX_ENTRIES + 1]
    if np.bincount(returned[rows], minlength=2).min() < LEAST_RETURNS:
        return USUAL_SLOPES
    regression = LogisticRegression(fit_intercept=False, solver="newton-cholesky")
    slopes = regression.fit(features[rows].astype(np.float64), returned[rows]).coef_[0]
    return dict(zip(USUAL_SLOPES, slopes.round(3).tolist(), strict=True))


def chances(features: Floats, chosen: dict[str, float]) -> Floats:
    slopes = np.array([chosen.get(name, usual) for name, usual in USUAL_SLOPES.items()])
    return sigmoid(features @ slopes).astype(np.float32)
