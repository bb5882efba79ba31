"""Snapshots of large passage indexes, which spare each process the time and memory of building its own.

A snapshot is a cache: it is checked against the database when it is mapped, and rebuilt on any doubt.
"""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from wellkept.storage.database import Transaction
from wellkept.storage.sqlite import passages
from wellkept.storage.sqlite.array_file import map_arrays, write_arrays
from wellkept.storage.sqlite.index import PassageIndex

MIN_SNAPSHOT_ROWS = 20_000

_FORMAT = 1  # Raise this when the arrays of `PassageIndex` change.
_MAX_LAG_DIVISOR = 8  # A snapshot is replaced once the change counter has advanced by this fraction of its rows.


class Snapshots:
    def __init__(self, database_path: Path) -> None:
        self._directory = database_path.with_name(f"{database_path.name}-index")

    def attach_index(
        self, index: PassageIndex, open_transaction: Callable[[], AbstractContextManager[Transaction]]
    ) -> None:
        """If `index` is new or has outgrown its snapshot, move it to a current one. The caller holds its lock."""
        # Windows cannot delete a mapped file, which a purge must.
        if os.name != "posix" or (index.counter and _is_current(index.snapshot_counter, index.counter, index.size)):
            return
        with open_transaction() as tx:
            if tx.get_counter() < MIN_SNAPSHOT_ROWS or self._map_snapshot(index, tx):
                return
        # On a full or read-only disk, the index stays private. The lock makes other processes wait for this build.
        with suppress(OSError), self._lock_directory(), open_transaction() as tx:
            if not self._map_snapshot(index, tx):
                self._build_snapshot(index, tx)
        index.snapshot_counter = index.snapshot_counter if index.is_mapped else index.counter

    def remove_all(self) -> None:
        """A purge calls this once no reader sees the erased passages, so that no later snapshot can have them."""
        for path in self._directory.glob("*"):
            path.unlink(missing_ok=True)

    def _map_snapshot(self, index: PassageIndex, tx: Transaction) -> bool:
        try:
            (fingerprint, state), arrays = map_arrays(self._get_path(tx))
            has_same_history = fingerprint == _compute_fingerprint(index, tx, state["counter"])
        except OSError, TypeError, ValueError:
            return False
        if not (has_same_history and _is_current(state["counter"], tx.get_counter(), state["size"])):
            return False
        index.restore_state(state, arrays)
        return True

    def _build_snapshot(self, index: PassageIndex, tx: Transaction) -> None:
        """Build from the rows alone, since an index that has been in use holds removed passages."""
        index.reset_state()
        index.apply_changes(tx)
        if index.size >= MIN_SNAPSHOT_ROWS:
            for abandoned_path in self._directory.glob(".*"):
                abandoned_path.unlink(missing_ok=True)
            state, row_arrays, other_arrays = index.export_state()
            capacities = dict.fromkeys(row_arrays, index.size + _get_max_lag(index.size))
            metadata = _compute_fingerprint(index, tx, index.counter), state
            write_arrays(self._get_path(tx), metadata, {**row_arrays, **other_arrays}, capacities)
            self._map_snapshot(index, tx)

    def _get_path(self, tx: Transaction) -> Path:
        return self._directory / hashlib.sha256(tx.namespace.encode()).hexdigest()[:32]

    @contextmanager
    def _lock_directory(self) -> Iterator[None]:
        import fcntl

        self._directory.mkdir(mode=0o700, exist_ok=True)
        descriptor = os.open(self._directory, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)


def _get_max_lag(row_count: int) -> int:
    return max(row_count // _MAX_LAG_DIVISOR, MIN_SNAPSHOT_ROWS)


def _is_current(snapshot_counter: int, counter: int, row_count: int) -> bool:
    return 0 <= counter - snapshot_counter <= _get_max_lag(row_count)


def _compute_fingerprint(index: PassageIndex, tx: Transaction, counter: int) -> str:
    """Identify the database's history up to `counter`. A restored or replaced database has another."""
    parts = (_FORMAT, index.embedding_model_id, passages.get_last_changes(tx, counter))
    return hashlib.sha256(repr(parts).encode()).hexdigest()
