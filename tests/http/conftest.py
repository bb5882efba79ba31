"""Browser fixtures. A script error, a content policy violation or a request to another host fails the test."""

import os
import shutil
import uuid
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright


@pytest.fixture(scope="module")
def browser():
    names = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")  # The first is the fastest.
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("Chromium is not installed.")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])


class BrowserLog:
    """What the open profiles reported during the current test."""

    def __init__(self):
        self.confirmations, self.errors = [], []

    def accept_dialog(self, dialog):
        (self.confirmations if dialog.type == "confirm" else self.errors).append(dialog.message)
        dialog.accept()


def open_profile(browser, server, log, *, allows_other_ports=False, **options):
    def check_request(request):
        is_allowed = allows_other_ports and urlsplit(request.url).hostname == "127.0.0.1"
        if not (is_allowed or request.url.startswith(f"{server.url}/")):
            log.errors.append(request.url)

    context = browser.new_context(base_url=server.url, **options)
    context.set_default_timeout(120_000)  # The first request to a server waits for its imports.
    context.on("dialog", lambda dialog: log.accept_dialog(dialog))
    context.on("weberror", lambda error: log.errors.append(error.error))
    context.on("console", lambda line: "Content Security Policy" in line.text and log.errors.append(line.text))
    context.on("request", check_request)
    return context


def start_session(context, key):
    assert context.request.post("/signin", form={"key": key}, max_redirects=0).status == 303


@pytest.fixture(scope="module")
def module_log():
    return BrowserLog()


@pytest.fixture
def browser_log(module_log):
    module_log.confirmations, module_log.errors = [], []
    yield module_log
    assert module_log.errors == []


@pytest.fixture
def confirmations(browser_log):
    """The messages of the confirmation dialogs, which are all accepted."""
    return browser_log.confirmations


@pytest.fixture
def open_page(server, browser, browser_log):
    """Opens a blank page in a new browser profile, which is signed in if `key` is given."""
    with ExitStack() as stack:

        def open_browser_page(key=None, **options):
            context = stack.enter_context(open_profile(browser, server, browser_log, **options))
            if key:
                start_session(context, key)
            return context.new_page()

        yield open_browser_page


@pytest.fixture(scope="module")
def shared_page(server, browser, module_log):
    """Opening a profile takes more CPU time than most tests, so a module's tests share one tab."""
    with open_profile(browser, server, module_log, permissions=["clipboard-read", "clipboard-write"]) as context:
        yield context.new_page()


@pytest.fixture
def namespace():
    return uuid.uuid4().hex


@pytest.fixture
def key(server, namespace):
    return server.create_key(namespace)


@pytest.fixture
def remote(server, key):
    """The store that `key` opens on the server."""
    return server.open_store(key)


@pytest.fixture
def page(shared_page, browser_log, key):
    """A tab that is signed in with `key`."""
    context = shared_page.context
    context.clear_cookies()
    start_session(context, key)
    yield shared_page
    context.set_offline(False)
    for tab in context.pages[1:]:
        tab.close()
    shared_page.goto("about:blank")
