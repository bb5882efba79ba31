"""Updates the records that earlier imports stored for some lines: their project, and the text of edited messages."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from itertools import batched
from typing import Annotated, Any

from wellkept.core import indexing
from wellkept.core.context import Context
from wellkept.core.digests import compute_deduplication_keys
from wellkept.core.links import link_stored_memories
from wellkept.core.lookup import resolve_stored_channel_ids
from wellkept.core.project_resolution import remove_other_project_tags
from wellkept.core.record_writer import RecordWriter, normalize_record, open_writer
from wellkept.domain.constraints import MAX_LINES, Name
from wellkept.domain.export_format import ExportRecord, parse_line
from wellkept.domain.projects import normalize_project_name
from wellkept.domain.records import Channel, Record
from wellkept.errors import InvalidInput
from wellkept.operations.import_items import ImportItem, create_item
from wellkept.operations.origin_reconciliation import restore_retired
from wellkept.storage import channels, imported_records, record_queries, records
from wellkept.storage.database import Transaction
from wellkept.storage.import_digests import add_digests, find_digests
from wellkept.text.identifiers import mask_project_name
from wellkept.validation import Arguments, describe_field

_BATCH_SIZE = 256


@dataclass(frozen=True)
class UpdateImported(Arguments):
    lines: Annotated[Sequence[Any], describe_field("Objects in the native format.", max_length=MAX_LINES)]
    _: KW_ONLY
    origins: Annotated[
        Sequence[Name], describe_field("Origins whose retired memories are restored.", max_length=MAX_LINES)
    ] = ()
    project: Annotated[Name | None, describe_field("Move the records of the lines that name this project to it.")] = (
        None
    )
    defer_embed: Annotated[bool, describe_field("Index changed records by their words only.")] = False


@dataclass(frozen=True)
class ImportedUpdated:
    moved: int
    revised: int  # Messages that were edited in their source.
    restored: int
    warnings: Sequence[str] = ()


def update_imported(ctx: Context, request: UpdateImported) -> ImportedUpdated:
    """Invalid and new lines are skipped: `import_lines` reports and adds them."""
    restored_count = restore_retired(ctx, request.origins)
    lines = []
    for data in request.lines:
        with suppress(InvalidInput):
            if isinstance(line := parse_line(data), ExportRecord):
                lines.append(line)
    with ctx.read_transaction() as tx:
        channel_ids = resolve_stored_channel_ids(tx, {line.channel for line in lines if line.channel})
    items = [
        create_item(replace(line, channel=channel_ids.get(line.channel or "", line.channel)), tx.now, ctx.caller.author)
        for line in lines
    ]
    revised_count = _revise_messages(ctx, items, defer_embed=request.defer_embed)
    if not request.project:
        return ImportedUpdated(0, revised_count, restored_count)
    mover = _ProjectMover(ctx, mask_project_name(normalize_project_name(request.project)), request.defer_embed)
    mover.move_items([item for item in items if item.record.project == mover.project])
    return ImportedUpdated(mover.moved_count, revised_count, restored_count, tuple(mover.warnings))


def _find_stored_records(tx: Transaction, items: Sequence[ImportItem]) -> list[Record | None]:
    """Return the record of each item, by its first digest or else its id."""
    seqs_by_digest = find_digests(tx, [item.digests[0] for item in items])
    by_seq = records.get_by_seqs(tx, set(seqs_by_digest.values()))
    by_id = records.get_by_ids(tx, [item.line.id for item in items if item.line.id])
    return [by_seq.get(seqs_by_digest.get(item.digests[0], 0)) or by_id.get(item.record.id) for item in items]


def _revise_messages(ctx: Context, items: Sequence[ImportItem], *, defer_embed: bool) -> int:
    """Replace the text of each message whose line has its `ref`, other content and a later `updated_at`."""
    items = [
        item for item in items if item.line.channel and item.line.ref and item.line.updated_at and not item.line.id
    ]

    def find_edits(tx: Transaction) -> dict[int, tuple[Record, Record]]:
        return {
            old.seq: (old, replace(old, content=item.record.content, updated_at=item.record.updated_at))
            for item, old in zip(items, _find_stored_records(tx, items), strict=True)
            if old and old.deleted_at is None and old.content != item.record.content
            if old.updated_at < item.record.updated_at
        }

    with ctx.read_transaction() as tx:
        edits = find_edits(tx)
    if not edits:
        return 0
    prepared = indexing.prepare_passages(ctx.engine, [new for _, new in edits.values()], defer_embed=defer_embed)
    with open_writer(ctx, prepared, defer_embed=defer_embed) as writer:
        edits = find_edits(writer.tx)
        for old, new in edits.values():
            writer.overwrite_record(old, normalize_record(new, old))
    return len(edits)


class _ProjectMover:
    def __init__(self, ctx: Context, project: str, defer_embed: bool) -> None:
        self._ctx, self.project, self._defer_embed = ctx, project, defer_embed
        self.moved_count = 0
        self.warnings: list[str] = []

    def move_items(self, items: Sequence[ImportItem]) -> None:
        with self._ctx.read_transaction() as tx:
            stored = _find_stored_records(tx, items)
            unmatched_items = [item for item, record in zip(items, stored, strict=True) if record is None]
            new_digests = self._match_in_other_projects(tx, unmatched_items)
            stored_channels = channels.get_by_ids(tx, {r.channel_id or "" for r in stored if r and r.kind == "message"})
        for channel in stored_channels.values():
            if channel.project != self.project:
                self._move_channel(channel)
        seqs = [r.seq for r in stored if r and r.kind != "message" and r.project != self.project]
        self._move_records([*seqs, *(seq for _, seq in new_digests)])
        if new_digests:
            with self._ctx.write_transaction() as tx:
                add_digests(tx, new_digests)

    def _match_in_other_projects(self, tx: Transaction, items: Sequence[ImportItem]) -> list[tuple[bytes, int]]:
        """Find memories without an id or origin, whose digest covers their project. Return their new digests.

        Equal text alone matches only in the global tier: another project may have it from another file.
        """
        items = [item for item in items if not (item.line.channel or item.line.id or item.line.origin)]
        projects = record_queries.list_projects(tx) if items else []
        new_digests = []
        for item in items:
            candidates = projects if item.line.ref or item.line.timestamp else []
            for project in (None, *(name for name in candidates if _has_equal_record(tx, item.record, name))):
                old_digest = create_item(replace(item.line, project=project), tx.now, None).digests[0]
                if seq := find_digests(tx, [old_digest]).get(old_digest):
                    record = records.get_by_seqs(tx, [seq]).get(seq)
                    if record is None or record.project == project or candidates:
                        new_digests.append((item.digests[0], seq))
                        break
        return new_digests

    def _move_channel(self, channel: Channel) -> None:
        """The channel's row moves last, so that repeating an interrupted import completes the move."""
        with self._ctx.read_transaction() as tx:
            seqs = imported_records.list_channel_record_seqs(tx, channel.id, channel.project)
        self._move_records(seqs)
        with open_writer(self._ctx, defer_embed=self._defer_embed) as writer:
            new_seqs = set(imported_records.list_channel_record_seqs(writer.tx, channel.id, channel.project)) - set(
                seqs
            )
            self._write_moves(writer, list(new_seqs))
            writer.move_channel(channel.id, self.project)

    def _move_records(self, seqs: Sequence[int]) -> None:
        for batch in batched(dict.fromkeys(seqs), _BATCH_SIZE):
            with self._ctx.read_transaction() as tx:
                snapshot = [
                    record for record in records.get_by_seqs(tx, batch).values() if record.project != self.project
                ]
            prepared = indexing.prepare_passages(self._ctx.engine, snapshot, defer_embed=self._defer_embed)
            with open_writer(self._ctx, prepared, defer_embed=self._defer_embed) as writer:
                moved = self._write_moves(writer, batch)
            link_stored_memories(self._ctx, [(r, passages) for r in moved if (passages := writer.find_prepared(r))])

    def _write_moves(self, writer: RecordWriter, seqs: Sequence[int]) -> list[Record]:
        moved = []
        for old in records.get_by_seqs(writer.tx, seqs).values():
            if old.project == self.project:
                continue
            if (
                old.topic_key
                and old.deleted_at is None
                and records.find_by_topic(writer.tx, self.project, old.topic_key)
            ):
                self.warnings.append(f"Memory {old.id} was not moved: the project has its topic_key {old.topic_key!r}.")
                continue
            new = replace(old, project=self.project, tags=remove_other_project_tags(self.project, old.tags))
            write = writer.revise_record if old.kind == "memory" else writer.overwrite_record
            moved.append(write(old, normalize_record(new, old)))
        self.moved_count += len(moved)
        return moved


def _has_equal_record(tx: Transaction, record: Record, project: str) -> bool:
    content_key = compute_deduplication_keys(replace(record, project=project)).content_key
    return content_key is not None and bool(records.list_labels_by_content_key(tx, content_key))
