"""Each user's lean toward each group: a linear function of a vector that summarises the user's
history, and that does not depend on what anyone disclosed."""

from dataclasses import replace

import numpy as np

from fairrec.corrections.evidence import ListEvidence
from fairrec.corrections.interface import Correction, by_fold
from fairrec.corrections.lists.correction import ListCorrection
from fairrec.corrections.summaries import Summaries, common_consent, summarise
from fairrec.requirements import Target
from fairrec.types import Floats, Ints

COMPONENTS = 64


def with_leans(
    evidence: ListEvidence,
    targets: list[Target],
    user: Ints,
    contrast: Floats,
    weight: Floats,
    earlier: Correction | None,
) -> tuple[ListCorrection, Floats]:
    """A correction that moves no item yet, and the leans for the lists that belong to `user`.

    The users' answers are only used to scale and mix a few out-of-fold predictions of the groups,
    to suit `contrast`. Fitting a whole vector of weights to the answers would memorise them.
    """
    spec, consent = targets[0].criterion.spec, common_consent(targets)
    start = ListCorrection(consent, bool(spec.assume_consent), spec.k, np.zeros(0), np.zeros(0))
    weight = weight * consent[user] / (float(weight @ consent[user]) or 1)
    models = list({id(target.group_model): target.group_model for target in targets}.values())
    if evidence.user_vectors is None:
        summaries = _summaries_in(earlier) or summarise(targets, consent, COMPONENTS)
        parts = [summaries.group_weights(each.membership, consent)[:, :, 1:] for each in models]
        to_views = np.concatenate(parts, axis=2)
        views = by_fold(summaries.users[user], to_views, summaries.fold[user])
        to_views[:, -1] -= weight @ views
        views = views - weight @ views
        start = replace(
            start, user_vectors=summaries.users, item_vectors=summaries.items, fold=summaries.fold
        )
    else:  # The model takes one set of weights, which are fitted to the classifier's view.
        vectors = evidence.user_vectors[user].astype(np.float64)
        chances = np.hstack([each.reconstruction.chance[user, 1:] for each in models])
        wanted = (chances - weight @ chances) * weight[:, None]
        to_views = (_inverse_gram(vectors, weight) @ vectors.T @ wanted)[None]
        views = vectors @ to_views[0]
    mixing = _inverse_gram(views, weight) @ views.T @ contrast
    return replace(start, directions=to_views @ mixing), views @ mixing


def _summaries_in(correction: Correction | None) -> Summaries | None:
    if not isinstance(correction, ListCorrection):
        return None
    users, items, fold = correction.user_vectors, correction.item_vectors, correction.fold
    return None if users is None or items is None or fold is None else Summaries(users, items, fold)


def _inverse_gram(columns: Floats, weight: Floats) -> Floats:
    inverse: Floats = np.linalg.pinv(columns.T * weight @ columns, 1e-7, hermitian=True)
    return inverse
