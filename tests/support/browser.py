"""Actions on a Playwright page."""

from playwright.sync_api import expect


def sign_in(page, key):
    page.get_by_label("API key").fill(key)
    press_button(page, "Sign in")


def press_button(page, name, within=None):
    """Press a button, and wait for the page that it leads to."""
    with page.expect_navigation():
        (within or page).get_by_role("button", name=name, exact=True).click()


def follow_link(page, name):
    with page.expect_navigation():
        page.get_by_role("link", name=name).click()


def copy_text(page):
    """Press Copy, and return the clipboard's text."""
    page.get_by_role("button", name="Copy", exact=True).click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    return page.evaluate("navigator.clipboard.readText()")
