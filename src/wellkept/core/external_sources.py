"""Upserts memories by `origin`, their key in an external source such as a directory of notes.

Import digests map an origin to its memory, and record each imported state. An unchanged note therefore never reverts a
local edit, and a deleted memory stays deleted.
"""

import json
import uuid
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from wellkept.core.change_tracking import LinkTracker
from wellkept.core.digests import compute_digest, compute_tombstone
from wellkept.core.record_writer import NormalizedRecord, RecordWriter, normalize_record
from wellkept.domain.export_format import OriginLink
from wellkept.domain.records import DEFAULT_LINK_WEIGHT, Record
from wellkept.errors import Conflict
from wellkept.storage import links, records
from wellkept.storage.database import Transaction
from wellkept.storage.import_digests import add_digests, find_digests

_SYNCHRONIZED_FIELDS = ("content", "title", "type", "tags", "extra")


def compute_origin_digests(origin: str, record: Record) -> list[bytes]:
    """Return the digests of the origin, of its state, and of that state under any origin, for a moved directory."""
    state = json.dumps([getattr(record, name) for name in _SYNCHRONIZED_FIELDS], sort_keys=True)
    return [
        _compute_origin_digest(origin),
        compute_digest("state", origin, state),
        compute_digest("copy", record.ref, state),
    ]


def is_already_imported(tx: Transaction, origin: str, new_record: Record) -> bool:
    """Whether this state of `origin` was imported before. A state that the origin has reverted to counts as new."""
    state = compute_origin_digests(origin, new_record)[1]
    if (seq := find_digests(tx, [state]).get(state)) is None:
        return False
    old = records.get_by_seqs(tx, [seq]).get(seq)
    if old is None or old.deleted_at is not None or new_record.updated_at <= old.updated_at:
        return True
    current = compute_origin_digests(origin, old)[1]
    return current == state or not find_digests(tx, [current])


def upsert_by_origin(
    writer: RecordWriter, origin: str, normalized: NormalizedRecord
) -> tuple[Record, Literal["added", "revised", "known"]]:
    """Store a record that is not `is_already_imported`. The returned record has the seq for its import digests."""
    tx, new_record = writer.tx, normalized.record
    origin_digest, _, copy_digest = compute_origin_digests(origin, new_record)
    seqs_by_digest = find_digests(tx, [origin_digest, copy_digest])
    seq = seqs_by_digest.get(origin_digest) or seqs_by_digest.get(copy_digest)
    old = records.get_by_seqs(tx, [seq]).get(seq) if seq else records.get_by_ids(tx, [new_record.id]).get(new_record.id)
    if old is None and not seq:
        tombstone = compute_tombstone(new_record.id)
        seq = find_digests(tx, [tombstone]).get(tombstone)
    if seq is not None and old is None:  # It was purged.
        return replace(new_record, seq=seq), "known"
    if old and not seq and old.ref not in (None, new_record.ref) and old.content != new_record.content:
        # A copy of another note, which kept that one's id.
        old, normalized = None, normalized.with_changes(id=str(uuid.uuid4()))
    if old is None:
        return writer.insert_records([normalized])[0], "added"
    if origin_digest in seqs_by_digest:
        has_changed = compute_origin_digests(origin, old)[1] != compute_origin_digests(origin, new_record)[1]
    else:
        has_changed = (
            copy_digest not in seqs_by_digest
            and new_record.content != old.content
            and new_record.updated_at > old.updated_at
        )
    if not has_changed or old.deleted_at is not None or old.kind != "memory":
        return old, "known"
    if old.is_protected:
        raise Conflict(f"Memory {old.id} is shared or sealed, so an import does not change it. Use `wellkept update`.")
    new = replace(old, **{name: getattr(new_record, name) for name in (*_SYNCHRONIZED_FIELDS, "updated_at")})
    new = replace(new, stated_at=max(old.stated_at, new_record.updated_at))
    return writer.revise_record(old, normalize_record(new, old, new_record)), "revised"


def add_origin_links(tx: Transaction, lines: Sequence[OriginLink]) -> None:
    """Add each link once, so that a removed one stays removed. Skip a link whose source or target is not stored."""
    seqs_by_digest = find_digests(
        tx, {_compute_origin_digest(origin) for line in lines for origin in (line.from_origin, line.to_origin)}
    )
    stored = records.get_by_seqs(tx, set(seqs_by_digest.values()))
    tracker = LinkTracker(tx)
    for line in lines:
        source, target = (
            seqs_by_digest.get(_compute_origin_digest(line.from_origin), 0),
            seqs_by_digest.get(_compute_origin_digest(line.to_origin), 0),
        )
        if source in stored and target in stored and source != target:
            link_digest = compute_digest("link", stored[source].id, stored[target].id, line.relation_type)
            if not find_digests(tx, [link_digest]):
                tracker.watch_links(source)
                links.upsert_link(tx, source, target, line.relation_type, DEFAULT_LINK_WEIGHT)
                add_digests(tx, [(link_digest, source)])
    tracker.record_changes()


def _compute_origin_digest(origin: str) -> bytes:
    return compute_digest("origin", origin)
