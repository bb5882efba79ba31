"""Importing another store's export merges it with the records that are already stored."""

import json
import random

import pytest

import wellkept
from tests.support.clients import get_contents
from wellkept import NotFound
from wellkept.operations import authentication


def open_namespace(store, name, clock):
    return wellkept.open(api_key=authentication.create_key(store.backend.engine, name).key, clock=clock)


@pytest.fixture
def other(store, clock):
    with open_namespace(store, "other", clock) as opened:
        yield opened


def transfer(source, target):
    return import_export(list(source.export()), target)


def import_export(lines, target):
    result = target.import_lines(json.loads(json.dumps(lines)), defer_embed=True)
    assert result.problems == ()
    return result


def save_in_both(store, other, content, **options):
    memory_id = store.save(content, defer_embed=True, **options).memory_id
    transfer(store, other)
    return memory_id


def list_history(store, memory_id):
    return [store.get(memory_id, version=number + 1).content for number in range(store.get(memory_id).version)]


def list_contents(store):
    return sorted(get_contents(store.recall(mode="recent", max_results=50)))


def list_links(store, memory_id):
    return [(link.relation_type, link.weight) for link in store.get(memory_id).links if not link.automatic]


def list_messages(store, channel="dev"):
    return [message.content for message in store.channels(channel).messages]


class TestRecords:
    def test_newer_export_applies_an_edit_a_completion_and_a_deletion(self, store, other):
        edited_id = store.save("Deploy on Tuesdays").memory_id
        todo_id = store.save("Renew the certificate", memory_type="todo").memory_id
        deleted_id = save_in_both(store, other, "Lunch is at noon")
        store.update(edited_id, content="Deploy on walrus days")
        store.update(todo_id, done=True)
        store.delete(deleted_id)
        assert transfer(store, other).revised == 3
        assert list_history(other, edited_id) == ["Deploy on Tuesdays", "Deploy on walrus days"]
        assert get_contents(other.recall('"walrus"')) == ["Deploy on walrus days"]
        assert other.get(todo_id).done
        assert "Lunch is at noon" not in list_contents(other)

    def test_older_export_changes_nothing(self, store):
        first_id = store.save("Renew the certificate", memory_type="todo", visibility="unlisted").memory_id
        link = {"target_id": first_id}
        second_id = store.save("Lunch is at noon", associations=[link]).memory_id
        deleted_id = store.save("Tea at four").memory_id
        store.delete(deleted_id)
        store.append("dev", "Hello", channel_name="Old name")
        older = list(store.export())
        store.update(first_id, content="Renew both certificates", done=True, tags=["ops"])
        store.share(first_id, visibility="private")
        store.update(second_id, associations=[link | {"weight": 0}])
        store.delete(second_id)
        store.restore(deleted_id)
        store.append("dev", "Bye", channel_name="New name")
        store.delete_channel("dev")
        expected = list(store.export())
        assert import_export(older, store).revised == 0
        assert list(store.export()) == expected

    def test_two_exports_in_one_call_give_the_newer_state(self, store, other):
        memory_id = store.save("One").memory_id
        older = list(store.export())
        store.update(memory_id, content="Two")
        import_export([*older, *store.export(), *older], other)
        assert list_history(other, memory_id) == ["One", "Two"]

    def test_restoration_is_merged(self, store, other):
        memory_id = store.save("Tea at four").memory_id
        store.delete(memory_id)
        transfer(store, other)
        store.restore(memory_id)
        transfer(store, other)
        assert get_contents(other.recall('"tea"')) == ["Tea at four"]

    def test_reopening_by_a_repeated_save_is_merged(self, store, other):
        memory_id = store.save("Renew the certificate", memory_type="todo").memory_id
        store.update(memory_id, done=True)
        transfer(store, other)
        store.save("Renew the certificate", memory_type="todo", tags=["ops"])
        transfer(store, other)
        assert (other.get(memory_id).done, other.get(memory_id).tags) == (False, ("ops",))

    def test_edit_by_a_slow_clock_follows_the_version_that_it_replaced(self, store, other, clock):
        memory_id = store.save("One").memory_id
        store.update(memory_id, content="Two")
        transfer(store, other)
        clock.advance(days=-3)
        other.update(memory_id, content="Three")
        transfer(other, store)
        assert list_history(store, memory_id) == ["One", "Two", "Three"]

    def test_export_of_format_1_is_merged_by_its_versions(self, store, other):
        memory_id = save_in_both(store, other, "Renew the certificate", memory_type="todo")
        store.update(memory_id, content="Renew both certificates")
        other.update(memory_id, done=True)
        import_export([line | {"changed_at": {}} for line in store.export()], other)
        assert (other.get(memory_id).content, other.get(memory_id).done) == ("Renew both certificates", True)

    def test_edit_reaches_a_store_that_imported_the_same_source(self, store, other):
        for opened in (store, other):
            opened.import_lines([{"content": "Tea at four", "origin": "notes/tea"}])
        store.update(next(store.export())["id"], content="Tea at five")
        transfer(store, other)
        assert list_contents(other) == ["Tea at five"]

    def test_later_memory_keeps_a_topic_key_that_both_stores_used(self, store, other):
        earlier_id = store.save("We deploy on Tuesdays", topic_key="deploy").memory_id
        later_id = other.save("Releases are weekly", topic_key="deploy").memory_id
        transfer(store, other)
        assert other.get(earlier_id).updated_by.id == later_id
        assert other.save("Releases are daily", topic_key="deploy").memory_id == later_id

    @pytest.mark.parametrize("options", [{"burn_after_read": True}, {"password": "pw"}], ids=["burn", "password"])
    def test_edit_of_a_sealed_memory_is_merged(self, store, other, options):
        memory_id = save_in_both(store, other, "One", **options)
        store.update(memory_id, content="Two", password=options.get("password"))
        transfer(store, other)
        assert other.get(memory_id, password=options.get("password")).content == "Two"


class TestConcurrentChanges:
    def test_both_texts_are_kept_and_contradict_each_other(self, store, other):
        memory_id = save_in_both(store, other, "Tea at four")
        other.update(memory_id, content="Tea at five")
        store.update(memory_id, content="Tea at six")
        assert memory_id in transfer(store, other).warnings[0]
        transfer(other, store)
        for opened in (store, other):
            assert list_history(opened, memory_id) == ["Tea at four", "Tea at five", "Tea at six"]
            assert list_contents(opened) == ["Tea at five", "Tea at six"]
            assert list_links(opened, memory_id) == [("contradicts", 0.5)]

    def test_changes_to_different_parts_are_combined(self, store, other):
        memory_id = save_in_both(store, other, "Renew the certificate", memory_type="todo")
        other.update(memory_id, content="Renew both certificates", tags=["a"], extra={"a": 1})
        store.update(memory_id, done=True, tags=["b"], extra={"b": 2})
        transfer(store, other)
        memory = other.get(memory_id)
        assert (memory.done, set(memory.tags), memory.extra) == (True, {"a", "b"}, {"a": 1, "b": 2})
        assert list_contents(other) == ["Renew both certificates"]

    def test_both_values_of_an_extra_key_are_kept(self, store, other):
        memory_id = save_in_both(store, other, "On call")
        other.update(memory_id, extra={"person": "dave"})
        store.update(memory_id, extra={"person": "erin"})
        transfer(store, other)
        assert [line["extra"] for line in other.export()] == [{"person": "erin"}, {"person": "dave"}]

    def test_edit_does_not_undo_a_deletion_but_is_kept(self, store, other):
        memory_id = save_in_both(store, other, "Tea at four")
        other.delete(memory_id)
        store.update(memory_id, content="Tea at five")
        transfer(store, other)
        assert list_contents(other) == []
        other.restore(memory_id)
        assert list_contents(other) == ["Tea at five"]


class TestLinks:
    @pytest.mark.parametrize(("weight", "expected"), [(0, []), (0.9, [("part_of", 0.9)])])
    @pytest.mark.parametrize("is_source_first", [False, True])
    def test_changed_link_is_merged(self, store, other, weight, expected, is_source_first):
        ids = [store.save(content, defer_embed=True).memory_id for content in ("Wheel", "Bicycle")]
        source_id, target_id = ids if is_source_first else ids[::-1]
        link = {"target_id": target_id, "relation_type": "part_of"}
        store.update(source_id, associations=[link])
        transfer(store, other)
        store.update(source_id, associations=[link | {"weight": weight}])
        assert transfer(store, other).revised == 1
        assert list_links(other, source_id) == expected


class TestChannels:
    def test_renaming_is_merged(self, store, other):
        store.append("dev", "Hello", channel_name="Old name")
        transfer(store, other)
        store.append("dev", "Bye", channel_name="New name")
        transfer(store, other)
        assert other.channels("dev").channel_name == "New name"

    def test_deleted_message_is_merged(self, store, other):
        message_id = store.append("dev", messages=["One", "Two"]).message_ids[0]
        transfer(store, other)
        store.delete(message_id)
        transfer(store, other)
        assert list_messages(other) == ["Two"]

    def test_deletion_and_restoration_cover_messages_that_only_one_store_has(self, store, other):
        deleted_id = store.append("dev", messages=["Deleted", "Common"]).message_ids[0]
        transfer(store, other)
        other.append("dev", "Local")
        store.delete(deleted_id)
        store.delete_channel("dev")
        transfer(store, other)
        assert other.channels().available_channels == other.recall('"local"').memories == ()
        store.restore_channel("dev")
        store.append("dev", "Later")
        transfer(store, other)
        assert list_messages(other) == ["Common", "Local", "Later"]


class TestPurges:
    @pytest.mark.parametrize("kind", ["memory", "offload", "burn"])
    def test_erased_record_does_not_return(self, store, kind):
        if kind == "offload":
            record_id = store.offload("The vault code is kumquat").id
        else:
            record_id = store.save("The vault code is kumquat", burn_after_read=kind == "burn").memory_id
        older = list(store.export())
        store.get(record_id) if kind == "burn" else store.delete(record_id, purge=True)
        assert import_export(older, store).added == 0
        with pytest.raises(NotFound):
            store.get(record_id)

    def test_export_excludes_a_purged_memory_from_a_new_store(self, store, other):
        memory_id = store.save("The vault code is kumquat").memory_id
        older = list(store.export())
        store.delete(memory_id, purge=True)
        transfer(store, other)
        assert import_export(older, other).added == 0

    def test_purge_deletes_the_copy_in_another_store_once(self, store, other):
        memory_id = save_in_both(store, other, "The vault code is kumquat")
        store.delete(memory_id, purge=True)
        transfer(store, other)
        assert list_contents(other) == []
        other.restore(memory_id)
        transfer(store, other)
        transfer(other, store)
        assert (list_contents(other), list_contents(store)) == (["The vault code is kumquat"], [])

    def test_purged_channel_is_deleted_in_another_store(self, store, other):
        store.append("dev", "Hello")
        transfer(store, other)
        store.delete_channel("dev", purge=True)
        transfer(store, other)
        assert other.channels().available_channels == other.recall('"hello"').memories == ()


class TestSharing:
    def test_sharing_is_not_imported_into_a_private_copy(self, store, other):
        memory_id = save_in_both(store, other, "Draft plan")
        store.share(memory_id, visibility="public")
        transfer(store, other)
        assert other.get(memory_id).visibility == "private"

    @pytest.mark.parametrize("is_shared_again", [False, True])
    def test_revoked_url_is_revoked_in_the_other_store(self, store, other, is_shared_again):
        memory_id = save_in_both(store, other, "Draft plan", visibility="unlisted")
        store.share(memory_id, visibility="private")
        if is_shared_again:
            store.share(memory_id)
        transfer(store, other)
        assert other.get(memory_id).visibility == "private"

    def test_private_edit_does_not_reach_a_shared_url(self, store, other):
        memory_id = save_in_both(store, other, "Draft plan")
        store.update(memory_id, append="Salaries")
        url = other.share(memory_id, visibility="public").url
        assert "private" in transfer(store, other).warnings[0]
        assert other.pastepile_search("plan", scope="public").results == ()
        with pytest.raises(NotFound):
            store.pastepile_get(url)

    def test_export_from_before_the_sharing_leaves_it_shared(self, store):
        memory_id = store.save("Draft plan").memory_id
        older = list(store.export())
        store.share(memory_id)
        import_export(older, store)
        assert store.get(memory_id).visibility == "unlisted"


def get_state(store):
    names = ("content", "title", "type", "done", "deleted_at", "extra", "importance")
    return {
        line["id"]: (
            [line.get(name) for name in names],
            set(line.get("tags", ())),
            {version["content"] for version in line.get("versions", ())} | {line["content"]},
        )
        for line in store.export()
    }


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_three_stores_converge_and_lose_no_text(store, other, clock, seed):
    rng = random.Random(seed)
    with open_namespace(store, "third", clock) as third:
        stores = [store, other, third]
        ids = [save_in_both(store, other, f"Task {number}", memory_type="todo") for number in range(2)]
        transfer(store, third)
        texts = set()
        for step in range(50):
            opened, memory_id = rng.choice(stores), rng.choice(ids)
            clock.advance(seconds=rng.choice([1, 1, 1, -2]))
            changes = rng.choice(
                [{"content": f"Text {step}"}, {"title": f"Title {step}"}, {"done": step % 2 == 0}, {"tags": [step]}]
            )
            if (choice := rng.random()) < 0.3:
                transfer(rng.choice(stores), opened)
            elif choice < 0.4:
                opened.delete(memory_id)
            else:
                opened.restore(memory_id)
                texts.add(opened.update(memory_id, **changes).content)
        for source, target in [(store, other), (other, third), (third, store), (third, other)]:
            transfer(source, target)
        assert get_state(store) == get_state(other) == get_state(third)
        assert texts <= {text for _, _, history in get_state(store).values() for text in history}
        assert [transfer(source, target).revised for source in stores for target in stores] == [0] * 9
