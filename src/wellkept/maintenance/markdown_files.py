"""Keeps the markdown directory consistent with a backup, restore or repair."""

import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from pathlib import Path

from wellkept.core.context import Caller, Context, Engine
from wellkept.file_sync.directory import MemoryDirectory, get_files_root, list_files_roots
from wellkept.file_sync.namespaces import discover_namespaces, lock_namespace_files
from wellkept.file_sync.reports import ReindexCounters
from wellkept.file_sync.synchronizer import synchronize_namespace
from wellkept.settings import Settings
from wellkept.storage import files, records, restore
from wellkept.storage.connect import DATABASE_FILE
from wellkept.storage.database import Transaction
from wellkept.storage.restore import RecordKey, RecordState


def has_markdown_files(settings: Settings) -> bool:
    return any(any(root.glob("*/**/*.md")) for root in list_files_roots(settings))


def import_edited_files(settings: Settings, open_engine: Callable[[Settings], Engine]) -> list[str]:
    """As `synchronize_files`, but this does not create a store that does not exist."""
    if not (has_markdown_files(settings) and (settings.home / DATABASE_FILE).exists()):
        return []
    with closing(open_engine(settings)) as engine:
        return synchronize_files(engine)


def synchronize_files(engine: Engine) -> list[str]:
    """Import edited files and write pending ones, in every namespace. Return the errors."""
    counters = ReindexCounters()
    for ctx, _ in _iter_directories(engine):
        with lock_namespace_files(ctx):
            synchronize_namespace(ctx, counters)
    return counters.errors


def copy_markdown_files(engine: Engine, output_directory: Path) -> None:
    """The database does not have users' comments and secrets, so the files themselves are kept."""
    for _, directory in _iter_directories(engine):
        for path, _signature in directory.scan_files([]):
            target = output_directory / directory.root.name / path
            target.parent.mkdir(0o700, parents=True, exist_ok=True)
            shutil.copy2(directory.root / path, target, follow_symlinks=False)


def reassign_file_rows(
    tx: Transaction,
    settings: Settings,
    old_states: Mapping[RecordKey, RecordState],
    new_states: Mapping[RecordKey, RecordState],
) -> None:
    """Attach the file rows, which describe the disk, to the restored records, and mark them pending.

    The marks commit with the restore, so after a crash the next synchronization completes it.
    """
    used_seqs = {(key.namespace, state.seq) for key, state in new_states.items()}
    for namespace in records.list_namespaces(tx):
        namespace_tx, root = tx.for_namespace(namespace), get_files_root(settings, namespace)
        for row in {row.id: row for row in restore.take_file_rows(namespace_tx)}.values():
            key = RecordKey(namespace, row.id)
            if state := new_states.get(key):
                is_missing = root and row.path and MemoryDirectory.from_namespace(root, namespace).is_missing(row.path)
                revision = 0 if is_missing or state != old_states.get(key) else row.revision
                row = row._replace(seq=state.seq, pending=1, revision=revision)
            else:
                seq = namespace_tx.allocate_seqs() if (namespace, row.seq) in used_seqs else row.seq
                row = row._replace(seq=seq, pending=int(row.pending or key in old_states))
            files.upsert_file(namespace_tx, row)


def _iter_directories(engine: Engine) -> Iterator[tuple[Context, MemoryDirectory]]:
    for namespace in discover_namespaces(engine):
        ctx = Context(engine, Caller(namespace=namespace))
        if directory := MemoryDirectory.from_context(ctx):
            yield ctx, directory
