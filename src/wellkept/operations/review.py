"""Lists the pairs of memories that may not both hold, and records and undoes the user's decisions about them."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Literal

from wellkept.core.context import Context
from wellkept.core.digests import compute_digest
from wellkept.core.judgement import judge_pending_pairs
from wellkept.core.lookup import find_record
from wellkept.core.record_writer import RecordWriter, open_writer
from wellkept.domain.constraints import MAX_LINES, Fraction, MemoryId, Name
from wellkept.domain.records import COMPATIBLE_RELATION, DEFAULT_LINK_WEIGHT, Record
from wellkept.errors import Conflict, InvalidInput, Unavailable
from wellkept.storage import links, records, review_queries
from wellkept.storage.database import Transaction
from wellkept.storage.review_queries import REVIEWED_RELATIONS, LinkRow
from wellkept.validation import Arguments, OneOf, limit_count

_MAX_JUDGED_PAIRS = 200  # For one listing. A server judges the rest in the background.


@dataclass(frozen=True)
class ReviewedPair:
    source: Record  # The subject of the link. Of an automatic link, the memory that was stated last.
    target: Record
    relation: str
    confidence: float | None  # None if a caller made the link.
    state: str  # For `SettlePair`.


@dataclass(frozen=True)
class PairList:
    pairs: Sequence[ReviewedPair]
    has_next: bool
    has_unjudged_pairs: bool


@dataclass(frozen=True)
class SettlePair(Arguments):
    source: MemoryId
    target: MemoryId
    holds: Literal["source", "target", "both"]
    state: Name | None = None  # If given, the pair must not have changed since it was listed.


@dataclass(frozen=True)
class SavedLink(Arguments):
    source: MemoryId
    target: MemoryId
    relation: Annotated[str, OneOf(*REVIEWED_RELATIONS)]
    weight: Fraction
    confidence: Fraction | None


@dataclass(frozen=True)
class RevertPair(Arguments):
    source: MemoryId
    target: MemoryId
    state: Name
    links: Annotated[Sequence[SavedLink], limit_count(MAX_LINES)]


def list_pairs(ctx: Context, limit: int, offset: int, *, settled: bool) -> PairList:
    """Open pairs are contradictions and doubtful judgements. Settled ones are decisions and confident judgements."""
    with suppress(Unavailable):  # The database is read-only.
        judge_pending_pairs(ctx, _MAX_JUDGED_PAIRS)
    with ctx.read_transaction() as tx:
        pairs = review_queries.list_pairs(tx, limit + 1, offset, settled=settled)
        records_by_seq = records.get_by_seqs(tx, {seq for pair in pairs for seq in pair})
        reviewed_pairs = [_describe_pair(tx, *(records_by_seq[seq] for seq in pair)) for pair in pairs[:limit]]
        return PairList(reviewed_pairs, len(pairs) > limit, bool(links.list_pending_pairs(tx, 1)))


def settle_pair(ctx: Context, request: SettlePair) -> RevertPair:
    """Record which memory holds, and return the request that undoes this. The other is superseded, not deleted."""
    with open_writer(ctx) as writer:
        tx = writer.tx
        source, target = _load_pair(writer, request)
        seqs = {source.seq, target.seq}
        old_rows = review_queries.get_link_rows(tx, seqs)
        _remove_links(tx, source, target, ["contradicts"])
        if request.holds == "both":
            links.upsert_link(tx, source.seq, target.seq, COMPATIBLE_RELATION, DEFAULT_LINK_WEIGHT)
        else:
            winner, loser = (source, target) if request.holds == "source" else (target, source)
            links.upsert_link(tx, winner.seq, loser.seq, "updates", 1)
        # Breaking a cycle also removes links to other memories.
        saved_rows = {*_select_pair_rows(old_rows, seqs), *(old_rows - review_queries.get_link_rows(tx, seqs))}
        ends = records.get_by_seqs(tx, {seq for row in saved_rows for seq in (row.source, row.target)})
        saved_links = [SavedLink(ends[row.source].id, ends[row.target].id, *row[2:]) for row in saved_rows]
        return RevertPair(source.id, target.id, _compute_state(tx, source, target), saved_links)


def revert_pair(ctx: Context, request: RevertPair) -> RevertPair:
    with open_writer(ctx) as writer:
        tx = writer.tx
        _remove_links(tx, *_load_pair(writer, request), REVIEWED_RELATIONS)
        for link in request.links:
            source, target = (find_record(tx, end, include_deleted=True).seq for end in (link.source, link.target))
            if link.confidence is None:
                links.upsert_link(tx, source, target, link.relation, link.weight)
            else:
                links.upsert_automatic_link(tx, links.to_pair(source, target), link.weight, link.confidence)
    return request


def _load_pair(writer: RecordWriter, request: SettlePair | RevertPair) -> tuple[Record, Record]:
    """Return the two memories, whose links the writer then tracks."""
    source, target = find_record(writer.tx, request.source), find_record(writer.tx, request.target)
    if source.seq == target.seq or any(record.kind != "memory" or record.is_sealed for record in (source, target)):
        raise InvalidInput("Choose two different memories, neither of them sealed.")
    if request.state not in (None, _compute_state(writer.tx, source, target)):
        raise Conflict("These memories were edited or settled after this page was loaded, so nothing was changed.")
    for record in (source, target):
        writer.link_tracker.watch_links(record.seq)
    return source, target


def _describe_pair(tx: Transaction, first: Record, second: Record) -> ReviewedPair:
    row = min(
        _get_pair_rows(tx, first, second),
        key=lambda row: (row.confidence is not None, row.relation == "contradicts", -row.source),
    )
    if row.confidence is None:
        source, target = (first, second) if row.source == first.seq else (second, first)
    else:
        target, source = sorted((first, second), key=lambda record: (record.stated_at, record.seq))
    return ReviewedPair(source, target, row.relation, row.confidence, _compute_state(tx, source, target))


def _compute_state(tx: Transaction, first: Record, second: Record) -> str:
    """Return a digest of both texts and of the explicit links between the two."""
    explicit_links = sorted(
        (row.source == first.seq, row.relation) for row in _get_pair_rows(tx, first, second) if row.confidence is None
    )
    return compute_digest(first.content, second.content, explicit_links).hex()


def _get_pair_rows(tx: Transaction, first: Record, second: Record) -> list[LinkRow]:
    return _select_pair_rows(review_queries.get_link_rows(tx, [first.seq]), {first.seq, second.seq})


def _select_pair_rows(rows: Collection[LinkRow], seqs: set[int]) -> list[LinkRow]:
    return [row for row in rows if {row.source, row.target} == seqs]


def _remove_links(tx: Transaction, first: Record, second: Record, relations: Sequence[str]) -> None:
    for relation in relations:
        links.remove_link(tx, first.seq, second.seq, relation)
        links.remove_link(tx, second.seq, first.seq, relation)
