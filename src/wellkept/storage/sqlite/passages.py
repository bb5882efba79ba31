"""Rows of passages in SQLite."""

from collections.abc import Sequence

import numpy as np

from wellkept.storage.database import Row, Transaction
from wellkept.storage.search import Passage


def add_passages(tx: Transaction, passages: Sequence[Passage]) -> None:
    if not passages:
        return
    rows = [
        {
            "id": id_,
            "record": int(passage.header["record"]),
            "space": passage.embedding_model_id,
            "head": passage.header.tobytes(),
            "terms": np.array(passage.terms, "<i4").tobytes(),
            "vector": None if passage.vector is None else passage.vector.tobytes(),
            "bits": passage.bits,
        }
        for id_, passage in enumerate(passages, start=tx.allocate_seqs(len(passages)))
    ]
    tx.execute_many(
        """INSERT INTO passages (namespace, id, record, space, head, terms, vector)
           VALUES (:namespace, :id, :record, :space, :head, :terms, :vector)""",
        rows,
    )
    tx.execute_many(
        "INSERT INTO passage_tokens (namespace, id, bits) VALUES (:namespace, :id, :bits)",
        [row for row in rows if row["bits"]],
    )


def remove_passages(tx: Transaction, records: Sequence[int]) -> None:
    sql = "DELETE FROM passages WHERE namespace = :namespace AND record IN :records RETURNING id"
    if ids := [id_ for (id_,) in tx.fetch_rows(sql, records=records)]:
        tx.execute("DELETE FROM passage_tokens WHERE namespace = :namespace AND id IN :ids", ids=ids)
        counter = tx.allocate_seqs()
        tx.execute_many(
            "INSERT INTO removed_passages (namespace, counter, id) VALUES (:namespace, :counter, :id)",
            [{"counter": counter, "id": id_} for id_ in ids],
        )


def list_added_after(tx: Transaction, counter: int, space: int, limit: int) -> list[Row]:
    """Return the id, header, terms and vector of the passages after `counter`. Another model's vector is None."""
    return tx.fetch_rows(
        """SELECT id, head, terms, CASE WHEN space = :space THEN vector END FROM passages
           WHERE namespace = :namespace AND id > :counter ORDER BY id LIMIT :limit""",
        counter=counter,
        space=space,
        limit=limit,
    )


def get_last_changes(tx: Transaction, counter: int) -> list[Row]:
    """Return the newest stored passage and the newest removal, among those up to the change counter `counter`."""
    queries = (
        "SELECT id, head FROM passages WHERE namespace = :namespace AND id <= :counter ORDER BY id DESC LIMIT 1",
        """SELECT counter, id FROM removed_passages WHERE namespace = :namespace AND counter <= :counter
           ORDER BY counter DESC, id DESC LIMIT 1""",
    )
    return [row for sql in queries for row in tx.fetch_rows(sql, counter=counter)]


def list_removed_after(tx: Transaction, counter: int) -> list[int]:
    sql = "SELECT id FROM removed_passages WHERE namespace = :namespace AND counter > :counter"
    return [id_ for (id_,) in tx.fetch_rows(sql, counter=counter)]


def load_token_bits(tx: Transaction, ids: Sequence[int]) -> dict[int, bytes]:
    sql = "SELECT id, bits FROM passage_tokens WHERE namespace = :namespace AND id IN :ids"
    return dict(tx.fetch_rows(sql, ids=ids))
