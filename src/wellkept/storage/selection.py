"""Selects the records that a bulk change applies to."""

from collections.abc import Sequence
from dataclasses import dataclass

from wellkept.storage.database import Transaction
from wellkept.storage.records import FROM, UNEXPIRED


@dataclass(frozen=True, kw_only=True)
class RecordFilter:
    """Conditions on memories and offloads, including sealed ones. None matches any value."""

    tags: Sequence[str] = ()
    type: str | None = None
    source: str | None = None
    project: str | None = None
    after: int | None = None
    before: int | None = None
    never_used: bool = False


def list_matching_seqs(tx: Transaction, record_filter: RecordFilter, *, deleted: bool | None) -> list[int]:
    """Return the seqs of the matching records, newest first. If `deleted` is None, both states match."""
    optional_conditions = {
        "r.type = :type": record_filter.type,
        "r.source = :source": record_filter.source,
        "r.project = :project": record_filter.project,
        "r.created_at >= :after": record_filter.after,
        "r.created_at < :before": record_filter.before,
        "u.seq IS NULL": record_filter.never_used or None,
        f"r.deleted_at IS {'NOT NULL' if deleted else 'NULL'}": deleted,
    }
    conditions = [condition for condition, value in optional_conditions.items() if value is not None]
    tags = {f"tag{index}": tag for index, tag in enumerate(record_filter.tags)}
    conditions += [f"r.seq IN (SELECT seq FROM tags WHERE namespace = :namespace AND tag = :{name})" for name in tags]
    sql = f"""SELECT r.seq {FROM} AND {" AND ".join(["r.kind <> 'message'", UNEXPIRED, *conditions])}
              ORDER BY r.created_at DESC, r.seq DESC"""
    return [seq for (seq,) in tx.fetch_rows(sql, **vars(record_filter), **tags)]


def list_project_seqs(tx: Transaction, project: str) -> list[int]:
    """Return the seqs of the project's records of every kind and state."""
    sql = "SELECT seq FROM records WHERE namespace = :namespace AND project = :project ORDER BY seq"
    return [seq for (seq,) in tx.fetch_rows(sql, project=project)]
