"""The pages of memories, channels, conflicts and deleted records, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import copy_text, follow_link, press_button, sign_in
from wellkept import Association

SCRIPT = "\"'><img src=x onerror=alert(1)><script>alert(2)</script>"
TYPED_TEXT = "Open src/__init__.py and C:\\Users\\me\\.ssh, then 2*3*4 and `a` &amp; [b](c)."


def test_the_history_shows_every_changed_field(remote, page):
    memory_id = remote.save("The timeout is 30 seconds.", title="timeout", tags=["api"]).memory_id
    remote.update(memory_id, content="The timeout is 60 seconds.", title="seconds", tags=["ops"], memory_type="bug")
    page.goto(f"/m/{memory_id}")
    expect(page.locator("#history del")).to_have_text(["timeout", "fact", "api", "30"])
    expect(page.locator("#history ins")).to_have_text(["seconds", "bug", "ops", "60"])


@pytest.mark.parametrize("title", ["First title", None])
def test_reverting_restores_content_title_tags_and_type(remote, page, title):
    memory_id = remote.save("First text.", title=title, tags=["api", "project:shop"], memory_type="decision").memory_id
    remote.update(memory_id, content="Second text.", title="Second", tags=[], memory_type="fact", project="blog")
    page.goto(f"/m/{memory_id}")
    follow_link(page, "Version 1")
    press_button(page, "Use this text")
    memory = remote.get(memory_id)
    assert (memory.content, memory.title, memory.memory_type) == ("First text.", title or "First text.", "decision")
    assert (list(memory.tags), memory.project) == (["api"], "blog")


@pytest.mark.slow
def test_a_memory_has_a_source_view_and_is_copied_verbatim(remote, page):
    text = f"# Steps\n\n  {TYPED_TEXT}"
    page.goto(remote.save(text).url)
    assert copy_text(page) == text
    follow_link(page, "Source")
    assert page.locator("article pre").text_content() == text
    follow_link(page, "Formatted")
    expect(page.locator("article code")).to_have_text("a")


def test_a_users_message_is_verbatim_on_every_page(remote, page):
    messages = [
        {"content": TYPED_TEXT},
        {"content": "Use **tabs**.", "role": "assistant"},
        {"content": TYPED_TEXT + " "},
    ]
    message_ids = remote.append("dev", messages=messages).message_ids
    for path in ("/channels", "/?q=ssh", *(f"/m/{message_id}" for message_id in message_ids[:2]), "/channel?id=dev"):
        page.goto(path)
        expect(page.locator("main")).to_contain_text(TYPED_TEXT)
    expect(page.locator(".message strong")).to_have_text("tabs")


def test_a_memory_is_deleted_restored_and_erased(remote, page):
    page.goto(remote.save("The timeout is 30 seconds.").url)
    press_button(page, "Delete")
    assert not remote.recall(mode="recent").memories
    follow_link(page, "Deleted")
    press_button(page, "Restore")
    assert remote.recall(mode="recent").memories
    press_button(page, "Delete")
    press_button(page, "Erase")
    assert not [line for line in remote.export() if "content" in line]


def test_erase_on_a_stale_page_is_rejected(remote, page):
    memory_id = remote.save("Keep me.").memory_id
    remote.append("dev", "Keep me too.")
    remote.delete(memory_id)
    remote.delete_channel("dev")
    tabs = {"Keep me.": page, "dev": page.context.new_page()}
    for tab in tabs.values():
        tab.goto("/deleted")
    remote.restore(memory_id)
    remote.restore_channel("dev")
    for label, tab in tabs.items():
        press_button(tab, "Erase", tab.locator("li", has_text=label))
        expect(tab.get_by_role("alert")).to_contain_text("not deleted")
    assert (remote.get(memory_id).content, remote.channels("dev").messages[0].content) == ("Keep me.", "Keep me too.")


def test_deleted_messages_and_sealed_memories_are_listed(remote, page):
    remote.append("old", messages=["Deleted with its channel."])
    remote.delete_channel("old")
    remote.delete(remote.append("dev", "A regretted message.").message_ids[0])
    remote.delete(remote.save("Under the mat.", burn_after_read=True).memory_id)
    page.goto("/deleted")
    expect(page.locator(".rows li")).to_contain_text(["old", "Sealed memory", "A regretted message."])
    assert "mat." not in page.content() and "with its channel" not in page.content()
    press_button(page, "Restore", page.locator("li", has_text="regretted"))
    assert remote.channels("dev").messages[0].content == "A regretted message."


def test_messages_with_equal_timestamps_are_in_stored_order(remote, page):
    messages = [{"content": f"Step {number}.", "timestamp": "2026-03-01T09:00:00Z"} for number in range(5)]
    page.goto(f"/m/{remote.append('dev', messages=messages, defer_embed=True).message_ids[2]}")
    expect(page.locator(".transcript li")).to_contain_text(["Step 0.", "Step 1.", "This message", "Step 3.", "Step 4."])


def test_a_messages_channel_link_opens_its_position_with_paging_both_ways(remote, page):
    messages = [{"content": f"Step {number}.", "timestamp": "2026-03-01T09:00:00Z"} for number in range(130)]
    page.goto(f"/m/{remote.append('dev', messages=messages, defer_embed=True).message_ids[40]}")
    follow_link(page, "dev")
    position_url = page.url
    expect(page.locator("[aria-current=true]", has_text="Step 40.")).to_be_in_viewport()
    texts = page.locator(".message .prose").all_inner_texts()
    for _ in range(2):
        follow_link(page, "Later messages")
        texts += page.locator(".message .prose").all_inner_texts()
    expect(page.get_by_role("link", name="Later messages")).to_have_count(0)
    page.goto(position_url)
    follow_link(page, "Earlier messages")
    assert page.locator(".message .prose").all_inner_texts() + texts == [message["content"] for message in messages]


def test_a_conflict_between_long_texts_shows_their_difference(remote, page):
    common_text = " ".join(f"Rule {number} applies to every service." for number in range(100))
    first_id = remote.save(f"{common_text} The timeout is thirty seconds. {common_text}", title="A").memory_id
    associations = [Association(first_id, "contradicts")]
    remote.save(f"{common_text} The timeout is sixty seconds. {common_text}", title="B", associations=associations)
    page.goto("/conflicts")
    expect(page.locator(".conflict").first.locator("mark")).to_have_text(["sixty", "thirty"])


@pytest.mark.slow
def test_two_tabs_can_both_sign_in(remote, key, open_page):
    url = remote.save("Keep me.").url
    first_tab = open_page()
    tabs = [first_tab, first_tab.context.new_page()]
    for tab in tabs:
        tab.goto(url)
    for tab in tabs:
        sign_in(tab, key)
        expect(tab.locator("article")).to_contain_text("Keep me.")
    press_button(first_tab, "Unlisted")
    expect(first_tab.get_by_role("status")).to_contain_text("Sharing is updated")


@pytest.mark.slow
def test_the_link_graph_leads_to_the_linked_memories(remote, page):
    cause = remote.save("The disk filled up.").memory_id
    outage = remote.save("The site was down.", associations=[Association(cause, "caused_by")]).memory_id
    remote.save("Add a disk alarm.", associations=[Association(outage, "result_of")])
    page.goto(f"/m/{outage}")
    nodes = page.locator("svg.graph a")
    expect(nodes).to_contain_text(["Add a disk alarm.", "this was caused by"])
    nodes.last.locator("span").click()
    expect(page).to_have_url(f"/m/{cause}")


def test_a_channel_is_read_back_to_its_start_deleted_and_restored(remote, page):
    remote.append("..", messages=[f"Message number {n}." for n in range(60)], channel_name="Dots", defer_embed=True)
    page.goto("/channels")
    page.get_by_role("link", name="Dots").click()
    expect(page.locator(".message").first).to_contain_text("number 10.")
    page.get_by_role("link", name="Earlier messages").click()
    expect(page.locator(".message")).to_contain_text([f"number {n}." for n in range(10)])
    press_button(page, "Delete")
    assert remote.channels("..").action == "list"
    press_button(page, "Restore")
    expect(page.locator(".message")).to_have_count(50)


@pytest.mark.slow
@pytest.mark.parametrize("width", [1200, 360])
def test_script_shows_as_text_and_no_page_overflows_the_viewport(remote, key, open_page, width):
    page = open_page(key, viewport={"width": width, "height": 800})
    body = f"{SCRIPT} {'long' * 99}\n\n[a](javascript:alert(3)) ![b](http://127.0.0.1:1/b.png)\n\n|c|\n|-:|\n|d|"
    labels = {"title": SCRIPT, "tags": [SCRIPT], "source": SCRIPT, "project": SCRIPT, "extra": {SCRIPT: [SCRIPT]}}
    other = remote.save(f"{SCRIPT} again", **labels | {"source": "captured"}).memory_id
    saved = remote.save("Before.", associations=[Association(other, "contradicts")], visibility="public", **labels)
    remote.update(saved.memory_id, content=body)
    message_id = remote.append(SCRIPT, messages=[{"content": body, "sender": SCRIPT, "role": SCRIPT}] * 2).message_ids[
        0
    ]
    deleted_id = remote.offload(body, title=SCRIPT).id
    remote.delete(deleted_id, reason=SCRIPT)
    paths = ["/", "/?q=script+alert", "/public?q=script+alert", "/channels", "/conflicts", "/deleted", saved.url]
    paths += ["/overview", "/review"]
    paths += [
        f"/m/{memory_id}"
        for memory_id in (saved.memory_id, message_id, deleted_id, remote.offload(SCRIPT).id, "<script>alert(2)")
    ]
    for path in [*paths, f"/channel?id={SCRIPT}", f"/m/{saved.memory_id}/edit"]:
        page.goto(path)
        displayed = page.get_by_label("Title").input_value() if path.endswith("edit") else page.inner_text("main")
        assert "<script>alert(2)" in displayed, path
        assert page.locator("main :is(script, img, [onerror], [href^=javascript])").count() == 0, path
        assert page.evaluate("document.documentElement.scrollWidth") <= width, path
    remote.delete(saved.memory_id, purge=True)


@pytest.mark.slow
def test_the_pages_follow_the_systems_colours_and_work_without_script(remote, key, open_page):
    remote.save("Deploys go out on Tuesdays.")
    light, dark = (open_page(key, color_scheme=scheme, java_script_enabled=False) for scheme in ("light", "dark"))
    for page in (light, dark):
        page.goto("/")
    colours = [page.evaluate("getComputedStyle(document.documentElement).backgroundColor") for page in (light, dark)]
    assert int(re.search(r"\d+", colours[0])[0]) > 200 > 50 > int(re.search(r"\d+", colours[1])[0])
    dark.get_by_role("searchbox").fill("deploys")
    press_button(dark, "Search")
    expect(dark.locator("mark")).to_have_text("Deploys")
