"""Deleting, restoring, tagging and moving several records."""

from datetime import timedelta

import pytest

from tests.support.clients import get_ids
from tests.support.memory_files import find_memory_file, list_contents, list_memory_files, read_front_matter
from tests.support.stored_files import find_files_containing
from wellkept import InvalidInput, NotFound
from wellkept.core import bulk_edit


@pytest.fixture
def ids(store, clock):
    """Memories by a one-word name. `old` is a day older than the others."""
    saved = {"old": store.save("The kiln fires at dawn.", tags=["junk"], project="shop")}
    clock.advance(days=1)
    saved["junk"] = store.save("Parrots dislike rain.", tags=["junk", "birds"], memory_type="note")
    saved["captured"] = store.save("Never push without asking.", source="captured", project="blog")
    store.append("dev", "A message is never matched by a filter.", project="shop")
    return {name: result.memory_id for name, result in saved.items()}


def test_each_filter_selects_its_memories(store, clock, ids):
    store.recall("parrots", max_results=1)
    yesterday = clock.now - timedelta(hours=12)
    cases = [
        ({"tags": ["JUNK"]}, "junk old"),
        ({"tags": ["junk", "birds"]}, "junk"),
        ({"tags": ["project:shop"]}, "old"),
        ({"memory_type": "note"}, "junk"),
        ({"source": "captured"}, "captured"),
        ({"project": "Shop"}, "old"),
        ({"before": yesterday}, "old"),
        ({"after": yesterday, "tags": ["junk"]}, "junk"),
        ({"never_used": True}, "captured old"),
    ]
    for filters, expected in cases:
        assert store.delete_many(**filters, dry_run=True).memory_ids == [ids[name] for name in expected.split()]
    assert store.stats().deleted == 0


@pytest.mark.sqlite
@pytest.mark.parametrize("arguments", [{}, {"tags": [""], "source": "captured"}, {"project": "*"}])
def test_a_selection_without_an_effective_filter_is_rejected(store, arguments):
    with pytest.raises(InvalidInput):
        store.delete_many(**arguments)


def test_restore_undoes_a_deletion_by_filter(store, ids, monkeypatch):
    monkeypatch.setattr("wellkept.operations.bulk_changes.BATCH_SIZE", 1)
    assert store.delete_many(tags=["junk"]).count == 2
    assert store.stats().memories == 1
    assert store.restore_many(tags=["junk"]).count == 2
    assert get_ids(store.recall("parrots"))[0] == ids["junk"]


@pytest.mark.sqlite
def test_an_unknown_id_changes_nothing(store, ids):
    with pytest.raises(NotFound):
        store.delete_many([ids["old"], "0123abcd"])
    assert store.stats().deleted == 0


@pytest.mark.sqlite
def test_a_purge_of_deleted_memories_keeps_the_live_ones(store, home, ids):
    store.delete(ids["junk"])
    assert store.delete_many(tags=["junk"], purge=True, only_if_deleted=True).memory_ids == [ids["junk"]]
    assert not find_files_containing(home, "Parrots")
    assert store.get(ids["old"])


@pytest.mark.sqlite
def test_a_message_of_a_deleted_channel_is_not_restored(store):
    message_ids = store.append("dev", messages=["One.", "Two."]).message_ids
    store.delete_channel("dev")
    result = store.restore_many(message_ids)
    assert result.count == 0 and "channel is deleted" in result.message


def test_tagging_writes_a_version_and_the_index(store, ids, monkeypatch):
    monkeypatch.setattr(bulk_edit, "BATCH_SIZE", 1)
    assert store.tag_many(tags=["junk"], add=["birds"]).memory_ids == [ids["old"]]
    assert store.get(ids["old"]).version == 2
    assert get_ids(store.recall("kiln", tags=["birds"]))[0] == ids["old"]


def test_a_move_reuses_the_stored_vectors(store, ids, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("wellkept.embedding.encoder.Encoder.encode_all", None)
        store.move_many([ids["old"]], to="Pottery")
    assert get_ids(store.recall("When is the oven heated?", project="pottery"))[0] == ids["old"]
    assert store.reindex().reindexed == 0


@pytest.mark.sqlite
def test_files_follow_bulk_changes(store, home, ids):
    store.delete_many(tags=["junk"])
    store.restore_many(project="shop")
    store.tag_many([ids["old"]], add=["clay"], remove=["junk"])
    store.move_many([ids["old"]], to="pottery")
    assert [path.parent.name for path in list_memory_files(home)] == ["blog", "pottery"]
    assert read_front_matter(find_memory_file(home, ids["old"]))["tags"] == ["clay"]


@pytest.mark.sqlite
def test_a_move_skips_a_memory_whose_topic_key_is_taken(store):
    saved = [store.save(f"Port {n}.", topic_key="port", project=f"p{n}").memory_id for n in (1, 2)]
    result = store.move_many(saved, to_global=True)
    assert result.memory_ids == saved[:1] and saved[1][:8] in result.message
    assert sorted(list_contents(store)) == ["Port 1.", "Port 2."]


@pytest.mark.sqlite
def test_a_dry_run_reveals_nothing_of_a_sealed_memory(store):
    store.save("Under the mat.", burn_after_read=True, tags=["keys"])
    assert [example.preview for example in store.delete_many(tags=["keys"], dry_run=True).examples] == ["(sealed)"]


def test_renaming_a_tag_covers_deleted_memories_and_joins_an_existing_tag(store, ids):
    store.delete(ids["old"])
    assert store.rename_tag("Junk", "birds").count == 2
    store.restore(ids["old"])
    assert store.list_tags().tags == {"birds": 2}


@pytest.mark.sqlite
def test_deleting_captured_memories_covers_prompts_that_are_still_queued(store):
    prompt = {"channel": "chat", "project": "shop", "content": "Never push without asking me.", "role": "user"}
    store.import_lines([prompt | {"typed": True}], defer_embed=True)
    assert store.stats().memories == 0
    assert store.delete_many(source="captured").count == 1
