"""Hides the memories and removes the links that have left their source, and restores the memories that return.

The client has the files, so it decides which origins are missing. A digest marks each retirement, so that a memory that
the user restores is not retired again.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import Annotated

from wellkept.core.change_tracking import track_link_changes
from wellkept.core.context import Context
from wellkept.core.digests import compute_digest
from wellkept.core.external_sources import compute_origin_digests
from wellkept.core.record_writer import open_writer
from wellkept.domain.constraints import MAX_LINES, Name
from wellkept.domain.export_format import OriginLink
from wellkept.operations.delete import restore_records
from wellkept.storage import links, records
from wellkept.storage.database import Transaction
from wellkept.storage.import_digests import add_digests, find_digests, remove_digest
from wellkept.storage.imported_records import list_memory_refs
from wellkept.validation import Arguments, describe_field

MAX_ORIGINS = 1_000_000
RETIREMENT_REASON = "Removed from its source"

_BATCH_SIZE = 500


@dataclass(frozen=True, kw_only=True)
class ReconcileOrigins(Arguments):
    origins: Annotated[Sequence[Name], describe_field("All origins that were read.", max_length=MAX_ORIGINS)] = ()
    links: Annotated[Sequence[OriginLink], describe_field("All links between them.", max_length=MAX_ORIGINS)] = ()


@dataclass(frozen=True)
class MemoryRef:
    id: str
    ref: str


@dataclass(frozen=True)
class OriginsReconciled:
    other_memories: Sequence[MemoryRef]  # Those with a ref, but with none of the origins.
    warnings: Sequence[str] = ()


@dataclass(frozen=True)
class MemoryOrigin(Arguments):
    id: Name
    origin: Name


@dataclass(frozen=True, kw_only=True)
class RetireOrigins(Arguments):
    memories: Annotated[
        Sequence[MemoryOrigin],
        describe_field("Missing origins. One that is not the origin of its memory is ignored.", max_length=MAX_LINES),
    ] = ()


@dataclass(frozen=True)
class OriginsRetired:
    retired: Sequence[MemoryRef]
    kept: Sequence[MemoryRef]  # Edited, shared or sealed since their import.
    warnings: Sequence[str] = ()


def reconcile_origins(ctx: Context, request: ReconcileOrigins) -> OriginsReconciled:
    with ctx.read_transaction() as tx:
        seqs_by_origin = _find_origin_seqs(tx, request.origins)
        present_seqs = set(seqs_by_origin.values())
        expected_links = {
            (seqs_by_origin.get(link.from_origin), seqs_by_origin.get(link.to_origin), link.relation_type)
            for link in request.links
        }
        memory_refs = list_memory_refs(tx)
        ids = {seq: id_ for seq, id_, _ in memory_refs if seq in present_seqs}
        stale_links = [
            link for seqs in batched(ids, _BATCH_SIZE) for link in _find_stale_links(tx, seqs, ids, expected_links)
        ]
    for batch in batched(stale_links, _BATCH_SIZE):
        with ctx.write_transaction() as tx:
            for digest, (source, target, relation) in batch:
                with track_link_changes(tx, source):
                    links.remove_link(tx, source, target, relation)
                remove_digest(tx, digest)  # A later import adds the link again if it returns.
    return OriginsReconciled(tuple(MemoryRef(id_, ref) for seq, id_, ref in memory_refs if seq not in present_seqs))


def retire_origins(ctx: Context, request: RetireOrigins) -> OriginsRetired:
    retired, kept = [], []
    with open_writer(ctx) as writer:
        tx = writer.tx
        seqs_by_origin = _find_origin_seqs(tx, [memory.origin for memory in request.memories])
        for memory in request.memories:
            seq, marker = seqs_by_origin.get(memory.origin), _compute_retirement_digest(memory.origin)
            record = records.get_by_seqs(tx, [seq]).get(seq) if seq else None
            if record is None or record.id != memory.id or record.deleted_at is not None or find_digests(tx, [marker]):
                continue
            is_unedited = find_digests(tx, [compute_origin_digests(memory.origin, record)[1]])
            if is_unedited and not record.is_protected:
                writer.soft_delete_record(record, RETIREMENT_REASON)
                retired.append(MemoryRef(record.id, record.ref or ""))
            else:
                kept.append(MemoryRef(record.id, record.ref or ""))
            add_digests(tx, [(marker, record.seq)])
    return OriginsRetired(tuple(retired), tuple(kept))


def restore_retired(ctx: Context, origins: Sequence[str]) -> int:
    """Restore the retired memories of `origins`, and return their count. One that the user deleted stays deleted."""
    with ctx.read_transaction() as tx:
        stored = records.get_by_seqs(tx, set(_find_origin_seqs(tx, origins).values())).values()
        markers = find_digests(tx, [_compute_retirement_digest(origin) for origin in origins])
    seqs = [r.seq for r in stored if r.deleted_at is not None and r.delete_reason == RETIREMENT_REASON]
    if seqs:
        restore_records(ctx, seqs)
    if markers:
        with ctx.write_transaction() as tx:
            for marker in markers:
                remove_digest(tx, marker)
    return len(seqs)


def _find_origin_seqs(tx: Transaction, origins: Sequence[str]) -> dict[str, int]:
    seqs_by_origin: dict[str, int] = {}
    for batch in batched(origins, _BATCH_SIZE):
        origins_by_digest = {compute_digest("origin", origin): origin for origin in batch}
        seqs_by_origin |= {
            origins_by_digest[digest]: seq for digest, seq in find_digests(tx, origins_by_digest).items()
        }
    return seqs_by_origin


def _find_stale_links(
    tx: Transaction,
    source_seqs: Sequence[int],
    ids: dict[int, str],
    expected_links: Collection[tuple[int | None, int | None, str]],
) -> list[tuple[bytes, tuple[int, int, str]]]:
    """Return the digest and key of each link that an import made to one of `ids`, and that is no longer expected."""
    keys_by_digest = {
        compute_digest("link", ids[seq], link.other_id, link.relation): key
        for seq, record_links in links.get_by_seqs(tx, source_seqs).items()
        for link in record_links
        if link.outgoing
        and not link.automatic
        and link.other_seq in ids
        and (key := (seq, link.other_seq, link.relation)) not in expected_links
    }
    return [(digest, keys_by_digest[digest]) for digest in find_digests(tx, keys_by_digest)]


def _compute_retirement_digest(origin: str) -> bytes:
    return compute_digest("retired", origin)
