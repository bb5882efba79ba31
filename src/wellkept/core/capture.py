"""Saves the lasting statements of captured prompts as memories.

Storing a prompt only queues it, so that a hook need not load a model. The queue is drained by an import, by a
running server, and before a briefing.
"""

import uuid
from collections.abc import Sequence
from threading import Event

from wellkept.core.context import Context
from wellkept.core.digests import compute_digest
from wellkept.core.indexing import prepare_passages
from wellkept.core.links import link_stored_memories
from wellkept.core.record_writer import NormalizedRecord, RecordWriter, normalize_record, open_writer
from wellkept.core.statement_detection import Statement, detect_statements
from wellkept.domain.records import CAPTURED_SOURCE, DEFAULT_IMPORTANCE, DEFAULT_LINK_WEIGHT, Record, create_record
from wellkept.embedding.transformer import map_on_cores
from wellkept.storage import import_digests, links, pending_prompts, records
from wellkept.text.normalization import normalize_text

CAPTURE_BATCH_SIZE = 64

_MASK_MARKER = "[masked "


def capture_pending_prompts(
    ctx: Context, projects: Sequence[str | None] | None = None, limit: int = CAPTURE_BATCH_SIZE
) -> int:
    """Process the newest `limit` queued prompts of `projects`, and return their count. 0 without the classifier."""
    if not ctx.engine.settings.auto_memory:
        return 0
    with ctx.read_transaction() as tx:
        seqs = pending_prompts.list_seqs(tx, projects, limit)
        messages = sorted(records.get_by_seqs(tx, seqs).values(), key=lambda message: message.created_at)
        inputs = [(pending_prompts.get_preceding_reply(tx, message), message.content) for message in messages]
    if not seqs:
        return 0
    ctx.engine.encoder_loader.start()
    classifier = ctx.engine.classifier_loader.get_model()
    if classifier is None:
        return 0
    detected = map_on_cores(lambda texts: detect_statements(classifier, *texts), inputs, classifier.thread_count)
    candidates = [
        (message, normalize_record(_build_memory(message, statement)))
        for message, statements in zip(messages, detected, strict=True)
        for statement in statements
        if _MASK_MARKER not in statement.text
    ]
    prepared = prepare_passages(ctx.engine, [memory.record for _, memory in candidates])
    stored = []
    with open_writer(ctx, prepared) as writer:
        claimed_seqs = pending_prompts.remove_seqs(writer.tx, seqs)  # Another process may have been faster.
        current = records.get_by_seqs(writer.tx, claimed_seqs)
        for (message, memory), passages in zip(candidates, prepared, strict=True):
            is_live = message.seq in current and current[message.seq].deleted_at is None
            if is_live and (record := _store_memory(writer, message, memory)):
                stored.append((record, passages))
    link_stored_memories(ctx, stored)
    return len(seqs)


def capture_all_prompts(ctx: Context, stop: Event | None = None) -> None:
    while not (stop and stop.is_set()) and capture_pending_prompts(ctx):
        pass


def _build_memory(message: Record, statement: Statement) -> Record:
    return create_record(
        message.created_at,
        # Two machines that read the same log then create the same memory.
        id=str(
            uuid.UUID(
                bytes=compute_digest("captured", message.channel_id, message.created_at, statement.text), version=4
            )
        ),
        type=statement.memory_type,
        title=statement.question,
        content=statement.text,
        importance=DEFAULT_IMPORTANCE[statement.memory_type],
        project=message.project,
        source=CAPTURED_SOURCE,
        author=message.author,
        channel_id=message.channel_id,
    )


def _store_memory(writer: RecordWriter, message: Record, memory: NormalizedRecord) -> Record | None:
    """Return None if the user has deleted or reworded an earlier capture of the same statement."""
    tx, new = writer.tx, memory.record
    text = normalize_text(new.content)
    digest = compute_digest("captured", new.project, new.title, text.casefold().rstrip(".!"))
    if (seq := import_digests.find_digests(tx, [digest]).get(digest)) is not None:
        earlier = records.get_by_seqs(tx, [seq]).get(seq)
        if earlier is None or earlier.deleted_at is not None or earlier.version > 1 or earlier.is_protected:
            return None
        memory = memory.with_changes(type=earlier.type, content=earlier.content, project=earlier.project)
    elif records.get_by_ids(tx, [new.id]):
        return None
    record, _ = writer.upsert_memory(memory, has_type=True, has_importance=False)
    import_digests.add_digests(tx, [(digest, record.seq)])
    links.upsert_link(tx, record.seq, message.seq, "result_of", DEFAULT_LINK_WEIGHT)
    return record
