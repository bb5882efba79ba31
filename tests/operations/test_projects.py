"""Listing, renaming and merging projects."""

import pytest

import wellkept
from tests.support.clients import create_repository, get_contents
from tests.support.memory_files import delete_database, list_memory_files
from wellkept import Conflict, InvalidInput, NotFound
from wellkept.domain.projects import detect_directory_project


def get_counts(store):
    return {project.name: (project.memories, project.messages) for project in store.list_projects().projects}


def capture_message(store, directory, text):
    store.import_lines([{"channel": text, "content": text, **detect_directory_project(directory).to_line_fields()}])


def test_a_rename_moves_memories_and_channels(store):
    memory_id = store.save("Deploys go out on Tuesdays.", tags=["project:shop", "ops"]).memory_id
    deleted_id = store.save("The kiln fires at dawn.", project="shop").memory_id
    store.delete(deleted_id)
    store.append("dev", "The build is green.", project="shop")
    store.rename_project("Shop", "Store")
    store.restore(deleted_id)
    store.append("dev", "The release is out.")
    assert get_counts(store) == {"store": (2, 2)}
    assert list(store.get(memory_id).tags) == ["project:store", "ops"]
    assert get_contents(store.recall("green build", project="store"))[0] == "The build is green."


@pytest.mark.sqlite
def test_a_renamed_repository_keeps_its_name_when_the_database_is_rebuilt(home, tmp_path):
    create_repository(tmp_path / "shop", "https://example.com/ana/shop.git")
    with wellkept.open(directory=tmp_path / "shop") as store:
        store.save("Deploys go out on Tuesdays.")
        store.rename_project("shop", "store")
    assert [path.parent.name for path in list_memory_files(home)] == ["store"]
    delete_database(home)
    with wellkept.open(directory=tmp_path / "shop") as store:
        store.reindex()
        store.save("The kiln fires at dawn.")
        assert get_counts(store) == {"store": (2, 0)}


@pytest.mark.sqlite
@pytest.mark.parametrize("target_kind", ["origin", "path", "directory"])
@pytest.mark.parametrize("source_kind", ["origin", "path", "directory"])
def test_both_directories_write_to_the_merged_project(store, tmp_path, source_kind, target_kind):
    for name, kind in (("source", source_kind), ("target", target_kind)):
        if kind == "directory":
            (tmp_path / name).mkdir()
        else:
            create_repository(tmp_path / name, f"https://example.com/ana/{name}.git" if kind == "origin" else None)
        capture_message(store, tmp_path / name, f"Before in {name}")
    store.merge_projects("source", "target")
    for name in ("source", "target"):
        capture_message(store, tmp_path / name, f"After in {name}")
    assert get_counts(store) == {"target": (0, 4)}
    with wellkept.open(directory=tmp_path / "source") as source_store:
        assert "Before in target" in get_contents(source_store.recall('"Before in target"'))


def test_in_a_merge_the_later_memory_keeps_a_shared_topic_key(store):
    earlier = store.save("The port is 80.", topic_key="port", project="shop").memory_id
    later = store.save("The port is 443.", topic_key="port", project="blog").memory_id
    store.merge_projects("blog", "shop")
    assert store.get(earlier).updated_by.id == later
    assert store.save("The port is 8443.", topic_key="port", project="shop").memory_id == later


@pytest.mark.sqlite
def test_invalid_names_change_nothing(store):
    for project in ("shop", "blog"):
        store.save("Deploys go out on Tuesdays.", project=project)
    cases = [
        (store.rename_project, "shop", "blog", Conflict),
        (store.rename_project, "shop", "*", InvalidInput),
        (store.rename_project, "shpo", "store", NotFound),
        (store.merge_projects, "shop", "blgo", NotFound),
        (store.merge_projects, "shop", "SHOP", InvalidInput),
    ]
    for method, source, target, error in cases:
        with pytest.raises(error):
            method(source, target)
    assert get_counts(store) == {"shop": (1, 0), "blog": (1, 0)}
