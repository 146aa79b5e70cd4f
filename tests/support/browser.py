"""Headless Chromium, in which any console error, dialog or request for more fails the test."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright


@contextmanager
def chromium():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "Chromium is needed: run ./run.sh setup test"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])
        yield browser
        browser.close()


@contextmanager
def opened(browser, address, allowed=(), **options):
    """Lend a page at this address or path. It may also fetch what starts with one of `allowed`."""
    address = address if isinstance(address, str) else address.as_uri()
    context = browser.new_context(**options)
    page, faults = context.new_page(), []

    def requested(request):
        if not request.url.startswith((address.partition("#")[0], *allowed)):
            faults.append(f"request for {request.url}")

    page.on("request", requested)
    page.on("console", lambda line: line.type in ("error", "warning") and faults.append(line.text))
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    try:
        page.goto(address)
        settled(page)
        yield page
    finally:
        context.close()
        assert not faults, faults


def settled(page):
    """Wait until the page shows what its address asks for."""
    page.wait_for_function("() => document.body.dataset.shown === location.hash")
