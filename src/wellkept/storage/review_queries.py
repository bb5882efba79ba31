"""Queries for the pairs of memories that contradict or replace each other."""

from collections.abc import Collection
from typing import NamedTuple

from wellkept.domain.links import DOUBTFUL_CONFIDENCE, HIGH_CONFIDENCE
from wellkept.domain.records import COMPATIBLE_RELATION
from wellkept.storage.database import Transaction
from wellkept.storage.links import Pair
from wellkept.storage.records import VISIBLE

REVIEWED_RELATIONS = ("updates", "contradicts", COMPATIBLE_RELATION)

_PAIRS = """
    SELECT CASE WHEN source > target THEN source ELSE target END AS later,
           CASE WHEN source > target THEN target ELSE source END AS earlier,
           max(CASE WHEN automatic = 0 AND relation <> 'contradicts' THEN 1 ELSE 0 END) AS is_decided,
           max(CASE WHEN relation = 'contradicts' THEN 1 ELSE 0 END) AS is_contradiction,
           max(confidence) AS confidence
    FROM links WHERE namespace = :namespace AND relation IN :relations GROUP BY 1, 2"""
_IS_VISIBLE = f"""EXISTS (SELECT 1 FROM records r
                          WHERE r.namespace = :namespace AND r.seq = p.{{}} AND r.kind = 'memory' AND {VISIBLE})"""
_IS_SETTLED = f"(is_decided = 1 OR is_contradiction = 0 AND confidence >= {HIGH_CONFIDENCE})"
_IS_OPEN = f"NOT {_IS_SETTLED} AND (is_contradiction = 1 OR confidence >= {DOUBTFUL_CONFIDENCE})"


class LinkRow(NamedTuple):
    source: int
    target: int
    relation: str
    weight: float
    confidence: float | None  # None for an explicit link.


def list_pairs(tx: Transaction, limit: int, offset: int, *, settled: bool) -> list[Pair]:
    """Return contradictions first, and the latest first within each kind."""
    return tx.fetch_rows(
        f"""SELECT later, earlier FROM ({_PAIRS}) p WHERE {_IS_SETTLED if settled else _IS_OPEN}
            AND {_IS_VISIBLE.format("later")} AND {_IS_VISIBLE.format("earlier")}
            ORDER BY is_contradiction DESC, later DESC, earlier DESC LIMIT :limit OFFSET :offset""",
        relations=list(REVIEWED_RELATIONS),
        limit=limit,
        offset=offset,
    )


def get_link_rows(tx: Transaction, seqs: Collection[int]) -> set[LinkRow]:
    """Return the links of REVIEWED_RELATIONS that start or end at one of `seqs`."""
    sql = " UNION ALL ".join(
        f"""SELECT source, target, relation, weight, CASE WHEN automatic = 1 THEN confidence END FROM links
            WHERE namespace = :namespace AND {end} IN :seqs AND relation IN :relations"""
        for end in ("source", "target")
    )
    return {LinkRow(*row) for row in tx.fetch_rows(sql, seqs=list(seqs), relations=list(REVIEWED_RELATIONS))}
