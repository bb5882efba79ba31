"""Reads the stored vectors of records, so that a change of metadata needs no embedding."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wellkept.storage.database import Transaction


class PassageVector(NamedTuple):
    vector: NDArray[np.int8] | None
    bits: bytes


def get_by_seqs(tx: Transaction, seqs: Collection[int], embedding_model_id: int) -> dict[int, list[PassageVector]]:
    """Return the vectors of each record that this model embedded, in the order of its passages."""
    column = "CAST(p.vector AS real[])" if tx.dialect == "postgres" else "p.vector"
    sql = f"""SELECT p.record, p.id, p.space, {column}, t.bits FROM passages p
              LEFT JOIN passage_tokens t ON t.namespace = p.namespace AND t.id = p.id
              WHERE p.namespace = :namespace AND p.record IN :seqs"""
    vectors: dict[int, list[PassageVector]] = {}
    for seq, _, model_id, value, bits in sorted(tx.fetch_rows(sql, seqs=list(seqs)), key=lambda row: row[1]):
        if model_id == embedding_model_id:
            vectors.setdefault(seq, []).append(PassageVector(_decode_vector(value), bits or b""))
    return vectors


def _decode_vector(value: bytes | list[float] | None) -> NDArray[np.int8] | None:
    if value is None:
        return None
    return np.frombuffer(value, np.int8) if isinstance(value, bytes) else np.array(value, np.int8)
