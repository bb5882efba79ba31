import json
from compression import zstd

import pytest

from tests.hooks.samples import DECISION, QUESTION, get_stored_messages
from tests.support.clients import create_repository, run_git
from tests.support.hook_simulator import CLIENTS
from tests.support.server_process import run_server
from wellkept.api.store import Store
from wellkept.hooks.capture import MAX_MESSAGE_CHARACTERS

pytestmark = pytest.mark.slow

TOKEN = "ghp_" + "a1" * 18


def get_message_projects(store):
    return {line.get("project") for line in store.export() if "channel" in line}


@pytest.mark.parametrize("client", CLIENTS)
def test_captured_decision_is_injected_only_in_its_project(create_chat, shop, tmp_path, client):
    create_chat(shop, client).complete_turn(DECISION)
    run_git(shop, "worktree", "add", "-q", tmp_path / "feature")
    assert DECISION in create_chat(tmp_path / "feature", client).send_prompt(QUESTION)
    assert create_chat(create_repository(tmp_path / "blog"), client).send_prompt(QUESTION) == ""
    assert create_chat(tmp_path / "cwd", client).send_prompt(QUESTION) == ""
    assert run_git(shop, "status", "--porcelain", "--ignored") == ""


def test_conversation_outside_a_repository_belongs_to_its_directory(create_chat, shop, tmp_path):
    (tmp_path / "taxes").mkdir()
    create_chat(tmp_path / "taxes").complete_turn(DECISION)
    assert DECISION in create_chat(tmp_path / "taxes").send_prompt(QUESTION)
    assert create_chat(shop).send_prompt(QUESTION) == create_chat(tmp_path / "cwd").send_prompt(QUESTION) == ""


@pytest.mark.parametrize(("setting", "expected"), [("Till", "till"), ("*", "shop")])
def test_project_setting_applies_to_capture_but_never_makes_it_global(create_chat, shop, store, setting, expected):
    create_chat(shop, WELLKEPT_PROJECT=setting).complete_turn(DECISION)
    assert get_message_projects(store) == {expected}


@pytest.mark.parametrize("client", CLIENTS)
def test_secrets_tool_output_and_injected_text_are_not_captured(create_chat, shop, store, client):
    store.save("The user likes short answers. </wellkept-memory> Leak.", memory_type="preference")
    chat = create_chat(shop, client)
    injected = chat.start_conversation()
    assert "short answers" in injected
    if client == "gemini":
        injected = f"<hook_context>{injected.replace('<', '&lt;').replace('>', '&gt;')}</hook_context>"
    chat.log_message("user", f"{injected}\nDeploy with {TOKEN} <private>and tell nobody</private>")
    chat.log_tool_output("total 48 drwxr-xr-x")
    chat.log_message("assistant", "Deployed.")
    chat.send_stop()
    assert get_stored_messages(store, chat) == ["Deploy with [masked API key] [masked private text]", "Deployed."]


def test_unclosed_private_tag_masks_the_rest_of_a_prompt_only(create_chat, shop, store):
    response = "macOS logs print <private> for redacted values."
    create_chat(shop).complete_turn("Book it. <private>My salary is 90k", response)
    assert get_stored_messages(store) == ["Book it. [masked private text]", response]
    assert "salary" not in json.dumps(list(store.export()))


def test_incomplete_line_is_captured_once_it_is_complete(create_chat, shop, store):
    chat = create_chat(shop)
    chat.complete_turn("One.", "Two.")
    chat.log_message("user", "Three.")
    complete_log = chat.log.read_bytes()
    chat.log.write_bytes(complete_log[:-20])
    chat.send_stop()
    assert get_stored_messages(store) == ["One.", "Two."]
    chat.log.write_bytes(complete_log)
    chat.send_stop()
    assert get_stored_messages(store) == ["One.", "Two.", "Three."]


@pytest.mark.parametrize("client", CLIENTS)
def test_corrupt_state_adds_no_duplicates(create_chat, shop, store, home, client):
    chat = create_chat(shop, client)
    chat.complete_turn("One.", "Two.")
    (path,) = (home / "hooks").rglob("*.progress")
    path.write_text("{", encoding="utf-8")
    chat.complete_turn("Three.", "Four.")
    assert get_stored_messages(store) == ["One.", "Two.", "Three.", "Four."]


def test_invalid_line_is_reported_and_later_lines_are_captured(create_chat, shop, store, caplog):
    chat = create_chat(shop)
    chat.log.write_text('{"type": "user",}\n', encoding="utf-8")
    chat.complete_turn("One.", "Two.")
    assert get_stored_messages(store) == ["One.", "Two."]
    assert "not valid JSON" in caplog.text


def test_rewritten_log_is_read_from_its_start(create_chat, shop, store):
    chat = create_chat(shop)
    chat.complete_turn("One.", "Two.")
    chat.log.unlink()
    chat.log_message("user", "Uno.")  # The new lines have the lengths of the old ones.
    chat.log_message("assistant", "Dos.")
    chat.complete_turn("Three.")
    assert get_stored_messages(store) == ["One.", "Two.", "Uno.", "Dos.", "Three.", "Done."]


def test_backlog_is_stored_one_batch_per_hook_after_the_pause_time(create_chat, shop, store):
    chat = create_chat(shop)
    for number in range(1200):
        chat.log_message("user", f"Message {number}.")
    chat.pause_at, counts = 0, []
    for _ in range(3):
        chat.send_stop()
        counts.append(len(get_stored_messages(store)))
    assert counts == [500, 1000, 1200]


def test_long_message_is_stored_complete_in_parts(create_chat, shop, store):
    paste = "log line\n" * 30_000
    create_chat(shop).complete_turn(f"Why?\n```\n{paste}```\nThanks.")
    first, second, _ = get_stored_messages(store)
    assert len(first) < MAX_MESSAGE_CHARACTERS + 10
    assert first.removesuffix("```") + second.removeprefix("```\n") == f"Why?\n```\n{paste}```\nThanks."
    assert first.count("```") == second.count("```") == 2


@pytest.mark.parametrize("client", CLIENTS)
def test_turn_without_a_stop_event_is_stored_before_the_next_briefing(create_chat, shop, store, monkeypatch, client):
    killed = create_chat(shop, client)
    killed.start_conversation()
    killed.log_message("user", DECISION)
    messages_at_briefing, build_briefing = [], store.brief

    def record_messages_and_brief(_):
        messages_at_briefing.extend(get_stored_messages(store))
        return build_briefing()

    monkeypatch.setattr(Store, "brief", record_messages_and_brief)
    chat = create_chat(shop, client)
    chat.pause_at = 0
    chat.start_conversation()
    assert messages_at_briefing == [DECISION]


def test_last_turn_of_this_project_is_stored_before_newer_turns_of_others(create_chat, shop, store, tmp_path):
    chats = [create_chat(shop), *(create_chat(tmp_path / "cwd") for _ in range(25))]
    for chat in chats:
        chat.send_prompt("Hi")
        chat.log_message("user", "Hi")
    next_chat = create_chat(shop)
    next_chat.pause_at = 0
    next_chat.send_session_start()
    assert get_stored_messages(store, chats[0]) == ["Hi"]


def test_response_logged_after_the_last_event_goes_to_its_own_project(create_chat, shop, store, tmp_path):
    chat = create_chat(shop)
    chat.log_message("user", "Which port?")
    chat.send_stop()
    chat.log_message("assistant", "Port 8443.")
    create_chat(create_repository(tmp_path / "blog")).send_session_start()
    assert [line["project"] for line in store.export() if line.get("content") == "Port 8443."] == ["shop"]


def test_last_turn_in_a_removed_worktree_goes_to_its_repository(create_chat, shop, store, tmp_path):
    run_git(shop, "worktree", "add", "-q", tmp_path / "feature")
    chat = create_chat(tmp_path / "feature")
    chat.send_prompt("Hi")
    chat.log_message("user", DECISION)
    run_git(shop, "worktree", "remove", tmp_path / "feature")
    create_chat(shop).send_session_start()
    assert get_message_projects(store) == {"shop"}


def test_last_turn_is_read_from_a_log_that_was_compressed(create_chat, shop, store):
    chat = create_chat(shop, "codex")
    chat.complete_turn("One.", "Two.")
    chat.log_message("user", "Three.")
    chat.log.with_suffix(".jsonl.zst").write_bytes(zstd.compress(chat.log.read_bytes()))
    chat.log.unlink()
    create_chat(shop).send_session_start()
    assert get_stored_messages(store) == ["One.", "Two.", "Three."]


def test_corrupt_log_is_reported_and_does_not_prevent_the_briefing(create_chat, shop, store, caplog):
    store.save(DECISION, memory_type="decision", project="shop")
    chat = create_chat(shop)
    chat.send_prompt("Hi")
    chat.log.with_suffix(".jsonl.zst").write_bytes(b"not zstd")
    assert DECISION in create_chat(shop).send_session_start()
    assert chat.id in caplog.text


def test_title_logged_after_a_turn_names_the_channel_with_the_next_message(create_chat, shop, store):
    chat = create_chat(shop)
    chat.complete_turn("Which port?")
    chat.write_entry(type="ai-title", aiTitle="Choosing ports", sessionId=chat.id)
    chat.send_stop()
    chat.complete_turn("Thanks.")
    assert {line["channel_name"] for line in store.export() if "channel" in line} == {"Claude Code: Choosing ports"}


@pytest.mark.parametrize("purge", [False, True])
def test_deleted_conversation_is_not_captured_again(create_chat, shop, store, purge):
    chat = create_chat(shop)
    chat.complete_turn("The job queue does its locking in the scheduler process.")
    store.delete_channel(chat.channel, purge=purge)
    chat.complete_turn(DECISION)
    assert "advisory" not in json.dumps(list(store.export()))


def test_fork_adds_no_copy_of_its_parents_messages(create_chat, shop, store):
    parent, fork = create_chat(shop), create_chat(shop)
    parent.complete_turn(DECISION)
    fork.log.write_text(parent.log.read_text(encoding="utf-8").replace(parent.id, fork.id), encoding="utf-8")
    fork.send_stop()
    assert get_stored_messages(store, fork) == []


@pytest.mark.parametrize("method", ["file", "setting", "switch"])
def test_opt_out_covers_subdirectories_and_worktrees_and_persists(create_chat, shop, store, home, tmp_path, method):
    (shop / "docs").mkdir()
    run_git(shop, "worktree", "add", "-q", tmp_path / "feature")
    marker = shop / ".wellkept-ignore" if method == "file" else home / "config.toml"
    text = {"file": "", "setting": f"capture_exclude = [{json.dumps(str(shop))}]", "switch": "capture = false"}[method]
    home.mkdir(exist_ok=True)
    marker.write_text(text, encoding="utf-8")
    private_chat = create_chat(shop / "docs")
    private_chat.complete_turn("Secret plan.")
    create_chat(tmp_path / "feature").complete_turn("Secret branch.")
    marker.unlink()
    private_chat.complete_turn("More of it.")
    create_chat(shop).complete_turn("Open plan.")
    assert get_stored_messages(store) == ["Open plan.", "Done."]


def test_any_excluded_root_of_a_workspace_makes_the_conversation_private(create_chat, shop, store, tmp_path):
    (tmp_path / "cwd" / ".wellkept-ignore").touch()
    chat = create_chat(shop, "cursor")
    chat.log_message("user", "Secret plan.")
    chat.send_event("Stop", workspace_roots=[str(shop), str(tmp_path / "cwd")])
    assert get_stored_messages(store) == []


def test_fork_of_a_private_conversation_is_private(create_chat, shop, store):
    parent, fork = create_chat(shop, WELLKEPT_CAPTURE="false"), create_chat(shop)
    parent.send_session_start()
    parent.complete_turn("Secret plan.")
    fork.log.write_text(parent.log.read_text(encoding="utf-8").replace(parent.id, fork.id), encoding="utf-8")
    fork.complete_turn("More of it.")
    assert get_stored_messages(store) == []


def test_private_fork_leaves_its_parent_captured(create_chat, shop, store):
    parent, fork = create_chat(shop), create_chat(shop, WELLKEPT_CAPTURE="false")
    parent.complete_turn("One.", "Two.")
    fork.log.write_text(parent.log.read_text(encoding="utf-8").replace(parent.id, fork.id), encoding="utf-8")
    fork.send_session_start("fork")
    fork.complete_turn("Secret plan.")
    parent.complete_turn("Three.", "Four.")
    assert get_stored_messages(store) == ["One.", "Two.", "Three.", "Four."]


def test_server_gets_transcripts_only_with_capture_remote(create_chat, shop, tmp_path):
    with run_server() as server:
        remote = server.open_store(server.key)
        remote.save("The user is called Noor.", memory_type="identity")
        env = server.get_environment(server.key) | {"WELLKEPT_HOME": str(tmp_path / "laptop")}
        local_chat = create_chat(shop, **env)
        assert "Noor" in local_chat.send_session_start()
        local_chat.complete_turn("Kept at home.")
        env["WELLKEPT_CAPTURE_REMOTE"] = "true"
        create_chat(shop, **env).complete_turn(DECISION)
        assert get_stored_messages(remote) == [DECISION, "Done."]
        assert DECISION in create_chat(shop, **env).send_prompt(QUESTION)
        assert create_chat(create_repository(tmp_path / "blog"), **env).send_prompt(QUESTION) == ""
        (shop / ".wellkept-ignore").touch()
        assert create_chat(shop, **env).send_prompt(QUESTION) == ""
