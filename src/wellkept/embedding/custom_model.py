"""Runs an ONNX embedding model that the user named. It is pooled by its mean, and has no trained heads."""

import re
import string

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer, Truncation

from wellkept.embedding.model_files import ModelFiles
from wellkept.embedding.transformer import create_session
from wellkept.embedding.vectors import MAX_TOKENS, Encoding, QueryEncoding, quantize_vector

_OTHER_SCRIPTS = "谢谢 ขอบคุณ"
_LATIN = re.compile(r"[a-zA-Z\u00c0-\u024f\u1e00-\u1eff]")


class CustomModel:
    def __init__(self, files: ModelFiles, thread_count: int) -> None:
        self._session = create_session(files.weights, thread_count)
        self._input_names = {node.name for node in self._session.get_inputs()}
        tokenizer = Tokenizer.from_file(str(files.tokenizer))
        tokenizer.padding = None
        tokenizer.truncation = Truncation(max_length=MAX_TOKENS + 2)
        self._tokenizer = tokenizer.compile()
        self._unknown_id = self._tokenizer.token_to_id("[UNK]")
        self._punctuation_ids = {self._tokenizer.token_to_id(mark) for mark in string.punctuation + "‘’“”–—…"}
        # An English model spells other scripts out letter by letter, if at all, and finds all such texts alike.
        self._is_english_only = self._unknown_id in self._tokenizer.encode(_OTHER_SCRIPTS).ids

    def encode_passage(self, text: str) -> Encoding | None:
        token_ids, rows = self._tokenize(text)
        return Encoding(*self._run_model(token_ids, rows)) if rows else None

    def encode_query(self, text: str) -> QueryEncoding | None:
        token_ids, rows = self._tokenize(text)
        if not rows:
            return None
        vector, tokens = self._run_model(token_ids, rows)
        words: list[list[str]] = []
        for row in rows:
            piece = self._tokenizer.id_to_token(token_ids[row]) or ""
            words.append(words[-1] if words and piece.startswith("##") else [])
            words[-1].append(piece.removeprefix("##"))
        # A mean-pooled model gives informative words longer vectors.
        norms = np.linalg.norm(tokens, axis=1)
        return QueryEncoding(vector, tokens, list(map("".join, words)), norms / norms.sum(), norms / norms.max(), {})

    def _tokenize(self, text: str) -> tuple[list[int], list[int]]:
        """Return the token ids, and the indexes of those that are neither special nor punctuation."""
        token_ids = self._tokenizer.encode(text, encode_special_tokens=True).ids
        is_unknown = 3 * sum(token_id == self._unknown_id for token_id in token_ids) > len(token_ids) - 2
        if is_unknown or (self._is_english_only and 2 * len(_LATIN.findall(text)) < sum(map(str.isalpha, text))):
            return token_ids, []
        return token_ids, [row for row in range(1, len(token_ids) - 1) if token_ids[row] not in self._punctuation_ids]

    def _run_model(self, token_ids: list[int], rows: list[int]) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
        batch = np.array([token_ids])
        feed = {"input_ids": batch, "attention_mask": np.ones_like(batch), "token_type_ids": np.zeros_like(batch)}
        states = self._session.run(None, {name: feed[name] for name in self._input_names})[0][0]
        return quantize_vector(states.sum(axis=0)), states[rows]
