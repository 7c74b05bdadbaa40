"""Predict a user's group from that user's history (the paper's section 3.1, step 1)."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, cg

from fairrec.data.components import RowBlocks, main_components, tf_idf
from fairrec.data.split import Rows
from fairrec.groups.membership import Membership, one_hot
from fairrec.threads import for_each
from fairrec.types import Floats

FOLDS, FEWER_FOLDS, MANY_ANSWERS = 10, 3, 50_000
"""Each fold costs a fit. With many answers, two thirds of them teach nearly as much as all."""
RIDGE = 4.0
COMPONENTS, TASTES = 32, 8
ALIKE = 0.9
"""If the mean of the histories has at least this norm, they are so alike that float32 would lose
their differences when they are centred."""


def read_histories(rows: Rows, membership: Membership, seed: int) -> tuple[Floats, Floats]:
    """Score each user for each group, and summarise the users' tastes.

    The scores are zero for users without consent. The tastes are the histories' first principal
    components, with a column for each user who consented.

    The classifier is a ridge regression on tf-idf histories that gives extra weight to their
    principal components. Those are learned from undisclosed users too, which helps most when few
    disclosed. A disclosed user is scored by the one fold's model that never saw that user's group.
    Everyone else is scored by one random fold's model, because the mean of all folds would vary
    less, and that difference would make random disclosure look self-selected.
    """
    consent = membership.consent
    features = tf_idf(rows.where(consent[rows.user]))[np.flatnonzero(consent)]
    known = membership.disclosed[consent]
    target = one_hot(membership.group[membership.labelled], membership.n_groups)
    # Folds ignore the groups, so that nobody's answer decides which model scores that person.
    random, fold = np.random.default_rng([seed, 2]), np.zeros(len(known), int)
    folds = FOLDS if known.sum() < MANY_ANSWERS else FEWER_FOLDS
    for kind in (known, ~known):
        fold[kind] = random.permutation(kind.sum()) % folds

    mean = features.mean(axis=0)
    if np.linalg.norm(mean) > ALIKE:
        features = features.astype(np.float64)
        mean = features.mean(axis=0)
    squares, components = main_components(features, COMPONENTS, seed)
    target -= target.mean(axis=0)
    directions = _ridge(features, mean, squares, components, known, target, fold[known], folds)
    scores = np.zeros((len(fold), membership.n_groups))

    def score(held_out: int) -> None:
        users = np.flatnonzero(fold == held_out)
        scores[users] = features[users] @ directions[:, held_out] - mean @ directions[:, held_out]

    for_each(score, range(folds))
    logits = np.zeros((rows.n_users, membership.n_groups))
    logits[consent] = scores
    return logits, (features @ components[:TASTES].T).T.astype(np.float64, order="C")


def _ridge(
    features: csr_array,
    mean: Floats,
    squares: Floats,
    components: Floats,
    known: np.ndarray,
    target: Floats,
    fold: np.ndarray,
    folds: int,
) -> Floats:
    """Item weights, items by folds by groups. One dual solve serves every fold and group."""
    # The main components get as much prior variance as all items together, and each user 2.
    variance = max(1 - float(mean @ mean), 1e-6)
    main_variance = max(float(squares.sum() - mean @ mean), 1e-3 * variance)
    labelled = RowBlocks(features[np.flatnonzero(known)])
    # The last group's scores are minus the sum of the others'.
    shape = (len(target), folds, target.shape[1] - 1)
    trains = (fold[:, None] != np.arange(folds))[:, :, None]

    # Centring and the components enter through these narrow tables, so the rows stay sparse.
    along_mean = labelled.times(mean)
    along_main = labelled.times(components.T) - components @ mean

    def kernel(flat: Floats) -> Floats:
        dual = flat.reshape(len(target), -1)
        total = dual.sum(axis=0)
        scores = labelled.times(labelled.transposed_times(dual)) - np.outer(along_mean, total)
        scores -= along_mean @ dual - (mean @ mean) * total
        scores = scores / variance + along_main @ (along_main.T @ dual / main_variance)
        product: Floats = (scores.reshape(shape) * trains).ravel() + RIDGE * flat
        return product

    # The main components' eigenvalues grow with the users, and so would the number of iterations.
    # For each fold this inverts their part of the kernel, plus the rest's diagonal (Woodbury).
    diagonal, stretch = RIDGE + 1, 1 / main_variance + 1 / variance
    grams = np.array([(main := along_main[fold != each]).T @ main for each in range(folds)])
    inner = np.linalg.inv(grams + np.eye(len(components), dtype=mean.dtype) * diagonal / stretch)

    def precondition(flat: Floats) -> Floats:
        along = (along_main.T @ flat.reshape(len(target), -1)).reshape(-1, *shape[1:])
        along = np.einsum("fab,bfg->afg", inner, along).reshape(len(components), -1)
        solved: Floats = (flat - ((along_main @ along).reshape(shape) * trains).ravel()) / diagonal
        return solved

    wanted = (target[:, None, :-1] * trains).astype(mean.dtype).ravel()
    operator, inverse = (
        LinearOperator((len(wanted),) * 2, each, dtype=mean.dtype)
        for each in (kernel, precondition)
    )
    dual, _ = cg(operator, wanted, rtol=1e-2, maxiter=100, M=inverse)
    dual = dual.reshape(len(target), -1)
    weights = (labelled.transposed_times(dual) - np.outer(mean, dual.sum(axis=0))) / variance
    weights += components.T @ (along_main.T @ dual / main_variance)
    weights = weights.reshape(-1, *shape[1:])
    return np.concatenate([weights, -weights.sum(axis=2, keepdims=True)], axis=2)
