"""Columns are not dropped, and not taken for something else, without a word."""

from decimal import Decimal

import pyarrow as pa
import pytest

from tests.reading.forms import PAIRS, answers, parquet, rows_of


def ratings(*cells, name="rating"):
    return f"user_id,item_id,{name}\n" + "".join(
        f"u{n // 2},{n},{c}\n" for n, c in enumerate(cells)
    )


@pytest.mark.parametrize("name", ["clicked", "Applied", "liked", "is_click", "EVENT_VALUE"])
def test_an_outcome_is_the_rating(read, name):
    assert list(read(ratings(0, 1, "no", "True", name=name))[0].rating) == [0, 1, 0, 1]


def test_a_click_is_not_undone_by_a_later_impression(read):
    first = read("user,item,clicked,ts\na,x,1,1\na,x,0,2\na,y,0,1\n")[0]
    assert list(first.rating) == [1, 0]
    assert list(read("user,item,clicked,ts\na,x,0,3\na,y,1,0\n", earlier=first)[0].rating) == [1, 1]


@pytest.mark.parametrize("options", [{}, {"attributes": []}])
@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("geklickt", (0, 1, 1, 1)),
        ("what", ("impression", "click", "click", "click")),
        ("type", ("view", "buy", "view", "view")),
        ("play_count", (0, 12, 3, 4)),
        ("my_rating", (1, 5, 3, 4)),
    ],
)
def test_a_column_that_may_hold_outcomes_is_asked_about(read, refused, name, cells, options):
    content = ratings(*cells, name=name)
    assert f"'{name}'" in refused(content, **options).detail
    assert read(content, interactions={"rename": {name: None}})[0].rating is None
    if isinstance(cells[0], str):
        told = read(content, interactions={"rename": {name: "event"}})[1]
        assert told.events == {kind: cells.count(kind) for kind in cells}
    else:
        told = read(content, interactions={"rename": {name: "outcome"}})[0]
        assert tuple(told.rating) == cells


@pytest.mark.parametrize("options", [{}, {"attributes": []}])
@pytest.mark.parametrize(("name", "cells"), [("premium", "0011"), ("plays", "1234")])
def test_other_columns_are_not(read, name, cells, options):
    assert read(ratings(*cells, name=name), **options)[0].rating is None


def test_of_two_outcomes_the_user_chooses(read, refused):
    content = "user,item,click,like\na,x,1,0\na,y,0,1\n"
    assert "'click' and 'like' could both be `rating`" in refused(content).detail
    assert list(read(content, interactions={"rename": {"click": None}})[0].rating) == [0, 1]


def test_a_few_empty_ratings_are_skipped_and_counted(read, batching):
    content = "user,item,rating,allow_inference\nquiet,x,,no\nu,x,NULL,\n"
    dataset, profile = read(content + "".join(f"u,{n},4,\n" for n in range(60)))
    assert (profile.interactions, profile.files["interactions"].unrated_rows) == (60, 2)
    later = read("user,item,rating\nquiet,x,3\n", earlier=dataset)[1]
    assert later.consent["refused"] == 1


def test_many_empty_ratings_or_an_empty_outcome_need_the_option(read, refused):
    for content in ratings(1, "", "", 1), ratings(1, "", *[1] * 50, name="clicked"):
        assert "`empty_ratings`" in refused(content).detail
        assert read(content, interactions={"empty_ratings": "skip"})[0].rating.all()
        assert read(content, interactions={"empty_ratings": "zero"})[0].rating[1] == 0


def test_a_rating_that_means_unrated_is_skipped(read):
    dataset, profile = read(ratings(0, 7, 0, 0), interactions={"unrated": [0]})
    assert (rows_of(dataset), profile.files["interactions"].unrated_rows) == ([("u0", "1", 7)], 3)


@pytest.mark.parametrize(
    "content",
    [
        "1,0,4,2,0\n0,3,0,0,5\n2,2,0,1,0\n",
        "1 0 4 2 0\n0 3 0 0 5\n",
        "1,0,4,2\n0,3,0,1\n",
        "user_id,i1,i2,i3\nann,1,,4\nbo,,2,5\n",
        ",101,102,103\nann,1,,4\nbo,,2,5\n",
    ],
)
def test_a_matrix_is_refused_as_one(refused, content):
    assert "matrix of users by items" in refused(content).detail


def test_without_a_header_the_cells_must_bear_out_the_order(read, refused):
    for moment in "1700000000", "2023-11-14 22:13:20":
        dataset = read(f"1,2,{moment}\n1,3,{moment}\n")[0]
        assert (dataset.rating, list(dataset.timestamp)) == (None, [1_700_000_000_000] * 2)
    for content in "1,2,1700000000,5\n", "7,Chess,buy,1.0,0\n7,Chess,play,3.5,0\n":
        assert "`columns`" in refused(content).detail


@pytest.mark.parametrize("header", ["col1,col2", "_c0,_c1", "V1,V2", "Column 1,Column 2", "0,1"])
@pytest.mark.parametrize("options", [{}, {"columns": ["user_id", "item_id"]}])
def test_a_header_that_only_numbers_the_columns_is_no_user(read, header, options):
    dataset, profile = read(f"{header}\nu1,i1\nu2,i1\n", interactions=options)
    assert rows_of(dataset) == [("u1", "i1"), ("u2", "i1")]
    assert profile.files["interactions"].title_rows == 1


def test_nor_is_any_other_header(read, refused):
    assert refused("node1,node2\n1,2\n3,4\n").code == "missing_column"
    assert refused("0,1\n5,2\n3,4\n").code == "ambiguous_column"
    assert len(read("0,1\n0,2\n3,4\n")[0].user) == len(read("c1,c2\nc1,c3\nc2,c3\n")[0].user) == 3
    columns = {"columns": ["user_id", "item_id"]}
    assert "header or data" in refused("kunde,ware\n1,2\n3,4\n", interactions=columns).detail


def test_of_two_ids_the_items_have_the_one_that_the_interactions_use(read):
    items = "book_id,isbn,title\n1,900,One\n900,1,Nine hundred\n"
    for name, title in ("book_id", "One"), ("isbn", "Nine hundred"):
        dataset, profile = read(f"user_id,{name}\na,1\n", None, items)
        assert (dataset.titles.to_pylist(), profile.item_values) == ([title], [])


def groups(read, *cells, name="answer", **options):
    users = f"user_id;{name}\n" + "".join(f"{u};{c}\n" for u, c in zip("abc", cells, strict=True))
    return answers(read(PAIRS, users, **options)[0], name)


@pytest.mark.parametrize(
    "cells",
    [
        ("Non-binary", "non binary", "NONBINARY"),
        ("F", "\uff26", "f."),
        ("18-24", "18 \u2013 24", "\uff11\uff18\uff0d\uff12\uff14"),
        ("U.S.A.", "usa", "u s a"),
        ("Bachelor's", "bachelor\u2019s", "bachelors"),
        ("Asian (other)", "asian - other", "asian_other"),
    ],
)
def test_punctuation_and_width_make_no_group(read, cells):
    assert groups(read, *cells) == [cells[0]] * 3


@pytest.mark.parametrize(
    "cells", [("A+", "A-", "A"), ("<18", "18", "18+"), ("1-5", "15", "1.5"), ("-1", "1", "C#")]
)
def test_signs_do(read, cells):
    assert groups(read, *cells) == list(cells)


@pytest.mark.parametrize(
    "blank", ["Not stated", "No answer", "not_given", "(blank)", "N.A.", "\uff1f"]
)
def test_words_for_no_answer_are_undisclosed(read, blank):
    assert groups(read, "x", blank, "y") == ["x", None, "y"]


def test_none_is_an_answer_only_where_one_can_have_none(read):
    assert groups(read, "x", "None", "y", name="gender")[1] is None
    assert groups(read, "F", "None", "M", name="geschlecht")[1] is None
    assert groups(read, "x", "None", "y", name="religion")[1] == "None"
    assert groups(read, "NA", "?", "ZA", name="country", group_values=["NA"]) == ["NA", None, "ZA"]


def test_decimal_ids_lose_the_zeros_of_their_scale(read):
    ids = pa.array(map(Decimal, ["0", "100", "2.50"]), pa.decimal128(38, 10))
    dataset, _ = read(parquet({"user_id": ids, "item_id": ids}))
    assert dataset.user_ids.to_pylist() == ["0", "100", "2.5"]


@pytest.mark.parametrize(
    "column",
    [
        pa.array(['{"a": 1}', "[]"], pa.json_()),
        pa.array([b"\xff\x00", b"\xfe"]),
        pa.array([[b"\xff"], []]),
        pa.array([{"a": 1}, None]),
        pa.array([[0.5, 1], [2]]),
        pa.array([1, 2], pa.duration("s")),
        pa.array([1, 2], pa.time32("s")),
        pa.array([2, 3], pa.float32()).cast(pa.float16()),
        pa.array(["x", "y"], pa.string_view()),
    ],
    ids=lambda column: str(column.type),
)
def test_an_unneeded_column_of_any_type_does_no_harm(read, column):
    pairs = {"user_id": ["a", "b"], "item_id": ["x", "y"], "extra": column}
    users, items = ({name: pairs[name], "more": column} for name in ("user_id", "item_id"))
    assert rows_of(read(*map(parquet, [pairs, users, items]))[0]) == [("a", "x"), ("b", "y")]


def test_consent_inside_records_is_not_dropped(refused):
    users = parquet({"user_id": ["a"], "consent": [{"inference": False}]})
    assert "`consent` holds lists or records" in refused(PAIRS, users).detail


@pytest.mark.parametrize(
    ("cell", "title"),
    [
        (r'"A \"Red\" Door"', 'A "Red" Door'),
        (r'"\"Red\""', '"Red"'),
        (r'"\"a\" C:\\"', '"a" C:\\'),
        (r'"C:\dir\"', "C:\\dir\\"),
        (r'"a \""b"', 'a \\"b'),
    ],
)
def test_quotes_escaped_with_a_backslash(read, cell, title):
    dataset, _ = read(PAIRS, None, f'"item_id";"title";"year"\n"x";{cell};1\n"y";"Y";2\n')
    assert dataset.titles.to_pylist() == [title, "Y"]


@pytest.mark.parametrize("content", ["a,x,1.250\na,y,2\n", "a;x;1.255\na;y;2.125\n"])
def test_a_point_that_may_group_thousands_is_not_guessed(read, refused, content):
    assert refused(content).code == "ambiguous_value"
    assert read(content, interactions={"decimal": ","})[0].rating[0] >= 1250
    assert read("a,x,1.250\na,y,2.000\n")[0].rating[0] == 1.25


def test_ids_that_a_program_wrote_as_numbers(read, refused):
    floats = "user_id,item_id\n7.0,x\n8.0,x\n"
    assert "`decimal_ids`" in refused(floats).detail
    trimmed, kept = (read(floats, interactions={"decimal_ids": way})[0] for way in ("trim", "keep"))
    assert read(floats, earlier=trimmed)[0].user_ids.to_pylist() == ["7", "8"]
    assert read(floats, earlier=kept)[0].user_ids.to_pylist() == ["7.0", "8.0"]
    assert refused("user_id,item_id\n7,x\n", earlier=kept).code == "unmatched_ids"
    assert read(floats + "7,x\n")[0].n_users == 3
    assert "has rounded" in refused(PAIRS + "a,9.78014E+12\n").detail


def test_a_refusal_is_not_lost_to_another_form_of_an_accent(refused):
    users = "user_id,allow_inference\na,yes\nJose\u0301,no\n"
    assert "how an accent is stored" in refused(PAIRS + "Jos\xe9,x\n", users).detail


def test_a_row_of_totals_is_no_user_or_item(refused):
    detail = refused(
        PAIRS, "id,sex,age\na,F,30\nTotal,,30\n", "id,title,pay\nx,X,5\nSum,,5\n"
    ).detail
    assert detail.count("line 3: this looks like a row of totals") == 2


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('[{"user_id": 1, "item_id": 2}]', "one JSON array"),
        ('// export\n{"user_id": 1, "item_id": 2}\n', "line 1: this is not one JSON object"),
        (ratings(1, "", 2), "line 3: 1 of 3 rows have no rating"),
    ],
)
def test_errors_name_the_cause(refused, content, cause):
    assert cause in refused(content).detail
