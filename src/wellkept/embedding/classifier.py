"""A multilingual cross-encoder for how two memories relate, and which sentences of a prompt are lasting."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wellkept.embedding.labels import STATEMENT_TYPES, Relation
from wellkept.embedding.model_files import ModelFiles
from wellkept.embedding.tokenizer import (
    MAX_CHARACTERS_PER_TOKEN,
    MAX_PAIR_TEXT_TOKENS,
    MAX_PROMPT_TOKENS,
    Segment,
    build_pair_input,
)
from wellkept.embedding.transformer import load_with_tokenizer
from wellkept.embedding.vectors import compute_softmax


class PairScore(NamedTuple):
    """Uncalibrated log odds that the newer memory replaces the older, and the probability that it says the same."""

    replacement_log_odds: float
    restatement_probability: float


def to_pair_score(logits: NDArray[np.float32]) -> PairScore:
    log_odds = logits[Relation.REPLACES] - np.logaddexp(logits[Relation.COMPATIBLE], logits[Relation.RESTATES])
    return PairScore(float(log_odds), float(compute_softmax(logits)[Relation.RESTATES]))


class StatementScore(NamedTuple):
    probability: float  # That the sentence is a lasting statement.
    memory_type: str


class Classifier:
    """Threads may share it."""

    def __init__(self, files: ModelFiles, thread_count: int = 1) -> None:
        self._transformer, self._tokenizer = load_with_tokenizer(files, "classifier", thread_count)
        self.thread_count = thread_count

    def score_pair(self, older_text: str, newer_text: str) -> PairScore:
        older_ids, newer_ids = (self._tokenize(text, MAX_PAIR_TEXT_TOKENS) for text in (older_text, newer_text))
        model_input = build_pair_input(older_ids, Segment.OLDER_MEMORY, newer_ids, Segment.NEWER_MEMORY)
        return to_pair_score(self._transformer.run_model(model_input, ["relation"])[0][0])

    def score_statements(self, agent_message: str, sentences: Sequence[str]) -> list[StatementScore]:
        """Score consecutive sentences of a prompt, each in the context of the others and of the agent's message."""
        context_ids = self._tokenizer.tokenize(agent_message[-1000:])[-MAX_PAIR_TEXT_TOKENS:]
        windows: list[list[list[int]]] = [[]]
        for sentence in sentences:
            token_ids = self._tokenize(sentence, MAX_PROMPT_TOKENS)
            if sum(map(len, windows[-1])) + len(token_ids) > MAX_PROMPT_TOKENS:
                windows.append([])
            windows[-1].append(token_ids)
        scores = self._score_window(context_ids, windows[0])
        return scores + [score for window in windows[1:] for score in self._score_window([], window)]

    def _score_window(self, context_ids: list[int], sentences: Sequence[list[int]]) -> list[StatementScore]:
        prompt_ids = [token_id for token_ids in sentences for token_id in token_ids]
        model_input = build_pair_input(context_ids, Segment.AGENT_MESSAGE, prompt_ids, Segment.USER_PROMPT)
        probabilities = compute_softmax(self._transformer.run_model(model_input, ["statement"])[0])
        scores, offset = [], len(context_ids) + 2
        for token_ids in sentences:
            by_type = probabilities[offset : offset + len(token_ids), 1:].sum(axis=0) / max(len(token_ids), 1)
            scores.append(StatementScore(float(by_type.sum()), STATEMENT_TYPES[by_type.argmax()]))
            offset += len(token_ids)
        return scores

    def _tokenize(self, text: str, max_tokens: int) -> list[int]:
        return self._tokenizer.tokenize(text[: max_tokens * MAX_CHARACTERS_PER_TOKEN])[:max_tokens]
