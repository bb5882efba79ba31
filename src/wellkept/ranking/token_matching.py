"""Late interaction: how well each query token matches its closest token in each passage."""

import numkong
import numpy as np
from numpy.typing import NDArray

from wellkept.embedding.vectors import pack_sign_bits
from wellkept.ranking.query_analysis import QueryVectors
from wellkept.storage.search import Candidates

CHANCE_MATCH = 0.15  # The usual match in an unrelated passage.
_SAME_WORD_MATCH = 0.62
_TWO_BIT_SCALE = 2.1  # Converts an agreement of bits to the cosine of a query token and a passage token's signs.


def compute_token_matches(
    vectors: QueryVectors | None, candidates: Candidates, has_vectors: NDArray[np.bool_]
) -> NDArray[np.float32]:
    """Return a row for each passage and a column for each query token, or for each term if `vectors` is None.

    Where there are no vectors, terms stand in for tokens on the same scale, so that all passages rank together.
    """
    term_matches = np.where(candidates.counts > 0, np.float32(_SAME_WORD_MATCH), np.float32(CHANCE_MATCH))
    if vectors is None:
        return term_matches
    matches = np.full((len(has_vectors), len(vectors.tokens)), CHANCE_MATCH, np.float32)
    if not has_vectors.all():
        has_term = vectors.token_terms >= 0
        matches[:, has_term] = term_matches[:, vectors.token_terms[has_term]]
    if has_vectors.any():
        row_size = -(-vectors.tokens.shape[1] // 8)
        starts = (candidates.bit_sizes.cumsum() - candidates.bit_sizes)[has_vectors] // row_size
        matches[has_vectors] = _compute_best_agreement(vectors.tokens, candidates.bits.reshape(-1, row_size), starts)
    return matches


def _compute_best_agreement(
    tokens: NDArray[np.float32], bits: NDArray[np.uint8], starts: NDArray[np.int64]
) -> NDArray[np.float64]:
    """A passage token has one bit a dimension. A query token gets two: its sign, and the sign of the residual."""
    count, dimensions = tokens.shape
    residuals = tokens - np.copysign(np.linalg.norm(tokens, axis=1, keepdims=True) / dimensions**0.5, tokens)
    planes = numkong.hammings_pack(pack_sign_bits(np.concatenate([tokens, residuals])), dtype="uint1")
    distances: NDArray[np.uint32] = np.asarray(numkong.hammings_packed(bits, planes))
    # Nested in one expression, NumPy's overloads take mypy most of a minute.
    weighted: NDArray[np.uint32] = 2 * distances[:, :count]
    weighted += distances[:, count:]
    min_distances = np.minimum.reduceat(weighted, starts)
    return np.asarray((3 - min_distances * (2 / dimensions)) / _TWO_BIT_SCALE)
