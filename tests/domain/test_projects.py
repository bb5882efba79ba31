import os
import shutil
import sqlite3
from contextlib import closing

import pytest

import wellkept
from tests.support.clients import create_repository, get_contents, run_git
from wellkept.domain.checkout_marker import MARKER_FILE_NAME
from wellkept.domain.git_config import read_origin_url
from wellkept.domain.projects import detect_directory_project


def get_saved_project(directory, **arguments):
    with wellkept.open(directory=directory) as store:
        return store.save("A note", defer_embed=True, **arguments).project


def get_briefed_project(directory):
    """Resolve the project without registering it."""
    with wellkept.open(directory=directory) as store:
        return store.brief().project


def set_origin(checkout, url):
    run_git(checkout, "remote", "set-url", "origin", url)


def move_by_copying(source, target):
    """Move as between two file systems: inodes and times change."""
    shutil.copytree(source, target, copy_function=shutil.copy)
    shutil.rmtree(source)


def convert_to_format_1(home, checkout):
    """Remove what format 1 lacked: the aliases and the marker."""
    (checkout / ".git" / MARKER_FILE_NAME).unlink()
    with closing(sqlite3.connect(next(home.glob("*.db")))) as connection, connection:
        connection.execute("DELETE FROM project_aliases")


def test_worktrees_and_subdirectories_are_the_same_project(tmp_path):
    main = create_repository(tmp_path / "Shop")
    run_git(main, "worktree", "add", "-q", tmp_path / "feature")
    (main / "src").mkdir()
    assert [get_saved_project(path) for path in (tmp_path / "feature", main, main / "src")] == ["shop"] * 3


def test_clones_share_a_project_and_other_origins_of_that_name_do_not(tmp_path):
    origins = [
        "git@example.com:Team/api.git",
        "https://ana:pw@example.com/team/api/",
        "ssh://git@example.com:22/team/api",
    ]
    assert [get_saved_project(create_repository(tmp_path / f"c{i}", origin)) for i, origin in enumerate(origins)] == [
        "api"
    ] * 3
    other = create_repository(tmp_path / "other", "git@example.com:rivals/api.git")
    assert get_saved_project(other) == get_saved_project(other) != "api"
    assert get_saved_project(other).startswith("api-")


def test_checkout_that_gains_an_origin_keeps_its_memories(tmp_path):
    checkout = create_repository(tmp_path / "shop")
    assert get_saved_project(checkout) == "shop"
    run_git(checkout, "remote", "add", "origin", "git@example.com:team/storefront.git")
    assert get_saved_project(checkout) == "shop"


def test_repository_in_the_home_directory_is_ignored(tmp_path, monkeypatch):
    dotfiles = create_repository(tmp_path / "ana")
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(dotfiles))
    (dotfiles / "notes").mkdir()
    assert get_saved_project(dotfiles / "notes") is None


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"tags": ["Project:Tagged"], "scope": "global", "project": "named"}, "tagged"),
        ({"scope": "global", "project": "named"}, None),
        ({"project": "Named"}, "named"),
        ({"memory_type": "preference"}, None),
        ({"memory_type": "preference", "scope": "project"}, "shop"),
    ],
)
def test_tag_scope_and_argument_take_precedence_in_that_order(tmp_path, arguments, expected):
    assert get_saved_project(create_repository(tmp_path / "shop"), **arguments) == expected


def test_variables_name_the_project(tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(create_repository(tmp_path / "shop")))
    assert get_saved_project(None) == "shop"
    monkeypatch.setenv("WELLKEPT_PROJECT", "named")
    assert get_saved_project(None) == "named"


def test_recall_covers_this_project_and_the_global_tier():
    with wellkept.open(project="shop") as store:
        store.save("Tests are run with pytest everywhere", scope="global")
        store.save("Tests are run with jest", project="blog")
        saved = store.save("Here the tests are run by make check")
        store.append("dev", "Tests are run twice on Fridays", project="blog")
        recalled = store.recall("how are tests run?")
        assert get_contents(recalled) == [
            "Here the tests are run by make check",
            "Tests are run with pytest everywhere",
        ]
        assert "2 matches in other projects" in recalled.summary
        assert len(store.recall("how are tests run?", project="*", min_score=0).memories) == 4
        assert len(store.recall("how are tests run?", project="blog", min_score=0).memories) == 3
        assert get_contents(store.recall(mode="recent", tags=["project:blog"])) == ["Tests are run with jest"]
        assert store.update(saved.memory_id, tags=["ci"]).project == "shop"
        assert store.update(saved.memory_id, scope="global").project is None


@pytest.mark.parametrize("move", [os.rename, move_by_copying])
def test_repository_without_a_remote_keeps_its_project_when_it_moves(tmp_path, move):
    assert get_saved_project(create_repository(tmp_path / "shop")) == "shop"
    move(tmp_path / "shop", tmp_path / "store")
    assert get_briefed_project(tmp_path / "store") == get_saved_project(tmp_path / "store") == "shop"


@pytest.mark.parametrize("url", ["git@example.com:acme/api.git", "git@example.org:team/gateway.git"])
def test_project_follows_a_changed_origin(tmp_path, url):
    checkout = create_repository(tmp_path / "api", "git@example.com:team/api.git")
    assert get_saved_project(checkout) == "api"
    set_origin(checkout, url)
    assert get_briefed_project(checkout) == get_saved_project(checkout) == "api"
    assert get_saved_project(create_repository(tmp_path / "new-clone", url)) == "api"


def test_clone_with_a_stale_origin_does_not_undo_a_rename(tmp_path):
    first, second = (create_repository(tmp_path / name, "git@example.com:team/api.git") for name in "ab")
    assert get_saved_project(first) == get_saved_project(second) == "api"
    set_origin(first, "git@example.com:team/gateway.git")
    assert get_saved_project(first) == get_saved_project(second) == "api"
    assert get_saved_project(create_repository(tmp_path / "c", "git@example.com:team/gateway.git")) == "api"


def test_upstream_shares_the_project_of_a_checkout_that_switched_to_a_fork(tmp_path):
    checkout = create_repository(tmp_path / "api", "git@example.com:team/api.git")
    get_saved_project(checkout)
    set_origin(checkout, "git@example.com:ana/api.git")
    get_saved_project(checkout)
    assert get_saved_project(create_repository(tmp_path / "upstream", "git@example.com:team/api.git")) == "api"


def test_clones_of_a_template_with_their_own_origins_stay_apart(tmp_path):
    template = create_repository(tmp_path / "starter")
    assert get_saved_project(template) == "starter"
    for name in ("shop", "blog"):
        run_git(tmp_path, "clone", "-q", template, name)
        set_origin(tmp_path / name, f"git@example.com:ana/{name}.git")
        assert get_saved_project(tmp_path / name) == name


@pytest.mark.parametrize("use_template", [get_briefed_project, get_saved_project])
def test_second_clone_of_a_template_does_not_join_the_first(tmp_path, use_template):
    names = set()
    for name in ("shop", "blog"):
        checkout = create_repository(tmp_path / name, "git@example.com:team/starter.git")
        use_template(checkout)
        set_origin(checkout, f"git@example.com:ana/{name}.git")
        names.add(get_saved_project(checkout))
    assert len(names) == 2


def test_clone_that_only_read_a_template_project_starts_its_own(tmp_path):
    get_saved_project(create_repository(tmp_path / "starter", "git@example.com:team/starter.git"))
    checkout = create_repository(tmp_path / "shop", "git@example.com:team/starter.git")
    assert get_briefed_project(checkout) == "starter"
    set_origin(checkout, "git@example.com:ana/shop.git")
    assert get_saved_project(checkout) == "shop"


def test_copy_of_a_repository_is_another_project(tmp_path):
    assert get_saved_project(create_repository(tmp_path / "starter")) == "starter"
    shutil.copytree(tmp_path / "starter", tmp_path / "shop")
    assert [get_saved_project(tmp_path / name) for name in ("shop", "starter")] == ["shop", "starter"]


def test_local_clone_shares_the_project_of_its_source(tmp_path):
    assert get_saved_project(create_repository(tmp_path / "shop")) == "shop"
    run_git(tmp_path, "clone", "-q", "shop", "experiment")
    assert [get_saved_project(tmp_path / name) for name in ("experiment", "shop")] == ["shop", "shop"]


def test_each_new_repository_at_an_old_path_is_another_project(tmp_path):
    names = []
    for index in range(3):
        names.append(get_saved_project(create_repository(tmp_path / "shop")))
        (tmp_path / "shop").rename(tmp_path / f"old{index}")
    assert len(set(names)) == 3
    assert [get_saved_project(tmp_path / f"old{index}") for index in range(3)] == names


def test_repositories_at_one_path_stay_apart_through_an_export(tmp_path, store):
    get_saved_project(create_repository(tmp_path / "shop"))
    shutil.rmtree(tmp_path / "shop")
    name = get_saved_project(create_repository(tmp_path / "shop"))
    with wellkept.open(tmp_path / "second", directory=tmp_path / "shop") as second_store:
        second_store.import_lines(list(store.export()), defer_embed=True)
        assert {line["project"] for line in second_store.export()} == {"shop", name}
        assert second_store.brief().project == name != "shop"


@pytest.mark.sqlite
@pytest.mark.parametrize("origin", [None, "git@example.com:team/shop.git"])
def test_format_1_project_follows_a_checkout_that_has_only_read(tmp_path, home, origin):
    checkout = create_repository(tmp_path / "shop", origin)
    get_saved_project(checkout)
    convert_to_format_1(home, checkout)
    assert get_briefed_project(checkout) == "shop"
    if origin:
        set_origin(checkout, "git@example.com:acme/store.git")
    assert get_saved_project(checkout.rename(tmp_path / "store")) == "shop"


def test_repository_that_takes_no_marker_is_identified_by_its_path(tmp_path):
    checkout = create_repository(tmp_path / "shop")
    (checkout / ".git" / MARKER_FILE_NAME).mkdir()
    assert get_saved_project(checkout) == get_saved_project(checkout) == "shop"


@pytest.mark.sqlite
def test_marker_leaves_the_working_tree_clean(tmp_path):
    checkout = create_repository(tmp_path / "shop")
    get_saved_project(checkout)
    assert run_git(checkout, "status", "--porcelain", "--ignored") == ""


def test_save_outside_any_repository_is_global(tmp_path):
    assert get_saved_project(tmp_path) is None


@pytest.mark.sqlite
@pytest.mark.parametrize(
    ("directory", "name"),
    [("/missing/Notes", "notes"), ("C:\\Users\\ana\\Notes", "notes"), ("/", "root"), ("/a/*", "root"), ("/a\0b", "ab")],
)
def test_any_path_outside_a_repository_is_a_directory_project(tmp_path, monkeypatch, directory, name):
    monkeypatch.chdir(create_repository(tmp_path / "shop"))
    project = detect_directory_project(directory)
    assert (project.name, project.is_directory) == (name, True)


@pytest.mark.sqlite
def test_deleted_directory_in_a_repository_belongs_to_the_repository(tmp_path):
    checkout = create_repository(tmp_path / "shop")
    assert detect_directory_project(checkout / "worktrees" / "deleted") == detect_directory_project(checkout)


@pytest.mark.sqlite
@pytest.mark.parametrize(
    "text",
    [
        '[alias]\n\tgo = "!f() { \\\n\t: git checkout ; \\\n\t}; f"\n[remote "origin"]\n\turl = h:a/b',
        '[remote "origin"]\nurl = h:a/b\n[alias]\nx = one \\\n[remote \\"origin\\"] \\\nurl = wrong',
        '[REMOTE \t"origin"] URL="h:a/"b ; comment',
        '[core] # [remote "origin"]\nurl = wrong\n[core][remote.origin]\nprune\nurl = h:a/\\\nb#comment',
        '[remote "origin"]\n; a comment does not continue \\\nurl = h:a/b\n[remote "Origin"]\nurl = wrong',
        '\ufeff[remote "origin"]\r\n\turl = wrong\r\n\turl = h:a/\\\r\nb\r\n',
        "[include]\npath = missing\npath = included",
    ],
)
def test_origin_is_read_as_git_reads_it(tmp_path, text):
    (tmp_path / "included").write_text('[remote "origin"]\nurl = h:a/b\n')
    (tmp_path / "config").write_bytes(text.encode())
    expected = run_git(tmp_path, "config", "--file", "config", "--includes", "remote.origin.url").strip()
    assert read_origin_url(tmp_path / "config") == expected == "h:a/b"


@pytest.mark.sqlite
def test_config_that_includes_itself_is_read(tmp_path):
    (tmp_path / "config").write_text('[include]\npath = ./config\n[remote "origin"]\nurl = h:a/b\n')
    assert read_origin_url(tmp_path / "config") == "h:a/b"
