import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

BROWSER = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")


@pytest.fixture(scope="module")
def visit():
    if not BROWSER:
        pytest.skip("needs Chromium on the PATH, or its path in $CHROMIUM")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=BROWSER)

        def call(path):
            page, events = browser.new_page(offline=True), []
            page.on("pageerror", lambda error: events.append(error))
            page.on("request", lambda request: events.append(request.url))
            page.goto(path.as_uri())
            assert [event for event in events if not str(event).startswith("data:")] == [
                path.as_uri()
            ]
            return page

        yield call
        browser.close()
