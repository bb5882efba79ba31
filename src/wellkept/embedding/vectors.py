"""What an embedding model returns, and the arithmetic on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

MAX_TOKENS = 254


@dataclass(frozen=True)
class Encoding:
    vector: NDArray[np.int8]  # The unit vector, scaled so that its largest component is 127.
    tokens: NDArray[np.float32]  # A row for each token of the text, except punctuation.


@dataclass(frozen=True)
class QueryEncoding(Encoding):
    token_words: Sequence[str]  # The word that each token is a piece of.
    token_weights: NDArray[np.float32]  # How much each token counts in a match.
    token_requirements: NDArray[np.float32]  # From 0 to 1: how surely an answer has a match for each token.
    intents: dict[str, float]  # The probability of each of INTENT_LABELS; empty if the model cannot tell.


class EncoderModel(Protocol):
    """Both methods return None for text that is mostly unknown to the model, as all such texts look alike to it."""

    def encode_passage(self, text: str) -> Encoding | None: ...

    def encode_query(self, text: str) -> QueryEncoding | None: ...


def quantize_vector(vector: NDArray[np.floating]) -> NDArray[np.int8]:
    return np.asarray(np.rint(vector * (127 / np.abs(vector).max())), np.int8)


def normalize_vector(vector: NDArray[Any]) -> NDArray[np.float32]:
    return np.asarray(vector / np.linalg.norm(vector), np.float32)


def pack_sign_bits(tokens: NDArray[np.float32]) -> NDArray[np.uint8]:
    return np.packbits(tokens > 0, axis=1)


def compute_softmax(logits: NDArray[np.float32]) -> NDArray[np.float32]:
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=-1, keepdims=True))
