"""The search page, in Chromium."""

import re
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from tests.support.browser import follow_link


def search(page, query, **parameters):
    page.goto(f"/?{urlencode({'q': query} | parameters)}")
    return page.locator(".hit")


def get_hit_urls(page):
    return page.locator(".cover").evaluate_all("links => links.map(link => link.pathname)")


def test_typing_updates_the_hits_with_highlights_and_reasons(remote, page):
    memory_id = remote.save("Deploys go out on Tuesdays.").memory_id
    remote.save("I am allergic to peanuts.")
    hits = search(page, "")
    expect(hits).to_have_count(2)
    page.keyboard.type("/deploy day")
    expect(hits.first.locator("mark")).to_have_text("Deploys")
    expect(hits.first).to_contain_text("has “deploy”")
    page.get_by_role("searchbox").fill("which nuts am I unable to eat?")
    expect(hits.first).to_contain_text("close in meaning")
    assert remote.get(memory_id).access_count == 0


@pytest.mark.slow
def test_arrow_keys_and_enter_open_a_hit(remote, page):
    remote.save("I am allergic to peanuts.")
    search(page, "peanuts")
    page.get_by_role("searchbox").press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.locator("article")).to_contain_text("allergic to peanuts")


def test_tag_and_project_filters_narrow_the_list(remote, page):
    remote.save("Deploys go out on Tuesdays.", project="shop")
    remote.save("The cat is called Miso.", tags=["home"])
    hits = search(page, "")
    page.get_by_role("textbox", name="Tag", exact=True).fill("home")
    expect(hits).to_have_text([re.compile("Miso")])
    page.get_by_role("textbox", name="Tag", exact=True).fill("")
    page.locator("select[name=project]").select_option("shop")
    expect(hits).to_have_text([re.compile("Deploys")])


def test_an_exclusion_alone_lists_the_other_memories(remote, page):
    remote.save("We use PostgreSQL for orders.")
    remote.save("The cat is called Miso.")
    expect(search(page, "-postgresql")).to_have_text([re.compile("Miso")])


def test_a_prefix_finds_the_words_that_start_with_it(remote, page):
    remote.save("We use PostgreSQL for orders.")
    remote.save("The compostgarden needs turning.")
    remote.save("Офис переехал в Москву.")
    remote.append("dev", "Rename user_identifier first.")
    for query, word in {
        "postg": "PostgreSQL",
        "orders POSTG": "PostgreSQL",
        "моск": "Москву",
        "user_id": "user_identifier",
    }.items():
        hit = search(page, query).first
        expect(hit.locator("mark", has_text=word)).to_be_visible()
    expect(search(page, "postg").filter(has_text="starts with “postg”")).to_have_count(1)


def test_prefix_matches_obey_filters_deletions_and_seals(remote, page):
    expected_id = remote.save("Kubernetes runs the shop.", project="shop", tags=["ops"]).memory_id
    remote.save("Kubernetes runs the blog.", project="blog", tags=["ops"])
    remote.save("Kubernetes training is in May.", project="shop")
    remote.save("Kubernetes costs a fortune.", project="shop", tags=["ops"])
    remote.save("Kubernetes root login.", project="shop", tags=["ops"], burn_after_read=True)
    remote.delete(remote.save("Kubernetes was rejected.", project="shop", tags=["ops"]).memory_id)
    search(page, "kubern -fortune", project="shop", tag="ops")
    assert get_hit_urls(page) == [f"/m/{expected_id}"]


def test_a_hashtag_filters_by_that_tag(remote, page):
    remote.save("Vacuum the orders table weekly.", tags=["db"])
    remote.save("Vacuum the hall weekly.", tags=["home"])
    for query, parameters in (("#db", {}), ("vacuum #DB", {}), ("", {"tag": "#db"})):
        expect(search(page, query, **parameters)).to_have_text([re.compile("orders table")])


def test_a_hashtag_that_is_no_tag_is_searched_as_text(remote, page):
    remote.save("Fixed in #2999.")
    expect(search(page, "#2999").first).to_contain_text("Fixed in #2999.")


def test_paging_reaches_every_match_exactly_once(remote, page):
    texts = [f"Invoice {number} went to customer {number * 37}." for number in range(60)]
    expected = {f"/m/{message_id}" for message_id in remote.append("billing", messages=texts).message_ids}
    search(page, "invoice")
    urls = get_hit_urls(page)
    for _ in range(2):
        follow_link(page, "Next")
        urls += get_hit_urls(page)
    assert sorted(urls) == sorted(expected)
    expect(page.get_by_role("link", name="Next")).to_have_count(0)


@pytest.mark.parametrize(
    ("timezone", "last_of_february", "first_of_march"),
    [("Asia/Tokyo", "02-28T14:59", "02-28T15:00"), ("America/Los_Angeles", "03-01T07:59", "03-01T08:00")],
)
@pytest.mark.slow
def test_date_filters_use_the_browsers_time_zone(remote, key, open_page, timezone, last_of_february, first_of_march):
    times = {"February": last_of_february, "March": first_of_march}
    remote.import_lines([{"content": text, "timestamp": f"2026-{time}:00Z"} for text, time in times.items()])
    page = open_page(key, timezone_id=timezone)
    hits = search(page, "")
    page.get_by_label("From").fill("2026-03-01")
    expect(hits).to_have_text([re.compile("March.*Mar 1, 2026", re.DOTALL)])
    expect(search(page, "", before="2026-03-01")).to_have_text([re.compile("February")])


@pytest.mark.slow
def test_every_filter_is_on_the_screen_of_a_phone(remote, key, open_page):
    remote.save("Deploys go out on Tuesdays.", project="a-project-with-a-long-name-" * 3)
    remote.append("dev", "Hello.")
    page = open_page(key, viewport={"width": 340, "height": 700})
    search(page, "")
    expect(page.locator(".filters label")).to_have_count(7)
    for label in page.locator(".filters label").all():
        expect(label).to_be_in_viewport(ratio=0.99)
