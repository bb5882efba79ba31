"""Reads, writes and empties whole tables, to copy a store or erase a namespace."""

from collections.abc import Iterator, Sequence

from wellkept.storage.database import Row, Transaction


def is_empty(tx: Transaction, table: str) -> bool:
    return not tx.fetch_rows(f"SELECT 1 FROM {table} LIMIT 1")


def read_rows(tx: Transaction, table: str, columns: Sequence[str]) -> Iterator[Row]:
    return tx.stream_rows(f"SELECT {', '.join(columns)} FROM {table}")


def delete_rows(tx: Transaction, table: str, limit: int) -> int:
    """Delete some of the namespace's rows, and return how many. Only tables with a row per record need `limit`."""
    condition = "namespace = :namespace"
    if "seq" in tx.get_columns(table):
        condition += f" AND seq IN (SELECT seq FROM {table} WHERE {condition} ORDER BY seq LIMIT :limit)"
    return len(tx.fetch_rows(f"DELETE FROM {table} WHERE {condition} RETURNING 1", limit=limit))


def insert_rows(tx: Transaction, table: str, columns: Sequence[str], rows: Sequence[Row]) -> None:
    names = [f"c{index}" for index in range(len(columns))]  # `:namespace` would be the transaction's own.
    tx.execute_many(
        f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join(f':{name}' for name in names)})",
        [dict(zip(names, row, strict=True)) for row in rows],
    )
