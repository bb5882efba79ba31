"""Finds the records that contain a query's quoted phrases, its identifier or its excluded words."""

from collections.abc import Sequence
from itertools import batched

from wellkept.storage import records
from wellkept.storage.database import Transaction
from wellkept.storage.search import Filter, Search
from wellkept.text.query import Query, compile_phrase_pattern
from wellkept.text.tokenization import extract_part_terms, extract_terms, fold_accents

_MAX_MATCHES = 200
_MAX_RECORDS_CHECKED = 20_000


def find_excluded_records(search: Search, query: Query) -> set[int]:
    """Return the records that contain a `-word`, unless they contain it with its dash, as in `rm -rf`."""
    excluded_seqs: set[int] = set()
    for word in query.exclusions:
        if terms := extract_terms(word):
            flag_terms = extract_terms(f"-{word}")
            flag_seqs = search.find_records_with_terms(flag_terms, Filter()) if flag_terms != terms else ()
            excluded_seqs |= set(search.find_records_with_terms(terms, Filter())).difference(flag_seqs)
    return excluded_seqs


def find_phrase_spans(
    tx: Transaction, search: Search, phrases: Sequence[str], search_filter: Filter
) -> dict[int, tuple[int, int]]:
    """Return the span of the first phrase in each of the newest records that contain all of `phrases`."""
    patterns = [compile_phrase_pattern(phrase) for phrase in phrases]
    candidate_seqs = search.find_records_with_terms(extract_part_terms(" ".join(phrases)), search_filter)
    spans: dict[int, tuple[int, int]] = {}
    for batch in batched(candidate_seqs[:_MAX_RECORDS_CHECKED], _MAX_MATCHES):
        for seq, record in records.get_by_seqs(tx, batch).items():
            text = fold_accents("\n".join([record.searchable_text, record.title or "", *record.tags]))
            occurrences = [occurrence for pattern in patterns if (occurrence := pattern.search(text))]
            if len(occurrences) == len(patterns):
                spans[seq] = occurrences[0].span()
        if len(spans) >= _MAX_MATCHES:
            break
    return spans
