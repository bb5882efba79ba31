"""Candidate search by exact scans of the in-memory index."""

from collections.abc import Collection, Sequence
from functools import reduce

import numkong
import numpy as np
from numpy.typing import NDArray

from wellkept.storage.arrays import concatenate_token_bits, find_sorted_indices, find_top_indices
from wellkept.storage.database import Transaction
from wellkept.storage.search import (
    NEIGHBOUR_RADIUS,
    PASSAGE_HEADER,
    Candidates,
    Filter,
    ScoredPassages,
    SimilarPassages,
    Statistics,
    compute_lexical_score,
    hash_name,
)
from wellkept.storage.sqlite.index import REMOVED, PassageIndex

_SCAN_CELLS = 1 << 21  # Bounds the memory of comparing many vectors at once.
_MAX_CACHED_MASKS = 3


class IndexSearch:
    """One transaction's searches."""

    def __init__(self, index: PassageIndex, tx: Transaction) -> None:
        self._index = index
        self._tx = tx
        self._postings: dict[int, tuple[NDArray[np.int32], NDArray[np.uint16]]] = {}
        self._masks: list[tuple[Filter, NDArray[np.bool_]]] = []
        self._last_scan: tuple[bytes, NDArray[np.float32]] | None = None

    def get_statistics(self, terms: Sequence[int]) -> Statistics:
        index = self._index
        live_count = index.size - index.removed_count
        frequencies = np.array([len(rows) for rows, _ in self._get_postings(terms)], np.int64)
        return Statistics(live_count, index.mean_vector, frequencies)

    def find_nearest(self, vector: NDArray[np.int8], search_filter: Filter, limit: int) -> ScoredPassages:
        rows, scores = self._scan_vectors(
            vector[None], self._get_filter_mask(search_filter) & (self._index["scale"] > 0)
        )
        nearest = self._select_top_passages(rows, scores[0], limit)
        return ScoredPassages(nearest.ids, nearest.headers, nearest.scores / np.float32(np.linalg.norm(vector)))

    def find_by_terms(
        self, terms: Sequence[int], weights: NDArray[np.float32], search_filter: Filter, limit: int
    ) -> ScoredPassages:
        weight_sums = np.zeros(self._index.size, np.float32)
        for (rows, _), weight in zip(self._get_postings(terms), weights, strict=True):
            weight_sums[rows] += weight
        term_rows = np.flatnonzero((weight_sums > 0) & self._get_filter_mask(search_filter))
        return self._select_top_passages(
            term_rows, compute_lexical_score(weight_sums[term_rows], self._index["length"][term_rows]), limit
        )

    def load_candidates(
        self, ids: NDArray[np.int64], seeds: NDArray[np.int64], terms: Sequence[int], search_filter: Filter
    ) -> Candidates:
        self._index.link_threads()
        rows = [ids]
        for side in (self._index["previous"], self._index["following"]):
            reached = seeds
            for _ in range(NEIGHBOUR_RADIUS):
                reached = side[reached]
                reached = reached[reached >= 0]
                rows.append(reached)
        selected_rows = np.unique(np.concatenate(rows))
        return self._gather_candidates(
            selected_rows[self._get_filter_mask(search_filter)[selected_rows]], self._get_postings(terms)
        )

    def find_records_with_terms(self, terms: Collection[int], search_filter: Filter) -> list[int]:
        allowed = self._get_filter_mask(search_filter)
        row_lists = (rows[allowed[rows]] for rows, _ in self._get_postings(list(terms)))
        records = (np.unique(self._index["record"][rows]) for rows in row_lists)
        return list(reduce(np.intersect1d, records)[::-1].tolist())

    def find_similar_passages(
        self, vectors: Sequence[NDArray[np.int8]], search_filter: Filter, limit: int
    ) -> list[SimilarPassages]:
        index = self._index
        stored_vectors = np.zeros((0, 0), np.int8) if index.vectors is None else index.vectors
        mask = self._get_filter_mask(search_filter) & (index["scale"] > 0)
        results = []
        step = max(1, _SCAN_CELLS // max(index.size, 1))
        for start in range(0, len(vectors), step):
            block = np.stack(vectors[start : start + step])
            rows, scores = self._scan_vectors(block, mask)
            for products, norm in zip(scores, np.linalg.norm(block, axis=1), strict=True):
                top = find_top_indices(products, limit)
                cosines = np.minimum(products[top] / np.float32(norm), 1)
                results.append(SimilarPassages(self._get_headers(rows[top]), cosines, stored_vectors[rows[top]]))
        return results

    def _get_postings(self, terms: Sequence[int]) -> list[tuple[NDArray[np.int32], NDArray[np.uint16]]]:
        if missing := [term for term in terms if term not in self._postings]:
            for term, (rows, counts) in zip(missing, self._index.postings.find_postings(missing), strict=True):
                live = self._index["until"][rows] != REMOVED if self._index.removed_count else slice(None)
                self._postings[term] = rows[live], counts[live]
        return [self._postings[term] for term in terms]

    def _get_filter_mask(self, search_filter: Filter) -> NDArray[np.bool_]:
        for cached_filter, mask in self._masks:
            if cached_filter is search_filter:
                return mask
        self._masks = [*self._masks[-_MAX_CACHED_MASKS:], (search_filter, self._compute_filter_mask(search_filter))]
        return self._masks[-1][1]

    def _compute_filter_mask(self, search_filter: Filter) -> NDArray[np.bool_]:
        index = self._index
        allowed: NDArray[np.bool_] = index["until"] > self._tx.now
        if search_filter.projects is not None:
            inside = reduce(
                np.logical_or, (index["project"] == hash_name(project) for project in search_filter.projects)
            )
            allowed &= inside != search_filter.outside_projects
        if search_filter.type is not None:
            allowed &= index["type"] == hash_name(search_filter.type, 4)
        if search_filter.channel is not None:
            allowed &= index["channel"] == hash_name(search_filter.channel)
        if search_filter.senders is not None:
            allowed &= reduce(np.logical_or, (index["sender"] == sender for sender in search_filter.senders))
        if search_filter.after is not None:
            allowed &= index["time"] >= search_filter.after
        if search_filter.before is not None:
            allowed &= index["time"] < search_filter.before
        if search_filter.flags:
            allowed &= index["flags"] & int(search_filter.flags) == int(search_filter.flags)
        for rows, _ in self._get_postings(search_filter.required_terms):
            tagged = np.zeros(index.size, bool)
            tagged[rows] = True
            allowed &= tagged
        if search_filter.included_seqs is not None:
            allowed &= np.isin(index["record"], list(search_filter.included_seqs))
        if search_filter.excluded_seqs:
            allowed &= ~np.isin(index["record"], list(search_filter.excluded_seqs))
        return allowed

    def _scan_vectors(
        self, queries: NDArray[np.int8], allowed: NDArray[np.bool_]
    ) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
        """Return the allowed rows, and each query's dot product with their unit vectors."""
        vectors, scales = self._index.vectors, self._index["scale"]
        rows = np.flatnonzero(allowed)
        if vectors is None or len(rows) == 0:
            return rows[:0], np.empty((len(queries), 0), np.float32)
        # One recall searches one vector under several filters.
        if self._last_scan is None or self._last_scan[0] != queries.tobytes():
            if len(rows) < len(allowed) // 8:  # For more rows, a full scan is faster than a gather.
                return rows, _compute_dot_products(queries, vectors[rows]) * scales[rows]
            scores = _compute_dot_products(queries, vectors)
            scores *= scales
            self._last_scan = queries.tobytes(), scores
        scores = self._last_scan[1]
        return rows, scores if len(rows) == len(allowed) else scores.take(rows, axis=1)

    def _select_top_passages(self, rows: NDArray[np.int64], scores: NDArray[np.float32], limit: int) -> ScoredPassages:
        top = find_top_indices(scores, limit)
        return ScoredPassages(rows[top], self._get_headers(rows[top]), scores[top])

    def _get_headers(self, rows: NDArray[np.int64]) -> NDArray[np.void]:
        headers = np.empty(len(rows), PASSAGE_HEADER)
        for name in PASSAGE_HEADER.names or ():
            headers[name] = self._index[name][rows]
        return headers

    def _gather_candidates(
        self, rows: NDArray[np.int64], postings: list[tuple[NDArray[np.int32], NDArray[np.uint16]]]
    ) -> Candidates:
        index = self._index
        headers = self._get_headers(rows)
        counts = np.zeros((len(rows), len(postings)), np.float32)
        int32_rows = rows.astype(np.int32)  # The postings' type, or `searchsorted` would convert all of them.
        for column, (term_rows, term_counts) in enumerate(postings):
            if len(term_rows):
                indexes = term_rows.searchsorted(int32_rows)
                counts[:, column] = term_counts.take(indexes, mode="clip") * (
                    term_rows.take(indexes, mode="clip") == int32_rows
                )
        vectors = np.zeros((len(rows), 0), np.int8) if index.vectors is None else index.vectors[rows]
        bits, bit_sizes = concatenate_token_bits(index.load_token_bits(self._tx, rows))
        return Candidates(
            headers=headers,
            vectors=vectors,
            counts=counts,
            bits=bits,
            bit_sizes=bit_sizes,
            previous=find_sorted_indices(rows, index["previous"][rows]),
            following=find_sorted_indices(rows, index["following"][rows]),
            starts_episode=index["previous"][rows] < 0,
        )


def _compute_dot_products(queries: NDArray[np.int8], vectors: NDArray[np.int8]) -> NDArray[np.float32]:
    products = np.empty((len(queries), len(vectors)), np.float32)
    numkong.cdist(queries, vectors, metric="dot", out=products)
    return products
