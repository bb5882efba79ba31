"""Applies another store's records, links, channels and purges to this one. Applying a change twice does nothing."""

import uuid
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from wellkept.core.digests import compute_id_digest, compute_purged_channel_digest, compute_tombstone
from wellkept.core.project_resolution import remove_other_project_tags
from wellkept.core.record_merge import MergeResult, Replica, merge_replicas
from wellkept.core.record_writer import NormalizedRecord, RecordWriter, normalize_record
from wellkept.domain.records import DEFAULT_LINK_WEIGHT, Channel, Record
from wellkept.storage import channels, link_changes, links, records, runs
from wellkept.storage.database import Transaction
from wellkept.storage.import_digests import add_digests, find_digests
from wellkept.storage.link_changes import LinkKey

_PURGED_ELSEWHERE = "Purged in the store that it was imported from"


class LinkState(NamedTuple):
    weight: float | None  # None if the link was removed.
    changed_at: int  # 0 if it is unchanged since it was created with its record.


def find_by_foreign_ids(tx: Transaction, ids: Collection[str]) -> dict[str, Record]:
    """Map another store's ids to local records. The ids differ where both stores imported one source."""
    records_by_id = records.get_by_ids(tx, ids)
    ids_by_digest = {compute_id_digest(record_id): record_id for record_id in ids if record_id not in records_by_id}
    seqs = {ids_by_digest[digest]: seq for digest, seq in find_digests(tx, ids_by_digest).items()}
    records_by_seq = records.get_by_seqs(tx, seqs.values())
    return records_by_id | {record_id: records_by_seq[seq] for record_id, seq in seqs.items() if seq in records_by_seq}


def find_unknown_ids(tx: Transaction, ids: Collection[str]) -> set[str]:
    """Return those of another store's ids that are neither stored nor purged here."""
    missing_ids = set(ids) - find_by_foreign_ids(tx, ids).keys()
    purged_digests = find_digests(tx, [compute_tombstone(record_id) for record_id in missing_ids])
    return {record_id for record_id in missing_ids if compute_tombstone(record_id) not in purged_digests}


def plan_merge(tx: Transaction, old: Record, incoming: NormalizedRecord) -> MergeResult | None:
    """Return the merge of the stored record `old` with `incoming`, or None if that changes nothing."""
    local = Replica(old, records.list_versions(tx, old.seq) if old.version > 1 else [])
    versions = sorted(incoming.versions, key=lambda version: version.version)
    result = merge_replicas(local, Replica(incoming.record, versions))
    if old.kind == "message" and old.deleted_at is not None and result.merged.record.deleted_at is None:
        channel = channels.get_channel(tx, old.channel_id)
        if channel and channel.deleted_at is not None:
            return None
    return None if result.merged.record == old else result


def apply_merge(writer: RecordWriter, old: Record, incoming: NormalizedRecord, result: MergeResult) -> list[Record]:
    """Store the result of `plan_merge`. Return the merged record, followed by the conflicting one if it is new."""
    tx = writer.tx
    normalized = normalize_record(result.merged.record, old, incoming.record)
    record = writer.store_merged_record(old, replace(normalized, versions=tuple(result.merged.versions)))
    other = result.conflicting_record
    if other is None or records.get_by_ids(tx, [other.id]) or find_digests(tx, [compute_tombstone(other.id)]):
        return [record]
    # The other text of a deleted memory must not surface, but can be restored.
    other = replace(other, deleted_at=record.deleted_at)
    (other,) = writer.insert_records([normalize_record(other, old, incoming.record)])
    links.upsert_link(tx, other.seq, record.seq, "contradicts", DEFAULT_LINK_WEIGHT)
    return [record, other]


def merge_links(tx: Transaction, states: Mapping[LinkKey, LinkState]) -> set[LinkKey]:
    """Apply the explicit links that changed later than the local ones, and return those that this changed."""
    source_seqs = {key.source for key in states}
    weights, times = link_changes.get_explicit_weights(tx, source_seqs), link_changes.get_times(tx, source_seqs)
    later_states = {key: state for key, state in states.items() if state.changed_at > times.get(key, -1)}
    changed_keys = {key for key, state in later_states.items() if state.weight != weights.get(key)}
    link_changes.set_times(tx, {key: state.changed_at for key, state in later_states.items() if state.changed_at})
    for key in changed_keys:
        if states[key].weight is None:
            link_changes.remove_explicit_link(tx, key)
    for key in sorted(changed_keys, key=lambda key: states[key].changed_at):
        if (weight := states[key].weight) is not None:
            _add_link(tx, key, weight)
    return changed_keys


def _add_link(tx: Transaction, key: LinkKey, weight: float) -> None:
    """Adding a link removes those that it contradicts. Keep the later one, and record the removal of the other."""
    old_weights = link_changes.get_explicit_weights(tx, [key.source])
    links.upsert_link(tx, *key, weight)
    if not (displaced_keys := old_weights.keys() - link_changes.get_explicit_weights(tx, [key.source]).keys()):
        return
    times = link_changes.get_times(tx, [key.source])
    for displaced_key in displaced_keys:
        if times.get(displaced_key, 0) > times.get(key, 0):
            links.upsert_link(tx, *displaced_key, old_weights[displaced_key])
    removed_keys = {key, *displaced_keys} - link_changes.get_explicit_weights(tx, [key.source, key.target]).keys()
    link_changes.set_times(tx, {removed_key: times.get(removed_key, 0) + 1 for removed_key in removed_keys})


def resolve_topic_conflict(writer: RecordWriter, record: Record) -> None:
    """Of the live memories with the `topic_key` of `record`, the one stated last keeps it and updates the others."""
    duplicates = records.list_by_topic(writer.tx, record.project, record.topic_key) if record.topic_key else []
    duplicates.sort(key=lambda duplicate: (duplicate.stated_at, duplicate.id))
    for earlier in duplicates[:-1]:
        writer.overwrite_record(earlier, normalize_record(replace(earlier, topic_key=None), earlier))
        links.upsert_link(writer.tx, duplicates[-1].seq, earlier.seq, "updates", DEFAULT_LINK_WEIGHT)


def plan_channel_merge(old: Channel, incoming: Channel) -> Channel:
    """Return `old` with the name and the deletion state that changed last."""

    def rank_deletion(channel: Channel) -> tuple[int, bool, int]:
        restored_at = channel.restored_at or 0
        return max(channel.deleted_at or 0, restored_at), channel.deleted_at is not None, restored_at

    channel = old
    if (incoming.renamed_at or 0) > (old.renamed_at or 0):
        channel = replace(channel, name=incoming.name, renamed_at=incoming.renamed_at)
    if rank_deletion(incoming) > rank_deletion(old):
        channel = replace(channel, deleted_at=incoming.deleted_at, restored_at=incoming.restored_at)
    return channel


def merge_channel(writer: RecordWriter, old: Channel, incoming: Channel) -> None:
    """Merge a channel, and hide or restore its messages with it. Call this before merging those messages."""
    tx, channel = writer.tx, plan_channel_merge(old, incoming)
    writer.write_channel(channel)
    if old.deleted_at is None and channel.deleted_at is not None:
        channels.hide_messages(tx, old.id, channel.deleted_at)
    elif old.deleted_at != channel.deleted_at:
        seqs = [seq for seq, deleted_at in channels.get_message_states(tx, old.id) if deleted_at == old.deleted_at]
        # These get no change time, so they yield to any deletion that the other store has for them.
        for message in records.get_by_seqs(tx, seqs).values():
            merged = replace(message, deleted_at=channel.deleted_at)
            writer.store_merged_record(message, normalize_record(merged, message))


def is_later_move(tx: Transaction, channel: Channel, project: str | None, moved_at: int) -> bool:
    """Whether a move to `project` at `moved_at` is later than the channel's last move, which its messages record."""
    if project == channel.project:
        return False
    last_moved_at = max((message.changed_at.get("project", 0) for message in _list_messages(tx, channel)), default=0)
    return (moved_at, project or "") > (last_moved_at, channel.project or "")


def move_channel(writer: RecordWriter, channel: Channel, project: str | None, moved_at: int) -> None:
    """Move a channel with all of its messages, including those that the store that moved it lacks."""
    for old in _list_messages(writer.tx, channel):
        tags, changed_at = remove_other_project_tags(project, old.tags), {**old.changed_at, "project": moved_at}
        moved = replace(old, project=project, tags=tags, changed_at=changed_at)
        writer.store_merged_record(old, normalize_record(moved, old))
    writer.move_channel(channel.id, project)


def _list_messages(tx: Transaction, channel: Channel) -> list[Record]:
    return list(records.get_by_seqs(tx, [seq for seq, _ in channels.get_message_states(tx, channel.id)]).values())


def erase_purged_records(writer: RecordWriter, digests: Sequence[bytes]) -> int:
    """Erase the local copies of another store's purged records, keep them out, and return their count.

    A channel is erased with its last message. One that has messages which the other store never saw remains.
    """
    tx = writer.tx
    seqs_by_digest = find_digests(tx, digests)
    # A record that was imported from the same source has another id. An expired one's digests are listed too.
    copies = {
        seq: record
        for seq, record in records.get_by_seqs(tx, set(seqs_by_digest.values())).items()
        if record.expires_at is None and "expiry" not in record.changed_at
    }
    copies |= {record.seq: record for record in find_by_foreign_ids(tx, list(map(_to_record_id, digests))).values()}
    if copies:
        writer.erase_records(list(copies.values()))
    new_digests = set(digests) - find_digests(tx, digests).keys()
    erased_channel_ids = {record.channel_id for record in copies.values() if record.kind == "message"}
    if new_digests or erased_channel_ids:
        for channel in (*channels.list_by_activity(tx), *channels.list_by_activity(tx, deleted=True)):
            channel_digest = compute_purged_channel_digest(channel.id)
            if channel.id not in erased_channel_ids and channel_digest not in new_digests:
                continue
            if channels.get_message_states(tx, channel.id):
                new_digests.discard(channel_digest)
            else:
                channels.erase_channel(tx, channel.id)
                runs.erase_channel_runs(tx, channel.id)
    _add_purged_digests(tx, new_digests)
    return len(copies)


def _to_record_id(tombstone: bytes) -> str:
    return str(uuid.UUID(bytes=tombstone))


def _add_purged_digests(tx: Transaction, digests: Collection[bytes]) -> None:
    if digests:
        seq = tx.allocate_seqs()
        add_digests(tx, [(digest, seq) for digest in digests])


def merge_purges(writer: RecordWriter, digests: Sequence[bytes]) -> list[Record]:
    """Exclude another store's purged records from later imports. Delete and return their live local copies.

    They are not erased, since an import never destroys text. A sync calls `erase_purged_records` instead.
    """
    tx = writer.tx
    new_digests = set(digests) - find_digests(tx, digests).keys()
    copies = find_by_foreign_ids(tx, list(map(_to_record_id, new_digests)))
    add_digests(tx, [(compute_tombstone(record_id), record.seq) for record_id, record in copies.items()])
    live_copies = {record.seq: record for record in copies.values() if record.deleted_at is None}
    deleted_records = [writer.soft_delete_record(record, _PURGED_ELSEWHERE) for record in live_copies.values()]
    if new_digests:
        for channel in channels.list_by_activity(tx):
            if compute_purged_channel_digest(channel.id) in new_digests:
                writer.soft_delete_channel(channel)
    _add_purged_digests(tx, new_digests)
    return deleted_records
