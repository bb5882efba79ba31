"""A data directory that the process cannot write to serves recalls and exports, and stays unchanged."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

import wellkept
from tests.support.clients import COMMAND, get_contents
from wellkept.errors import LockBusy
from wellkept.storage.sqlite import read_only
from wellkept.storage.sqlite.database import SqliteDatabase

pytestmark = [pytest.mark.sqlite, pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX permissions")]

CONTENT = "The user is allergic to peanuts"


def run_read_only(directory, *args):
    # Permissions do not bind root unless it gives up the right to override them.
    prefix = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    paths = [directory, *directory.rglob("*")]
    for path in paths:
        path.chmod(0o500 if path.is_dir() else 0o400)
    try:
        environment = os.environ | {"WELLKEPT_HOME": str(directory)}
        return subprocess.run([*prefix, *COMMAND, *args], capture_output=True, text=True, env=environment)
    finally:
        for path in paths:
            path.chmod(0o700 if path.is_dir() else 0o600)


@pytest.fixture(params=["closed", "format 1", "WAL without index"])
def directory(request, home, tmp_path):
    if request.param == "format 1":
        with zipfile.ZipFile(Path(__file__).parents[1] / "storage" / "formats" / "1.zip") as archive:
            archive.extractall(tmp_path / "old")
        return tmp_path / "old" / "home"
    with wellkept.open() as store:
        store.save(CONTENT)
        copy = shutil.copytree(home, tmp_path / "copy", ignore=shutil.ignore_patterns("*-shm"))
    return home if request.param == "closed" else copy


def test_recall_and_export_work_and_change_no_file(directory):
    def read_files():
        return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}

    expected = read_files()
    recalled, exported = (run_read_only(directory, *args) for args in (["recall", "peanuts", "--json"], ["export"]))
    assert recalled.returncode == exported.returncode == 0, recalled.stderr + exported.stderr
    assert json.loads(recalled.stdout)["memories"][0]["content"] == CONTENT
    assert CONTENT in exported.stdout
    assert read_files() == expected


def open_as_read_only(open_function, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(read_only, "is_read_only", lambda _: True)
        return open_function()


def test_save_is_refused(directory, monkeypatch):
    with (
        open_as_read_only(lambda: wellkept.open(directory), monkeypatch) as store,
        pytest.raises(wellkept.Unavailable, match="read-only"),
    ):
        store.save("Refused")


def test_reader_sees_what_another_process_writes(monkeypatch):
    wellkept.open().close()
    with open_as_read_only(wellkept.open, monkeypatch) as reader:
        assert reader.recall("peanuts").memories == ()
        with wellkept.open() as writer:
            writer.save(CONTENT)
            assert get_contents(reader.recall("peanuts")) == [CONTENT]


def test_read_without_locks_fails_if_the_file_changes(home, monkeypatch):
    wellkept.open().close()
    database = open_as_read_only(lambda: SqliteDatabase(home / "wellkept.db"), monkeypatch)
    with closing(database), pytest.raises(LockBusy, match="changed"), database.read_global(), wellkept.open() as writer:
        writer.save(CONTENT, defer_embed=True)
