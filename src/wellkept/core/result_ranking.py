"""Puts matching records in their final order, by project, importance, links and what holds now."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from wellkept.core.context import Context
from wellkept.core.judgement import load_judged_links
from wellkept.domain.importance import compute_record_importance
from wellkept.domain.links import (
    DOUBTFUL_CONFIDENCE,
    HIGH_CONFIDENCE,
    REPLACING_CONFIDENCE,
    get_predecessor_links,
    get_successor_links,
    resolve_link_directions,
)
from wellkept.domain.records import Link, Record, Version
from wellkept.storage import records
from wellkept.storage.database import Transaction
from wellkept.storage.search import Filter, hash_name

# These are added to a match's `score`, which is 1 for the best match.
PROJECT_BOOST = 0.25
GLOBAL_BOOST = 0.10
_EXACT_BOOST = 10.0
# A recall refreshes what it returns, so the decayed importance alone would reward chance. The assigned one leads.
_ASSIGNED_IMPORTANCE_WEIGHT, _CURRENT_IMPORTANCE_WEIGHT = 0.10, 0.04
_EPSILON = 1e-6

ANSWER_PROBABILITY = 0.5  # A hit at or above this is a direct answer.
RELATION_STRENGTH = {
    "updates": 0.7,
    "contradicts": 0.9,
    "caused_by": 0.85,
    "result_of": 0.85,
    "part_of": 0.75,
    "related_to": 0.7,
}

_SPARE_COUNT = 5  # Records loaded beyond the limit, since importance may lift them.
_SEED_COUNT = 3
_MAX_HOPS = 2
_MAX_LINKS_FOLLOWED = 20
_MAX_CHAIN_LENGTH = 100
# Without high confidence, a successor leads only if it has this share of its predecessor's score, or this relevance.
_MIN_SUCCESSOR_SHARE = 0.85
_MIN_SUCCESSOR_RELEVANCE, _MIN_DOUBTFUL_SUCCESSOR_RELEVANCE = 0.05, 0.2
_MIN_HISTORY_SCORE = 0.6  # Of a hit whose earlier value leads for a question about history.
_OUTDATED_RELEVANCE_FACTOR = 0.45


class Match(NamedTuple):
    seq: int
    score: float  # For ordering: 1 for the best match, and less the further behind it is.
    relevance: float  # The probability that it answers the query.
    start: int  # Of its best passage.
    end: int
    project_hash: int
    similarity: float  # Under the default encoder, whether or not it answers; 0 under another.
    identifier_share: float  # Of the query's identifiers, such as the number in "invoice 1041".
    is_exact: bool = False  # Whether it has the query's quoted phrases or its identifier.


@dataclass(frozen=True)
class Via:
    """How a record was reached: by `relation` from the record `id`, `hops` links from a direct hit."""

    id: str
    relation: str
    hops: int


@dataclass
class RankedRecord:
    record: Record
    links: Sequence[Link]
    relevance: float = 1.0
    span: tuple[int, int] = (0, 0)  # The passage that matched.
    via: Via | None = None
    is_earlier_version: bool = False
    is_other_value: bool = False  # Whether it matches, but is the value of another time than the query asks about.
    sort_score: float = field(default=0.0, repr=False)

    @property
    def reported_relevance(self) -> float:
        return self.relevance * _OUTDATED_RELEVANCE_FACTOR if self.is_other_value else self.relevance


def attach_links(
    ctx: Context,
    tx: Transaction,
    source_records: Collection[Record],
    scope: Filter | None = None,
    as_of: int | None = None,
    *,
    needs_predecessors: bool = False,
) -> list[RankedRecord]:
    """Return the records with their resolved links. With `as_of`, both are as they were at that time.

    Without `needs_predecessors`, a link to a replaced memory is missing if the judge has not read that pair yet.
    """
    stored_links = load_judged_links(ctx, tx, source_records, successors_only=as_of is None and not needs_predecessors)
    hits = []
    for record in source_records:
        resolved_links = resolve_link_directions(
            record, stored_links[record.seq], is_in_scope=scope.includes_project if scope else None, as_of=as_of
        )
        hit = RankedRecord(ctx.engine.access_counter.apply_buffered_counts(tx.namespace, record), resolved_links)
        if as_of is not None and record.updated_at > as_of and record.version > 1:
            versions = records.list_versions(tx, record.seq)
            if versions := [version for version in versions if version.created_at <= as_of] or versions[:1]:
                hit = _to_earlier_version(hit, versions[-1])
        hits.append(hit)
    return hits


def compute_project_boosts(current_project: str | None) -> dict[int, float]:
    """Return what the records of each project gain in order, by the project's hash."""
    return {hash_name(current_project): PROJECT_BOOST} | {hash_name(None): GLOBAL_BOOST}


class ResultRanker:
    def __init__(
        self,
        ctx: Context,
        tx: Transaction,
        boosts: Mapping[int, float],
        search_filter: Filter,
        as_of: int | None = None,
    ) -> None:
        """`search_filter` applies to every record, including those reached by a link."""
        self._ctx, self._tx, self._boosts, self._filter, self._as_of = ctx, tx, boosts, search_filter, as_of
        self._matches: dict[int, Match] = {}
        self._hits: dict[int, RankedRecord] = {}
        self._loaded: dict[int, RankedRecord | None] = {}

    def rank_matches(
        self, matches: Sequence[Match], limit: int, min_relevance: float = 0, *, names_period: bool = False
    ) -> list[RankedRecord]:
        """Return at least the best `limit` of the matches with `min_relevance`, and the records linked to them.

        `names_period` says that the query names a date, so that a doubtful successor is no better an answer.
        """
        self._matches = {match.seq: match for match in matches}
        eligible = (match for match in matches if match.relevance >= min_relevance)
        best = sorted(eligible, key=self._compute_match_score, reverse=True)[: limit + _SPARE_COUNT]
        for hit in self._load_records([match.seq for match in best]).values():
            match = self._matches[hit.record.seq]
            importance = hit.record.importance
            current = (
                importance if hit.record.kind == "message" else compute_record_importance(hit.record, self._tx.now)
            )
            bonus = _ASSIGNED_IMPORTANCE_WEIGHT * importance + _CURRENT_IMPORTANCE_WEIGHT * current
            self._add_hit(hit, self._compute_match_score(match) + bonus, match.relevance, None)
        self._follow_links()
        self._promote_successors(REPLACING_CONFIDENCE if names_period else DOUBTFUL_CONFIDENCE)
        return self._sort_hits()

    def promote_earlier_value(self, *, is_first_value: bool) -> list[RankedRecord]:
        """After `rank_matches`, put first what the best hit with a history replaced: a memory or its own old text."""
        hits = self._sort_hits()
        for hit in hits:
            if hit.sort_score < hits[0].sort_score - (1 - _MIN_HISTORY_SCORE):
                break
            if earlier := self._find_earlier_value(hit, is_first_value):
                earlier.sort_score, earlier.relevance = hits[0].sort_score + _EPSILON, hit.relevance
                earlier.is_other_value, hit.is_other_value = False, True
                return [earlier, *(other for other in hits if other is not earlier)]
        return hits

    def _compute_match_score(self, match: Match) -> float:
        return match.score + self._boosts.get(match.project_hash, 0) + (_EXACT_BOOST if match.is_exact else 0)

    def _sort_hits(self) -> list[RankedRecord]:
        return sorted(self._hits.values(), key=lambda hit: (hit.sort_score, hit.record.stated_at), reverse=True)

    def _load_records(self, seqs: Collection[int]) -> dict[int, RankedRecord]:
        """Return those of the records that pass the filter."""
        if new_seqs := set(seqs) - self._loaded.keys():
            self._loaded |= dict.fromkeys(new_seqs)
            loaded = records.get_by_seqs(self._tx, new_seqs).values()
            passing = [record for record in loaded if self._filter.matches(record, self._tx.now)]
            for hit in attach_links(self._ctx, self._tx, passing, self._filter, self._as_of):
                if (match := self._matches.get(hit.record.seq)) and not hit.is_earlier_version:
                    hit.span = match.start, match.end
                self._loaded[hit.record.seq] = hit
        return {seq: loaded_hit for seq in seqs if (loaded_hit := self._loaded[seq])}

    def _add_hit(self, hit: RankedRecord, sort_score: float, relevance: float, via: Via | None) -> None:
        hit.sort_score, hit.relevance, hit.via = sort_score, relevance, via
        self._hits[hit.record.seq] = hit

    def _follow_links(self) -> None:
        """Add the records that explicit links join to the best hits."""
        seeds = self._sort_hits()[:_SEED_COUNT]
        frontier = seeds[:1] + [hit for hit in seeds[1:] if hit.relevance >= ANSWER_PROBABILITY]
        for hops in range(1, _MAX_HOPS + 1):
            steps = [
                (RELATION_STRENGTH[link.relation] * (0.6 + 0.4 * link.weight), hit, link)
                for hit in frontier
                for link in hit.links
                if not link.automatic
            ]
            steps = sorted(steps, key=lambda step: -step[0] * step[1].relevance)[:_MAX_LINKS_FOLLOWED]
            targets = self._load_records([link.other_seq for _, _, link in steps])
            frontier = []
            for strength, source, link in steps:
                target, known = targets.get(link.other_seq), self._hits.get(link.other_seq)
                if target and (known is None or strength * source.relevance > known.relevance):
                    sort_score = max(strength * (source.sort_score % _EXACT_BOOST), known.sort_score if known else 0)
                    via = Via(source.record.id, link.relation, hops)
                    self._add_hit(target, sort_score, strength * source.relevance, via)
                    frontier.append(target)

    def _promote_successors(self, min_confidence: float) -> None:
        """Rank each newer memory just above the one that it replaces, adding it if it is not a hit."""
        changed = list(self._hits.values())
        for _ in range(_MAX_CHAIN_LENGTH):
            steps = [
                (older, link)
                for older in changed
                for link in get_successor_links(older.links, min_confidence)[:_MAX_LINKS_FOLLOWED]
                if self._should_lead(older, link)
            ]
            successors = self._load_records([link.other_seq for _, link in steps])
            promoted = {}
            for older, link in steps:
                if newer := successors.get(link.other_seq):
                    older.is_other_value = bool(get_successor_links([link])) and older.sort_score < _EXACT_BOOST
                    if link.other_seq not in self._hits:
                        via = Via(older.record.id, "updates", older.via.hops + 1 if older.via else 1)
                        self._add_hit(newer, older.sort_score, older.relevance, via)
                    if newer.sort_score <= older.sort_score:
                        newer.sort_score = older.sort_score + _EPSILON
                        promoted[link.other_seq] = newer
                    newer.relevance = max(newer.relevance, older.relevance)
            if not (changed := list(promoted.values())):
                break

    def _should_lead(self, older: RankedRecord, link: Link) -> bool:
        if not link.automatic:
            return True
        older_match, newer_match = self._matches.get(older.record.seq), self._matches.get(link.other_seq)
        if older_match and older_match.is_exact and not (newer_match and newer_match.is_exact):
            return False
        if older_match and older_match.identifier_share > (newer_match.identifier_share if newer_match else 0):
            return False
        if link.confidence >= HIGH_CONFIDENCE or newer_match is None:
            return link.confidence >= HIGH_CONFIDENCE
        is_doubtful = link.confidence < REPLACING_CONFIDENCE
        min_relevance = _MIN_DOUBTFUL_SUCCESSOR_RELEVANCE if is_doubtful else _MIN_SUCCESSOR_RELEVANCE
        min_score = _MIN_SUCCESSOR_SHARE * (older_match or newer_match).score
        return newer_match.relevance >= min_relevance or newer_match.score >= min_score

    def _find_earlier_value(self, hit: RankedRecord, is_first_value: bool) -> RankedRecord | None:
        all_links = attach_links(self._ctx, self._tx, [hit.record], self._filter, needs_predecessors=True)[0].links
        predecessor_links = get_predecessor_links(all_links, DOUBTFUL_CONFIDENCE)[:_MAX_LINKS_FOLLOWED]
        predecessors = list(self._load_records([link.other_seq for link in predecessor_links]).values())
        if hit.record.version > 1 and not hit.is_earlier_version:
            versions = records.list_versions(self._tx, hit.record.seq)
            predecessors += [_to_earlier_version(hit, v) for v in versions if v.content != hit.record.content]
        if not predecessors:
            return None
        earlier = (min if is_first_value else max)(predecessors, key=lambda other: other.record.stated_at)
        if is_first_value and not earlier.is_earlier_version:
            return self._find_earlier_value(earlier, is_first_value) or earlier
        return earlier


def _to_earlier_version(hit: RankedRecord, version: Version) -> RankedRecord:
    record = replace(
        hit.record,
        version=version.version,
        title=version.title,
        type=version.type,
        tags=version.tags,
        content=version.content,
        done=False,
        updated_at=version.created_at,
        stated_at=version.created_at,
    )
    return RankedRecord(record, hit.links, is_earlier_version=True)
