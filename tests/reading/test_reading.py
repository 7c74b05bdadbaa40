"""Every form of a file gives the clean file's dataset, or a message that names the cause."""

import gzip
import json
from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairrec.data.ordering import stable_order
from fairrec.reading.dataset import read_dataset
from fairrec.reading.options import Limits
from tests.reading.forms import PAIRS, answers, parquet, rows_of, workbook, zipped

HEADER = ["user_id", "item_id", "rating", "timestamp"]
ROWS = [
    ["007", "é", 4.5, 1_706_702_400],
    ["7", "NA", 1.0, 1_706_788_800],
    ["null", "é", 3.0, 1_707_955_200],
    ["12345678901234567890", "7", 2.5, 1_707_955_260],
    ["7", "7", 5.0, 1_711_978_200],
]


def lines(rows=(HEADER, *ROWS), separator=",", end="\n"):
    return "".join(separator.join(map(str, row)) + end for row in rows)


def with_column(at, spell):
    return [HEADER, *([*row[:at], spell(row[at]), *row[at + 1 :]] for row in ROWS)]


def dated(pattern):
    return with_column(3, lambda seconds: datetime.fromtimestamp(seconds, UTC).strftime(pattern))


FRAME = pd.DataFrame(ROWS, columns=HEADER)
TIMED = FRAME.assign(timestamp=pd.to_datetime(FRAME.timestamp, unit="s"))
FORMS = {
    "clean": lines(),
    "semicolons": lines(separator=";"),
    "tabs": lines(separator="\t"),
    "pipes": lines(separator="|"),
    "double colons, no header": lines(ROWS, "::"),
    "no header": lines(ROWS),
    "gzip": gzip.compress(lines().encode()),
    "zip": zipped(**{"__MACOSX/._x.csv": "junk", "export/x.csv": lines()}),
    "zip of a whole dataset": zipped(**{"ratings.dat": lines(), "users.dat": "", "README": "x"}),
    "parquet": parquet(FRAME),
    "parquet with times": parquet(TIMED.astype({"user_id": "category"})),
    "parquet in gzip": gzip.compress(parquet(FRAME)),
    "json lines": "".join(json.dumps(dict(zip(HEADER, row, strict=True))) + "\n" for row in ROWS),
    "xlsx": workbook(notes=[["Made on Monday"]], data=[["Export"], [], HEADER, *ROWS, []]),
    "xlsx with dates": workbook(data=[HEADER, *map(list, TIMED.itertuples(index=False))]),
    "recbole": lines(
        [["user_id:token", "item_id:token", "rating:float", "timestamp:float"], *ROWS], "\t"
    ),
    "data frame": TIMED.set_index("user_id"),
    "bom": lines().encode("utf-8-sig"),
    "crlf": lines(end="\r\n"),
    "cr": lines(end="\r"),
    "no last line end": lines()[:-1],
    "utf-16": lines(separator="\t", end="\r\n").encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + lines()).encode("utf-16-be"),
    "utf-16 without a mark": lines().encode("utf-16-le"),
    "spaces": lines(separator=" "),
    "title rows": "Ratings, all of them\nsep=,\n\n" + lines(),
    "empty rows": lines([HEADER, *ROWS[:2], [], [" "], [""] * 4, *ROWS[2:], [""] * 4]),
    "two exports joined": lines([HEADER, *ROWS[:2], HEADER, *ROWS[2:]]),
    "padded cells": lines(separator=" ,\xa0 "),
    "quotes after spaces": lines([[f'"{cell}"' for cell in row] for row in (HEADER, *ROWS)], ", "),
    "trailing separators": lines(end=",\n"),
    "decimal commas": lines(with_column(2, lambda rating: str(rating).replace(".", ",")), ";"),
    "camel case": lines([["userId", "movieId", "rating", "timestamp"], *ROWS]),
    "words": lines([["User-ID", " ISBN", "Book Rating", "Time (UTC)"], *ROWS]),
    "reversed": lines(row[::-1] for row in (HEADER, *ROWS)),
    "row numbers": FRAME.to_csv(),
    "milliseconds": lines(with_column(3, lambda seconds: seconds * 1000)),
    "nanoseconds": lines(with_column(3, lambda seconds: seconds * 10**9)),
    "spreadsheet days": lines(with_column(3, lambda seconds: seconds / 86400 + 25569)),
    "iso": lines(dated("%Y-%m-%dT%H:%M:%SZ")),
    "warehouse time": lines(dated("%Y-%m-%d %H:%M:%S.000 UTC")),
    "day first": lines(dated("%d.%m.%Y %H:%M")),
    "month first": lines(dated("%m/%d/%y %I:%M %p")),
    "month names": lines(dated("%d %b %Y %H:%M:%S +00:00")),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_rows(read, batching, form):
    expected = sorted((user, item, rating, 1000 * time) for user, item, rating, time in ROWS)
    dataset, profile = read(FORMS[form])
    assert rows_of(dataset) == expected
    assert (profile.files["interactions"].rows, profile.attributes) == (5, {})


def test_profile_says_how_the_file_was_read_and_what_was_skipped(read):
    content = "Export\nUser;Item;Gerät\na;x;tv\n;;\n\na;y;phone\na;y;tv\n".encode("cp1252")
    report = read(gzip.compress(content), interactions={"encoding": "cp1252"})[1].files[
        "interactions"
    ]
    assert (report.compression, report.encoding, report.separator) == ("gzip", "cp1252", ";")
    assert (report.rows, report.title_rows, report.empty_rows) == (3, 1, 2)
    assert report.columns == {"user_id": "User", "item_id": "Item"}
    assert report.ignored_columns == {"Gerät": "varies within a user"}


def test_a_byte_that_is_not_utf_8_is_refused_with_its_line(read, refused, batching):
    damaged = (PAIRS + "José,x\n" * 100).encode() + b"Jos\xe9,x\n"
    assert "line 105: this is not utf-8 text" in refused(damaged).detail
    polish = "user_id,item_id\nłza,x\n".encode("cp1250")
    assert "`encoding`" in refused(polish).detail
    assert rows_of(read(polish, interactions={"encoding": "cp1250"})[0]) == [("łza", "x")]


def test_options_name_the_columns(read, refused):
    foreign = "kunde,artikel,klick,like\n1,2,1,0\n2,2,1,1\n"
    assert refused(foreign).code == "missing_column"
    rename = {"Kunde": "user_id", "artikel": "item_id", "like": "rating", "klick": None}
    expected = [("1", "2", 0), ("2", "2", 1)]
    assert rows_of(read(foreign, interactions={"rename": rename})[0]) == expected
    columns = {"columns": ["item_id", None, "user_id", "rating"]}
    assert rows_of(read("2,?,1,0\n2,?,2,1\n", interactions=columns)[0]) == expected
    assert "`columns`" in refused(PAIRS, "a|F|24\nb|M|31\n").detail
    roles = read(PAIRS, "a,admin\nb,user\n", users={"columns": ["user_id", "role"]})[0]
    assert answers(roles, "role") == ["admin", "user", None]


@pytest.mark.parametrize(
    "ids",
    [
        pa.array([7, 10**12]),
        pa.array([7.0, 1e12]),
        pa.array([Decimal(7), Decimal(10**12)], pa.decimal128(38, 0)),
        pa.array([b"7", b"1000000000000"]),
    ],
    ids=lambda ids: str(ids.type),
)
def test_a_typed_id_joins_the_same_id_in_text(read, ids):
    users = "user_id,gender\n7,F\n007,X\n1000000000000,M\n"
    dataset, profile = read(parquet({"user_id": ids, "item_id": [1, 1]}), users)
    assert dataset.attributes["gender"].to_text().to_pylist() == ["M", "F"]
    assert profile.files["users"].idle_rows == 1


def test_ids_that_lost_digits_or_match_nothing_are_refused(refused):
    assert "lost digits" in refused(parquet({"user_id": [1e19], "item_id": [1]})).detail
    assert "15 digits" in refused(workbook(data=[HEADER[:2], [12345678901234567890, 1]])).detail
    assert refused("user_id,item_id\n7,x\n", "user_id,gender\n007,F\n").code == "unmatched_ids"


def test_json_keeps_long_integers_and_keys_that_come_late(read, batching):
    rows = [{"user_id": 10**19 + number, "item_id": "x"} for number in range(20)]
    rows[-1]["allow_inference"] = False
    dataset, _ = read("\n".join(map(json.dumps, rows)))
    assert dataset.user_ids[-1].as_py() == "10000000000000000019"
    assert answers(dataset, "allow_inference") == [None] * 19 + [False]


def test_day_and_month_are_never_guessed(read, refused, batching):
    doubtful = "user_id,item_id,timestamp\n" + "a,x,01/02/2024\n" * 30
    error = refused(doubtful)
    assert (error.code, "line 2" in error.detail) == ("ambiguous_value", True)
    february, january = (
        1000 * datetime(2024, *day, tzinfo=UTC).timestamp() for day in [(2, 1), (1, 2)]
    )
    assert read(doubtful + "b,x,13/02/2024\n")[0].timestamp[0] == february
    assert read(doubtful + "b,x,02/13/2024\n")[0].timestamp[0] == january
    assert read(doubtful, interactions={"date_format": "%d/%m/%Y"})[0].timestamp[0] == february
    assert "line 32" in refused(doubtful + "b,x,31/02/2024\nb,y,20/02/2024\n").detail
    assert refused(doubtful, interactions={"date_format": "%Q"}).code == "invalid_options"


def test_time_zones_are_honoured(read):
    times = ["2024-03-01 12:00:00", "2024-03-01T14:30:00+02:30", "1 March 2024 07:00 -0500"]
    rows = [["user_id", "item_id", "date"], *(["a", at, time] for at, time in enumerate(times))]
    assert set(read(lines(rows))[0].timestamp) == {1_709_294_400_000}


def test_a_comma_before_three_digits_needs_another_cell_or_the_option(read, refused):
    doubtful = "user_id;item_id;rating\na;x;1,250\na;y;12\n"
    assert refused(doubtful).code == "ambiguous_value"
    assert read(doubtful + "b;x;0,5\n")[0].rating[0] == 1.25
    assert read(doubtful + "b;x;1,000,000\n")[0].rating[0] == 1250
    assert read(doubtful, interactions={"decimal": ","})[0].rating[0] == 1.25


@pytest.mark.parametrize("order", [1, -1])
def test_spellings_of_a_group_are_one_group_in_any_order(read, order):
    rows = [
        ["a", "f", "25.0", "new  york"],
        ["b", " F ", "25", "NEW YORK"],
        ["c", "f", "2.5e1", "New York"],
    ]
    dataset, profile = read(
        PAIRS, lines([["UserID", "Gender", "age", "Home Town"], *rows[::order]])
    )
    values = {name: attribute.values for name, attribute in dataset.attributes.items()}
    assert values == {"gender": ["F"], "age": ["25"], "home_town": ["New York"]}
    assert profile.attributes["age"].numeric


@pytest.mark.parametrize("blank", ["", "NULL", "N/A", "?", "Unknown", "NA", "nan", "\\N"])
def test_blanks_are_undisclosed(read, blank):
    dataset, _ = read(PAIRS, f"user_id,gender\na,F\nb,{blank}\n")
    assert answers(dataset, "gender") == ["F", None, None]
    assert answers(dataset, "allow_inference") == [None] * 3


def test_white_space_that_is_no_padding_is_an_id_in_both_parsers(read):
    for ending in ("", "\n"):  # an empty line calls for the second parser
        assert read(f"{PAIRS}{ending}\f,\f\n")[0].n_users == 4


def test_missing_values_adds_to_the_list_and_a_refusal_holds(read):
    users = "user_id,gender,allow_inference\na,2,\nb,?,\nc,Prefer not to say,yes\n"
    dataset, _ = read(PAIRS, users, missing_values=["2"])
    assert answers(dataset, "gender") == [None, None, None]
    assert answers(dataset, "allow_inference") == [None, None, False]


@pytest.mark.parametrize(
    ("yes", "no"), [("yes", "No"), ("TRUE", "false"), ("1", "0"), ("1.0", "0.0")]
)
def test_consent(read, yes, no):
    dataset, _ = read(PAIRS, f"user_id,Allow Inference\na,{yes}\nb,{no}\nc,\n")
    assert answers(dataset, "allow_inference") == [True, False, None]


def test_unclear_consent_is_an_error(refused):
    detail = refused(PAIRS, "user_id,allow_inference\na,maybe\nb,2\n").detail
    assert "`users`, line 2, column `allow_inference`: 'maybe'" in detail
    assert "line 3" in detail


@pytest.mark.parametrize(
    "name", ["no_inference", "consent", "GDPR Consent", "optOut", "do_not_use"]
)
def test_a_column_that_may_hold_refusals_is_never_taken_for_an_attribute(read, refused, name):
    users = f"user_id,{name}\na,1\n"
    assert refused(PAIRS, users).code == "ambiguous_column"
    assert next(iter(read(PAIRS, users, attributes=[name])[0].attributes.values())).values == ["1"]


@pytest.mark.parametrize(
    "wording",
    [
        "I\u2019d rather not say",
        "Would rather not say",
        "(Prefer not to say)",
        "Rather not say!",
        " prefer_not_to_share ",
        "Choose not to disclose",
        "I do not wish to disclose.",
        "Don't want to say",
        "Decline to self-identify",
    ],
)
@pytest.mark.parametrize("kept", ["gender", "age"])
def test_a_refusal_holds_in_any_usual_wording_even_if_its_column_is_dropped(read, wording, kept):
    dataset, _ = read(PAIRS, f"user_id,gender,age\na,F,20\nb,{wording},\n", attributes=[kept])
    assert answers(dataset, "allow_inference") == [None, False, None]
    assert answers(dataset, kept)[1] is None


def test_a_refusal_holds_in_a_column_that_varies_but_a_declined_payment_is_none(read, batching):
    rows = [["a", 0, "Prefer not to say", "paid"], *(["b", n, "F", "paid"] for n in range(30))]
    rows += [["b", 30, "M", "declined"]]
    dataset, _ = read(lines([["user_id", "item_id", "gender", "status"], *rows]))
    assert (dataset.attributes, answers(dataset, "allow_inference")) == ({}, [False, None])


def test_attributes_may_sit_in_the_interactions(read, batching):
    rows = [["a", n, "f" if n % 2 else "F", "tv" if n < 29 else "phone", ""] for n in range(30)]
    content = lines(
        [["user", "artist", "sex", "device", "email"], *rows, ["b", 0, "", "tv", "b@x"]]
    )
    dataset, profile = read(content)
    assert answers(dataset, "sex") == ["F", None]
    assert profile.files["interactions"].ignored_columns["device"] == "varies within a user"
    assert read(content, attributes=["email"])[1].attributes["email"].groups == {}
    assert list(read(content, attributes=["sex"])[0].attributes) == ["sex"]


@pytest.mark.parametrize(
    ("interactions", "users", "options"),
    [
        (PAIRS, "user_id,sex\nb,F\na,M\nb,M\n", {}),
        ("user_id,item_id,sex\nb,x,F\n", "user_id,sex\nb,M\n", {}),
        ("user_id,item_id,sex\nb,x,F\nb,y,M\n", None, {"attributes": ["sex"]}),
        ("user_id,item_id,allow_inference\nb,x,no\nb,y,yes\n", None, {}),
    ],
)
def test_two_values_for_one_user_name_the_user(refused, interactions, users, options):
    error = refused(interactions, users, **options)
    assert (error.code, "user 'b' has two values" in error.detail) == ("conflicting_values", True)


@pytest.mark.parametrize(
    "items",
    [
        "item_id,title,categories\nx,Ex,Sci-Fi | drama|Drama\ny,,(no genres listed)\n",
        "movieId,title,genres\nx,Old,Drama\nx,Ex,Sci-Fi\n",
        "id,name,category\nx,Ex,\"['Sci-Fi', 'Drama']\"\ny,,[]\n",
        "item_id:token\tmovie_title:token_seq\tclass:token_seq\nx\tEx\tDrama Sci-Fi\n",
        "item_id,title,Drama,Sci-Fi,War\nx,Ex,1,1,0\ny,,0,0,0\n",
        "x::Ex::Drama|Sci-Fi\n",
        '{"item_id": "x", "title": "Ex", "categories": ["Drama", "Sci-Fi"]}',
        parquet({"item_id": ["x"], "title": ["Ex"], "categories": [["Drama", "Sci-Fi"]]}),
    ],
    ids=range(8),
)
def test_forms_of_items(read, items):
    dataset, _ = read(PAIRS, None, items)
    assert dataset.titles.to_pylist() == ["Ex", None]
    assert dataset.categories.to_pylist() == [["Drama", "Sci-Fi"], []]


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.lists(st.tuples(*[st.integers(0, 3)] * 4), min_size=1, max_size=40), st.booleans())
def test_a_repeated_pair_keeps_its_latest_row_or_else_its_last(rows, timed):
    kept = {}
    for user, item, rating, time in sorted(rows, key=lambda row: row[3] * timed):
        kept[str(user), str(item)] = (rating, 1000 * time)[: 1 + timed]
    dataset, profile = read_dataset(pd.DataFrame(rows, columns=HEADER)[HEADER[: 3 + timed]])
    assert rows_of(dataset) == sorted((*pair, *values) for pair, values in kept.items())
    assert profile.interactions == len(dataset.events) == len(rows)


@pytest.mark.parametrize("key_bits", [4, 58])
def test_the_sort_is_stable_whether_or_not_places_fit_beside_keys(key_bits):
    first, second = np.random.default_rng(0).integers(-5, 5, size=(2, 1000)) << key_bits
    assert np.array_equal(stable_order(first, second), np.lexsort((second, first)))


def test_faults_come_several_at_a_time_with_their_true_lines(refused, batching):
    note = '"' + "a long\n" * 40 + '"'
    rows = ["Title", "user_id,item_id,rating,note", f"a,x,1,{note}", "", "a,y,five,", ",z,1,"]
    rows += ["b,x,inf,", "b,y", "b,z,-x,", "c,x,1,a,b"]
    detail = refused("\n".join(rows), "user_id,allow_inference\na,perhaps\n").detail
    assert [fault.split(":")[0] for fault in detail.splitlines()] == [
        "`interactions`, line 45, column `rating`",
        "`interactions`, line 46, column `user_id`",
        "`interactions`, line 47, column `rating`",
        "`interactions`, line 48",
        "`interactions`, line 49, column `rating`",
        "`interactions`, line 50",
        "`users`, line 2, column `allow_inference`",
    ]
    assert "990 more" in refused("user_id,item_id,rating\n" + "a,x,?\n" * 1000).detail


@pytest.mark.parametrize("rest", ["b,y\n" * 50, 'b,y\n"c,z\n', ""])
def test_a_stray_quote_swallows_no_rows(refused, batching, rest):
    assert "line 3: a quote opens" in refused(f'user_id,item_id\na,x\na,"y\n{rest}').detail


@pytest.mark.parametrize(
    ("content", "code"),
    [
        ("", "empty_file"),
        ("user_id,item_id\n", "empty_file"),
        ("user_id,item_id\n,\n", "empty_file"),
        ("user_id,rating\na,1\n", "missing_column"),
        ("user_id,userId,item_id\na,b,c\n", "ambiguous_column"),
        ('[{"user_id": 1, "item_id": 2}]', "malformed_row"),
        (b"\x89PNG\0\0\xff\xfe", "unreadable_file"),
        (FORMS["gzip"][:-12], "unreadable_file"),
        (FORMS["parquet"][:-12], "unreadable_file"),
        (FORMS["xlsx"][:-30], "unreadable_file"),
        (zipped(a=lines(), b=lines()), "ambiguous_sheet"),
        (workbook(May=[HEADER, *ROWS], June=[HEADER, *ROWS]), "ambiguous_sheet"),
        (parquet({"user_id": ["a"], "item_id": [["x", "y"]]}), "invalid_value"),
        (parquet({"user_id": [b"\xff"], "item_id": ["x"]}), "invalid_value"),
        (parquet({"user_id": ["a", None], "item_id": ["x", "y"]}), "invalid_value"),
        (parquet({"user_id": ["a"], "item_id": ["x"], "rating": [None]}), "invalid_value"),
        (parquet({"user_id": ["a"], "item_id": ["x"], "timestamp": [np.nan]}), "invalid_value"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_what_cannot_be_read_is_refused_by_name(refused, content, code):
    assert refused(content).code == code


@pytest.mark.parametrize(
    ("content", "limit"),
    [
        (PAIRS + "a," + "x" * 200, {"line_bytes": 100}),
        (lines(), {"columns": 3}),
        (FORMS["parquet"], {"columns": 3}),
        (FORMS["json lines"], {"columns": 3}),
        (lines(), {"rows": 4}),
        (FORMS["parquet"], {"rows": 4}),
        (FORMS["gzip"], {"unpacked_bytes": 100}),
        (FORMS["zip"], {"unpacked_bytes": 100}),
        (FORMS["xlsx"], {"workbook_bytes": 1000}),
    ],
    ids=range(9),
)
def test_limits(refused, content, limit):
    assert refused(content, limits=Limits(**limit)).code == "limit_exceeded"


def test_an_append_equals_reading_everything_at_once(read):
    users = "user_id,gender,allow_inference\n7,F,\nnull,M,no\n"
    items = "item_id,title,categories\né,E,Drama\n7,Seven,Crime\n"
    first, _ = read(lines([HEADER, *ROWS[:2]]), users, items)
    second, profile = read(lines([HEADER, *ROWS[2:]]), earlier=first)
    assert second.fingerprint == read(lines(), users, items)[0].fingerprint
    assert (profile.consent["refused"], profile.added.interactions) == (1, len(ROWS) - 2)


def test_an_update_replaces_what_it_names_and_lifts_no_refusal(read, refused):
    users = "user_id,gender,age,allow_inference\na,F,20,no\nb,M,30,yes\nc,M,40,no\n"
    first, _ = read(PAIRS, users, "item_id,title,categories\nx,Ex,Drama\ny,Why,War\n")
    update = "user_id,gender,allow_inference\na,,\nb,f,\n", "item_id,categories\ny,drama\n"
    second, _ = read(None, *update, earlier=first)
    assert answers(second, "gender") == [None, "F", "M"]
    assert answers(second, "age") == ["20", "30", "40"]
    assert answers(second, "allow_inference") == [False, True, False]
    assert second.item_table().to_pydict() == {
        "item_id": ["x", "y"],
        "title": ["Ex", "Why"],
        "categories": [["Drama"], ["Drama"]],
    }
    assert refused(lines(), earlier=first).code == "mismatched_columns"


@pytest.mark.parametrize(("cell", "cause"), [("1e200", "is beyond 1e+30"), ("e2", "is no number")])
def test_a_huge_rating_is_told_from_a_word(refused, cell, cause):
    assert cause in refused(f"user_id,item_id,rating\nu,a,3\nu,b,{cell}\n").detail
