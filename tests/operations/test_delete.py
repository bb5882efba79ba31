import pytest

import wellkept
from tests.support.clients import get_contents, get_ids
from tests.support.stored_files import find_files_containing
from wellkept import Conflict, NotFound

CHAT = [{"channel": "dev", "sender": "Ana", "content": text} for text in ("The vault code is kumquat", "Noted")]


def test_deleted_memory_is_absent_everywhere_until_restored(store):
    deleted_id = store.save("The vault code is kumquat").memory_id
    other = store.save("Ask security about the vault", associations=[{"target_id": deleted_id}]).memory_id
    assert store.delete(deleted_id, reason="wrong").forgotten
    assert not store.delete(deleted_id).forgotten
    with wellkept.open() as reopened:
        for opened in (store, reopened):
            for mode in ("hybrid", "recent", "important", "typed"):
                assert get_ids(opened.recall("vault code", mode=mode, memory_type="fact")) == [other]
            assert opened.get(other).links == opened.timeline(other).related == ()
            with pytest.raises(NotFound, match="restore"):
                opened.get(deleted_id)
        assert store.restore(deleted_id).restored
        assert get_ids(reopened.recall("vault code"))[0] == deleted_id
        assert [link.target_id for link in reopened.get(other).links] == [deleted_id]


def test_saving_a_deleted_text_again_makes_a_new_memory(store):
    first = store.save("Tea at four", topic_key="tea").memory_id
    store.delete(first)
    second = store.save("Tea at four", topic_key="tea")
    assert second.action == "created"
    assert "topic_key" in store.restore(first).message
    assert store.save("Tea at five", topic_key="tea").memory_id == second.memory_id


def test_purge_leaves_no_trace_in_the_data_directory(store, home):
    memory_id = store.save("The vault code is kumquat", tags=["tangerine"]).memory_id
    store.update(memory_id, content="The vault code is persimmon")
    store.import_lines([{"content": f"Filler {i}"} for i in range(100)], defer_embed=True)
    store.delete(memory_id, purge=True)
    assert not [word for word in ("kumquat", "persimmon", "tangerine") if find_files_containing(home, word)]
    with pytest.raises(NotFound):
        store.restore(memory_id)


def test_deleting_a_memory_lists_the_messages_that_still_state_it(store):
    store.import_lines(CHAT)
    deleted = store.delete(store.save("The vault code is kumquat").memory_id)
    assert [message.preview for message in deleted.still_stated_in] == ["The vault code is kumquat"]


@pytest.mark.parametrize("purge", [False, True])
def test_import_skips_a_deleted_message_or_memory(store, purge):
    lines = [*CHAT, {"content": "The kumquat tree needs water"}]
    store.import_lines(lines)
    for hit in store.recall('"kumquat"').memories:
        if "kumquat" in hit.content:
            store.delete(hit.id, purge=purge)
    assert store.import_lines(lines).added == 0
    assert get_contents(store.recall("kumquat")) == []
    assert [message.content for message in store.channels("dev").messages] == ["Noted"]


@pytest.mark.parametrize("purge", [False, True])
def test_import_skips_a_deleted_channel(store, purge):
    store.import_lines(CHAT)
    store.delete_channel("dev", purge=purge)
    assert store.import_lines([*CHAT, {"channel": "dev", "content": "More kumquat"}]).skipped == 1
    assert store.channels().available_channels == store.recall("kumquat").memories == ()


def test_restoring_a_channel_leaves_messages_that_were_deleted_by_themselves(store):
    store.import_lines(CHAT)
    store.delete(store.channels("dev").messages[1].id)
    store.delete_channel("#DEV")
    with pytest.raises(Conflict):
        store.append("dev", "Hello?")
    store.restore_channel("dev")
    assert [message.content for message in store.channels("dev").messages] == ["The vault code is kumquat"]
    assert get_contents(store.recall("kumquat")) == ["The vault code is kumquat"]


def test_deleting_a_channel_needs_its_whole_name(store):
    store.import_lines(CHAT)
    with pytest.raises(NotFound):
        store.delete_channel("de")


def test_only_if_deleted_refuses_to_purge_a_restored_memory(store):
    memory_id = store.save("Tea at four").memory_id
    store.delete(memory_id)
    store.restore(memory_id)
    with pytest.raises(Conflict, match="not deleted"):
        store.delete(memory_id, purge=True, only_if_deleted=True)
    assert store.get(memory_id).content == "Tea at four"


def test_only_if_deleted_refuses_to_purge_a_live_channel(store):
    store.import_lines(CHAT)
    with pytest.raises(Conflict, match="not deleted"):
        store.delete_channel("dev", purge=True, only_if_deleted=True)
    assert len(store.channels("dev").messages) == 2


def test_only_if_deleted_purges_a_deleted_memory(store):
    memory_id = store.save("Tea at four").memory_id
    store.delete(memory_id)
    store.delete(memory_id, purge=True, only_if_deleted=True)
    with pytest.raises(NotFound):
        store.restore(memory_id)


FIRST_PROMPT = "My diagnosis is kumquat fever, so please move the launch to the week after next"
SESSION = [
    {"channel": "codex:1", "channel_name": f"Codex: {FIRST_PROMPT[:59]}…", "ref": ref, "content": content}
    for ref, content in enumerate([FIRST_PROMPT, "Moved", "Thanks"])
]


def test_purged_first_message_is_in_no_file_even_after_another_import(store, home):
    store.import_lines(SESSION[:2])
    store.delete(store.channels("codex:1").messages[0].id, purge=True)
    store.import_lines(SESSION)
    assert find_files_containing(home, "kumquat") == []
    transcript = store.channels("codex:1")
    assert (transcript.channel_name, len(transcript.messages)) == ("codex:1", 2)


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("Codex: kumquat", "kumquat", "dev"),
        ("Codex: a: b c", "a: b\n c", "dev"),
        ("My diagnosis is…", FIRST_PROMPT, "dev"),
        ("#launch-planning", "#launch-planning is quiet today", "#launch-planning"),
        ("Codex: Fix the login page", "Fix", "Codex: Fix the login page"),
    ],
)
def test_purge_resets_only_a_channel_name_that_quotes_the_message(store, name, content, expected):
    store.delete(store.append("dev", content, channel_name=name).message_ids[0], purge=True)
    assert store.channels("dev").channel_name == expected


@pytest.mark.parametrize("target", ["message", "channel"])
def test_purge_erases_the_runs_that_quote_the_message(store, home, target):
    store.import_lines(SESSION)
    with store.backend.create_context().write_transaction() as tx:
        tx.execute(
            """INSERT INTO runs (namespace, id, kind, state, channel_id, interactive, started_at, deadline, task)
               VALUES (:namespace, 'run', 'branch', 'done', 'codex:1', 0, 0, 0, :task)""",
            task=f"Answer this: {FIRST_PROMPT}",
        )
    if target == "message":
        store.delete(store.channels("codex:1").messages[0].id, purge=True)
    else:
        store.delete_channel("codex:1", purge=True)
    assert find_files_containing(home, "kumquat") == []
    with store.backend.create_context().read_transaction() as tx:
        assert tx.fetch_rows("SELECT id FROM runs") == []
