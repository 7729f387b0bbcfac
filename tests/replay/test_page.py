import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.harness import cli
from tests.support import stream, write_events

MARKUP = '<img src=x onerror="console.error(1)"></td><script>alert(1)</script>{{7*7}}$\\bad$'


@pytest.fixture
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the page's test needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


def test_the_page_in_a_browser_with_no_network(browser, tmp_path):
    events = stream(3000) + stream(1000, 1, 3000, flipped=True)
    for event in events:
        event["features"][MARKUP] = event["features"].pop("colour") + MARKUP
    file = write_events(tmp_path / "events", [*events, {"x": 1, "label": "<b>no</b>"}])
    flags = [
        "--categorical",
        MARKUP,
        "--slice",
        MARKUP,
        "--candidate",
        "<i>slow</i>:learning-rate=0.001",
    ]
    report = cli("replay", file, *flags, "--html", tmp_path / "page.html", "--json").json

    page, complaints, requests = browser.new_context(offline=True).new_page(), [], []
    for trouble in ("console", "pageerror", "dialog"):
        page.on(trouble, lambda what: complaints.append(what))
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "page.html").as_uri())

    assert page.inner_text("h1") == report["verdict"]
    assert page.locator("h2").all_inner_texts()[:8] == [
        *("Loss over time", "Calibration", "ROC", "Precision and recall"),
        *(
            "Thresholds of default",
            f"Log loss by {MARKUP}",
            "Strongest weights of default",
            "Rejects",
        ),
    ]
    for text in (f"{MARKUP}=red{MARKUP}", "<i>slow</i>", "<b>no</b>"):
        assert text in page.inner_text("body")
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 4
    assert page.locator("script").count() == 0
    assert not complaints
    assert [url for url in requests if not url.startswith("data:")] == [page.url]


@pytest.mark.parametrize(
    "flags", [[], ["--model", "perceptron"], ["--label", "label", "--label", "b"]]
)
def test_a_page_can_be_made_of_one_event_and_is_the_same_each_time(tmp_path, flags):
    file, pages = write_events(tmp_path / "events", stream(1)), set()
    for _ in range(2):
        assert cli("replay", file, "--html", tmp_path / "page.html", *flags).status == 0
        pages.add((tmp_path / "page.html").read_text())
    [page] = pages
    assert "too few labels" in page
