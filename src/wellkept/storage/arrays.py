"""Array functions that the searches of both databases share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wellkept.storage.search import PASSAGE_HEADER, Passage

_SAMPLE_STEP = 32


def find_top_indices(scores: NDArray[Any], limit: int) -> NDArray[np.int64]:
    """Return the indexes of the `limit` highest scores, best first."""
    if len(scores) > _SAMPLE_STEP * 4 * limit:
        # The top scores of a sample are a lower bound on the top scores of all, which avoids partitioning the rest.
        passing = np.flatnonzero(scores >= np.partition(scores[::_SAMPLE_STEP], -limit)[-limit])
        if 2 * len(passing) < len(scores):
            return passing[find_top_indices(scores[passing], limit)]
    indexes = np.argpartition(scores, -limit)[-limit:] if len(scores) > limit else np.arange(len(scores))
    order = np.argsort(-scores[indexes], kind="stable")
    return np.asarray(indexes[order])


def find_sorted_indices(ordered: NDArray[Any], values: NDArray[Any]) -> NDArray[np.int64]:
    """Return the index of each of `values` in the sorted array `ordered`, or -1 if it is absent."""
    if len(ordered) == 0:
        return np.full(len(values), -1)
    indexes = np.minimum(ordered.searchsorted(values), len(ordered) - 1)
    present = ordered[indexes] == values
    return np.asarray(np.where(present, indexes, -1))


def concatenate_token_bits(blobs: Sequence[bytes]) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """Return the bytes of `blobs`, and the size of each."""
    return np.frombuffer(b"".join(blobs), np.uint8), np.fromiter(map(len, blobs), np.int64, len(blobs))


def decode_passage(head: bytes, terms: bytes, space: int, vector: bytes | None, bits: bytes = b"") -> Passage:
    components = None if vector is None else np.frombuffer(vector, np.int8)
    return Passage(
        np.frombuffer(head, PASSAGE_HEADER).reshape(()), np.frombuffer(terms, "<i4").tolist(), space, components, bits
    )
