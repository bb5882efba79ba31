import os
import shutil
import time

import pytest

import wellkept
from tests.support.clients import get_contents, run_cli_json
from tests.support.sample_exports import create_zip

pytestmark = pytest.mark.slow

NOTES = {
    "Garden plan.md": "---\ncreated: 2026-03-01\ntags: ['#Garden', beds]\ntype: Decision\nproject: Spring\n---\n"
    "Plant [[Tomatoes|them]] by the [[Shed#Door]], not [[Nowhere]] or `[[Empty]]`.\n- part_of [[The house]]",
    "plants/Tomatoes.md": "\ufeffThey need sun.\r\nSee [the shed](../Shed.md).\r\n",
    "Shed.md": "---\naliases: [Hut]\ndate: 01/02/2026\n---\nIt leaks.",
    "home.md": "---\ntitle: The house\n---\n",
    "Empty.md": "",
    ".obsidian/Plugin.md": "Settings",
    ".trash/Old.md": "Thrown away",
}
SHED_CONTENT = "It leaks.\n\naliases: Hut\ndate: 01/02/2026"


def write_note(path, text, mtime_offset=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    os.utime(path, (time.time() + mtime_offset,) * 2)


@pytest.fixture
def vault(tmp_path):
    for name, text in NOTES.items():
        write_note(tmp_path / "vault" / name, text)
    return tmp_path / "vault"


def get_notes_by_title(store):
    return {line["title"]: line for line in store.export() if "title" in line}


def get_explicit_links(store):
    titles = {line["id"]: title for title, line in get_notes_by_title(store).items()}
    return {
        (*(title, titles[link["target_id"]])[:: -1 if link.get("incoming") else 1], link.get("relation_type"))
        for title, line in get_notes_by_title(store).items()
        for link in line.get("links", ())
        if not link.get("automatic")
    }


@pytest.mark.parametrize("zipped", [False, True])
def test_vault_becomes_linked_memories(store, vault, zipped):
    report = store.import_files(create_zip(vault) if zipped else vault)
    notes = get_notes_by_title(store)
    assert (report.failed, notes.keys()) == (0, {"Garden plan", "Tomatoes", "Shed", "The house", "Empty"})
    plan = notes["Garden plan"]
    assert (plan["timestamp"], plan["type"], plan["tags"]) == ("2026-03-01T00:00:00Z", "decision", ["garden", "beds"])
    assert (plan.get("project"), plan["extra"]) == (None, {"project": "Spring"})
    assert notes["Shed"]["extra"]["date"] == "01/02/2026"
    assert notes["Tomatoes"]["content"] == "They need sun.\nSee [the shed](../Shed.md)."
    assert notes["Empty"]["content"] == "Empty"
    assert get_explicit_links(store) == {
        ("Garden plan", "Tomatoes", None),
        ("Garden plan", "Shed", None),
        ("Garden plan", "The house", "part_of"),
        ("Tomatoes", "Shed", None),
    }


def test_edited_note_revises_its_memory_even_back_to_an_old_text(store, vault):
    store.import_files(vault)
    shed = get_notes_by_title(store)["Shed"]["id"]
    for version, text in enumerate(["It is repaired.", NOTES["Shed.md"]], start=2):
        write_note(vault / "Shed.md", text, mtime_offset=version)
        report = store.import_files(vault)
        assert (report.added, report.revised, report.known, store.get(shed).version) == (0, 1, 4, version)
    assert (store.get(shed).content, store.get(shed, version=2).content) == (SHED_CONTENT, "It is repaired.")


def test_unchanged_notes_do_not_revert_local_changes(store, vault):
    store.import_files(vault)
    ids = {title: line["id"] for title, line in get_notes_by_title(store).items()}
    store.update(ids["Shed"], content="Torn down.")
    store.update(ids["Garden plan"], associations=[{"target_id": ids["Shed"], "weight": 0}])
    store.delete(ids["Tomatoes"])
    store.delete(ids["Empty"], purge=True)
    before = get_notes_by_title(store)
    write_note(vault / "Shed.md", NOTES["Shed.md"], mtime_offset=60)
    write_note(vault / "plants" / "Tomatoes.md", "They need water.", mtime_offset=60)
    write_note(vault / "Empty.md", "Filled.", mtime_offset=60)
    report = store.import_files(vault)
    assert (report.added, report.revised) == (0, 0)
    assert [line | {"receipts": None} for line in get_notes_by_title(store).values()] == [
        line | {"receipts": None} for line in before.values()
    ]


def test_moved_vault_is_known_and_another_with_the_same_names_is_not(store, vault, tmp_path):
    store.import_files(vault)
    moved = shutil.move(vault, tmp_path / "moved")
    assert store.import_files(moved, moved / "plants").added == 0
    write_note(moved / "Shed.md", "It is repaired.", mtime_offset=1)
    write_note(tmp_path / "other" / "Shed.md", "Another shed.", mtime_offset=2)
    report = store.import_files(moved, tmp_path / "other")
    assert (report.added, report.revised) == (1, 1)


def test_origins_survive_an_export(store, vault, tmp_path):
    store.import_files(vault)
    write_note(vault / "Shed.md", "It is repaired.", mtime_offset=1)
    with wellkept.open(tmp_path / "restored") as restored:
        restored.import_lines(list(store.export()))
        report = restored.import_files(vault)
    assert (report.added, report.revised) == (0, 1)


def test_copy_of_a_note_with_an_id_does_not_replace_it(store, tmp_path):
    front = "---\nid: 0f8fad5bd9cb469fa16570867728950e\ntitle: {}\nproject: shop\n---\n{}"
    write_note(tmp_path / "memo" / "a.md", front.format("A", "First"))
    store.import_files(tmp_path / "memo")
    write_note(tmp_path / "memo" / "a 1.md", front.format("B", "Second"), mtime_offset=5)
    assert store.import_files(tmp_path / "memo").added == 1
    assert (store.get("0f8fad5b").content, store.get("0f8fad5b").project) == ("First", "shop")


def test_note_over_the_memory_limit_is_kept_whole_and_found_by_its_last_line(store, tmp_path):
    text = "A day of weeding and watering.\n\n" * 2_000 + "The gate code is ZX-4471."
    write_note(tmp_path / "Diary.md", text)
    assert store.import_files(tmp_path / "Diary.md", defer_embed=True).failed == 0
    assert "ZX-4471" in get_contents(store.recall("ZX-4471"))[0]
    assert get_notes_by_title(store)["Diary"]["content"] == text


def test_note_with_broken_front_matter_is_reported_and_kept(store, tmp_path):
    write_note(tmp_path / "Odd.md", "---\ntitle: a\nStill useful")
    report = store.import_files(tmp_path / "Odd.md")
    assert "front matter never ends" in report.problems[0].message
    assert get_notes_by_title(store)["Odd"]["content"].endswith("Still useful")


def test_markdown_export_is_known_to_its_store_and_imported_by_another(store, tmp_path):
    old = store.save("Use tabs", project="shop", expires_in=3600).memory_id
    new = store.save("Use spaces", project="shop", associations=[{"target_id": old, "relation_type": "updates"}])
    assert run_cli_json("export", "--markdown", tmp_path / "out")["files"] == 2
    again = store.import_files(tmp_path / "out")
    assert (again.added, again.revised, again.failed) == (0, 0, 0)
    with wellkept.open(tmp_path / "other") as other:
        assert other.import_files(tmp_path / "out").added == 2
        notes = get_notes_by_title(other)
        assert get_explicit_links(other) == {("Use spaces", "Use tabs", "updates")}
    assert (notes["Use spaces"]["id"], notes["Use spaces"]["project"]) == (new.memory_id, "shop")
    assert ("expires_at" in notes["Use tabs"], list(notes["Use tabs"]["extra"])) == (False, ["expires"])


def test_prefixed_properties_take_precedence_and_the_users_own_are_kept(store, tmp_path):
    memory_id = "0f8fad5b-d9cb-469f-a165-70867728950e"
    front_matter = f"id: 2024\ntype: litnote\nwellkept_id: {memory_id}\nwellkept_type: decision"
    write_note(tmp_path / "Tabs.md", f"---\n{front_matter}\n---\nUse tabs")
    store.import_files(tmp_path / "Tabs.md")
    note = get_notes_by_title(store)["Tabs"]
    assert (note["id"], note["type"], note["extra"]["type"]) == (memory_id, "decision", "litnote")
