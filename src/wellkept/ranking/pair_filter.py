"""Predicts from two memories' vectors whether the judge needs to read them."""

import numpy as np
from numpy.typing import NDArray

from wellkept.ranking.network import load_network

NEIGHBOUR_COUNT = 8  # The nearest memories that are considered.
MAX_PAIRS_PER_MEMORY = 4
TYPICAL_COSINE = 0.72  # Of a replacement under the default encoder. It stands in where that cosine is unknown.

_MAX_COSINE_GAP = 0.15  # Behind the nearest neighbour.
_IDENTICAL_COSINE = 0.9999  # A stored memory is its own neighbour.
_CUSTOM_MODEL_MIN_COSINE = 0.4


def build_pair_inputs(vector: NDArray[np.int8], neighbours: NDArray[np.int8]) -> NDArray[np.float32]:
    """Return a row for each neighbour. The row of a pair is the same in either order."""
    rows = np.vstack([vector, neighbours]).astype(np.float32)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    products = rows[1:] * rows[0]
    return np.column_stack([products.sum(axis=1), rows[1:] + rows[0], np.abs(rows[1:] - rows[0])])


def select_pairs(
    vector: NDArray[np.int8], neighbours: NDArray[np.int8], *, has_default_model: bool
) -> NDArray[np.int64]:
    """Return the indexes of those of `neighbours`, closest first, that may replace the memory or be replaced by it."""
    inputs = build_pair_inputs(vector, neighbours)
    cosines = inputs[:, 0]
    is_distinct = cosines < _IDENTICAL_COSINE
    is_close = cosines >= cosines[is_distinct].max(initial=0) - _MAX_COSINE_GAP
    scores = load_network("pair_filter")(inputs) if has_default_model else cosines - _CUSTOM_MODEL_MIN_COSINE
    return np.flatnonzero(is_distinct & is_close & (scores >= 0))[:MAX_PAIRS_PER_MEMORY]
