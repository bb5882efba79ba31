import pytest

import wellkept
from tests.support.clients import get_contents
from tests.support.stored_files import find_files_containing
from wellkept.core import namespace_erasure
from wellkept.operations import authentication
from wellkept.storage.migrations import list_shared_tables


@pytest.fixture
def erased_ctx(store, monkeypatch):
    """The context of an erased namespace that held every kind of record. `store` has one memory."""
    monkeypatch.setattr(namespace_erasure, "_RECORDS_PER_BATCH", 3)
    monkeypatch.setattr(namespace_erasure, "_ROWS_PER_BATCH", 3)
    store.save("The other tenant likes tea")
    with wellkept.open(api_key=authentication.create_key(store.backend.engine, "alice").key) as alice:
        memory_id = alice.save("The kumquat code", tags=["kumquat"], visibility="public", project="kumquat").memory_id
        alice.update(memory_id, append="More kumquat")
        alice.save("Linked kumquat", associations=[{"target_id": memory_id}], expires_in=60)
        alice.offload("A kumquat log")
        alice.append("kumquat", messages=[f"Kumquat {number}" for number in range(7)], channel_name="A kumquat chat")
        ctx = alice.backend.create_context()
        assert namespace_erasure.erase_namespace(ctx) == 10
        yield ctx


def test_no_file_holds_its_text(erased_ctx, home):
    assert find_files_containing(home, "umquat") == list(home.rglob("*umquat*.md")) == []


def test_no_table_holds_its_rows(erased_ctx):
    with erased_ctx.read_transaction() as tx:
        tables = [*list_shared_tables(), "passages", "passage_tokens"]
        remaining = [name for name in tables if tx.fetch_rows(f"SELECT 1 FROM {name} WHERE namespace = :namespace")]
    assert remaining == ["namespaces"]


def test_other_namespaces_keep_only_their_own_records(erased_ctx, store):
    assert get_contents(store.recall('"tea"')) == ["The other tenant likes tea"]
    assert store.pastepile_search("kumquat", scope="public").results == ()
