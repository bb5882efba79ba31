"""Queries for `doctor --repair`."""

from collections.abc import Callable

from wellkept.domain.records import Record
from wellkept.storage import records
from wellkept.storage.database import Transaction


def find_value_changes(tx: Transaction, table: str, column: str, convert: Callable[[str], str]) -> dict[str, str]:
    """Return each value of `column` that `convert` changes, with its result."""
    sql = f"SELECT DISTINCT {column} FROM {table} WHERE namespace = :namespace AND {column} IS NOT NULL"
    return {old: new for (old,) in tx.stream_rows(sql) if (new := convert(old)) != old}


def convert_values(tx: Transaction, table: str, column: str, convert: Callable[[str], str]) -> int:
    """Replace each value of `column` by the result of `convert`. Return how many distinct values changed."""
    changes = find_value_changes(tx, table, column, convert)
    tx.execute_many(
        f"UPDATE {table} SET {column} = :new WHERE namespace = :namespace AND {column} = :old",
        [{"old": old, "new": new} for old, new in changes.items()],
    )
    return len(changes)


def list_channel_records(tx: Transaction, channel_id: str) -> list[Record]:
    """Return the messages of a channel and the memories that name it, including deleted ones."""
    return [
        record
        for kind in ("r.kind = 'message'", "r.kind <> 'message'")  # Each has its own partial index.
        for record in records.select_records(tx, f"{kind} AND r.channel_id = :channel", channel=channel_id)
    ]
