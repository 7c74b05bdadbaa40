"""Each everyday job in headless Chromium, with an attempt that fails and its repair.

Each test signs in with a new `train` key. That reaches only what it uploads, so it starts empty.
"""

import re

import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

from fairrec.data.job_board import JobBoard
from fairrec.data.sample import write_sample
from tests.app import browsing
from tests.app.browsing import download, fill, follow, press, refused, sign_in, unfold
from tests.servers import program
from tests.service import FAIR, QUICK, Api, append, fallback, new_stack, path_of

QUICK_MODEL = QUICK["model"] | {"kind": "factors", "confidence": 1, "popularity_penalty": 0}
QUICK_LISTS = FAIR | {"objective": "ranking", "tolerance": 0.9, "model": QUICK_MODEL}


@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium")
    expect.set_options(timeout=browsing.PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=browsing.OFFLINE)


@pytest.fixture(scope="module")
def own_stack(browser, tmp_path_factory):
    with new_stack("embedded", tmp_path_factory.mktemp("home")) as stack:
        yield stack


@pytest.fixture(scope="module")
def admin(own_stack):
    with own_stack.running() as service, Api(service.url, service.key) as api:
        yield api


@pytest.fixture
def api(admin):
    with admin.with_scope("train") as api:
        yield api


def key_of(api):
    return api.headers["Authorization"].removeprefix("Bearer ")


@pytest.fixture(scope="module")
def window(browser, admin):
    """One for all tests, as a new one starts more processes."""
    phone = {"width": 390, "height": 800}
    return browser.new_context(base_url=str(admin.base_url), viewport=phone)


@pytest.fixture
def page(window, api):
    """Signed in, on a phone. A script's error fails the test, as does a request to another host."""
    faults, url = [], str(api.base_url)
    window.clear_cookies()
    page = window.new_page()
    page.set_default_timeout(browsing.PATIENCE_MS)
    page.on("console", lambda m: m.type in ("error", "warning") and faults.append(m.text))
    page.on("pageerror", faults.append)
    page.on("request", lambda r: r.url.startswith(url) or faults.append(r.url))
    sign_in(page, key_of(api))
    yield page
    browsing.check_page(page)
    page.close()
    assert [fault for fault in faults if not re.search("status of 4", str(fault))] == []


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    return JobBoard(users=400, items=100, rows_per_user=30).write(tmp_path_factory.mktemp("board"))


def open_job(page, job):
    page.goto(path_of(job).replace("/v1", "/console"))


def job_shown(page, api):
    """The page's job, once it has ended and the page has loaded itself again to show that."""
    job = api.wait({"id": re.search(r"\w+_[0-9a-f]{19}", page.url)[0]})
    page.locator("body:has(h1):not(:has([data-live]))").wait_for()
    page.wait_for_load_state()
    return job


def choose(page, label, text, name="file.csv"):
    """Choose a file, and give the part of the form that is about it."""
    field = page.get_by_label(label).first
    field.set_input_files({"name": name, "mimeType": "text/csv", "buffer": text.encode()})
    box = page.locator(".file").filter(has=field)
    expect(box.get_by_role("cell").first).to_be_visible()
    return box


def promote(api, alias, run):
    body = {"run_id": run["id"], "reason": "A test", "serves": ["lists"]}
    api.put(f"/v1/aliases/{alias}", json=body).raise_for_status()


def test_from_an_empty_start_to_a_served_list_and_the_report(page, api, board):
    assert page.evaluate("document.cookie") == ""
    expect(page.get_by_role("button", name="Use the sample data")).to_be_visible()
    follow(page, "Upload your files")
    for part, path in board.items():
        choose(page, part.capitalize(), path.read_text(), path.name)
    fill(page, Name_optional="   ")
    press(page, "Upload")
    expect(page.get_by_role("row", name="apply")).to_contain_text("8")
    expect(page.get_by_role("heading", level=1)).to_have_text("interactions.csv")
    users = pd.read_csv(board["users"], dtype=str)
    users = users[users.user_id.isin(pd.read_csv(board["interactions"]).user_id)]
    silent, refusing = users.gender.isna(), users.allow_inference == "false"
    counts = [(~silent).sum(), (silent & refusing).sum(), (silent & ~refusing).sum()]
    cells = page.get_by_role("row", name="gender").get_by_role("cell").all_inner_texts()
    assert [int(cell.split()[0]) for cell in cells] == counts

    follow(page, "Start a run")
    page.get_by_label("Yes. It").check()
    unfold(page, "Weights of events")
    unfold(page, "More settings")
    fill(page, Weight_of_apply="5", Accuracy_budget="60", Kind_of_model="factors", Factors="4")
    press(page, "Start the run")
    refused(page, "Accuracy budget, in percent: must be at most 50.")
    expect(page.get_by_label("Accuracy budget")).to_have_attribute("aria-invalid", "true")
    fill(page, Accuracy_budget="3")
    press(page, "Start the run")
    spec, run_page = job_shown(page, api)["spec"], page.url
    assert (spec["criterion"], spec["accuracy_budget"]) == ("exposure", 0.03)
    assert (spec["event_weights"]["apply"], spec["split"]["by"]) == (5, "time")
    expect(page.get_by_role("img", name="Accuracy against the gap")).to_be_visible()
    verdict = page.locator(".verdict").inner_text()
    assert download(page, "The judged lists (CSV)").count("\n") > 1000

    follow(page, "Promote")
    fill(page, Name_of_the_new_alias="my shop", Reason="A trial")
    press(page, "Promote")
    refused(page, "no spaces")
    fill(page, Name_of_the_new_alias="shop")
    press(page, "Promote")
    expect(page.get_by_role("row", name="Promoted: A trial")).to_contain_text(
        "corrected for gender"
    )

    follow(page, "Try a user")
    assert "u0001" not in page.content()
    user = users.user_id.iloc[0]
    fill(page, User_id=user)
    press(page, "Recommend")
    served = api.get("/v1/models/shop/recommendations", params={"user_id": user}).json()["items"]
    expect(page.locator("tbody th")).to_contain_text([item["title"] for item in served])
    press(page, "Show the base model's list")
    expect(page.locator("tbody th")).to_have_count(20)

    page.goto(run_page)
    follow(page, "Report")
    assert page.locator(".verdict").inner_text() == verdict
    expect(page.locator(".verdict")).to_have_css("border-left-width", "4px")  # the policy allows it
    page.goto("/console")
    press(page, "Sign out")
    page.goto(run_page)
    expect(page.get_by_label("API key")).to_be_visible()


def ratings(first_user, users=30):
    rows = (f"c{u};p{(u + n) % 9};{n + 1},5" for u in range(first_user, users) for n in range(4))
    return "\n".join(["kunde;artikel;note", *rows, ""])


def test_columns_are_chosen_and_a_failed_upload_or_append_is_repaired(page, api):
    people = "".join(f"c{n}|{20 + n}|{'FM'[n % 2]}|person{n}@example.com\n" for n in range(30))
    follow(page, "Upload your files")
    box = choose(page, "Interactions", ratings(0) + "c1;p8;good\n")
    fill(box, kunde_is="user_id", artikel_is="item_id", note_is="rating")
    box = choose(page, "Users", people, "u.user")
    expect(box.get_by_role("row", name="c0 20 F")).to_be_visible()
    expect(box.get_by_role("columnheader", name="Column 4")).to_contain_text("personal")
    fill(box, Column_1_is="user_id", Column_2_is="+", Column_3_is="+", Column_3_is_named="gender")
    unfold(page, "How to read this file")
    fill(page, Name_optional="Shop", Encoding="latin-99")
    press(page, "Upload")
    refused(page, "Users file, Column 2: type a name")
    fill(box, Column_2_is_named="age")
    press(page, "Upload")  # the files are still chosen
    refused(page, "Interactions file, Encoding")
    fill(page, Encoding="cp1252")
    press(page, "Upload")

    expect(page.get_by_role("alert")).to_contain_text("good")
    follow(page, "Upload again")
    expect(page.get_by_label("Encoding").first).to_have_value("cp1252")
    expect(choose(page, "Interactions", ratings(0)).get_by_label("note is").first).to_have_value(
        "rating"
    )
    choose(page, "Users", people, "u.user")
    press(page, "Upload")
    first = job_shown(page, api)
    assert (first["name"], first["profile"]["ratings"]["high"]) == ("Shop", 4.5)
    assert first["profile"]["attributes"].keys() == {"age", "gender"}
    assert first["profile"]["attributes"]["gender"]["groups"] == {"F": 15, "M": 15}

    follow(page, "Append")
    box = choose(page, "Interactions", ratings(30, 37) + "c1;p8;good\n")
    expect(box.get_by_label("kunde is").first).to_have_value("user_id")
    press(page, "Upload")
    follow(page, "Upload again")
    choose(page, "Interactions", ratings(30, 37))
    press(page, "Upload")
    assert job_shown(page, api)["first_id"] == first["id"]
    expect(page.get_by_role("row", name="This page")).to_contain_text("Users: 7.")
    follow(page, "Version 1")
    assert first["id"] in page.url


def test_an_ended_session_loses_no_form_and_saves_no_sign_in_page(page, api, own_stack, board):
    def end_sessions():
        own_stack.sql("DELETE FROM console_sessions")

    follow(page, "Upload your files")
    for part in ("interactions", "users"):
        choose(page, part.capitalize(), board[part].read_text())
    fill(page, Name_optional="Typed before lunch")
    end_sessions()
    press(page, "Upload")
    for key in ("wrong", key_of(api)):
        fill(page, API_key=key)
        page.get_by_role("button", name="Sign in and go on").click()
        if key == "wrong":
            expect(page.get_by_role("dialog")).to_contain_text("wrong", use_inner_text=True)
    expect(page.get_by_role("heading", level=1)).to_have_text("Typed before lunch")

    run = api.train(job_shown(page, api), objective="ranking", model=QUICK_MODEL)
    open_job(page, run)
    end_sessions()
    follow(page, "Save the report")
    fill(page, API_key=key_of(api))
    press(page, "Sign in")
    assert run["id"] in download(page, "Save the report")


def test_a_job_that_ends_does_not_cancel_a_link_that_was_just_followed(page, api, board):
    dataset, held = api.upload(board), []
    page.route("**/console/datasets", lambda route: held.append(route))  # as a slow page would be
    open_job(page, dataset)
    with page.expect_request("**/console/datasets"):
        page.evaluate("""() => {
            document.body.insertAdjacentHTML("beforeend", "<p id=ended data-live></p>");
            document.querySelector("nav a").click();
        }""")
    for _ in range(2):  # the second look at the job shows that the first reloaded nothing
        with page.expect_request(page.url) as look:
            pass
        assert look.value.resource_type == "fetch"
    held[0].continue_()
    expect(page.get_by_role("heading", level=1)).to_have_text("Datasets")


def test_a_failed_run_is_run_again_and_compared_with_a_warning(page, api, tmp_path):
    dataset = api.upload(write_sample(tmp_path, users=400, items=60, rows_per_user=25))
    loose = api.train(dataset, **FAIR, **QUICK, criterion="selection_rate", tolerance=0.9)
    open_job(page, dataset)
    follow(page, "Start a run")
    first, second, third = (page.get_by_role("group", name=f"Requirement {n}") for n in (1, 2, 3))
    unfold(page, "Limits and groups", first)
    expect(first.get_by_label("Percent of scores selected")).to_be_hidden()
    fill(first, What_should="selection_rate", Percent_of_scores="25", Largest_gap="12")
    for _ in range(2):
        page.get_by_role("button", name="Add a requirement").click()
    fill(second, Attribute="gender")
    unfold(page, "Limits and groups", third)
    fill(third, Bins_for_age="35")
    second.get_by_role("button", name="Remove").click()
    page.get_by_label("Yes. It").check()
    unfold(page, "More settings")
    fill(page, Fewest_rows_a_user="100000", Factors="4", Name_optional="Strict")
    press(page, "Start the run")
    refused(page, "Requirement 2, Attribute: choose one")
    expect(second.get_by_label("Bins for age")).to_have_value("35")
    fill(second, Attribute="age")
    press(page, "Start the run")

    failed = job_shown(page, api)
    expect(page.get_by_text("It could not finish")).to_be_visible()
    follow(page, "Run again with changes")
    expect(first.get_by_label("in percentage points")).to_have_value("12")
    fill(page, Fewest_rows_a_user="")
    press(page, "Start the run")
    assert job_shown(page, api)["spec"] == failed["spec"] | {"min_user_interactions": 1}
    findings = page.locator(".finding")
    expect(findings).to_contain_text(
        [re.compile(r"the limit of 12\.0+ points"), "Demographic parity by age"]
    )
    assert '"unknown"' in download(page, "Bias-audit table (CSV)")

    strict = job_shown(page, api)
    follow(page, "Runs")
    press(page, "Compare ticked runs")
    expect(page.get_by_role("alert")).to_contain_text("Tick")
    page.goto(f"/console/runs?run={strict['id']}&cursor={strict['id']}")  # as on a later page
    page.locator(f"[value={loose['id']}]").check()
    press(page, "First page")
    press(page, "Compare ticked runs")
    expect(page.get_by_role("alert")).to_contain_text("different tests")
    limits = page.get_by_role("row", name="Largest gap that passes, in percentage points")
    expect(limits.get_by_role("cell")).to_have_text(["90", "12"])


def test_a_file_with_other_names_is_audited_and_corrected(page, api, board):
    open_job(page, api.upload(board))
    users = pd.read_csv(board["users"]).user_id
    rows = (
        f"{u},job{(7 * n + p) % 30 + 1:03},{p + 1}" for n, u in enumerate(users) for p in range(20)
    )
    lists = "\n".join(["who,what,place", *rows, ""])
    follow(page, "Audit a model")
    fill(choose(page, "Scores or lists", lists), who_is="user_id", what_is="item_id")
    page.get_by_label("Yes. It").check()
    press(page, "Start the audit")
    expect(page.get_by_role("alert")).to_contain_text("above the file's first rows")
    follow(page, "Audit again with changes")
    fill(choose(page, "Scores or lists", lists), place_is="rank")
    press(page, "Start the audit")
    expect(page.locator(".finding")).to_contain_text("Exposure by gender")

    follow(page, "Runs")
    follow(page, "Correct your own model")
    box = choose(page, "Your model's candidates", lists)
    expect(page.get_by_label("What should").first).to_have_value("exposure")
    fill(box, who_is="user_id", what_is="item_id", place_is="rank")
    page.get_by_label("Yes. It").check()
    press(page, "Start the run")
    follow(page, "Try a user")
    fill(page, User_id=users[0], Candidates="job001\njob002", Scores="1")
    press(page, "Correct the list")
    refused(page, "for each candidate")
    fill(page, Scores="")
    press(page, "Correct the list")
    assert set(page.locator("tbody th").all_inner_texts()) == {"job001", "job002"}


def test_an_alias_is_moved_rolled_back_limited_exported_and_deleted(page, api, board):
    dataset = api.upload(board)
    old, new = (api.train(dataset, **QUICK_LISTS, name=name) for name in ("Old", "New"))
    promote(api, "production", old)
    open_job(page, new)
    follow(page, "Promote")
    fill(page, Name_of_the_new_alias="producton", Reason="Newer")
    page.get_by_role("radio", name=re.compile("production ?: replace Old .* by New")).check()
    press(page, "Promote")
    refused(page, "clear it to move production")
    fill(page, Name_of_the_new_alias="")
    press(page, "Promote")
    assert [alias["run_id"] for alias in api.get("/v1/aliases").json()["items"]] == [new["id"]]

    unfold(page, "Unavailable items")
    fill(page, Stop_listing="job001\njob002", List_again="job002")
    press(page, "Save the items")
    refused(page, "in both “Stop listing” and “List again”")
    fill(page, List_again="")
    press(page, "Save the items")

    follow(page, "Export lists")
    fill(page, Length="0")
    press(page, "Start the export")
    refused(page, "Length of the lists: must be at least 1.")
    fill(page, Length="3")
    press(page, "Start the export")
    exported = download(page, "Download")
    assert exported.count("\n") == 1 + 3 * dataset["profile"]["users"]
    assert "job001" not in exported

    open_job(page, new)
    unfold(page, "Delete")
    press(page, "Delete for good")
    refused(page, "in use")
    expect(page.get_by_role("alert").get_by_role("link")).to_contain_text(["production", "Export"])
    follow(page, re.compile("^Export, "))
    unfold(page, "Delete")
    press(page, "Delete for good")
    expect(page.get_by_text("No exports yet")).to_be_visible()

    open_job(page, old)
    unfold(page, "Delete")
    press(page, "Delete for good")
    expect(page.get_by_label("Give up that rollback")).to_be_visible()
    follow(page, "production", page.get_by_role("alert"))
    unfold(page, "Roll back")
    expect(page.locator("details[open]")).to_contain_text(
        re.compile(r"replaces New.*by\s+Old", re.S)
    )
    press(page, "Roll back now")
    assert api.get("/v1/aliases/production").json()["run_id"] == old["id"]

    unfold(page, "Delete")
    fill(page, The_alias="staging")
    press(page, "Delete for good")
    refused(page, "type production")
    fill(page, The_alias="production")
    press(page, "Delete for good")
    expect(page.get_by_text("No aliases yet")).to_be_visible()


def test_an_alias_is_monitored_and_refreshed_and_shows_its_health(page, api, board):
    dataset = api.upload(board)
    promote(api, "watched", api.train(dataset, **QUICK_LISTS))
    follow(page, "Aliases")
    follow(page, "watched")
    health = page.locator(".verdict h2")
    expect(health).to_have_text("Not confirmed")

    unfold(page, "Turn the monitor on")
    fill(page, When="every day", Days_to_keep="7")
    press(page, "Save the monitor")
    refused(page, "When: give minute")
    fill(page, When="")
    press(page, "Save the monitor")
    monitor = api.get("/v1/aliases/watched/monitor").json()
    assert (monitor["cron"], monitor["keep_days"], monitor["false_alarm_rate"]) == (None, 7, 0.001)
    users = list(pd.read_csv(board["users"]).user_id)
    api.post("/v1/models/watched/recommendations", json={"user_ids": users}).raise_for_status()
    press(page, "Check now")
    expect(health).to_have_text("Healthy")
    plot = page.get_by_role("img", name="over time")
    expect(plot).not_to_have_js_property("naturalWidth", 0)
    follow(page, re.compile("UTC"))
    expect(page.locator(".finding")).to_contain_text("Exposure by gender")
    follow(page, "watched")

    unfold(page, "Refresh on a schedule")
    fill(page, When="30 3 1 1 *", Time_zone="Mars")
    press(page, "Save the schedule")
    refused(page, "Time zone: name a time zone")
    fill(page, Time_zone="Europe/Berlin")
    press(page, "Save the schedule")
    assert api.get("/v1/aliases/watched/schedule").json()["timezone"] == "Europe/Berlin"
    press(page, "Refresh now")
    [refresh] = api.get("/v1/aliases/watched/refreshes").json()["items"]
    result = api.get(f"/v1/refreshes/{refresh['id']}?wait=60").json()["result"]
    outcome = "Promoted" if result["promoted"] else "Not promoted"
    expect(page.get_by_role("cell", name=re.compile(f"^.?{outcome}$"))).to_be_visible()
    expect(health).to_have_text("Not confirmed")  # the check was of the model before

    press(page, "Stop the schedule")
    unfold(page, "Turn the monitor off")
    press(page, "Turn it off")
    for part in ("schedule", "monitor"):
        assert api.get(f"/v1/aliases/watched/{part}").status_code == 404


def test_an_experiment_runs_on_the_fully_disclosed_sample(page, api):
    follow(page, "Experiments")
    press(page, "Use the fully disclosed sample")
    page.get_by_label("Yes. It").check()
    page.get_by_label("posterior").uncheck()
    unfold(page, "More settings")
    fill(page, Percent_of_users="10,50", Kind_of_model="factors", Factors="4")
    press(page, "Start the experiment")
    refused(page, "Percent of users who disclose: '10,50' can be read in two ways")
    fill(page, Percent_of_users="10 50")
    press(page, "Start the experiment")
    cells = job_shown(page, api)["cells"]
    assert [cell["position"]["known_ratio"] for cell in cells] == [0.1, 0.5]
    expect(page.get_by_role("img").first).to_be_visible()
    assert download(page, "Results (CSV)").count("\n") == 3
    follow(page, "Its runs")
    expect(page.get_by_role("checkbox")).to_have_count(2)
    follow(page, "Show all")
    expect(page.get_by_text("No runs yet")).to_be_visible()


def test_an_admin_erases_a_user_and_manages_keys(page, api, admin, board):
    dataset = api.upload(board, name="People")
    run = api.train(dataset, **QUICK_LISTS, name="Learned from them")
    user = pd.read_csv(board["interactions"]).user_id[0]
    press(page, "Sign out")
    sign_in(page, key_of(admin))
    follow(page, "Erasures")
    fill(page, User_ids=f"{user}\nnobody")
    page.get_by_label("cannot be undone").check()
    press(page, "Erase")
    refused(page, "Dataset: choose one")
    fill(page, Dataset=dataset["id"])
    press(page, "Erase")
    expect(page.get_by_role("heading", name="erased: 1 of 2")).to_be_visible()
    expect(page.get_by_role("link", name="Learned from them").first).to_be_visible()
    assert fallback(api, run["id"], user)
    follow(page, "Erasures")
    unfold(page, "Let erased users return")
    fill(page.locator("details[open]"), User_ids=user, Dataset=dataset["id"])
    press(page, "Lift the block")
    row = f"user_id,item_id,event,timestamp\n{user},job001,view,2025-01-01\n"
    returned = api.finish(append(api, dataset, interactions=row))
    assert returned["profile"]["users"] == dataset["profile"]["users"]

    follow(page, "Keys")
    fill(page, Name="Storefront", Scope="admin")
    page.get_by_label("People").first.check()
    press(page, "Make the key")
    refused(page, "Datasets it reaches")
    fill(page, Scope="events")
    press(page, "Make the key")
    with Api(admin.base_url, page.locator("pre").inner_text()) as storefront:
        caller = storefront.get("/v1/whoami").json()
        assert (caller["scope"], caller["datasets"]) == ("events", [dataset["id"]])
        row = page.get_by_role("row", name="Storefront")
        unfold(page, "Revoke", row)
        press(page, "Revoke for good", within=row)
        expect(row).to_contain_text("Revoked")
        assert storefront.get("/v1/whoami").status_code == 401
