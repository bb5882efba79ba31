"""Proposes groups of memories that say the same. Only nearest neighbours are compared, so memory use is linear."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import Annotated, NamedTuple

from wellkept.core.context import Context
from wellkept.core.deduplication import has_conflicting_values
from wellkept.core.judgement import can_replace, get_judged_text
from wellkept.core.pair_scoring import TextPair, judge_texts
from wellkept.domain.constraints import Count, Name, Ordinal
from wellkept.domain.projects import ALL_PROJECTS, normalize_project_name
from wellkept.domain.records import Record
from wellkept.operations.merge import is_mergeable
from wellkept.operations.selection import MemorySummary, iter_records
from wellkept.storage import passage_vectors, records, review_queries
from wellkept.storage.links import Pair, to_pair
from wellkept.storage.search import Filter, Flag
from wellkept.storage.selection import RecordFilter, list_matching_seqs
from wellkept.text.markdown import format_count, format_preview
from wellkept.text.normalization import normalize_text
from wellkept.text.tokenization import extract_content_terms
from wellkept.validation import Arguments, describe_field

_BATCH_SIZE = 64
_NEIGHBOUR_COUNT = 4
_MIN_CANDIDATE_COSINE = 0.75
_MIN_RESTATEMENT_PROBABILITY = 0.3  # A person confirms each group, so a missed pair costs more than a wrong one.
_MIN_UNJUDGED_COSINE = 0.9  # Without the judge.
# The models read only the start of a longer text, so most of its terms must also be in the other.
_MAX_FULLY_READ_LENGTH = 500
_MIN_TERM_OVERLAP = 0.8
_NUMBER = re.compile(r"\d+")
_NEGATION = re.compile(r"\b(?:not|no|never|cannot|\w+n['’]t)\b", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class FindDuplicates(Arguments):
    project: Annotated[Name | None, describe_field("Check only this project's memories. Default: all.")] = None
    offset: Annotated[Count, describe_field("Skip this many of the newest memories.")] = 0
    max_checked: Annotated[Ordinal | None, describe_field("Check at most this many memories. Default: all.")] = None


@dataclass(frozen=True)
class DuplicateGroup:
    memory_ids: Sequence[str]  # For `merge`. The first is the one to keep.
    memories: Sequence[MemorySummary]

    def markdown(self) -> str:
        command = " ".join(["wellkept merge", *(memory_id[:8] for memory_id in self.memory_ids)])
        return "\n".join([*(memory.markdown() for memory in self.memories), f"  {command}"])


@dataclass(frozen=True)
class Duplicates:
    groups: Sequence[DuplicateGroup]
    message: str
    next_offset: int | None = None

    def markdown(self) -> str:
        return "\n\n".join([*(group.markdown() for group in self.groups), self.message])


class _Candidate(NamedTuple):
    older: Record
    newer: Record
    cosine: float


class _Grouping:
    """The connected components of the pairs that were added."""

    def __init__(self) -> None:
        self._groups_by_seq: dict[int, list[int]] = {}

    def has_pair(self, first: int, second: int) -> bool:
        return first in self._groups_by_seq and self._groups_by_seq[first] is self._groups_by_seq.get(second)

    def add_pair(self, first: int, second: int) -> None:
        if not self.has_pair(first, second):
            smaller, larger = sorted((self._groups_by_seq.setdefault(seq, [seq]) for seq in (first, second)), key=len)
            larger += smaller
            self._groups_by_seq.update(dict.fromkeys(smaller, larger))

    def list_groups(self) -> list[list[int]]:
        return [group for seq, group in self._groups_by_seq.items() if seq == group[0]]


def find_duplicates(ctx: Context, request: FindDuplicates) -> Duplicates:
    project = normalize_project_name(request.project or ALL_PROJECTS)
    with ctx.read_transaction() as tx:
        seqs = list_matching_seqs(tx, RecordFilter(project=None if project == ALL_PROJECTS else project), deleted=False)
    end = min(len(seqs), request.offset + (request.max_checked or len(seqs)))
    finder = _DuplicateFinder(ctx, skipped_seqs=set(seqs[: request.offset]))
    for batch in batched(seqs[request.offset : end], _BATCH_SIZE):
        finder.check_memories(batch)
    groups = [_build_group(list(iter_records(ctx, group))) for group in finder.grouping.list_groups()]
    sentences = [f"Found {format_count(len(groups), 'group')} of duplicates."]
    if finder.unembedded_count:
        sentences.append(f"{finder.unembedded_count:,} not checked: `wellkept reindex` must embed them first.")
    if finder.lacks_judge:
        sentences.append("The model is unavailable, so only nearly identical texts were found.")
    return Duplicates(groups, " ".join(sentences), end if end < len(seqs) else None)


class _DuplicateFinder:
    def __init__(self, ctx: Context, skipped_seqs: set[int]) -> None:
        self._ctx, self._skipped_seqs = ctx, skipped_seqs
        self._seen_pairs: set[Pair] = set()
        self.grouping = _Grouping()
        self.unembedded_count = 0
        self.lacks_judge = False

    def check_memories(self, seqs: Sequence[int]) -> None:
        for candidate in self._load_candidates(dict(self._iter_close_pairs(seqs))):
            pair = candidate.older.seq, candidate.newer.seq
            if not self.grouping.has_pair(*pair) and self._is_restatement(candidate):
                self.grouping.add_pair(*pair)

    def _is_restatement(self, candidate: _Candidate) -> bool:
        older, newer, cosine = candidate
        if _has_evident_difference(older, newer):
            return False
        texts = get_judged_text(older), get_judged_text(newer)
        if normalize_text(texts[0]).casefold() == normalize_text(texts[1]).casefold():
            return not has_conflicting_values(older.extra, newer.extra)
        if judgement := judge_texts(self._ctx.engine, [TextPair(*texts)])[0]:
            return judgement.restates >= _MIN_RESTATEMENT_PROBABILITY
        self.lacks_judge = True
        # Replacing one word, such as "Tuesdays" by "Thursdays", barely changes the cosine.
        shorter_terms, longer_terms = sorted(map(extract_content_terms, texts), key=len)
        return cosine >= _MIN_UNJUDGED_COSINE and shorter_terms <= longer_terms

    def _iter_close_pairs(self, seqs: Sequence[int]) -> Iterator[tuple[Pair, float]]:
        """A memory is compared with those of its project and of the global tier."""
        with self._ctx.search_transaction() as (tx, search):
            memories = [record for record in records.get_by_seqs(tx, seqs).values() if is_mergeable(record)]
            stored = passage_vectors.get_by_seqs(tx, [r.seq for r in memories], self._ctx.engine.embedding_model_id)
            vectors = {seq: vector for seq, passages in stored.items() if (vector := passages[0].vector) is not None}
            self.unembedded_count += len(memories) - len(stored)
            for project in {memory.project for memory in memories}:
                project_seqs = [r.seq for r in memories if r.project == project and r.seq in vectors]
                search_filter = Filter(projects=tuple({project, None}), flags=Flag.MEMORY | Flag.LEAD)
                queries = [vectors[seq] for seq in project_seqs]
                results = search.find_similar_passages(queries, search_filter, _NEIGHBOUR_COUNT + 1)
                for seq, result in zip(project_seqs, results, strict=True):
                    for other, cosine in zip(result.headers["record"].tolist(), result.cosines.tolist(), strict=True):
                        if other != seq and cosine >= _MIN_CANDIDATE_COSINE:
                            yield to_pair(seq, other), cosine

    def _load_candidates(self, cosines: dict[Pair, float]) -> list[_Candidate]:
        """Omit the pairs that were seen before, and those that a caller has linked."""
        pairs = sorted(cosines.keys() - self._seen_pairs, reverse=True)
        self._seen_pairs.update(pairs)
        seqs = {seq for pair in pairs for seq in pair}
        with self._ctx.read_transaction() as tx:
            records_by_seq = records.get_by_seqs(tx, seqs)
            link_rows = review_queries.get_link_rows(tx, seqs)
        related_pairs = {to_pair(row.source, row.target) for row in link_rows if row.confidence is None}
        candidates = []
        for pair in pairs:
            ends = [records_by_seq[seq] for seq in pair if seq in records_by_seq and is_mergeable(records_by_seq[seq])]
            if len(ends) == 2 and pair not in related_pairs and not self._was_checked_earlier(*ends):
                older, newer = sorted(ends, key=lambda record: (record.stated_at, record.seq))
                candidates.append(_Candidate(older, newer, cosines[pair]))
        return candidates

    def _was_checked_earlier(self, first: Record, second: Record) -> bool:
        """Whether a call with a lower `offset` covers the pair. Only a project's memory finds a global one."""
        return first.project == second.project and not self._skipped_seqs.isdisjoint((first.seq, second.seq))


def _has_evident_difference(older: Record, newer: Record) -> bool:
    """Check for the differences that the models miss or cannot see."""
    if not can_replace(older, newer) or older.done != newer.done:
        return True
    if older.content == newer.content and older.title and newer.title and older.title != newer.title:
        return True
    texts = get_judged_text(older), get_judged_text(newer)
    older_numbers, newer_numbers = (set(_NUMBER.findall(text)) for text in texts)
    if older_numbers - newer_numbers and newer_numbers - older_numbers:
        return True
    older_terms, newer_terms = (extract_content_terms(_NEGATION.sub(" ", text)) for text in texts)
    if older_terms == newer_terms:
        return bool(_NEGATION.search(texts[0])) != bool(_NEGATION.search(texts[1]))
    is_partly_read = max(map(len, texts)) > _MAX_FULLY_READ_LENGTH
    return is_partly_read and len(older_terms & newer_terms) < _MIN_TERM_OVERLAP * len(older_terms | newer_terms)


def _build_group(memories: list[Record]) -> DuplicateGroup:
    """The one to keep is visible in every project that sees another, lasts, and was stated last."""
    memories.sort(key=lambda memory: (memory.project is not None, memory.type == "temp", -memory.stated_at))
    summaries = [MemorySummary(m.id, m.project, format_preview(get_judged_text(m), 300)) for m in memories]
    return DuplicateGroup([memory.id for memory in memories], summaries)
