"""Where a sample stands in for all users, it gives what all of them would."""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import softmax
from sklearn.preprocessing import normalize

from fairrec.data import components
from fairrec.groups import regression
from fairrec.groups.regression import Covariates, regress


def test_sampled_curvature_gives_the_same_coefficients_and_sds_even_for_a_rare_group(monkeypatch):
    random, users = np.random.default_rng(0), 60_000
    shared = np.stack([np.ones(users), random.normal(size=users)])
    x = Covariates(shared, random.normal(size=(3, 1, users)))
    chance = softmax(x.log_odds(np.array([[0, 0.3, 1], [0.5, 0, 1], [-6, -0.5, 1]])), axis=0)
    group = (chance.cumsum(axis=0) < random.random(users)).sum(axis=0)
    assert np.count_nonzero(group == 2) < 200

    sampled = regress(x, group, [10, 1, 2])
    monkeypatch.setattr(regression, "CURVATURE_USERS", 10 * users)
    exact = regress(x, group, [10, 1, 2])

    # Only differences between groups bear on a probability.
    differences = np.kron(np.array([[1, -1, 0], [1, 0, -1]]), np.eye(3))
    sd, exact_sd = (np.linalg.norm(differences @ fit.spread, axis=1) for fit in (sampled, exact))
    np.testing.assert_allclose(sd, exact_sd, rtol=0.06)
    apart = differences @ (sampled.coefficients - exact.coefficients).ravel()
    assert (np.abs(apart) < 0.05 * exact_sd).all()


def test_sampled_components_find_planted_topics_and_place_their_rare_items(monkeypatch):
    random, users, items, topics = np.random.default_rng(0), 3000, 2000, 4
    user = np.arange(users).repeat(15)
    item = topics * (items // topics * random.random(len(user)) ** 3).astype(int) + user % topics
    histories = normalize(csr_array((np.ones(len(user)), (user, item)), (users, items)))
    monkeypatch.setattr(components, "SAMPLED_USERS", 1500)
    monkeypatch.setattr(components, "COMMON_ITEMS", 200)

    squares, found = components.main_components(histories, topics, seed=0)

    _, singular, exact = np.linalg.svd(histories[::3].toarray(), full_matrices=False)
    np.testing.assert_allclose(squares, singular[:topics] ** 2 / (users / 3), rtol=0.2)
    assert np.linalg.svd(found @ exact[:topics].T)[1].min() > 0.9
    places = normalize(found.T)
    rare = [each for each in range(1000, items) if places[each].any()]
    nearest = (places[rare] @ places[:topics].T).argmax(axis=1)
    assert np.mean(nearest == np.array(rare) % topics) > 0.99
