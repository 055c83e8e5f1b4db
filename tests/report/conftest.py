import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.cli.conftest import raypipe  # noqa: F401

BROWSERS = ("chromium-headless-shell", "chromium", "chromium-browser")


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, BROWSERS)), None)
    if path is None:
        pytest.skip("no Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def visit(browser):
    """Opens a file. The test fails if the page logs anything, or asks for anything but itself."""
    page, events, files = browser.new_page(), [], []
    page.on("console", lambda message: events.append(message.text))
    page.on("pageerror", lambda error: events.append(str(error)))
    page.on("request", lambda request: request.url.startswith(("data:", "blob:")) or events.append(request.url))

    def open_(file):
        files.append(file.as_uri())
        page.goto(files[-1])
        return page

    yield open_
    page.close()
    assert events == files
