"""A burn-after-read memory is stored encrypted and unmasked, and only a caller that can erase it can read it."""

import json

import pytest

import wellkept
from tests.support.stored_files import find_files_containing
from wellkept import Conflict, Forbidden, NotFound
from wellkept.operations import authentication, get

KEY = "ghp_" + "a1b2c3d4e5" * 4


@pytest.fixture
def read_only_store(store):
    key = authentication.create_key(store.backend.engine, "default", read_only=True).key
    with wellkept.open(api_key=key) as opened:
        yield opened


def test_reader_gets_a_key_that_no_file_or_export_shows(store, home):
    saved = store.save(f"Use {KEY}", title="Walrus deploy key", burn_after_read=True)
    for text in (KEY, "Walrus"):
        assert find_files_containing(home, text) == []
        assert text not in json.dumps(list(store.export()))
    memory = store.get(saved.memory_id)
    assert (memory.title, memory.content, saved.masked) == ("Walrus deploy key", f"Use {KEY}", ())


def test_shared_url_gives_the_key_once(store):
    url = store.save(KEY, burn_after_read=True, visibility="unlisted").url
    assert store.pastepile_get(url).content == KEY
    with pytest.raises(NotFound):
        store.pastepile_get(url)


@pytest.mark.parametrize(("version", "expected"), [(1, "First"), (None, f"First\n{KEY}")])
def test_update_is_encrypted_too(store, home, version, expected):
    memory_id = store.save("First", burn_after_read=True).memory_id
    assert store.update(memory_id, append=KEY).content == ""
    assert find_files_containing(home, KEY) == []
    assert store.get(memory_id, version=version).content == expected


def test_imported_line_is_encrypted_and_added_once(store, home):
    line = {"content": KEY, "burn_after_read": True}
    assert [store.import_lines([line]).added for _ in range(2)] == [1, 0]
    assert find_files_containing(home, KEY) == []
    assert store.get(next(store.export())["id"]).content == KEY


def test_reading_erases_the_ciphertext_and_its_key(store, home):
    memory_id = store.save(KEY, burn_after_read=True).memory_id
    line = next(store.export())
    store.get(memory_id)
    assert find_files_containing(home, line["content"]) == find_files_containing(home, line["burn_key"]) == []


def test_update_during_the_read_is_not_erased_unseen(store, monkeypatch):
    memory_id = store.save("First", burn_after_read=True).memory_id

    def update_then_decrypt(*arguments):
        monkeypatch.undo()
        store.update(memory_id, content="Second")
        return get.decrypt_with_key(*arguments)

    monkeypatch.setattr(get, "decrypt_with_key", update_then_decrypt)
    with pytest.raises(Conflict, match="changed"):
        store.get(memory_id)
    assert store.get(memory_id).content == "Second"


@pytest.mark.parametrize("method", ["get", "memo_get", "pastepile_get"])
def test_read_only_key_cannot_burn_it(store, read_only_store, method):
    memory_id = store.save("Once only", burn_after_read=True).memory_id
    with pytest.raises(Forbidden, match="read-only"):
        getattr(read_only_store, method)(memory_id)
    assert store.get(memory_id).content == "Once only"


def test_read_only_key_cannot_export_it(store, read_only_store):
    store.save("Once only", burn_after_read=True, visibility="unlisted")
    store.save("Ordinary")
    assert [line["content"] for line in read_only_store.export()] == ["Ordinary"]
