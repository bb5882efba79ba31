"""Features of a candidate's surroundings: its neighbours, its episode, and the other candidates."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wellkept.storage.search import EPISODE_GAP, Candidates, Flag
from wellkept.timestamps import SECOND

type Floats = NDArray[np.float32]
type Columns = dict[str, NDArray[Any]]

PRIOR_CANDIDATE_COUNT = 4  # Unrelated pseudo-candidates, so that a lone candidate is not measured against itself.
_LEADER_COUNT = 8
_MAX_MEMORY_INTERVAL = 60 * SECOND  # Memories saved further apart are not context for each other.


def compute_neighbour_features(
    candidates: Candidates, gains: Floats, weights: Floats, is_question: NDArray[np.bool_]
) -> Columns:
    """Measure what the adjacent passages add: an answer often leaves its subject to the question before it."""
    # Row -1 stands for a neighbour that is not a candidate, and has no gains and no neighbours.
    previous, following = np.append(candidates.previous, -1), np.append(candidates.following, -1)
    rows = np.array(
        [candidates.previous, candidates.following, previous[candidates.previous], following[candidates.following]]
    )
    times, is_message = candidates.headers["time"], candidates.headers["flags"] & int(Flag.MESSAGE) != 0
    is_present = (rows >= 0) & (is_message | (np.abs(times[rows] - times) <= _MAX_MEMORY_INTERVAL))
    neighbour_gains = gains[rows] * is_present[:, :, None]
    totals = neighbour_gains @ weights
    question_totals = totals * is_question[rows]
    additions = np.maximum(neighbour_gains - gains, 0)
    return {
        **dict(zip(("previous", "following", "earlier", "later"), totals, strict=True)),
        **dict(zip(("previous_adds", "following_adds"), additions[:2] @ weights, strict=True)),
        "window_adds": additions.max(axis=0) @ weights,
        "replies": question_totals[0],
        "replies_late": question_totals[2],
        "second": candidates.starts_episode[candidates.previous] & is_present[0] & is_message,
    }


def compute_episode_features(
    headers: NDArray[np.void],
    is_message: NDArray[np.bool_],
    late_scores: Floats,
    gains: Floats,
    weights: Floats,
    term_presence: Floats,
    term_weights: Floats,
) -> Columns:
    """Measure how well the candidates from one stretch of a channel match the query together."""
    order = np.lexsort((headers["time"], headers["channel"], is_message))
    channels, times = headers["channel"][order], headers["time"][order]
    is_start = np.ones(len(order), bool)
    is_start[1:] = (channels[1:] != channels[:-1]) | (times[1:] - times[:-1] > EPISODE_GAP) | ~is_message[order][:-1]
    starts = np.flatnonzero(is_start)
    episodes = np.empty_like(order)
    episodes[order] = is_start.cumsum() - 1
    best_scores = np.maximum.reduceat(late_scores[order], starts)
    pooled_gains = np.maximum.reduceat(gains[order], starts) @ weights
    pooled_terms = np.maximum.reduceat(term_presence[order], starts) @ term_weights
    return {
        "episode_best_gap": (best_scores - best_scores.max())[episodes] * is_message,
        "episode_gain_gap": (pooled_gains - pooled_gains.max())[episodes] * is_message,
        "episode_terms_gap": (pooled_terms - pooled_terms.max())[episodes] * is_message,
        "gap_in_episode": late_scores - best_scores[episodes],
    }


def compute_similarity_features(vectors: Floats, has_vectors: NDArray[np.bool_], strengths: Floats) -> Columns:
    """Measure similarity to the best candidates, which finds more evidence, and to all, which marks generic text."""
    mean = vectors.sum(axis=0) / (has_vectors.sum() + PRIOR_CANDIDATE_COUNT)
    mean_products, mean_square = vectors @ mean, mean @ mean
    leaders = np.argsort(-strengths, kind="stable")[:_LEADER_COUNT]
    # Cosines about the mean, computed from plain products to avoid a copy of the vectors.
    scales = has_vectors / np.sqrt(np.maximum(1 - 2 * mean_products + mean_square, 1e-6))
    shares = np.exp(25 * (strengths[leaders] - strengths[leaders[0]]))
    shares /= shares.sum()
    centroid = (shares * scales[leaders]).astype(np.float32) @ (vectors[leaders] - mean)
    similarities = (vectors @ centroid - mean @ centroid) * scales
    similarities[leaders] -= shares * has_vectors[leaders]  # Each leader's similarity to itself.
    return {"typicality": np.where(has_vectors, mean_products - mean_square, 0), "leader_similarity": similarities}
