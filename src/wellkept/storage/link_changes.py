"""Rows that record when each explicit link was last added, changed or removed."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from wellkept.storage.database import Row, Transaction


class LinkKey(NamedTuple):
    source: int
    target: int
    relation: str


def get_explicit_weights(tx: Transaction, seqs: Collection[int]) -> dict[LinkKey, float]:
    """Return the weight of each explicit link to or from the records `seqs`."""
    rows = _select_by_ends(tx, "links", "weight, automatic", seqs)
    return {LinkKey(*row[:3]): row[3] for row in rows if not row[4]}


def get_times(tx: Transaction, seqs: Collection[int]) -> dict[LinkKey, int]:
    """Return the time of the last change of each link to or from the records `seqs`, including removed links."""
    return {LinkKey(*row[:3]): row[3] for row in _select_by_ends(tx, "link_changes", "changed_at", seqs)}


def set_times(tx: Transaction, times: Mapping[LinkKey, int]) -> None:
    """Links whose source or target has been erased are skipped."""
    tx.execute_many(
        """INSERT INTO link_changes (namespace, source, target, relation, changed_at)
           SELECT s.namespace, s.seq, t.seq, :relation, :changed_at FROM records s, records t
           WHERE s.namespace = :namespace AND s.seq = :source AND t.namespace = :namespace AND t.seq = :target
           ON CONFLICT (namespace, source, target, relation) DO UPDATE SET changed_at = excluded.changed_at""",
        [key._asdict() | {"changed_at": timestamp} for key, timestamp in times.items()],
    )


def remove_explicit_link(tx: Transaction, key: LinkKey) -> None:
    """Unlike `links.remove_link`, this leaves the link in the other direction, which has its own change time."""
    sql = """DELETE FROM links
             WHERE namespace = :namespace AND source = :source AND target = :target AND relation = :relation"""
    tx.execute(sql, **key._asdict())
    tx.changed_seqs.add(key.source)


def _select_by_ends(tx: Transaction, table: str, columns: str, seqs: Collection[int]) -> list[Row]:
    sql = " UNION ALL ".join(
        f"SELECT source, target, relation, {columns} FROM {table} WHERE namespace = :namespace AND {end} IN :seqs"
        for end in ("source", "target")
    )
    return tx.fetch_rows(sql, seqs=list(seqs)) if seqs else []
