"""Shared and sealed memories, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

import wellkept
from tests.support.browser import copy_text, follow_link, press_button, sign_in

SCRIPT = "\"'><img src=x onerror=alert(1)><script>alert(2)</script>"
SECRET = "\np4ss*w0rd*Z\\!9\n  # __init__ &amp;"


def test_sharing_from_the_page_reaches_anonymous_readers_and_the_archive(remote, page, open_page):
    page.goto(remote.save("Soak the lentils overnight.").url)
    press_button(page, "Public")
    anonymous_page = open_page()
    anonymous_page.goto("/public")
    anonymous_page.get_by_role("searchbox").fill("lentils")
    expect(anonymous_page.locator("mark")).to_be_visible()
    anonymous_page.get_by_role("link", name="Soak the lentils").click()
    expect(anonymous_page).to_have_url(page.get_by_label("The shared link").input_value())
    press_button(page, "Private")
    assert anonymous_page.reload().status == 404


@pytest.mark.slow
def test_a_password_opens_a_shared_memory_and_a_wrong_one_does_not_burn_it(remote, open_page):
    anonymous_page = open_page()
    anonymous_page.goto(remote.save("Under the mat.", password="pw", burn_after_read=True, visibility="unlisted").url)
    for password, displayed in (("wrong", "The password is wrong."), ("pw", "Under the mat.")):
        anonymous_page.get_by_label("Password").fill(password)
        press_button(anonymous_page, "Read and erase")
        expect(anonymous_page.locator("main")).to_contain_text(displayed)
    assert list(remote.export()) == []


@pytest.mark.slow
def test_an_encrypted_memory_is_decrypted_by_the_page_and_its_key_is_never_sent(remote, key, open_page):
    ciphertext, secret = wellkept.encrypt(f"Đà Nẵng ★ {SCRIPT}")
    page, requests = open_page(), []
    page.on("request", lambda request: requests.append(f"{request.url} {request.post_data} {request.headers}"))
    burn_url = remote.save(ciphertext, encrypted=True, burn_after_read=True, visibility="unlisted").url
    page.goto(burn_url)
    expect(page.get_by_role("button", name="Read and erase")).to_be_disabled()
    page.goto("/public")
    page.goto(f"{burn_url}#{secret}")
    press_button(page, "Read and erase")
    expect(page.locator("pre")).to_have_text(f"Đà Nẵng ★ {SCRIPT}")
    private = remote.save(ciphertext, encrypted=True).url
    page.goto(f"{private}#{secret}")
    sign_in(page, key)
    expect(page.locator("pre")).to_contain_text("Đà Nẵng")
    press_button(page, "Unlisted")
    expect(page.get_by_label("The shared link")).to_have_value(re.compile(f"/s/.*#{secret}$"))
    page.goto(f"{private}#{wellkept.encrypt('')[1]}")
    expect(page.get_by_role("alert")).to_contain_text("key in this link is wrong")
    assert not [request for request in requests if secret in request]


@pytest.mark.slow
def test_a_change_that_ends_a_shared_link_is_announced_first(remote, page, confirmations):
    page.goto(f"/m/{remote.save('Soak the lentils.', visibility='unlisted').memory_id}")
    for visibility in ("Public", "Unlisted", "Private", "Unlisted"):
        press_button(page, visibility)
    assert ["link stops working" in message for message in confirmations] == [True, True, True]


@pytest.mark.parametrize("has_script", [True, False])
def test_a_double_click_on_read_and_erase_displays_the_text(remote, open_page, has_script):
    # Checking the password makes the first request slow enough for the second click to cancel it.
    url = remote.save("Under the mat.", password="pw", burn_after_read=True, visibility="unlisted").url
    page = open_page(java_script_enabled=has_script)
    page.goto(url)
    page.get_by_label("Password").fill("pw")
    box = page.get_by_role("button", name="Read and erase").bounding_box()
    page.mouse.dblclick(box["x"] + 20, box["y"] + 10, delay=40)
    expect(page.locator("pre")).to_have_text("Under the mat.")
    assert open_page().goto(url).status == 404


@pytest.mark.slow
def test_a_reload_does_not_display_an_erased_memory_again(remote, page):
    page.goto(remote.save("Under the mat.", burn_after_read=True).url)
    press_button(page, "Read and erase")
    expect(page.locator("pre")).to_have_text("Under the mat.")
    assert page.reload().status == 404


@pytest.mark.parametrize("visibility", ["unlisted", "private"])
def test_a_wrong_key_does_not_erase_an_encrypted_memory(remote, page, visibility):
    ciphertext, secret = wellkept.encrypt("Under the mat.")
    url = remote.save(ciphertext, encrypted=True, burn_after_read=True, visibility=visibility).url
    page.goto(f"{url}#{wellkept.encrypt('')[1]}")
    press_button(page, "Read and erase")
    expect(page.get_by_role("alert")).to_contain_text("was not erased")
    assert ciphertext[16:] not in page.content()
    page.goto(f"{url}#{secret}")
    press_button(page, "Read and erase")
    expect(page.locator("pre")).to_have_text("Under the mat.")
    assert list(remote.export()) == []


@pytest.mark.slow
@pytest.mark.parametrize("seal", ["password", "burn_after_read", "encrypted"])
def test_sealed_text_is_displayed_and_copied_verbatim(remote, page, seal):
    ciphertext, secret = wellkept.encrypt(SECRET)
    saved = remote.save(ciphertext if seal == "encrypted" else SECRET, **{seal: "pw" if seal == "password" else True})
    page.goto(f"{saved.url}#{secret}")
    if seal == "password":
        page.get_by_label("Password").fill("pw")
    if seal != "encrypted":
        press_button(page, "Open" if seal == "password" else "Read and erase")
    expect(page.locator("pre")).to_contain_text("p4ss")
    assert page.locator("pre").text_content() == copy_text(page) == SECRET


@pytest.mark.slow
def test_loading_the_url_of_an_opened_memory_asks_for_the_password_again(remote, page):
    page.goto(remote.save("Under the mat.", password="pw").url)
    page.get_by_label("Password").fill("pw")
    press_button(page, "Open")
    assert page.goto(page.url).status == 200
    expect(page.get_by_label("Password")).to_be_visible()


@pytest.mark.parametrize("from_deleted_list", [False, True])
def test_the_key_survives_deletion_and_restoration(remote, page, from_deleted_list):
    ciphertext, secret = wellkept.encrypt("Under the mat.")
    page.goto(f"{remote.save(ciphertext, encrypted=True).url}#{secret}")
    press_button(page, "Delete")
    if from_deleted_list:
        follow_link(page, "Deleted")
    press_button(page, "Restore")
    expect(page.locator("pre")).to_have_text("Under the mat.")
    assert page.url.endswith(f"#{secret}")


def test_sealed_memories_are_listed_without_being_opened(remote, page):
    remote.save("An ordinary memory.")
    remote.save("Under the mat.", burn_after_read=True)
    page.goto("/")
    follow_link(page, "Sealed memories")
    expect(page.locator(".hit")).to_have_count(1)
    assert "mat." not in page.content()
    follow_link(page, "Sealed memory")
    press_button(page, "Read and erase")
    expect(page.locator("pre")).to_have_text("Under the mat.")
