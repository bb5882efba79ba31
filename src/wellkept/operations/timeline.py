"""A memory's timeline: its versions, and the memories most related to it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from wellkept.core import indexing
from wellkept.core.context import Context
from wellkept.core.links import find_similar_memories
from wellkept.core.lookup import find_record
from wellkept.core.result_ranking import attach_links
from wellkept.domain.constraints import MemoryId
from wellkept.domain.records import Record, to_version
from wellkept.errors import Forbidden
from wellkept.operations.response_size import MAX_RESPONSE_BYTES, fit_to_size
from wellkept.storage import records
from wellkept.text.markdown import format_preview, get_title
from wellkept.timestamps import format_rfc3339, to_datetime
from wellkept.validation import Arguments

_MAX_RELATED_COUNT = 10
_RELATED_COSINE = 0.4


@dataclass(frozen=True)
class GetTimeline(Arguments):
    memory_id: MemoryId


@dataclass(frozen=True)
class Revision:
    version: int
    created_at: datetime
    size: int  # Bytes.
    title: str
    preview: str


@dataclass(frozen=True)
class Related:
    id: str
    title: str
    preview: str
    relation: str  # A link's relation, or "similar".


@dataclass(frozen=True)
class Timeline:
    memory_id: str
    title: str
    total_versions: int
    versions: Sequence[Revision]  # Oldest first. If they do not all fit, the latest ones.
    related: Sequence[Related]

    def markdown(self) -> str:
        return "\n".join(
            [
                f"# {format_preview(self.title, 500)}",
                f"Versions of {self.memory_id} ({len(self.versions)} of {self.total_versions}):",
                *(
                    f"- {v.version}, {format_rfc3339(v.created_at)}, {v.size:,} bytes: {v.preview}"
                    for v in self.versions
                ),
                *(["Related:"] if self.related else []),
                *(f"- {item.id} ({item.relation}): {item.preview}" for item in self.related),
            ]
        )


def get_timeline(ctx: Context, request: GetTimeline) -> Timeline:
    with ctx.read_transaction() as tx:
        record = find_record(tx, request.memory_id)
        if record.is_sealed:
            raise Forbidden("A sealed memory has no timeline. Get it by its id.")
        versions = [*records.list_versions(tx, record.seq, record.version - 500), to_version(record)]
        record_links = attach_links(ctx, tx, [record], needs_predecessors=True)[0].links[:_MAX_RELATED_COUNT]
        linked_records = records.get_by_seqs(tx, [link.other_seq for link in record_links])
    related = {
        link.other_id: _to_related(linked_records[link.other_seq], link.relation) for link in reversed(record_links)
    }
    excerpt = replace(record, content=record.searchable_text[:2000], synopsis=None, title=None)
    vector = indexing.prepare_passages(ctx.engine, [excerpt])[0].lead_vector
    similar = [
        _to_related(other, "similar")
        for other, neighbour in find_similar_memories(ctx, vector, record.project)
        if neighbour.cosine >= _RELATED_COSINE
        and other.project in (record.project, None)
        and other.id not in (*related, record.id)
    ]

    def build_result(count: int, max_length: int) -> Timeline:
        revisions = tuple(
            Revision(
                v.version,
                to_datetime(v.created_at),
                len(v.content.encode()),
                get_title(replace(record, title=v.title, content=v.content)),
                format_preview(v.content, max_length),
            )
            for v in versions[len(versions) - count :]
        )
        all_related = (*reversed(related.values()), *similar)[:_MAX_RELATED_COUNT]
        return Timeline(record.id, get_title(record), record.version, revisions, all_related)

    return fit_to_size(build_result, [version.content for version in versions], 160, MAX_RESPONSE_BYTES)


def _to_related(record: Record, relation: str) -> Related:
    return Related(record.id, format_preview(get_title(record), 80), format_preview(record.searchable_text), relation)
