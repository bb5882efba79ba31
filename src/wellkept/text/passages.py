"""Splits long text into passages that the encoder reads without truncation."""

import re

from wellkept.text.tokenization import UNSPACED_LETTERS

PASSAGE_TOKENS = 100

# A passage must not depend on which model is loaded, or on whether one is, so its length is an estimate: a token for
# each run of up to 8 ASCII letters, 4 letters of another alphabet or 3 digits, and for any other character.
_TOKEN = re.compile(rf"[a-zA-Z]{{1,8}}|\d{{1,3}}|[^\W\d_{UNSPACED_LETTERS}]{{1,4}}|\S")
_FULL_PASSAGE = re.compile(rf"(?:\s*+(?>{_TOKEN.pattern})){{1,{PASSAGE_TOKENS}}}")
_BOUNDARIES = [re.compile(rf"(?s).*{boundary}") for boundary in (r"(?:\n|[.!?]\s|[。！？])", r"\s", r"[^\w]")]


def split_passages(text: str) -> list[tuple[int, int]]:
    """Return the start and end of each passage. They cover `text`, and end at a sentence or word where possible."""
    spans = []
    start, text_end = 0, len(text.rstrip())
    while match := _FULL_PASSAGE.match(text, start, text_end):
        end = match.end()
        if end < text_end:
            middle = (start + end) // 2
            end = next(
                (prefix.end() for boundary in _BOUNDARIES if (prefix := boundary.match(text, middle, end + 1))), end
            )
        spans.append((start, end))
        start = end
    return spans
