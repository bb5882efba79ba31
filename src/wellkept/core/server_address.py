"""Lets local processes find the URL of a running `wellkept serve`, so that the links they return open.

Each server holds a lock on an empty file in `servers/` of the data directory. The file's name has the URL, and the
operating system releases the lock when the process dies.
"""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from urllib.parse import quote, unquote

from wellkept.settings import Settings

_DIRECTORY_NAME = "servers"


def get_base_url(settings: Settings) -> str:
    """Return `public_url` if it is set, else the URL of a server on the same data directory, else the default URL."""
    if settings.public_url:
        return settings.public_url
    directory = settings.home / _DIRECTORY_NAME
    try:
        cache_key = directory.stat().st_mtime_ns, int(time.monotonic())
    except OSError:
        return settings.base_url
    return _find_server_url(directory, cache_key) or settings.base_url


@contextmanager
def publish_server_url(settings: Settings) -> Iterator[None]:
    """Make `get_base_url` return `settings.base_url` in other processes until the block exits."""
    from filelock import FileLock

    directory = settings.home / _DIRECTORY_NAME
    path = directory / f"{os.getpid()}_{quote(settings.base_url, safe='')}"
    with ExitStack() as stack:
        with suppress(OSError):  # A server on PostgreSQL may have no writable data directory.
            settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
            stack.enter_context(FileLock(path))
            stack.callback(_remove_file, path)
            for other_path in directory.iterdir():
                if other_path != path and not _is_locked(other_path):  # Its server was killed.
                    _remove_file(other_path)
        yield


@lru_cache(maxsize=8)
def _find_server_url(directory: Path, _cache_key: object) -> str | None:
    """A recall builds a URL for each hit, so the result is cached until `directory` changes or a second passes."""
    with suppress(OSError):
        for path in sorted(directory.iterdir()):
            if _is_locked(path):
                return unquote(path.name.partition("_")[2])
    return None


def _is_locked(path: Path) -> bool:
    from filelock import FileLock  # Imported only if a server has left a file.

    try:
        with FileLock(path, blocking=False):
            return False
    except TimeoutError:
        return True


def _remove_file(path: Path) -> None:
    with suppress(OSError):  # Windows cannot remove a file that is open.
        path.unlink()
