import asyncio

import pytest
from browsing import Canvas, launch, serve
from harness import needs
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="session")
def microphone(tmp_path_factory):
    """The file that the browser's microphone plays, each time that it is opened."""
    return tmp_path_factory.mktemp("microphone") / "order.wav"


@pytest.fixture(scope="session")
def chromium(microphone):
    """The browser and Playwright's loop, which no other test must find running in its thread."""
    needs("chromium")
    with sync_playwright() as playwright:
        browser = launch(
            playwright,
            "--use-fake-ui-for-media-stream",
            "--use-fake-device-for-media-stream",
            f"--use-file-for-fake-audio-capture={microphone}%noloop",
        )
        loop = asyncio.get_running_loop()
        asyncio._set_running_loop(None)
        yield browser, loop
        asyncio._set_running_loop(loop)


@pytest.fixture
def visit(chromium, model):
    """Opens a user's canvas. A script error, or a request to another origin, fails the test."""
    browser, loop = chromium
    pages = []

    def visit(orq, env=None, **options):
        process, url = serve(orq, env=env)
        pages.append(Canvas(browser, url, **options))
        pages[-1].process = process
        return pages[-1].open()

    asyncio._set_running_loop(loop)
    yield visit
    try:
        for context in browser.contexts:
            context.close()
    finally:
        asyncio._set_running_loop(None)
    assert not [fault for canvas in pages for fault in canvas.faults]
