"""Merging several memories into one."""

import pytest

import wellkept
from tests.support.memory_files import list_contents
from wellkept import Association, Conflict, InvalidInput


def list_version_contents(store, memory_id):
    return [store.get(memory_id, version=number).content for number in range(1, store.get(memory_id).version + 1)]


def test_the_first_memory_gets_the_others_tags_links_and_history(store):
    cause = store.save("The disk filled up.").memory_id
    first = store.save("Deploys go out on Tuesdays.", tags=["ops"], extra={"team": "web"}).memory_id
    second = store.save(
        "We ship weekly.", tags=["release"], topic_key="day", associations=[Association(cause, "caused_by")]
    ).memory_id
    store.update(second, content="We ship each Tuesday.", extra={"team": "api", "room": 4})
    part = store.save("Announce it in the chat.", associations=[Association(second, "part_of")]).memory_id

    assert store.merge([first, second[:8]]).merged_ids == [second]

    memory = store.get(first)
    assert (list(memory.tags), memory.extra, memory.topic_key) == (
        ["ops", "release"],
        {"team": "web", "room": 4},
        "day",
    )
    assert {(link.target_id, link.direction) for link in memory.links} == {(cause, "outgoing"), (part, "incoming")}
    assert list_version_contents(store, first) == [
        *("Deploys go out on Tuesdays.", "We ship weekly.", "We ship each Tuesday.", "Deploys go out on Tuesdays.")
    ]
    assert store.restore(second).restored


@pytest.mark.sqlite
def test_new_content_is_masked_and_keeps_the_earlier_texts(store):
    memory_ids = [store.save(text).memory_id for text in ("Ana likes tea.", "Parrots dislike rain.")]
    store.merge(memory_ids, content="Both, with DB_PASSWORD=Xy7kq9Lm2")
    *earlier, current = list_version_contents(store, memory_ids[0])
    assert earlier == ["Ana likes tea.", "Parrots dislike rain."]
    assert current.startswith("Both") and "Xy7kq9Lm2" not in current


@pytest.mark.sqlite
def test_another_store_imports_a_merge_without_a_conflict(store, tmp_path):
    memory_ids = [store.save(text).memory_id for text in ("Ana likes tea.", "Parrots dislike rain.")]
    with wellkept.open(tmp_path / "other") as other:
        other.import_lines(list(store.export()))
        store.merge(memory_ids)
        other.import_lines(list(store.export()))
        assert list_contents(other) == ["Ana likes tea."]
        assert list_version_contents(other, memory_ids[0]) == list_version_contents(store, memory_ids[0])


@pytest.mark.sqlite
@pytest.mark.parametrize("protection", [{"visibility": "unlisted"}, {"burn_after_read": True}, {"expires_in": 3600}])
def test_text_is_not_merged_across_readers_or_lifetimes(store, protection):
    memory_ids = [store.save("Ana likes tea.").memory_id, store.save("Parrots dislike rain.", **protection).memory_id]
    for ordered_ids in (memory_ids, memory_ids[::-1]):
        with pytest.raises(Conflict):
            store.merge(ordered_ids)
    assert store.stats().deleted == 0


@pytest.mark.sqlite
def test_a_memory_is_not_merged_with_itself(store):
    memory_id = store.save("Ana likes tea.").memory_id
    with pytest.raises(InvalidInput):
        store.merge([memory_id, memory_id[:8]])
