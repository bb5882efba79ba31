"""Lets `distill` rewrite the memories that were captured verbatim from its messages, instead of duplicating them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from wellkept.core import indexing
from wellkept.core.context import Context
from wellkept.core.links import link_stored_memories
from wellkept.core.record_writer import normalize_record, open_writer
from wellkept.domain.records import CAPTURED_SOURCE, DEFAULT_IMPORTANCE, DEFAULT_LINK_WEIGHT, Record
from wellkept.storage import links, records
from wellkept.storage.database import Transaction
from wellkept.text.tokenization import extract_content_terms

SOURCE_RELATION = "result_of"

_MIN_TERM_OVERLAP = 0.6  # Of a captured memory's terms, for a proposal that does not name it.
_MIN_TERM_COUNT = 2  # So that one shared term is never enough.


@dataclass(frozen=True)
class CapturedMemory:
    record: Record
    message_seq: int


def find_captured_memories(tx: Transaction, messages: Sequence[Record]) -> list[CapturedMemory]:
    """Deleted memories are included, so that a proposal cannot recreate them."""
    message_links = links.get_by_seqs(tx, [message.seq for message in messages], include_hidden=True)
    pairs = sorted(
        (link.seq, link.other_seq)
        for incident_links in message_links.values()
        for link in incident_links
        if link.relation == SOURCE_RELATION and not link.outgoing
    )
    memories = records.get_by_seqs(tx, {seq for _, seq in pairs})
    return [
        CapturedMemory(memories[seq], message_seq)
        for message_seq, seq in pairs
        if memories[seq].source == CAPTURED_SOURCE and not memories[seq].is_sealed
    ]


def select_refined_memory(
    content: str, sources: Sequence[Record], named: CapturedMemory | None, captured: Sequence[CapturedMemory]
) -> Record | None:
    """Return the captured memory of `sources` that `content` restates: the one `named` by the model, or a close one."""
    source_seqs = {message.seq for message in sources}
    if named and named.message_seq in source_seqs:
        return named.record
    terms = extract_content_terms(content)

    def compute_overlap(record: Record) -> float:
        captured_terms = extract_content_terms(record.content)
        return len(captured_terms & terms) / max(_MIN_TERM_COUNT, len(captured_terms))

    candidates = [memory.record for memory in captured if memory.message_seq in source_seqs]
    best = max(candidates, key=compute_overlap, default=None)
    return best if best and compute_overlap(best) >= _MIN_TERM_OVERLAP else None


def refine_memory(
    ctx: Context, snapshot: Record, content: str, memory_type: str, sources: Sequence[Record]
) -> Record | None:
    """Store `content` as the next version of a captured memory, and return that. Return None if it is deleted.

    A memory that was edited, refined or shared keeps its text. `stated_at` stays, so the fact does not rank as new.
    """

    def apply_proposal(old: Record) -> Record:
        if old.version > 1 or old.is_protected or old.deleted_at is not None:
            return old
        is_default_importance = old.importance == DEFAULT_IMPORTANCE[old.type]
        importance = DEFAULT_IMPORTANCE[memory_type] if is_default_importance else old.importance
        return normalize_record(replace(old, content=content, type=memory_type, importance=importance), old).record

    (prepared,) = indexing.prepare_passages(ctx.engine, [apply_proposal(snapshot)])
    with open_writer(ctx, [prepared]) as writer:
        old = records.get_by_seqs(writer.tx, [snapshot.seq]).get(snapshot.seq)
        if old is None or old.deleted_at is not None:
            return None
        if (record := apply_proposal(old)) != old:
            record = writer.revise_record(old, normalize_record(replace(record, updated_at=writer.tx.now), record))
        for seq in records.get_by_seqs(writer.tx, [message.seq for message in sources]):
            links.upsert_link(writer.tx, record.seq, seq, SOURCE_RELATION, DEFAULT_LINK_WEIGHT)
    if record.content != old.content:
        link_stored_memories(ctx, [(record, prepared)])
    return record
