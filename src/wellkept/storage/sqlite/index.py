"""One namespace's passages in memory, updated from the database before each search."""

import threading
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wellkept.storage.database import Row, Transaction
from wellkept.storage.search import EPISODE_GAP, NO_THREAD, PASSAGE_HEADER, compute_thread_keys
from wellkept.storage.sqlite import passages
from wellkept.storage.sqlite.array_file import Arrays
from wellkept.storage.sqlite.postings import MAX_ROWS_PER_RUN, Postings
from wellkept.timestamps import NEVER

REMOVED = -NEVER  # The `until` of a removed passage. Its row stays, so that row row_numbers never change.

_MAX_CACHED_BITS = 16_384  # Passages, of about 2 KB each. In a larger store, searches seldom need the same ones.
_COLUMNS: dict[str, Any] = {name: PASSAGE_HEADER[name] for name in PASSAGE_HEADER.names or ()} | {
    "id": np.int64,
    "previous": np.int32,
    "following": np.int32,
}


class PassageIndex:
    def __init__(self, embedding_model_id: int) -> None:
        self.lock = threading.Lock()
        self.embedding_model_id = embedding_model_id
        self.reset_state()

    def reset_state(self) -> None:
        self.size = 0
        self.removed_count = 0
        self.embedded_count = 0
        self.postings = Postings()
        self.counter = 0  # The database's change counter, as of the last update.
        self.snapshot_counter = 0  # The same, as of the last attempt to share the index.
        self.is_mapped = False
        self._columns = {name: np.empty(0, dtype) for name, dtype in _COLUMNS.items()}
        self._vectors: NDArray[np.int8] | None = None
        self._vector_sum: NDArray[np.float64] | float = 0.0
        self._changed_threads: set[int] = set()
        self._earliest_change = NEVER  # The least `time` of the passages that changed them.
        self._bits: dict[int, bytes] = {}

    def __getitem__(self, column: str) -> NDArray[Any]:
        return self._columns[column][: self.size]

    @property
    def vectors(self) -> NDArray[np.int8] | None:
        return None if self._vectors is None else self._vectors[: self.size]

    @property
    def mean_vector(self) -> NDArray[np.float32] | None:
        return np.asarray(self._vector_sum / self.embedded_count, np.float32) if self.embedded_count else None

    def apply_changes(self, tx: Transaction) -> None:
        counter = tx.get_counter()
        if counter == self.counter:
            return
        try:
            if counter < self.counter or self.removed_count > max(self.size // 2, MAX_ROWS_PER_RUN):
                self.reset_state()
            if self.size:
                self._remove_rows(passages.list_removed_after(tx, self.counter))
            while rows := passages.list_added_after(tx, self.counter, self.embedding_model_id, MAX_ROWS_PER_RUN):
                self._append_rows(rows, max_row_count=counter - self.counter)
                self.counter = rows[-1][0]
            self.counter = counter
        except BaseException:
            self.reset_state()  # A half-applied change must never be searched.
            raise

    def export_state(self) -> tuple[dict[str, int], Arrays, Arrays]:
        """Return the counts, the arrays that have a row for each passage, and the other arrays."""
        self.link_threads()
        state = {"counter": self.counter, "size": self.size, "embedded_count": self.embedded_count}
        row_arrays = {name: self[name] for name in _COLUMNS} | (
            {} if self.vectors is None else {"vectors": self.vectors}
        )
        return state, row_arrays, {"vector_sum": np.atleast_1d(self._vector_sum), **self.postings.export_runs()}

    def restore_state(self, state: Mapping[str, int], arrays: Arrays) -> None:
        """Adopt the result of `export_state` for an index with no removed rows, without copying its arrays."""
        self.reset_state()
        self.counter = self.snapshot_counter = state["counter"]
        self.size, self.embedded_count, self.is_mapped = state["size"], state["embedded_count"], True
        self._columns = {name: arrays[name] for name in _COLUMNS}
        self._vectors = arrays.get("vectors")
        self._vector_sum = 0.0 if self._vectors is None else arrays["vector_sum"].copy()
        self.postings.restore_runs(arrays)

    def load_token_bits(self, tx: Transaction, rows: NDArray[np.int64]) -> list[bytes]:
        """Token bits are read on demand, since they are several times as large as the rest of the index."""
        if self.size > _MAX_CACHED_BITS:
            self._bits.clear()
        ids = (self["id"][rows] * (self["scale"][rows] > 0)).tolist()
        if missing_ids := [id_ for id_ in ids if id_ and id_ not in self._bits]:
            self._bits |= passages.load_token_bits(tx, missing_ids)
        return [self._bits.get(id_, b"") for id_ in ids]

    def link_threads(self) -> None:
        """Compute `previous` and `following` in the changed threads, from one episode gap before the change."""
        changed_threads, earliest_change = self._changed_threads - {NO_THREAD}, self._earliest_change
        self._changed_threads, self._earliest_change = set(), NEVER
        if not changed_threads:
            return
        rows = np.flatnonzero(self["time"] >= earliest_change - EPISODE_GAP)
        rows = rows[np.isin(self._get_thread_keys(rows), list(changed_threads)) & (self["until"][rows] != REMOVED)]
        if len(rows) == 0:
            return
        rows = rows[np.lexsort((self["record"][rows], self["time"][rows], self._get_thread_keys(rows)))]
        times = self["time"][rows]
        is_joined = (np.diff(self._get_thread_keys(rows)) == 0) & (np.diff(times) <= EPISODE_GAP)
        previous = np.concatenate([[-1], np.where(is_joined, rows[:-1], -1)])
        previous = np.where(times < earliest_change, self["previous"][rows], previous)
        following = np.concatenate([np.where(is_joined, rows[1:], -1), [-1]])
        for name, values in (("previous", previous), ("following", following)):
            is_changed = self[name][rows] != values  # Writing an equal value would still copy a shared page.
            self[name][rows[is_changed]] = values[is_changed]

    def _get_thread_keys(self, rows: slice | NDArray[np.int64]) -> NDArray[np.int64]:
        return compute_thread_keys(self["flags"][rows], self["channel"][rows], self["project"][rows])

    def _append_rows(self, rows: list[Row], max_row_count: int) -> None:
        ids, header_blobs, term_blobs, vectors = zip(*rows, strict=True)
        headers = np.frombuffer(b"".join(header_blobs), PASSAGE_HEADER)
        new = slice(self.size, self.size + len(rows))
        self._reserve_capacity(new.stop, self.size + max_row_count, len(next(filter(None, vectors), b"")))
        self.size = new.stop
        row_numbers = np.arange(new.start, new.stop, dtype=np.int32)
        for name in PASSAGE_HEADER.names or ():
            self[name][new] = headers[name]
        self["id"][new] = ids
        self["previous"][new] = self["following"][new] = -1
        has_vector = np.array([vector is not None for vector in vectors])
        self["scale"][new] *= has_vector
        if self._vectors is not None:
            block = np.frombuffer(b"".join(filter(None, vectors)), np.int8)
            self._vectors[row_numbers[has_vector]] = block.reshape(-1, self._vectors.shape[1])
        lengths = np.array([len(blob) for blob in term_blobs]) // 4
        self.postings.add_postings(np.frombuffer(b"".join(term_blobs), "<i4"), row_numbers.repeat(lengths))
        self._update_totals(new, 1)

    def _remove_rows(self, ids: list[int]) -> None:
        if ids:
            rows = self["id"].searchsorted(ids).clip(max=self.size - 1)
            rows = rows[self["id"][rows] == ids]  # The others were added and removed between two updates.
            self._update_totals(rows, -1)
            self["until"][rows] = REMOVED
            self.removed_count += len(rows)

    def _update_totals(self, rows: slice | NDArray[np.int64], sign: int) -> None:
        scales = self["scale"][rows]
        self.embedded_count += sign * int(np.count_nonzero(scales))
        if self._vectors is not None:
            self._vector_sum += sign * np.einsum("i,ij->j", scales, self._vectors[rows]).astype(np.float64)
        self._changed_threads.update(np.unique(self._get_thread_keys(rows)).tolist())
        self._earliest_change = int(self["time"][rows].min(initial=self._earliest_change))

    def _reserve_capacity(self, row_count: int, max_row_count: int, dimensions: int) -> None:
        capacity = len(self._columns["id"])
        if row_count > capacity:
            # Memory that is never written is never resident, so spare capacity is free and avoids a later copy.
            capacity = max(2 * row_count, min(max_row_count, 64 * row_count), 256)
            self._columns = {name: self._grow_array(column, capacity) for name, column in self._columns.items()}
            if self._vectors is not None:
                self._vectors = self._grow_array(self._vectors, capacity)
        if self._vectors is None and dimensions:
            self._vectors = np.zeros((capacity, dimensions), np.int8)

    def _grow_array(self, array: NDArray[Any], capacity: int) -> NDArray[Any]:
        grown = np.zeros((capacity, *array.shape[1:]), array.dtype)
        grown[: self.size] = array[: self.size]
        return grown
