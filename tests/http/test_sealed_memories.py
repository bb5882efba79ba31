"""Shared and sealed memories, as anonymous callers reach them over HTTP."""

import itertools
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

import wellkept
from tests.support.polling import wait_until
from tests.support.server_process import run_server
from wellkept.api.http_protocol import PASSWORD_HEADER
from wellkept.core import password_attempts
from wellkept.core.key_proof import compute_key_proof, get_nonce, verify_key_proof
from wellkept.errors import Forbidden, RateLimited
from wellkept.http.pages.replay_cache import ReplayCache
from wellkept.operations import share

pytestmark = pytest.mark.slow


def test_a_shared_url_shows_the_current_version_alone_until_it_is_unshared(server):
    store, anonymous = server.open_store(), server.open_http_client()
    other = store.save("A private neighbour.").memory_id
    saved = store.save("First wording.", extra={"ticket": "T-4471"}, associations=[wellkept.Association(other)])
    assert anonymous.get(saved.url).status_code == 401
    assert "First wording." in server.open_http_client(server.key).get(saved.url).text
    url = store.share(saved.memory_id).url
    store.update(saved.memory_id, content="Second wording.")
    page = anonymous.get(url, params={"version": 1}).text
    assert "Second wording." in page
    assert not [text for text in ("First", "T-4471", "neighbour", other, saved.memory_id) if text in page]
    assert "Second wording." not in anonymous.get("/public").text
    public = store.share(saved.memory_id, visibility="public").url
    assert public.removeprefix(server.url) in anonymous.get("/public", params={"q": "wording"}).text
    store.share(saved.memory_id, visibility="private")
    assert anonymous.get(url).status_code == anonymous.get(public).status_code == 404
    assert "Second wording." not in anonymous.get("/public").text


def test_previews_do_not_burn_and_exactly_one_of_twenty_readers_succeeds(server):
    saved = server.open_store().save("Combination 31-7-22", visibility="unlisted", burn_after_read=True)
    anonymous, owner = server.open_http_client(), server.open_http_client(server.key)
    for http, url in ((anonymous, saved.url), (owner, saved.url), (owner, f"/m/{saved.memory_id}")):
        for method in ("GET", "HEAD"):
            preview = http.request(method, url)
            assert preview.status_code == 200
            assert "Combination" not in preview.text
    assert owner.head(f"/v1/memories/{saved.memory_id}").status_code == 405
    readers = (
        lambda: anonymous.post(saved.url),
        lambda: anonymous.post("/v1/pastepile/get", json={"id": saved.url}),
        lambda: owner.get(f"/v1/memories/{saved.memory_id}"),
        lambda: owner.post(f"/m/{saved.memory_id}/open"),
    )
    barrier = threading.Barrier(20)

    def read(number):
        barrier.wait()
        response = readers[number % len(readers)]()
        return response.status_code, "31-7-22" in response.text

    with ThreadPoolExecutor(20) as pool:
        assert sorted(pool.map(read, range(20))) == [(200, True)] + [(404, False)] * 19


@pytest.mark.sqlite
def test_the_plain_text_of_a_sealed_memory_is_in_no_file():
    def find_plain_text_files():
        files = [path for path in server.home.rglob("*") if path.is_file()]
        assert any(b"ordinary heron" in path.read_bytes() for path in files)
        return [path for path in files if b"kingfisher" in path.read_bytes().lower()]

    with run_server() as server:
        store, http = server.open_store(), server.open_http_client(server.key)
        store.save("An ordinary heron.")
        locked = store.save("kingfisher one", title="Kingfisher", password="kingfisher!", visibility="public")
        store.update(locked.memory_id, append="kingfisher two", password="kingfisher!")
        assert http.post("/new", data={"content": "kingfisher three", "password": "kingfisher!"}).status_code == 303
        encrypted = store.save(wellkept.encrypt("kingfisher four")[0], encrypted=True, visibility="unlisted")
        assert "kingfisher two" in http.post(locked.url, data={"password": "kingfisher!"}).text
        assert http.get(encrypted.url).status_code == 200
        assert find_plain_text_files() == []
        assert server.stop() == 0
        assert find_plain_text_files() == []
        assert "kingfisher" not in server.read_log().lower()


def test_a_password_in_a_url_is_rejected(server):
    http = server.open_http_client(server.key)
    path = f"/v1/memories/{server.open_store().save('Locked.', password='pw').memory_id}"
    assert PASSWORD_HEADER in http.get(path, params={"password": "pw"}).json()["error"]["message"]
    assert http.get(path, headers={PASSWORD_HEADER: "pw"}).json()["content"] == "Locked."


def test_wrong_passwords_are_counted_for_each_memory_by_every_route_and_server():
    with run_server() as first, run_server() as second:
        store = first.open_store()
        saved, other = (store.save("Locked.", password="right", visibility="unlisted") for _ in range(2))
        path, owner, anonymous = (
            saved.url.removeprefix(first.url),
            first.open_http_client(first.key),
            second.open_http_client(),
        )
        readers = (
            lambda password: anonymous.post(path, data={"password": password}),
            lambda password: anonymous.post("/v1/pastepile/get", json={"id": path, "password": password}),
            lambda password: owner.get(f"/v1/memories/{saved.memory_id[:9]}", headers={PASSWORD_HEADER: password}),
            lambda password: owner.patch(
                f"/v1/memories/{saved.memory_id}", json={"title": "New", "password": password}
            ),
        )
        with ThreadPoolExecutor(8) as pool:
            statuses = sorted(pool.map(lambda n: readers[n % len(readers)](f"wrong {n}").status_code, range(16)))
        assert statuses == [403] * password_attempts.MAX_PASSWORD_ATTEMPTS + [429] * (
            16 - password_attempts.MAX_PASSWORD_ATTEMPTS
        )
        assert {reader("right").status_code for reader in readers} == {429}
        assert store.get(other.memory_id, password="right").content == "Locked."


def test_right_passwords_are_not_counted_and_wrong_ones_expire(store, clock, monkeypatch):
    monkeypatch.setattr(password_attempts, "MAX_PASSWORD_ATTEMPTS", 1)
    token = store.save("Locked.", password="right", visibility="unlisted").url.rpartition("/")[2]

    def read(password):
        return share.read_shared_memory(store.backend.engine, token, password).content

    assert read("right") == read("right") == "Locked."
    with pytest.raises(Forbidden):
        read("wrong")
    with pytest.raises(RateLimited, match="5 minutes"):
        read("right")
    clock.advance(minutes=5)
    assert read("right") == "Locked."


def test_only_a_repeat_of_the_same_submission_gets_an_erased_memory(server):
    url = server.open_store().save("Combination 31-7-22", visibility="unlisted", burn_after_read=True).url
    http = server.open_http_client()
    first_form, second_form = (dict(re.findall(r'name="(\w+)" value="(.*?)"', http.get(url).text)) for _ in range(2))
    with ThreadPoolExecutor(2) as pool:
        assert all("31-7-22" in response.text for response in pool.map(lambda _: http.post(url, data=first_form), "ab"))
    assert "31-7-22" in http.post(url, data=first_form).text
    assert {http.post(url, data=form).status_code for form in (second_form, {})} == {404}


def test_a_form_without_a_valid_key_proof_gets_no_ciphertext(server):
    ciphertext = wellkept.encrypt("Combination 31-7-22")[0]
    url = server.open_store().save(ciphertext, encrypted=True, visibility="unlisted", burn_after_read=True).url
    for proof in ("", "zz", "00" * 32, "é"):
        response = server.open_http_client().post(url, data={"key_proof": proof})
        assert response.status_code == 403 and ciphertext[16:] not in response.text


@pytest.mark.sqlite
def test_the_replay_cache_drops_a_result_after_its_lifetime():
    cache, counter = ReplayCache(0.01), itertools.count()
    assert cache.run_once("key", counter.__next__, lambda _: True) == 0
    assert wait_until(lambda: cache.run_once("key", counter.__next__, lambda _: True)) == 1


@pytest.mark.sqlite
@given(st.text(max_size=80))
def test_a_key_proof_is_valid_only_for_the_key_that_decrypts(text):
    (ciphertext, key), other_key = wellkept.encrypt(text), wellkept.encrypt("")[1]
    proofs = [compute_key_proof(candidate, get_nonce(ciphertext)) for candidate in (key, other_key, key[:-3], "é")]
    assert [verify_key_proof(ciphertext, proof) for proof in proofs] == [True, False, False, False]
