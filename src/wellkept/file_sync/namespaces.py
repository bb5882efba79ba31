"""Finds, locks and removes the directories of namespaces."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from wellkept.core.context import Context, Engine
from wellkept.domain.constraints import NAMESPACE_PATTERN
from wellkept.domain.records import DEFAULT_NAMESPACE
from wellkept.errors import LockBusy, Unavailable
from wellkept.file_sync.directory import NAMESPACE_FILE, MemoryDirectory, get_files_root, list_files_roots
from wellkept.file_sync.paths import GLOBAL_DIRECTORY, get_namespace_directory_name
from wellkept.storage import files, records

_GENERATED_PATH = re.compile(r"/\d{4}-\d\d-\d\d-[^/]*-[0-9a-f]{8}\.md$")


def discover_namespaces(engine: Engine) -> list[str]:
    """Return the namespaces in the database, and those that only have a directory."""
    with engine.database.read_global() as tx:
        namespaces = {DEFAULT_NAMESPACE, *records.list_namespaces(tx)}
    for files_root in list_files_roots(engine.settings):
        known_names = set(map(get_namespace_directory_name, namespaces))
        paths = (path for path in files_root.glob("*/") if path.name not in known_names)
        namespaces.update(filter(None, (find_directory_namespace(engine, path) for path in paths)))
    return sorted(namespaces)


def find_directory_namespace(engine: Engine, path: Path) -> str | None:
    """Return the namespace of a child of the files root, or None for another directory of the user's vault."""
    if not NAMESPACE_PATTERN.fullmatch(path.name):
        with suppress(OSError, UnicodeError):
            namespace = (path / NAMESPACE_FILE).read_bytes().decode()
            return namespace if get_namespace_directory_name(namespace) == path.name else None
        return None
    with engine.database.read_transaction(path.name, 0) as tx:
        if path.name == DEFAULT_NAMESPACE or tx.get_counter():
            return path.name
    has_memory_files = any(
        file_path.startswith(f"{GLOBAL_DIRECTORY}/") or _GENERATED_PATH.search(file_path)
        for file_path, _ in MemoryDirectory(path, path.name).scan_files([])
    )
    return path.name if has_memory_files else None


@contextmanager
def lock_namespace_files(ctx: Context, *, wait: bool = True) -> Iterator[None]:
    """Let one process at a time import a namespace's files. Without `wait`, raise LockBusy instead of blocking."""
    if MemoryDirectory.from_context(ctx) is None:
        yield
        return
    from filelock import FileLock

    lock = FileLock(_get_lock_path(ctx))
    try:
        lock.acquire(blocking=wait)
    except TimeoutError:
        raise LockBusy(f"Cannot synchronize files: another process holds {lock.lock_file}. Retry later.") from None
    except OSError as error:
        raise Unavailable(f"Cannot synchronize files: the lock file cannot be used ({error.strerror}).") from None
    try:
        yield
    finally:
        lock.release()


def has_namespace_files(ctx: Context) -> bool:
    """Whether the caller's namespace has a directory, even while files are turned off."""
    namespace = ctx.caller.namespace
    files_root = get_files_root(replace(ctx.engine.settings, files=True), namespace)
    return files_root is not None and MemoryDirectory.from_namespace(files_root, namespace).root.exists()


def remove_namespace_files(ctx: Context) -> None:
    """Remove the directory, lock file and `files` rows of the caller's namespace, even while files are turned off.

    Call this outside any transaction, after erasing the namespace's records: a watcher rewrites the files of records
    that still exist. Raise Unavailable if a file cannot be removed; calling again then continues.
    """
    namespace = ctx.caller.namespace
    files_root = get_files_root(replace(ctx.engine.settings, files=True), namespace)
    try:
        with lock_namespace_files(ctx):
            if files_root:
                _remove_directory(MemoryDirectory.from_namespace(files_root, namespace))
            with ctx.write_transaction() as tx:
                files.delete_all_rows(tx)
        _get_lock_path(ctx).unlink(missing_ok=True)
    except OSError as error:
        raise Unavailable(f"Cannot remove the files of namespace {namespace!r} ({error.strerror}). Retry.") from None


def _remove_directory(directory: MemoryDirectory) -> None:
    if directory.root.is_symlink():
        # The target may be a vault, whose attachments and settings are not the namespace's.
        for path, _ in [] if directory.is_alias() else list(directory.scan_files([])):
            directory.remove_file(path)
        directory.root.unlink()
    elif directory.root.exists():
        shutil.rmtree(directory.root)


def _get_lock_path(ctx: Context) -> Path:
    return ctx.engine.settings.home / "locks" / f"{get_namespace_directory_name(ctx.caller.namespace)}.lock"
