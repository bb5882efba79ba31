"""The first stage: selects the passages that are scored in full."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from wellkept.embedding.vectors import quantize_vector
from wellkept.ranking.query_analysis import MARGIN_AFTER, MARGIN_BEFORE, AnalyzedQuery, QueryVectors
from wellkept.storage.search import Candidates, Filter, Flag, ScoredPassages, Search, Statistics

type _Finder = Callable[[Filter, int], ScoredPassages]

_CANDIDATE_COUNT = 100
_CANDIDATE_COUNT_FOR_ESTIMATE = 20
_MAX_PASSAGES_PER_RECORD = 3
_MAX_ROUNDS = 8
_CROWDED_MESSAGE_RATIO = 6  # From so many messages for each saved memory, the memories get a search of their own.
_SEED_SHARE = 0.3  # The neighbours of the best candidates become candidates too.
_PRIOR_PASSAGE_COUNT = 20  # Pseudo-passages without any query term, which smooth the statistics of a small store.
_STOP_WORD_RARITY = 1.7
_RARITY_EXPONENT = 0.3
_SENDER_NAME_WEIGHT = 0.2
_CENTERING = 0.7
# Added to a passage's cosine in this stage.
_TERMS_GAIN, _SENDER_GAIN, _PERIOD_GAIN, _MEMORY_GAIN, _ASSISTANT_GAIN = 0.3, 0.05, 0.2, 0.15, -0.08


@dataclass(frozen=True)
class CandidateSelection:
    candidates: Candidates
    term_weights: NDArray[np.float32]  # They sum to 1, as do `token_weights`.
    token_weights: NDArray[np.float32]
    unknown_term_share: float  # The weight of the terms that no passage has.
    centered_vector: NDArray[np.float32] | None
    senders: tuple[int, ...]  # Those whom the query names.
    passage_count: int  # An upper bound on the passages that pass the filter.
    message_ratio: float  # Messages for each saved memory, among the nearest passages.


def select_candidates(
    search: Search, query: AnalyzedQuery, search_filter: Filter, limit: int
) -> CandidateSelection | None:
    """Return enough candidates to rank the first `limit` records, or with 0, to estimate a count. None if none."""
    count = max(_CANDIDATE_COUNT, 4 * limit) if limit else _CANDIDATE_COUNT_FOR_ESTIMATE
    depth = count * 3 // 2
    terms, statistics = _resolve_terms(search, query)
    rarities, term_weights = _weigh_terms(query, statistics)
    find_by_terms: _Finder = partial(search.find_by_terms, terms, term_weights)
    term_results = _search_until_enough_records(find_by_terms, search_filter, depth, limit)
    # A sender's name is among the terms of each message, so any sender that the query names appears here.
    senders = tuple(set(term_results[0].headers["sender"].tolist()).intersection(query.terms))
    token_weights, vector = np.empty(0, np.float32), None
    if query.vectors is None:
        vector_results: list[ScoredPassages] = []
        find, results = find_by_terms, term_results
    else:
        token_weights = _weigh_tokens(query.terms, query.vectors, rarities, senders)
        vector = _center_vector(query.vectors.vector, statistics)
        find = partial(search.find_nearest, quantize_vector(vector))
        vector_results = results = _search_until_enough_records(find, search_filter, depth, limit)
    is_truncated = len(results[0].ids) == depth
    message_count = np.count_nonzero(results[0].headers["flags"] & int(Flag.MESSAGE))
    message_ratio = message_count / (len(results[0].ids) - message_count + 1)
    if is_truncated:
        results += [find(narrower, count // 2) for narrower in _build_narrower_filters(query, senders, search_filter)]
    if is_truncated and limit and message_ratio > _CROWDED_MESSAGE_RATIO and not search_filter.flags:
        results.append(find(replace(search_filter, flags=Flag.MEMORY), limit * 2))
    ids = _fuse_results(query, senders, message_ratio, vector_results, term_results)[:count]
    if len(ids) == 0:
        return None
    return CandidateSelection(
        candidates=search.load_candidates(ids, ids[: int(count * _SEED_SHARE)], terms, search_filter),
        term_weights=term_weights,
        token_weights=token_weights,
        unknown_term_share=float(term_weights @ (statistics.frequencies == 0)),
        centered_vector=vector,
        senders=senders,
        passage_count=(len(results[0].ids) or len(ids))
        if vector_results and not is_truncated
        else statistics.passage_count,
        message_ratio=message_ratio,
    )


def match_senders(headers: NDArray[np.void], senders: tuple[int, ...]) -> NDArray[np.bool_]:
    return np.asarray((headers["sender"][:, None] == np.array(senders, np.int32)).any(axis=1))


def _resolve_terms(search: Search, query: AnalyzedQuery) -> tuple[list[int], Statistics]:
    """Replace each term by whichever of it and its stems in other languages the most passages have."""
    alternatives = [[term, *query.term_variants.get(term, ())] for term in query.terms]
    all_terms = [term for options in alternatives for term in options]
    statistics = search.get_statistics(all_terms)
    frequencies = dict(zip(all_terms, statistics.frequencies.tolist(), strict=True))
    terms = [max(options, key=frequencies.__getitem__) for options in alternatives]
    return terms, replace(statistics, frequencies=np.array([frequencies[term] for term in terms], np.int64))


def _search_until_enough_records(find: _Finder, search_filter: Filter, depth: int, limit: int) -> list[ScoredPassages]:
    """Search again, excluding the records so far, while the passages of a few long records fill the result."""
    results = [find(search_filter, depth)]
    seqs = set(results[0].headers["record"].tolist())
    while len(results[-1].ids) == depth and len(seqs) < 2 * limit and len(results) < _MAX_ROUNDS:
        results.append(find(replace(search_filter, excluded_seqs={*search_filter.excluded_seqs, *seqs}), depth))
        seqs.update(results[-1].headers["record"].tolist())
    return results


def _weigh_terms(query: AnalyzedQuery, statistics: Statistics) -> tuple[NDArray[np.float64], NDArray[np.float32]]:
    """Return each term's inverse document frequency, and its share of the query."""
    frequencies = statistics.frequencies
    rarities = np.log1p((statistics.passage_count + _PRIOR_PASSAGE_COUNT - frequencies) / (frequencies + 1))
    weights = rarities.copy()
    if query.optional_term_count:
        weights[-query.optional_term_count :] *= frequencies[-query.optional_term_count :] > 0
    return rarities, (weights / max(weights.sum(), 1e-9)).astype(np.float32)


def _weigh_tokens(
    terms: list[int], vectors: QueryVectors, rarities: NDArray[np.float64], senders: tuple[int, ...]
) -> NDArray[np.float32]:
    """Adjust the model's token weights to this store.

    A sender's name says who spoke and not about what, and would otherwise favour messages that greet that person.
    """
    term_factors = rarities**_RARITY_EXPONENT * [_SENDER_NAME_WEIGHT if term in senders else 1 for term in terms]
    weights = np.append(term_factors, _STOP_WORD_RARITY**_RARITY_EXPONENT)[vectors.token_terms] * vectors.token_weights
    return np.asarray(weights / weights.sum(), np.float32)


def _center_vector(vector: NDArray[np.float32], statistics: Statistics) -> NDArray[np.float32]:
    """Remove most of the component that all passages share."""
    mean = statistics.mean_vector
    if mean is None:
        return vector
    return np.asarray(vector - mean * (_CENTERING * (vector @ mean) / max(mean @ mean, 1e-9)), np.float32)


def _build_narrower_filters(query: AnalyzedQuery, senders: tuple[int, ...], search_filter: Filter) -> list[Filter]:
    """Return filters for the query's senders and period, whose passages a large store would otherwise displace."""
    filters = [replace(search_filter, senders=senders)] if senders else []
    if query.period:
        after, before = query.period
        if not query.is_period_only:
            after, before = after - MARGIN_BEFORE, before + MARGIN_AFTER
        after = after if search_filter.after is None else max(after, search_filter.after)
        before = before if search_filter.before is None else min(before, search_filter.before)
        filters.append(replace(search_filter, senders=senders or None, after=after, before=before))
    return filters


def _fuse_results(
    query: AnalyzedQuery,
    senders: tuple[int, ...],
    message_ratio: float,
    vector_results: list[ScoredPassages],
    term_results: list[ScoredPassages],
) -> NDArray[np.int64]:
    """Return the passage ids, best first, with at most _MAX_PASSAGES_PER_RECORD of each record."""
    results = vector_results + term_results
    ids, first_indexes = np.unique(np.concatenate([result.ids for result in results]), return_index=True)
    scores = np.zeros(len(ids))
    for same_measure, gain in ((vector_results, 1), (term_results, _TERMS_GAIN)):
        # A passage that a search did not return scores at most what its last result did.
        measured = np.full(
            len(ids), min((result.scores.min() for result in same_measure if len(result.ids)), default=0)
        )
        for result in same_measure:
            measured[ids.searchsorted(result.ids)] = result.scores
        scores += gain * measured

    def get_column(name: str) -> NDArray[np.int64]:
        return np.concatenate([result.headers[name] for result in results])[first_indexes]

    for sender in senders:
        scores += _SENDER_GAIN * (get_column("sender") == sender)
    if query.period:
        scores += (1 if query.is_period_only else _PERIOD_GAIN) * query.compute_time_proximity(get_column("time"))
    if message_ratio > _CROWDED_MESSAGE_RATIO:
        scores += _MEMORY_GAIN * (get_column("flags") & int(Flag.MEMORY) != 0)
    if not query.is_about_assistant:
        scores += _ASSISTANT_GAIN * (get_column("flags") & int(Flag.ASSISTANT) != 0)
    seqs = get_column("record")
    order = np.lexsort((-scores, seqs))
    ranks_in_record = np.arange(len(order)) - seqs[order].searchsorted(seqs[order])
    order = order[ranks_in_record < _MAX_PASSAGES_PER_RECORD]
    return np.asarray(ids[order[np.argsort(-scores[order], kind="stable")]])
