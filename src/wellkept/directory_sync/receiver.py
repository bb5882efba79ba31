"""Merges the files of other machines into the store, by the rules of importing an export."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from wellkept.core import store_merge
from wellkept.core.context import Context
from wellkept.core.digests import compute_purged_channel_digest, compute_tombstone
from wellkept.core.links import link_stored_memories
from wellkept.core.record_writer import open_writer
from wellkept.directory_sync.files import MANIFEST_NAME, MachineDirectory
from wellkept.directory_sync.lines import build_sync_records, is_same_state
from wellkept.directory_sync.project_replay import replay_moves
from wellkept.domain.export_format import ExportRecord, PurgedDigests, parse_line
from wellkept.domain.records import Record
from wellkept.errors import InvalidInput
from wellkept.operations.bulk_import import import_records
from wellkept.operations.import_items import ImportItem
from wellkept.storage import import_digests, sync_state
from wellkept.storage.database import Transaction


@dataclass
class Receiver:
    """Receives the files of one sync, and counts the results. A file that is received twice changes nothing."""

    ctx: Context
    namespace_directory: Path
    own_machine: str
    defer_embed: bool
    added_count: int = 0
    revised_count: int = 0
    erased_count: int = 0
    pending_count: int = 0
    incomplete_paths: list[Path] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def receive_machine(self, machine: str, known_token: str | None) -> None:
        """`known_token` is that of the machine's last manifest that was received completely."""
        directory = MachineDirectory(self.namespace_directory, machine)
        if (header := directory.read_header()) and header.token == known_token:
            return
        if (manifest := directory.read_manifest()) is None:
            self.incomplete_paths.append(directory.path / MANIFEST_NAME)
            return
        header, body = manifest
        replay_moves(self.ctx, body.project_moves)
        with self.ctx.write_transaction() as tx:
            received_names = sync_state.list_received_files(tx, machine)
            sync_state.remove_received_files(tx, machine, received_names - set(body.files))
            sync_state.set_peer_token(tx, machine, "")
        results = [self._receive_file(directory, name) for name in body.files if name not in received_names]
        self._resolve_links()
        if all(results):
            with self.ctx.write_transaction() as tx:
                sync_state.set_peer_token(tx, machine, header.token)

    def _resolve_links(self) -> None:
        """Receive again the files with links whose targets had not arrived."""
        with self.ctx.read_transaction() as tx:
            files = sync_state.list_files_with_unresolved_links(tx)
        for machine, name in files:
            directory = MachineDirectory(self.namespace_directory, machine)
            if objects := directory.read_data_file(name):
                self._merge_file(directory, name, objects)

    def _receive_file(self, directory: MachineDirectory, name: str) -> bool:
        if (objects := directory.read_data_file(name)) is None:
            self.incomplete_paths.append(directory.path / name)
            return False
        return self._merge_file(directory, name, objects)

    def _merge_file(self, directory: MachineDirectory, name: str, objects: Sequence[object]) -> bool:
        """Return whether every line was valid. Otherwise the file is read, and reported, by each later sync."""
        problem_count = len(self.problems)
        lines, purged = self._parse_lines(directory.path / name, objects)
        if purged:
            with open_writer(self.ctx, defer_embed=self.defer_embed) as writer:
                self.erased_count += store_merge.erase_purged_records(writer, purged)
        items = self._import_lines(lines)
        is_valid = len(self.problems) == problem_count
        with self.ctx.write_transaction() as tx:
            copies = _match_local_copies(tx, lines)
            if directory.machine != self.own_machine:
                sync_state.discard_changes(tx, _find_unchanged_seqs(tx, copies))
            if is_valid:
                is_unresolved = _has_unresolved_links(tx, [line for line, _ in copies])
                sync_state.add_received_file(tx, directory.machine, name, has_unresolved_links=is_unresolved)
        self.ctx.flush_changes()
        self.added_count += sum(item.outcome == "added" for item in items)
        self.revised_count += sum(item.outcome == "revised" for item in items)
        self.pending_count += sum(item.prepared is not None and item.prepared.is_pending for item in items)
        return is_valid

    def _parse_lines(self, path: Path, objects: Sequence[object]) -> tuple[list[ExportRecord], list[bytes]]:
        lines: list[ExportRecord] = []
        purged: list[bytes] = []
        for number, data in enumerate(objects, start=1):
            try:
                line = parse_line(data)
                if isinstance(line, PurgedDigests):
                    purged += map(bytes.fromhex, line.purged)
                elif isinstance(line, ExportRecord) and _is_sync_record(line):
                    lines.append(line)
                else:
                    raise InvalidInput("Expected a private record with 'id' and 'timestamp', or 'purged'.")
            except InvalidInput as error:
                self.problems.append(f"{path}, line {number}: {error}")
        return lines, purged

    def _import_lines(self, lines: Sequence[ExportRecord]) -> list[ImportItem]:
        if not lines:
            return []
        _reopen_purged_channels(self.ctx, lines)
        items = import_records(self.ctx, lines, defer_embed=self.defer_embed)
        added_items = (item for item in items if item.outcome == "added")
        link_stored_memories(self.ctx, [(item.record, item.prepared) for item in added_items if item.prepared])
        return items


def _is_sync_record(line: ExportRecord) -> bool:
    return bool(line.id and line.timestamp) and line.visibility == "private" and not line.origin


def _reopen_purged_channels(ctx: Context, lines: Sequence[ExportRecord]) -> None:
    """Accept the messages of a purged channel that the purge did not cover. An import would skip them."""
    with ctx.read_transaction() as tx:
        channel_digests = {line.channel: compute_purged_channel_digest(line.channel) for line in lines if line.channel}
        purged_digests = import_digests.find_digests(tx, list(channel_digests.values()))
        reopened_digests = {
            digest
            for line in lines
            if line.channel and line.id and (digest := channel_digests[line.channel]) in purged_digests
            if not import_digests.find_digests(tx, [compute_tombstone(line.id), *map(bytes.fromhex, line.receipts)])
        }
    if reopened_digests:
        with ctx.write_transaction() as tx:
            for digest in reopened_digests:
                import_digests.remove_digest(tx, digest)


def _match_local_copies(tx: Transaction, lines: Sequence[ExportRecord]) -> list[tuple[ExportRecord, Record]]:
    """Pair each line with its record, and add its digests to that record, even if the merge changed nothing else."""
    stored = store_merge.find_by_foreign_ids(tx, [line.id for line in lines if line.id])
    copies = [(line, stored[line.id]) for line in lines if line.id in stored]
    import_digests.add_digests(
        tx, [(bytes.fromhex(receipt), record.seq) for line, record in copies for receipt in line.receipts]
    )
    return copies


def _find_unchanged_seqs(tx: Transaction, copies: Sequence[tuple[ExportRecord, Record]]) -> list[int]:
    """Return the records to which this machine has nothing to add, and which it therefore need not publish."""
    page = [record for _, record in copies]
    local_lines = build_sync_records(tx, page, import_digests.list_digests_by_seqs(tx, [r.seq for r in page]))
    return [
        record.seq
        for line, record in copies
        if record.seq in local_lines and is_same_state(local_lines[record.seq], line)
    ]


def _has_unresolved_links(tx: Transaction, lines: Sequence[ExportRecord]) -> bool:
    target_ids = {link.target_id for line in lines for link in (*line.links, *line.removed_links)}
    return bool(store_merge.find_unknown_ids(tx, target_ids))
