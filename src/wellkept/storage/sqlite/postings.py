"""An in-memory inverted index: the passages that contain each term."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wellkept.storage.search import MAX_TERM_COUNT
from wellkept.storage.sqlite.array_file import Arrays

MAX_ROWS_PER_RUN = (1 << 16) // MAX_TERM_COUNT  # That a run spans, so that a row and its count take two bytes.
_MAX_BUFFERED_ROWS = 256
_MAX_MERGED_POSTINGS = 1 << 18  # Bounds the latency of a merge, and exempts a bulk load from merging.


@dataclass(frozen=True)
class _Run:
    terms: NDArray[np.int32]  # Sorted, without repeats.
    offsets: NDArray[np.int64]
    first_row: np.int32
    entries: NDArray[np.uint16]  # (row - first_row) * MAX_TERM_COUNT + count - 1

    def read_entries(self, start: int, end: int) -> tuple[NDArray[np.int32], NDArray[np.uint16]]:
        entries = self.entries[start:end]
        return entries // MAX_TERM_COUNT + self.first_row, (entries & (MAX_TERM_COUNT - 1)) + 1

    def get_keys(self) -> NDArray[np.int64]:
        rows, counts = self.read_entries(0, len(self.entries))
        return _pack_keys(np.repeat(self.terms, np.diff(self.offsets)), rows).repeat(counts)


class Postings:
    """Sorted runs in row order. A small run merges with the one before it, so that there are only ever a few."""

    def __init__(self) -> None:
        self._runs: list[_Run] = []
        self._buffer: list[tuple[NDArray[np.int32], NDArray[np.int32]]] = []  # Merged on the next search by terms.

    def add_postings(self, terms: NDArray[np.int32], rows: NDArray[np.int32]) -> None:
        """Add (term, row) pairs in row order. The rows follow all earlier ones, and span at most MAX_ROWS_PER_RUN."""
        if len(rows) == 0:
            return
        if self._buffer and rows[-1] - self._buffer[0][1][0] > _MAX_BUFFERED_ROWS:
            self._merge_buffered()
        self._buffer.append((terms, rows))

    def _merge_buffered(self) -> None:
        terms, rows = map(np.concatenate, zip(*self._buffer, strict=True))
        self._buffer.clear()
        keys, first_row = _pack_keys(terms, rows), rows[0]
        while (
            self._runs
            and len(self._runs[-1].entries) <= min(4 * len(keys), _MAX_MERGED_POSTINGS - len(keys))
            and rows[-1] - self._runs[-1].first_row < MAX_ROWS_PER_RUN
        ):
            run = self._runs.pop()
            keys, first_row = np.concatenate([run.get_keys(), keys]), run.first_row
        keys.sort()
        starts = _find_run_starts(keys)
        keys = keys[starts[:-1]]
        key_terms = (keys >> 32).astype(np.int32)
        offsets = _find_run_starts(key_terms)
        entries = (keys - first_row) * MAX_TERM_COUNT + np.minimum(np.diff(starts), MAX_TERM_COUNT) - 1
        self._runs.append(_Run(key_terms[offsets[:-1]], offsets, first_row, entries.astype(np.uint16)))

    def find_postings(self, terms: Sequence[int]) -> list[tuple[NDArray[np.int32], NDArray[np.uint16]]]:
        """Return, for each term, the rows that contain it in ascending order, and its count in each."""
        if self._buffer and terms:
            self._merge_buffered()
        term_array = np.array(terms, np.int32)
        parts = [[(np.empty(0, np.int32), np.empty(0, np.uint16))] for _ in terms]
        for run in self._runs:
            starts = run.offsets[run.terms.searchsorted(term_array)].tolist()
            ends = run.offsets[run.terms.searchsorted(term_array, "right")].tolist()
            for term_parts, start, end in zip(parts, starts, ends, strict=True):
                if end > start:
                    term_parts.append(run.read_entries(start, end))
        return [(np.concatenate([r for r, _ in part]), np.concatenate([c for _, c in part])) for part in parts]

    def export_runs(self) -> Arrays:
        if self._buffer:
            self._merge_buffered()
        return {"first_rows": np.array([run.first_row for run in self._runs], np.int32)} | {
            f"{name}_{number}": getattr(run, name)
            for number, run in enumerate(self._runs)
            for name in ("terms", "offsets", "entries")
        }

    def restore_runs(self, arrays: Arrays) -> None:
        self._runs = [
            _Run(arrays[f"terms_{number}"], arrays[f"offsets_{number}"], first_row, arrays[f"entries_{number}"])
            for number, first_row in enumerate(arrays["first_rows"])
        ]


def _pack_keys(terms: NDArray[np.int32], rows: NDArray[np.int32]) -> NDArray[np.int64]:
    return (terms.astype(np.int64) << 32) | rows


def _find_run_starts(values: NDArray[np.signedinteger]) -> NDArray[np.int64]:
    """Return the start index of each run of equal values, followed by `len(values)`."""
    return np.flatnonzero(np.concatenate([[True], values[1:] != values[:-1], [True]]))
