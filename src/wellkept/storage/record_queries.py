"""Queries that list records without the passage index: listings, briefings and review pages."""

import json
from collections.abc import Iterator
from typing import Any

from wellkept.domain.records import COMPLETABLE_TYPES, TEMP_LIFETIME, Record
from wellkept.storage.database import Row, Transaction
from wellkept.storage.records import FROM, VISIBLE, get_by_seqs
from wellkept.storage.search import Filter
from wellkept.timestamps import NEVER

_ORDERS = {
    "recent": "r.created_at DESC, r.seq DESC",
    "updated": "r.updated_at DESC, r.seq DESC",
    "most_accessed": "coalesce(u.access_count, 0) DESC, r.created_at DESC, r.seq DESC",
}


def list_memories(tx: Transaction, search_filter: Filter, order: str, limit: int, offset: int) -> list[Record]:
    """Return saved memories in the order `recent`, `updated` or `most_accessed`."""
    condition, parameters = _build_conditions(search_filter)
    sql = f"SELECT r.seq {FROM} AND {condition} ORDER BY {_ORDERS[order]} LIMIT :limit OFFSET :offset"
    seqs = [seq for (seq,) in tx.fetch_rows(sql, limit=limit, offset=offset, **parameters)]
    records_by_seq = get_by_seqs(tx, seqs)
    return [records_by_seq[seq] for seq in seqs]


def count_memories(tx: Transaction, search_filter: Filter) -> int:
    condition, parameters = _build_conditions(search_filter)
    return int(
        tx.fetch_value(f"SELECT count(*) FROM records r WHERE r.namespace = :namespace AND {condition}", **parameters)
    )


def get_importance_inputs(tx: Transaction, search_filter: Filter) -> list[Row]:
    """Return the seq, type, `importance`, access count, `stated_at` and `last_accessed` of each matching memory."""
    condition, parameters = _build_conditions(search_filter)
    columns = "r.seq, r.type, r.importance, coalesce(u.access_count, 0), r.stated_at, coalesce(u.last_accessed, 0)"
    return tx.fetch_rows(f"SELECT {columns} {FROM} AND {condition}", **parameters)


def _build_conditions(search_filter: Filter) -> tuple[str, dict[str, Any]]:
    conditions = [
        "r.kind <> 'message'",
        "r.type = :type" if search_filter.type else "r.kind = 'memory'",
        VISIBLE,
        f"(r.type <> 'temp' OR r.stated_at + {TEMP_LIFETIME} > :now)",  # With VISIBLE, this is `get_recall_expiry`.
    ]
    negation = "NOT " if search_filter.outside_projects else ""
    optional_conditions = {
        f"{negation}coalesce(r.project, '') IN :projects": search_filter.projects,
        "r.channel_id = :channel": search_filter.channel,
        "r.created_at >= :after": search_filter.after,
        "r.created_at < :before": search_filter.before,
        "r.seq IN :included": search_filter.included_seqs,
        "NOT r.seq IN :excluded": search_filter.excluded_seqs or None,
    }
    conditions += [condition for condition, value in optional_conditions.items() if value is not None]
    tags = {f"tag{i}": tag for i, tag in enumerate(search_filter.tags)}
    conditions += [f"r.seq IN (SELECT seq FROM tags WHERE namespace = :namespace AND tag = :{name})" for name in tags]
    lists = {
        "projects": [project or "" for project in search_filter.projects or ()],
        "included": list(search_filter.included_seqs or ()),
        "excluded": list(search_filter.excluded_seqs),
    }
    scalars = {
        "type": search_filter.type,
        "channel": search_filter.channel,
        "after": search_filter.after,
        "before": search_filter.before,
    }
    return " AND ".join(conditions), scalars | lists | tags


def iter_extras(tx: Transaction, search_filter: Filter) -> Iterator[tuple[int, Any]]:
    """Yield the seq and `extra` of each matching memory that has one. `search_filter.extra` is not applied."""
    condition, parameters = _build_conditions(search_filter)
    sql = f"SELECT r.seq, r.extra FROM records r WHERE r.namespace = :namespace AND r.extra <> '{{}}' AND {condition}"
    return ((seq, json.loads(extra)) for seq, extra in tx.stream_rows(sql, **parameters))


def list_task_seqs(tx: Transaction, done: bool, as_of: int | None) -> set[int]:
    """Return the goals and todos that are done, or open. One that has changed since `as_of` was open then."""
    rows = tx.fetch_rows(
        """SELECT seq FROM records WHERE namespace = :namespace AND kind <> 'message' AND type IN :types
           AND CASE WHEN updated_at > :as_of THEN 0 ELSE done END = :done""",
        types=list(COMPLETABLE_TYPES),
        as_of=NEVER if as_of is None else as_of,
        done=int(done),
    )
    return {seq for (seq,) in rows}


def list_projects(tx: Transaction) -> list[str]:
    """Return the sorted names of the projects that have a live memory or channel."""
    rows = tx.fetch_rows(
        f"""SELECT r.project FROM records r WHERE r.namespace = :namespace AND r.kind <> 'message' AND {VISIBLE}
            UNION SELECT project FROM channels WHERE namespace = :namespace AND deleted_at IS NULL"""
    )
    return sorted(name for (name,) in rows if name)
