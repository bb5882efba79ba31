"""Merges two copies of one record that changed independently. It reads and writes no database.

The histories are united, so no text is lost. Each part of the record takes the value that changed last. Both stores
reach the same state in whichever order they merge, except that a merge never widens sharing.
"""

import uuid
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from wellkept.core.change_tracking import RECORD_PARTS, get_part
from wellkept.core.deduplication import has_conflicting_values
from wellkept.domain.constraints import MAX_EXTRA_BYTES, MAX_TAGS
from wellkept.domain.records import VISIBILITIES, Record, Version, create_record, to_version
from wellkept.text.secrets import Masker
from wellkept.validation import measure_json_bytes

_TEXT_PARTS = ("content", "title", "type")
_VERSIONED_PARTS = (*_TEXT_PARTS, "tags")
_LAST_WRITER_PARTS = tuple(part for part in RECORD_PARTS if part not in ("deletion", "sharing"))
_CONFLICT_ID_NAMESPACE = uuid.UUID("6f1c7d0e-54b9-4c53-9a55-0d1f3f6b7a42")

type _VersionKey = tuple[int, str, int]  # The time, the content, and the number of equal versions before it.


@dataclass(frozen=True)
class Replica:
    """One store's copy of a record."""

    record: Record
    versions: Sequence[Version] = ()  # The earlier ones, oldest first.

    @property
    def history(self) -> list[Version]:
        return [*self.versions, to_version(self.record)]

    def get_change_time(self, part: str) -> int:
        """Return when `part` last changed, or 0. Format 1 recorded this only through versions."""
        if part == "deletion":  # Deleting a channel does not record it for each message.
            return max(self.record.changed_at.get(part, 0), self.record.deleted_at or 0)
        if part in self.record.changed_at or part not in _VERSIONED_PARTS:
            return self.record.changed_at.get(part, 0)
        changes = (new for old, new in pairwise(self.history) if getattr(old, part) != getattr(new, part))
        return max((version.created_at for version in changes), default=0)


@dataclass(frozen=True)
class MergeResult:
    merged: Replica
    # If both copies changed the content, or one `extra` key: a new memory with the earlier change. Its id is the same
    # in every store.
    conflicting_record: Record | None = None


def merge_replicas(local: Replica, incoming: Replica) -> MergeResult:
    """Return `local` with the changes of `incoming`, which must be normalized. It keeps its own `id` and `seq`."""
    old, new = local.record, incoming.record
    result = MergeResult(local)
    if old.kind == new.kind == "memory" and is_sealed_alike(old, new):
        result = _merge_memories(local, incoming)
    elif old.kind == new.kind != "memory":
        result = MergeResult(Replica(_merge_unversioned(local, incoming)))
    record = _merge_deletion(result.merged.record, local, incoming)
    record = _merge_sharing(record, local, incoming)
    return replace(result, merged=replace(result.merged, record=record))


def is_sealed_alike(first: Record, second: Record) -> bool:
    """Whether the content of one record is valid in the other."""
    return all(getattr(first, name) == getattr(second, name) for name in ("seal", "burn_after_read", "burn_key"))


def _merge_memories(local: Replica, incoming: Replica) -> MergeResult:
    incoming_history = _index_history(incoming.history)
    local_history = _index_history(_match_masking(local.history, incoming.history))
    common = [version for key, version in local_history.items() if key in incoming_history]
    is_ahead, is_behind = len(incoming_history) > len(common), len(local_history) > len(common)
    has_diverged = is_ahead and is_behind
    # The newer copy decides the parts that have no change time, or equal ones.
    is_incoming_newer = _get_recency(incoming.record) > _get_recency(local.record) if has_diverged else is_ahead

    changes: dict[str, Any] = {
        "support": max(local.record.support, incoming.record.support),
        "stated_at": max(local.record.stated_at, incoming.record.stated_at),
        "author": (incoming if is_incoming_newer else local).record.author,
    }
    newer = (incoming if is_incoming_newer else local) if is_ahead or is_behind else None
    record = replace(_take_later_parts(local, incoming, _LAST_WRITER_PARTS, newer), **changes)

    if not has_diverged:
        return MergeResult(_attach_history(record, (incoming if is_ahead else local).history))
    record, conflicting_record = _resolve_concurrent_changes(record, local, incoming, common)
    history = _unite_histories(local_history, incoming_history)
    return MergeResult(_attach_history(record, history), conflicting_record)


def _merge_unversioned(local: Replica, incoming: Replica) -> Record:
    """Merge a message or offload. A message changes its project only with its channel."""
    old, new = local.record, incoming.record
    is_project_fixed = old.kind == "message" and old.project != new.project
    record = _take_later_parts(local, incoming, ("content", "tags", *(() if is_project_fixed else ("project",))), None)
    return (
        record if record.content == old.content else replace(record, updated_at=new.updated_at, synopsis=new.synopsis)
    )


def _take_later_parts(local: Replica, incoming: Replica, parts: Sequence[str], newer: Replica | None) -> Record:
    """Return the local record with each part that changed later in `incoming`. `newer` wins if the times are equal."""
    changes: dict[str, Any] = {}
    changed_at = dict(local.record.changed_at)
    for part in parts:
        local_time, incoming_time = local.get_change_time(part), incoming.get_change_time(part)
        local_value, incoming_value = get_part(local.record, part), get_part(incoming.record, part)
        is_incoming_later = incoming_time > local_time
        if incoming_time == local_time and local_value != incoming_value:
            # Two slow clocks give two changes the same time. Any order that both stores agree on will do.
            is_incoming_later = (
                newer is incoming if newer else local_time > 0 and repr(incoming_value) > repr(local_value)
            )
        if is_incoming_later:
            changes |= incoming_value
        if part in changed_at or part in incoming.record.changed_at:
            changed_at[part] = max(local_time, incoming_time)
    return replace(local.record, **changes, changed_at=changed_at)


def _get_recency(record: Record) -> tuple[int, str]:
    return record.updated_at, record.content


def _index_history(history: Sequence[Version]) -> dict[_VersionKey, Version]:
    """Version numbers do not identify a version, as each store counts its own."""
    counts: Counter[tuple[int, str]] = Counter()
    versions_by_key = {}
    for version in history:
        # Two stores that import one file date its first version differently.
        key = 0 if version.version == 1 else version.created_at, version.content
        versions_by_key[*key, counts[key]] = version
        counts[key] += 1
    return versions_by_key


def _match_masking(local_history: Sequence[Version], incoming_history: Sequence[Version]) -> list[Version]:
    """Mask each local version that differs from an incoming one only by a secret that format 1 left unmasked."""
    contents = {version.created_at: version.content for version in incoming_history}

    def match_version(version: Version) -> Version:
        content = contents.get(version.created_at, version.content)
        is_masked_copy = content != version.content and Masker().text(version.content) == content
        return replace(version, content=content) if is_masked_copy else version

    return list(map(match_version, local_history))


def _unite_histories(first: dict[_VersionKey, Version], second: dict[_VersionKey, Version]) -> list[Version]:
    versions_by_key = first | second
    last_number = max(len(versions_by_key), *(version.version + 1 for version in (*first.values(), *second.values())))
    return [
        replace(versions_by_key[key], version=number)
        for number, key in enumerate(sorted(versions_by_key), start=last_number - len(versions_by_key) + 1)
    ]


def _attach_history(record: Record, history: Sequence[Version]) -> Replica:
    """Make `record` the last version of `history`, or a further one if it combines parts of several."""
    *earlier, last = history
    if all(getattr(record, part) == getattr(last, part) for part in _TEXT_PARTS):
        return Replica(replace(record, version=last.version, updated_at=last.created_at), earlier)
    updated_at = max(version.created_at for version in history) + 1
    return Replica(replace(record, version=last.version + 1, updated_at=updated_at), history)


def _resolve_concurrent_changes(
    record: Record, local: Replica, incoming: Replica, common: Sequence[Version]
) -> tuple[Record, Record | None]:
    """Where both copies changed a part, add the earlier change to `record`, or return it as a conflicting record."""
    replicas = (local, incoming)
    base = common[-1] if common else None

    def get_overridden(part: str) -> Record:
        return (incoming if get_part(record, part) == get_part(local.record, part) else local).record

    def combine_part(part: str, value: object) -> Record:
        timestamp = max(replica.get_change_time(part) for replica in replicas) + 1
        return replace(record, **{part: value}, changed_at={**record.changed_at, part: timestamp})  # type: ignore[arg-type]

    added_tags = [tag for tag in get_overridden("tags").tags if tag not in (*record.tags, *(base.tags if base else ()))]
    if added_tags and len(record.tags) + len(added_tags) <= MAX_TAGS:
        record = combine_part("tags", (*record.tags, *added_tags))

    overridden = None
    if all(replica.get_change_time("extra") > (base.created_at if base else -1) for replica in replicas):
        other = get_overridden("extra")
        extra = {**other.extra, **record.extra}
        if has_conflicting_values(other.extra, record.extra) or measure_json_bytes(extra) > MAX_EXTRA_BYTES:
            overridden = other
        elif extra != record.extra:
            record = combine_part("extra", extra)

    other = get_overridden("content")
    if other.content != record.content and all(other.content != version.content for version in common):
        overridden = other
    # Each copy of a sealed memory would be another way to read it, so its other text stays in the history.
    return record, _create_conflicting_record(overridden) if overridden and not record.is_sealed else None


def _create_conflicting_record(overridden: Record) -> Record:
    copied_fields = ("type", "title", "content", "tags", "project", "importance", "source", "author", "extra", "done")
    return create_record(
        overridden.updated_at,
        id=str(uuid.uuid5(_CONFLICT_ID_NAMESPACE, f"{overridden.id} {overridden.updated_at} {overridden.content}")),
        expires_at=overridden.expires_at,
        # Two stores may create it from different states of `overridden`.
        changed_at={part: time for part, time in overridden.changed_at.items() if part in _LAST_WRITER_PARTS},
        **{name: getattr(overridden, name) for name in copied_fields},
    )


def _merge_deletion(record: Record, local: Replica, incoming: Replica) -> Record:
    """The later deletion or restoration holds. An edit does not undo a deletion."""
    old, new = local.record, incoming.record
    local_time, incoming_time = (side.changed_at.get("deletion", 0) for side in (old, new))
    if old.deleted_at is not None and new.deleted_at is not None:
        # A message's own deletion outranks that of its channel, so restoring the channel leaves it deleted.
        is_incoming_later = (incoming_time, -new.deleted_at) > (local_time, -old.deleted_at)
    else:
        local_rank = local.get_change_time("deletion"), old.deleted_at is not None
        is_incoming_later = (incoming.get_change_time("deletion"), new.deleted_at is not None) > local_rank
    if not is_incoming_later:
        return record
    changed_at = {**record.changed_at, "deletion": incoming_time} if incoming_time > local_time else record.changed_at
    return replace(record, deleted_at=new.deleted_at, delete_reason=new.delete_reason, changed_at=changed_at)


def _merge_sharing(record: Record, local: Replica, incoming: Replica) -> Record:
    """Unshare `record` if its URL was revoked in the other store, or would expose what is not shared there."""
    old, new = local.record, incoming.record
    if old.visibility == "private":
        return record
    local_time, incoming_time = local.get_change_time("sharing"), incoming.get_change_time("sharing")
    is_narrower = VISIBILITIES.index(new.visibility) < VISIBILITIES.index(old.visibility)
    is_revoked = incoming_time > local_time and new.share_token != old.share_token
    is_restored = old.deleted_at is not None and record.deleted_at is None
    exposes_more = is_restored or any(getattr(record, part) != getattr(old, part) for part in _VERSIONED_PARTS)
    if not (is_revoked or (is_narrower and (exposes_more or incoming_time >= local_time))):
        return record
    changed_at = {**record.changed_at, "sharing": max(local_time, incoming_time)}
    return replace(record, visibility="private", share_token=None, changed_at=changed_at)
