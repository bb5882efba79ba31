"""After `vacuum`, no file holds a deleted row. These tests search the raw files.

The workloads rebalance many pages. With SQLite 3.54, which leaves copies of the moved cells, they fail.
"""

import random
import subprocess
import sys
from contextlib import closing

import pytest

from wellkept.errors import LockBusy
from wellkept.storage.sqlite import database as database_module
from wellkept.storage.sqlite.database import SqliteDatabase

pytestmark = pytest.mark.sqlite

# In another process: closing a descriptor of the database in this one would drop its POSIX locks.
PRINT_MARKERS = r"""
import pathlib, re, sys
for path in pathlib.Path(sys.argv[1]).iterdir():
    print(b" ".join(set(re.findall(rb"<\d{9}>", path.read_bytes()))).decode())
"""
SCHEMA = """CREATE TABLE IF NOT EXISTS rows (id INTEGER PRIMARY KEY, name TEXT, body TEXT);
            CREATE INDEX IF NOT EXISTS names ON rows (name);
            CREATE TABLE IF NOT EXISTS keys (id INTEGER PRIMARY KEY, body TEXT) WITHOUT ROWID"""


class Workload:
    """Inserts, resizes and deletes rows of random keys and sizes. Each row repeats a marker of its own."""

    def __init__(self, directory, seed):
        self.rng = random.Random(seed)
        self.live_ids, self.deleted_ids, self.databases = [], set(), []
        self.open_directory(directory)

    def open_directory(self, directory):
        self.close()
        directory.mkdir(exist_ok=True)
        self.directory = directory
        self.databases = [SqliteDatabase(directory / "test.db") for _ in range(2)]  # As two processes have.
        with self.databases[0].write_global() as tx:
            tx.execute_script(SCHEMA)

    def write_rows(self, count):
        with self.rng.choice(self.databases).nondurable_write_transaction("", 0) as tx:
            for _ in range(count):
                self.live_ids.append(row_id := self.rng.randrange(10**9))
                name, body = self.generate_text(row_id, 100), self.generate_text(row_id, 300)
                tx.execute("INSERT INTO rows VALUES (:id, :name, :body)", id=row_id, name=name, body=body)
                tx.execute("INSERT INTO keys VALUES (:id, :body)", id=row_id, body=name)
                row_id = self.rng.choice(self.live_ids)
                body = self.generate_text(row_id, self.rng.choice([300, 300, 2000]))
                tx.execute("UPDATE rows SET body = :body WHERE id = :id", id=row_id, body=body)
                if self.rng.random() < 0.5:
                    self.deleted_ids.add(row_id := self.live_ids.pop(self.rng.randrange(len(self.live_ids))))
                    for table in ("rows", "keys"):
                        tx.execute(f"DELETE FROM {table} WHERE id = :id", id=row_id)

    def generate_text(self, row_id, max_count):
        return f"<{row_id:09}>" * self.rng.randint(1, max_count)

    def find_remnants(self):
        output = subprocess.check_output([sys.executable, "-S", "-c", PRINT_MARKERS, self.directory], text=True)
        stored_ids = {int(marker[1:-1]) for marker in output.split()}
        assert stored_ids >= set(self.live_ids)
        return stored_ids & self.deleted_ids

    def close(self):
        for database in self.databases:
            database.close()


@pytest.fixture
def workload(request, tmp_path):
    with closing(Workload(tmp_path / "data", getattr(request, "param", 0))) as created:
        created.write_rows(1000)
        yield created


@pytest.mark.parametrize("workload", range(3), indirect=True)
def test_vacuum_leaves_no_deleted_row_in_any_file(workload):
    for _ in range(3):
        workload.write_rows(200)
        workload.write_rows(200)
        assert workload.find_remnants()
        workload.rng.choice(workload.databases).vacuum(thorough=True)
        assert workload.find_remnants() == set()


def test_vacuum_leaves_no_deleted_row_in_a_restored_backup(workload, tmp_path):
    (tmp_path / "backup").mkdir()
    workload.databases[0].copy_to(tmp_path / "backup" / "test.db")
    workload.open_directory(tmp_path / "backup")
    workload.write_rows(1000)
    workload.databases[0].vacuum(thorough=True)
    assert workload.find_remnants() == set()


def test_vacuum_releases_the_write_lock_while_it_waits_for_a_reader(workload, monkeypatch):
    reader = workload.databases[1].read_global()
    reader.__enter__().fetch_value("SELECT count(*) FROM rows")
    workload.write_rows(100)
    sleep = database_module.time.sleep

    def write_and_end_reader(seconds):
        if seconds == database_module._CHECKPOINT_RETRY_SECONDS:
            with workload.databases[1].write_transaction("", 0, timeout=0) as tx:
                tx.execute("INSERT INTO keys VALUES (-1, '')")
            reader.__exit__(None, None, None)
        sleep(seconds)

    monkeypatch.setattr(database_module.time, "sleep", write_and_end_reader)
    workload.databases[0].vacuum(thorough=True)
    monkeypatch.undo()
    assert workload.find_remnants() == set()


def test_vacuum_reports_a_reader_that_outlasts_its_timeout(workload, monkeypatch):
    monkeypatch.setattr(database_module, "LOCK_TIMEOUT_SECONDS", 0)
    with workload.databases[1].read_global() as tx:
        tx.fetch_value("SELECT count(*) FROM rows")
        with workload.databases[0].write_global() as writer:
            writer.execute("DELETE FROM keys")
        with pytest.raises(LockBusy, match="still reading"):
            workload.databases[0].vacuum(thorough=True)


def test_commits_use_full_fsync(workload):
    with workload.databases[0].write_global() as tx:
        assert tx.fetch_value("PRAGMA fullfsync") == 1
