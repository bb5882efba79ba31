import pytest

from tests.support import sample_exports
from tests.support.clients import create_repository, get_contents, write_jsonl
from tests.support.sample_exports import create_zip, list_contents, list_memories, write_file, write_json


@pytest.fixture
def vault(store, tmp_path):
    write_file(tmp_path / "vault" / "Gate.md", "The gate code is 1111.")
    write_file(tmp_path / "vault" / "plants" / "Beans.md", "Beans climb the [[Gate]].")
    store.import_files(tmp_path / "vault", defer_embed=True)
    return tmp_path / "vault"


def import_again(store, *paths, **options):
    report = store.import_files(*paths, defer_embed=True, **options)
    assert report.problems == ()
    return report


def get_memory_id(store, title):
    return next(line["id"] for line in store.export() if line.get("title") == title)


def count_links(store):
    return sum(len(line.get("links", ())) for line in store.export())


def test_renamed_and_corrected_note_hides_the_old_text(store, vault):
    old_id = get_memory_id(store, "Gate")
    (vault / "Gate.md").unlink()
    write_file(vault / "Entrance.md", "The gate code is 2222.")
    report = import_again(store, vault)
    assert list_contents(store) == ["Beans climb the [[Gate]].", "The gate code is 2222."]
    assert (report.added, report.removed) == (1, 1)
    assert f"wellkept restore {old_id}" in report.markdown()


def test_note_removed_from_a_subdirectory_is_hidden_by_importing_that(store, vault):
    (vault / "plants" / "Beans.md").rename(vault / "plants" / "Peas.md")
    (vault / "Gate.md").unlink()
    import_again(store, vault / "plants")
    assert {line["title"] for line in list_memories(store)} == {"Gate", "Peas"}


def test_note_removed_from_a_zip_is_hidden(store, tmp_path):
    paths = [write_file(tmp_path / "notes" / f"{name}.md", name) for name in "ab"]
    import_again(store, create_zip(tmp_path / "notes"))
    paths[0].unlink()
    import_again(store, create_zip(tmp_path / "notes"))
    assert list_contents(store) == ["b"]


def test_other_directory_hides_nothing(store, vault, tmp_path):
    (vault / "Gate.md").unlink()
    assert import_again(store, write_file(tmp_path / "other" / "a.md", "A").parent).removed == 0


def test_note_that_is_now_skipped_is_not_hidden(store, vault):
    write_file(vault / ".gitignore", "Gate.md")
    assert import_again(store, vault).removed == 0


def test_note_with_an_id_is_not_hidden_by_a_rename(store, vault):
    path = write_file(vault / "a.md", "---\nid: 0f8fad5bd9cb469fa16570867728950e\ntitle: A\n---\nText")
    import_again(store, vault)
    path.rename(vault / "b.md")
    assert (import_again(store, vault).removed, len(list_memories(store))) == (0, 3)


def test_removed_note_that_was_edited_here_is_kept_and_reported(store, vault):
    store.update(get_memory_id(store, "Gate"), append="Oil the hinge.")
    (vault / "Gate.md").unlink()
    report = import_again(store, vault)
    assert (report.removed, "Kept 'Gate.md'" in report.warnings[0]) == (0, True)


def test_note_that_returns_is_restored_with_its_new_text(store, vault):
    memory_id = get_memory_id(store, "Gate")
    for text in ("The gate code is 3333.", "The gate code is 4444."):
        (vault / "Gate.md").unlink()
        assert import_again(store, vault).removed == 1
        write_file(vault / "Gate.md", text)
        assert (import_again(store, vault).restored, store.get(memory_id).content) == (1, text)


def test_memory_that_the_user_restores_is_not_hidden_again(store, vault):
    (vault / "Gate.md").unlink()
    import_again(store, vault)
    store.restore(get_memory_id(store, "Gate"))
    assert import_again(store, vault).removed == 0


def test_removed_wikilink_is_unlinked_until_it_returns(store, vault):
    for text, expected_count in (("Beans climb.", 0), ("Beans climb the old [[Gate]].", 1)):
        write_file(vault / "plants" / "Beans.md", text)
        import_again(store, vault)
        assert count_links(store) == expected_count


def test_importing_one_note_keeps_its_links(store, vault):
    import_again(store, vault / "plants" / "Beans.md")
    assert count_links(store) == 1


def test_link_made_here_is_kept(store, vault):
    store.update(get_memory_id(store, "Gate"), associations=[{"target_id": get_memory_id(store, "Beans")}])
    import_again(store, vault)
    assert count_links(store) == 2


def test_entity_removed_from_a_graph_is_hidden(store, tmp_path):
    import_again(store, write_jsonl(tmp_path / "memory.json", sample_exports.GRAPH[1:3]))
    assert import_again(store, write_jsonl(tmp_path / "memory.json", sample_exports.GRAPH[1:2])).removed == 1
    assert [line["title"] for line in list_memories(store)] == ["Ana"]


def test_entity_on_a_corrupted_line_is_not_hidden(store, tmp_path):
    path = write_jsonl(tmp_path / "memory.json", sample_exports.GRAPH[1:3])
    import_again(store, path)
    path.write_bytes(path.read_bytes()[:-20])
    assert store.import_files(path, defer_embed=True).removed == 0


@pytest.mark.parametrize("first_project", [None, "blog"])
def test_project_option_moves_what_was_imported(store, tmp_path, first_project):
    paths = [
        write_file(tmp_path / "Note.md", "ZX-1 in a note"),
        write_json(tmp_path / "chat.json", sample_exports.DISCORD),
        write_jsonl(tmp_path / "native.jsonl", [{"content": "ZX-1 with a ref", "ref": "r"}]),
    ]
    import_again(store, *paths, project=first_project)
    report = import_again(store, *paths, project="Shop")
    assert (report.added, report.moved, report.known) == (0, 6, 0)
    assert [line["project"] for line in store.export()] == ["shop"] * 6
    assert store.channels().available_channels[0].project == "shop"
    assert get_contents(store.recall('"Job done"', tags=["project:shop"])) == ["Job done"]
    assert import_again(store, *paths, project="shop").known == 6


def test_plain_memory_moves_only_from_the_global_tier(store, tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", [{"content": "Use pytest"}])
    for project in (None, "shop", "blog"):
        import_again(store, path, project=project)
    assert [line["project"] for line in list_memories(store)] == ["shop", "blog"]


def test_project_option_does_not_move_a_channel_that_only_shares_an_id(store, tmp_path):
    store.append("dev", "Hello", project="blog")
    path = write_jsonl(tmp_path / "a.jsonl", [{"channel": "dev", "content": "Bye"}])
    assert import_again(store, path, project="shop").moved == 0


def test_memory_is_not_moved_onto_a_taken_topic(store, tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", [{"content": "Limit is 5", "topic_key": "limit"}])
    import_again(store, path)
    store.save("Limit is 9", topic_key="limit", project="shop", defer_embed=True)
    assert "was not moved" in import_again(store, path, project="shop").warnings[0]
    assert list_contents(store) == ["Limit is 5", "Limit is 9"]


def test_import_without_the_option_does_not_undo_a_move(store, tmp_path):
    path = write_file(create_repository(tmp_path / "shop") / "CLAUDE.md", "Use tabs")
    import_again(store, path, project="blog")
    import_again(store, path)
    assert [line["project"] for line in list_memories(store)] == ["blog"]
