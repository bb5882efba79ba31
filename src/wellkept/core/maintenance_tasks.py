"""Work that a save defers: embedding, capturing statements, judging pairs, and erasing expired records."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from threading import Event

from wellkept.core.capture import capture_pending_prompts
from wellkept.core.context import Context, Engine
from wellkept.core.links import link_stored_memories
from wellkept.core.record_writer import open_writer, rebuild_passages
from wellkept.errors import Unavailable
from wellkept.storage.maintenance import (
    list_expired_records,
    list_namespaces_needing_maintenance,
    list_unembedded_memory_seqs,
    list_unembedded_seqs,
)
from wellkept.timestamps import NEVER

EMBEDDING_BATCH_SIZE = 64
_MAX_REEMBEDDED_PER_RECALL = 512
# A hook has a few seconds for its briefing.
_MAX_REEMBEDDED_PER_BRIEFING = 128
_BRIEFING_LOCK_TIMEOUT_SECONDS = 2


def embed_pending_records(
    ctx: Context, limit: int = EMBEDDING_BATCH_SIZE, *, include_deferred: bool = True, stop: Event | None = None
) -> int:
    """Embed up to `limit` records that lack vectors of this model, and return their count. 0 without the model."""
    with ctx.read_transaction() as tx:
        seqs = list_unembedded_seqs(tx, ctx.engine.embedding_model_id, limit, include_pending=include_deferred)
    if not seqs or ctx.engine.encoder_loader.get_encoder() is None:
        return 0
    reindex_records(ctx, seqs, stop)
    return len(seqs)


def reindex_records(ctx: Context, seqs: Sequence[int], stop: Event | None = None) -> None:
    """Rebuild the passages and automatic links of these records."""
    link_stored_memories(ctx, rebuild_passages(ctx, seqs, stop))


def find_namespaces_with_pending_work(engine: Engine, now: int) -> list[str]:
    with engine.database.read_global(now) as tx:
        return list_namespaces_needing_maintenance(tx, engine.embedding_model_id)


def reembed_outdated_records(ctx: Context) -> bool:
    """Embed a bounded share of the records of another model, or of none. Return whether more may remain."""
    try:
        count = embed_pending_records(ctx, _MAX_REEMBEDDED_PER_RECALL, include_deferred=False)
    except Unavailable:  # The database is locked or read-only.
        return True
    return count == _MAX_REEMBEDDED_PER_RECALL


def apply_pending_work(ctx: Context, projects: Sequence[str | None]) -> None:
    """Do a bounded share of the deferred work that changes what a briefing of `projects` holds."""
    bounded_ctx = replace(ctx, lock_timeout=min(ctx.lock_timeout, _BRIEFING_LOCK_TIMEOUT_SECONDS))
    with suppress(Unavailable):  # The database is locked or read-only, and the work stays pending.
        capture_pending_prompts(bounded_ctx, projects)
        with ctx.read_transaction() as tx:
            seqs = list_unembedded_memory_seqs(tx, ctx.engine.embedding_model_id, _MAX_REEMBEDDED_PER_BRIEFING)
        if seqs and ctx.engine.encoder_loader.get_encoder():
            reindex_records(bounded_ctx, seqs)
    ctx.changed_seqs.update(bounded_ctx.changed_seqs)


def erase_expired_records(ctx: Context, since: int = -NEVER) -> int:
    """Erase the records that expired at or after `since`, and return their count."""
    with ctx.read_transaction() as tx:
        if not list_expired_records(tx, since):
            return 0
    with open_writer(ctx) as writer:
        expired_records = list_expired_records(writer.tx, since)
        writer.erase_records(expired_records)
    ctx.remove_erased_data(thorough=False)
    return len(expired_records)
