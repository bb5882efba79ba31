"""Merges several memories into one. The others are deleted, and can be restored."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Annotated

from pydantic import Field

from wellkept.core import indexing
from wellkept.core.bulk_edit import load_stored_passages
from wellkept.core.change_tracking import record_change_times
from wellkept.core.context import Context
from wellkept.core.deduplication import merge_metadata
from wellkept.core.links import link_stored_memories
from wellkept.core.lookup import find_record
from wellkept.core.project_resolution import remove_other_project_tags
from wellkept.core.record_writer import RecordWriter, normalize_record, open_writer
from wellkept.domain.constraints import MAX_MERGED_MEMORIES, Content, Name
from wellkept.domain.records import Record, Version, to_version
from wellkept.domain.results import MessageResult
from wellkept.errors import Conflict, InvalidInput
from wellkept.storage import link_changes, links, records
from wellkept.storage.database import Transaction
from wellkept.storage.link_changes import LinkKey
from wellkept.text.markdown import format_count
from wellkept.validation import Arguments, describe_field, limit_count


@dataclass(frozen=True)
class Merge(Arguments):
    memory_ids: Annotated[
        Sequence[Name],
        Field(max_length=MAX_MERGED_MEMORIES),
        limit_count(MAX_MERGED_MEMORIES),
        describe_field("Two or more ids. The first memory is kept, with its text, type and project."),
    ]
    _: KW_ONLY
    content: Annotated[Content | None, describe_field("The text of the result. Default: that of the first.")] = None


@dataclass(frozen=True)
class Merged(MessageResult):
    memory_id: str
    merged_ids: Sequence[str]
    version: int
    message: str


def merge_memories(ctx: Context, request: Merge) -> Merged:
    with ctx.read_transaction() as tx:
        first = _find_mergeable_memories(tx, request.memory_ids)[0]
    expected = normalize_record(replace(first, content=request.content or first.content), first)
    prepared = [] if request.content else load_stored_passages(ctx, [first.seq])
    prepared = prepared or indexing.prepare_passages(ctx.engine, [expected.record])
    with open_writer(ctx, prepared) as writer:
        kept, *others = _find_mergeable_memories(writer.tx, request.memory_ids)
        for other in others:
            writer.soft_delete_record(other, f"Merged into {kept.id}")
        record = _write_merged_memory(writer, kept, others, request.content or kept.content)
        _copy_links(writer, record, others)
        accesses = [(kept.seq, memory.access_count, memory.last_accessed) for memory in others if memory.last_accessed]
        latest_access = max(memory.last_accessed or 0 for memory in (kept, *others))
        records.add_access_counts(writer.tx, [(seq, count, latest_access) for seq, count, _ in accesses])
    if passages := writer.find_prepared(record):
        link_stored_memories(ctx, [(record, passages)])
    message = (
        f"Merged {format_count(len(others), 'memory', 'memories')} into {record.id}, whose history has every text."
    )
    return Merged(record.id, [other.id for other in others], record.version, " ".join([message, *expected.notes]))


def is_mergeable(record: Record) -> bool:
    """A merge copies text, so it must not mix memories whose text has different readers or lifetimes."""
    return record.kind == "memory" and not record.is_protected and record.expires_at is None


def _find_mergeable_memories(tx: Transaction, memory_ids: Sequence[str]) -> list[Record]:
    memories = list({record.seq: record for record in (find_record(tx, id_) for id_ in memory_ids)}.values())
    if len(memories) < 2:
        raise InvalidInput("Give the ids of two or more different memories.")
    for memory in memories:
        if not is_mergeable(memory):
            raise Conflict(
                f"{memory.id} cannot be merged: only private memories that are not sealed and do not expire can be."
            )
    return memories


def _write_merged_memory(writer: RecordWriter, kept: Record, others: Sequence[Record], content: str) -> Record:
    tx, merged = writer.tx, kept
    for other in others:
        # Of two values of an `extra` key, the kept memory's holds. The deleted memory retains the other.
        addition = replace(
            other, extra={**other.extra, **merged.extra}, importance=max(merged.importance, other.importance)
        )
        merged = replace(
            merge_metadata(merged, addition, has_importance=True),
            support=merged.support + other.support,
            topic_key=merged.topic_key or (other.topic_key if other.project == kept.project else None),
        )
    history = _build_history(tx, kept, others)
    merged = replace(
        merged,
        content=content,
        tags=remove_other_project_tags(kept.project, merged.tags),
        version=history[-1].version + 1,
        updated_at=history[-1].created_at + 1,
        stated_at=merged.stated_at if content == kept.content else max(merged.stated_at, tx.now),
    )
    normalized = normalize_record(record_change_times(kept, merged, tx.now), kept)
    return writer.store_merged_record(kept, replace(normalized, versions=tuple(history)))


def _build_history(tx: Transaction, kept: Record, others: Sequence[Record]) -> list[Version]:
    """Append the others' versions, dated now: the existing history must stay a prefix, for other stores' merges."""

    def list_all_versions(record: Record) -> list[Version]:
        return [*records.list_versions(tx, record.seq), to_version(record)]

    added = sorted((version for other in others for version in list_all_versions(other)), key=lambda v: v.created_at)
    start_time = max(tx.now - len(added) - 1, kept.updated_at)
    return list_all_versions(kept) + [
        replace(version, version=kept.version + offset, created_at=start_time + offset)
        for offset, version in enumerate(added, start=1)
    ]


def _copy_links(writer: RecordWriter, kept: Record, others: Sequence[Record]) -> None:
    """Give `kept` the explicit links of `others`. Where it has a link of that relation to a record, that one holds."""
    tx, other_seqs = writer.tx, {other.seq for other in others}
    writer.link_tracker.watch_links(kept.seq)
    existing_keys = set(link_changes.get_explicit_weights(tx, [kept.seq]))
    for key, weight in link_changes.get_explicit_weights(tx, other_seqs).items():
        source, target = (kept.seq if seq in other_seqs else seq for seq in (key.source, key.target))
        keys = LinkKey(source, target, key.relation), LinkKey(target, source, key.relation)
        if source != target and existing_keys.isdisjoint(keys):
            links.upsert_link(tx, source, target, key.relation, weight)
            existing_keys.add(keys[0])
