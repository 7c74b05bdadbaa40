"""Logs of events, items with dates, personal columns, and previews."""

import io

import numpy as np
import pandas as pd
import pytest

from fairrec.data.ratings import objective_for
from fairrec.reading.preview import preview_file

PAIRS = "user_id,item_id\na,x\nb,y\n"
LOG = "user_id,item_id,{},timestamp\na,x,Apply,1\na,x,view,2\nb,y,VIEW ,3\nb,x,AddToCart,4\n".format
JAN_31 = 1_738_281_600_000


@pytest.mark.parametrize("name", ["event", "EVENT_TYPE", "eventName", "action", "behavior_type"])
def test_a_later_view_does_not_erase_an_application(read, batching, name):
    dataset, profile = read(LOG(name))
    kinds = [dataset.events.kinds[kind] for kind in dataset.events.kind]
    assert kinds == ["apply", "view", "view", "add_to_cart"]
    assert (profile.interactions, len(dataset.user), profile.attributes) == (4, 3, {})


def test_an_append_must_name_kinds_if_the_dataset_does(read, refused):
    plain = "user_id,item_id,timestamp\na,z,4\n"
    assert refused(plain, earlier=read(LOG("event"))[0]).code == "mismatched_columns"
    profile = read(LOG("event"), earlier=read(plain)[0])[1]
    assert (profile.events["interaction"], profile.files["interactions"].backdated_rows) == (1, 4)


@pytest.mark.parametrize("count", [101, 40_000])
def test_a_column_with_very_many_values_holds_no_kinds(refused, count):
    rows = pd.DataFrame({"user_id": 1, "item_id": 2, "event": range(count)})
    assert "at most 100" in refused(rows).detail


def test_a_zero_on_every_view_is_no_rating(read, batching):
    log = "USER_ID,ITEM_ID,EVENT_TYPE,EVENT_VALUE\n{}\n".format
    dataset, profile = read(log("a,x,View,0\na,y,view,0\nb,x,Purchase,49.5\nb,y,Purchase,19"))
    assert (profile.unrated, profile.ratings.low) == (2, 19)
    assert read(log("c,x,View,0\nc,y,View,7"), earlier=dataset)[1].unrated == 3
    assert read(log("a,x,View,0\nb,y,Purchase,0"))[1].ratings is None
    assert read(log("a,x,rate,0\na,y,rate,1\nb,x,impression,0\nb,y,view,"))[1].ratings.low == 0
    as_ratings = {"interactions": {"unrated": []}}
    assert read(log("a,x,View,0\nb,y,Purchase,5"), **as_ratings)[1].ratings.low == 0


def test_amazon_personalize(read):
    dataset, profile = read(
        "USER_ID,ITEM_ID,EVENT_TYPE,EVENT_VALUE,TIMESTAMP,DEVICE,IMPRESSION,RECOMMENDATION_ID\n"
        "196,242,View,,1738281600,tv,242|302,RID-1\n"
        "196,242,Purchase,49.5,1738281660,phone,,\n"
        "186,302,Purchase,7,1738281700,tv,,\n"
        "186,242,Purchase,19,1738281800,tv,,\n",
        "USER_ID,AGE,GENDER\n196,49,Male\n186,,Female\n",
        "ITEM_ID,PRICE,CATEGORY_L1,CATEGORY_L2,CREATION_TIMESTAMP,DESCRIPTION\n"
        '242,49.5,Shoes|Sale,Boots,1738281600,"A \\"warm\\" boot, lined"\n'
        "302,7,Hats,,,\n",
    )
    assert (profile.events, profile.unrated) == ({"purchase": 3, "view": 1}, 1)
    assert (list(profile.attributes), objective_for(profile)) == (["age", "gender"], "ranking")
    assert dataset.item_table().to_pylist()[0] == {
        "item_id": "242",
        "description": 'A "warm" boot, lined',
        "categories": ["Sale", "Shoes"],
        "available_from": JAN_31,
        "price": 49.5,
    }


@pytest.mark.parametrize(
    ("date", "no_limit"),
    [("2025-01-31", ""), ("31/01/2025", "NULL"), (JAN_31, "never"), ("31 Jan 2025", "9999-12-31")],
)
def test_an_item_is_available_until_its_date(read, date, no_limit):
    dataset = read(PAIRS, None, f"item_id,Expires At\nx,{date}\ny,{no_limit}\n")[0]
    assert np.array_equal(dataset.available_until, [JAN_31, np.nan], equal_nan=True)
    assert [dataset.available_at(JAN_31 + ms).sum() for ms in (-1, 0)] == [2, 1]


@pytest.mark.parametrize("date", ["soon", "01/02/2025"])
def test_an_unclear_date_names_its_line(refused, date):
    error = refused(PAIRS, None, f"item_id,available_from\ny,\nx,{date}\n")
    assert "line 3, column `available_from`" in error.detail


def test_personal_columns_are_left_out_unless_chosen(read):
    users = (
        "user_id,First Name,E-Mail Address,contact,phone_2,country_name,sex\n"
        "a,Ann,a@example.org,a@example.org,1,Peru,F\nb,prefer not to say,,,,Peru,\n"
    )
    profile = read(PAIRS, users)[1]
    assert list(profile.attributes) == ["country_name", "sex"]
    sex = profile.attributes["sex"]
    assert (sex.disclosed, sex.refused, sex.unknown) == (1, 1, 0)
    chosen = read(PAIRS, users, users={"rename": {"First Name": "first_name"}})[0]
    assert list(chosen.attributes) == ["first_name", "country_name", "sex"]
    later = read(None, "user_id,first_name\na,Anne\n", earlier=chosen)[0]
    assert later.attributes["first_name"].values == ["Anne"]


def test_a_preview_shows_columns_that_an_upload_would_refuse(file):
    def shown(source, part):
        preview = preview_file(source, part)
        return [(c.name, c.role, c.personal, c.values[:1]) for c in preview.columns]

    assert shown(io.BytesIO(b"1|24|M\n2|53|F\n"), "users") == [
        (None, None, False, [cell]) for cell in ("1", "24", "M")
    ]
    assert shown(file("Title\nKunde;movieId;Email\n7;x;a@b.org\n8;y;\n"), "interactions") == [
        ("Kunde", "kunde", False, ["7"]),
        ("movieId", "item_id", False, ["x"]),
        ("Email", None, True, ["a@b.org"]),
    ]
    parquet = pd.DataFrame({"id": range(9), "name": "Ex", "more": [{"a": 1}] * 9}).to_parquet()
    assert [column[1] for column in shown(file(parquet), "items")] == ["item_id", "title", None]
