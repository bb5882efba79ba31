"""Splits text into the terms of the word index. Both databases use these, so they match alike."""

import re
import threading
import unicodedata
import zlib
from functools import lru_cache
from itertools import pairwise

import Stemmer

from wellkept.text.languages import (
    ENGLISH,
    ENGLISH_STOP_TEXT,
    LATIN_STOP_WORDS,
    NON_LATIN_STOP_TEXT,
    detect_latin_languages,
    get_script_language,
)

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul: no spaces, or particles joined to words.
UNSPACED_LETTERS = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff"
# `\w` leaves out the vowel signs of Indic scripts.
_LETTER = rf"(?:[^\W{UNSPACED_LETTERS}]|[\u0900-\u0963\u0966-\u0dff])"
_SYMBOL = "\u2190-\u2bff\U0001f000-\U0001faff"
_WORD = re.compile(rf"[{UNSPACED_LETTERS}]+|(?:(?<![\w-])--?)?{_LETTER}+(?:[-./:@']{_LETTER}+)*(?:\+\+|#)?|[{_SYMBOL}]")
_UNSPACED_START = re.compile(f"[{UNSPACED_LETTERS}]")
_PART_BREAK = re.compile(r"[-./:@_+#]+|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
# Cyrillic "й" is a letter of its own, which the stemmer needs.
_ACCENT = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u065f](?<![иИ]\u0306)")
_PLAIN = str.maketrans("’đĐłŁøØ", "'dDlLoO")
_MIN_STEMMED_LENGTH = 3

_stemmers = threading.local()


def fold_accents(text: str) -> str:
    """Remove the accents and compatibility forms that should not prevent a match. Letter case is kept."""
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text.translate(_PLAIN))))


def extract_terms(text: str) -> list[int]:
    """Return the hashed terms of `text`, in order, with repeats. A word has the same terms in any context.

    A compound (`user_id`, `team-a`, `getUser`, `-rf`) gives itself and its parts. A script without spaces gives each
    character and each pair of neighbours. A word in the Latin script is stemmed as English.
    """
    return [term for word in _split_words(text) for term in _extract_word_terms(word)]


def extract_part_terms(text: str) -> set[int]:
    """Return the terms that any text containing `text` has, even if `text` is only part of a compound there."""
    return set(extract_terms(_PART_BREAK.sub(" ", text))) or set(extract_terms(text))


def extract_language_terms(text: str) -> list[int]:
    """Return the additional terms of a passage in a Latin-script language other than English: its stems in that."""
    words = _split_words(text.casefold())
    languages = detect_latin_languages(words)
    if ENGLISH in languages:
        return []
    return [term for language in languages for word in words for term in _hash_language_stem(word, language)]


def extract_query_terms(text: str) -> dict[int, list[int]]:
    """Map each distinct term of a query to the terms of `extract_language_terms` that may stand in for it.

    Stop words are left out, unless there is nothing else. Without any, the query may be in any language.
    """
    words = _split_words(text)
    detected_languages = detect_latin_languages(word.casefold() for word in words)
    languages = [language for language in detected_languages or LATIN_STOP_WORDS if language != ENGLISH]
    variants: dict[int, list[int]] = {}
    for word in words:
        folded = word.casefold()
        if ENGLISH in detected_languages or not any(folded in LATIN_STOP_WORDS[language] for language in languages):
            stop_pairs = _hash_pairs_with_stop_words(word) if _UNSPACED_START.match(word) else ()
            terms = [term for term in _extract_word_terms(word) if term not in STOP_TERMS and term not in stop_pairs]
            stems = [term for language in languages for term in _hash_language_stem(folded, language)]
            variants |= dict.fromkeys(terms, stems if len(terms) == 1 else [])
    return variants or {term: [] for term in extract_terms(text)}


def is_english(text: str) -> bool:
    """Return whether `text` is mostly in the Latin script, and its stop words suggest no other language."""
    words = _split_words(text.casefold())
    languages = detect_latin_languages(words)
    other_script_length = sum(len(word) for word in words if not word.isascii() and word[0].isalpha())
    return (ENGLISH in languages or not languages) and 5 * other_script_length <= sum(map(len, words))


def extract_content_terms(text: str) -> set[int]:
    return set(extract_terms(text)) - STOP_TERMS


def hash_term(term: str) -> int:
    """Return a 32-bit hash, signed so that it fits an SQL integer."""
    return zlib.crc32(term.encode()) - 2**31


def hash_tag(tag: str) -> int:
    """Return the term that stands for a tag in filters. No word can have this form."""
    return hash_term(f"\0{tag}")


def _split_words(text: str) -> list[str]:
    return _WORD.findall(fold_accents(text))


@lru_cache(maxsize=20_000)
def _extract_word_terms(word: str) -> tuple[int, ...]:
    if _UNSPACED_START.match(word):
        return tuple(map(hash_term, (*word, *map("".join, pairwise(word)))))
    parts = [_stem_by_script(part.casefold()) for part in _PART_BREAK.split(word) if part]
    whole = word.casefold()
    return tuple(map(hash_term, dict.fromkeys([*parts, whole if whole[0] == "-" else _stem_by_script(whole)])))


def _hash_pairs_with_stop_words(word: str) -> set[int]:
    return {hash_term(a + b) for a, b in pairwise(word) if not STOP_TERMS.isdisjoint((hash_term(a), hash_term(b)))}


@lru_cache(maxsize=10_000)
def _hash_language_stem(word: str, language: str) -> tuple[int, ...]:
    if len(word) < _MIN_STEMMED_LENGTH or not (word.isascii() and word.isalpha()) or word in LATIN_STOP_WORDS[language]:
        return ()
    return (hash_term(f"{language} {_stem_word(word, language)}"),)


def _stem_by_script(word: str) -> str:
    return _stem_word(word, ENGLISH if word.isascii() else get_script_language(word))


def _stem_word(word: str, language: str) -> str:
    if not hasattr(_stemmers, language):  # A stemmer keeps state, so threads cannot share one.
        setattr(_stemmers, language, Stemmer.Stemmer(language, 0))
    return str(getattr(_stemmers, language).stemWord(word))


STOP_TERMS = frozenset(extract_terms(f"{ENGLISH_STOP_TEXT} {NON_LATIN_STOP_TEXT}"))
