"""The housekeeping commands, run in this process."""

import json

import pytest
from click.testing import CliRunner

from wellkept.cli.main import cli

pytestmark = pytest.mark.sqlite


def run_command(*args, answer=None):
    return CliRunner().invoke(cli, args, input=answer, catch_exceptions=False)


@pytest.fixture
def ids(store):
    return [store.save(text, tags=["junk"], project="shop").memory_id for text in ("Ana likes tea.", "It rains.")]


def test_stats_of_an_empty_store_has_both_counts():
    stats = json.loads(run_command("stats", "--json").stdout)
    assert (stats["memories"], stats["messages"]) == (0, 0)


@pytest.mark.parametrize(("answer", "deleted_count"), [("y\n", 2), ("n\n", 0), ("", 0)])
def test_delete_shows_the_count_and_asks(store, ids, answer, deleted_count):
    result = run_command("delete", "--tag", "junk", answer=answer)
    assert "would delete 2 memories" in result.stderr
    assert (store.stats().deleted, result.exit_code) == (deleted_count, 0 if deleted_count else 1)


def test_several_ids_are_deleted_with_yes_and_restored_by_filter(store, ids):
    assert json.loads(run_command("delete", *ids, "--yes", "--json").stdout)["count"] == 2
    run_command("restore", "--type", "fact")
    assert store.stats().memories == 2


def test_one_id_is_deleted_without_a_question(ids):
    assert json.loads(run_command("delete", ids[0], "--json").stdout)["forgotten"]


def test_an_empty_filter_is_rejected(store, ids):
    assert run_command("delete", "--tag", "junk", "--source", "", "--yes").exit_code == 1
    assert store.stats().deleted == 0


def test_the_lists_follow_each_change(ids):
    run_command("tag", ids[0], "--add", "tea", "--yes")
    run_command("move", "--tag", "tea", "--to", "cafe", answer="y\n")
    run_command("projects", "rename", "cafe", "bar")
    run_command("projects", "merge", "shop", "bar")
    run_command("tags", "rename", "junk", "misc")
    run_command("merge", *ids)
    assert run_command("projects", "list").stdout.splitlines()[1].split() == ["1", "0", "0", "bar"]
    assert run_command("tags", "list").stdout == "1  misc\n1  tea\n"
    assert run_command("stats").stdout.startswith("1 memory,")
