import re

import pytest

from tests.support import sample_exports
from tests.support.clients import create_repository, get_contents
from tests.support.sample_exports import list_memories, write_file, write_log

pytestmark = pytest.mark.slow

MEMORY_FILE = "---\nname: Role\ndescription: Asked on Monday: who I am\ntype: user\n---\nI am a baker."


def import_note(store, path, text="Text"):
    assert store.import_files(write_file(path, text), defer_embed=True).problems == ()
    [memory] = list_memories(store)
    return memory


def test_properties_are_searched_and_shown(store, tmp_path):
    front_matter = "director: Varda\naliases: [Cleo, C57]\npriority: 1\nvisibility: public\ncssclasses: wide\nempty:"
    memory = import_note(store, tmp_path / "Film.md", f"---\n{front_matter}\n---\nSeen twice.")
    expected = "Seen twice.\n\ndirector: Varda\naliases: Cleo, C57\npriority: 1\nvisibility: public"
    assert get_contents(store.recall('"Varda"')) == [expected]
    assert (memory["extra"]["director"], memory.get("visibility")) == ("Varda", None)


def test_secret_in_a_list_property_is_masked(store, tmp_path):
    memory = import_note(store, tmp_path / "a.md", "---\npassword:\n  - Xy7!kq9zz\n  - Qr4$mm1pp\n---\nText")
    assert not re.search("Xy7|Qr4", str(memory))


def test_properties_too_large_for_extra_stay_in_the_content(store, tmp_path):
    memory = import_note(store, tmp_path / "a.md", f"---\ntitle: Long\nabstract: {'word ' * 4000}end\n---\nText")
    assert (memory["title"], memory["content"][-8:]) == ("Long", "word end")


def test_invalid_yaml_keeps_the_readable_properties(store, tmp_path):
    memory = import_note(store, tmp_path / "a.md", "---\ncreated: {{date}}\ntags: [a]\ntype: litnote\n---\nText")
    assert (memory["tags"], memory["content"]) == (["a"], "Text\n\ncreated: {{date}}\ntype: litnote")


@pytest.mark.parametrize("expires", ["2025-06-30", "2999-06-30T00:00:00Z"])
def test_expires_property_erases_nothing(store, tmp_path, expires):
    text = f"---\nid: 0f8fad5bd9cb469fa16570867728950e\nexpires: {expires}\n---\nPassport"
    memory = import_note(store, tmp_path / "a.md", text)
    assert (memory["content"], memory.get("expires_at")) == (f"Passport\n\nexpires: {expires}", None)


@pytest.mark.parametrize(
    "name",
    [
        "Daily/2024-03-05.md",
        "journals/2024_03_05.org",
        "2024.03.05 Standup.txt",
        "Standup 20240305.md",
        "202403051230 Idea.md",
        "2024/03/05.md",
        "Mar 5th, 2024.md",
    ],
)
def test_note_is_dated_by_its_name(store, tmp_path, name):
    assert import_note(store, tmp_path / name)["timestamp"] == "2024-03-05T00:00:00Z"


@pytest.mark.parametrize("name", ["2024-13-45.md", "invoice 1202403051.md", "01-02-2024.md"])
def test_name_without_a_clear_date_is_dated_by_the_file(store, tmp_path, name):
    assert not import_note(store, tmp_path / name)["timestamp"].startswith("2024")


def test_created_property_wins_over_the_name(store, tmp_path):
    memory = import_note(store, tmp_path / "2024-03-05.md", "---\ncreated: 2023-01-01\n---\nText")
    assert memory["timestamp"] == "2023-01-01T00:00:00Z"


def test_org_keywords_are_read(store, tmp_path):
    memory = import_note(store, tmp_path / "a.org", "#+TITLE: Beds\n#+date: <2024-03-05 Tue>\n#+filetags: :a:b:\n* Dig")
    assert (memory["title"], memory["timestamp"][:10], memory["tags"]) == ("Beds", "2024-03-05", ["a", "b"])


@pytest.mark.parametrize("text", ["---\nkey: not front matter", "[1] A footnote", "{braces} and prose"])
def test_text_file_is_kept_verbatim(store, tmp_path, text):
    assert import_note(store, tmp_path / "notes.txt", text)["content"] == text


@pytest.mark.parametrize(
    ("front_matter", "expected"),
    [
        ("name: Role\ntype: user", "identity"),
        ("name: Tests\nmetadata:\n  type: feedback", "feedback"),
        ("type: user", "note"),
    ],
)
def test_claude_code_memory_types(store, tmp_path, front_matter, expected):
    assert import_note(store, tmp_path / "a.md", f"---\n{front_matter}\n---\nText")["type"] == expected


def test_note_in_a_repository_goes_to_its_project(store, tmp_path):
    assert import_note(store, create_repository(tmp_path / "shop") / "docs" / "CLAUDE.md")["project"] == "shop"


def test_global_memory_file_in_a_repository_stays_global(store, tmp_path):
    memory_id = store.save("Use tabs", defer_embed=True).memory_id
    store.export_markdown(create_repository(tmp_path / "shop") / "memories")
    [path] = (tmp_path / "shop" / "memories").rglob("*.md")
    text = path.read_text(encoding="utf-8").replace(memory_id, "0f8fad5bd9cb469fa16570867728950e")
    store.import_files(write_file(path, text), defer_embed=True)
    assert [line.get("project") for line in list_memories(store)] == [None, None]


def test_claude_code_memory_goes_to_the_directory_of_its_logs(store, tmp_path):
    write_log(tmp_path / "x" / "1.jsonl", sample_exports.build_claude_code_log(cwd=tmp_path / "bakery"))
    assert import_note(store, tmp_path / "x" / "memory" / "role.md", MEMORY_FILE)["project"] == "bakery"


def test_claude_code_memory_without_logs_goes_to_its_decoded_directory(store, tmp_path):
    encoded = re.sub(r"[^A-Za-z0-9]", "-", str(create_repository(tmp_path / "my.shop")))
    memory = import_note(store, tmp_path / "projects" / encoded / "memory" / "role.md", MEMORY_FILE)
    assert memory["project"] == "my.shop"


def test_claude_code_memory_of_a_deleted_directory_is_not_global(store, tmp_path):
    memory = import_note(store, tmp_path / "projects" / "-missing-shop" / "memory" / "role.md", MEMORY_FILE)
    assert memory["project"] == "-missing-shop"
