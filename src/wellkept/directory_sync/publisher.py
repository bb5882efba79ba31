"""Writes this machine's files: the current state of each record that it has changed, and the digests of its purges.

A partition's file is rewritten whole, so the directory keeps no outdated or purged text and needs no compaction.
"""

import secrets
from dataclasses import replace

from wellkept.core.context import Context
from wellkept.directory_sync.files import (
    SYNC_FORMAT,
    Line,
    MachineDirectory,
    ManifestBody,
    ManifestHeader,
    get_partition,
)
from wellkept.directory_sync.lines import build_sync_records
from wellkept.errors import Conflict
from wellkept.operations.export import build_purge_lines
from wellkept.storage import project_moves, records, sync_state
from wellkept.storage.database import Transaction
from wellkept.storage.import_digests import list_digests_in_range
from wellkept.storage.sync_state import Identity
from wellkept.validation import to_json_object

PARTITION_SIZE = 256


def publish_changes(ctx: Context, directory: MachineDirectory, identity: Identity, *, rewrite_all: bool) -> int:
    """Return the number of changed records. With `rewrite_all`, every seq must be marked as changed."""
    with ctx.read_transaction() as tx:
        if not rewrite_all and sync_state.find_next_changed_seq(tx, 0) is None:
            return 0
    manifest = None if rewrite_all else directory.read_manifest()
    names = {get_partition(name): name for name in manifest[1].files} if manifest else {}
    missing_names = set(names.values()) - directory.list_file_names()
    header = ManifestHeader(SYNC_FORMAT, identity.generation + 1, secrets.token_hex(16))
    # Committed first. If the process is killed before the manifest is written, the next sync sees that it is outdated.
    with ctx.write_transaction() as tx:
        if sync_state.get_identity(tx) != identity:
            raise Conflict("Another host synced or restored this database meanwhile. Run the sync again.")
        sync_state.set_identity(tx, replace(identity, generation=header.generation, token=header.token))
        for name in missing_names:
            sync_state.mark_changed(tx, *_get_seq_range(get_partition(name)))
        if manifest is None and not rewrite_all:  # Its list of files is damaged.
            sync_state.mark_changed(tx, 0, tx.get_counter())

    written_counts: dict[int, int] = {}
    last_seq = 0
    while True:
        with ctx.read_transaction() as tx:
            if (seq := sync_state.find_next_changed_seq(tx, last_seq)) is None:
                break
            partition = (seq - 1) // PARTITION_SIZE
            after, last_seq = _get_seq_range(partition)
            change_counts = sync_state.get_change_counts(tx, after, last_seq)
            lines = _build_lines(tx, partition, set(change_counts))
        names.pop(partition, None)
        if lines:
            names[partition] = directory.write_data_file(partition, lines)
        written_counts |= {seq: count for seq, count in change_counts.items() if count}
    with ctx.read_transaction() as tx:
        moves = project_moves.list_moves(tx)
    directory.write_manifest(header, ManifestBody(sorted(names.values()), moves))
    directory.remove_other_files(names.values())
    with ctx.write_transaction() as tx:
        sync_state.mark_published(tx, written_counts)
    return len(written_counts)


def _get_seq_range(partition: int) -> tuple[int, int]:
    """Return the seq before the partition's first, and its last."""
    return partition * PARTITION_SIZE, (partition + 1) * PARTITION_SIZE


def _build_lines(tx: Transaction, partition: int, seqs: set[int]) -> list[Line]:
    stored = records.get_by_seqs(tx, seqs)
    digests_by_seq = list_digests_in_range(tx, *_get_seq_range(partition))
    lines = build_sync_records(tx, [stored[seq] for seq in sorted(stored)], digests_by_seq)
    purged = [digest for seq in sorted(seqs - stored.keys()) for digest in digests_by_seq.get(seq, ())]
    return [*map(to_json_object, lines.values()), *build_purge_lines(purged)]
