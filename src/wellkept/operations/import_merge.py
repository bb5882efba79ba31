"""Merges the lines of an export into the records, links and channels that the store already has."""

from collections.abc import Sequence

from wellkept.core import store_merge
from wellkept.core.digests import compute_id_digest
from wellkept.core.project_resolution import resolve_project_name
from wellkept.core.record_merge import is_sealed_alike
from wellkept.core.record_writer import RecordWriter
from wellkept.core.store_merge import LinkState
from wellkept.domain.export_format import ExportLink
from wellkept.domain.projects import Project
from wellkept.domain.records import Channel, Record
from wellkept.operations.import_items import ImportItem
from wellkept.storage import channels, links, records
from wellkept.storage.database import Transaction
from wellkept.storage.import_digests import add_digests, find_digests
from wellkept.storage.link_changes import LinkKey
from wellkept.text.markdown import format_count
from wellkept.timestamps import to_micros

_MAX_LISTED_IDS = 10


def find_channel_changes(tx: Transaction, items: Sequence[ImportItem]) -> list[Channel]:
    """Return the exported states of stored channels that a merge would apply."""
    states = dict.fromkeys(item.to_channel() for item in items if item.is_exported and item.line.channel)
    stored = channels.get_by_ids(tx, {state.id for state in states})
    return [
        state for state in states if (old := stored.get(state.id)) and store_merge.plan_channel_merge(old, state) != old
    ]


def find_channel_moves(tx: Transaction, items: Sequence[ImportItem]) -> list[tuple[Channel, str | None, int]]:
    """Return each stored channel that was moved in the exported store, with its new project and the time."""
    moved_items = [item for item in items if item.is_exported and item.line.channel and _get_move_time(item)]
    latest_items = {item.line.channel or "": item for item in sorted(moved_items, key=_get_move_time)}
    moves = []
    for channel in channels.get_by_ids(tx, latest_items).values() if latest_items else ():
        item = latest_items[channel.id]
        project = resolve_project_name(tx, _get_project(item)) or item.record.project
        if store_merge.is_later_move(tx, channel, project, _get_move_time(item)):
            moves.append((channel, project, _get_move_time(item)))
    return moves


def _get_move_time(item: ImportItem) -> int:
    return item.record.changed_at.get("project", 0)


def _get_project(item: ImportItem) -> Project | None:
    return Project(item.record.project, item.line.project_identity) if item.record.project else None


def has_channel_changes(tx: Transaction, items: Sequence[ImportItem]) -> bool:
    return bool(find_channel_changes(tx, items) or find_channel_moves(tx, items))


def merge_channels(writer: RecordWriter, items: Sequence[ImportItem]) -> None:
    changed_ids = set()
    for channel, project, moved_at in find_channel_moves(writer.tx, items):
        store_merge.move_channel(writer, channel, project, moved_at)
        changed_ids.add(channel.id)
    for state in find_channel_changes(writer.tx, items):
        old = channels.get_by_ids(writer.tx, [state.id])[state.id]
        store_merge.merge_channel(writer, old, state)
        changed_ids.add(state.id)
    for item in items:
        item.has_changed_channel |= item.line.channel in changed_ids


def apply_channel_deletions(tx: Transaction, items: Sequence[ImportItem]) -> None:
    """Give each message that was hidden only with its channel the deletion state of the merged channel."""
    hidden_items = [
        item for item in items if item.line.deleted_at and item.line.deleted_at == item.line.channel_deleted_at
    ]
    stored = channels.get_by_ids(tx, {item.line.channel or "" for item in hidden_items}) if hidden_items else {}
    for item in hidden_items:
        if channel := stored.get(item.line.channel or ""):
            item.normalized = item.normalized.with_changes(deleted_at=channel.deleted_at)


def find_local_copies(tx: Transaction, items: Sequence[ImportItem]) -> list[tuple[ImportItem, Record]]:
    """Pair each exported line that is already known with its stored record, unless that was purged."""
    known_items = [item for item in items if item.is_exported and item.outcome == "known"]
    records_by_id = store_merge.find_by_foreign_ids(tx, {item.record.id for item in known_items})
    unmatched_digests = [
        digest for item in known_items if item.record.id not in records_by_id for digest in item.digests
    ]
    seqs_by_digest = find_digests(tx, unmatched_digests)
    records_by_seq = records.get_by_seqs(tx, set(seqs_by_digest.values()))
    pairs = []
    for item in known_items:
        by_digest = (records_by_seq.get(seqs_by_digest.get(digest, 0)) for digest in item.digests)
        old = records_by_id.get(item.record.id) or next(filter(None, by_digest), None)
        if old and old.kind == item.record.kind:
            pairs.append((item, old))
    return pairs


def preview_merges(tx: Transaction, items: Sequence[ImportItem]) -> list[Record]:
    """Return the records that `merge_items` is expected to write, so that they are embedded outside the lock."""
    expected_records: list[Record] = []
    for item, old in find_local_copies(tx, items):
        if result := store_merge.plan_merge(tx, old, item.normalized):
            expected_records += filter(None, [result.merged.record, result.conflicting_record])
        elif item.record.id != old.id and not find_digests(tx, [compute_id_digest(item.record.id)]):
            expected_records.append(old)  # Only its foreign id is written.
        if item.record.version > old.version and not is_sealed_alike(old, item.record):
            item.problems.append(f"Memory {old.id} is stored under another seal or key, so its text was not merged.")
    return expected_records


def merge_items(writer: RecordWriter, pairs: Sequence[tuple[ImportItem, Record]]) -> list[str]:
    """Merge each line into its record, and return warnings about the results that need the user's attention."""
    latest: dict[int, Record] = {}  # Several lines may describe one record.
    conflict_ids, unshared_ids = [], []
    for item, snapshot in pairs:
        old = latest.get(snapshot.seq, snapshot)
        if item.record.id != old.id:
            add_digests(writer.tx, [(compute_id_digest(item.record.id), old.seq)])
        if result := store_merge.plan_merge(writer.tx, old, item.normalized):
            record, *conflicting_records = store_merge.apply_merge(writer, old, item.normalized, result)
            add_digests(writer.tx, [(digest, old.seq) for digest in item.digests])
            item.stored, item.outcome, latest[old.seq] = record, "revised", record
            item.has_new_text = (record.content, record.project) != (old.content, old.project)
            if conflicting_records:
                conflict_ids.append(record.id)
            if record.visibility != old.visibility:
                unshared_ids.append(record.id)
    warnings = (
        (conflict_ids, "changed in both stores. The earlier change is now a memory that contradicts the later"),
        (unshared_ids, "became private, as the other store does not share the same text at the same URL"),
    )
    return [
        f"{format_count(len(ids), 'memory', 'memories')} {description}: {', '.join(ids[:_MAX_LISTED_IDS])}."
        for ids, description in warnings
        if ids
    ]


def merge_links(tx: Transaction, items: Sequence[ImportItem]) -> None:
    """Apply the lines' links. A known line's count too, so a file can repeat a line to link it to a later one."""
    items = [item for item in items if item.all_links and item.outcome in ("added", "revised", "known")]
    ids = {link.target_id.lower() for item in items for link in item.all_links} | {item.record.id for item in items}
    stored = store_merge.find_by_foreign_ids(tx, ids)
    states: dict[LinkKey, LinkState] = {}
    items_by_key: dict[LinkKey, ImportItem] = {}
    for item in items:
        record = stored.get(item.record.id)
        for index, link in enumerate(item.all_links):
            other, is_removed = stored.get(link.target_id.lower()), index >= len(item.line.links)
            if record is None or other is None or other.seq == record.seq:
                if item.outcome == "added" and not is_removed:
                    item.problems.append(
                        f"The record is stored without its link to {link.target_id!r}, which no earlier line has."
                    )
                continue
            key = _get_link_key(link, record, other)
            state = LinkState(None if is_removed else link.weight, to_micros(link.changed_at) or 0)
            if link.automatic:
                if item.outcome == "added":  # A stored record has the automatic links of its own text.
                    links.upsert_automatic_link(tx, links.to_pair(record.seq, other.seq), link.weight, link.confidence)
            elif state.changed_at >= states.get(key, state).changed_at:
                states[key], items_by_key[key] = state, item
    for key in store_merge.merge_links(tx, states):
        if (item := items_by_key[key]).is_exported and item.outcome == "known":
            item.outcome = "revised"


def _get_link_key(link: ExportLink, record: Record, other: Record) -> LinkKey:
    source, target = (other, record) if link.incoming else (record, other)
    return LinkKey(source.seq, target.seq, link.relation_type)
