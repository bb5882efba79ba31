"""Converts text to the base model's token ids. Training and inference share this module."""

import string
from collections.abc import Sequence
from enum import IntEnum
from functools import lru_cache
from pathlib import Path

import sentencepiece

START_ID, PADDING_ID, SEPARATOR_ID, UNKNOWN_ID = range(4)
WORD_START = "▁"
MAX_PAIR_TEXT_TOKENS = 96  # Of each of two texts that the classifier reads together.
MAX_PROMPT_TOKENS = 160
MAX_CHARACTERS_PER_TOKEN = 16  # Bounds the text that is tokenized.

_PUNCTUATION = string.punctuation + "‘’“”„«»–—…¿¡，。、？！：；「」《》"


class Segment(IntEnum):
    """The role of a token. Each role has a trained vector that is added to the token's embedding."""

    PASSAGE = 0
    QUERY = 1
    OLDER_MEMORY = 2
    NEWER_MEMORY = 3
    AGENT_MESSAGE = 4
    USER_PROMPT = 5


# Added to the segment id of a token that also occurs in the other text of a pair.
SHARED_TOKEN_OFFSET = len(Segment)
SEGMENT_COUNT = 2 * len(Segment)

type ModelInput = tuple[list[int], list[int]]  # Token ids and segment ids.


class Tokenizer:
    """Case-insensitive, so that `postgres` and `Postgres` have the same tokens. Threads may share it."""

    def __init__(self, model_path: Path) -> None:
        self._processor = sentencepiece.SentencePieceProcessor(model_file=str(model_path))
        pieces = [WORD_START, "...", *_PUNCTUATION, *(WORD_START + mark for mark in _PUNCTUATION)]
        self.punctuation_ids = frozenset(piece_id + 1 for piece_id in self._processor.piece_to_id(pieces) if piece_id)

    def tokenize(self, text: str) -> list[int]:
        # XLM-RoBERTa shifts SentencePiece's ids by one, and moves the unknown token from 0 to 3.
        return [piece_id + 1 if piece_id else UNKNOWN_ID for piece_id in self._processor.encode(text.lower())]

    def get_pieces(self, token_ids: Sequence[int]) -> list[str]:
        return ["" if token_id <= UNKNOWN_ID else self._processor.id_to_piece(token_id - 1) for token_id in token_ids]


@lru_cache(maxsize=1)
def load_tokenizer(model_path: Path) -> Tokenizer:
    return Tokenizer(model_path)


def build_single_input(token_ids: Sequence[int], segment: Segment) -> ModelInput:
    return [START_ID, *token_ids, SEPARATOR_ID], [segment] * (len(token_ids) + 2)


def build_pair_input(
    first_ids: Sequence[int], first_segment: Segment, second_ids: Sequence[int], second_segment: Segment
) -> ModelInput:
    shared_ids = set(first_ids).intersection(second_ids)
    token_ids, segment_ids = [START_ID], [int(first_segment)]
    for text_ids, segment in ((first_ids, first_segment), (second_ids, second_segment)):
        token_ids += [*text_ids, SEPARATOR_ID]
        segment_ids += [segment + SHARED_TOKEN_OFFSET * (token_id in shared_ids) for token_id in (*text_ids, None)]
    return token_ids, segment_ids
