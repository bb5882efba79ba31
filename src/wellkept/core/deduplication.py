"""Decides which stored memory a save repeats or extends, and what the two have when they are combined."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from wellkept.core.digests import compute_deduplication_keys
from wellkept.domain.constraints import MAX_EXTRA_BYTES, MAX_TAGS
from wellkept.domain.records import Record
from wellkept.errors import Conflict
from wellkept.storage import records
from wellkept.storage.database import Transaction
from wellkept.text.markdown import derive_title
from wellkept.text.normalization import normalize_lines, normalize_text
from wellkept.validation import measure_json_bytes

_MAX_TITLE_CANDIDATES = 20


def find_repeated_record(tx: Transaction, new: Record) -> Record | None:
    """Return a record with the content of `new`, and no other value for its title or for a key of its `extra`."""
    content_key = compute_deduplication_keys(new).content_key
    if content_key is None:
        return None
    candidates = [
        (title != new.title or extra != new.extra, seq)  # An exact match comes first.
        for seq, title, extra in records.list_labels_by_content_key(tx, content_key)
        if not _has_other_labels(new, title, extra)
    ]
    if not candidates:
        return None
    seq = min(candidates)[1]
    return records.get_by_seqs(tx, [seq])[seq]


def is_topic_repeat(old: Record, new: Record) -> bool:
    """Whether `new`, which has the `topic_key` of `old`, changes nothing in it. Line breaks count as content here."""
    return (
        (old.type, old.expires_at, new.expires_at) == (new.type, None, None)
        and normalize_lines(old.content) == normalize_lines(new.content)
        and not _has_other_labels(new, old.title, old.extra)
    )


def find_extended_memory(tx: Transaction, new: Record) -> Record | None:
    """Return a memory with the title of `new`, whose lines are a proper subset of those of `new`."""
    title_key, lines = compute_deduplication_keys(new).title_key, set(normalize_lines(new.content))
    if title_key is None or len(lines) < 2:
        return None
    return next(
        (
            old
            for old in records.find_by_title_key(tx, title_key, _MAX_TITLE_CANDIDATES)
            if set(normalize_lines(old.content)) < lines and not has_conflicting_values(old.extra, new.extra)
        ),
        None,
    )


def has_conflicting_values(first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    # Compared as JSON, in which `true` is not 1.
    return any(
        json.dumps(first[key], sort_keys=True) != json.dumps(second[key], sort_keys=True)
        for key in first.keys() & second.keys()
    )


def merge_metadata(old: Record, new: Record, *, has_importance: bool) -> Record:
    """Return `old` with the tags and `extra` keys of `new` added. Raise Conflict if that exceeds their limits."""
    merged = replace(
        old,
        tags=tuple(dict.fromkeys(old.tags + new.tags)),
        extra={**old.extra, **new.extra},
        importance=new.importance if has_importance or new.type != old.type else old.importance,
        stated_at=max(old.stated_at, new.stated_at),
    )
    if len(merged.tags) > MAX_TAGS or (new.extra and old.extra and measure_json_bytes(merged.extra) > MAX_EXTRA_BYTES):
        raise Conflict(f"Memory {old.id} would get too many tags or too large an extra. Replace them with an update.")
    return merged


def check_revisable(old: Record, new: Record) -> None:
    """Raise Conflict if saving `new` to the topic of `old` would change a protected memory, or protect `old`."""
    if old.is_protected:
        raise Conflict(
            f"The topic {old.topic_key!r} is memory {old.id}, which is shared or sealed, so a save does not change it. "
            "Change it with memory_update (`wellkept update`), or use another topic_key."
        )
    if new.is_protected or (new.expires_at and not old.expires_at):
        raise Conflict(
            f"The topic {old.topic_key!r} is the private, lasting memory {old.id}, which a save does not share, seal "
            "or set to expire. Use `wellkept share`, or another topic_key."
        )


def _has_other_labels(new: Record, title: str | None, extra: Mapping[str, Any]) -> bool:
    """Whether `new` specifies a title or an `extra` value that differs from those of a record with equal content."""
    if new.title and normalize_text(new.title) != normalize_text(title or derive_title(new.content)):
        return True
    return has_conflicting_values(extra, new.extra)
