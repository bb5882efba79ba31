"""Parses a query's quoted phrases and `-word` exclusions. Any text is a valid query."""

import re
from dataclasses import dataclass

from wellkept.text.lexical_features import is_identifier
from wellkept.text.tokenization import extract_terms, fold_accents

MAX_OPERATORS = 16

_OPERATOR = re.compile(r'["“”]([^"“”]*)["“”]|(?<!\S)-(\w[^\s"]*)')


@dataclass(frozen=True)
class Query:
    text: str  # Without its exclusions.
    phrases: tuple[str, ...] = ()
    exclusions: tuple[str, ...] = ()

    def get_identifier(self) -> str | None:
        """Return the ticket, path or symbol that is the whole query, without the punctuation around it."""
        word = self.text.strip("`'?!,#").removesuffix("()").removeprefix("./").rstrip(".")
        is_one_word = word.isascii() and len(word.split()) == 1
        return word if is_one_word and is_identifier(word) and extract_terms(word) else None


def parse_query(text: str) -> Query:
    phrases: list[str] = []
    exclusions: list[str] = []

    def collect_operator(match: re.Match[str]) -> str:
        if len(phrases) + len(exclusions) >= MAX_OPERATORS:  # This many indicate pasted text, not search syntax.
            return match[0]
        if match[2]:
            exclusions.append(match[2])
            return ""
        if extract_terms(match[1]):
            phrases.append(match[1].strip())
        return match[1]

    return Query(_OPERATOR.sub(collect_operator, text).strip(), tuple(phrases), tuple(exclusions))


def compile_phrase_pattern(phrase: str) -> re.Pattern[str]:
    """Match `phrase` in text without accents, as whole words, in any letter case and with any white space."""
    body = r"\s+".join(map(re.escape, fold_accents(phrase).split()))
    left_boundary = "(?<![a-z0-9])" if phrase[0].isascii() and phrase[0].isalnum() else ""
    right_boundary = "(?![a-z0-9])" if phrase[-1].isascii() and phrase[-1].isalnum() else ""
    return re.compile(left_boundary + body + right_boundary, re.IGNORECASE)
