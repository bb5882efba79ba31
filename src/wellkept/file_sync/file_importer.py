"""Imports changed files in three steps: `match_files`, `plan_changes` and `apply_changes`.

A file that cannot be imported is reported and left unchanged.
"""

import threading
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import batched

from wellkept.core import indexing
from wellkept.core.context import Context
from wellkept.core.indexing import PreparedPassages
from wellkept.core.links import link_stored_memories
from wellkept.core.record_writer import NormalizedRecord, RecordWriter, normalize_record, open_writer
from wellkept.domain.records import Record
from wellkept.errors import InvalidInput, Unavailable
from wellkept.file_sync.directory import MemoryDirectory
from wellkept.file_sync.file_format import (
    CONFLICT_SOURCE_PREFIX,
    FILE_MISSING_REASON,
    FileSnapshot,
    MemoryFile,
    compute_text_digest,
)
from wellkept.file_sync.file_matcher import RejectedFile, ScannedFile, match_files, reject_file
from wellkept.file_sync.masked_text import contains_secrets
from wellkept.file_sync.merge import MergeResult, merge_edited_file, merge_new_file
from wellkept.file_sync.topic_keys import find_topic_holder, resolve_topic_conflict
from wellkept.file_sync.wikilinks import apply_wikilinks, is_explicit_link, resolve_pending_links
from wellkept.storage import files, links, projects, records
from wellkept.storage.database import Transaction
from wellkept.storage.files import FileRow
from wellkept.text.identifiers import mask_identifier
from wellkept.text.secrets import Masker
from wellkept.timestamps import to_micros

_BATCH_SIZE = 128


@dataclass(frozen=True)
class FilePlan:
    file: ScannedFile
    old: Record | None
    row: FileRow | None
    merged: MergeResult | None  # None if the file changes nothing.


@dataclass
class FileImportResult:
    rejected: list[RejectedFile] = field(default_factory=list)
    claimed_ids: set[str] = field(default_factory=set)
    added_count: int = 0
    changed_seqs: set[int] = field(default_factory=set)  # Existing memories that a file changed.
    touched_seqs: set[int] = field(default_factory=set)  # Memories whose files may now need writing.
    notes: list[str] = field(default_factory=list)

    @property
    def errors(self) -> list[str]:
        return [file.message for file in self.rejected]

    def merge_result(self, other: FileImportResult) -> None:
        self.rejected += other.rejected
        self.added_count += other.added_count
        self.changed_seqs |= other.changed_seqs
        self.touched_seqs |= other.touched_seqs
        self.notes += other.notes

    def get_writable_seqs(self, directory: MemoryDirectory, rows: Iterable[FileRow]) -> list[int]:
        """Omit memories whose file was renamed and rejected: writing them again would make a second file."""
        rejected_ids = {file.memory_id for file in self.rejected}
        return [row.seq for row in rows if row.id not in rejected_ids or not directory.is_missing(row.path or "")]


def import_changed_files(
    ctx: Context, directory: MemoryDirectory, paths: Collection[str], stop: threading.Event | None = None
) -> FileImportResult:
    with ctx.read_transaction() as tx:
        file_matches = match_files(tx, directory, paths)
    result = FileImportResult(file_matches.rejected, file_matches.claimed_ids, notes=file_matches.notes)
    for batch in batched(file_matches.matched, _BATCH_SIZE):
        if stop and stop.is_set():
            break
        with ctx.read_transaction() as tx:
            plans, rejected = plan_changes(tx, directory, batch)
        result.rejected += rejected
        result.merge_result(apply_changes(ctx, directory, plans))
    if parsed_paths := {file.path for file in file_matches.matched if file.memory_file}:
        resolve_pending_links(ctx)
        result.notes += _describe_unresolved_links(ctx, directory, parsed_paths)
    return result


def plan_changes(
    tx: Transaction, directory: MemoryDirectory, scanned_files: Iterable[ScannedFile]
) -> tuple[list[FilePlan], list[RejectedFile]]:
    """Merge each file with its memory. This writes nothing."""
    plans, rejected = [], []
    for file in scanned_files:
        try:
            plans.append(_plan_change(tx, file))
        except InvalidInput as error:
            rejected.append(reject_file(directory, file.path, file.memory_id, str(error)))
    return plans, rejected


def apply_changes(ctx: Context, directory: MemoryDirectory, plans: Sequence[FilePlan]) -> FileImportResult:
    """Embed the planned records, then store them in one transaction."""
    records_to_embed = {
        plan.file.path: plan.merged.normalized.record
        for plan in plans
        if plan.merged and (plan.old is None or indexing.needs_new_passages(plan.old, plan.merged.normalized.record))
    }
    prepared = dict(
        zip(records_to_embed, indexing.prepare_passages(ctx.engine, list(records_to_embed.values())), strict=True)
    )
    result = FileImportResult()
    embedded: list[tuple[Record, PreparedPassages]] = []
    with open_writer(ctx, prepared.values()) as writer:
        for file in (plan.file for plan in plans):
            if directory.get_signature(file.path) != file.signature:
                continue  # The file changed again, so the next pass imports it.
            # Plan again under the lock, one file at a time: each can affect the next, as by taking a topic key.
            current_plans, rejected = plan_changes(writer.tx, directory, [file])
            result.rejected += rejected
            for plan in current_plans:
                record, file_result = _apply_plan(writer, directory, plan)
                result.merge_result(file_result)
                if record and file.path in prepared:
                    embedded.append((record, prepared[file.path]))
    result.touched_seqs |= writer.tx.changed_seqs
    link_stored_memories(ctx, embedded)
    return result


def _plan_change(tx: Transaction, file: ScannedFile) -> FilePlan:
    row = files.get_by_id(tx, file.memory_id) if file.memory_id else None
    old = records.get_by_ids(tx, [file.memory_id]).get(file.memory_id) if file.memory_id else None
    if row and old and row.seq != old.seq:
        row = None  # The memory was purged, and imported again.
    if file.memory_file is None or (row and (row.path, row.digest) == (file.path, file.digest)):
        return FilePlan(file, old, row, None)
    if old is None:
        if row:
            raise InvalidInput("The memory was erased. Delete the file, or remove its `id` line to make a new memory.")
        return FilePlan(file, None, None, merge_new_file(tx, file.path, file.memory_file))
    if old.kind != "memory" or old.is_sealed:
        raise InvalidInput("The id belongs to a record that has no file. Remove the `id` line.")
    merged = merge_edited_file(tx, file.path, file.memory_file, old, row, is_checked_out=file.is_checked_out)
    return FilePlan(file, old, row, merged)


def _apply_plan(
    writer: RecordWriter, directory: MemoryDirectory, plan: FilePlan
) -> tuple[Record | None, FileImportResult]:
    """Return the stored record, or None if the file changes nothing, and what to report."""
    tx, file, old, row, merged = writer.tx, plan.file, plan.old, plan.row, plan.merged
    if not (merged and file.memory_file):
        if row and (row.path, row.digest) == (file.path, file.digest):
            files.upsert_file(tx, row._replace(signature=file.signature))
        return None, FileImportResult()

    notes = list(merged.notes)
    if file.displaced_seq:
        _hide_displaced_memory(writer, file.displaced_seq)
    topic_holder = find_topic_holder(tx, merged.normalized.record)
    if old is None:
        (record,) = writer.insert_records([merged.normalized])
        _register_project(tx, record, file.memory_file)
    else:
        record = _store_edit(writer, old, merged, file.memory_file)
    snapshot = apply_wikilinks(
        tx, record.seq, file.path, file.memory_file.wikilinks, merged.file_snapshot, removes_links=merged.removes_links
    )
    if topic_holder:
        record, note = resolve_topic_conflict(writer, directory, record, topic_holder)
        notes.append(note)
    is_changed = old and (
        record != old or record.seq in tx.changed_seqs or merged.conflicting_record or not row or row.path != file.path
    )
    try:
        if merged.conflicting_record:
            notes.append(_store_conflict(writer, directory, record, merged.conflicting_record, file.memory_file.body))
        if old and old.deleted_at is not None and record.deleted_at is None:
            directory.remove_retained_copy(record.id)
        if file.replaced_path:
            directory.remove_file(file.replaced_path)
    except OSError as error:
        raise Unavailable(directory.format_os_error(file.path, "imported", error)) from None
    if record.deleted_at is not None:
        notes.append(f"The memory was deleted, so its file is removed. `wellkept restore {record.id}` restores it.")

    new_row = FileRow(
        record.seq,
        record.id,
        has_unresolved_links=int(bool(snapshot.unresolved_links)),
        revision=files.compute_revision(record) if merged.is_current else 0,
        path=file.path,
        signature=file.signature,
        digest=file.digest,
        file_snapshot=snapshot.to_json(),
    )
    files.upsert_file(tx, new_row)
    if old and row and row.path != file.path:
        record_links = links.get_by_seqs(tx, [record.seq])[record.seq]
        tx.changed_seqs.update(link.other_seq for link in record_links if is_explicit_link(link, outgoing=False))
    return record, FileImportResult(
        added_count=int(old is None),
        changed_seqs={record.seq} if is_changed else set(),
        notes=[f"{directory.format_path(file.path)}: {note}" for note in notes],
    )


def _store_edit(writer: RecordWriter, old: Record, merged: MergeResult, memory_file: MemoryFile) -> Record:
    record = merged.normalized.record
    if replace(record, deleted_at=old.deleted_at, delete_reason=old.delete_reason) != old:
        record = writer.edit_record(old, merged.normalized)
    elif record != old:
        writer.overwrite_record(old, merged.normalized)
    if record.content != old.content:
        _delete_resolved_conflicts(writer, record)
    # Adopt the counters of another store that wrote the file, so that each can tell the other's files from stale ones.
    front_matter = memory_file.front_matter
    corroborated_at = to_micros(front_matter.stated) if front_matter.support > old.support else None
    synchronized = replace(
        record,
        version=max(record.version, front_matter.version or 0),
        support=max(record.support, front_matter.support),
        stated_at=merged.stated_at or max(record.stated_at, corroborated_at or record.stated_at),
    )
    return record if synchronized == record else writer.overwrite_record(record, normalize_record(synchronized, record))


def _store_conflict(
    writer: RecordWriter, directory: MemoryDirectory, record: Record, normalized: NormalizedRecord, file_body: str
) -> str:
    """Store the text that lost a conflict as a new memory, and return a note for the user."""
    (conflicting_record,) = writer.insert_records([normalized])
    links.upsert_link(writer.tx, conflicting_record.seq, record.seq, "contradicts", 1.0)
    if contains_secrets(file_body) and Masker().text(file_body) == conflicting_record.content:
        directory.write_retained_copy(conflicting_record.id, f"---\n---\n{file_body}\n".encode())
    return (
        f"The file and the store both changed. Memory {record.id} has the later text, and the new memory "
        f"{conflicting_record.id} has the other. Merge them, or delete one."
    )


def _delete_resolved_conflicts(writer: RecordWriter, record: Record) -> None:
    """Delete the memories that only preserve a text which `record` now has again."""
    record_links = links.get_by_seqs(writer.tx, [record.seq])[record.seq]
    seqs = [link.other_seq for link in record_links if link.relation == "contradicts"]
    for other in records.get_by_seqs(writer.tx, seqs).values():
        is_duplicate = compute_text_digest(other.content) == compute_text_digest(record.content)
        if is_duplicate and other.source == CONFLICT_SOURCE_PREFIX + record.id:
            writer.soft_delete_record(other, f"Memory {record.id} has the same text again.")


def _hide_displaced_memory(writer: RecordWriter, seq: int) -> None:
    files.upsert_file(writer.tx, files.get_by_seqs(writer.tx, [seq])[seq]._replace(path=None, signature=None))
    if (record := records.get_by_seqs(writer.tx, [seq]).get(seq)) and record.deleted_at is None:
        writer.soft_delete_record(record, FILE_MISSING_REASON)


def _describe_unresolved_links(ctx: Context, directory: MemoryDirectory, paths: Collection[str]) -> list[str]:
    with ctx.read_transaction() as tx:
        rows = [row for row in files.list_with_unresolved_links(tx) if row.path in paths]
    notes = []
    for row in rows:
        if targets := [
            wikilink.target[:80]
            for wikilink in FileSnapshot.from_json(row.file_snapshot).unresolved_links
            if not wikilink.is_inline
        ]:
            notes.append(
                f"{directory.format_path(row.path or '')}: These links name no memory yet: {', '.join(targets[:5])}."
            )
    return notes


def _register_project(tx: Transaction, record: Record, memory_file: MemoryFile) -> None:
    """After a rebuild, two repositories of one name must each still find their own memories."""
    name, identity = record.project, memory_file.front_matter.repository
    if name and identity and name == memory_file.front_matter.project:
        known, identity = projects.get_identities(tx), mask_identifier(identity)
        if name not in known and identity not in known.values():
            projects.upsert_project(tx, name, identity)
