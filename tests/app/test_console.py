"""The console's guards and forms, over plain HTTP."""

import csv
import html
import io
import random
import socket
from contextlib import contextmanager

import pytest

from tests.app.browsing import API_TALK
from tests.app.html_pages import Page, message_of
from tests.service import QUICK, Api, path_of

pytestmark = pytest.mark.one_stack

GENDER = {"attribute": "gender", "assume_consent": "true"}


@contextmanager
def signed_in(service, key):
    with Api(service.url) as browser:
        browser.headers["Origin"] = service.url
        assert browser.post("/console/sign-in", data={"key": key}).status_code == 303
        yield browser


@pytest.fixture(scope="module")
def console(service):
    with signed_in(service, service.key) as browser:
        yield browser


def page_of(job):
    return path_of(job).replace("/v1", "/console")


def made_by(api, reply):
    assert reply.status_code == 303, reply.text
    return api.get(reply.headers["location"].replace("/console", "/v1")).json()


def test_the_cookie_is_guarded_and_is_not_the_key(service):
    with Api(service.url) as browser:
        form = {"key": f" {service.key}\n"}
        headers = {"Origin": "https://fairrec.test", "Sec-Fetch-Site": "same-origin"}
        cookie = browser.post("/console/sign-in", data=form, headers=headers).headers["set-cookie"]
    assert {"HttpOnly", "SameSite=lax", "Secure", "Path=/console"} <= set(cookie.split("; "))
    assert service.key not in cookie


def test_signing_in_returns_to_the_page_asked_for(service):
    with Api(service.url) as browser:
        browser.headers["Origin"] = service.url
        form = browser.get("/console/runs?cursor=x").headers["location"]
        refused = browser.post(form, data={"key": "wrong"})
        assert (refused.status_code, dict(refused.cookies)) == (401, {})
        back = browser.post(form, data={"key": service.key}).headers["location"]
        assert back == "/console/runs?cursor=x"
        away = browser.post("/console/sign-in?next=//other.test", data={"key": service.key})
        assert away.headers["location"].startswith("/console/")


@pytest.mark.parametrize("ending", ["sign out", "revoke", "expire"])
def test_a_session_ends(service, stack, api, ending):
    key = api.post("/v1/keys", json={"name": "analyst", "scope": "train"}).json()
    with signed_in(service, key["key"]) as browser:
        cookie = {"Cookie": f"fairrec_session={browser.cookies['fairrec_session']}"}
        assert browser.get("/console/audits", headers=cookie).status_code == 200
        assert browser.get("/v1/audits", headers=cookie).status_code == 401
        if ending == "sign out":
            browser.post("/console/sign-out")
        elif ending == "revoke":
            api.delete(f"/v1/keys/{key['id']}")
        else:
            stack.sql(
                "UPDATE console_sessions SET expires_at = '2000-01-01 00:00:00' "
                "WHERE key_digest = (SELECT digest FROM keys WHERE id = :id)",
                id=key["id"],
            )
        assert "sign-in" in browser.get("/console/audits", headers=cookie).headers["location"]


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://other.test"},
        {"Origin": "http://127.0.0.1"},
        {"Origin": "null"},
        {"Origin": ""},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_posts_from_elsewhere_are_refused(console, api, run, headers):
    for path in ("/console/sign-in", "/console/sign-out", f"{page_of(run)}/promote"):
        form = {"new_alias": "forged", "reason": "none"}
        assert console.post(path, data=form, headers=headers).status_code == 403
    assert api.get("/v1/aliases/forged").status_code == 404


@pytest.mark.parametrize("path", ["/console/datasets/new", "/console/audits/new"])
@pytest.mark.parametrize(("scope", "status"), [(None, b"303"), ("score", b"403")])
def test_an_upload_is_refused_before_its_body_arrives(service, api, path, scope, status):
    cookie = ""
    if scope:
        key = api.post("/v1/keys", json={"name": "shop", "scope": scope}).json()["key"]
        with signed_in(service, key) as browser:
            cookie = browser.cookies["fairrec_session"]
    head = (
        f"POST {path} HTTP/1.1\r\nHost: fairrec\r\nSec-Fetch-Site: same-origin\r\n"
        f"Cookie: fairrec_session={cookie}\r\nContent-Length: 1000000\r\n"
        "Content-Type: multipart/form-data; boundary=b\r\n\r\n"
    )
    with socket.create_connection((api.base_url.host, api.base_url.port), timeout=60) as connection:
        connection.sendall(head.encode())
        assert connection.recv(4096).split()[1] == status


def test_a_score_key_reaches_aliases_alone(service, api, console, dataset, run):
    console.post(f"{page_of(run)}/promote", data={"new_alias": "console.shop", "reason": "A test"})
    key = api.post("/v1/keys", json={"name": "shop", "scope": "score"}).json()["key"]
    with signed_in(service, key) as browser:
        assert "Try an alias" in browser.get("/", follow_redirects=True).text
        assert browser.get("/console/try").headers["location"] == "/console/aliases"
        assert "role in" in browser.get("/console/try?model=console.shop&user_id=u0001").text
        for path in (
            "/console/runs",
            "/console/datasets/new",
            page_of(dataset),
            f"{page_of(run)}/report",
            f"{page_of(run)}/predictions",
            f"/console/try?model={run['id']}&user_id=u0001",
        ):
            assert browser.get(path).status_code == 403, path
        assert browser.post(f"{page_of(run)}/delete").status_code == 403
    api.delete("/v1/aliases/console.shop")


def test_the_form_becomes_the_runs_settings_and_the_run_can_be_cancelled(console, api, dataset):
    form = GENDER | {
        "method": "drfo",
        "attribute_2": "age",
        "bins.age": "30, 45.5",
        "criterion": "equal_opportunity",
        "split.by": "time",
        "tolerance": "",
        "seed": "77",
    }
    run = made_by(api, console.post(f"/console/runs/new?dataset_id={dataset['id']}", data=form))
    assert "<progress" in console.get(page_of(run)).text
    assert made_by(api, console.post(f"{page_of(run)}/cancel"))["state"] == "cancelled"
    spec = run["spec"]
    assert (spec["attribute"], spec["bins"]) == (["gender", "age"], {"age": [30, 45.5]})
    assert (spec["split"]["by"], spec["tolerance"], spec["seed"]) == ("time", 0.01, 77)
    assert "Cancelled" in console.get(page_of(run)).text
    console.post(f"{page_of(run)}/delete")
    assert console.get(page_of(run)).status_code == 404


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"assume_consent": ""}, "Answer “May groups be inferred"),
        ({"seed": "many"}, "Seed: must be a whole number."),
        ({"attribute": "age", "bins.age": "30,50"}, "read in two ways"),
        ({"bins.age": "30"}, "choose age as an attribute"),
        ({"tolerance": "1"}, "the largest gap depends on it"),
        ({"criterion": "exposure", "tolerance": "1"}, "has another unit"),
        ({"criterion": "demographic_parity", "points": "1"}, "has another unit"),
        ({"criterion": "exposure", "points": "0"}, "in percentage points: must be above 0."),
        ({"r4.attribute": "age", "r4.bins.age": "a"}, "Requirement 2, Bins for age: must be a num"),
        ({"simulate.known_ratio": "0"}, "percent who disclose: must be above 0."),
        ({"kept": "[1]"}, "Other settings: cannot be read"),
        ({"criterion": "exposure", "points": "101"}, "between 0 and 100"),
        ({"criterion": "exposure", "points": "NaN"}, "between 0 and 100"),
        ({"r4.criterion": "quality"}, "Requirement 2, Attribute: choose one"),
        ({"merge": "F, M"}, "like this"),
        ({"population_shares": "F: 30\r\nF: 70"}, "two lines start with"),
        ({"criterion": "equal_opportunity", "threshold": "3"}, "has no meaning"),
        ({"split.by": "moon"}, "Rows held out: must be one of the choices."),
    ],
)
def test_a_refused_form_names_the_cause_and_keeps_what_was_typed(console, dataset, fields, cause):
    form = GENDER | {"method": "drfo", "name": "My run"} | fields
    reply = console.post(f"/console/runs/new?dataset_id={dataset['id']}", data=form)
    assert reply.status_code == 422
    assert cause in reply.text
    assert not API_TALK.search(message_of(reply))
    assert 'value="My run"' in reply.text
    assert 'value="drfo" selected' in reply.text


def test_rows_become_requirements_whose_shares_are_typed_as_they_are_shown(console, api, dataset):
    form = GENDER | {
        "method": "posterior",
        "criterion": "selection_rate",
        "points": "1",
        "top_share": "7",
        "population_shares": "F: 40\r\n\r\nM: 60%",
        "r2.attribute": "",
        "r5.attribute": "age",
        "r5.bins.age": "30 50",
        "r5.merge": "30 or more: 30-50 | >=50",
        "r5.criterion": "demographic_parity",
        "r5.tolerance": "0.02",
        "r5.min_ratio": "0.9",
    }
    path = f"/console/runs/new?dataset_id={dataset['id']}"
    run = made_by(api, console.post(path, data=form))
    console.post(f"{page_of(run)}/delete")
    stated = [{k: v for k, v in each.items() if v} for each in run["spec"]["requirements"]]
    assert stated == [
        {"attribute": "gender", "criterion": "selection_rate", "tolerance": 0.01}
        | {"top_share": 0.07, "population_shares": {"F": 0.4, "M": 0.6}},
        {"attribute": "age", "criterion": "demographic_parity", "tolerance": 0.02}
        | {"bins": {"age": [30, 50]}, "merge": {"30 or more": ["30-50", ">=50"]}, "min_ratio": 0.9},
    ]
    refused = html.unescape(console.post(path, data=form | {"seed": "many"}).text)
    assert all(typed in refused for typed in ("30-50 | >=50", 'value="30 50"', "M: 60%"))


def test_running_again_keeps_the_settings_that_the_form_has_no_field_for(
    console, api, small_dataset
):
    odd = {
        "requirements": [
            {"attribute": ["gender", "age"], "bins": {"age": [40.5]}, "tolerance": 0.07},
            {"attribute": "gender", "criterion": "selection_rate", "top_share": 0.07},
        ],
        "assume_consent": False,
        "accuracy_budget": 0.035,
        "split": {"by": "time", "test": 0.2, "seed": 5},
        "model": {"regularisation": 3, "max_steps": 10},
        "device": "cpu",
    }
    first = api.post_run(small_dataset, "posterior", **odd).json()
    page = console.get(f"/console/runs/new?again={first['id']}")
    [(action, fields)] = [form for form in Page(page.text).forms if "/runs/new" in form[0]]
    second = made_by(api, console.post(action, data=fields))
    for run in (first, second):
        api.delete(path_of(run))
    assert second["spec"] == first["spec"]


def test_the_sample_is_one_press_away(console, api):
    sample = api.finish(made_by(api, console.post("/console/datasets/sample")))
    assert sample["profile"]["events"].keys() == {"impression", "view", "save", "apply"}
    console.post(f"{page_of(sample)}/delete")


def test_reports_need_a_key_and_a_result(api, service, dataset, run):
    report = api.get(f"{path_of(run)}/report")
    assert report.headers["content-security-policy"].startswith("default-src 'none'")
    assert f"{run['result']['test']['dp']['high']:.4f}" in report.text
    assert run["result"]["data"]["fingerprint"] in report.text
    with Api(service.url) as stranger:
        assert stranger.get(f"{path_of(run)}/report").status_code == 401
    failed = api.wait(api.post_run(dataset, min_user_interactions=10**5))
    assert api.get(f"{path_of(failed)}/report").status_code == 409


def marked(name):
    """Breaks out of text and of an attribute, wherever it is not escaped."""
    return f"'\"><hr id={name}>"


def as_csv(header, rows):
    text = io.StringIO()
    csv.writer(text).writerows([header, *rows])
    return text.getvalue()


def test_markup_stays_text_on_every_page(console, api):
    pick = random.Random(0)
    users, items = ([marked(f"{kind}{n}") for n in range(60)] for kind in "ui")
    column = marked("a")
    ratings = [(u, i, pick.randint(1, 5)) for u in users for i in pick.sample(items, 30)]
    tables = {
        "interactions": as_csv(["user_id", "item_id", "rating"], ratings),
        "users": as_csv(["user_id", "a"], [(u, marked(f"g{n % 2}")) for n, u in enumerate(users)]),
        "items": as_csv(
            ["item_id", "title", "categories"],
            [(i, marked("t"), marked(f"c{n % 3}")) for n, i in enumerate(items)],
        ),
    }
    file_name = "<hr id=file>.csv"
    files = {part: (file_name, text) for part, text in tables.items()}
    # A header loses its punctuation, but a name given in the options does not.
    options = {"users.0.heading": "a", "users.0.role": "+", "users.0.name": column}
    upload = console.post("/console/datasets/new", files=files, data=options)
    dataset = api.finish(made_by(api, upload))
    added = {"items": (file_name, as_csv([marked("h"), "b"], [(1, 2)]))}
    append = f"/console/datasets/new?previous={dataset['id']}"
    failed = api.wait(made_by(api, console.post(append, files=added)))
    run = api.train(dataset, "posterior", attribute=column, name=marked("r"), **QUICK)
    scores = {"scores": (file_name, console.get(f"{page_of(run)}/predictions").content)}
    audit_form = f"/console/audits/new?dataset_id={dataset['id']}"
    audit = made_by(api, console.post(audit_form, data={"attribute": column}, files=scores))
    grid = {"attribute": [column, [column]], "method": ["mf"]}
    request = {"base": {"dataset_id": dataset["id"], **QUICK}, "grid": grid, "name": marked("e")}
    experiment = api.finish(api.post("/v1/experiments", json=request))
    api.finish(audit)
    console.post(f"{page_of(run)}/promote", data={"new_alias": "marked", "reason": marked("p")})
    console.post("/console/aliases/marked/unavailable", data={"add": marked("gone")})
    export = made_by(api, console.post("/console/exports/new?model=marked", data={"k": "1"}))
    preview = console.post("/console/preview/users", files={"file": files["users"]}).text
    assert "<hr" not in preview
    assert marked("g0") in html.unescape(preview)

    shown = {
        "/console/datasets": file_name,
        page_of(dataset): marked("g0"),
        page_of(failed): "<hr id=h>",
        append: file_name,
        f"/console/runs/new?dataset_id={dataset['id']}": column,
        "/console/runs": marked("r"),
        page_of(run): marked("c0"),
        f"{page_of(run)}/report": marked("g1"),
        f"{page_of(run)}/promote": marked("r"),
        f"/console/compare?run={run['id']}": f"1. {marked('r')}",
        f"/console/try?model={run['id']}&user_id={users[0]}": marked("t"),
        f"/console/try?model=marked&user_id={marked('new')}": marked("new"),
        "/console/aliases": "marked",
        "/console/aliases/marked": marked("p"),
        "/console/experiments": marked("e"),
        "/console/exports": marked("r"),
        page_of(export): marked("r"),
        "/console/keys": file_name,
        "/console/erasures": file_name,
        f"/console/runs/new?again={run['id']}": marked("r"),
        f"/console/datasets/new?again={failed['id']}": "<hr id=h>",
        page_of(experiment): column,
        audit_form: column,
        "/console/audits": file_name,
        page_of(audit): column,
        f"{page_of(audit)}/report": marked("g0"),
    }
    for path, text in shown.items():
        reply = console.get(path)
        assert reply.status_code == 200, path
        assert "<hr" not in reply.text, path
        assert text in html.unescape(reply.text), path
        assert "unsafe" not in reply.headers["content-security-policy"]
    api.delete("/v1/aliases/marked")
