"""Using the console in headless Chromium, as a person at a keyboard would."""

import re

from playwright.sync_api import expect

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
PATIENCE_MS = 180_000
INSPECTION = """({
    unlabelled: [...document
        .querySelectorAll("input:not([type=hidden], [hidden]), select, textarea")]
        .filter(field => !field.labels.length && !field.ariaLabel).map(field => field.name),
    fits: document.documentElement.scrollWidth <= innerWidth,
    alerts: [...document.querySelectorAll("[role=alert]")].map(alert => alert.innerText),
})"""
API_TALK = re.compile(
    r"Unprocessable|Conflict|Input should|should match|\^\[|/v1/|[{}]|\b[a-z]+_[0-9a-f]{19}\b"
    r"|\b(assume_consent|user_ids|dataset_id|rename|min_ratio|accuracy_budget|event_weights)\b"
)
"""What a message in the console must not hold."""


def check_page(page):
    page.wait_for_load_state()
    found = page.evaluate(INSPECTION)
    assert found["unlabelled"] == []
    assert found["fits"], page.url
    for message in found["alerts"]:
        assert not API_TALK.search(message), message


def press(page, name, role="button", within=None):
    """Use a control from the keyboard and wait for its answer, having checked its page."""
    control = (within or page).get_by_role(role, name=name, exact=isinstance(name, str)).first
    control.wait_for()
    check_page(page)
    page.evaluate("document.querySelectorAll('h1, .problem').forEach(e => e.dataset.old = '')")
    control.press("Enter")
    page.locator(":is(h1, .problem):not([data-old]), dialog[open]").first.wait_for()
    page.wait_for_load_state()


def follow(page, name, within=None):
    press(page, name, "link", within)


def unfold(page, summary, within=None):
    (within or page).locator("summary").filter(has_text=summary).first.click()


def fill(within, **by_label):
    """A label is given by its start, with underscores between its words."""
    for label, value in by_label.items():
        field = (
            within.get_by_label(re.compile(r"^\s*" + label.replace("_", r"\W+")))
            .filter(visible=True)
            .first
        )
        is_select = field.evaluate("field => field.tagName") == "SELECT"
        field.select_option(value) if is_select else field.fill(value)


def refused(page, words):
    """The form came back with these words inside it."""
    expect(page.locator("form .problem")).to_contain_text(words)
    check_page(page)


def sign_in(page, key):
    page.goto("/")
    page.get_by_label("API key").fill(key)
    press(page, "Sign in")


def download(page, name):
    with page.expect_download() as saving:
        page.get_by_role("link", name=name, exact=True).click()
    return saving.value.path().read_text()
