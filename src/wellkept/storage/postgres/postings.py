"""The posting list of each term, stored as one row for each block of passage ids.

A save appends to one short row for each of its terms, and a search reads a term's whole list in a few rows, where a
row for each posting would take thousands.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wellkept.storage.database import Transaction
from wellkept.storage.search import Passage

BLOCK_SIZE = 1024

_ENTRY = np.dtype([("offset", "<u2"), ("length", "u1")])


class PostingList(NamedTuple):
    ids: NDArray[np.int64]
    lengths: NDArray[np.uint8]


def add_postings(tx: Transaction, passages: Sequence[tuple[int, Passage]]) -> None:
    _append_entries(tx, _encode_entries(passages))


def remove_postings(tx: Transaction, passages: Sequence[tuple[int, Passage]]) -> None:
    entries_to_remove = _encode_entries(passages)
    terms, blocks = np.array(list(entries_to_remove), np.int64).reshape(-1, 2).T
    rows = tx.fetch_rows(
        """DELETE FROM postings WHERE ctid = ANY(ARRAY(
               SELECT (SELECT ctid FROM postings WHERE namespace = :namespace AND term = k.term AND block = k.block)
               FROM unnest(:terms::bigint[], :blocks::bigint[]) k (term, block)))
           RETURNING term, block, entries""",
        terms=terms,
        blocks=blocks,
    )
    remaining_rows = {}
    for term, block, blob in rows:
        entries = np.frombuffer(blob, _ENTRY)
        keep_mask = np.ones(BLOCK_SIZE, bool)
        keep_mask[np.frombuffer(entries_to_remove[term, block], _ENTRY)["offset"]] = False
        if remaining_entries := entries[keep_mask[entries["offset"]]].tobytes():
            remaining_rows[term, block] = remaining_entries
    _append_entries(tx, remaining_rows)


def load_postings(tx: Transaction, terms: Collection[int]) -> dict[int, PostingList]:
    posting_lists = dict.fromkeys(terms, PostingList(np.empty(0, np.int64), np.empty(0, np.uint8)))
    rows = tx.fetch_rows(
        """SELECT term, string_agg(entries, ''), string_agg(int8send(block) || int8send(length(entries)), '')
           FROM postings WHERE namespace = :namespace AND term = ANY(:terms::bigint[]) GROUP BY term""",
        terms=np.fromiter(terms, np.int64),
    )
    for term, blob, layout in rows:
        entries = np.frombuffer(blob, _ENTRY)
        blocks, sizes = np.frombuffer(layout, ">i8").reshape(-1, 2).T
        ids = (blocks * BLOCK_SIZE).repeat(sizes // _ENTRY.itemsize)
        ids += entries["offset"]
        posting_lists[term] = PostingList(ids, entries["length"])
    return posting_lists


def _encode_entries(passages: Sequence[tuple[int, Passage]]) -> dict[tuple[int, int], bytes]:
    """Return the encoded entries of the (id, passage) pairs, by term and block."""
    rows: dict[tuple[int, int], bytes] = {}
    for id_, passage in passages:
        block, offset = divmod(id_, BLOCK_SIZE)
        entry = np.array((offset, min(int(passage.header["length"]), 255)), _ENTRY).tobytes()
        for term in set(passage.terms):
            rows[term, block] = rows.get((term, block), b"") + entry
    return rows


def _append_entries(tx: Transaction, rows: dict[tuple[int, int], bytes]) -> None:
    if rows:
        terms, blocks = np.array(list(rows), np.int64).T
        tx.execute(
            """INSERT INTO postings (namespace, term, block, entries)
               SELECT :namespace, * FROM unnest(:terms::bigint[], :blocks::bigint[], :entries::bytea[])
               ON CONFLICT (namespace, term, block) DO UPDATE SET entries = postings.entries || excluded.entries""",
            terms=terms,
            blocks=blocks,
            entries=list(rows.values()),
        )
