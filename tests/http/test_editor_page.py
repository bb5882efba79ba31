"""The forms that create and edit a memory, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import follow_link, press_button

DRAFT = "Typed with care: 100% <b>mine</b>.\n\nSecond paragraph."


def open_editor(page, memory_id):
    page.goto(f"/m/{memory_id}/edit")
    page.get_by_label("Content").fill(DRAFT)


def test_a_new_memory_is_saved_with_its_tags(remote, page):
    page.goto("/")
    follow_link(page, "New memory")
    page.get_by_label("Content").fill(DRAFT)
    page.get_by_label("Tags").fill("api, ops")
    press_button(page, "Save")
    (hit,) = remote.recall(mode="recent").memories
    assert (hit.content, list(hit.tags)) == (DRAFT, ["api", "ops"])


@pytest.mark.slow
def test_a_double_click_on_save_states_a_memory_once(remote, page):
    page.goto("/new")
    page.get_by_label("Content").fill(DRAFT)
    with page.expect_navigation():
        page.get_by_role("button", name="Save").dblclick()
    assert remote.get(remote.recall(mode="recent").memories[0].id).support == 1


def test_saving_an_unedited_form_changes_nothing(remote, page):
    memory_id = remote.save("\n  One.\r\nTwo\0.", title="Two\nlines", tags=["a, b"], importance=1 / 3).memory_id
    page.goto(f"/m/{memory_id}/edit")
    press_button(page, "Save")
    expect(page).to_have_url(f"/m/{memory_id}")
    assert remote.get(memory_id).version == 1


def test_title_tags_and_project_can_be_cleared(remote, page):
    memory_id = remote.save("First line.", title="A title", tags=["ops", "project:shop"]).memory_id
    page.goto(f"/m/{memory_id}/edit")
    for label in ("Title", "Tags", "Project"):
        page.get_by_label(label).fill("")
    press_button(page, "Save")
    memory = remote.get(memory_id)
    assert (memory.title, list(memory.tags), memory.project) == ("First line.", [], None)


def test_project_and_tags_change_in_one_edit(remote, page):
    memory_id = remote.save("Use tabs.", tags=["a, b", "project:shop"]).memory_id
    page.goto(f"/m/{memory_id}/edit")
    page.get_by_label("Project").fill("blog")
    page.get_by_label("Tags").fill(page.get_by_label("Tags").input_value() + ", style")
    press_button(page, "Save")
    assert (remote.get(memory_id).project, list(remote.get(memory_id).tags)) == ("blog", ["a, b", "style"])


def test_saving_again_after_a_conflict_changes_only_the_edited_fields(remote, page):
    memory_id = remote.save("Original.", tags=["old"], project="shop").memory_id
    open_editor(page, memory_id)
    remote.update(memory_id, append="From an agent.", tags=["new"], project="blog", memory_type="decision", title="T")
    press_button(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("changed while you edited it")
    expect(page.locator("pre")).to_contain_text("From an agent.")
    assert "From an agent." in remote.get(memory_id).content
    press_button(page, "Save")
    memory = remote.get(memory_id)
    assert (memory.content, memory.title, memory.project) == (DRAFT, "T", "blog")
    assert (memory.memory_type, list(memory.tags)) == ("decision", ["new"])


def test_editing_a_tag_keeps_content_that_another_writer_changed(remote, page):
    memory_id = remote.save("Original.").memory_id
    page.goto(f"/m/{memory_id}/edit")
    page.get_by_label("Tags").fill("mine")
    remote.update(memory_id, content="From an agent.")
    press_button(page, "Save")
    press_button(page, "Save")
    assert (remote.get(memory_id).content, list(remote.get(memory_id).tags)) == ("From an agent.", ["mine"])


def test_text_is_kept_when_the_session_has_ended(remote, key, page):
    memory_id = remote.save("Original.").memory_id
    open_editor(page, memory_id)
    page.context.clear_cookies()
    press_button(page, "Save")
    for attempted_key in ("wk_wrong", key):
        expect(page.get_by_label("Content")).to_have_value(DRAFT)
        assert remote.get(memory_id).content == "Original."
        page.get_by_label("API key").fill(attempted_key)
        press_button(page, "Sign in and save")
    assert remote.get(memory_id).content == DRAFT
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()


@pytest.mark.slow
def test_text_is_kept_when_another_tab_started_a_new_session(server, remote, namespace, page):
    page.goto("/new")
    page.get_by_label("Content").fill(DRAFT)
    page.context.request.post("/signin", form={"key": server.create_key(namespace, "second")})
    press_button(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("earlier session")
    press_button(page, "Save")
    assert remote.recall(mode="recent").memories[0].content == DRAFT


@pytest.mark.slow
def test_text_is_kept_while_offline(remote, page):
    memory_id = remote.save("Original.").memory_id
    open_editor(page, memory_id)
    page.context.set_offline(True)
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    page.context.set_offline(False)
    press_button(page, "Save")
    assert remote.get(memory_id).content == DRAFT


@pytest.mark.slow
def test_text_past_the_size_limit_is_kept(page):
    page.goto("/new")
    for text, expected in (("é " * 20_000, "limit is 50,000"), ("é " * 160_000, "too long")):
        page.get_by_label("Content").evaluate("(field, text) => { field.value = text; }", text)
        page.get_by_role("button", name="Save").click()
        expect(page.get_by_role("alert")).to_contain_text(expected)
        assert page.get_by_label("Content").input_value() == text


def test_saving_a_deleted_memory_offers_to_restore_it(remote, page):
    memory_id = remote.save("Original.").memory_id
    open_editor(page, memory_id)
    remote.delete(memory_id)
    press_button(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("was deleted while you edited it")
    assert not remote.recall(mode="recent").memories
    press_button(page, "Save")
    assert remote.get(memory_id).content == DRAFT


def test_saving_an_erased_memory_offers_a_new_one(remote, page):
    memory_id = remote.save("Original.", tags=["ops"]).memory_id
    open_editor(page, memory_id)
    remote.delete(memory_id, purge=True)
    press_button(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("as a new memory")
    press_button(page, "Save")
    (hit,) = remote.recall(mode="recent").memories
    assert (hit.content, list(hit.tags)) == (DRAFT, ["ops"])


@pytest.mark.slow
def test_a_read_only_key_gets_no_editor(server, remote, namespace, open_page):
    page = open_page(server.create_key(namespace, read_only=True))
    for path in ("/new", f"/m/{remote.save('Original.').memory_id}/edit"):
        assert page.goto(path).status == 403
        expect(page.get_by_role("alert")).to_contain_text("read-only")
        expect(page.locator("textarea")).to_have_count(0)
