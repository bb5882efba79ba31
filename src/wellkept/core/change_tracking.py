"""Records when each part of a record, and each explicit link, last changed. `core/record_merge.py` compares the times.

A new time is always later than the one that it replaces, so a slow clock cannot put a change before its predecessor.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from wellkept.domain.records import Record
from wellkept.storage import link_changes
from wellkept.storage.database import Transaction
from wellkept.storage.link_changes import LinkKey

# The fields of each part. The names of the parts are stored and exported, as the keys of `Record.changed_at`.
RECORD_PARTS: Mapping[str, tuple[str, ...]] = {
    "content": ("content",),
    "title": ("title",),
    "type": ("type",),
    "tags": ("tags",),
    "importance": ("importance",),
    "extra": ("extra",),
    "project": ("project",),
    "topic_key": ("topic_key",),
    "done": ("done",),
    "source": ("source", "channel_id", "ref"),
    "expiry": ("expires_at",),
    "deletion": ("deleted_at", "delete_reason"),
    "sharing": ("visibility", "share_token"),
}


def get_part(record: Record, part: str) -> dict[str, object]:
    return {name: getattr(record, name) for name in RECORD_PARTS[part]}


def record_change_times(old: Record, new: Record, now: int) -> Record:
    """Return `new` with the current time in `changed_at` for each part that differs from `old`."""
    timestamp = max(
        now, *(previous + 1 for previous in (old.updated_at, old.deleted_at or 0, *old.changed_at.values()))
    )
    changes = {part: timestamp for part in RECORD_PARTS if get_part(old, part) != get_part(new, part)}
    return replace(new, changed_at={**old.changed_at, **changes})


class LinkTracker:
    """Records the changes that one transaction makes to the explicit links of the memories that it watches."""

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self._weights_by_seq: dict[int, dict[LinkKey, float]] = {}

    def watch_links(self, seq: int) -> None:
        """Call this before a link to or from the memory `seq` is changed."""
        if seq not in self._weights_by_seq:
            self._weights_by_seq[seq] = link_changes.get_explicit_weights(self._tx, [seq])

    def record_changes(self) -> None:
        changed_keys: set[LinkKey] = set()
        for seq, old_weights in self._weights_by_seq.items():
            new_weights = link_changes.get_explicit_weights(self._tx, [seq])
            changed_keys.update(key for key, _ in old_weights.items() ^ new_weights.items())
        old_times = link_changes.get_times(self._tx, {key.source for key in changed_keys})
        link_changes.set_times(self._tx, {key: max(self._tx.now, old_times.get(key, 0) + 1) for key in changed_keys})


@contextmanager
def track_link_changes(tx: Transaction, seq: int) -> Iterator[None]:
    """Record the changes that the block makes to the links of the memory `seq`, where there is no RecordWriter."""
    tracker = LinkTracker(tx)
    tracker.watch_links(seq)
    yield
    tracker.record_changes()
