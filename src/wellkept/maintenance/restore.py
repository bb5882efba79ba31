"""Returns a store to the state of a backup.

The rows are replaced in one transaction on the live database, so a crash changes nothing and running processes see an
ordinary write. The backup itself is never opened: a working copy is migrated, restricted and then copied in.
"""

import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, replace
from itertools import batched, count
from pathlib import Path

from wellkept.core.context import Engine
from wellkept.domain.results import MessageResult
from wellkept.errors import InvalidInput, NotFound, Unavailable, WellkeptError
from wellkept.maintenance import markdown_files
from wellkept.maintenance.backup import create_backup, create_empty_directory
from wellkept.maintenance.database_copy import is_empty_store, passage_to_row
from wellkept.maintenance.repair import check_leaks
from wellkept.maintenance.restore_access import Restrictions, read_history, restrict_backup
from wellkept.settings import Settings
from wellkept.storage import import_digests, records, restore, sync_state
from wellkept.storage.connect import DATABASE_FILE
from wellkept.storage.database import Transaction
from wellkept.storage.sqlite import recovery
from wellkept.text.markdown import format_count
from wellkept.timestamps import read_system_clock

_BATCH_SIZE = 1024


@dataclass(frozen=True, kw_only=True)
class RestoredBackup(MessageResult):
    records: int
    removed: int  # Records that were stored after the backup.
    left_out: int  # Records of the backup that were erased since.
    unshared: int
    revoked_keys: int
    replaced_path: str | None = None  # A backup of the store as it was before.
    message: str = ""


def restore_backup(
    settings: Settings,
    path: Path,
    open_engine: Callable[[Settings], Engine],
    *,
    replaced_directory: Path | None = None,
    include_erased: bool = False,
) -> RestoredBackup:
    """Restore the backup at `path`. The current store is first saved to `replaced_directory`, by default beside it."""
    backup_file = _find_backup_file(settings, path)
    replaced_directory = (replaced_directory or _name_replaced_directory(backup_file.parent)).expanduser().absolute()
    live_file = settings.home / DATABASE_FILE
    with _open_working_copy(settings, backup_file) as backup:
        is_damaged = not settings.database_url and live_file.exists() and recovery.is_damaged(live_file)
        if is_damaged:
            result = _restore_over_damaged_file(backup, settings, replaced_directory)
        else:
            with closing(open_engine(settings)) as engine:
                result = _restore_over_store(backup, engine, replaced_directory, include_erased=include_erased)
    with closing(open_engine(settings)) as engine:
        try:
            warnings = markdown_files.synchronize_files(engine)
            with engine.database.write_global() as tx:
                restore.delete_replaced_file_rows(tx)
            engine.database.vacuum(thorough=False)
            warnings += (check.message for check in check_leaks(engine))  # The backup may predate a repair.
        except WellkeptError as error:
            warnings = [f"The markdown files are outdated until `wellkept reindex` is run. {error}"]
    return replace(result, message="\n".join([*_describe_result(result, path, is_damaged=is_damaged), *warnings[:10]]))


def _find_backup_file(settings: Settings, path: Path) -> Path:
    path = path.expanduser().resolve()
    backup_file = path / DATABASE_FILE if path.is_dir() else path
    if not backup_file.is_file():
        raise NotFound(f"{path} is not a backup: it has no {DATABASE_FILE}. Name a directory that `backup` wrote.")
    if not settings.database_url and backup_file == (settings.home / DATABASE_FILE).resolve():
        raise InvalidInput(f"{path} is the store itself. Name a directory that `wellkept backup` wrote.")
    return backup_file


def _name_replaced_directory(backup_directory: Path) -> Path:
    """Not in the data directory, where a purged text must be in no file."""
    name = f"wellkept-replaced-{read_system_clock():%Y%m%d-%H%M%S}"
    candidates = (backup_directory.parent / (f"{name}-{number}" if number > 1 else name) for number in count(1))
    return next(candidate for candidate in candidates if not candidate.exists())


@contextmanager
def _open_working_copy(settings: Settings, backup_file: Path) -> Iterator[Engine]:
    with tempfile.TemporaryDirectory(prefix="wellkept-restore-") as home:
        recovery.copy_database_files(backup_file, Path(home, DATABASE_FILE))
        if recovery.is_damaged(Path(home, DATABASE_FILE)):
            raise InvalidInput(f"{backup_file} is damaged or is not a backup, so nothing was restored.")
        with closing(_open_plain_engine(settings, Path(home))) as backup:
            with backup.database.read_global() as tx:
                if is_empty_store(tx):
                    raise InvalidInput(f"{backup_file} holds no store, so nothing was restored.")
            yield backup


def _open_plain_engine(settings: Settings, home: Path) -> Engine:
    return Engine(replace(settings, home=home, database_url=None, files=False), download_timeout=0)


def _restore_over_store(
    backup: Engine, engine: Engine, replaced_directory: Path, *, include_erased: bool
) -> RestoredBackup:
    with engine.database.read_global() as tx:
        was_empty = is_empty_store(tx)
    if not was_empty:
        markdown_files.synchronize_files(engine)  # So that the saved store has the latest edits.
    with engine.database.write_global() as tx:
        if is_empty_store(tx):
            # Markdown files without a database are the remains of a store whose later history is lost.
            is_new = not markdown_files.has_markdown_files(engine.settings)
            return _replace_rows(backup, engine.settings, tx, trusts_backup=is_new)
        with _explain_save_errors():
            create_backup(engine.settings, replaced_directory)
            markdown_files.copy_markdown_files(engine, replaced_directory / "memories")
        result = _replace_rows(backup, engine.settings, tx, include_erased=include_erased)
    return replace(result, replaced_path=str(replaced_directory))


def _restore_over_damaged_file(backup: Engine, settings: Settings, replaced_directory: Path) -> RestoredBackup:
    live_file = settings.home / DATABASE_FILE
    with _explain_save_errors():
        create_empty_directory(replaced_directory)
        recovery.copy_database_files(live_file, replaced_directory / DATABASE_FILE)
    home = backup.settings.home / "restored"
    with closing(_open_plain_engine(settings, home)) as engine, engine.database.write_global() as tx:
        result = _replace_rows(backup, settings, tx)
    recovery.overwrite_database(home / DATABASE_FILE, live_file)
    return replace(result, replaced_path=str(replaced_directory))


@contextmanager
def _explain_save_errors() -> Iterator[None]:
    try:
        yield
    except (OSError, WellkeptError) as error:
        raise Unavailable(
            f"Nothing was restored, because the current store could not be saved first. {error} "
            "--save-to sets where it is saved."
        ) from None


def _replace_rows(
    backup: Engine, settings: Settings, tx: Transaction, *, trusts_backup: bool = False, include_erased: bool = False
) -> RestoredBackup:
    """With `trusts_backup`, keys and shared URLs work as they did in the backup."""
    is_empty = is_empty_store(tx)
    with backup.database.write_global() as backup_tx:
        backup_states = restore.get_record_states(backup_tx)
        restore.raise_counters(backup_tx, restore.get_counters(tx))
    history = read_history(tx, backup_states)
    restrictions = Restrictions()
    if not trusts_backup:
        restrictions = restrict_backup(backup, backup_states, tx, history, include_erased=include_erased)
    purge_digests = [] if include_erased else restore.list_purge_digests(tx)

    with backup.database.read_global() as backup_tx:
        restore.raise_counters(tx, restore.get_counters(backup_tx))
        # With the backup's file rows, edits that were made since are imported as edits.
        for table in restore.list_content_tables() + (["files"] if is_empty else []):
            restore.replace_table(backup_tx, tx, table)
        with tx.defer_indexes() if is_empty else nullcontext():
            for namespace in records.list_namespaces(tx):
                _replace_passages(backup_tx.for_namespace(namespace), tx.for_namespace(namespace))
        revoked_count = restore.merge_keys(backup_tx, tx, None if trusts_backup else backup.now())
        new_states = restore.get_record_states(backup_tx)

    for namespace, digest, seq in purge_digests:  # They keep an import from adding a purged record again.
        import_digests.add_digests(tx.for_namespace(namespace), [(digest, seq if history.is_shared else 0)])
    sync_state.invalidate_manifests(tx)
    removed_keys = history.states.keys() - new_states.keys()
    restore.set_replaced_keys(tx, (history.replaced_keys - new_states.keys()) | removed_keys)
    markdown_files.reassign_file_rows(tx, settings, backup_states if is_empty else history.states, new_states)
    return RestoredBackup(
        records=len(new_states),
        removed=len(removed_keys),
        left_out=restrictions.erased_count,
        unshared=restrictions.unshared_count,
        revoked_keys=revoked_count,
    )


def _replace_passages(backup_tx: Transaction, tx: Transaction) -> None:
    """Change only the passages that differ. Running processes apply these changes to their in-memory indexes."""
    old_hashes, new_hashes = _hash_passages(tx), _hash_passages(backup_tx)
    changed_seqs = {seq for seq, _ in old_hashes.items() ^ new_hashes.items()}
    for seqs in batched(sorted(changed_seqs & old_hashes.keys()), _BATCH_SIZE):
        tx.remove_passages(seqs)
    passages = (passage for passage in backup_tx.iter_passages() if int(passage.header["record"]) in changed_seqs)
    for batch in batched(passages, _BATCH_SIZE):
        tx.add_passages(batch)


def _hash_passages(tx: Transaction) -> dict[int, int]:
    hashes: dict[int, int] = defaultdict(int)
    for passage in tx.iter_passages():
        hashes[int(passage.header["record"])] += hash(repr(passage_to_row(passage)))
    return hashes


def _describe_result(result: RestoredBackup, path: Path, *, is_damaged: bool) -> Iterator[str]:
    yield f"Restored {format_count(result.records, 'record')} from {path}."
    if is_damaged:
        yield f"The damaged database is saved in {result.replaced_path}. Restart the servers and clients that use it."
    elif result.replaced_path:
        yield (
            f"Removed {format_count(result.removed, 'newer record')}. The previous state is saved in "
            f"{result.replaced_path}. To undo this, restore that directory; otherwise delete it."
        )
    if result.left_out:
        yield (
            f"Left out {format_count(result.left_out, 'record')} purged, burned or expired since. "
            "--include-erased restores purged ones."
        )
    if result.unshared:
        yield (
            f"Made {format_count(result.unshared, 'shared memory', 'shared memories')} private, because the current "
            "store did not share the same text. `wellkept share` gives a new URL."
        )
    if result.revoked_keys:
        yield (
            f"Revoked {format_count(result.revoked_keys, 'API key')} that the current store did not confirm. "
            "`wellkept keys create` makes new ones."
        )
