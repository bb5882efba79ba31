"""Digests of what was imported or captured, so that it is never added again."""

from collections.abc import Collection, Sequence

from wellkept.storage.database import Transaction


def find_digests(tx: Transaction, digests: Collection[bytes]) -> dict[bytes, int]:
    """The seq under which each known digest was stored. That record may have been purged since."""
    sql = "SELECT digest, seq FROM receipts WHERE namespace = :namespace AND digest IN :digests"
    return dict(tx.fetch_rows(sql, digests=list(digests))) if digests else {}


def add_digests(tx: Transaction, digests: Sequence[tuple[bytes, int]]) -> None:
    tx.execute_many(
        "INSERT INTO receipts (namespace, digest, seq) VALUES (:namespace, :digest, :seq) ON CONFLICT DO NOTHING",
        [{"digest": digest, "seq": seq} for digest, seq in digests],
    )


def remove_digest(tx: Transaction, digest: bytes) -> None:
    tx.execute("DELETE FROM receipts WHERE namespace = :namespace AND digest = :digest", digest=digest)


def list_digests_in_range(tx: Transaction, after: int, last: int) -> dict[int, list[bytes]]:
    """The digests of each seq in a range."""
    return _select_digests(tx, "seq > :after AND seq <= :last", after=after, last=last)


def list_digests_by_seqs(tx: Transaction, seqs: Collection[int]) -> dict[int, list[bytes]]:
    return _select_digests(tx, "seq IN :seqs", seqs=list(seqs)) if seqs else {}


def _select_digests(tx: Transaction, condition: str, **parameters: object) -> dict[int, list[bytes]]:
    digests_by_seq: dict[int, list[bytes]] = {}
    sql = f"SELECT seq, digest FROM receipts WHERE namespace = :namespace AND {condition} ORDER BY seq, digest"
    for seq, digest in tx.fetch_rows(sql, **parameters):
        digests_by_seq.setdefault(seq, []).append(digest)
    return digests_by_seq
