"""Rows of passages in PostgreSQL, consistent with their postings, facets and totals."""

from collections.abc import Iterator, Sequence

import numpy as np

from wellkept.storage.arrays import decode_passage
from wellkept.storage.database import Transaction
from wellkept.storage.postgres import facets, postings
from wellkept.storage.postgres.type_adapters import decode_vector
from wellkept.storage.search import NO_THREAD, Passage, compute_thread_keys
from wellkept.timestamps import NEVER

NEXT_ID = "SELECT coalesce(max(id) + 1, 0) FROM passages WHERE namespace = :namespace"

_REMOVAL_BATCH_SIZE = 1024
_TABLES = ("passages", "passage_tokens", "postings", "facets", "passage_totals")


def add_passages(tx: Transaction, passages: Sequence[Passage]) -> None:
    if not passages:
        return
    numbered = list(enumerate(passages, start=tx.fetch_value(NEXT_ID)))
    tx.execute_many(
        """WITH tokens AS (
               INSERT INTO passage_tokens (namespace, id, terms, bits) VALUES (:namespace, :id, :terms, :bits))
           INSERT INTO passages (namespace, id, record, space, time, until, thread, head, vector)
           VALUES (:namespace, :id, :record, :space, :time, :until, :thread, :head, :vector::real[]::halfvec)""",
        [
            {
                "id": id_,
                "record": int(passage.header["record"]),
                "space": passage.embedding_model_id,
                "time": int(passage.header["time"]),
                "until": None if passage.header["until"] == NEVER else int(passage.header["until"]),
                "thread": _get_thread_key(passage),
                "head": passage.header.tobytes(),
                "vector": None if passage.vector is None else passage.vector.astype(np.float32),
                "terms": np.array(passage.terms, "<i4").tobytes(),
                "bits": passage.bits,
            }
            for id_, passage in numbered
        ],
    )
    postings.add_postings(tx, numbered)
    facets.toggle_bits(tx, numbered)
    _update_totals(tx, passages, 1)


def remove_passages(tx: Transaction, records: Sequence[int]) -> None:
    for start in range(0, len(records), _REMOVAL_BATCH_SIZE):
        rows = tx.fetch_rows(
            """DELETE FROM passages WHERE namespace = :namespace AND record IN :records
               RETURNING id, head, space, halfvec_send(vector)""",
            records=records[start : start + _REMOVAL_BATCH_SIZE],
        )
        if rows:
            sql = "DELETE FROM passage_tokens WHERE namespace = :namespace AND id IN :ids RETURNING id, terms"
            terms: dict[int, bytes] = dict(tx.fetch_rows(sql, ids=[row[0] for row in rows]))
            removed = [
                (id_, decode_passage(header, terms[id_], model_id, _decode_vector(encoded)))
                for id_, header, model_id, encoded in rows
            ]
            postings.remove_postings(tx, removed)
            facets.toggle_bits(tx, removed)
            facets.delete_empty_bitmaps(tx, terms.keys())
            _update_totals(tx, [passage for _, passage in removed], -1)


def repair_passages(tx: Transaction) -> None:
    passage_count, token_row_count = (
        tx.fetch_value(f"SELECT count(*) FROM {table} WHERE namespace = :namespace") for table in _TABLES[:2]
    )
    if passage_count != token_row_count:
        intact_passages = list(iter_passages(tx))
        for table in _TABLES:
            tx.execute(f"DELETE FROM {table} WHERE namespace = :namespace")
        add_passages(tx, intact_passages)


def iter_passages(tx: Transaction) -> Iterator[Passage]:
    sql = """SELECT p.head, t.terms, p.space, halfvec_send(p.vector), t.bits
             FROM passages p JOIN passage_tokens t USING (namespace, id) WHERE namespace = :namespace ORDER BY id"""
    return (
        decode_passage(header, terms, model_id, _decode_vector(encoded), bits)
        for header, terms, model_id, encoded, bits in tx.stream_rows(sql)
    )


def _get_thread_key(passage: Passage) -> int | None:
    key = int(compute_thread_keys(*(passage.header[name] for name in ("flags", "channel", "project"))))
    return None if key == NO_THREAD else key


def _decode_vector(encoded: bytes | None) -> bytes | None:
    return None if encoded is None else decode_vector(encoded, ">f2").astype(np.int8).tobytes()


def _update_totals(tx: Transaction, passages: Sequence[Passage], sign: int) -> None:
    for model_id in {passage.embedding_model_id for passage in passages}:
        model_passages = [passage for passage in passages if passage.embedding_model_id == model_id]
        unit_vectors = [
            passage.vector * passage.header["scale"] for passage in model_passages if passage.vector is not None
        ]
        tx.execute(
            """INSERT INTO passage_totals AS t (namespace, space, passages, embedded, vector_sum)
               VALUES (:namespace, :space, :passages, :embedded, :sum::real[]::vector)
               ON CONFLICT (namespace, space) DO UPDATE
               SET passages = t.passages + :passages, embedded = t.embedded + :embedded,
                   vector_sum = CASE WHEN t.embedded + :embedded > 0
                       THEN coalesce(t.vector_sum + excluded.vector_sum, t.vector_sum, excluded.vector_sum) END""",
            space=model_id,
            passages=sign * len(model_passages),
            embedded=sign * len(unit_vectors),
            sum=sign * np.sum(unit_vectors, axis=0) if unit_vectors else None,
        )
