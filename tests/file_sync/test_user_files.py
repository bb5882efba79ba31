"""A user's file keeps its secrets, foreign properties and comments, and no property destroys or publishes text."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import wellkept
from tests.support.memory_files import (
    add_file,
    delete_database,
    edit_file,
    find_memory_file,
    find_paths_with_text,
    import_note,
    list_contents,
    list_memory_files,
    read_front_matter,
    read_text,
)
from wellkept.domain.records import RELATIONS
from wellkept.file_sync.masked_text import restore_secrets
from wellkept.text.secrets import Masker

pytestmark = pytest.mark.sqlite

KEY = "ghp_" + "a1" * 18
BODY = (
    f"Deploy notes\nUse {KEY} for CI.\n<private>Ana is leaving\nin May</private>\nDB_PASSWORD=Xy7kq9zzTop\nThe end.\n"
)
SECRET_NOTE = f"""---
title: Token {KEY}
tags: [Ops, {KEY}]
token: {KEY}
topic_key: deploy
extra: {{password: Xy7kq9zzTop}}
related_to: "[[{KEY}]]"
---
{BODY}"""


def corroborate_note(store, memory_id, _path):
    assert store.save(BODY, topic_key="deploy", extra={"team": "ops"}).action == "corroborated"


def edit_while_store_changes(store, memory_id, path):
    edit_file(path, "topic_key: deploy", "topic_key: release")
    store.update(memory_id, importance=0.9)


REWRITES = {
    "reindex": lambda store, id_, path: store.reindex(force=True),
    "tag": lambda store, id_, path: store.update(id_, tags=[*store.get(id_).tags, "new"]),
    "link": lambda store, id_, path: store.update(id_, associations=[{"target_id": store.save("Other").memory_id}]),
    "corroboration": corroborate_note,
    "rename": lambda store, id_, path: path.rename(path.with_name("renamed.md")),
    "type": lambda store, id_, path: store.update(id_, memory_type="decision"),
    "title": lambda store, id_, path: store.update(id_, title=store.get(id_).title + " for CI"),
    "project": lambda store, id_, path: store.update(id_, project="shop"),
    "append": lambda store, id_, path: store.update(id_, append="One more line."),
    "content": lambda store, id_, path: store.update(id_, content="New start\n" + store.get(id_).content),
    "restore": lambda store, id_, path: (store.delete(id_), store.restore(id_)),
    "concurrent edit": edit_while_store_changes,
}


@pytest.mark.parametrize("rewrite", REWRITES)
def test_rewrite_keeps_secrets_in_the_file_and_out_of_the_store(store, home, rewrite):
    path, memory_id = import_note(store, home, SECRET_NOTE)
    REWRITES[rewrite](store, memory_id, path)
    assert store.reindex().errors == ()
    path = find_memory_file(home, memory_id)
    assert BODY in read_text(path)
    assert (read_text(path).count(KEY), read_text(path).count("Xy7kq9zzTop")) == (5, 2)
    for secret in (KEY, "xy7kq9zztop", "ana is leaving"):
        assert find_paths_with_text(home, secret) == [path]


def test_masking_is_reported(store, home):
    add_file(home, "default/_global/note.md", BODY)
    (note,) = store.reindex().notes
    assert "note.md: Masked" in note and "keeps its original text" in note


def test_marker_removed_in_the_store_removes_only_its_secret(store, home):
    path, memory_id = import_note(store, home, BODY)
    lines = store.get(memory_id).content.replace("for CI", "for the build").splitlines()
    store.update(memory_id, content="\n".join(line for line in lines if "DB_PASSWORD" not in line))
    assert read_text(path).endswith(BODY.replace("for CI", "for the build").replace("DB_PASSWORD=Xy7kq9zzTop\n", ""))


def test_text_that_loses_a_conflict_keeps_its_secret(store, home):
    path, memory_id = import_note(store, home, "Deploy notes\n")
    edit_file(path, "---\nDeploy notes", f"---\nUse {KEY}")
    store.update(memory_id, content="The agent's text")
    assert find_paths_with_text(home, KEY) == [find_memory_file(home, store.get(memory_id).contradicts[0])]


@given(st.lists(st.sampled_from([*BODY.splitlines(), KEY, "", "text"]), max_size=8), st.randoms(use_true_random=False))
def test_restored_text_masks_to_the_edited_text(lines, rng):
    original = "\n".join(lines)
    words = [word for word in Masker().text(original).replace("=", "= ").split(" ") if rng.random() < 0.9]
    edited = Masker().text(" ".join(words).replace("= ", "="))
    assert Masker().text(restore_secrets(original, edited)) == edited


def test_unclosed_private_tag_leaves_file_and_memory_whole(store, home):
    text = "A log\nkernel: user <private> logged in\n" + "More lines follow.\n" * 50
    path, memory_id = import_note(store, home, text)
    store.update(memory_id, tags=["log"])
    assert read_text(path).endswith(text) and store.get(memory_id).content == text.strip()


@pytest.mark.parametrize(
    "entry",
    [
        "expires: 2025-06-30",
        'id: "7c9e6679-7425-40de-944b-e07fc1f90ae7"\nversion: 1\nexpires: "2025-06-30T09:30:00.123456Z"',
        "Expires: 2025-06-30\nwellkept_expires: 2025-06-30",
        "expires_at: 2025-06-30\nexpires_in: 1",
        "visibility: public\nshare_token: 0123456789abcdef0123456789abcdef",
        "burn_after_read: true\nseal: password\ndeleted_at: 2025-06-30\nkind: message",
    ],
)
def test_property_never_erases_seals_or_publishes(store, home, clock, entry):
    path, memory_id = import_note(store, home, f"---\n{entry}\n---\nMy passport\n")
    clock.advance(days=4000)
    store.update(memory_id, tags=["travel"])
    store.reindex()
    memory = store.get(memory_id)
    assert (memory.expires_at, memory.visibility, list_contents(store)) == (None, "private", ["My passport"])
    assert entry.splitlines()[-1] in read_text(path)


def test_expires_added_to_a_saved_memory_erases_nothing(store, home):
    memory_id = store.save("My passport").memory_id
    edit_file(find_memory_file(home, memory_id), "type: fact", "type: fact\nexpires: 2025-06-30")
    store.reindex()
    store.update(memory_id, tags=["travel"])
    store.reindex()
    assert list_contents(store) == ["My passport"]
    assert "expires: 2025-06-30" in read_text(find_memory_file(home, memory_id))


@pytest.mark.parametrize(
    ("replacement", "expected_count"), [("expires: 2020-01-01", 0), ("expires: 2999-01-01", 1), ("", 1)]
)
def test_file_can_postpone_or_cancel_an_expiry_but_not_advance_it(store, home, clock, replacement, expected_count):
    path = find_memory_file(home, store.save("For an hour", expires_in=3600).memory_id)
    edit_file(path, f'expires: "{read_front_matter(path)["expires"]}"', replacement)
    store.reindex()
    store.reindex()
    assert list_contents(store) == ["For an hour"]
    clock.advance(hours=2)
    store.reindex()
    assert len(list_contents(store)) == len(list_memory_files(home)) == expected_count


def test_edit_of_a_shared_memory_is_reported(store, home):
    edit_file(find_memory_file(home, store.save("A recipe", visibility="public").memory_id), "---\nA", "---\nThe")
    assert "is public" in store.reindex().notes[0]


@pytest.mark.parametrize(
    "entry",
    [
        "type: litnote",
        "type: [book, paper]",
        "id: 202403051200",
        "importance: high",
        "created: {{date}}",
        "created: 20240305",
        "updated: last week",
        "version: 2.1.0",
        "version: 7",
        "support: 5",
        "done: 2024-03-05",
        "author: Tolstoy",
        'author:\n  - "[[Ana]]"',
        'project: "[[Big plan]]"',
        "repository: https://example.com/ana/api",
        "extra: some words",
        "tags: {a: b}",
        "updates: {weekly: true}",
        "title: [Draft] Plan",
        "description: Asked on Monday: write the test first",
        "# A comment\naliases: [a,   b]  # Another",
        "a: &day Monday\nb: *day",
        "<%* template() %>\nrating: 5",
    ],
)
def test_foreign_property_is_kept_through_updates_and_a_rebuild(home, entry):
    with wellkept.open() as store:
        path, memory_id = import_note(store, home, f"---\n{entry}\n---\nWar and Peace\n")
        memory = store.get(memory_id)
        assert (memory.memory_type, memory.version, memory.project) == ("note", 1, None)
        assert memory.created_at.year > 2024
        link = {"target_id": store.save("Other").memory_id, "relation_type": "updates"}
        store.update(memory_id, memory_type="todo", done=True, tags=["a"], extra={"k": 1}, associations=[link])
        expected = sorted(store.export(), key=lambda line: line["id"])
    assert f"\n{entry}\n" in read_text(path)
    delete_database(home)
    with wellkept.open() as store:
        assert store.reindex().errors == ()
        fields = ("id", "type", "done", "tags", "extra", "version", "support", "project", "content", "title", "links")
        for line, expected_line in zip(sorted(store.export(), key=lambda line: line["id"]), expected, strict=True):
            for exported_link in (*line.get("links", ()), *expected_line.get("links", ())):
                exported_link.pop("changed_at", None)  # Files do not record when a link was made.
            assert [line.get(name) for name in fields] == [expected_line.get(name) for name in fields]
    assert f"\n{entry}\n" in read_text(path)


def test_project_property_that_differs_from_the_directory_is_kept(store, home):
    path, memory_id = import_note(store, home, "---\nproject: Apollo\n---\nA plan\n", "default/shop/note.md")
    assert (store.get(memory_id).project, read_front_matter(path)["project"]) == ("shop", "Apollo")


def test_foreign_value_typed_into_a_saved_memory_is_reported_and_not_used(store, home):
    memory_id = store.save("Port 8080", tags=["net"]).memory_id
    edit_file(find_memory_file(home, memory_id), "type: fact", "type: fcat")
    result = store.reindex()
    assert "Invalid 'type'" in result.notes[0] and store.get(memory_id).memory_type == "fact"


def test_front_matter_line_without_a_name_is_reported(store, home):
    add_file(home, "default/_global/note.md", "---\ntype: fact\ntitle:Plan\n---\nA note\n")
    assert "not `name: value`" in store.reindex().notes[0]


def test_foreign_type_can_be_replaced_by_a_known_one(store, home):
    path, memory_id = import_note(store, home, "---\ntype: litnote\n---\nA note\n")
    edit_file(path, "litnote", "decision")
    store.reindex()
    assert store.get(memory_id).memory_type == "decision"


def test_indented_front_matter_keeps_its_values(store, home):
    path, _ = import_note(store, home, "---\n  rating: 5\n  tags: [a]\n---\nA note\n")
    assert (read_front_matter(path)["rating"], read_front_matter(path)["tags"]) == (5, ["a"])


def test_crlf_line_endings_are_kept(store, home):
    path, memory_id = import_note(store, home, "One\r\nTwo\r\n")
    store.update(memory_id, append="Three")
    assert path.read_bytes().count(b"\n") == path.read_bytes().count(b"\r\n")


@pytest.mark.parametrize("relation", RELATIONS)
def test_link_of_any_relation_survives_a_rebuild(home, relation):
    with wellkept.open() as store:
        target_id = store.save("Apples are red").memory_id
        link = {"target_id": target_id, "relation_type": relation}
        source_id = store.save("Trains run late", associations=[link]).memory_id
    delete_database(home)
    with wellkept.open() as store:
        store.reindex()
        links = [(line["id"], link) for line in store.export() for link in line.get("links", ())]
    assert [
        (
            *((link["target_id"], line_id) if link.get("incoming") else (line_id, link["target_id"])),
            link.get("relation_type", "related_to"),
        )
        for line_id, link in links
    ] == [(source_id, target_id, relation)]
