"""Bulk actions, the review lists, conflicts and the overview, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import follow_link, press_button
from wellkept import Association


def import_memories(remote, count, **fields):
    remote.import_lines([{"content": f"Junk {number}.", **fields} for number in range(count)], defer_embed=True)


def test_select_all_deletes_every_page_of_a_filter_and_undo_restores_them(remote, page):
    import_memories(remote, 30, tags=["junk"])
    remote.delete(remote.save("Deleted earlier.", tags=["junk"]).memory_id)
    remote.save("Keep me.")
    page.goto("/?tag=junk")
    page.get_by_label("Select all 30").check()
    press_button(page, "Delete")
    expect(page).to_have_url("/?tag=junk")
    assert remote.stats().memories == 1
    press_button(page, "Undo")
    expect(page.locator(".count")).to_have_text("30 memories")


@pytest.mark.slow
def test_only_the_selected_rows_are_tagged_and_undo_keeps_earlier_tags(remote, page):
    for text, tags in (("Ana likes tea.", ["food"]), ("Bo likes rice.", []), ("It rains.", [])):
        remote.save(text, tags=tags)
    page.goto("/")
    page.get_by_label("Select all 3").check()
    page.get_by_label("Select: It rains.").uncheck()
    page.get_by_label("Tag to add or remove").fill("food")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert remote.list_tags().tags == {"food": 2}
    press_button(page, "Undo")
    assert remote.list_tags().tags == {"food": 1}


@pytest.mark.slow
def test_undoing_a_move_returns_each_memory_to_its_own_project(remote, page):
    ids = [remote.save("Ana likes tea.", project="shop").memory_id, remote.save("Bo likes rice.").memory_id]
    page.goto("/?q=likes")
    page.get_by_label("Select all").check()
    page.get_by_label("Project to move to").fill("cafe")
    press_button(page, "Move")
    assert [remote.get(memory_id).project for memory_id in ids] == ["cafe", "cafe"]
    press_button(page, "Undo")
    assert [remote.get(memory_id).project for memory_id in ids] == ["shop", None]


@pytest.mark.slow
def test_captured_memories_are_listed_and_deleted(remote, page):
    remote.save("Never push without asking.", source="captured")
    kept_id = remote.save("Saved on purpose.").memory_id
    page.goto("/review")
    expect(page.locator(".cover")).to_have_text(["Never push without asking."])
    page.get_by_label("Select all 1").check()
    press_button(page, "Delete")
    assert [hit.id for hit in remote.recall(mode="recent").memories] == [kept_id]


def test_the_overviews_bars_are_proportional_and_lead_to_the_memories(remote, page):
    import_memories(remote, 4, type="note", project="shop")
    remote.save("Ana likes tea.", memory_type="fact")
    page.goto("/overview")
    bars = page.get_by_role("group", name="Types").locator("rect:not(.track)")
    assert [bar.get_attribute("width") for bar in bars.all()] == ["100.0%", "25.0%"]
    expect(page.get_by_role("group", name="Growth").locator("g").last).to_contain_text("5 in total")
    page.get_by_role("group", name="Projects").locator("text", has_text="shop").click()
    expect(page.locator(".count")).to_have_text("4 memories")


def save_contradiction(remote):
    tea_id = remote.save("Ana drinks tea.").memory_id
    return tea_id, remote.save("Only coffee is served.", associations=[Association(tea_id, "contradicts")]).memory_id


def test_a_conflict_is_settled_undone_and_reversed(remote, page):
    tea_id, coffee_id = save_contradiction(remote)
    page.goto("/conflicts")
    press_button(page, "Both hold")
    expect(page.get_by_text("Nothing to settle")).to_be_visible()
    press_button(page, "Undo")
    press_button(page, "This one holds", page.locator(".sides > div", has_text="tea"))
    assert remote.get(coffee_id).updated_by.id == tea_id
    follow_link(page, "Settled")
    press_button(page, "This one holds")
    assert (remote.get(tea_id).updated_by.id, remote.get(coffee_id).updated_by) == (coffee_id, None)


@pytest.mark.slow
def test_settling_on_a_stale_page_keeps_the_later_decision(remote, page):
    tea_id, coffee_id = save_contradiction(remote)
    page.goto("/conflicts")
    remote.update(tea_id, associations=[Association(coffee_id, "updates")])
    press_button(page, "Both hold")
    expect(page.get_by_role("alert")).to_contain_text("nothing was changed")
    assert remote.get(coffee_id).updated_by.id == tea_id


@pytest.mark.slow
def test_any_memory_is_marked_as_replacing_another_by_its_link(remote, page):
    old, new = remote.save("Parrots dislike rain."), remote.save("The kiln fires at dawn.")
    page.goto(new.url)
    page.get_by_label("Mark as replacing another memory").fill(old.url)
    press_button(page, "Mark")
    assert remote.get(old.memory_id).updated_by.id == new.memory_id
    press_button(page, "Undo")
    assert remote.get(old.memory_id).updated_by is None


@pytest.mark.slow
def test_duplicates_are_kept_or_merged(remote, page):
    kept_id = remote.save("Deploys go out on Tuesdays.").memory_id
    remote.save("We deploy every Tuesday.")
    page.goto("/duplicates")
    press_button(page, "Keep all")
    expect(page.get_by_text("No duplicates here")).to_be_visible()
    press_button(page, "Undo")
    press_button(page, "Merge into this one", page.locator(".sides > div", has_text="go out"))
    assert [hit.id for hit in remote.recall(mode="recent").memories] == [kept_id]
