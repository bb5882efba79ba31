"""Erases a whole namespace in short transactions, so that the writers of other namespaces barely wait."""

import time
from collections.abc import Callable

from wellkept.core.context import Context
from wellkept.core.record_writer import open_writer
from wellkept.storage import records, tables
from wellkept.storage.migrations import list_shared_tables

_RECORDS_PER_BATCH = 50
_ROWS_PER_BATCH = 1_000
_PAUSE_SECONDS = 0.005  # Longer than the interval at which other processes poll SQLite's write lock.


def erase_namespace(ctx: Context, remove_files: Callable[[Context], None] = lambda _ctx: None) -> int:
    """Erase the caller's namespace with its files and keys, and return the number of records.

    Only its name and change counter remain, by which other processes learn to drop their cached passages. Calling this
    again completes an interrupted erasure. A concurrent write is erased whole or kept whole. `remove_files` is called
    once the records are gone.
    """
    record_count = _erase_in_batches(ctx, [])
    remove_files(ctx)
    record_count += _erase_in_batches(ctx, [table for table in list_shared_tables() if table != "namespaces"])
    ctx.remove_erased_data(thorough=True)
    return record_count


def _erase_in_batches(ctx: Context, table_names: list[str]) -> int:
    """Erase the records and return their count. Only a transaction that finds none deletes rows of `table_names`."""
    record_count = 0
    while True:
        with open_writer(ctx) as writer:
            if batch := records.list_first_records(writer.tx, _RECORDS_PER_BATCH):
                writer.erase_rows(batch)
            elif max([0, *(tables.delete_rows(writer.tx, t, _ROWS_PER_BATCH) for t in table_names)]) < _ROWS_PER_BATCH:
                return record_count
        record_count += len(batch)
        ctx.flush_changes()
        _yield_write_lock()


def _yield_write_lock() -> None:
    time.sleep(_PAUSE_SECONDS)
