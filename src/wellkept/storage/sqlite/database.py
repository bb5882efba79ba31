"""Connections and transactions on one SQLite file that many processes use at once."""

import random
import re
import threading
import time
from array import array
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Self

import apsw

from wellkept.errors import LockBusy, Unavailable
from wellkept.storage.arrays import decode_passage
from wellkept.storage.database import LOCK_TIMEOUT_SECONDS, Database, Row, Transaction
from wellkept.storage.search import Passage, Search
from wellkept.storage.sqlite import passages, read_only
from wellkept.storage.sqlite.index import PassageIndex
from wellkept.storage.sqlite.search import IndexSearch
from wellkept.storage.sqlite.snapshots import Snapshots

_MAX_CACHED_INDEXES = 256
_BRIEF_VACUUM_TIMEOUT_SECONDS = 1
_CHECKPOINT_WAIT_SECONDS = 0.02  # How long a checkpoint holds the write lock while it waits for readers.
_CHECKPOINT_RETRY_SECONDS = 0.05

_LIST_PARAMETER = re.compile(r"\bIN :(\w+)")
_REMEDIES: dict[type[apsw.Error], str] = {
    apsw.BusyError: "Another process has kept it locked. Try again, or end that process.",
    apsw.FullError: "The disk is full. Free some space and try again; nothing was lost.",
    apsw.IOError: "The disk is full or failing. Check it and try again.",
    apsw.ReadOnlyError: "The file is read-only. Make the data directory writable.",
    apsw.CantOpenError: "Check that the data directory exists and is writable.",
    apsw.PermissionsError: "Check that the data directory is writable.",
    apsw.CorruptError: "The file is damaged. Move it aside, then restore a backup or run `wellkept reindex`.",
    apsw.NotADBError: "The file is damaged. Move it aside, then restore a backup or run `wellkept reindex`.",
}


class SqliteTransaction(Transaction):
    dialect = "sqlite"

    def __init__(self, connection: apsw.Connection, namespace: str, now: int) -> None:
        super().__init__(namespace, now)
        self._connection = connection

    def fetch_rows(self, sql: str, /, **parameters: Any) -> list[Row]:
        return self.stream_rows(sql, **parameters).fetchall()

    def stream_rows(self, sql: str, /, **parameters: Any) -> apsw.Cursor:
        sql, lists = _rewrite_list_parameters(sql)
        for name in lists:
            parameters[name] = _to_carray(tuple(parameters[name]))
        return self._connection.execute(sql, self._bind_parameters(parameters))

    def execute_many(self, sql: str, parameters: Sequence[Mapping[str, Any]]) -> None:
        if parameters:
            self._connection.executemany(sql, map(self._bind_parameters, parameters))

    def execute_script(self, sql: str) -> None:
        self._connection.execute(sql).fetchall()

    def get_columns(self, table: str) -> list[str]:
        return [name for (name,) in self.fetch_rows("SELECT name FROM pragma_table_info(:table)", table=table)]

    def for_namespace(self, namespace: str) -> Self:
        return type(self)(self._connection, namespace, self.now)

    def add_passages(self, new: Sequence[Passage]) -> None:
        passages.add_passages(self, new)

    def remove_passages(self, records: Sequence[int]) -> None:
        passages.remove_passages(self, records)

    def iter_passages(self) -> Iterator[Passage]:
        sql = """SELECT p.head, p.terms, p.space, p.vector, coalesce(t.bits, x'') FROM passages p
                 LEFT JOIN passage_tokens t USING (namespace, id) WHERE p.namespace = :namespace ORDER BY p.id"""
        return (decode_passage(*row) for row in self.stream_rows(sql))

    def _bind_parameters(self, parameters: Mapping[str, Any]) -> dict[str, Any]:
        return {**parameters, "namespace": self.namespace, "now": self.now}


class SqliteDatabase(Database):
    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = f"SQLite at {path}"
        self._idle: list[apsw.Connection] = []
        self._closed = False
        self.is_read_only = read_only.is_read_only(path)
        self._signature: read_only.FileSignature = ()  # Of a read-only file, when the idle connections were opened.
        self._memory_copy: read_only.MemoryCopy | None = None
        self._write_lock = threading.Lock()  # Threads queue here, which is faster than polling SQLite's lock.
        self._indexes: OrderedDict[tuple[str, int], PassageIndex] = OrderedDict()
        self._indexes_lock = threading.Lock()
        self._snapshots = Snapshots(path)

    @contextmanager
    def read_transaction(self, namespace: str, now: int) -> Iterator[Transaction]:
        with self.acquire_connection() as connection, _open_transaction(connection, "BEGIN"):
            yield SqliteTransaction(connection, namespace, now)

    def write_transaction(
        self, namespace: str, now: int, *, timeout: float = LOCK_TIMEOUT_SECONDS
    ) -> AbstractContextManager[Transaction]:
        return self._open_write_transaction(namespace, now, "FULL", timeout)

    def nondurable_write_transaction(self, namespace: str, now: int) -> AbstractContextManager[Transaction]:
        return self._open_write_transaction(namespace, now, "NORMAL", LOCK_TIMEOUT_SECONDS)

    @contextmanager
    def _open_write_transaction(
        self, namespace: str, now: int, synchronous: str, timeout: float
    ) -> Iterator[Transaction]:
        if self.is_read_only:
            raise Unavailable(f"The database {self.path} is read-only. Make the data directory and its files writable.")
        begin = f"PRAGMA synchronous = {synchronous}; BEGIN IMMEDIATE"
        if not self._write_lock.acquire(timeout=timeout):
            raise LockBusy(f"The database {self.path} is busy. Try again.")
        try:
            with self.acquire_connection(timeout) as connection, _open_transaction(connection, begin):
                yield SqliteTransaction(connection, namespace, now)
        finally:
            self._write_lock.release()

    @contextmanager
    def search_transaction(self, namespace: str, now: int, space: int) -> Iterator[tuple[Transaction, Search]]:
        with self._indexes_lock:
            index = self._indexes.pop((namespace, space), None) or PassageIndex(space)
            self._indexes[namespace, space] = index
            if len(self._indexes) > _MAX_CACHED_INDEXES:
                self._indexes.popitem(last=False)
        # Lock before reading: otherwise another thread could move the index past this snapshot.
        with index.lock:
            self._snapshots.attach_index(index, partial(self.read_transaction, namespace, now))
            with self.read_transaction(namespace, now) as tx:
                index.apply_changes(tx)
                yield tx, IndexSearch(index, tx)

    @contextmanager
    def allow_migration(self) -> Iterator[None]:
        was_read_only = self.is_read_only
        if was_read_only:
            with self.acquire_connection() as connection:
                memory_copy = read_only.MemoryCopy(connection)
            self._memory_copy = memory_copy
            self._close_idle_connections()
        self.is_read_only = False
        try:
            yield
        finally:
            self.is_read_only = was_read_only

    def vacuum(self, *, thorough: bool) -> None:
        """Empty the WAL, which holds the earlier states of pages. `secure_delete` has zeroed the current ones.

        That needs SQLite 3.55. Earlier versions leave copies of cells in the pages that they rebalance.
        """
        deadline = time.monotonic() + (LOCK_TIMEOUT_SECONDS if thorough else _BRIEF_VACUUM_TIMEOUT_SECONDS)
        while not self._try_truncate_wal():
            if time.monotonic() < deadline:
                time.sleep(_CHECKPOINT_RETRY_SECONDS)
            elif thorough:
                self._snapshots.remove_all()
                raise LockBusy(
                    f"The records are erased, but another process is still reading them, so their text stays in "
                    f"{self.path}-wal until the next purge, or until every process has closed the store."
                )
            else:
                break
        self._snapshots.remove_all()

    def copy_to(self, path: Path) -> None:
        """Write one snapshot to a new file. It reads every row, so a damaged database fails here and not later."""
        with self.acquire_connection() as connection:
            connection.execute("VACUUM INTO ?", (str(path),))

    def close(self) -> None:
        self._closed = True
        self._close_idle_connections()
        if self._memory_copy:
            self._memory_copy.close()

    @contextmanager
    def acquire_connection(self, lock_timeout: float = LOCK_TIMEOUT_SECONDS) -> Iterator[apsw.Connection]:
        """A connection for this thread alone, outside any transaction."""
        if self._closed:
            raise Unavailable("This store is closed. Open it again.")
        with self._translate_errors():
            signature = self._refresh_signature()
            try:
                connection = self._idle.pop()
            except IndexError:
                connection = self._create_connection()
            connection.set_busy_handler(partial(_wait_for_lock, timeout=lock_timeout) if lock_timeout else None)
            try:
                yield connection
            finally:
                if self._refresh_signature() == signature:
                    self._idle.append(connection)
                else:
                    connection.close()
                    if signature:
                        raise LockBusy(f"The read-only database {self.path} changed while it was read. Try again.")

    def _try_truncate_wal(self) -> bool:
        with suppress(LockBusy), self.acquire_connection(_CHECKPOINT_WAIT_SECONDS) as connection:
            connection.pragma("synchronous", "FULL")
            connection.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_PASSIVE)  # Copies the pages without the write lock.
            connection.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)
            return True
        return False

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except tuple(_REMEDIES) as error:
            error_type = LockBusy if isinstance(error, apsw.BusyError) else Unavailable
            raise error_type(f"The database {self.path} cannot be used: {error}. {_REMEDIES[type(error)]}") from error

    def _refresh_signature(self) -> read_only.FileSignature:
        """If a read-only file has changed, drop what was read from it without locks. Return its signature."""
        if not self.is_read_only or self._memory_copy:
            return ()
        if (signature := read_only.get_file_signature(self.path)) != self._signature:
            self._close_idle_connections()
            with self._indexes_lock:
                self._indexes.clear()
            self._signature = signature
        return signature

    def _close_idle_connections(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    def _create_connection(self) -> apsw.Connection:
        if self._memory_copy:
            connection = self._memory_copy.create_connection()
        elif self.is_read_only:
            connection = read_only.open_read_only(self.path, self._signature)
        else:
            connection = self._open_writable()
        # Otherwise a statement with a parameter in its LIMIT or a range is planned again on every call.
        connection.config(apsw.SQLITE_DBCONFIG_ENABLE_QPSG, 1)
        return connection

    def _open_writable(self) -> apsw.Connection:
        connection = apsw.Connection(str(self.path), statementcachesize=200)
        connection.set_busy_handler(_wait_for_lock)
        connection.execute("PRAGMA page_size = 8192; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON").fetchall()
        connection.pragma("fullfsync", "ON")  # On macOS, `fsync` leaves a commit in the drive's cache.
        connection.pragma("journal_size_limit", 32 << 20)
        # When processes race to create the file, SQLite fails this one step without calling the busy handler.
        attempts = 0
        while True:
            try:
                connection.pragma("journal_mode", "WAL")
                return connection
            except apsw.BusyError:
                attempts += 1
                if not _wait_for_lock(attempts):
                    raise


@contextmanager
def _open_transaction(connection: apsw.Connection, begin: str) -> Iterator[None]:
    connection.execute(begin)
    try:
        yield
        connection.execute("COMMIT")
    finally:
        if connection.in_transaction:
            connection.execute("ROLLBACK")


def _wait_for_lock(attempts: int, timeout: float = LOCK_TIMEOUT_SECONDS) -> bool:
    # Short random delays: SQLite's backoff grows to 100 ms, which lets a busy writer starve the others.
    time.sleep(random.uniform(0, 0.002))
    return attempts < timeout * 1000


def _to_carray(values: tuple[Any, ...]) -> Any:
    if not values:
        return None
    return apsw.carray(array("q", values) if isinstance(values[0], int) else values)


@lru_cache(maxsize=512)
def _rewrite_list_parameters(sql: str) -> tuple[str, frozenset[str]]:
    return _LIST_PARAMETER.sub(r"IN carray(:\1)", sql), frozenset(_LIST_PARAMETER.findall(sql))
