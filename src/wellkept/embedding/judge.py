"""The judge of English text: whether a memory replaces another, and whether it answers a query.

It is a cross-encoder that was pretrained to detect contradiction and entailment.
"""

from pathlib import Path

from wellkept.embedding.classifier import PairScore, to_pair_score
from wellkept.embedding.model_files import ModelFiles
from wellkept.embedding.tokenizer import (
    MAX_CHARACTERS_PER_TOKEN,
    MAX_PAIR_TEXT_TOKENS,
    SEPARATOR_ID,
    ModelInput,
    Segment,
    build_pair_input,
)
from wellkept.embedding.transformer import Transformer


class PairTokenizer:
    """Training and inference share it."""

    def __init__(self, path: Path) -> None:
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_file(str(path))
        tokenizer.padding = tokenizer.truncation = None
        self._tokenizer = tokenizer.compile()

    def build_relation_input(self, older_text: str, newer_text: str) -> ModelInput:
        return self._build_input(older_text, Segment.OLDER_MEMORY, newer_text, Segment.NEWER_MEMORY)

    def build_answer_input(self, text: str, query: str) -> ModelInput:
        return self._build_input(text, Segment.PASSAGE, query, Segment.QUERY)

    def _build_input(self, first: str, first_segment: Segment, second: str, second_segment: Segment) -> ModelInput:
        first_ids = [*self._tokenize(first), SEPARATOR_ID]  # The base model expects two separators between the texts.
        return build_pair_input(first_ids, first_segment, self._tokenize(second), second_segment)

    def _tokenize(self, text: str) -> list[int]:
        text = text[: MAX_PAIR_TEXT_TOKENS * MAX_CHARACTERS_PER_TOKEN]
        return list(self._tokenizer.encode(text, encode_special_tokens=True).ids[1:-1][:MAX_PAIR_TEXT_TOKENS])


class Judge:
    """Threads may share it."""

    def __init__(self, files: ModelFiles, thread_count: int = 1) -> None:
        self._transformer = Transformer(files.weights, "judge", thread_count)
        self._tokenizer = PairTokenizer(files.tokenizer)

    def score_pair(self, older_text: str, newer_text: str) -> PairScore:
        model_input = self._tokenizer.build_relation_input(older_text, newer_text)
        return to_pair_score(self._transformer.run_model(model_input, ["relation"])[0][0])

    def score_answer(self, text: str, query: str) -> float:
        """Return the uncalibrated log odds that `text` answers `query`."""
        model_input = self._tokenizer.build_answer_input(text, query)
        negative, positive = self._transformer.run_model(model_input, ["answer"])[0][0]
        return float(positive - negative)
