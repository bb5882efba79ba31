"""The pages of a server whose embedding model cannot be loaded, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import follow_link, press_button
from tests.support.server_process import run_module_server
from wellkept import Association


@pytest.fixture(scope="module")
def server(request, database, tmp_path_factory):
    env = {"HF_HUB_CACHE": tmp_path_factory.mktemp("no-models"), "HF_HUB_OFFLINE": 1}
    with run_module_server(request, database, tmp_path_factory, env) as server:
        yield server


@pytest.mark.parametrize("query", ["postgresql", "postg", "orders #db"])
def test_search_matches_words_and_reports_the_missing_model(remote, page, query):
    remote.save("We use PostgreSQL for orders.", tags=["db"])
    page.goto("/")
    page.get_by_role("searchbox").fill(query)
    expect(page.locator("#results .note")).to_contain_text("embedding model")
    expect(page.locator(".hit").first).to_contain_text("We use PostgreSQL")


def test_a_memory_is_saved_edited_reverted_shared_deleted_and_restored(remote, page):
    page.goto("/new")
    page.get_by_label("Content").fill("First text.")
    press_button(page, "Save")
    follow_link(page, "Edit")
    page.get_by_label("Content").fill("Second text.")
    press_button(page, "Save")
    follow_link(page, "Version 1")
    for label in ("Use this text", "Public", "Delete", "Restore"):
        press_button(page, label)
    memory = remote.get(remote.recall(mode="recent").memories[0].id)
    assert (memory.content, memory.visibility) == ("First text.", "public")
    page.goto("/public?q=first")
    expect(page.locator("mark")).to_have_text("First")


def test_every_page_loads(remote, page):
    first = remote.save("Ana drinks tea.", visibility="unlisted")
    remote.save("Ana drinks only coffee.", associations=[Association(first.memory_id, "contradicts")])
    record_ids = (first.memory_id, remote.append("dev", "Hello.").message_ids[0], remote.offload("A log.").id)
    paths = ("/", "/?q=-tea", "/channels", "/channel?id=dev", "/runs", "/conflicts", "/deleted", "/sealed", first.url)
    paths += ("/overview", "/review", "/duplicates", "/conflicts?settled=1")
    for path in (*paths, *(f"/m/{record_id}" for record_id in record_ids)):
        assert page.goto(path).status == 200, path


def test_a_selection_is_tagged_and_stays_searchable(remote, page):
    remote.save("Ana drinks tea.")
    page.goto("/")
    page.get_by_label("Select: Ana drinks tea.").check()
    page.get_by_label("Tag to add or remove").fill("food")
    press_button(page, "Add tag")
    assert remote.recall("tea", tags=["food"]).memories
