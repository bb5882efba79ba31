"""Computes the difference of two texts: by line, and by word within changed lines."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import groupby
from typing import Literal

Change = Literal["same", "added", "removed", "skipped"]
Piece = tuple[Change, str]

_CONTEXT_LINES = 3
_MAX_COMPARISONS = 1_000_000  # Matching is quadratic, so longer sequences are reported as replaced.
_CONTEXT_CHARACTERS, _MAX_CHANGE_CHARACTERS, _MAX_EXCERPT_CHARACTERS = 100, 400, 1_500
_TOKEN = re.compile(r"\w+|\s+|.")


def compute_diff(old: str, new: str) -> list[Piece]:
    """Return pieces that concatenate to `old` without the added ones, and to `new` without the removed ones."""
    pieces: list[Piece] = []
    max_comparisons = _MAX_COMPARISONS
    for same, before, after in _match_sequences(
        old.splitlines(keepends=True), new.splitlines(keepends=True), _MAX_COMPARISONS
    ):
        if same:
            pieces += _fold_unchanged_lines(after)
            continue
        words = _TOKEN.findall("".join(before)), _TOKEN.findall("".join(after))
        for same_words, removed, added in _match_sequences(*words, max_comparisons):
            pieces += (
                [("same", "".join(added))] if same_words else [("removed", "".join(removed)), ("added", "".join(added))]
            )
        max_comparisons -= min(max_comparisons, len(words[0]) * len(words[1])) // 2
    return [piece for piece in pieces if piece[1]]


def compute_diff_excerpt(old: str, new: str) -> list[Piece]:
    """Return the first differences of two texts, wherever they are. Omitted text is replaced by an ellipsis."""
    pieces: list[Piece] = []
    length = 0
    unfolded: list[Piece] = [
        ("same" if change == "skipped" else change, text) for change, text in compute_diff(old, new)
    ]
    for change, group in groupby(unfolded, lambda piece: piece[0]):
        text = "".join(piece[1] for piece in group)
        if change != "same":
            text = text if len(text) <= _MAX_CHANGE_CHARACTERS else f"{text[:_MAX_CHANGE_CHARACTERS]} …"
        elif length > _MAX_EXCERPT_CHARACTERS:
            return [*pieces, ("same", " …")]
        elif len(text) > 3 * _CONTEXT_CHARACTERS:
            head, tail = text[:_CONTEXT_CHARACTERS], text[-_CONTEXT_CHARACTERS:]
            text = f"{head.rsplit(' ', 1)[0]} … {tail.split(' ', 1)[-1]}"
        pieces.append((change, text))
        length += len(text)
    return pieces


def _match_sequences(
    old: list[str], new: list[str], max_comparisons: int
) -> Iterator[tuple[bool, Sequence[str], Sequence[str]]]:
    """Yield aligned runs of `old` and `new`, and whether they are equal. The common prefix and suffix are free."""
    start = next(
        (i for i, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1]), min(map(len, (old, new)))
    )
    yield True, old[:start], new[:start]
    old, new, tail = old[start:], new[start:], []
    while old and new and old[-1] == new[-1]:
        tail.append(old.pop())
        new.pop()
    matcher = SequenceMatcher(str.isspace, old, new) if len(old) * len(new) <= max_comparisons else None
    # Report a rewrite as one replacement, which is easier to read than many small ones.
    if matcher and (matcher.ratio() >= 0.4 or any(item.endswith("\n") and item.strip() for item in old)):
        yield from ((tag == "equal", old[i:j], new[k:m]) for tag, i, j, k, m in matcher.get_opcodes())
    else:
        yield False, old, new
    yield True, tail[::-1], tail[::-1]


def _fold_unchanged_lines(lines: Sequence[str]) -> list[Piece]:
    if len(lines) <= 3 * _CONTEXT_LINES:
        return [("same", "".join(lines))]
    head, middle, tail = lines[:_CONTEXT_LINES], lines[_CONTEXT_LINES:-_CONTEXT_LINES], lines[-_CONTEXT_LINES:]
    return [("same", "".join(head)), ("skipped", "".join(middle)), ("same", "".join(tail))]
