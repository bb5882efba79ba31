"""The second stage: measures how each candidate bears on the query.

Every feature is absolute, or relative to the other candidates, so none drifts as a store grows.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wellkept.ranking.candidate_selection import CandidateSelection, match_senders
from wellkept.ranking.context_features import (
    PRIOR_CANDIDATE_COUNT,
    Columns,
    Floats,
    compute_episode_features,
    compute_neighbour_features,
    compute_similarity_features,
)
from wellkept.ranking.query_analysis import AnalyzedQuery
from wellkept.ranking.token_matching import CHANCE_MATCH, compute_token_matches
from wellkept.storage.search import Flag

_RELATED_WORD_MATCH = 0.35
_FULL_COVERAGE = 0.999
_REQUIRED_MATCH = 0.5  # As in training.
_MAX_PASSAGE_COUNT = 3_000  # Calibration is fitted on stores up to about this size.
_FLAGS = {
    "message": Flag.MESSAGE,
    "lead": Flag.LEAD,
    "assistant": Flag.ASSISTANT,
    "question": Flag.QUESTION,
    "personal": Flag.PERSONAL,
    "addressing": Flag.ADDRESSING,
    "dated": Flag.DATED,
    "naming": Flag.NAMING,
}
_FLAG_BITS = np.array(list(_FLAGS.values()), np.uint16)[:, None]


@dataclass(frozen=True)
class CandidateFeatures:
    """Each array has a row for each candidate record, and describes its best passage."""

    headers: NDArray[np.void]
    ranking_inputs: Floats
    evidence: Floats  # The absolute features that calibration reads.
    similarities: Floats  # The sum of the encoder's two scores; 0 without vectors.
    identifier_shares: Floats  # The share of the query's identifiers that it has.
    has_vectors: NDArray[np.bool_]  # False if the passage or the query has no vector.
    is_requested: NDArray[np.bool_]  # From the query's period, if the query asks for nothing else.
    question_rows: NDArray[np.int64]  # The row of the question that it replies to; -1 if there is none.
    has_all_keywords: NDArray[np.bool_]  # This and the next are False unless the query is only keywords.
    has_no_keyword: NDArray[np.bool_]
    memory_priors: NDArray[np.float64]  # For a saved memory, the log of the ratio of messages to memories.
    is_recalled_reply: NDArray[np.bool_]  # From the assistant, if the query is about what it said.


def extract_features(query: AnalyzedQuery, selection: CandidateSelection) -> CandidateFeatures:
    candidates, headers = selection.candidates, selection.candidates.headers
    flags: Columns = dict(zip(_FLAGS, headers["flags"] & _FLAG_BITS != 0, strict=True))
    term_presence = (candidates.counts > 0).astype(np.float32)
    coverage = term_presence @ selection.term_weights
    has_vectors = (candidates.bit_sizes > 0) & (query.vectors is not None)
    matches = compute_token_matches(query.vectors, candidates, has_vectors)
    vectors = candidates.vectors * (headers["scale"] * has_vectors)[:, None]
    cosine = centered_cosine = 0.2 + 0.5 * coverage
    weights = model_weights = requirements = selection.term_weights
    if query.vectors:
        weights, model_weights = selection.token_weights, query.vectors.token_weights
        requirements = query.vectors.token_requirements
        if has_vectors.any():
            products = np.array([query.vectors.vector, selection.centered_vector]) @ vectors.T
            cosine, centered_cosine = np.where(has_vectors, products, cosine)
    late = matches @ weights
    # A match counts for its excess over the usual one, which discounts what all candidates have in common.
    usual_matches = (matches.sum(axis=0) + PRIOR_CANDIDATE_COUNT * CHANCE_MATCH) / (len(late) + PRIOR_CANDIDATE_COUNT)
    gains = np.maximum(matches - usual_matches, 0)
    is_named_sender = match_senders(headers, selection.senders)
    identifier_shares = _compute_term_share(term_presence, query.identifier_indexes)
    name_shares = _compute_term_share(term_presence, query.name_indexes)
    strengths = late + 0.3 * cosine + 0.05 * is_named_sender + 0.1 * identifier_shares
    time_proximity = query.compute_time_proximity(headers["time"])
    damping = 0.6 + 0.02 * headers["length"].astype(np.float32)
    bm25 = (candidates.counts * 2.2 / (candidates.counts + damping[:, None])) @ selection.term_weights
    is_recalled_reply = flags["assistant"] & query.is_about_assistant
    key_match = matches[:, weights.argmax()] if len(weights) else late
    length = np.log1p(headers["length"], dtype=np.float32)
    absolute: Columns = {
        "model_late": matches @ model_weights,
        "cosine": cosine,
        "missing": np.sqrt(np.square(np.maximum(_REQUIRED_MATCH - matches, 0)) @ requirements),
        "coverage": coverage,
    }
    columns: Columns = {
        **absolute,
        **{f"{name}_gap": values - values.max() for name, values in absolute.items() if name != "missing"},
        "missing_gap": absolute["missing"] - absolute["missing"].min(),
        "late": late,
        "late_gap": late - late.max(),
        "centered_cosine_gap": centered_cosine - centered_cosine.max(),
        "bm25_gap": bm25 - bm25.max(),
        "gain": gains @ weights,
        "strong_gain": np.maximum(gains - 0.15, 0) @ weights,
        "leading_gain": np.maximum(gains - 0.7 * gains.max(axis=0), 0) @ weights,
        "peak_gain": (gains * weights).max(axis=1, initial=0),
        "unmatched": np.maximum(_RELATED_WORD_MATCH - matches, 0) @ weights,
        "key_match_gap": key_match - key_match.max(),
        "rank_in_role": np.log1p(_rank_within_groups(strengths, 2 * flags["assistant"] + is_named_sender)),
        "late_gap_in_role": _compute_gap_within_role(late, flags["assistant"]),
        "cosine_gap_in_role": _compute_gap_within_role(cosine, flags["assistant"]),
        "recency": headers["time"].argsort().argsort() / len(late) * flags["message"],
        "length": length,
        **flags,
        "assistant": flags["assistant"] ^ is_recalled_reply,
        "starts_episode": candidates.starts_episode & flags["message"],
        "sender_named": is_named_sender,
        "other_named": flags["message"] & ~is_named_sender & bool(selection.senders),
        "tells_when": flags["dated"] & query.asks_when,
        "in_period": time_proximity == 1,
        "near_period": time_proximity,
        "names": name_shares,
        "lacks_vectors": ~has_vectors,
        **compute_neighbour_features(candidates, gains, weights, flags["question"]),
        **compute_episode_features(
            headers, flags["message"], late, gains, weights, term_presence, selection.term_weights
        ),
        **compute_similarity_features(vectors, has_vectors, strengths),
    }
    # These are the same for all candidates. They let the network weigh the others to suit the query and the store.
    query_features = (
        bool(selection.senders),
        late.max(),
        math.log1p(len(weights)),
        length.mean(),
        flags["assistant"].mean(),
        flags["question"].mean(),
    )
    evidence = [
        *absolute.values(),
        columns["gain"],
        bool(query.name_indexes) * (1 - name_shares),
        bool(query.identifier_indexes) * (1 - identifier_shares),
        time_proximity,
        columns["window_adds"] * flags["question"].mean(),
    ]
    query_evidence = (
        selection.unknown_term_share,
        math.log1p(len(weights)),
        math.log(min(selection.passage_count, _MAX_PASSAGE_COUNT)),
    )
    order = np.argsort(-(strengths + 0.1 * coverage), kind="stable")
    best = order[np.unique(headers["record"][order], return_index=True)[1]]
    previous = candidates.previous[best]
    is_reply = (previous >= 0) & (flags["question"] & flags["message"])[previous]
    return CandidateFeatures(
        headers=headers[best],
        ranking_inputs=_build_rows(list(columns.values()), query_features, best),
        evidence=_build_rows(evidence, query_evidence, best),
        similarities=((absolute["model_late"] + cosine) * has_vectors)[best],
        identifier_shares=identifier_shares[best],
        has_vectors=has_vectors[best],
        is_requested=columns["in_period"][best] & query.is_period_only,
        question_rows=np.where(is_reply, headers["record"][best].searchsorted(headers["record"][previous]), -1),
        has_all_keywords=(coverage[best] > _FULL_COVERAGE) & query.is_keywords,
        has_no_keyword=(coverage[best] == 0) & query.is_keywords,
        memory_priors=math.log(max(selection.message_ratio, 1)) * (headers["flags"][best] & int(Flag.MEMORY) != 0),
        is_recalled_reply=is_recalled_reply[best],
    )


def _build_rows(columns: list[NDArray[Any]], constants: tuple[float, ...], rows: NDArray[np.int64]) -> Floats:
    table = np.empty((len(rows), len(columns) + len(constants)), np.float32)
    table[:, : len(columns)] = np.array(columns, np.float32).T[rows]
    table[:, len(columns) :] = constants
    return table


def _rank_within_groups(scores: Floats, groups: NDArray[np.int64]) -> NDArray[np.float64]:
    order, ranks = np.lexsort((-scores, groups)), np.empty(len(scores))
    ranks[order] = np.arange(len(scores)) - groups[order].searchsorted(groups[order])
    return ranks


def _compute_gap_within_role(scores: NDArray[Any], is_assistant: NDArray[np.bool_]) -> NDArray[Any]:
    best_assistant, best_other = scores[is_assistant].max(initial=0), scores[~is_assistant].max(initial=0)
    return np.asarray(scores - np.where(is_assistant, best_assistant, best_other))


def _compute_term_share(term_presence: Floats, indexes: list[int]) -> Floats:
    """Return the share of these query terms that each passage has; 0 if `indexes` is empty."""
    return np.asarray(term_presence[:, indexes].sum(axis=1) / max(len(indexes), 1))
