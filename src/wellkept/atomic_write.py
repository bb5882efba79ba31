"""Replaces a file atomically, so that no reader sees a partial file, even after a crash."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def open_atomic_output(path: Path) -> Iterator[Path]:
    """Yield a temporary file of mode 0600, which is synced and renamed to `path` if the block succeeds."""
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=".wellkept-")
    os.close(descriptor)
    temporary_path = Path(name)
    try:
        yield temporary_path
        _sync_path(temporary_path, os.O_RDWR)
        temporary_path.replace(path)
        with suppress(OSError):  # Windows and some file systems cannot sync a directory.
            _sync_path(path.parent, os.O_RDONLY)
    finally:
        temporary_path.unlink(missing_ok=True)


def replace_file(path: Path, data: bytes) -> None:
    """A symbolic link stays a link, and the file keeps its permissions."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with open_atomic_output(path) as temporary_path:
        temporary_path.write_bytes(data)
        if path.exists():
            shutil.copymode(path, temporary_path)


def _sync_path(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
        if sys.platform == "darwin":  # There, `fsync` leaves the data in the drive's cache.
            import fcntl

            with suppress(OSError):  # Network file systems do not support it.
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    finally:
        os.close(descriptor)
