"""Queries that replace a store's rows by those of a backup. Transactions here are global unless stated otherwise."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from wellkept.batching import split_into_batches
from wellkept.domain.records import PUBLIC_NAMESPACE, Record
from wellkept.storage import files, records, tables
from wellkept.storage.database import Transaction
from wellkept.storage.files import FileRow
from wellkept.storage.migrations import list_shared_tables

# A restore replaces only these tables. A table that is listed nowhere is left as it is, so forgetting a new one
# cannot bring back a credential.
CONTENT_TABLES = frozenset(
    {
        "channels",
        "distilled",
        "end_users",
        "link_changes",
        "links",
        "pending_pairs",
        "pending_prompts",
        "project_aliases",
        "project_moves",
        "projects",
        "receipts",
        "records",
        "tags",
        "uses",
        "versions",
    }
)
# Tables that are left as they are, or merged by a function below. A test checks that every table is in one set.
STATE_TABLES = frozenset(
    {
        "api_keys",
        "files",
        "namespaces",
        "oauth_clients",
        "oauth_grants",
        "oauth_tokens",
        "password_guesses",
        "replaced_records",
        "run_inputs",
        "run_reads",
        "run_steps",
        "runs",
        "sign_ins",
        "sync_identities",
        "sync_peers",
        "sync_received_files",
        "sync_records",
    }
)
_BATCH_LIMITS = 1024, 16 << 20  # Rows and bytes.


class RecordKey(NamedTuple):
    namespace: str
    id: str


class RecordState(NamedTuple):
    seq: int
    row_hash: int  # Comparable within one process only.


def list_content_tables() -> list[str]:
    return [table for table in list_shared_tables() if table in CONTENT_TABLES]


def get_record_states(tx: Transaction) -> dict[RecordKey, RecordState]:
    """Copies in the public archive are left out."""
    columns = ["namespace", "id", "seq", *sorted(tx.get_columns("records"))]
    rows = (row for row in tables.read_rows(tx, "records", columns) if row[0] != PUBLIC_NAMESPACE)
    return {RecordKey(row[0], row[1]): RecordState(row[2], hash(row)) for row in rows}


def list_protected_records(tx: Transaction) -> list[Record]:
    """Return the shared and sealed records of the namespace of `tx`."""
    return records.select_records(tx, f"(r.visibility <> 'private' OR NOT ({records.UNSEALED}))")


def delete_content(tx: Transaction) -> None:
    """Delete the rows of CONTENT_TABLES in the namespace of `tx`."""
    for table in list_content_tables():
        tx.execute(f"DELETE FROM {table} WHERE namespace = :namespace")


def get_counters(tx: Transaction) -> dict[str, int]:
    return dict(tx.fetch_rows("SELECT namespace, counter FROM namespaces"))


def raise_counters(tx: Transaction, counters: Mapping[str, int]) -> None:
    """A counter never decreases: running processes would miss changes, and seqs would be reused."""
    tx.execute_many(
        """INSERT INTO namespaces (namespace, counter) VALUES (:name, :counter) ON CONFLICT (namespace)
           DO UPDATE SET counter = excluded.counter WHERE namespaces.counter < excluded.counter""",
        [{"name": name, "counter": counter} for name, counter in counters.items()],
    )


def replace_table(source_tx: Transaction, target_tx: Transaction, table: str) -> None:
    target_tx.execute(f"DELETE FROM {table}")
    columns = source_tx.get_columns(table)
    sized_rows = ((row, _measure_row(row)) for row in tables.read_rows(source_tx, table, columns))
    for batch in split_into_batches(sized_rows, *_BATCH_LIMITS):
        tables.insert_rows(target_tx, table, columns, batch)


def merge_keys(source_tx: Transaction, target_tx: Transaction, revoked_at: int | None) -> int:
    """Add the source's missing keys, revoked at `revoked_at`. Return how many working keys were revoked that way.

    A key that is revoked on either side ends up revoked.
    """
    columns = source_tx.get_columns("api_keys")
    target_digests = {digest for (digest,) in target_tx.fetch_rows("SELECT digest FROM api_keys")}
    revoked_count = 0
    for row in list(tables.read_rows(source_tx, "api_keys", columns)):
        key = dict(zip(columns, row, strict=True))
        if key["digest"] in target_digests:
            sql = "UPDATE api_keys SET revoked_at = coalesce(revoked_at, :revoked_at) WHERE digest = :digest"
            target_tx.execute(sql, revoked_at=key["revoked_at"], digest=key["digest"])
            continue
        if key["revoked_at"] is None and revoked_at is not None:
            key["revoked_at"] = revoked_at
            revoked_count += 1
        tables.insert_rows(target_tx, "api_keys", columns, [tuple(key.values())])
    return revoked_count


def list_purge_digests(tx: Transaction) -> list[tuple[str, bytes, int]]:
    """Return the namespace, digest and seq of each import digest whose record was purged."""
    return tx.fetch_rows(
        """SELECT d.namespace, d.digest, d.seq FROM receipts d
           WHERE NOT EXISTS (SELECT 1 FROM records r WHERE r.namespace = d.namespace AND r.seq = d.seq)"""
    )


def get_replaced_keys(tx: Transaction) -> set[RecordKey]:
    return set(map(RecordKey._make, tx.fetch_rows("SELECT namespace, id FROM replaced_records")))


def set_replaced_keys(tx: Transaction, keys: Collection[RecordKey]) -> None:
    tx.execute("DELETE FROM replaced_records")
    tables.insert_rows(tx, "replaced_records", ("namespace", "id"), sorted(keys))


def take_file_rows(tx: Transaction) -> list[FileRow]:
    """Delete and return the file rows of the namespace of `tx`, in seq order."""
    seqs = [seq for (seq,) in tx.fetch_rows("SELECT seq FROM files WHERE namespace = :namespace")]
    rows = list(files.get_by_seqs(tx, seqs).values())
    files.delete_all_rows(tx)
    return rows


def delete_replaced_file_rows(tx: Transaction) -> None:
    """Once its file is removed, a replaced memory needs no row. With one, a copy of the file would be rejected."""
    tx.execute(
        """DELETE FROM files WHERE pending = 0 AND path IS NULL
           AND (namespace, id) IN (SELECT namespace, id FROM replaced_records)
           AND NOT EXISTS (SELECT 1 FROM records r WHERE r.namespace = files.namespace AND r.seq = files.seq)"""
    )


def _measure_row(row: Iterable[object]) -> int:
    return sum(len(value) for value in row if isinstance(value, str | bytes))
