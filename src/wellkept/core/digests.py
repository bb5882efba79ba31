"""Digests for deduplication. They are stored, so their inputs, types and order are part of the store format."""

import hashlib
import uuid

from wellkept.domain.records import Record
from wellkept.storage.records import DeduplicationKeys
from wellkept.text.markdown import get_title
from wellkept.text.normalization import normalize_content, normalize_text


def compute_digest(*parts: object) -> bytes:
    return hashlib.blake2b("\x1f".join(map(str, parts)).encode(), digest_size=16).digest()


def compute_deduplication_keys(record: Record) -> DeduplicationKeys:
    """Shared, sealed and expiring memories get no keys, so that no later save merges into them."""
    if record.kind == "offload":
        return DeduplicationKeys(compute_digest("offload", record.project, record.content))
    if record.kind == "message" or record.is_protected or record.expires_at is not None:
        return DeduplicationKeys()
    scope = (record.type, record.project or "")
    return DeduplicationKeys(
        content_key=compute_digest(*scope, record.topic_key or "", normalize_content(record.content)),
        title_key=compute_digest(*scope, normalize_text(get_title(record))),
    )


def compute_tombstone(record_id: str) -> bytes:
    """Return the import digest that marks a record as purged. It is the id itself, so another store can resolve it."""
    return uuid.UUID(record_id).bytes


def compute_id_digest(record_id: str) -> bytes:
    return compute_digest("id", record_id)


def compute_purged_name_digest(channel_id: str, name: str) -> bytes:
    return compute_digest("channel name", channel_id, name)


def compute_purged_channel_digest(channel_id: str) -> bytes:
    return compute_digest("channel", channel_id)


def compute_message_digest(
    channel_id: str, content: str, *, ref: str | None, sender: str | None, timestamp: int | None, occurrence: int
) -> bytes:
    """Return the digest by which a message is stored only once. `channel_id` and `content` are already masked."""
    if ref:
        return compute_digest("ref", channel_id, ref)
    return compute_digest("message", channel_id, sender, timestamp, occurrence, content)
