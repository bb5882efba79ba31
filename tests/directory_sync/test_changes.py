"""Each kind of change reaches the other machines."""

import pytest

import wellkept
from tests.support.clients import create_repository, get_contents
from tests.support.stored_files import find_files_containing
from tests.support.sync_state import get_state, list_contents, list_explicit_links
from wellkept import NotFound
from wellkept.operations import authentication


def list_messages(store, channel="dev"):
    return [message.content for message in store.channels(channel).messages]


class TestRecords:
    def test_new_records_are_recalled_on_the_other_machine(self, store, other, directory):
        store.save("The user is allergic to peanuts", project="diet", tags=["health"])
        store.append("dev", "Hello", channel_name="Development")
        store.offload("A long build log")
        assert store.sync(directory).sent == 3
        assert other.sync(directory).added == 3
        assert get_state(other) == get_state(store)
        assert get_contents(other.recall("nut intolerance", project="diet"))[0] == "The user is allergic to peanuts"

    def test_edit_deletion_and_restoration_are_sent_back(self, store, other, sync):
        ids = [store.save(content, defer_embed=True).memory_id for content in ("Edited", "Deleted", "Restored")]
        store.delete(ids[2])
        sync(store, other)
        other.update(ids[0], append="twice")
        other.delete(ids[1])
        other.restore(ids[2])
        assert sync(other, store).revised == 3
        assert [content.split() for content in list_contents(store)] == [["Edited", "twice"], ["Restored"]]

    def test_concurrent_edits_keep_both_texts(self, store, other, sync):
        memory_id = store.save("Tea at four").memory_id
        sync(store, other)
        store.update(memory_id, content="Tea at five")
        other.update(memory_id, content="Tea at six")
        assert memory_id in sync(store, other).message
        sync(store, other)
        assert list_contents(store) == list_contents(other) == ["Tea at five", "Tea at six"]

    def test_similar_memories_of_two_machines_are_linked(self, store, other, directory):
        older_id = store.save("The API timeout is 30 seconds").memory_id
        newer_id = other.save("The API timeout is 60 seconds").memory_id
        store.sync(directory)
        other.sync(directory)
        assert other.get(older_id).updated_by.id == newer_id

    def test_source_that_both_machines_imported_is_not_duplicated(self, store, other, sync):
        for opened in (store, other):
            lines = [{"channel": "dev", "ref": "1", "content": "Hello"}, {"content": "Tea", "origin": "notes/tea"}]
            opened.import_lines(lines, defer_embed=True)
        sync(store, other, store, other)
        assert list_contents(store) == list_contents(other) == ["Hello", "Tea"]

    def test_namespaces_stay_apart_in_one_directory(self, store, other, sync):
        store.save("Default memory", defer_embed=True)
        with wellkept.open(api_key=authentication.create_key(store.backend.engine, "team").key) as team:
            team.save("Team memory", defer_embed=True)
            sync(store, team, other)
            assert (list_contents(team), list_contents(other)) == (["Team memory"], ["Default memory"])

    def test_user_is_synced_apart_from_the_others(self, store, other, sync):
        store.for_user("alice").save("Alice's memory", defer_embed=True)
        receivers = (other, other.for_user("bob"), other.for_user("alice"))
        sync(store.for_user("alice"), *receivers)
        assert list(map(list_contents, receivers)) == [[], [], ["Alice's memory"]]


class TestLinks:
    def test_added_and_removed_link_is_synced(self, store, other, sync):
        source_id, target_id = (store.save(content, defer_embed=True).memory_id for content in ("Wheel", "Bicycle"))
        sync(store, other)
        link = {"target_id": target_id, "relation_type": "part_of"}
        other.update(source_id, associations=[link])
        sync(other, store)
        assert list_explicit_links(store) == {(source_id, target_id, "part_of")}
        store.update(source_id, associations=[link | {"weight": 0}])
        sync(store, other)
        assert list_explicit_links(other) == set()

    @pytest.mark.sqlite
    @pytest.mark.parametrize("is_imported", [False, True], ids=["memory directory", "vault"])
    def test_wikilink_that_is_removed_and_returns_is_synced(self, store, other, sync, home, tmp_path, is_imported):
        notes = tmp_path / "vault" if is_imported else home / "memories" / "default"
        notes.mkdir(parents=True, exist_ok=True)
        (notes / "Bicycle.md").write_text("It is red")
        for text, link_count in (("See [[Bicycle]]", 1), ("See nothing", 0), ("Again see [[Bicycle]]", 1)):
            path = notes / "Wheel.md"
            front_matter = "".join(path.read_text().rpartition("---\n")[:2]) if path.exists() else ""
            path.write_text(front_matter.replace('related_to:\n  - "[[Bicycle]]"\n', "") + text)
            store.import_files(notes, defer_embed=True) if is_imported else store.reindex()
            sync(store, other)
            assert len(list_explicit_links(other)) == link_count

    def test_later_of_two_opposite_updates_links_holds(self, store, other, sync):
        first_id, second_id = (store.save(content, defer_embed=True).memory_id for content in ("Red", "Blue"))
        sync(store, other)
        store.update(first_id, associations=[{"target_id": second_id, "relation_type": "updates"}])
        other.update(second_id, associations=[{"target_id": first_id, "relation_type": "updates"}])
        sync(store, other, store, other)
        assert list_explicit_links(store) == list_explicit_links(other) == {(second_id, first_id, "updates")}

    def test_link_is_added_when_its_target_arrives(self, store, other, third, sync, directory):
        target_id = store.save("Bicycle", defer_embed=True).memory_id
        late_directory = directory / "default" / sync(store).machine
        sync(other)
        source_id = other.save("Wheel", associations=[{"target_id": target_id}], defer_embed=True).memory_id
        sync(other)
        hidden_directory = late_directory.rename(directory / "hidden")
        sync(third)
        hidden_directory.rename(late_directory)
        sync(third)
        assert list_explicit_links(third) == {(source_id, target_id, None)}


class TestConversations:
    def test_messages_of_both_machines_join_one_channel(self, store, other, sync):
        store.append("dev", "One")
        sync(store, other)
        other.append("dev", "Two", channel_name="Development")
        store.append("dev", "Three")
        sync(store, other, store)
        assert list_messages(store) == list_messages(other) == ["One", "Two", "Three"]
        assert store.channels("dev").channel_name == "Development"

    def test_message_that_was_added_during_a_deletion_returns_with_its_channel(self, store, other, sync):
        store.append("dev", "One")
        sync(store, other)
        store.delete_channel("dev")
        other.append("dev", "Two")
        sync(other, store, other)
        assert list_contents(other) == []
        store.restore_channel("dev")
        sync(store, other, store)
        assert list_messages(store) == list_messages(other) == ["One", "Two"]

    def test_message_that_was_edited_in_its_source_is_synced(self, store, other, sync):
        line = {"channel": "dev", "ref": "1", "content": "Helo", "timestamp": "2026-03-01T09:00:00Z"}
        store.import_lines([line], defer_embed=True)
        sync(store, other)
        store.update_imported([line | {"content": "Hello", "updated_at": "2026-03-01T10:00:00Z"}], defer_embed=True)
        sync(store, other)
        assert list_messages(other) == ["Hello"]


@pytest.mark.slow
class TestCapturedMemories:
    @staticmethod
    def import_prompt(store, channel="chat"):
        line = {"channel": channel, "typed": True, "timestamp": "2026-03-01T09:00:00Z"}
        store.import_lines([line | {"content": "From now on, never push without asking me."}])
        store.reindex()

    @staticmethod
    def list_captured_ids(store):
        return [line["id"] for line in store.export() if line.get("source") == "captured" and "deleted_at" not in line]

    @pytest.mark.parametrize("channel", ["chat", "another chat"])
    def test_statement_that_both_machines_captured_is_stored_once(self, store, other, sync, channel):
        self.import_prompt(store)
        self.import_prompt(other, channel)
        sync(store, other, store, other)
        assert len(self.list_captured_ids(store)) == len(self.list_captured_ids(other)) == 1

    @pytest.mark.parametrize("purge", [False, True])
    @pytest.mark.parametrize("is_captured_first", [False, True])
    def test_deleted_memory_does_not_return(self, store, other, sync, purge, is_captured_first):
        self.import_prompt(store)
        (memory_id,) = self.list_captured_ids(store)
        store.delete(memory_id, purge=purge)
        if not is_captured_first:
            sync(store, other)
        self.import_prompt(other, "another chat")
        sync(store, other, store)
        assert self.list_captured_ids(store) == self.list_captured_ids(other) == []


class TestProjects:
    def test_moved_conversation_takes_the_other_machines_messages_along(self, store, other, sync):
        line = {"channel": "dev", "ref": "1", "content": "One"}
        store.import_lines([line | {"project": "old"}], defer_embed=True)
        sync(store, other)
        other.append("dev", "Two")
        store.update_imported([line | {"project": "new"}], project="new", defer_embed=True)
        sync(store, other, store)
        for opened in (store, other):
            opened.append("dev", "Three")
            assert [line["project"] for line in opened.export()] == ["new"] * 3

    def test_clones_of_one_repository_share_its_project(self, tmp_path, directory):
        origin = "https://example.com/acme/shop.git"
        with (
            wellkept.open(directory=create_repository(tmp_path / "shop", origin)) as store,
            wellkept.open(tmp_path / "other", directory=create_repository(tmp_path / "clone", origin)) as other,
        ):
            store.save("Deploy on Tuesdays")
            store.sync(directory)
            other.sync(directory)
            assert other.save("Deploy on Tuesdays").action == "corroborated"

    @pytest.mark.parametrize("is_merge", [False, True])
    def test_repository_follows_its_renamed_or_merged_project(self, store, other, sync, tmp_path, is_merge):
        repository = create_repository(tmp_path / "shop", "https://example.com/acme/shop.git")
        with wellkept.open(tmp_path / "other", directory=repository) as checkout:
            checkout.save("Synced", defer_embed=True)
            sync(other, store)
            checkout.append("dev", "Not synced yet")
            if is_merge:
                store.import_lines([{"content": "Target", "project": "web", "project_identity": "example.com/web"}])
            (store.merge_projects if is_merge else store.rename_project)("shop", "web")
            sync(store, other)
            checkout.save("Later", defer_embed=True)
        sync(other, store)
        assert get_state(store) == get_state(other)
        assert {line["project"] for line in store.export()} == {"web"}

    def test_later_of_two_renamings_holds(self, store, other, sync):
        store.import_lines([{"content": "One", "project": "shop", "project_identity": "example.com/shop"}])
        sync(store, other)
        store.rename_project("shop", "earlier")
        other.rename_project("shop", "later")
        sync(store, other, store, other)
        assert [line["project"] for opened in (store, other) for line in opened.export()] == ["later"] * 2

    def test_renaming_does_not_join_an_unrelated_repository_of_that_name(self, store, other, sync):
        store.import_lines([{"content": "One", "project": "shop", "project_identity": "example.com/shop"}])
        sync(store, other)
        other.import_lines([{"content": "Two", "project": "web", "project_identity": "example.com/web"}])
        store.rename_project("shop", "web")
        sync(store, other, store, other)
        assert [len({line["project"] for line in opened.export()}) for opened in (store, other)] == [2, 2]


class TestPurges:
    @pytest.mark.parametrize("kind", ["memory", "edited memory", "offload", "message", "channel"])
    def test_purge_erases_the_text_on_every_machine_and_in_the_directory(self, store, other, sync, tmp_path, kind):
        text = "The vault code is kumquat"
        if kind in ("message", "channel"):
            record_id = store.append("dev", text, channel_name=text).message_ids[0]
            store.append("dev", "Noted")
        else:
            record_id = store.offload(text).id if kind == "offload" else store.save(text).memory_id
        sync(store, other)
        if kind == "edited memory":
            other.update(record_id, content="The vault code has changed")
            sync(other, store)
        assert find_files_containing(tmp_path / "sync directory", "kumquat")
        other.delete_channel("dev", purge=True) if kind == "channel" else other.delete(record_id, purge=True)
        assert sync(other, store).erased == (2 if kind == "channel" else 1)
        assert list_contents(store) == (["Noted"] if kind == "message" else [])
        assert find_files_containing(tmp_path, "kumquat") == []

    def test_machine_that_only_received_a_text_has_not_written_it(self, store, other, sync, directory):
        memory_id = store.save("The vault code is kumquat", defer_embed=True).memory_id
        sync(store, other, store, other)
        store.delete(memory_id, purge=True)
        sync(store)
        assert find_files_containing(directory, "kumquat") == []

    def test_purge_erases_a_copy_that_was_imported_under_another_id(self, store, other, sync):
        for opened in (store, other):
            opened.import_lines([{"channel": "dev", "ref": "1", "content": "kumquat"}], defer_embed=True)
        store.delete(next(store.export())["id"], purge=True)
        sync(store, other, store)
        assert list_contents(store) == list_contents(other) == []

    def test_purged_channel_keeps_only_the_messages_that_the_purge_did_not_cover(self, store, other, sync):
        store.append("dev", "Purged")
        sync(store, other)
        store.delete_channel("dev", purge=True)
        other.append("dev", "Concurrent")
        sync(store, other, store)
        assert list_messages(store) == list_messages(other) == ["Concurrent"]

    def test_expiry_on_a_fast_clock_erases_nothing_on_other_machines(self, store, other, sync, clock):
        store.save("The door code is 1234", expires_in=3600, defer_embed=True)
        sync(store, other)
        clock.advance(days=1)
        other.reindex()
        clock.advance(days=-1)
        assert list_contents(other) == []
        sync(other, store)
        assert list_contents(store) == ["The door code is 1234"]


class TestSharing:
    def test_shared_memory_is_private_on_other_machines(self, store, other, sync, directory):
        memory_id = store.save("Draft plan", visibility="public").memory_id
        sync(store, other)
        assert other.get(memory_id).visibility == "private"
        assert find_files_containing(directory, next(store.export())["share_token"]) == []

    @pytest.mark.parametrize("is_shared_at_creation", [False, True])
    def test_only_an_edit_that_the_url_would_expose_revokes_it(self, store, other, sync, is_shared_at_creation):
        memory_id = store.save("Draft plan", visibility="unlisted" if is_shared_at_creation else "private").memory_id
        store.share(memory_id)
        sync(store, other)
        other.update(memory_id, importance=0.9)
        sync(other, store)
        assert store.get(memory_id).visibility == "unlisted"
        other.update(memory_id, append="Salaries")
        assert "became private" in sync(other, store).message
        assert store.get(memory_id).visibility == "private"

    def test_password_protected_memory_is_synced_as_ciphertext(self, store, other, sync, tmp_path):
        memory_id = store.save("The safe code is kumquat", title="kumquat", password="pw").memory_id
        sync(store, other)
        assert find_files_containing(tmp_path, "kumquat") == []
        assert other.get(memory_id, password="pw").content == "The safe code is kumquat"

    def test_burn_after_read_memory_stays_on_its_machine(self, store, other, sync, directory):
        memory_id = store.save("The safe code is kumquat", burn_after_read=True).memory_id
        sync(store, other, store)
        assert find_files_containing(directory, memory_id) == []
        with pytest.raises(NotFound):
            other.get(memory_id)
        assert store.get(memory_id).content == "The safe code is kumquat"
