"""The stored model, asked by id, against answers worked out from dense arrays."""

import csv
import io
import itertools
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import safetensors.numpy
from scipy.optimize import minimize
from upath import UPath

from fairrec.corrections.lists.correction import ListCorrection
from fairrec.data.dataset import ALLOWED, REFUSED, Dataset
from fairrec.downloads import write_tables
from fairrec.errors import FairrecError
from fairrec.recommender import Recommender, export
from fairrec.recommender.building import build_recommender
from fairrec.sources.study import labelled_rows
from tests.models.test_top_k import dense_scores, random_weights

USERS = sorted(["007", "7", "NA", "a/b", "=1+1", "-5", "é", *(f"u{n:02}" for n in range(23))])
ITEMS = [f"i{n:02}" for n in range(60)]
HAS = np.random.default_rng(5).random((len(USERS), len(ITEMS))) < 0.3
CATEGORIES = [["even"] * (n % 2 == 0) + ["third"] * (n % 3 == 0) for n in range(len(ITEMS))]
DATASET = Dataset(
    pa.array(USERS),
    pa.array(ITEMS),
    *HAS.nonzero(),
    rating=None,
    timestamp=None,
    consent=np.full(len(USERS), ALLOWED),
    titles=pa.array([f"Title {n}" if n % 2 else None for n in range(len(ITEMS))]),
    categories=pa.array(CATEGORIES),
)


def build(weights, dataset=DATASET, unfiltered=None, correction=None):
    rows = labelled_rows(dataset, 3)
    return build_recommender("factors", weights, correction, rows, dataset, unfiltered or dataset)


def list_correction(weights, assumes_consent=False):
    """For half of the users. The others keep the base model's lists."""
    (n_users, n_items), random = weights.shape, np.random.default_rng(2)
    consent, shifts = random.random(n_users) < 0.5, random.normal(size=(n_items, 4))
    return ListCorrection(consent, assumes_consent, 10, np.eye(4)[None], shifts)


def true_scores(model):
    shifted = replace(model.model, item_shifts=model.correction.item_weights)
    consent = model.correction.consent[:, None]
    return np.where(consent, dense_scores(shifted), dense_scores(model.model))


def assuming_consent(model, assumed=True):
    return replace(model, correction=replace(model.correction, assumes_consent=assumed))


@pytest.fixture(params=["rating", "ranking"])
def model(request):
    weights = random_weights(len(USERS), len(ITEMS), objective=request.param)
    if request.param == "ranking":
        weights = replace(weights, user_bias=0 * weights.user_bias, item_bias=0 * weights.item_bias)
    return build(weights, correction=list_correction(weights))


def item_ids(answer):
    return [item["item_id"] for item in answer["items"]]


def test_every_combination_of_filters_gives_the_best_that_are_left(model):
    truth = true_scores(model)
    for unseen, candidates, exclude, categories in itertools.product(
        [True, False],
        [None, [], [*ITEMS[10:30], "i10", "no such item"]],
        [None, [*ITEMS[::4], "no such item"]],
        [None, ["third"], ["even", "third", "no such category"]],
    ):
        filters = {"candidates": candidates, "exclude": exclude, "categories": categories}
        answers = model.recommend(USERS, 5, exclude_seen=unseen, **filters)
        for user, answer in enumerate(answers):
            left = [
                item
                for item, item_id in enumerate(ITEMS)
                if not (unseen and HAS[user, item])
                and (candidates is None or item_id in candidates)
                and item_id not in (exclude or ())
                and (categories is None or set(categories) & set(CATEGORIES[item]))
            ]
            best = sorted(left, key=lambda item: -truth[user, item])[:5]
            assert item_ids(answer) == [ITEMS[item] for item in best]
            assert [item["score"] for item in answer["items"]] == pytest.approx(truth[user, best])
            assert [answer] == model.recommend([USERS[user]], 5, exclude_seen=unseen, **filters)


def test_answers_follow_the_order_asked_and_carry_titles(model):
    answers = model.recommend([7, "nobody", "007", "7", *USERS], 10**9, exclude_seen=False)
    assert [(answer["user_id"], answer["fallback"]) for answer in answers[:4]] == [
        ("7", None),
        ("nobody", "unknown_user"),
        ("007", None),
        ("7", None),
    ]
    titles = {item["item_id"]: item.get("title") for item in answers[0]["items"]}
    assert titles == dict(zip(ITEMS, DATASET.titles.to_pylist(), strict=True))


def test_an_unknown_user_gets_popular_items_within_the_filters(model):
    [answer] = model.recommend(["nobody"], 7, categories=["even"], history={"nobody": ["unknown"]})
    best = sorted(range(0, len(ITEMS), 2), key=lambda item: -HAS[:, item].sum())[:7]
    assert answer["fallback"] == "unknown_user"
    assert item_ids(answer) == [ITEMS[item] for item in best]
    assert [item["score"] for item in answer["items"]] == pytest.approx(HAS.mean(axis=0)[best])


@pytest.mark.parametrize("corrected", [False, True])
def test_a_new_user_minimises_the_training_loss(model, corrected):
    weights = model.model
    liked = np.isin(np.arange(len(ITEMS)), [3, 8, 21, 40])

    def loss(point):
        raw = weights.item_factors @ point[:-1] + point[-1] + weights.item_bias
        penalty = weights.regularisation * point[:-1] @ point[:-1]
        if weights.objective == "ranking":
            penalty *= np.sqrt(liked.sum() + 1) / 10
            return (1 + weights.confidence * liked) @ (liked - raw + point[-1]) ** 2 + penalty
        bias_penalty = 0.3 * weights.regularisation * point[-1] ** 2
        return np.log1p(np.exp(-raw[liked])).sum() + penalty + bias_penalty

    point = minimize(loss, np.zeros(5), jac="3-point", tol=1e-10).x
    factors = weights.item_factors + corrected * model.correction.item_weights
    truth = factors @ point[:-1]
    if weights.objective == "rating":
        truth = 1 / (1 + np.exp(-truth - point[-1] - weights.item_bias))

    history = {"new": ["i03", "i08", "i21", "i40", "i03", "no such item"]}
    [answer] = assuming_consent(model, corrected).recommend(["new"], 100, history=history)
    assert answer["fallback"] == "history"
    assert {item["item_id"]: item["score"] for item in answer["items"]} == pytest.approx(
        {ITEMS[item]: truth[item] for item in np.flatnonzero(~liked)}, abs=1e-4
    )


def test_a_trained_users_history_only_counts_as_seen(model):
    before = model.recommend(USERS, 6)[0]
    after = model.recommend(USERS, 5, history={USERS[0]: item_ids(before)[:1]})[0]
    assert after == before | {"items": before["items"][1:]}


def test_the_average_stands_in_for_an_unknown_user_or_item(model):
    weights = model.model
    raw = weights.user_factors @ weights.item_factors.T
    raw += weights.user_bias[:, None] + weights.item_bias
    expected = np.array([raw[:, 4].mean(), raw[2].mean(), raw.mean()])
    if weights.objective == "rating":
        expected = 1 / (1 + np.exp(-expected))
    scores = model.score([(USERS[2], "i04"), ("?", "i04"), (USERS[2], "?"), ("?", "?")])
    assert [pair["fallback"] for pair in scores] == [
        None,
        "unknown_user",
        "unknown_item",
        "unknown_user",
    ]
    assert [pair["score"] for pair in scores] == pytest.approx(
        [true_scores(model)[2, 4], *expected], abs=1e-5
    )
    assert model.score([]) == []


def test_mistaken_calls_name_their_cause(model):
    with pytest.raises(TypeError, match="list of ids"):
        model.recommend("u01")
    with pytest.raises(FairrecError, match="at least 1"):
        model.recommend(["u01"], 0)
    bare = build(model.model, replace(DATASET, categories=None, titles=None))
    with pytest.raises(FairrecError, match="no categories"):
        bare.recommend(["u01"], categories=["even"])


def test_the_file_scores_identically_in_a_process_with_numpy_alone(model, tmp_path):
    model.save(tmp_path / "model")
    script = """
import json, sys
from fairrec.recommender import Recommender
model = Recommender.load(sys.argv[1])
print(json.dumps(model.recommend([*model.users.ids, "?"], categories=["even"])))
assert not {"torch", "scipy", "sklearn", "pandas", "pyarrow"} & set(sys.modules)
"""
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path / "model"])
    assert json.loads(printed) == model.recommend([*USERS, "?"], categories=["even"])
    assert [file.name for file in tmp_path.iterdir()] == ["model"]


@pytest.mark.parametrize("protocol", ["", "file://", "memory://"])
def test_a_model_is_replaced_on_any_store(model, tmp_path, protocol):
    file = UPath(f"{protocol}{tmp_path}/model")
    model.save(file)
    if protocol != "memory://":
        (tmp_path / ".model.killed.partial").write_text("u01")
        os.utime(tmp_path / ".model.killed.partial", (0, 0))
    model.without_users(["u01"]).save(file)
    assert "u01" not in Recommender.load(file).users.ids
    assert [each.name for each in file.parent.iterdir()] == ["model"]


def test_other_files_are_refused_by_name(model, tmp_path):
    file = tmp_path / "model"
    model.save(file)
    manifest = np.frombuffer(b'{"format_version": 99}', np.uint8)
    for content, code in [
        (file.read_bytes()[:-10], "unreadable_model"),
        (b"user_id,item_id\n", "unreadable_model"),
        (safetensors.numpy.save({"weight": np.ones(3)}), "unreadable_model"),
        (safetensors.numpy.save({"manifest": manifest}), "unsupported_model_format"),
    ]:
        file.write_bytes(content)
        with pytest.raises(FairrecError) as error:
            Recommender.load(file)
        assert error.value.code == code


def test_an_erased_user_leaves_the_file_and_changes_no_other_list(model, tmp_path):
    model.without_users(["a/b", "nobody"]).save(tmp_path / "model")
    erased = Recommender.load(tmp_path / "model")
    content = (tmp_path / "model").read_bytes()
    assert b"a/b" not in content
    assert model.model.user_factors[USERS.index("a/b")].tobytes() not in content
    assert erased.recommend(["a/b"])[0]["fallback"] == "unknown_user"
    others = [user_id for user_id in USERS if user_id != "a/b"]
    assert erased.recommend(others) == model.recommend(others)
    assert erased.without_users(["a/b"]) is erased


def test_a_model_with_every_user_erased_still_answers(model, tmp_path):
    model.without_users(USERS).save(tmp_path / "model")
    empty = Recommender.load(tmp_path / "model")
    assert [len(answer["items"]) for answer in empty.recommend(USERS)] == [10] * len(USERS)
    assert np.isfinite(empty.score([("7", "i01")])[0]["score"])


def test_withdrawn_consent_ends_the_correction_for_that_user_alone(model):
    model, plain = assuming_consent(model), replace(model, correction=None)
    user_id = USERS[model.correction.consent.argmax()]
    history = {"new": ["i01"], "other": ["i01"]}
    withdrawn = model.without_consent([user_id, "new"])
    for asked in [*USERS, *history]:
        expected = plain if asked in (user_id, "new") else model
        answer = withdrawn.recommend([asked], history=history)
        assert answer == expected.recommend([asked], history=history)
    assert withdrawn.recommend([user_id]) != model.recommend([user_id])
    assert withdrawn.without_consent([user_id, "new"]) is withdrawn
    assert not withdrawn.without_users(["new"]).users.refused


def test_a_filtered_out_user_keeps_seen_items_and_refusal():
    unfiltered = replace(DATASET, consent=np.where(np.arange(len(USERS)) == 3, REFUSED, ALLOWED))
    kept = unfiltered.keep_rows((unfiltered.user != 3) & (unfiltered.item != 0))
    weights = random_weights(kept.n_users, kept.n_items)
    model = build(weights, kept, unfiltered, list_correction(weights, assumes_consent=True))

    [answer] = model.recommend([USERS[3]], 100)
    assert answer["fallback"] == "unknown_user"
    assert set(item_ids(answer)) == {ITEMS[item] for item in np.flatnonzero(~HAS[3])} - {"i00"}
    asked = {"exclude_seen": False, "history": {USERS[3]: ["i05"]}}
    uncorrected = assuming_consent(model, False)
    assert model.recommend([USERS[3]], **asked) == uncorrected.recommend([USERS[3]], **asked)
    assert USERS[3] not in model.without_users([USERS[3]]).users.ids


def test_a_refusal_holds_for_a_user_who_has_no_row_yet(model):
    idle = pa.table({"user_id": ["no", "yes", "silent"], "allow_inference": [False, True, None]})
    correction = assuming_consent(model).correction
    built = build(model.model, replace(DATASET, idle_users=idle), correction=correction)
    history = {user_id: ["i05"] for user_id in idle["user_id"].to_pylist()}
    answers = zip(
        *(each.recommend(history, history=history) for each in (built, model)), strict=True
    )
    assert [ours == uncorrected for ours, uncorrected in answers] == [True, False, False]


def test_padded_ids_are_found_and_echoed_as_given(model):
    [clean] = model.recommend(["u01"], candidates=["i01", "i02"], exclude_seen=False)
    [padded] = model.recommend(["u01  "], candidates=[" i01", "i02\r"], exclude_seen=False)
    assert padded == clean | {"user_id": "u01  "}
    assert model.score([(" u01", "i01 ")])[0]["fallback"] is None


def test_an_export_holds_the_served_lists_and_its_csv_runs_no_formula(model, monkeypatch):
    monkeypatch.setattr(export, "_PART_ROWS", 200)
    expected = [
        {
            "user_id": answer["user_id"],
            "item_id": item["item_id"],
            "rank": n,
            "score": item["score"],
        }
        for answer in model.recommend(USERS, 45)
        for n, item in enumerate(answer["items"], 1)
    ]
    files = {"parquet": io.BytesIO(), "csv": io.BytesIO()}
    for name, sink in files.items():
        assert write_tables(export.all_lists(model, 45), export.SCHEMA, sink, name) == len(expected)
    assert pq.read_table(files["parquet"]).to_pylist() == expected
    assert list(csv.DictReader(io.StringIO(files["csv"].getvalue().decode()))) == [
        row
        | {"user_id": row["user_id"].replace("=", "'=")}
        | {"rank": str(row["rank"]), "score": repr(row["score"])}
        for row in expected
    ]


def test_concurrent_saves_to_one_path_all_succeed(model, tmp_path):
    with ThreadPoolExecutor(8) as writers:
        list(writers.map(model.save, [tmp_path / "model"] * 200))
    assert Recommender.load(tmp_path / "model").recommend(USERS) == model.recommend(USERS)
    assert [file.name for file in tmp_path.iterdir()] == ["model"]


def test_a_file_is_synced_before_it_takes_its_name(model, tmp_path, monkeypatch):
    named_when_synced = []
    monkeypatch.setattr(os, "fsync", lambda _: named_when_synced.append((tmp_path / "m").exists()))
    model.save(tmp_path / "m")
    assert named_when_synced == [False]


@pytest.mark.parametrize("number", [float, np.float32, np.float64, np.int64])
def test_a_whole_number_of_any_type_is_its_digits(model, number):
    items = pa.array(sorted(map(str, range(len(ITEMS)))))
    model = build(model.model, replace(DATASET, item_ids=items))
    best = item_ids(model.recommend(["7"])[0])[0]
    expected = model.recommend(["7"], exclude=[best])
    assert model.recommend([number(7)], exclude=[number(best)]) == expected
    assert model.score([(number(7), number(5))]) == model.score([("7", "5")])
    for inexact in (7.5, float("nan"), 2.0**60):
        with pytest.raises(TypeError, match="not an id"):
            model.recommend([inexact])


def test_dislikes_do_not_make_an_item_popular(model):
    disliked = HAS.sum(axis=0).argmax()
    rating = np.where(DATASET.item == disliked, 1.0, 5.0)
    [answer] = build(model.model, replace(DATASET, rating=rating)).recommend(["nobody"], 100)
    assert answer["items"][-1] == answer["items"][-1] | {"item_id": ITEMS[disliked], "score": 0}
