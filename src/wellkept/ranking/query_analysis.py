"""Analyses a query before any store is read."""

from dataclasses import dataclass
from datetime import datetime, tzinfo

import numpy as np
from numpy.typing import NDArray

from wellkept.embedding.encoder import Encoder
from wellkept.embedding.vectors import QueryEncoding, normalize_vector
from wellkept.text import lexical_features
from wellkept.text.dates import parse_period
from wellkept.text.query import Query
from wellkept.text.tokenization import STOP_TERMS, extract_query_terms, extract_terms
from wellkept.timestamps import DAY, to_micros

# People mention an event some days after it more often than before it.
MARGIN_BEFORE, MARGIN_AFTER = 3 * DAY, 10 * DAY

_MAX_TERMS = 128
_MAX_TOKENS = 48  # Each is compared with every token of every candidate.
_EARLIER_INTENT_THRESHOLD = 0.35
_LIST_INTENT_THRESHOLD = 0.9
_MAX_LIST_QUERY_TOKENS = 12


@dataclass(frozen=True)
class QueryVectors:
    vector: NDArray[np.float32]  # Of unit length.
    tokens: NDArray[np.float32]
    token_weights: NDArray[np.float32]
    token_requirements: NDArray[np.float32]
    token_terms: NDArray[np.int64]  # For each token, the index of its word in `terms`; -1 if it has none.


@dataclass(frozen=True)
class AnalyzedQuery:
    terms: list[int]
    term_variants: dict[int, list[int]]  # A term's stems in other languages.
    optional_term_count: int  # So many of the last terms count only if the store has them: the `-rf` of `rm -rf`.
    name_indexes: list[int]  # Into `terms`.
    identifier_indexes: list[int]
    vectors: QueryVectors | None  # None if the model is unavailable or cannot read the query.
    has_default_model: bool
    period: tuple[int, int] | None
    is_period_only: bool  # Whether it asks for anything at all from the period.
    is_keywords: bool  # Whether it has no stop word and no question mark.
    asks_when: bool
    is_about_assistant: bool
    asks_earlier_value: bool
    list_request: tuple[str, bool | None] | None  # The memory type and `done` state, if it names nothing else.

    def compute_time_proximity(self, times: NDArray[np.int64]) -> NDArray[np.float64]:
        """Return 1 for a time in the query's period, falling towards 0 outside it."""
        if self.period is None:
            return np.zeros(len(times))
        start, end = self.period
        distances = np.maximum((start - times) / MARGIN_BEFORE, (times - end) / MARGIN_AFTER).clip(min=0)
        return np.exp(-distances)


def analyze_query(
    query: Query, encoder: Encoder | None, now: datetime, time_zone: tzinfo | None = None
) -> AnalyzedQuery:
    term_variants = extract_query_terms(query.text)
    terms = list(term_variants)[:_MAX_TERMS]
    term_indexes = {term: index for index, term in enumerate(terms)}
    flag_terms = [term for word in query.exclusions for term in extract_terms(f"-{word}")[-1:]]
    encoding = encoder.encode_query(query.text) if encoder else None
    intents = encoding.intents if encoding else {}
    period = parse_period(query.text, now, time_zone)
    # A date is matched by a record's time, so its numbers need not be in the text.
    undated_text = lexical_features.remove_numbers(query.text) if period else query.text

    def get_indexes(subset: set[int]) -> list[int]:
        return [term_indexes[term] for term in subset & term_indexes.keys()]

    return AnalyzedQuery(
        terms=terms + flag_terms,
        term_variants=term_variants,
        optional_term_count=len(flag_terms),
        name_indexes=get_indexes(lexical_features.extract_name_terms(query.text)),
        identifier_indexes=get_indexes(lexical_features.extract_identifier_terms(undated_text)),
        vectors=_select_vectors(encoding, term_indexes) if encoding else None,
        has_default_model=encoder is None or encoder.is_default,
        period=period and (to_micros(period.start), to_micros(period.end)),
        is_period_only=period is not None and not lexical_features.has_topic(period.remainder),
        is_keywords="?" not in query.text and STOP_TERMS.isdisjoint(extract_terms(query.text)),
        asks_when=lexical_features.is_time_query(query.text),
        is_about_assistant=lexical_features.is_about_assistant(query.text),
        asks_earlier_value=(
            intents["earlier"] >= _EARLIER_INTENT_THRESHOLD
            if intents
            else lexical_features.asks_earlier_value(query.text)
        ),
        list_request=lexical_features.parse_list_request(query.text)
        or (_predict_list_request(encoding) if encoding else None),
    )


def _select_vectors(encoding: QueryEncoding, term_indexes: dict[int, int]) -> QueryVectors:
    rows = np.sort(np.argsort(encoding.token_weights)[-_MAX_TOKENS:])
    first_terms = (next(iter(extract_terms(encoding.token_words[row])), 0) for row in rows)
    return QueryVectors(
        normalize_vector(encoding.vector),
        encoding.tokens[rows],
        encoding.token_weights[rows],
        encoding.token_requirements[rows],
        np.array([term_indexes.get(term, -1) for term in first_terms]),
    )


def _predict_list_request(encoding: QueryEncoding) -> tuple[str, bool | None] | None:
    for label, probability in encoding.intents.items():
        if label.startswith("list:") and probability >= _LIST_INTENT_THRESHOLD:
            _, memory_type, *state = label.split(":")
            is_short = len(encoding.tokens) <= _MAX_LIST_QUERY_TOKENS
            return (memory_type, state == ["done"] if state else None) if is_short else None
    return None
