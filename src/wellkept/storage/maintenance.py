"""Queries for pending embeddings, expired records and index consistency."""

from typing import NamedTuple

from wellkept.domain.records import Record
from wellkept.storage.database import Transaction
from wellkept.storage.records import UNSEALED, select_records

_INDEXED = f"FROM records r WHERE r.namespace = :namespace AND r.deleted_at IS NULL AND {UNSEALED}"
_PASSAGES = "FROM passages p WHERE p.namespace = :namespace"


def list_expired_records(tx: Transaction, since: int) -> list[Record]:
    return select_records(tx, "r.expires_at BETWEEN :since AND :now", since=since)


def list_unembedded_seqs(tx: Transaction, model_id: int, limit: int, *, include_pending: bool) -> list[int]:
    """Return the records embedded by a model other than `model_id` and, with `include_pending`, by none."""
    low, high = sorted((0, model_id))
    ranges = [
        "space < :low",
        "space > :low AND space < :high",
        "space > :high",
        *(["space = 0"] if include_pending else []),
    ]
    sql = " UNION ALL ".join(  # Each is a range of the index; `<>` would read all of it.
        f"""SELECT * FROM (SELECT record FROM passages WHERE namespace = :namespace AND {condition}
                           ORDER BY space LIMIT :limit) AS part"""
        for condition in ranges
    )
    return list(dict.fromkeys(seq for (seq,) in tx.fetch_rows(sql, low=low, high=high, limit=limit)))[:limit]


def list_unembedded_memory_seqs(tx: Transaction, model_id: int, limit: int) -> list[int]:
    """Return those of the newest `limit` saved memories that lack vectors of the model `model_id`."""
    sql = f"""SELECT newest.seq FROM (SELECT seq FROM records WHERE namespace = :namespace AND kind <> 'message'
                                      AND kind = 'memory' ORDER BY created_at DESC LIMIT :limit) AS newest
              WHERE EXISTS (SELECT 1 {_PASSAGES} AND p.record = newest.seq AND p.space <> :model_id)"""
    return [seq for (seq,) in tx.fetch_rows(sql, model_id=model_id, limit=limit)]


def lacks_vectors(tx: Transaction, seq: int, model_id: int) -> bool:
    sql = "SELECT 1 FROM passages WHERE namespace = :namespace AND record = :seq AND space <> :model_id LIMIT 1"
    return bool(tx.fetch_rows(sql, seq=seq, model_id=model_id))


def list_namespaces_needing_maintenance(tx: Transaction, model_id: int) -> list[str]:
    """Return namespaces with an expired record, a queued prompt or pair, or a passage not embedded by `model_id`."""
    sql = """SELECT namespace FROM namespaces n
             WHERE (SELECT min(expires_at) FROM records
                    WHERE namespace = n.namespace AND expires_at IS NOT NULL) <= :now
             OR EXISTS (SELECT 1 FROM pending_pairs WHERE namespace = n.namespace)
             OR EXISTS (SELECT 1 FROM pending_prompts WHERE namespace = n.namespace)
             OR (SELECT min(space) FROM passages WHERE namespace = n.namespace) <> :model_id
             OR (SELECT max(space) FROM passages WHERE namespace = n.namespace) <> :model_id"""
    return [name for (name,) in tx.fetch_rows(sql, model_id=model_id)]


class IndexCounts(NamedTuple):
    records: int  # Records that must be indexed.
    unindexed: int
    orphans: int  # Passages whose record is missing, deleted or sealed.
    pending: int  # Records without vectors of the current model.


def count_index_entries(tx: Transaction, model_id: int) -> IndexCounts:
    return IndexCounts(
        tx.fetch_value(f"SELECT count(*) {_INDEXED}"),
        tx.fetch_value(f"SELECT count(*) {_INDEXED} AND NOT EXISTS (SELECT 1 {_PASSAGES} AND p.record = r.seq)"),
        len(find_orphaned_passages(tx)),
        tx.fetch_value(f"SELECT count(DISTINCT p.record) {_PASSAGES} AND p.space <> :model_id", model_id=model_id),
    )


def find_orphaned_passages(tx: Transaction) -> list[int]:
    """Return the record seq of each passage whose record is missing, deleted or sealed."""
    sql = f"SELECT p.record {_PASSAGES} AND NOT EXISTS (SELECT 1 {_INDEXED} AND r.seq = p.record)"
    return [seq for (seq,) in tx.fetch_rows(sql)]


def check_integrity(tx: Transaction) -> list[str]:
    """Return up to 3 errors in SQLite's pages and indexes. PostgreSQL checks its pages when it reads them."""
    rows = tx.fetch_rows("PRAGMA integrity_check(3)") if tx.dialect == "sqlite" else []
    return [text for (text,) in rows if text != "ok"]
