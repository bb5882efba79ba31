"""Candidate search in the tables, with no state between searches.

A filter becomes a mask over the namespace's passage ids, so the match count is known before a search starts.
A small set is scanned exactly. A large set uses the HNSW graph, and an exact scan if that returns too few rows.
"""

from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wellkept.storage.arrays import concatenate_token_bits, find_sorted_indices, find_top_indices
from wellkept.storage.database import Row, Transaction
from wellkept.storage.postgres import facets, postings
from wellkept.storage.postgres.facets import hash_facet, hash_flag_facets
from wellkept.storage.postgres.passages import NEXT_ID
from wellkept.storage.postgres.postings import PostingList
from wellkept.storage.postgres.type_adapters import decode_vector
from wellkept.storage.search import (
    EPISODE_GAP,
    MAX_TERM_COUNT,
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
from wellkept.timestamps import NEVER

# These two constants repeat the graph indexes' definitions.
FIRST_GRAPH_ID = 1024
_GRAPH_DIMENSIONS = (384, 768, 1024)
GRAPH_STEP_COST = 20  # Finding one more neighbour in the graph takes as long as comparing this many passages.
_MIN_GRAPH_STEPS = 64

_GRAPHS = ", ".join(f"'passages_graph_{size}'::regclass" for size in _GRAPH_DIMENSIONS)
_FROM_NAMESPACE = "FROM passages WHERE namespace = :namespace"
_IDS = "SELECT coalesce(string_agg(int8send(id), ''), '')"
_QUERY_VECTOR = "(SELECT :vector::real[]::halfvec)"
_TOTALS = f"""
    SELECT ({NEXT_ID}), ({_IDS} {_FROM_NAMESPACE} AND until <= :now),
           coalesce(sum(passages), 0)::bigint, max(embedded) FILTER (WHERE space = :space),
           string_agg(vector_send(vector_sum), '') FILTER (WHERE space = :space),
           (SELECT max(reltuples)::bigint FROM pg_class WHERE oid IN ({_GRAPHS}))
    FROM passage_totals WHERE namespace = :namespace"""
_SCAN = f"""
    SELECT id, head, vector <=> {_QUERY_VECTOR} AS distance {_FROM_NAMESPACE}
    AND id = ANY(:ids::bigint[]) AND space = :space AND vector IS NOT NULL ORDER BY distance, id LIMIT :limit"""
# CASE prevents the planner from using other indexes, and the mask from being read at other namespaces' ids.
_GRAPH = f"""
    SELECT id, head, vector::halfvec({{0}}) <=> {_QUERY_VECTOR} AS distance FROM passages
    WHERE id / {FIRST_GRAPH_ID} > 0 AND vector_dims(vector) = {{0}}
    AND CASE WHEN namespace = :namespace AND space = :space THEN get_bit(:mask::bytea, id) = 1 END
    ORDER BY distance LIMIT :limit"""
_PREVIOUS_ID, _FOLLOWING_ID = (
    f"""(SELECT CASE WHEN abs(n.time - p.time) <= {EPISODE_GAP} THEN n.id END FROM passages n
         WHERE n.namespace = p.namespace AND n.thread = p.thread
         AND (n.time, n.record, n.id) {side} (p.time, p.record, p.id)
         ORDER BY n.time {order}, n.record {order}, n.id {order} LIMIT 1)"""
    for side, order in (("<", "DESC"), (">", "ASC"))
)
_ID_CONDITION = "p.namespace = :namespace AND p.id = ANY(:ids::bigint[])"


class _Totals(NamedTuple):
    unexpired: NDArray[np.bool_]  # By id. The ids of removed passages are set too, but no index refers to them.
    passages: int
    mean_vector: NDArray[np.float32] | None
    graph_size: int  # An estimate, over all namespaces.


class TableSearch:
    """Runs the searches of one transaction."""

    def __init__(self, tx: Transaction, model_id: int) -> None:
        self._tx = tx
        self._model_id = model_id
        self._posting_cache: dict[int, PostingList] = {}
        self._masks: list[tuple[Filter, NDArray[np.bool_]]] = []

    def get_statistics(self, terms: Sequence[int]) -> Statistics:
        frequencies = np.array([len(posting_list.ids) for posting_list in self._get_postings(terms)], np.int64)
        return Statistics(self._totals.passages, self._totals.mean_vector, frequencies)

    def find_nearest(self, vector: NDArray[np.int8], search_filter: Filter, limit: int) -> ScoredPassages:
        rows = self._query_nearest(vector, search_filter, limit)
        ids = np.array([row[0] for row in rows], np.int64)
        return ScoredPassages(
            ids, _decode_headers(row[1] for row in rows), np.array([1 - row[2] for row in rows], np.float32)
        )

    def find_by_terms(
        self, terms: Sequence[int], weights: NDArray[np.float32], search_filter: Filter, limit: int
    ) -> ScoredPassages:
        allowed = self._get_filter_mask(search_filter)
        matched_weights, lengths = np.zeros(len(allowed), np.float32), np.zeros(len(allowed), np.uint16)
        for posting_list, weight in zip(self._get_postings(terms), weights, strict=True):
            matched_weights[posting_list.ids] += weight
            lengths[posting_list.ids] = posting_list.lengths
        ids = np.flatnonzero((matched_weights > 0) & allowed)
        scores = compute_lexical_score(matched_weights[ids], lengths[ids])
        selected = np.sort(find_top_indices(scores, limit))
        rows = self._tx.fetch_rows(
            f"SELECT p.head FROM passages p WHERE {_ID_CONDITION} ORDER BY p.id", ids=ids[selected]
        )
        return ScoredPassages(ids[selected], _decode_headers(header for (header,) in rows), scores[selected])

    def load_candidates(
        self, ids: NDArray[np.int64], seeds: NDArray[np.int64], terms: Sequence[int], search_filter: Filter
    ) -> Candidates:
        visited, frontier = set(seeds.tolist()), seeds
        for _ in range(NEIGHBOUR_RADIUS):
            sql = (
                f"SELECT {_PREVIOUS_ID}, {_FOLLOWING_ID} FROM passages p WHERE {_ID_CONDITION} AND p.thread IS NOT NULL"
            )
            neighbours = {
                id_ for row in self._tx.fetch_rows(sql, ids=frontier) for id_ in row if id_ is not None
            } - visited
            if not neighbours:
                break
            visited |= neighbours
            frontier = np.fromiter(neighbours, np.int64)
        selected = np.union1d(ids, np.fromiter(visited, np.int64))
        return self._gather_candidates(selected[self._get_filter_mask(search_filter)[selected]], terms)

    def find_records_with_terms(self, terms: Collection[int], search_filter: Filter) -> list[int]:
        allowed = self._get_filter_mask(search_filter)
        rarest, *others = sorted(
            (posting_list.ids[allowed[posting_list.ids]] for posting_list in self._get_postings(list(terms))), key=len
        )
        blob = self._tx.fetch_value(
            f"""SELECT coalesce(string_agg(int8send(id) || int8send(record), ''), '') {_FROM_NAMESPACE}
                AND record = ANY(ARRAY(SELECT p.record FROM passages p WHERE {_ID_CONDITION}))""",
            ids=rarest,
        )
        ids, record_seqs = np.frombuffer(blob, ">i8").reshape(-1, 2).T
        records = np.unique(record_seqs)
        for posting_ids in others:
            records = np.intersect1d(records, record_seqs[np.isin(ids, posting_ids)])
        return list(records[::-1].tolist())

    def find_similar_passages(
        self, vectors: Sequence[NDArray[np.int8]], search_filter: Filter, limit: int
    ) -> list[SimilarPassages]:
        results = [self.find_nearest(vector, search_filter, limit) for vector in vectors]
        sql = f"SELECT p.id, halfvec_send(p.vector) FROM passages p WHERE {_ID_CONDITION}"
        rows = self._tx.fetch_rows(sql, ids=np.concatenate([result.ids for result in results])) if results else []
        stored = {passage_id: decode_vector(encoded, ">f2") for passage_id, encoded in rows}
        return [
            SimilarPassages(result.headers, result.scores, np.array([stored[i] for i in result.ids.tolist()], np.int8))
            for result in results
        ]

    @cached_property
    def _totals(self) -> _Totals:
        ((size, expired, passages, embedded, vector_sum, graph_size),) = self._tx.fetch_rows(
            _TOTALS, space=self._model_id
        )
        unexpired = np.ones(size, bool)
        unexpired[np.frombuffer(expired, ">i8")] = False
        mean = (decode_vector(vector_sum, ">f4") / embedded).astype(np.float32) if embedded else None
        return _Totals(unexpired, passages, mean, max(graph_size, passages))

    def _query_nearest(self, vector: NDArray[np.int8], search_filter: Filter, limit: int) -> list[Row]:
        """Return the id, header and cosine distance of the `limit` nearest passages, nearest first."""
        allowed = self._get_filter_mask(search_filter)
        parameters: dict[str, Any] = {"vector": vector.astype(np.float32), "space": self._model_id, "limit": limit}
        count = min(int(np.count_nonzero(allowed[FIRST_GRAPH_ID:])), self._totals.passages)
        # The graph covers all namespaces, so the more selective the filter is, the more nodes a search visits.
        steps = max(limit * self._totals.graph_size / max(count, 1), _MIN_GRAPH_STEPS)
        if len(vector) in _GRAPH_DIMENSIONS and steps * GRAPH_STEP_COST < count:
            mask = np.packbits(allowed, bitorder="little").tobytes()
            rows = self._tx.fetch_rows(_GRAPH.format(len(vector)), mask=mask, **parameters)
            if len(rows) == limit:
                rows += self._tx.fetch_rows(_SCAN, ids=np.flatnonzero(allowed[:FIRST_GRAPH_ID]), **parameters)
                return sorted(rows, key=lambda row: (row[2], row[0]))[:limit]
        return self._tx.fetch_rows(_SCAN, ids=np.flatnonzero(allowed), **parameters) if allowed.any() else []

    def _get_postings(self, terms: Sequence[int]) -> list[PostingList]:
        if missing := set(terms) - self._posting_cache.keys():
            self._posting_cache |= postings.load_postings(self._tx, missing)
        return [self._posting_cache[term] for term in terms]

    def _get_filter_mask(self, search_filter: Filter) -> NDArray[np.bool_]:
        for cached_filter, mask in self._masks:
            if cached_filter is search_filter:
                return mask
        self._masks.append((search_filter, self._compute_filter_mask(search_filter)))
        return self._masks[-1][1]

    def _compute_filter_mask(self, search_filter: Filter) -> NDArray[np.bool_]:
        # A passage must have one facet of each group.
        groups = [[key] for key in hash_flag_facets(search_filter.flags)]
        if search_filter.type is not None:
            groups.append([hash_facet("type", hash_name(search_filter.type, 4))])
        if search_filter.channel is not None:
            groups.append([hash_facet("channel", hash_name(search_filter.channel))])
        if search_filter.senders is not None:
            groups.append([hash_facet("sender", sender) for sender in search_filter.senders])
        projects = [hash_facet("project", hash_name(project)) for project in search_filter.projects or ()]
        allowed = self._totals.unexpired.copy()
        facet_masks = facets.load_masks(self._tx, {key for group in (*groups, projects) for key in group}, len(allowed))
        for group in groups:
            allowed &= np.any([facet_masks[key] for key in group], axis=0)
        if search_filter.projects is not None:
            allowed &= np.any([facet_masks[key] for key in projects], axis=0) != search_filter.outside_projects
        for posting_list in self._get_postings(search_filter.required_terms):
            allowed &= self._build_mask(posting_list.ids)
        if search_filter.after is not None or search_filter.before is not None:
            after = -NEVER if search_filter.after is None else search_filter.after
            before = NEVER if search_filter.before is None else search_filter.before
            allowed &= self._query_mask("time >= :after AND time < :before", after=after, before=before)
        if search_filter.included_seqs is not None:
            allowed &= self._query_mask(
                "record = ANY(:records::bigint[])", records=np.fromiter(search_filter.included_seqs, np.int64)
            )
        if search_filter.excluded_seqs:
            allowed &= ~self._query_mask(
                "record = ANY(:records::bigint[])", records=np.fromiter(search_filter.excluded_seqs, np.int64)
            )
        return allowed

    def _query_mask(self, condition: str, /, **parameters: Any) -> NDArray[np.bool_]:
        return self._build_mask(
            np.frombuffer(self._tx.fetch_value(f"{_IDS} {_FROM_NAMESPACE} AND {condition}", **parameters), ">i8")
        )

    def _build_mask(self, ids: NDArray[np.int64]) -> NDArray[np.bool_]:
        mask = np.zeros(len(self._totals.unexpired), bool)
        mask[ids] = True
        return mask

    def _gather_candidates(self, ids: NDArray[np.int64], terms: Sequence[int]) -> Candidates:
        rows = self._tx.fetch_rows(
            f"""SELECT p.head, CASE WHEN p.space = :space THEN halfvec_send(p.vector) END, t.terms, t.bits,
                       coalesce({_PREVIOUS_ID}, -1)
                FROM passages p, LATERAL (SELECT terms, bits FROM passage_tokens
                                          WHERE namespace = p.namespace AND id = p.id LIMIT 1) t
                WHERE {_ID_CONDITION} ORDER BY p.id""",
            ids=ids,
            space=self._model_id,
        )
        header_blobs, vector_blobs, term_blobs, bit_blobs, previous_column = (
            zip(*rows, strict=True) if rows else [()] * 5
        )
        headers = _decode_headers(header_blobs)
        embedded = np.array([vector is not None for vector in vector_blobs], bool)
        headers["scale"] *= embedded
        decoded_vectors = [decode_vector(vector, ">f2") for vector in vector_blobs if vector is not None]
        vectors = np.zeros((len(rows), len(decoded_vectors[0]) if decoded_vectors else 0), np.int8)
        if decoded_vectors:
            vectors[embedded] = decoded_vectors
        blobs = [blob if usable else b"" for blob, usable in zip(bit_blobs, embedded, strict=True)]
        bits, bit_sizes = concatenate_token_bits(blobs)
        previous_ids = np.array(previous_column, np.int64)
        previous = find_sorted_indices(ids, previous_ids)
        following = np.full(len(rows), -1)
        following[previous[previous >= 0]] = np.flatnonzero(previous >= 0)
        return Candidates(
            headers=headers,
            vectors=vectors,
            counts=_count_terms(term_blobs, terms),
            bits=bits,
            bit_sizes=bit_sizes,
            previous=previous,
            following=following,
            starts_episode=previous_ids < 0,
        )


def _decode_headers(blobs: Iterable[bytes]) -> NDArray[np.void]:
    return np.frombuffer(bytearray().join(blobs), PASSAGE_HEADER)


def _count_terms(blobs: Sequence[bytes], terms: Sequence[int]) -> NDArray[np.float32]:
    """Return the frequency of each of `terms` in each passage's encoded terms."""
    unique_terms, columns = np.unique(np.array(terms, np.int64), return_inverse=True)
    passage_indices = np.arange(len(blobs)).repeat([len(blob) // 4 for blob in blobs])
    term_indices = find_sorted_indices(unique_terms, np.frombuffer(b"".join(blobs), "<i4"))
    counts = np.zeros((len(blobs), len(unique_terms)), np.float32)
    np.add.at(counts, (passage_indices[term_indices >= 0], term_indices[term_indices >= 0]), 1)
    return np.minimum(counts[:, columns], MAX_TERM_COUNT)
