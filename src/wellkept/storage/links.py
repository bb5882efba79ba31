"""Rows of links between records, and of the pairs that the judge has yet to read."""

from collections.abc import Collection, Mapping

from wellkept.domain.records import COMPATIBLE_RELATION, Link
from wellkept.storage.database import Transaction
from wellkept.storage.records import VISIBLE

type Pair = tuple[int, int]  # Two seqs, the higher first. An automatic link is stored in this order too.

_PAIR = "namespace = :namespace AND source = :source AND target = :target"
_SELECT_PENDING = "SELECT source, target, cosine FROM pending_pairs WHERE namespace = :namespace"
_EITHER_WAY = """namespace = :namespace
                 AND (source = :source AND target = :target OR source = :target AND target = :source)"""


def _build_bidirectional_query(condition: str) -> str:
    return " UNION ALL ".join(
        f"""SELECT l.{near}, r.seq, r.id, r.project, r.created_at, r.stated_at, l.relation, l.weight, l.confidence,
                   l.automatic, {outgoing}
            FROM links l JOIN records r ON r.namespace = l.namespace AND r.seq = l.{far}
            WHERE l.namespace = :namespace AND l.{near} IN :seqs AND {condition}"""
        for near, far, outgoing in (("source", "target", 1), ("target", "source", 0))
    )


_TO_VISIBLE = _build_bidirectional_query(VISIBLE)
_TO_ANY = _build_bidirectional_query("1 = 1")


def to_pair(first_seq: int, second_seq: int) -> Pair:
    return max(first_seq, second_seq), min(first_seq, second_seq)


def get_by_seqs(tx: Transaction, seqs: Collection[int], *, include_hidden: bool = False) -> dict[int, list[Link]]:
    """Return each record's links, strongest first. With `include_hidden`, also those to deleted and sealed records."""
    rows = tx.fetch_rows(_TO_ANY if include_hidden else _TO_VISIBLE, seqs=list(seqs)) if seqs else []
    all_links = [Link(*row[:-2], automatic=bool(row[-2]), outgoing=bool(row[-1])) for row in rows]  # type: ignore[misc]
    links_by_seq: dict[int, list[Link]] = {seq: [] for seq in seqs}
    for link in sorted(all_links, key=lambda link: (-link.weight, link.other_seq)):
        links_by_seq[link.seq].append(link)
    return links_by_seq


def upsert_link(tx: Transaction, source: int, target: int, relation: str, weight: float) -> None:
    """Add or change an explicit link. The latest decision wins over any earlier one that it contradicts."""
    if relation == "updates":
        _break_cycles(tx, source, target)
        _delete_links(tx, f"{_EITHER_WAY} AND relation = '{COMPATIBLE_RELATION}'", source, target)
    elif relation == COMPATIBLE_RELATION:
        _delete_links(tx, f"{_EITHER_WAY} AND relation = 'updates' AND automatic = 0", source, target)
    tx.execute(
        """INSERT INTO links (namespace, source, target, relation, weight, automatic)
           VALUES (:namespace, :source, :target, :relation, :weight, 0)
           ON CONFLICT (namespace, source, target, relation) DO UPDATE SET weight = excluded.weight, automatic = 0""",
        source=source,
        target=target,
        relation=relation,
        weight=weight,
    )
    tx.changed_seqs.add(source)


def upsert_automatic_link(tx: Transaction, pair: Pair, weight: float, confidence: float) -> None:
    """Add an `updates` link, or raise the confidence of an automatic one. An explicit link is left as it is."""
    tx.execute(
        """INSERT INTO links (namespace, source, target, relation, weight, automatic, confidence)
           VALUES (:namespace, :source, :target, 'updates', :weight, 1, :confidence)
           ON CONFLICT (namespace, source, target, relation) DO UPDATE SET confidence = excluded.confidence
           WHERE links.automatic = 1 AND links.confidence < excluded.confidence""",
        source=pair[0],
        target=pair[1],
        weight=weight,
        confidence=confidence,
    )


def remove_link(tx: Transaction, source: int, target: int, relation: str) -> None:
    """Automatic links and COMPATIBLE_RELATION have no direction, so they are removed either way."""
    condition = f"(source = :source OR automatic = 1 OR relation = '{COMPATIBLE_RELATION}')"
    _delete_links(tx, f"{_EITHER_WAY} AND relation = :relation AND {condition}", source, target, relation=relation)
    tx.changed_seqs.add(source)


def remove_automatic(tx: Transaction, seq: int) -> None:
    """Remove the automatic links and pending pairs of a record whose text or project has changed."""
    for end in ("source", "target"):
        tx.execute(f"DELETE FROM links WHERE namespace = :namespace AND {end} = :seq AND automatic = 1", seq=seq)
        tx.execute(f"DELETE FROM pending_pairs WHERE namespace = :namespace AND {end} = :seq", seq=seq)


def add_pending_pairs(tx: Transaction, cosines: Mapping[Pair, float]) -> None:
    tx.execute_many(
        """INSERT INTO pending_pairs (namespace, source, target, cosine) VALUES (:namespace, :source, :target, :cosine)
           ON CONFLICT DO NOTHING""",
        [{"source": source, "target": target, "cosine": cosine} for (source, target), cosine in cosines.items()],
    )


def find_pending_pairs(tx: Transaction, seqs: Collection[int]) -> dict[Pair, float]:
    """Return the pending pairs that have one of `seqs`, each with its cosine."""
    sql = " UNION ".join(f"{_SELECT_PENDING} AND {end} IN :seqs" for end in ("source", "target"))
    return {
        (source, target): cosine for source, target, cosine in (tx.fetch_rows(sql, seqs=list(seqs)) if seqs else [])
    }


def list_pending_pairs(tx: Transaction, limit: int) -> dict[Pair, float]:
    """Return the newest pending pairs, each with its cosine."""
    rows = tx.fetch_rows(f"{_SELECT_PENDING} ORDER BY source DESC LIMIT :limit", limit=limit)
    return {(source, target): cosine for source, target, cosine in rows}


def remove_pending_pair(tx: Transaction, pair: Pair) -> bool:
    """Return whether the pair was still pending."""
    return bool(tx.fetch_rows(f"DELETE FROM pending_pairs WHERE {_PAIR} RETURNING 1", source=pair[0], target=pair[1]))


def _break_cycles(tx: Transaction, source: int, target: int) -> None:
    """Remove the explicit `updates` links into `source` from `target` and from all that `target` updates."""
    explicit_updates = "relation = 'updates' AND automatic = 0"
    reachable = f"""WITH RECURSIVE reachable (seq) AS (
                        SELECT CAST(:target AS BIGINT)
                        UNION SELECT l.target FROM links l JOIN reachable ON l.source = reachable.seq
                        WHERE l.namespace = :namespace AND {explicit_updates})
                    SELECT seq FROM reachable"""
    condition = f"namespace = :namespace AND target = :source AND {explicit_updates} AND source IN ({reachable})"
    _delete_links(tx, condition, source, target)


def _delete_links(tx: Transaction, condition: str, source: int, target: int, **parameters: str) -> None:
    sql = f"DELETE FROM links WHERE {condition} RETURNING source"
    tx.changed_seqs.update(seq for (seq,) in tx.fetch_rows(sql, source=source, target=target, **parameters))
