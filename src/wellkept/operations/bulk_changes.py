"""Deletes, restores, tags and moves a selection of records. Repeating an interrupted change completes it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import batched
from typing import Annotated

from wellkept.core.bulk_edit import BATCH_SIZE, edit_in_batches, write_metadata
from wellkept.core.capture import capture_all_prompts
from wellkept.core.context import Context
from wellkept.core.project_resolution import parse_project_name, remove_other_project_tags
from wellkept.core.record_writer import RecordWriter, open_writer
from wellkept.domain.constraints import MAX_TAGS, Name, Tags
from wellkept.domain.projects import PROJECT_TAG
from wellkept.domain.records import CAPTURED_SOURCE, Record
from wellkept.errors import InvalidInput
from wellkept.operations.delete import DeleteReason, OnlyIfDeleted, Purge, restore_records
from wellkept.operations.selection import (
    MAX_EXAMPLES,
    BulkResult,
    MemorySummary,
    Selection,
    iter_records,
    select_seqs,
    summarize_record,
)
from wellkept.storage import channels, records
from wellkept.storage.database import Transaction
from wellkept.text.markdown import format_count
from wellkept.validation import describe_field


@dataclass(frozen=True, kw_only=True)
class DeleteMany(Selection):
    reason: DeleteReason = None
    purge: Purge = False
    only_if_deleted: OnlyIfDeleted = False


@dataclass(frozen=True, kw_only=True)
class TagMany(Selection):
    add: Annotated[Tags, describe_field("Tags to add.")] = ()
    remove: Annotated[Tags, describe_field("Tags to remove.")] = ()


@dataclass(frozen=True, kw_only=True)
class MoveMany(Selection):
    to: Annotated[Name | None, describe_field("Move them to this project.")] = None
    to_global: Annotated[bool, describe_field("Move them to the global tier.")] = False


class _Report:
    """Collects the records that a bulk change affects, and why it skips others."""

    def __init__(self, selection: Selection) -> None:
        self._is_dry_run = selection.dry_run
        self._ids: list[str] = []
        self._examples: list[MemorySummary] = []
        self._skipped_ids: dict[str, list[str]] = {}

    def add_record(self, record: Record) -> None:
        self._ids.append(record.id)
        if len(self._examples) < MAX_EXAMPLES:
            self._examples.append(summarize_record(record))

    def skip_record(self, record: Record, reason: str) -> None:
        self._skipped_ids.setdefault(reason, []).append(record.id)

    def build_result(self, verb: str, past_tense: str, suffix: str = "") -> BulkResult:
        count = format_count(len(self._ids), "memory", "memories")
        sentences = [f"This would {verb} {count}{suffix}." if self._is_dry_run else f"{past_tense} {count}{suffix}."]
        for reason, ids in self._skipped_ids.items():
            listed_ids = ", ".join(record_id[:8] for record_id in ids[:MAX_EXAMPLES])
            sentences.append(f"Skipped {len(ids):,} ({listed_ids}{', …' * (len(ids) > MAX_EXAMPLES)}): {reason}.")
        return BulkResult(len(self._ids), self._ids, self._examples, " ".join(sentences))


def delete_many(ctx: Context, request: DeleteMany) -> BulkResult:
    def is_target(record: Record) -> bool:
        is_deleted = record.deleted_at is not None
        return (is_deleted or not request.only_if_deleted) and (request.purge or not is_deleted)

    if request.source == CAPTURED_SOURCE:  # Otherwise, queued prompts would become memories after the deletion.
        capture_all_prompts(ctx)
    report = _Report(request)
    seqs = select_seqs(ctx, request, deleted=None if request.purge else False)
    for batch in batched(seqs, BATCH_SIZE):
        if request.dry_run:
            targets = list(filter(is_target, iter_records(ctx, batch)))
        else:
            with open_writer(ctx) as writer:
                targets = list(filter(is_target, records.get_by_seqs(writer.tx, batch).values()))
                _delete_records(writer, targets, request)
            ctx.flush_changes()
        for record in targets:
            report.add_record(record)
    if not request.purge:
        return report.build_result("delete", "Deleted")
    if seqs and not request.dry_run:
        ctx.remove_erased_data(thorough=True)
    return report.build_result("erase", "Erased", " permanently")


def restore_many(ctx: Context, request: Selection) -> BulkResult:
    report = _Report(request)
    with ctx.read_transaction() as tx:
        deleted_channel_ids = {channel.id for channel in channels.list_by_activity(tx, deleted=True)}
    seqs = []
    for record in iter_records(ctx, select_seqs(ctx, request, deleted=True)):
        if record.kind == "message" and record.channel_id in deleted_channel_ids:
            report.skip_record(record, "the channel is deleted, and must be restored first")
        else:
            report.add_record(record)
            seqs.append(record.seq)
    for batch in batched(() if request.dry_run else seqs, BATCH_SIZE):
        restore_records(ctx, batch)
        ctx.flush_changes()
    return report.build_result("restore", "Restored")


def tag_many(ctx: Context, request: TagMany) -> BulkResult:
    if not (request.add or request.remove):
        raise InvalidInput("Give tags to `add` or `remove`.")
    check_ordinary_tags(request.add)
    report = _Report(request)

    def change_tags(_: Transaction, record: Record) -> Record:
        tags = tuple(tag for tag in dict.fromkeys((*record.tags, *request.add)) if tag not in request.remove)
        if len(tags) > MAX_TAGS:
            report.skip_record(record, f"a memory has at most {MAX_TAGS} tags")
            return record
        return replace(record, tags=tags)

    _edit_selection(ctx, request, report, change_tags)
    return report.build_result("change the tags of", "Changed the tags of")


def move_many(ctx: Context, request: MoveMany) -> BulkResult:
    if (request.to is not None) == request.to_global:
        raise InvalidInput("Give either `to` with a project, or `to_global`.")
    project, report = request.to and parse_project_name(request.to), _Report(request)

    def change_project(tx: Transaction, record: Record) -> Record:
        if record.project == project:
            return record
        if record.topic_key and records.find_by_topic(tx, project, record.topic_key):
            report.skip_record(record, "another memory has the same topic_key there")
            return record
        return replace(record, project=project, tags=remove_other_project_tags(project, record.tags))

    _edit_selection(ctx, request, report, change_project, relinks=True)
    return report.build_result("move", "Moved", f" to {project}" if project else " to the global tier")


def check_ordinary_tags(tags: Sequence[str]) -> None:
    if any(tag.startswith(PROJECT_TAG) for tag in tags):
        raise InvalidInput(f"A '{PROJECT_TAG}' tag names a project. Use `wellkept move` or `wellkept projects rename`.")


def _delete_records(writer: RecordWriter, targets: Sequence[Record], request: DeleteMany) -> None:
    if request.purge:
        writer.erase_records(targets)
    else:
        for record in targets:
            writer.soft_delete_record(record, request.reason)


def _edit_selection(
    ctx: Context,
    selection: Selection,
    report: _Report,
    change: Callable[[Transaction, Record], Record],
    *,
    relinks: bool = False,
) -> None:
    def plan_change(tx: Transaction, record: Record) -> Record | None:
        if record.kind == "message":
            report.skip_record(record, "a message has no tags, and stays in its channel's project")
        elif record.deleted_at is None and (changed := change(tx, record)) != record:
            report.add_record(changed)
            return changed
        return None

    def apply_change(writer: RecordWriter, record: Record) -> Record | None:
        changed = plan_change(writer.tx, record)
        return changed and write_metadata(writer, record, changed)

    seqs = select_seqs(ctx, selection, deleted=False)
    if not selection.dry_run:
        edit_in_batches(ctx, seqs, apply_change, relinks=relinks)
        return
    for batch in batched(seqs, BATCH_SIZE):
        with ctx.read_transaction() as tx:
            for record in records.get_by_seqs(tx, batch).values():
                plan_change(tx, record)
