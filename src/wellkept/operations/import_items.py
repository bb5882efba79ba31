"""Converts a line of the native format to a record, and to the digests by which it is imported only once."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from wellkept.core.deduplication import has_conflicting_values
from wellkept.core.digests import (
    compute_digest,
    compute_id_digest,
    compute_message_digest,
    compute_tombstone,
)
from wellkept.core.external_sources import (
    compute_origin_digests,
)
from wellkept.core.indexing import PreparedPassages
from wellkept.core.project_resolution import get_tagged_project
from wellkept.core.record_writer import (
    NormalizedRecord,
    normalize_record,
)
from wellkept.domain.export_format import (
    RECORD_FIELDS,
    TIMESTAMP_FIELDS,
    ExportLink,
    ExportRecord,
)
from wellkept.domain.projects import normalize_project_name
from wellkept.domain.records import (
    DEFAULT_IMPORTANCE,
    MESSAGE_TYPE,
    OFFLOAD_IMPORTANCE,
    Channel,
    Record,
    Version,
    create_record,
)
from wellkept.storage import records
from wellkept.storage.database import Transaction
from wellkept.storage.import_digests import find_digests
from wellkept.text.normalization import normalize_content, normalize_text
from wellkept.text.secrets import Masker
from wellkept.text.synopsis import build_synopsis
from wellkept.timestamps import NEVER, to_micros

Outcome = Literal["added", "revised", "known", "deleted", "refused"]


@dataclass
class ImportItem:
    """One line while it is imported."""

    line: ExportRecord
    normalized: NormalizedRecord
    digests: list[bytes]
    format_1_digests: list[bytes]  # Looked up, but never stored.
    prepared: PreparedPassages | None = None
    stored: Record | None = None
    outcome: Outcome | None = None
    problems: list[str] = field(default_factory=list)
    has_new_text: bool = False  # Whether a merge changed its content or project.
    has_changed_channel: bool = False

    @property
    def record(self) -> Record:
        return self.stored or self.normalized.record

    @property
    def is_exported(self) -> bool:
        """Whether the line is the complete state of a record in some store, and so can be merged."""
        return bool(self.line.id and self.line.timestamp and not self.line.origin)

    @property
    def all_links(self) -> list[ExportLink]:
        return [*self.line.links, *self.line.removed_links]

    def to_channel(self) -> Channel:
        """Return the channel of a message as its line describes it, with no activity."""
        line, channel_id = self.line, self.line.channel or ""
        return Channel(
            channel_id,
            line.channel_name or channel_id,
            self.record.project,
            -NEVER,
            deleted_at=to_micros(line.channel_deleted_at),
            renamed_at=to_micros(line.channel_renamed_at),
            restored_at=to_micros(line.channel_restored_at),
        )


def create_item(line: ExportRecord, now: int, author: str | None) -> ImportItem:
    """`line.channel` must be a result of `resolve_stored_channel_ids`."""
    record = _to_record(line, now)
    if record.author is None and line.id is None:
        record = replace(record, author=author)
    normalized = normalize_record(record, versions=_to_versions(line), stored_channel_id=line.channel)
    digests = _compute_digests(line, normalized.record)
    # Format 1 masked fewer secrets, so it may have stored the digest of the unmasked text.
    variants = [normalized.record, record] if normalized.masked and not line.origin else [normalized.record]
    format_1_digests = {digest for variant in variants for digest in _compute_digests(line, variant, is_format_1=True)}
    return ImportItem(line, normalized, digests, list(format_1_digests - set(digests)))


def find_imported_indexes(tx: Transaction, items: Sequence[ImportItem]) -> set[int]:
    """Return the indexes of the items that were imported before, or whose id was purged."""
    candidates = [digest for item in items for digest in (*item.digests, *item.format_1_digests)]
    tombstones = {item.line.id: compute_tombstone(item.line.id) for item in items if item.line.id}
    seqs_by_digest = find_digests(tx, [*candidates, *tombstones.values()])

    def is_imported(item: ImportItem) -> bool:
        format_1_seqs = [seqs_by_digest[digest] for digest in item.format_1_digests if digest in seqs_by_digest]
        return (
            tombstones.get(item.line.id or "") in seqs_by_digest
            or any(digest in seqs_by_digest for digest in item.digests)
            or any(not _differs_from(item, records.get_by_seqs(tx, [seq]).get(seq)) for seq in format_1_seqs)
        )

    return {index for index, item in enumerate(items) if is_imported(item)}


def _differs_from(item: ImportItem, stored: Record | None) -> bool:
    """Whether `item` differs from a memory in `extra` or indentation, both of which format 1 left out of its digest."""
    if stored is None or stored.kind != "memory" or stored.version > 1 or stored.has_ciphertext:
        return False
    contents = {normalize_content(item.line.content), normalize_content(item.record.content)}
    extras = (item.line.extra, item.record.extra)
    return normalize_content(stored.content) not in contents or all(
        has_conflicting_values(stored.extra, extra) for extra in extras
    )


def _compute_digests(line: ExportRecord, record: Record, *, is_format_1: bool = False) -> list[bytes]:
    if line.receipts:
        digests = [bytes.fromhex(receipt) for receipt in line.receipts]
    elif line.origin:
        digests = compute_origin_digests(line.origin, record)
    elif line.channel:
        digests = [
            compute_message_digest(
                line.channel,
                record.content,
                ref=line.ref,
                sender=line.sender,
                timestamp=to_micros(line.timestamp),
                occurrence=line.occurrence,
            )
        ]
    elif line.id:
        digests = [compute_id_digest(line.id)]
    else:
        # A burn-after-read memory has a new ciphertext on each import.
        title, content = (line.title, line.content) if record.burn_key else (record.title, record.content)
        parts = [line.ref, record.type, to_micros(line.timestamp), record.project, record.topic_key, title, record.tags]
        parts.append(normalize_text(content) if is_format_1 else normalize_content(content))
        if record.extra and not is_format_1:
            parts.append(json.dumps(record.extra, sort_keys=True))
        digests = [compute_digest("memory", *parts)]
    for fingerprint in (line.fingerprint, line.alternate_fingerprint):
        if line.channel and fingerprint:
            digests.append(compute_digest("fingerprint", fingerprint, record.content))
    return digests


def _to_record(line: ExportRecord, now: int) -> Record:
    """Return the record that `line` describes, not yet normalized."""
    created_at = to_micros(line.timestamp) if line.timestamp else now
    type_ = MESSAGE_TYPE if line.channel else line.type or "fact"
    default_importance = DEFAULT_IMPORTANCE.get(type_, OFFLOAD_IMPORTANCE)
    fields: dict[str, Any] = {name: getattr(line, name) for name in RECORD_FIELDS}
    fields |= {name: to_micros(timestamp) for name in TIMESTAMP_FIELDS if (timestamp := getattr(line, name))}
    fields |= {"id": line.id} if line.id else {}
    fields |= {"role": line.role or "user", "topic_key": None} if line.channel else {}
    return create_record(
        created_at,
        kind=line.kind,
        type=type_,
        content=line.content,
        tags=tuple(line.tags),
        project=get_tagged_project(line.tags) or (line.project and normalize_project_name(line.project)) or None,
        importance=default_importance if line.importance is None else line.importance,
        channel_id=line.channel or line.channel_id,
        extra=line.extra,
        changed_at={part: to_micros(timestamp) for part, timestamp in line.changed_at.items()},
        synopsis=build_synopsis(Masker().text(line.content))[1] if line.kind == "offload" else None,
        **fields,
    )


def _to_versions(line: ExportRecord) -> list[Version]:
    return [
        Version(old.version, to_micros(old.timestamp), old.title, old.type, tuple(old.tags), old.author, old.content)
        for old in line.versions
    ]
