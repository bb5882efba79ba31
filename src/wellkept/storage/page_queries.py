"""Queries that only the web pages use."""

import re
from collections.abc import Collection, Sequence

from wellkept.domain.records import Record
from wellkept.storage.database import Transaction
from wellkept.storage.records import UNEXPIRED, UNSEALED, VISIBLE, select_records


def list_restorable_records(tx: Transaction, limit: int, offset: int) -> list[Record]:
    """Return deleted records, latest deletion first. A message that was deleted with its channel is omitted."""
    return select_records(
        tx,
        f"""r.deleted_at IS NOT NULL AND {UNEXPIRED} AND NOT (r.kind = 'message' AND EXISTS (
                SELECT 1 FROM channels c
                WHERE c.namespace = :namespace AND c.id = r.channel_id AND c.deleted_at = r.deleted_at))
            ORDER BY r.deleted_at DESC, r.seq DESC LIMIT :limit OFFSET :offset""",
        limit=limit,
        offset=offset,
    )


def list_sealed_records(tx: Transaction, limit: int, offset: int) -> list[Record]:
    return select_records(
        tx,
        f"""r.kind <> 'message' AND r.deleted_at IS NULL AND {UNEXPIRED} AND NOT ({UNSEALED})
            ORDER BY r.created_at DESC, r.seq DESC LIMIT :limit OFFSET :offset""",
        limit=limit,
        offset=offset,
    )


def find_existing_tags(tx: Transaction, tags: Collection[str]) -> set[str]:
    sql = "SELECT 1 FROM tags WHERE namespace = :namespace AND tag = :tag LIMIT 1"
    return {tag for tag in tags if tx.fetch_rows(sql, tag=tag)}


def find_records_with_substrings(
    tx: Transaction, substrings: Sequence[str], before_seq: int, limit: int
) -> list[Record]:
    """Return visible records that contain all `substrings` in any case, by descending seq. This scans the table."""
    operator = "ILIKE" if tx.dialect == "postgres" else "LIKE"
    conditions, patterns = [], {}
    for index, substring in enumerate(substrings):
        # SQLite ignores the case of ASCII letters only.
        variants = {substring} if substring.isascii() else {substring.lower(), substring.upper(), substring.title()}
        comparisons = []
        for number, variant in enumerate(sorted(variants)):
            name = f"pattern_{index}_{number}"
            patterns[name] = "%" + re.sub("[!%_]", r"!\g<0>", variant) + "%"
            columns = ("r.title", "coalesce(r.synopsis, r.content)")
            comparisons += [f"{column} {operator} :{name} ESCAPE '!'" for column in columns]
        conditions.append(f"({' OR '.join(comparisons)})")
    return select_records(
        tx,
        f"r.seq < :before_seq AND {VISIBLE} AND {' AND '.join(conditions)} ORDER BY r.seq DESC LIMIT :limit",
        before_seq=before_seq,
        limit=limit,
        **patterns,
    )
