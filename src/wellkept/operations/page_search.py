"""The search of the web pages: recall, with paging, `#tag` filters and matches for incomplete words."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from wellkept.core.context import Context
from wellkept.core.exact_matching import find_excluded_records
from wellkept.core.lookup import resolve_channel_filter
from wellkept.core.project_resolution import get_tagged_project
from wellkept.core.result_ranking import RankedRecord, attach_links
from wellkept.core.retrieval import RetrievalResult
from wellkept.domain.projects import PROJECT_TAG
from wellkept.domain.records import Record
from wellkept.operations.browse import MAX_SELECTED_ROWS
from wellkept.operations.recall import Recall, resolve_time, retrieve_records
from wellkept.storage import page_queries
from wellkept.storage.database import Transaction
from wellkept.storage.search import Filter
from wellkept.text.query import MAX_OPERATORS, Query, parse_query
from wellkept.timestamps import NEVER

MAX_HITS = 500

_HASHTAG = re.compile(r"(?<!\S)#[^\s#,]+")
_MAX_PREFIX_WORDS = 3  # A longer query is a question, whose words are complete.
_PREFIX_LENGTHS = range(2, 65)
_SCAN_BATCH_SIZE, _MAX_SCAN_BATCHES = 100, 200


@dataclass(frozen=True)
class SearchPage:
    hits: Sequence[RankedRecord]  # A hit that only matches `prefixes` has the relevance 0.
    has_next: bool
    total: int | None  # None if it is unknown.
    query: Query | None  # None for a listing.
    prefixes: Sequence[str]
    notes: Sequence[str]


def search_page(ctx: Context, request: Recall) -> SearchPage:
    """Return `max_results` hits from `offset`. A query with only tags and exclusions lists the saved memories."""
    request = _resolve_hashtags(ctx, request)
    query, limit, offset = parse_query(request.query or ""), request.max_results, request.offset
    if not query.text:
        listing = _run_recall(ctx, replace(request, mode="recent"))
        return SearchPage(listing.hits, offset + limit < listing.total, listing.total, None, (), listing.notes)
    hits, notes = _find_hits(ctx, request, query, limit + 1)
    if offset and len(hits) > limit:
        hits = _add_later_hits(ctx, request, query, hits[:limit])
    has_next = offset + limit < len(hits)
    total = None if has_next or len(hits) == MAX_HITS else len(hits)
    return SearchPage(hits[offset : offset + limit], has_next, total, query, _get_prefixes(query), notes)


def list_result_ids(ctx: Context, request: Recall) -> list[str]:
    """Return the ids on all pages of a search, starting with the page that `request` asks for."""
    first_page = search_page(ctx, request)
    hits = first_page.hits
    if first_page.has_next and first_page.query:
        hits = _add_later_hits(ctx, _resolve_hashtags(ctx, request), first_page.query, hits)
    elif first_page.has_next:
        hits = search_page(ctx, replace(request, max_results=MAX_SELECTED_ROWS)).hits
    return [hit.record.id for hit in hits]


def compile_prefix_pattern(prefix: str, *, is_whole_word: bool = False) -> re.Pattern[str]:
    """Match `prefix` at the start of a word, in any case."""
    has_word_boundaries = prefix[0].isdigit() or prefix[0].lower() != prefix[0].upper()  # Chinese, for one, has none.
    start = r"(?<![^\W_])" if has_word_boundaries else ""
    end = r"(?![^\W_])" if has_word_boundaries and is_whole_word else ""
    return re.compile(start + re.escape(prefix) + end, re.IGNORECASE)


def _run_recall(ctx: Context, request: Recall) -> RetrievalResult:
    """The pages' only call to recall. Browsing counts as no access, and `strict` applies exclusions to a listing."""
    return retrieve_records(ctx, replace(request, passive=True), strict=request.mode != "hybrid")


def _find_hits(ctx: Context, request: Recall, query: Query, limit: int) -> tuple[list[RankedRecord], Sequence[str]]:
    """Return recall's hits and the prefix matches, and recall's notes. The matches lead if a word is incomplete."""
    result = _run_recall(ctx, replace(request, mode="hybrid", max_results=limit, offset=0))
    hits = _remove_duplicates([*result.hits, *(matches := _find_prefix_matches(ctx, request, query, limit))])
    whole_words = [compile_prefix_pattern(prefix, is_whole_word=True) for prefix in _get_prefixes(query)]
    if not any(_contains_all(hit.record, whole_words) for hit in hits):
        matched_seqs = {match.record.seq for match in matches}
        hits.sort(key=lambda hit: hit.record.seq not in matched_seqs)
    return hits, result.notes


def _add_later_hits(
    ctx: Context, request: Recall, query: Query, first_page: Sequence[RankedRecord]
) -> list[RankedRecord]:
    # A deeper recall can rank differently. Keeping the first page fixed prevents repeated and skipped hits.
    return _remove_duplicates([*first_page, *_find_hits(ctx, request, query, MAX_HITS)[0]])[:MAX_HITS]


def _resolve_hashtags(ctx: Context, request: Recall) -> Recall:
    """Move each `#name` of the query to the tags if that tag exists, so that `#2999` can still be an identifier."""
    hashtags = [*_HASHTAG.findall(request.query or "")[:MAX_OPERATORS], *(t for t in request.tags if t.startswith("#"))]
    if not hashtags:
        return request
    with ctx.read_transaction() as tx:
        stored_tags = page_queries.find_existing_tags(tx, {name.lower()[i:] for name in hashtags for i in (0, 1)})
    # A stored tag may itself start with "#".
    tags_by_hashtag = {name: tag for name in hashtags for tag in (name.lower()[1:], name.lower()) if tag in stored_tags}
    tags = [tags_by_hashtag.get(tag, tag) for tag in request.tags]
    query = _HASHTAG.sub(lambda match: "" if match[0] in tags_by_hashtag else match[0], request.query or "")
    return replace(request, query=query, tags=tuple(dict.fromkeys([*tags, *tags_by_hashtag.values()])))


def _get_prefixes(query: Query) -> list[str]:
    words = [stripped for word in query.text.split() if (stripped := word.strip(".,;:!?*\"'“”"))]
    is_searchable = len(words) <= _MAX_PREFIX_WORDS and max(map(len, words), default=0) in _PREFIX_LENGTHS
    return words if is_searchable and not query.phrases else []


def _find_prefix_matches(ctx: Context, request: Recall, query: Query, limit: int) -> list[RankedRecord]:
    """Return the newest records in which each query word starts a word. The index cannot, as its terms are hashed."""
    if not (prefixes := _get_prefixes(query)):
        return []
    patterns = [compile_prefix_pattern(prefix) for prefix in prefixes]
    search_filter = _build_filter(ctx, request, query)
    with ctx.read_transaction() as tx:
        candidates = (record for record in _scan_records(tx, prefixes) if search_filter.matches(record, tx.now))
        hits = attach_links(ctx, tx, list(islice((r for r in candidates if _contains_all(r, patterns)), limit)))
    for hit in hits:
        match = patterns[0].search(hit.record.searchable_text)
        hit.relevance, hit.span = 0.0, match.span() if match else (0, 0)
    return hits


def _build_filter(ctx: Context, request: Recall, query: Query) -> Filter:
    project = get_tagged_project(request.tags)
    with ctx.search_transaction() as (tx, index):
        return Filter(
            projects=(project,) if project else None,
            type=request.memory_type,
            channel=request.channel and resolve_channel_filter(tx, request.channel),
            after=resolve_time(ctx, request, "after"),
            before=resolve_time(ctx, request, "before"),
            tags=[tag for tag in request.tags if not tag.startswith(PROJECT_TAG)],
            excluded_seqs=find_excluded_records(index, query),
        )


def _scan_records(tx: Transaction, substrings: Sequence[str]) -> Iterator[Record]:
    before_seq = NEVER
    for _ in range(_MAX_SCAN_BATCHES):
        batch = page_queries.find_records_with_substrings(tx, substrings, before_seq, _SCAN_BATCH_SIZE)
        yield from batch
        if len(batch) < _SCAN_BATCH_SIZE:
            return
        before_seq = batch[-1].seq


def _contains_all(record: Record, patterns: Sequence[re.Pattern[str]]) -> bool:
    return all(pattern.search(record.title or "") or pattern.search(record.searchable_text) for pattern in patterns)


def _remove_duplicates(hits: Iterable[RankedRecord]) -> list[RankedRecord]:
    hits_by_seq: dict[int, RankedRecord] = {}
    for hit in hits:
        hits_by_seq.setdefault(hit.record.seq, hit)
    return list(hits_by_seq.values())
