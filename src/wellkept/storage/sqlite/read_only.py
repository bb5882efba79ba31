"""Opens a database that this process cannot write to, such as a backup or a read-only mount."""

import ctypes
import os
import sys
import uuid
from contextlib import closing
from pathlib import Path

import apsw

type FileSignature = tuple[tuple[int, int, int] | None, ...]

_FLAGS = apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI
_LOCKLESS_VFS = "win32-none" if sys.platform == "win32" else "unix-none"


def is_read_only(path: Path) -> bool:
    """Writing needs a WAL beside the file, so it needs a writable directory unless that WAL exists."""
    has_writable_wal = os.access(path.parent, os.W_OK) or os.access(_get_sibling(path, "wal"), os.W_OK)
    return path.exists() and not (os.access(path, os.W_OK) and has_writable_wal)


def get_file_signature(path: Path) -> FileSignature:
    """Return a value that changes when another process writes to the database, or () if SQLite's locks cover that."""
    if _get_sibling(path, "wal").exists() and _get_sibling(path, "shm").exists():
        return ()

    def get_status(file: Path) -> tuple[int, int, int] | None:
        try:
            status = file.stat()
        except FileNotFoundError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns

    return get_status(path), get_status(_get_sibling(path, "wal"))


def open_read_only(path: Path, signature: FileSignature) -> apsw.Connection:
    """Unless `signature` is empty, the connection takes no locks, and is valid only until the signature changes."""
    uri = path.absolute().as_uri()
    if not signature:
        return apsw.Connection(uri, flags=_FLAGS)
    if signature[1] is None:
        return apsw.Connection(f"{uri}?immutable=1", flags=_FLAGS)
    # `immutable` would ignore the commits in the WAL. Exclusive mode indexes them in memory, without a `-shm` file.
    connection = apsw.Connection(uri, flags=_FLAGS, vfs=_LOCKLESS_VFS)
    connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
    connection.pragma("locking_mode", "EXCLUSIVE")
    return connection


class MemoryCopy:
    """A writable copy of a database that several connections can open. It exists until it is closed."""

    def __init__(self, source: apsw.Connection) -> None:
        self._uri = f"file:/{uuid.uuid4()}?vfs=memdb"
        self._connection = self.create_connection()
        size_limit = ctypes.c_int64(2**62)  # The default is 1 GiB.
        self._connection.file_control("main", apsw.SQLITE_FCNTL_SIZE_LIMIT, ctypes.addressof(size_limit))
        with closing(source.cursor()) as cursor:
            cursor.execute("VACUUM INTO ?", (self._uri,))

    def create_connection(self) -> apsw.Connection:
        flags = apsw.SQLITE_OPEN_READWRITE | apsw.SQLITE_OPEN_CREATE | apsw.SQLITE_OPEN_URI
        return apsw.Connection(self._uri, flags=flags)

    def close(self) -> None:
        self._connection.close()


def _get_sibling(path: Path, suffix: str) -> Path:
    return path.with_name(f"{path.name}-{suffix}")
