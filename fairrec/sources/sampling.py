"""On large data, the stages before the refit work on a sample of users, as lists take most time.

The verdict is not affected, because the served model is judged on everyone's lists.
"""

from dataclasses import replace

import numpy as np

from fairrec.data.split import Rows
from fairrec.requirements import Target
from fairrec.sources.study import Setting, Study

USERS, USERS_AFTER_START = 20_000, 5_000
"""A run that searches nothing needs fewer."""
DISCLOSED_PER_GROUP = 300


def on_sample(study: Study, targets: list[Target], users: int) -> Study:
    """With about so many users judged on validation and test rows. It takes more where few have
    such rows, or where a group is small."""
    spec = study.spec
    if spec.objective != "ranking" or not spec.refit:
        return study
    if any(target.criterion.needs_labels for target in targets):
        return study  # Its verdict rests on the test rows.
    memberships = [target.group_model.membership for target in targets]
    smallest = min((each.sizes(each.disclosed).min() for each in memberships), default=np.inf)
    draw = np.random.default_rng([spec.split.seed, 8]).random(study.rows.n_users)

    def sampled(setting: Setting, held_out: Rows) -> Setting:
        judged = _with_positives(held_out)
        share = max(users / setting.users.sum(), users / 3 / max(judged, 1))
        chosen = draw < max(share, DISCLOSED_PER_GROUP / smallest)
        return replace(setting, users=setting.users & chosen)

    study = replace(study, validation=sampled(study.validation, study.split.learnable.validation))
    test = sampled(study.test, study.split.test)
    if np.array_equal(test.users, study.test.users):
        return study
    kept = test.users[study.split.test.user]
    rows = study.split.test.where(kept)
    counts = {"test_rows": len(rows), "test_users": _with_positives(rows)}
    return replace(
        study,
        split=replace(study.split, test=rows),
        test=test,
        test_time=None if study.test_time is None else study.test_time[kept],
        summary=study.summary.model_copy(update=counts | {"sampled_users": int(test.users.sum())}),
    )


def _with_positives(rows: Rows) -> int:
    return int(np.count_nonzero(rows.where(rows.positive).counts))
