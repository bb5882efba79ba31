"""Counts the records of a namespace."""

from typing import NamedTuple

from wellkept.storage.database import Transaction
from wellkept.storage.records import UNEXPIRED
from wellkept.timestamps import DAY

_LIVE = f"r.namespace = :namespace AND r.deleted_at IS NULL AND {UNEXPIRED}"


class RecordGroup(NamedTuple):
    """The live records that have one kind, type, project and creation day."""

    kind: str
    type: str
    project: str | None
    day: int  # Since 1970, in UTC.
    record_count: int


def list_record_groups(tx: Transaction) -> list[RecordGroup]:
    sql = f"""SELECT r.kind, r.type, r.project, r.created_at / {DAY}, count(*) FROM records r
              WHERE {_LIVE} GROUP BY 1, 2, 3, 4"""
    return [RecordGroup(*row) for row in tx.fetch_rows(sql)]


def count_tags(tx: Transaction) -> list[tuple[str, int]]:
    """Return each tag with the number of live records that have it."""
    return tx.fetch_rows(
        f"""SELECT t.tag, count(*) FROM tags t JOIN records r ON r.namespace = t.namespace AND r.seq = t.seq
            WHERE t.namespace = :namespace AND {_LIVE} GROUP BY t.tag"""
    )


def count_deleted_records(tx: Transaction) -> int:
    sql = f"SELECT count(*) FROM records r WHERE r.namespace = :namespace AND r.deleted_at IS NOT NULL AND {UNEXPIRED}"
    return int(tx.fetch_value(sql))


def measure_text_bytes(tx: Transaction) -> int:
    """Return the size of the content of all records and earlier versions."""
    sql = "SELECT coalesce(sum(octet_length(content)), 0) FROM {} WHERE namespace = :namespace"
    return sum(int(tx.fetch_value(sql.format(table))) for table in ("records", "versions"))


def measure_database_bytes(tx: Transaction) -> int:
    """Return the size of the whole database, with all of its namespaces."""
    if tx.dialect == "postgres":
        return int(tx.fetch_value("SELECT pg_database_size(current_database())"))
    return int(tx.fetch_value("SELECT page_count * page_size FROM pragma_page_count(), pragma_page_size()"))
