"""Canonical forms of text, for comparison."""

import unicodedata


def normalize_text(text: str) -> str:
    """Equal for texts that differ only in Unicode form and white space."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def normalize_lines(text: str) -> list[str]:
    """Return the lines that are not blank, each with its indentation and otherwise normalized."""
    if text.startswith(" ") and not text[1:2].isspace():
        text = text[1:]  # One space before the first word is a typing artifact, and no indentation.
    lines = (line for line in text.splitlines() if line.strip())
    return [line[: len(line) - len(line.lstrip())] + normalize_text(line) for line in lines]


def normalize_content(text: str) -> str:
    """As `normalize_text`, but indentation is kept. The result is hashed into stored keys."""
    return "".join(f"\n{line}" if line[0].isspace() else f" {line}" for line in normalize_lines(text)).removeprefix(" ")


def normalize_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
