"""The writer masks every text field, keeps `done` consistent, and embeds nothing under the write lock."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import pytest

import wellkept
from tests.support.clients import get_contents
from tests.support.memory_files import add_file, edit_file, find_memory_file, read_front_matter
from tests.support.stored_files import find_files_containing
from wellkept.api.operations.memories import UPDATE
from wellkept.core import encryption, password_attempts
from wellkept.embedding.encoder import Encoder
from wellkept.errors import Forbidden, InvalidInput, LockBusy, RateLimited

SECRET = "ghp_" + "a1b2c3d4e5" * 4
OTHER_SECRET = "ghp_" + "f6g7h8i9j0" * 4
VERSION = {"version": 1, "timestamp": "2026-01-01T00:00:00Z", "content": "Old text", "type": "fact"}
MEMORY_ID = "7c9e6679-7425-40de-944b-e07fc1f90ae7"


def assert_secret_is_masked(store, home):
    exported = json.dumps(list(store.export()))
    assert "[masked" in exported
    assert SECRET not in exported
    assert find_files_containing(home, SECRET) == []


@pytest.mark.parametrize("name", ["title", "source", "topic_key", "channel_id", "project"])
def test_save_masks_text_fields(store, home, name):
    store.save("Deploys go out on Tuesdays", **{name: f"key {SECRET}"}, defer_embed=True)
    assert_secret_is_masked(store, home)


@pytest.mark.parametrize("name", ["channel", "channel_name", "sender", "role", "ref"])
def test_append_masks_text_fields(store, home, name):
    store.append(**{"channel": "ops", "content": "Hello", name: f"key {SECRET}"}, defer_embed=True)
    assert_secret_is_masked(store, home)


@pytest.mark.parametrize(
    "fields",
    [
        {"author": SECRET},
        {"tags": [f"project:{SECRET}"]},
        {"channel": SECRET},
        {"channel": "ops", "channel_name": SECRET},
        {"deleted_at": "2026-01-02T00:00:00Z", "delete_reason": SECRET},
        *(
            {"id": MEMORY_ID, "version": 2, "versions": [VERSION | version_fields]}
            for version_fields in ({"tags": [SECRET]}, {"title": SECRET}, {"author": SECRET}, {"content": SECRET})
        ),
    ],
)
def test_import_masks_text_fields(store, home, fields):
    assert store.import_lines([{"content": "Hello", **fields}], defer_embed=True).added == 1
    assert_secret_is_masked(store, home)


def test_imported_project_identity_is_masked_and_still_identifies_its_project(store, home):
    for index, secret in enumerate((SECRET, SECRET, OTHER_SECRET)):
        fields = {"project_identity": f"https://ci:{secret}@example.com/shop", "project_path": f"/{secret}"}
        line = {"content": f"Note {index}", "project": "shop", "project_checkout": f"{index} {secret}", **fields}
        store.import_lines([line], defer_embed=True)
    assert_secret_is_masked(store, home)
    first, second, other = (line["project"] for line in store.export())
    assert first == second != other


def test_masked_topic_keys_stay_distinct_and_revisable(store):
    first, second = (store.save(f"Owner {n}", topic_key=key) for n, key in enumerate((SECRET, OTHER_SECRET)))
    revised = store.save("A new owner", topic_key=SECRET)
    assert (second.action, revised.action, revised.memory_id) == ("created", "revised", first.memory_id)


def test_masked_channel_is_found_by_its_original_and_stored_ids(store):
    stored_id = store.append(SECRET, "One").channel_id
    store.append(OTHER_SECRET, "Elsewhere")
    store.append(stored_id, "Two")
    for name in (SECRET, stored_id):
        assert [message.content for message in store.channels(name).messages] == ["One", "Two"]


def test_masked_project_is_found_by_its_original_name(store):
    store.save("Ours", project=SECRET)
    store.save("Theirs", project=OTHER_SECRET)
    assert get_contents(store.recall(mode="recent", project=SECRET)) == ["Ours"]


@pytest.fixture
def done_todo_id(store):
    memory_id = store.save("Renew the certificate", memory_type="todo", topic_key="chore").memory_id
    assert store.update(memory_id, done=True).done
    return memory_id


@pytest.mark.parametrize("content", ["Renew the certificate", "Rotate the backups"], ids=["repeated", "replaced"])
def test_saving_to_a_done_todo_reopens_it(store, done_todo_id, content):
    assert store.save(content, memory_type="todo", topic_key="chore").memory_id == done_todo_id
    assert get_contents(store.brief()) == [content]


def test_done_todo_retyped_as_a_decision_is_briefed(store, done_todo_id):
    assert not store.update(done_todo_id, memory_type="decision").done
    assert get_contents(store.brief()) == ["Renew the certificate"]


def test_importing_an_older_statement_leaves_a_todo_done(store, done_todo_id):
    line = {"content": "Renew the certificate", "topic_key": "chore", "timestamp": "2020-01-01T00:00:00Z"}
    assert store.import_lines([line]).known == 1
    assert store.get(done_todo_id).done


def test_imported_decision_is_never_done(store):
    store.import_lines([{"id": MEMORY_ID, "content": "Use PostgreSQL", "type": "decision", "done": True}])
    assert not store.get(MEMORY_ID).done


@pytest.mark.sqlite
def test_file_keeps_a_done_property_that_its_type_cannot_have(store, home):
    path = add_file(home, "default/_global/book.md", "---\ndone: true\n---\nRead Middlemarch\n")
    store.reindex()
    assert read_front_matter(path)["done"] is True
    assert not store.get(read_front_matter(path)["id"]).done


@pytest.mark.sqlite
def test_file_edit_completes_a_todo(store, home):
    memory_id = store.save("Renew the certificate", memory_type="todo").memory_id
    edit_file(find_memory_file(home, memory_id), "type: todo", "type: todo\ndone: true")
    store.reindex()
    assert store.get(memory_id).done


def test_clear_title_falls_back_to_the_first_line(store):
    memory_id = store.save("Deploys go out on Tuesdays", title="Releases").memory_id
    assert store.update(memory_id, clear_title=True).title == "Deploys go out on Tuesdays"


def record_lock_states(store, monkeypatch, owner, name):
    """Return a list that gets, for each call of `owner.name`, whether the write lock was held."""
    lock_states, original = [], getattr(owner, name)

    def is_locked():
        try:
            with store.backend.engine.database.write_transaction("default", 0, timeout=0):
                return False
        except LockBusy:
            return True

    def call_original(*args):
        lock_states.append(is_locked())
        return original(*args)

    monkeypatch.setattr(owner, name, call_original)
    return lock_states


def test_unprepared_text_is_embedded_after_the_lock_is_released(store, monkeypatch):
    store.save("It runs on Tuesdays", title="Release train", topic_key="release")
    lock_states = record_lock_states(store, monkeypatch, Encoder, "encode_all")
    store.save("It runs on Fridays", topic_key="release")  # Keeps the title, which was not prepared.
    assert lock_states == [False, False]
    assert store.reindex().reindexed == 0


def test_password_is_never_hashed_under_the_lock(store, monkeypatch):
    memory_id = store.save("One", password="open sesame").memory_id
    lock_states = record_lock_states(store, monkeypatch, encryption, "_derive_key")
    store.update(memory_id, append="Two", password="open sesame")
    assert lock_states == [False, False]


def test_concurrent_appends_to_a_protected_memory_are_all_kept(store):
    memory_id = store.save("One", password="open sesame").memory_id
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda text: store.update(memory_id, append=text, password="open sesame"), ["Two", "Three"]))
    assert sorted(store.get(memory_id, password="open sesame").content.split()) == ["One", "Three", "Two"]


def test_write_timeout_raises_lock_busy(store):
    with wellkept.open() as other, store.backend.create_context().write_transaction():
        other.backend.set_write_timeout(0.05)
        with pytest.raises(LockBusy):
            other.append("ops", "Hello", defer_embed=True)


@pytest.mark.parametrize("name", ["auth-token:rotation", "password:reset-flow", "api_key:2026-03", "secret:santa"])
def test_ordinary_identifier_with_a_label_is_not_masked(store, name):
    memory = store.get(store.save("Monthly", topic_key=name, channel_id=name, tags=[name], defer_embed=True).memory_id)
    store.append(name, "Hello", defer_embed=True)
    channel = store.channels(name)
    assert {memory.topic_key, memory.channel_id, *memory.tags, channel.channel_id, channel.channel_name} == {name}


@pytest.mark.parametrize("template", ["db-password:{}", "password={}", "redis://ana:{}@db"])
def test_labelled_secret_in_an_identifier_or_extra_is_masked(store, template):
    password = "xy7kq9zp"
    name = template.format(password)
    store.save("Monthly", topic_key=name, channel_id=name, tags=[name], extra={"password": password}, defer_embed=True)
    store.append(name, "Hello", sender=name, ref=name, defer_embed=True)
    assert password not in json.dumps(list(store.export()))


def test_invalid_update_with_the_right_password_is_no_failed_attempt(store, monkeypatch):
    monkeypatch.setattr(password_attempts, "MAX_PASSWORD_ATTEMPTS", 1)
    memory_id = store.save("x" * 49_999, password="open sesame").memory_id
    ctx = store.backend.create_context()
    update = partial(UPDATE.run, replace(ctx, caller=replace(ctx.caller, is_remote=True)))
    for password, error_type in [("open sesame", InvalidInput), ("wrong", Forbidden), ("open sesame", RateLimited)]:
        with pytest.raises(error_type):
            update({"memory_id": memory_id, "append": "too long", "password": password})
