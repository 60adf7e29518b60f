import pytest
from browsing import chromium, find_chromium


@pytest.fixture(scope="module")
def browser():
    pytest.importorskip("playwright", reason="the browser tests need playwright")
    if find_chromium() is None:
        pytest.skip("there is no Chromium on the PATH")
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1366, "height": 900}, reduced_motion="reduce") as context:
        yield context.new_page()
