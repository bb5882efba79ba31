"""End users: selection through each interface, listing, erasure, and the commands that span the store."""

import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

import wellkept
from tests.support.clients import connect_mcp_stdio, get_contents, run_cli, run_cli_json
from tests.support.hook_simulator import HookSimulator
from tests.support.polling import wait_until
from tests.support.stored_files import find_files_containing
from wellkept.api import background
from wellkept.api.local_backend import open_engine
from wellkept.core import namespace_erasure
from wellkept.file_sync.directory import MemoryDirectory
from wellkept.file_sync.watcher import FileWatcher
from wellkept.hooks import codex_daemon
from wellkept.maintenance.backup import create_backup
from wellkept.maintenance.database_copy import migrate_store
from wellkept.operations.authentication import create_key
from wellkept.settings import load_settings
from wellkept.storage.maintenance import count_index_entries

SIMILAR_IDS = ["alice", "Alice", "alice ", "../alice", "a@b", "a%40b", "a\0b", "a\nb", "é", "e\u0301", "..", "東" * 500]
INVALID_IDS = ["", "  ", "x" * 501, "\ud83d", 7]


def list_contents(store):
    return sorted(get_contents(store.recall(mode="recent", max_results=50)))


def count_entries(store):
    ctx = store.backend.create_context()
    with ctx.read_transaction() as tx:
        return count_index_entries(tx, ctx.engine.embedding_model_id)


def assert_users_are_separate(store):
    store.save("Own", defer_embed=True)
    for index, user in enumerate(SIMILAR_IDS):
        store.for_user(user).save(f"Note {index}", defer_embed=True)
    assert [list_contents(store.for_user(user)) for user in SIMILAR_IDS] == [
        [f"Note {index}"] for index in range(len(SIMILAR_IDS))
    ]
    assert (list_contents(store), list(store.list_users())) == (["Own"], sorted(SIMILAR_IDS))
    assert [store.delete_user(user).records for user in SIMILAR_IDS] == [1] * len(SIMILAR_IDS)
    assert (list_contents(store), list(store.list_users())) == (["Own"], [])


def test_similar_ids_are_separate_users(store):
    assert_users_are_separate(store)


@pytest.mark.slow
def test_similar_ids_are_separate_users_through_a_server(server):
    assert_users_are_separate(server.open_store(server.create_key("similar")))


def test_same_id_under_another_key_is_another_user(store):
    store.for_user("alice").save("Likes tea", defer_embed=True)
    with wellkept.open(api_key=create_key(store.backend.engine, "defaul").key) as tenant:
        assert (list_contents(tenant.for_user("alice")), len(tenant.list_users())) == ([], 0)
        assert not tenant.delete_user("alice").deleted
    with wellkept.open(user="alice") as alice:
        assert list_contents(alice) == ["Likes tea"]


@pytest.mark.sqlite
@pytest.mark.parametrize("user", INVALID_IDS, ids=range(len(INVALID_IDS)))
def test_invalid_id_is_rejected(store, user):
    for call in (store.for_user, store.delete_user, lambda user: wellkept.open(user=user)):
        with pytest.raises(wellkept.InvalidInput, match="Invalid 'user'"):
            call(user)


@pytest.mark.sqlite
def test_missing_id_does_not_select_the_shared_memory(store, monkeypatch):
    with pytest.raises(wellkept.InvalidInput, match="not NoneType"):
        store.for_user(None)
    monkeypatch.setenv("WELLKEPT_USER", "")
    with pytest.raises(wellkept.InvalidInput, match="user id is empty"):
        wellkept.open()


@pytest.mark.slow
@pytest.mark.parametrize(
    "values", [[""], ["x" * 501], ["%FF"], ["alice", "bob"]], ids=["empty", "long", "bytes", "two"]
)
def test_invalid_header_stores_nothing(server, values):
    key = server.create_key("headers")
    headers = [("X-Wellkept-User", value) for value in values]
    response = server.open_http_client(key).post("/v1/memories", json={"content": "Lost"}, headers=headers)
    assert (response.status_code, "user" in response.json()["error"]["message"].lower()) == (400, True)
    assert (list_contents(server.open_store(key)), list(server.open_store(key).list_users())) == ([], [])


@pytest.mark.slow
def test_header_selects_the_user_over_mcp_and_stays_out_of_the_log(server):
    key = server.create_key("mcp")
    with server.connect_mcp(key, user="zo%C3%A9") as client:
        client.call("memory_save", content="Likes tea")
    store = server.open_store(key)
    assert (list_contents(store), list_contents(store.for_user("zoé"))) == ([], ["Likes tea"])
    store.delete_user("zoé")
    assert "zo%" not in server.read_log() + server.open_http_client(key).get("/metrics").text


@pytest.mark.slow
def test_batch_and_documents_of_a_user_go_through_a_server(server):
    alice = server.open_store(server.create_key("batches"), user="alice")
    assert alice.save_many([{"content": "Likes tea", "defer_embed": True}])[0].action == "created"
    alice.write_documents([{"path": ["notes", ""], "content": ""}])
    assert [(list(each.path), each.content) for each in alice.read_documents(prefix=["notes"]).documents] == [
        (["notes", ""], "")
    ]


@pytest.mark.slow
def test_server_counts_each_password_of_a_batch(server):
    store = server.open_store(server.create_key("passwords"))
    with pytest.raises(wellkept.Unavailable, match="with a password"):
        store.save_many([{"content": "Sealed", "password": "p"}] * 100)


@pytest.mark.sqlite
@pytest.mark.parametrize(
    ("session_users", "expected_user", "expected_capture"),
    [(["bob"], "bob", ""), ([""], None, ""), (["alice", "bob"], "alice", "false")],
)
def test_codex_hook_takes_the_user_of_its_session(monkeypatch, session_users, expected_user, expected_capture):
    environments = [{"WELLKEPT_USER": user} for user in session_users]
    monkeypatch.setattr(codex_daemon, "_read_session_environments", lambda *_: environments)
    event = SimpleNamespace(transcript=Path("rollout-1.jsonl"), directory=Path(), kind="prompt")
    variables = codex_daemon.apply_session_variables(event, {"WELLKEPT_USER": "alice"}, 0)
    assert (variables.get("WELLKEPT_USER"), variables["WELLKEPT_CAPTURE"]) == (expected_user, expected_capture)


@pytest.mark.sqlite
def test_variable_selects_the_user_for_commands_and_stdio(store):
    run_cli("save", "From the shell", "--defer-embed", env={"WELLKEPT_USER": "alice"})
    with connect_mcp_stdio(env={"WELLKEPT_USER": "alice"}) as client:
        hits = client.call("memory_recall", mode="recent")["memories"]
    assert ([hit["content"] for hit in hits], list_contents(store)) == (["From the shell"], [])
    assert run_cli_json("users", "list") == {"users": ["alice"]}
    assert run_cli("users", "delete", "alice").stdout == "Erased the user 'alice', with 1 record.\n"


@pytest.mark.sqlite
def test_hook_does_not_capture_the_backlog_of_another_user(store, tmp_path):
    alice, bob = (HookSimulator(tmp_path, tmp_path / "cwd", WELLKEPT_USER=user) for user in ("alice", "bob"))
    alice.complete_turn("Is the kumquat ripe?")
    alice.log_message("user", "Is the second kumquat ripe?")
    bob.start_conversation()
    bob.complete_turn("Is the mango ripe?")
    exports = [json.dumps(list(each.export())) for each in (store.for_user("alice"), store.for_user("bob"), store)]
    assert [("kumquat" in text, "mango" in text) for text in exports] == [(True, False), (False, True), (False, False)]


def test_only_a_successful_write_lists_a_user(store):
    store.for_user("reader").recall(mode="recent")
    store.for_user("reader").reindex()
    with pytest.raises(wellkept.NotFound):
        store.for_user("failed").save("Lost", associations=[{"target_id": "0" * 8}], defer_embed=True)
    store.for_user("writer").append("chat", "Hello")
    assert list(store.list_users()) == ["writer"]


@pytest.mark.sqlite
def test_user_store_cannot_list_or_erase_others(store):
    alice = store.for_user("alice")
    for call in (alice.list_users, lambda: alice.delete_user("bob"), lambda: alice.reindex(all_namespaces=True)):
        with pytest.raises(wellkept.Forbidden):
            call()


@pytest.mark.sqlite
def test_read_only_key_cannot_write_or_erase_a_user(store):
    with wellkept.open(api_key=create_key(store.backend.engine, "default", read_only=True).key) as reader:
        for call in (lambda: reader.for_user("alice").save("No"), lambda: reader.delete_user("alice")):
            with pytest.raises(wellkept.Forbidden):
                call()


@pytest.mark.sqlite
def test_closing_a_user_store_leaves_the_shared_one_open(store):
    with store.for_user("alice"):
        pass
    assert list_contents(store) == []


@pytest.mark.sqlite
def test_erased_user_is_in_no_file(store, home):
    user = store.for_user("quentin@example.com")
    memory_id = user.save("The kumquat code", tags=["kumquat"], visibility="public", project="kumquat").memory_id
    user.update(memory_id, append="More kumquat")
    user.append("kumquat", "A kumquat message")
    (next(home.rglob("*kumquat*.md")).parent / "draft.txt").write_text("An untracked kumquat", encoding="utf-8")
    assert find_files_containing(home, "quentin")
    assert store.delete_user("quentin@example.com").records == 2
    assert [path for text in ("umquat", "quentin") for path in find_files_containing(home, text)] == []
    assert [path for path in home.rglob("*") if "umquat" in path.name or "quentin" in path.name] == []


def test_user_starts_empty_after_an_erasure_by_another_process(store):
    alice = store.for_user("alice")
    alice.save("Allergic to peanuts")
    alice.recall("peanuts")
    with wellkept.open() as other:
        other.delete_user("alice")
    alice.save("Likes peanuts")
    assert (get_contents(alice.recall('"peanuts"')), list(store.list_users())) == (["Likes peanuts"], ["alice"])


def test_write_during_an_erasure_leaves_no_partial_record(store, monkeypatch):
    monkeypatch.setattr(namespace_erasure, "_ROWS_PER_BATCH", 2)
    alice = store.for_user("alice")
    alice.append("chat", messages=[f"Message {number}" for number in range(6)])
    contents = [f"Late note {number}" for number in range(4)]
    monkeypatch.setattr(
        namespace_erasure, "_yield_write_lock", lambda: contents and alice.save(contents.pop(), defer_embed=True)
    )
    assert store.delete_user("alice").records == 10
    assert (count_entries(alice), list(store.list_users())) == ((0, 0, 0, 0), [])


@pytest.mark.sqlite
def test_background_work_embeds_the_records_of_users(store, monkeypatch):
    monkeypatch.setattr(background, "PAUSE_SECONDS", 0.01)
    store.for_user("alice").save("Allergic to peanuts", defer_embed=True)
    with closing(open_engine(load_settings(files=False))) as engine:
        background.start_background_threads(engine)
        wait_until(lambda: count_entries(store.for_user("alice")).pending == 0)


@pytest.mark.sqlite
def test_users_add_no_thread_and_no_watched_directory(store, home):
    store.save("Own", defer_embed=True)
    thread_count, watched_paths = threading.active_count(), list((home / "memories").rglob("*"))
    for number in range(20):
        store.for_user(str(number)).save("Note", defer_embed=True)
    assert threading.active_count() <= thread_count
    assert list((home / "memories").rglob("*")) == watched_paths


@pytest.mark.sqlite
def test_watcher_of_one_user_imports_an_edit(store, home):
    alice, stop = store.for_user("alice"), threading.Event()
    ctx = alice.backend.create_context()
    watcher = FileWatcher(ctx.engine, home / "memories", ctx.caller.namespace, stop)
    alice.save("First", defer_embed=True)
    path = Path(MemoryDirectory.from_context(ctx).root, "_global", "note.md")
    with ThreadPoolExecutor() as pool:
        pool.submit(watcher.watch_files)
        try:
            for content in ("Second", "Third"):  # The initial scan may find the first edit, but not both.
                path.write_text(content, encoding="utf-8")
                wait_until(lambda content=content: content in list_contents(alice))
        finally:
            stop.set()


@pytest.mark.sqlite
def test_files_rebuild_the_memory_of_a_user(store, home, tmp_path):
    store.for_user("alice").save("Likes tea", defer_embed=True)
    shutil.copytree(home / "_users", tmp_path / "rebuilt" / "_users")
    with wellkept.open(tmp_path / "rebuilt") as rebuilt:
        rebuilt.reindex(all_namespaces=True)
        assert (list_contents(rebuilt.for_user("alice")), list_contents(rebuilt)) == (["Likes tea"], [])


@pytest.mark.sqlite
def test_restore_brings_back_no_erased_user(store, home, tmp_path):
    for user in ("alice", "quentin"):
        store.for_user(user).save(f"The note of {user}", defer_embed=True)
    create_backup(load_settings(), tmp_path / "backup")
    store.delete_user("quentin")
    store.for_user("alice").save("Later", defer_embed=True)
    run_cli("restore-backup", tmp_path / "backup")
    assert (list(store.list_users()), list_contents(store.for_user("alice"))) == (["alice"], ["The note of alice"])
    assert find_files_containing(home, "quentin") == []


@pytest.mark.sqlite
def test_migration_to_postgres_keeps_users(store, new_database, monkeypatch):
    store.for_user("zoé").save("Likes tea", defer_embed=True)
    migrate_store(load_settings(), url := new_database(), lambda _: None)
    monkeypatch.setenv("WELLKEPT_DATABASE_URL", url)
    with wellkept.open() as moved:
        assert (list(moved.list_users()), list_contents(moved.for_user("zoé"))) == (["zoé"], ["Likes tea"])
