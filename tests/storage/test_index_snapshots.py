import random
import shutil
from datetime import UTC, datetime, timedelta

import pytest

import wellkept
from wellkept.storage.sqlite import snapshots
from wellkept.storage.sqlite.database import SqliteDatabase
from wellkept.storage.sqlite.index import REMOVED, PassageIndex

pytestmark = pytest.mark.sqlite

NAMES = ("ash", "birch", "cedar", "elm", "fir", "oak")
NOTES = [f"Server {name} runs in rack {number}" for number, name in enumerate(NAMES)]


@pytest.fixture(autouse=True)
def _small_snapshots(monkeypatch):
    monkeypatch.setattr(snapshots, "MIN_SNAPSHOT_ROWS", len(NOTES))


def save_notes(notes=NOTES):
    with wellkept.open() as store:
        store.import_lines([{"content": note} for note in notes])


def recall_contents(query="which rack has cedar?"):
    with wellkept.open() as store:
        return [hit.content for hit in store.recall(query, min_score=0, passive=True).memories]


def list_snapshots(home):
    return list(home.glob("*-index/*"))


def test_snapshot_gives_the_same_hits_as_the_rows(home, monkeypatch):
    save_notes()
    contents = recall_contents()
    assert len(list_snapshots(home)) == 1
    monkeypatch.setattr(snapshots, "MIN_SNAPSHOT_ROWS", 10**6)
    assert recall_contents() == contents


def test_changes_after_a_snapshot_are_found_without_a_rebuild(home):
    save_notes()
    (path,) = list_snapshots(home)
    inode = path.stat().st_ino
    with wellkept.open() as store:
        store.delete(store.recall("cedar").memories[0].id)
        store.save("The printer is on the third floor")
    assert recall_contents("where is the printer?")[0] == "The printer is on the third floor"
    assert NOTES[2] not in recall_contents()
    assert path.stat().st_ino == inode


def test_purge_removes_the_snapshot(home):
    save_notes()
    with wellkept.open() as store:
        memory_id = store.recall("cedar").memories[0].id
        assert list_snapshots(home)
        store.delete(memory_id, purge=True)
    assert list_snapshots(home) == []


@pytest.mark.parametrize("size", [0, 100, 2**20 + 10])
def test_truncated_snapshot_is_rebuilt(home, size):
    save_notes()
    contents = recall_contents()
    (path,) = list_snapshots(home)
    path.write_bytes(path.read_bytes()[:size])
    assert recall_contents() == contents


def test_snapshot_of_a_replaced_database_is_not_used(home, tmp_path):
    save_notes()
    (path,) = list_snapshots(home)
    shutil.move(path, tmp_path / "snapshot")
    shutil.rmtree(home)
    save_notes(NOTES[::-1])
    shutil.move(tmp_path / "snapshot", path)
    assert recall_contents("cedar")[0] == NOTES[2]


@pytest.mark.parametrize("seed", range(3))
def test_threads_linked_after_each_change_equal_threads_linked_once(store, home, seed):
    def get_links(index, tx):
        index.apply_changes(tx)
        index.link_threads()
        ids = [*index["id"].tolist(), None]  # Row -1 is no neighbour.
        rows = zip(ids, index["previous"], index["following"], index["until"], strict=False)
        return {id_: (ids[previous], ids[following]) for id_, previous, following, until in rows if until != REMOVED}

    rng, index = random.Random(seed), PassageIndex(0)
    database = SqliteDatabase(next(home.glob("*.db")))
    for number in range(40):
        timestamp = datetime(2025, 1, 1, tzinfo=UTC) + timedelta(hours=rng.randrange(60))
        line = {"content": f"note {number}", "project": rng.choice("ab"), "timestamp": timestamp.isoformat()}
        store.import_lines([line], defer_embed=True)
        if rng.random() < 0.3:
            store.delete(rng.choice(store.recall(mode="recent", project="*", max_results=50).memories).id)
        with database.read_transaction("default", 0) as tx:
            assert get_links(index, tx) == get_links(PassageIndex(0), tx)
    assert len(index["id"]) > 30
    database.close()
