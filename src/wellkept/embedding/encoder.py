"""Converts text to a passage vector and token vectors."""

from collections.abc import Sequence

import numpy as np

from wellkept.embedding.labels import INTENT_LABELS
from wellkept.embedding.model_files import ModelFiles
from wellkept.embedding.tokenizer import UNKNOWN_ID, WORD_START, Segment, build_single_input
from wellkept.embedding.transformer import load_with_tokenizer, map_on_cores
from wellkept.embedding.vectors import (
    MAX_TOKENS,
    EncoderModel,
    Encoding,
    QueryEncoding,
    compute_softmax,
    quantize_vector,
)


class Encoder:
    """Threads may share it. A text's encoding does not depend on what else is encoded."""

    def __init__(self, files: ModelFiles, thread_count: int = 1) -> None:
        self.is_default = files.is_base_model
        self._thread_count = thread_count
        self._model: EncoderModel
        if self.is_default:
            self._model = AdaptedModel(files, thread_count)
        else:
            from wellkept.embedding.custom_model import CustomModel

            self._model = CustomModel(files, thread_count)

    def encode(self, text: str) -> Encoding | None:
        return self._model.encode_passage(text)

    def encode_query(self, text: str) -> QueryEncoding | None:
        return self._model.encode_query(text)

    def encode_all(self, texts: Sequence[str]) -> list[Encoding | None]:
        return map_on_cores(self.encode, texts, self._thread_count)


class AdaptedModel:
    """The base model with the encoder's adapter."""

    def __init__(self, files: ModelFiles, thread_count: int) -> None:
        self._transformer, self._tokenizer = load_with_tokenizer(files, "encoder", thread_count)

    def encode_passage(self, text: str) -> Encoding | None:
        token_ids, rows = self._tokenize(text)
        if not rows:
            return None
        model_input = build_single_input(token_ids, Segment.PASSAGE)
        summary, tokens = self._transformer.run_model(model_input, ("summary", "token_projection"))
        return Encoding(quantize_vector(summary[0]), tokens[rows])

    def encode_query(self, text: str) -> QueryEncoding | None:
        token_ids, rows = self._tokenize(text)
        if not rows:
            return None
        summary, tokens, token_logits, intent_logits = self._transformer.run_model(
            build_single_input(token_ids, Segment.QUERY), ("summary", "token_projection", "token_weights", "intent")
        )
        log_weights, requirement_logits = token_logits[rows].T
        words = self._get_token_words(token_ids)
        return QueryEncoding(
            vector=quantize_vector(summary[0]),
            tokens=tokens[rows],
            token_words=[words[row - 1] for row in rows],
            token_weights=compute_softmax(log_weights),
            token_requirements=1 / (1 + np.exp(-requirement_logits)),
            intents=dict(zip(INTENT_LABELS, compute_softmax(intent_logits[0]).tolist(), strict=True)),
        )

    def _tokenize(self, text: str) -> tuple[list[int], list[int]]:
        """Return the token ids, and the model's output rows of those that are not punctuation."""
        token_ids = self._tokenizer.tokenize(text)[:MAX_TOKENS]
        if 3 * token_ids.count(UNKNOWN_ID) > len(token_ids):
            return token_ids, []
        skipped_ids = self._tokenizer.punctuation_ids
        return token_ids, [row for row, token_id in enumerate(token_ids, 1) if token_id not in skipped_ids]

    def _get_token_words(self, token_ids: Sequence[int]) -> list[str]:
        words: list[list[str]] = [[]]
        for piece in self._tokenizer.get_pieces(token_ids):
            # In Chinese, Japanese and Korean, each piece counts as a word.
            continues_word = piece.isalnum() and piece < "\u3040" and "".join(words[-1]).isalnum()
            words.append(words[-1] if continues_word else [])
            words[-1].append(piece.removeprefix(WORD_START))
        return ["".join(pieces) for pieces in words[1:]]
