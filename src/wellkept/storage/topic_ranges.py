"""Finds live memories by their topic keys, in any project."""

from collections.abc import Collection

from wellkept.storage.database import Transaction
from wellkept.storage.records import VISIBLE

_FROM = f"FROM records r WHERE r.namespace = :namespace AND r.topic_key IS NOT NULL AND {VISIBLE}"


def get_seqs_by_topic_keys(tx: Transaction, topic_keys: Collection[str]) -> dict[str, int]:
    """Return the newest memory with each key."""
    sql = f"SELECT r.topic_key, r.seq {_FROM} AND r.topic_key IN :keys"
    return dict(sorted(tx.fetch_rows(sql, keys=list(topic_keys)))) if topic_keys else {}


def get_seqs_by_topic_prefix(tx: Transaction, prefix: str) -> dict[str, int]:
    """As `get_seqs_by_topic_keys`, for the keys that continue `prefix` with hexadecimal digits."""
    sql = f"SELECT r.topic_key, r.seq {_FROM} AND r.topic_key > :prefix AND r.topic_key < :end"
    return dict(sorted(tx.fetch_rows(sql, prefix=prefix, end=prefix + "z")))
