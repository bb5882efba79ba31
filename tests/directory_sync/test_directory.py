"""What a sync reads and writes, and how it recovers from the faults of a directory."""

import json
import shutil
from pathlib import Path

import pytest

import wellkept
from tests.support.clients import run_cli, run_cli_json
from tests.support.sync_state import list_contents, read_files
from wellkept import Forbidden, Unavailable
from wellkept.api.local_backend import open_engine
from wellkept.directory_sync.files import MachineDirectory, ManifestBody, ManifestHeader
from wellkept.maintenance.backup import create_backup
from wellkept.maintenance.database_copy import migrate_store
from wellkept.maintenance.restore import restore_backup
from wellkept.operations import authentication
from wellkept.settings import load_settings
from wellkept.storage.sqlite.database import SqliteTransaction


def save(store, content):
    return store.save(content, defer_embed=True).memory_id


def import_messages(store, numbers):
    store.import_lines([{"channel": "dev", "content": f"Message {number}"} for number in numbers], defer_embed=True)


def find_data_file(directory):
    return next(directory.rglob("0*.jsonl"))


class TestOwnership:
    def test_machine_changes_only_its_own_files(self, store, other, sync, directory):
        memory_id = save(store, "One")
        own_directory = directory / "default" / sync(store).machine
        expected = read_files(own_directory)
        sync(other)
        other.delete(memory_id, purge=True)
        sync(other)
        assert read_files(own_directory) == expected

    def test_migrated_store_syncs_as_a_new_machine(self, store, sync, tmp_path, monkeypatch):
        save(store, "One")
        machine = sync(store).machine
        migrate_store(load_settings(), f"sqlite:{tmp_path / 'copy'}")
        monkeypatch.delenv("WELLKEPT_DATABASE_URL", raising=False)
        with wellkept.open(tmp_path / "copy") as copy:
            result = sync(copy)
        assert (result.other_machines, result.sent) == ((machine,), 0)

    @pytest.mark.sqlite
    def test_copied_data_directory_syncs_as_a_new_machine(self, store, home, sync, directory, tmp_path):
        save(store, "One")
        own_directory = directory / "default" / sync(store).machine
        expected = read_files(own_directory)
        with wellkept.open(shutil.copytree(home, tmp_path / "copy")) as copy:
            save(copy, "Two")
            assert "is a copy of machine" in sync(copy).message
        assert read_files(own_directory) == expected
        sync(store)
        assert list_contents(store) == ["One", "Two"]

    @pytest.mark.sqlite
    def test_database_that_was_rolled_back_in_place_overwrites_nothing(self, home, sync):
        states = []
        for content in ("One", "Two"):
            with wellkept.open() as store:
                save(store, content)
                machine = sync(store).machine
            states.append((home / "wellkept.db").read_bytes())
        (home / "wellkept.db").write_bytes(states[0])
        with wellkept.open() as store:
            assert sync(store).other_machines == (machine,)
            assert list_contents(store) == ["One", "Two"]

    def test_restored_store_receives_the_later_changes_again(self, store, other, sync, tmp_path):
        save(store, "One")
        machine = sync(store).machine
        create_backup(load_settings(), tmp_path / "backup")
        save(store, "Two")
        save(other, "Three")
        sync(other, store)
        restore_backup(load_settings(), tmp_path / "backup", open_engine)
        assert sync(store).machine == machine
        assert list_contents(store) == ["One", "Three", "Two"]


@pytest.mark.slow
class TestFaults:
    @pytest.mark.parametrize("name", ["0*.jsonl", "manifest.jsonl"])
    @pytest.mark.parametrize("length", [0, 30, -9])
    def test_incomplete_file_is_read_once_it_is_complete(self, store, other, sync, directory, name, length):
        save(store, "Tea at four")
        sync(store)
        path = next(directory.rglob(name))
        data = path.read_bytes()
        path.write_bytes(data[:length])
        assert sync(other).incomplete_files == (str(path),)
        path.write_bytes(data)
        assert sync(other).incomplete_files == ()
        assert list_contents(other) == ["Tea at four"]

    def test_converted_line_endings_and_unrelated_files_are_ignored(self, store, other, sync, directory):
        save(store, "Tea\nat four\u2028sharp")
        sync(store)
        for path in list(directory.rglob("*.jsonl")):
            path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
            path.with_stem(f"{path.stem} (conflicted copy)").write_text("{")
        (directory / "default" / ".DS_Store").write_bytes(b"\0")
        assert sync(other).incomplete_files == ()
        assert list_contents(other) == ["Tea\nat four\u2028sharp"]

    def test_records_of_a_removed_machine_are_published_by_the_others(self, store, other, third, sync, directory):
        save(store, "One")
        machine = sync(store).machine
        sync(other)
        shutil.rmtree(directory / "default" / machine)
        sync(other, third)
        assert list_contents(third) == ["One"]

    def test_deleted_directory_is_filled_again(self, store, other, sync, directory):
        save(store, "One")
        sync(store)
        shutil.rmtree(directory)
        sync(store, other)
        assert list_contents(other) == ["One"]

    def test_deleted_data_file_is_written_again_with_the_next_change(self, store, other, sync, directory):
        import_messages(store, range(260))
        sync(store)
        min(directory.rglob("0*.jsonl")).unlink()
        save(store, "One")
        assert sync(store, other).added == 261

    def test_sync_that_failed_before_its_manifest_is_completed_by_the_next(self, store, other, sync, monkeypatch):
        machine = sync(store).machine
        save(store, "One")

        def fail_to_write(*_):
            raise OSError(28, "No space left on device")

        with monkeypatch.context() as patch, pytest.raises(Unavailable, match="No space left"):
            patch.setattr(MachineDirectory, "write_manifest", fail_to_write)
            sync(store)
        assert sync(store, other).other_machines == (machine,)
        assert list_contents(other) == ["One"]

    def test_invalid_line_is_reported_by_each_sync_and_the_others_are_stored(self, store, directory):
        (directory / "default").mkdir(parents=True)
        peer = MachineDirectory(directory / "default", "0" * 16)
        line = {"id": "7c9e6679-7425-40de-944b-e07fc1f90ae7", "timestamp": "2026-03-01T09:00:00Z", "content": "One"}
        name = peer.write_data_file(0, [line | {"visibility": "public"}, line, {"content": []}])
        peer.write_manifest(ManifestHeader(1, 1, "0" * 32), ManifestBody([name]))
        for _ in range(2):
            problems = store.sync(directory, defer_embed=True).problems
            assert [problem.partition(", ")[2][:6] for problem in problems] == ["line 1", "line 3"]
        assert list_contents(store) == ["One"]

    def test_newer_format_is_refused(self, store, other, sync, directory):
        sync(store)
        path = next(directory.rglob("manifest.jsonl"))
        path.write_text(json.dumps({"format": 2}))
        with pytest.raises(Unavailable, match="Upgrade wellkept"):
            sync(other)

    def test_read_only_key_is_refused(self, store, directory):
        key = authentication.create_key(store.backend.engine, "team", read_only=True).key
        with wellkept.open(api_key=key) as team, pytest.raises(Forbidden):
            team.sync(directory)


@pytest.mark.sqlite
class TestCost:
    @pytest.fixture
    def measure_sync(self, sync, monkeypatch):
        """Returns the numbers of queries, of SQLite's virtual machine steps and of opened files in one sync."""

        def measure(store):
            queries, steps, paths = [], [], []
            fetch_rows, open_path = SqliteTransaction.fetch_rows, Path.open

            def count_query(tx, sql, /, **parameters):
                queries.append(sql)
                tx._connection.set_progress_handler(lambda: bool(steps.append(1)), 1)
                try:
                    return fetch_rows(tx, sql, **parameters)
                finally:
                    tx._connection.set_progress_handler(None)

            with monkeypatch.context() as patch:
                patch.setattr(SqliteTransaction, "fetch_rows", count_query)
                patch.setattr(Path, "open", lambda path, *a, **k: paths.append(path) or open_path(path, *a, **k))
                sync(store)
            return len(queries), len(steps), len(paths)

        return measure

    def test_sync_with_nothing_new_does_the_same_work_at_any_size(self, store, other, sync, measure_sync):
        costs = []
        for numbers in (range(5), range(5, 800)):
            import_messages(store, numbers)
            sync(store, other, store, other)
            costs.append((measure_sync(store), measure_sync(other)))
        assert costs[0] == costs[1]
        assert costs[0][0][2] == 2  # The first line of each machine's manifest.

    def test_one_change_rewrites_one_data_file(self, store, sync, directory):
        import_messages(store, range(600))
        sync(store)
        old_paths = read_files(directory).keys()
        store.delete(next(store.export())["id"])
        sync(store)
        assert len(read_files(directory).keys() - old_paths) == len(old_paths - read_files(directory).keys()) == 1


@pytest.mark.sqlite
def test_command_reports_what_it_exchanged(store, other, sync, directory):
    save(other, "One")
    save(store, "Two")
    sync(other)
    result = run_cli_json("sync", directory, "--defer-embed")
    assert (result["sent"], result["added"], result["pending"]) == (1, 1, 1)
    assert "is a file" in run_cli("sync", find_data_file(directory), check=False).stderr
