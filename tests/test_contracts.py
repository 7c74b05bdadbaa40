"""What every registered model keeps to, alone and under each correction that suits it."""

from dataclasses import replace

import numpy as np
import pytest

from fairrec import Recommender, registry
from fairrec.data.dataset import ALLOWED, REFUSED
from fairrec.data.sample import sample_dataset
from fairrec.models.top_k import NO_ITEM
from tests.models.neighbours import Neighbours
from tests.runs import SHORT, arrays_of, run, study_of, with_attribute

CLASSES = {kind: registry.model_class(kind) for kind in registry.MODELS} | {"example": Neighbours}
CASES = [
    (kind, objective, method)
    for kind, model in CLASSES.items()
    for objective in model.objectives
    for method in ("mf", "posterior")
] + [("factors", "rating", "drfo")]


@pytest.fixture(scope="module", autouse=True)
def registered_example():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(registry.MODELS, "example", "tests.models.neighbours:Neighbours")
        yield


@pytest.fixture(scope="module")
def dataset():
    dataset = sample_dataset(users=400, items=96, rows_per_user=20, disclosed=1, bias=0.15)
    return replace(dataset, consent=np.where(np.arange(400) % 4, ALLOWED, REFUSED))


@pytest.fixture(scope="module", params=CASES, ids="-".join)
def settings(request):
    kind, objective, method = request.param
    chosen = {"method": method, "objective": objective, "model": {"kind": kind}}
    return chosen | SHORT | {"accuracy_budget": 0.3, "simulate": {"known_ratio": 0.6}}


@pytest.fixture(scope="module")
def trained(dataset, settings):
    return run(dataset, **settings)


@pytest.fixture
def model(trained):
    return trained.model


def test_a_correction_narrows_the_gap_inside_its_budget(trained):
    result = trained.result
    before, after = (each.requirements[0].gap.true for each in (result.baseline, result.test))
    assert after == before if trained.spec.method == "mf" else after < 0.9 * before
    validation = result.validation
    assert abs(validation.model - validation.baseline) <= abs(
        validation.limit - validation.baseline
    )


def test_a_list_is_the_same_alone_and_in_a_batch(model):
    ids = model.users.ids[:24]
    for filters in ({}, {"categories": ["Sales", "Design"]}, {"candidates": ["job01"]}):
        alone = [model.recommend([each], **filters)[0] for each in ids]
        assert model.recommend(ids, **filters) == alone


def test_lists_fall_in_score_and_hold_only_what_is_allowed_and_unseen(model):
    users, allowed = np.arange(40), np.arange(96) % 3 > 0
    items, scores = model.corrected.top_k(users, 70, seen=model.seen, allowed=allowed)
    for user, row, row_scores in zip(users, items, scores, strict=True):
        left = set(np.flatnonzero(allowed)) - set(model.seen.of(user))
        assert sorted(row[: len(left)]) == sorted(left)
        assert (np.diff(row_scores[: len(left)]) <= 0).all()
        assert (row[len(left) :] == NO_ITEM).all()
        assert np.isnan(row_scores[len(left) :]).all()


def test_unknown_users_and_items_are_answered(model):
    [new] = model.recommend(["new"], history={"new": ["job01", "job30"]})
    assert (new["fallback"], len(new["items"])) == ("history", 10)
    pairs = [("u001", "job01"), ("u001", "?"), ("?", "job01"), ("?", "?")]
    assert np.isfinite([pair["score"] for pair in model.score(pairs)]).all()


def test_the_file_gives_the_same_answers(model, tmp_path):
    model.save(tmp_path / "model")
    loaded, ids = Recommender.load(tmp_path / "model"), [*model.users.ids[:20], "new"]
    history = {"new": ["job01"]}
    assert loaded.recommend(ids, history=history) == model.recommend(ids, history=history)
    assert arrays_of(loaded) == arrays_of(model)


def test_erasure_takes_a_users_row_out_of_every_array_and_changes_no_other_list(model):
    erased, others = model.without_users(["u002"]), model.users.ids[2:30]
    for part in filter(None, (erased.model, erased.correction)):
        assert all(np.shape(value)[:1] != (400,) for value in part.parts().values())
    assert erased.recommend(others) == model.recommend(others)
    assert erased.recommend(["u002"])[0]["fallback"] == "unknown_user"


def test_test_labels_and_hidden_answers_leave_it_identical(dataset, settings):
    # A refitted model learns from every row, and an automatic cut is placed by the labels' count.
    settings = settings | {"refit": False, "split": {"by": "time"}}
    study = study_of(dataset, **settings)
    codes, test = dataset.attributes["gender"].codes, study.split.test
    hidden = ~study.group_model.membership.disclosed
    in_test = np.isin(dataset.user * 96 + dataset.item, test.user * 96 + test.item)
    changed = with_attribute(dataset, np.where(hidden, 1 - codes, codes))
    changed = replace(changed, rating=np.where(in_test, 6 - dataset.rating, dataset.rating))
    assert arrays_of(run(changed, **settings).model) == arrays_of(run(dataset, **settings).model)


@pytest.mark.parametrize("name", registry.CRITERIA)
def test_every_criterion_gives_an_exact_finding_where_all_groups_are_known(small, name):
    criterion = registry.criterion_class(name)
    dataset = replace(small, item_values={"salary": np.linspace(30, 90, small.n_items)})
    column = {"column": "salary"} if "column" in criterion.options else {}
    requirements = [{"attribute": "gender", "criterion": name, **column}]
    trained = run(dataset, "posterior", attribute=None, requirements=requirements)
    [finding] = trained.result.test.requirements
    assert (finding.criterion, trained.result.test.covers) == (name, criterion.about)
    means = [mean.estimate for mean in finding.by_group.values()]
    assert finding.gap.estimate == pytest.approx(finding.gap.true) == np.ptp(means)
    assert finding.tolerance or finding.min_ratio
    assert criterion.title in trained.report()
