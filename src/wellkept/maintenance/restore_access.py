"""Edits a working copy of a backup so that restoring it exposes nothing that the current store does not."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import batched

from wellkept.core.context import Caller, Context, Engine
from wellkept.core.record_writer import RecordWriter, normalize_record, open_writer, to_public_record
from wellkept.domain.records import PUBLIC_NAMESPACE, VISIBILITIES, Record
from wellkept.storage import channels, records, restore
from wellkept.storage.database import Transaction
from wellkept.storage.restore import RecordKey, RecordState

_BATCH_SIZE = 256


@dataclass(frozen=True)
class History:
    """What the current store knows about the records of a backup."""

    states: Mapping[RecordKey, RecordState]  # Of the current records.
    replaced_keys: set[RecordKey]
    erased_keys: set[RecordKey]  # Purged, burned or expired since the backup.
    is_shared: bool  # Whether the store and the backup derive from one store, so that their seqs are comparable.


@dataclass
class Restrictions:
    erased_count: int = 0
    unshared_count: int = 0


def read_history(current_tx: Transaction, backup_states: Mapping[RecordKey, RecordState]) -> History:
    """Seqs are never reused, so a record was erased if the store has allocated its seq and no longer has it."""
    states, counters = restore.get_record_states(current_tx), restore.get_counters(current_tx)
    replaced_keys = restore.get_replaced_keys(current_tx)
    is_shared = _have_compatible_seqs(states, backup_states)
    erased_keys = {
        key
        for key, state in backup_states.items()
        if is_shared and state.seq <= counters.get(key.namespace, 0) and key not in states and key not in replaced_keys
    }
    return History(states, replaced_keys, erased_keys, is_shared)


def _have_compatible_seqs(
    states: Mapping[RecordKey, RecordState], backup_states: Mapping[RecordKey, RecordState]
) -> bool:
    """False for an unrelated store, and for one that was rebuilt from markdown files or an export."""
    backup_ids = {(key.namespace, state.seq): key.id for key, state in backup_states.items()}
    last_seqs: dict[str, int] = defaultdict(int)
    for namespace, seq in backup_ids:
        last_seqs[namespace] = max(last_seqs[namespace], seq)
    # A record that was purged and imported again has a new seq, which is higher than all in the backup.
    return all(
        backup_ids.get((key.namespace, state.seq)) == key.id
        or ((key.namespace, state.seq) not in backup_ids and key not in backup_states)
        for key, state in states.items()
        if state.seq <= last_seqs[key.namespace]
    )


def restrict_backup(
    backup: Engine,
    backup_states: Mapping[RecordKey, RecordState],
    current_tx: Transaction,
    history: History,
    *,
    include_erased: bool,
) -> Restrictions:
    """Erase from `backup` what was erased since, and withdraw each share that the current store does not confirm."""
    restrictions = Restrictions()
    erased_seqs: dict[str, list[int]] = defaultdict(list)
    for key in () if include_erased else history.erased_keys:
        erased_seqs[key.namespace].append(backup_states[key].seq)
    occupied_namespaces = {key.namespace for key in backup_states if include_erased or key not in history.erased_keys}
    with backup.database.read_global() as tx:
        namespaces = [name for name in records.list_namespaces(tx) if name != PUBLIC_NAMESPACE]
    for namespace in namespaces:
        tx = current_tx.for_namespace(namespace)
        with open_writer(Context(backup, Caller(namespace=namespace)), defer_embed=True) as writer:
            for batch in batched(erased_seqs[namespace], _BATCH_SIZE):
                writer.erase_records(list(records.get_by_seqs(writer.tx, batch).values()))
            restrictions.erased_count += len(erased_seqs[namespace])
            if erased_seqs[namespace] and namespace not in occupied_namespaces:
                restore.delete_content(writer.tx)  # The namespace was erased whole, with the names of its projects.
            if history.is_shared and not include_erased:
                _erase_purged_channels(writer, tx)
            _restrict_records(writer, tx, history, restrictions)
            _copy_seals(writer, tx)
    return restrictions


def _erase_purged_channels(writer: RecordWriter, current_tx: Transaction) -> None:
    for channel in (*channels.list_by_activity(writer.tx), *channels.list_by_activity(writer.tx, deleted=True)):
        if not channels.get_channel(current_tx, channel.id) and not channels.get_message_states(writer.tx, channel.id):
            writer.erase_channel(channel)


def _restrict_records(writer: RecordWriter, current_tx: Transaction, history: History, counts: Restrictions) -> None:
    protected = restore.list_protected_records(writer.tx)
    current_records = records.get_by_ids(current_tx, [record.id for record in protected])
    for record in protected:
        current = current_records.get(record.id)
        is_replaced = RecordKey(current_tx.namespace, record.id) in history.replaced_keys
        if record.burn_after_read and current is None and not is_replaced:  # It may have been read.
            writer.erase_records([record])
            counts.erased_count += 1
        elif (restricted := _restrict_sharing(record, current)) != record:
            writer.overwrite_record(record, normalize_record(restricted, record))
            counts.unshared_count += restricted.visibility == "private"


def _restrict_sharing(record: Record, current: Record | None) -> Record:
    """A URL keeps working only if it works now and shows the same, since an edit may have removed private text."""
    if record.visibility == "private":
        return record
    if current and current.visibility != "private" and current.deleted_at is None:
        visibility = min(record.visibility, current.visibility, key=VISIBILITIES.index)
        shared = replace(record, visibility=visibility, share_token=current.share_token)
        if _get_exposed_fields(shared) == _get_exposed_fields(current):
            return shared
    return replace(record, visibility="private", share_token=None)


def _get_exposed_fields(record: Record) -> Record:
    return replace(to_public_record(record), visibility="", updated_at=0, stated_at=0)


def _copy_seals(writer: RecordWriter, current_tx: Transaction) -> None:
    """A record that was sealed since keeps its current text, because the backup's is not protected by that seal."""
    sealed = {record.id: record for record in restore.list_protected_records(current_tx) if record.is_sealed}
    for old in records.get_by_ids(writer.tx, sealed).values():
        current = sealed[old.id]
        if (old.seal, old.burn_after_read) != (current.seal, current.burn_after_read):
            records.replace_versions(writer.tx, old.seq, [])
            writer.overwrite_record(old, normalize_record(replace(current, seq=old.seq), current))
