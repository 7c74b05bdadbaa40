"""No link or form of the console leads to raw JSON, a bare status page or the API's words."""

from urllib.parse import urljoin

import pytest

from fairrec_app.serving.requests import Rollback
from tests.app.browsing import API_TALK
from tests.app.html_pages import Page, message_of
from tests.app.test_console import page_of, signed_in
from tests.service import FAIR, QUICK, append, path_of, post_audit

pytestmark = pytest.mark.one_stack

FILES = ("text/csv", "image/svg+xml", "application/vnd.apache.parquet")
NONSENSE = "-1 x"


def checked(reply):
    """The page, which must be a whole one. None for a file."""
    where = f"{reply.request.method} {reply.url}"
    if reply.is_success and reply.headers["content-type"].startswith(FILES):
        return None
    assert reply.status_code < 500, where
    assert reply.headers["content-type"].startswith("text/html"), where
    if not reply.is_success:
        assert '<nav aria-label="Main">' in reply.text, where
        assert "This page cannot be shown" not in reply.text, where
        assert not API_TALK.search(message_of(reply)), f"{where}: {message_of(reply)}"
    return Page(reply.text)


def crawl(browser):
    """Follow every link. All must work, and this gives the pages that they lead to."""
    pages, waiting = {}, ["/console"]
    while waiting:
        if (path := waiting.pop()) in pages:
            continue
        reply = browser.get(path, follow_redirects=True)
        assert reply.is_success, path
        pages[path] = page = checked(reply)
        links = (urljoin(path, link) for link in (page.links if page else ()))
        waiting += [link for link in links if "#" not in link and "/static/" not in link]
    return {path: page or Page("") for path, page in pages.items()}


def key_for(api, scope, datasets):
    body = {"name": "crawler", "scope": scope, "datasets": datasets}
    return api.post("/v1/keys", json=body).json()["key"]


@pytest.fixture(scope="module")
def jobs(api, small_files):
    """One job of each kind, some that failed, and an alias that has a history."""
    dataset = api.upload(small_files)
    runs = [api.train(dataset, **FAIR, **QUICK, seed=seed) for seed in (0, 1)]
    for run in runs:
        api.put("/v1/aliases/crawled", json={"run_id": run["id"], "reason": "x"}).raise_for_status()
    api.put("/v1/aliases/crawled/monitor", json={"cron": None}).raise_for_status()
    grid = {"base": {"dataset_id": dataset["id"], **FAIR, **QUICK}, "grid": {"method": ["mf"]}}
    started = [
        api.post("/v1/aliases/crawled/checks"),
        api.post("/v1/exports", json={"model": "crawled"}),
        api.post("/v1/experiments", json=grid),
        api.post_run(dataset, min_user_interactions=10**5),
        post_audit(api, dataset, api.get(f"{path_of(runs[0])}/predictions").text),
        post_audit(api, dataset, "a,b\n1,2\n"),
        append(api, dataset, users="a,b\n1,2\n"),
    ]
    yield [dataset, *runs, *map(api.wait, started)]
    api.delete("/v1/aliases/crawled")


@pytest.mark.parametrize("scope", ["review", "score", "events"])
def test_a_lesser_key_has_no_dead_link_and_is_told_what_it_may_not_open(service, api, jobs, scope):
    with signed_in(service, key_for(api, scope, [jobs[0]["id"]])) as browser:
        assert len(crawl(browser)) > (10 if scope == "review" else 1)
        for path in ("/console/keys", "/console/runs/new", f"{page_of(jobs[1])}/predictions"):
            reply = browser.get(path)
            assert reply.status_code == 403
            checked(reply)


def test_every_link_and_form_answers_with_a_page(service, api, jobs):
    with signed_in(service, key_for(api, "train", [jobs[0]["id"]])) as browser:
        pages = crawl(browser)
        assert {page_of(job) for job in jobs} <= {path.partition("?")[0] for path in pages}
        forms = {action: names for page in pages.values() for action, names in page.names.items()}
        with_fields = {action: names for action, names in forms.items() if names}
        assert len(with_fields) > 12
        for action, names in with_fields.items():
            files = dict.fromkeys(names & {"interactions", "scores"}, ("x.csv", ""))
            reply = browser.post(action, data=dict.fromkeys(names, NONSENSE), files=files)
            assert reply.is_client_error, action
            checked(reply)
            assert "data-typed" in reply.text, action
        for path in (
            "/console/nothing/here",
            "/console/runs/run_0",
            "/console/runs?cursor=x",
            "/console/try?model=no such",
            "/console/try?model=unknown&user_id=1",
            "/console/aliases/crawled/rollback",
            f"{page_of(jobs[6])}/report",
            f"{page_of(jobs[6])}/promote",
            f"{page_of(jobs[6])}/lists",
        ):
            reply = browser.get(path)
            assert reply.is_client_error, path
            checked(reply)

    # The same links and forms, as tabs that stayed open would hold them once everything is gone.
    with signed_in(service, key_for(api, "train", [])) as browser:
        for path in pages:
            checked(browser.get(path, follow_redirects=True))
        for action in forms:
            if "/sample" not in action and "/sign-out" not in action:
                checked(browser.post(action, follow_redirects=True))


def test_the_example_of_a_rollback_is_one_that_can_be_sent(api):
    operation = api.get("/openapi.json").json()["paths"]["/v1/aliases/{name}/rollback"]["post"]
    [example] = operation["requestBody"]["content"]["application/json"]["schema"]["examples"]
    assert Rollback.model_validate(example).reason


def test_the_forms_of_an_admin_answer_with_a_page(service):
    with signed_in(service, service.key) as browser:
        for action in ("/console/keys", "/console/erasures", "/console/erasures/lift"):
            names = Page(browser.get(action.removesuffix("/lift")).text).names[action]
            for fields in ({}, dict.fromkeys(names, NONSENSE)):
                reply = browser.post(action, data=fields)
                assert reply.is_client_error, action
                checked(reply)
