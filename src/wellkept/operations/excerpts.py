"""Selects the part of a long record that a hit displays."""

import re

from wellkept.core.result_ranking import RankedRecord
from wellkept.text.tokenization import extract_content_terms

_WORD = re.compile(r"[!-~]+|\S{1,2}")
_MAX_WORD_LENGTH = 20


def extract_excerpt(hit: RankedRecord, query: str, max_length: int) -> str:
    """Return at most `max_length` characters of the record, around the passage that matched."""
    text = hit.record.searchable_text
    if len(text) <= max_length:
        return text
    start, end = hit.span
    if end - start > max_length:
        start = _find_densest_window(text, start, end, extract_content_terms(query), max_length)
    else:
        start -= (max_length - (end - start)) // 4
    start = max(0, min(start, len(text) - max_length))
    window = text[start : start + max_length]
    # Drop a word that is cut in two, unless the text has so few spaces that this would lose much.
    first = window.find(" ", 0, _MAX_WORD_LENGTH) + 1 if start and not text[start - 1].isspace() else 0
    last = window.rfind(" ", max_length - _MAX_WORD_LENGTH) if text[start + max_length :][:1].strip() else -1
    return window[first : last if last > 0 else None].strip()


def _find_densest_window(text: str, start: int, end: int, query_terms: set[int], max_length: int) -> int:
    """Return the offset, within a passage, of the window that has the most of `query_terms`."""
    occurrences = [
        (word.start(), terms)
        for word in _WORD.finditer(text, start, end)
        if (terms := extract_content_terms(word[0]) & query_terms)
    ]
    if not occurrences:
        return start

    def count_visible_terms(first: int) -> int:
        return len(set().union(*(terms for offset, terms in occurrences if 0 <= offset - first < max_length * 3 // 4)))

    return max(start, max((offset for offset, _ in occurrences), key=count_visible_terms) - max_length // 8)
