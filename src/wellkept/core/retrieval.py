"""Selects the records that match a query or a listing, under a filter."""

import heapq
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo

import numpy as np

from wellkept.core.context import Context, Engine
from wellkept.core.exact_matching import find_excluded_records, find_phrase_spans
from wellkept.core.result_ranking import ANSWER_PROBABILITY, Match, RankedRecord, ResultRanker, attach_links
from wellkept.core.verification import verify_matches
from wellkept.domain.importance import compute_importance
from wellkept.ranking.candidate_selection import select_candidates
from wellkept.ranking.features import extract_features
from wellkept.ranking.query_analysis import AnalyzedQuery, analyze_query
from wellkept.ranking.relevance import get_profile, score_relevance
from wellkept.storage import channels, record_queries, records
from wellkept.storage.database import Transaction
from wellkept.storage.search import Filter, Search
from wellkept.text.lexical_features import asks_first_value
from wellkept.text.query import Query

RELATED_PROBABILITY = 0.05  # Without a direct answer, a hit needs this to count as related.
MAX_RELATED_HITS = 3

_COMPANION_PROBABILITY = 0.1  # Beside a direct answer, a hit needs this.
_OTHER_PROJECT_PROBABILITY = 0.25  # A match in another project needs this to be counted.
_PHRASE_PROBABILITY = 0.6  # The least relevance of an exact match.
_SCORE_SCALE = 8.0  # The gap in log odds over which a match's score falls to 37%.


@dataclass(frozen=True)
class RetrievalResult:
    hits: Sequence[RankedRecord]
    total: int
    now: int
    query: Query | None = None
    project: str | None = None  # Set if the search was limited to it and the global tier.
    other_project_count: int = 0  # Matches in other projects.
    notes: Sequence[str] = ()

    @property
    def has_answer(self) -> bool:
        return any(round(hit.reported_relevance, 3) >= ANSWER_PROBABILITY for hit in self.hits)


@dataclass(frozen=True)
class PreparedQuery:
    """A query after the slow analysis, which happens before the index is locked."""

    query: Query
    analyzed_query: AnalyzedQuery
    is_lexical_only: bool  # Whether the model was unavailable.


def prepare_query(engine: Engine, query: Query, time_zone: tzinfo | None = None) -> PreparedQuery:
    encoder = engine.encoder_loader.get_encoder()
    return PreparedQuery(query, analyze_query(query, encoder, engine.clock(), time_zone), encoder is None)


def list_records(
    ctx: Context,
    search_filter: Filter,
    *,
    order: str,
    limit: int,
    offset: int,
    exclusions: Query | None = None,
    as_of: int | None = None,
) -> RetrievalResult:
    """List saved memories in `order`, without those that contain an excluded word of `exclusions`."""
    if order in ("importance", "most_accessed"):
        ctx.engine.access_counter.flush()
    if exclusions:
        with ctx.search_transaction() as (_, search):
            search_filter = replace(search_filter, excluded_seqs=find_excluded_records(search, exclusions))
    with ctx.read_transaction() as tx:
        if search_filter.extra:
            seqs = [
                seq
                for seq, extra in record_queries.iter_extras(tx, search_filter)
                if search_filter.matches_extra(extra)
            ]
            search_filter = replace(search_filter, included_seqs=seqs)
        if order == "importance":
            rows = record_queries.get_importance_inputs(tx, search_filter)
            # Rounded as it is displayed, so that ties come newest first.
            keys = ((round(compute_importance(*inputs, tx.now), 4), seq) for seq, *inputs in rows)  # type: ignore[call-arg]
            seqs = [seq for _, seq in heapq.nlargest(offset + limit, keys)[offset:]]
            records_by_seq = records.get_by_seqs(tx, seqs)
            page, total = [records_by_seq[seq] for seq in seqs], len(rows)
        else:
            page = record_queries.list_memories(tx, search_filter, order, limit, offset)
            total = record_queries.count_memories(tx, search_filter)
        hits = attach_links(ctx, tx, page, search_filter, as_of)
        return RetrievalResult(hits, total, tx.now, project=_get_limiting_project(search_filter))


def search_records(
    ctx: Context,
    prepared_query: PreparedQuery,
    search_filter: Filter,
    *,
    limit: int,
    boosts: Mapping[int, float],
    min_score: float | None = None,
    as_of: int | None = None,
    require_phrases: bool = False,
) -> RetrievalResult:
    """Return the best `limit` records for a query. `boosts` comes from `compute_project_boosts`.

    Without `min_score`, unlikely hits are cut, and a query that is only an identifier needs an exact match.
    """
    query, analyzed_query = prepared_query.query, prepared_query.analyzed_query
    identifier = None if analyzed_query.period else query.get_identifier()
    phrases = (identifier,) if identifier else query.phrases
    is_exact_only = bool(phrases) and (require_phrases or (identifier is not None and min_score is None))

    def find_all_matches(active_filter: Filter, count: int) -> list[Match]:
        exact = _find_exact_matches(tx, search, prepared_query, phrases, active_filter, count)
        others = [] if is_exact_only else find_matches(search, prepared_query, active_filter, count)
        return [*exact.values(), *(match for match in others if match.seq not in exact)]

    with ctx.search_transaction() as (tx, search):
        after_fork = channels.list_seqs_after(tx, *ctx.caller.fork_point) if ctx.caller.fork_point else []
        excluded_seqs = {*search_filter.excluded_seqs, *after_fork, *find_excluded_records(search, query)}
        search_filter = replace(search_filter, excluded_seqs=excluded_seqs)
        matches = find_all_matches(search_filter, limit)
        project = _get_limiting_project(search_filter)
        outside_matches = find_all_matches(replace(search_filter, outside_projects=True), 0) if project else []
    if is_exact_only:
        search_filter = replace(search_filter, included_seqs={match.seq for match in matches})
    if not (prepared_query.is_lexical_only or analyzed_query.asks_earlier_value or analyzed_query.period):
        matches = verify_matches(ctx, query.text, matches)
    has_answer = any(match.relevance >= ANSWER_PROBABILITY for match in matches)
    threshold = min_score if min_score is not None else _COMPANION_PROBABILITY if has_answer else RELATED_PROBABILITY
    # A transaction of its own, so that judging pending pairs does not hold the index's lock.
    with ctx.read_transaction() as tx:
        ranker = ResultRanker(ctx, tx, boosts, search_filter, as_of)
        hits = ranker.rank_matches(matches, limit, threshold, names_period=analyzed_query.period is not None)
        if analyzed_query.asks_earlier_value and as_of is None:
            hits = ranker.promote_earlier_value(is_first_value=asks_first_value(query.text))
    if min_score is not None:
        hits = [hit for hit in hits if hit.reported_relevance >= min_score]
    total = len({match.seq for match in matches if match.relevance >= threshold} | {hit.record.seq for hit in hits})
    if min_score is None and not has_answer:
        limit = total = min(limit, 0 if phrases else MAX_RELATED_HITS, len(hits))
    other_project_count = sum(match.relevance >= _OTHER_PROJECT_PROBABILITY for match in outside_matches)
    return RetrievalResult(hits[:limit], max(total, len(hits[:limit])), tx.now, query, project, other_project_count)


def find_matches(search: Search, prepared_query: PreparedQuery, search_filter: Filter, limit: int) -> list[Match]:
    """Return records, best first, from a search deep enough to rank the first `limit`."""
    query = prepared_query.analyzed_query
    selection = select_candidates(search, query, search_filter, limit)
    if selection is None:
        return []
    features = extract_features(query, selection)
    order, score_gaps, probabilities = score_relevance(features, get_profile(query.has_default_model))
    headers = features.headers[order]
    scores = np.exp(-score_gaps / _SCORE_SCALE)
    similarities = features.similarities[order] * query.has_default_model
    spans = headers["start"], headers["end"]
    columns = (
        headers["record"],
        scores,
        probabilities,
        *spans,
        headers["project"],
        similarities,
        features.identifier_shares[order],
    )
    return list(map(Match, *(column.tolist() for column in columns), strict=True))


def _find_exact_matches(
    tx: Transaction,
    search: Search,
    prepared_query: PreparedQuery,
    phrases: Sequence[str],
    search_filter: Filter,
    limit: int,
) -> dict[int, Match]:
    spans = find_phrase_spans(tx, search, phrases, search_filter) if phrases else {}
    matches = (
        find_matches(search, prepared_query, replace(search_filter, included_seqs=spans.keys()), limit) if spans else []
    )
    return {
        match.seq: match._replace(
            relevance=max(match.relevance, _PHRASE_PROBABILITY),
            start=spans[match.seq][0],
            end=spans[match.seq][1],
            is_exact=True,
        )
        for match in matches
    }


def _get_limiting_project(search_filter: Filter) -> str | None:
    projects = search_filter.projects
    return projects[0] if projects and None in projects else None
