"""Orders the candidates, and estimates the probability that each answers the query."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wellkept.ranking.features import CandidateFeatures
from wellkept.ranking.network import Network, compute_sigmoid, load_network
from wellkept.storage.search import Flag

# Each has a calibration of its own.
PASSAGE_KINDS = ("memory", "message", "lexical")

# Gains in log odds that are set by hand, since the training data has too few questions to fit them.
_ASSISTANT_GAIN = 3.0
_IDENTIFIER_GAIN = 2.5  # The encoder can hardly tell `invoice 1041` from `invoice 1042`.
_REQUESTED_GAIN = 10.0
_MEMORY_PRIOR_GAIN = 0.7  # An answer is about as likely among the saved memories as among the many more messages.
_REQUESTED_PROBABILITY = 0.8
_KEYWORD_PROBABILITY = 0.55
_MAX_UNMATCHED_PROBABILITY = 0.45
_REPLY_SHARE = 0.3  # Of a question's probability, so that a list with the question also has its reply.


class Relevance(NamedTuple):
    order: NDArray[np.int64]  # Of the candidates, best first. The other arrays are in this order.
    score_gaps: NDArray[np.float32]  # Log odds behind the best candidate.
    probabilities: NDArray[np.float32]


def get_profile(has_default_model: bool) -> str:
    """Return the prefix of the weights files. Those for a custom model were fitted on all-MiniLM-L6-v2."""
    return "default" if has_default_model else "custom"


def score_relevance(features: CandidateFeatures, profile: str) -> Relevance:
    scores = compute_scores(features, load_network(f"{profile}_ranker"))
    order = np.argsort(-scores, kind="stable")
    inputs, kinds = build_calibration_inputs(features, scores), get_passage_kinds(features)
    probabilities = np.empty(len(scores), np.float32)
    for kind in np.unique(kinds):
        calibration = load_network(f"{profile}_calibration_{PASSAGE_KINDS[kind]}")
        probabilities[kinds == kind] = compute_sigmoid(calibration(inputs[kinds == kind]))
    # The calibration divides the probability among equal candidates, but keywords ask for all of them.
    probabilities = np.maximum(probabilities, features.has_all_keywords * np.float32(_KEYWORD_PROBABILITY))
    # A few words say too little for the encoder alone to be sure. The judge may still confirm the hit.
    probabilities[features.has_no_keyword] = probabilities[features.has_no_keyword].clip(max=_MAX_UNMATCHED_PROBABILITY)
    reply_floors = _REPLY_SHARE * probabilities[features.question_rows] * (features.question_rows >= 0)
    probabilities = np.maximum(probabilities, reply_floors)
    probabilities[features.is_requested] = _REQUESTED_PROBABILITY
    return Relevance(order, scores.max() - scores[order], probabilities[order])


def compute_scores(features: CandidateFeatures, ranker: Network) -> NDArray[np.float32]:
    scores = ranker(features.ranking_inputs)
    scores += _ASSISTANT_GAIN * features.is_recalled_reply + _IDENTIFIER_GAIN * features.identifier_shares
    scores += _REQUESTED_GAIN * features.is_requested + _MEMORY_PRIOR_GAIN * features.memory_priors
    return scores


def build_calibration_inputs(features: CandidateFeatures, scores: NDArray[np.float32]) -> NDArray[np.float32]:
    """A ranking always has a winner, so each candidate's standing is joined by absolute evidence."""
    gaps = scores.max() - scores
    shares = np.exp(-gaps)
    shares /= shares.sum()
    return np.column_stack([features.evidence, gaps, np.log1p(gaps), shares, gaps == 0]).astype(np.float32)


def get_passage_kinds(features: CandidateFeatures) -> NDArray[np.int64]:
    """Return each candidate's index into PASSAGE_KINDS."""
    return np.where(features.has_vectors, features.headers["flags"] & int(Flag.MESSAGE) != 0, 2)
