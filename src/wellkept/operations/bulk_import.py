"""Imports records in bulk. No record is added twice, and the lines of an export are merged with what is stored."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Annotated, Any

from wellkept.core import indexing
from wellkept.core.capture import capture_all_prompts
from wellkept.core.context import Context
from wellkept.core.digests import compute_purged_channel_digest
from wellkept.core.external_sources import (
    add_origin_links,
    is_already_imported,
    upsert_by_origin,
)
from wellkept.core.links import link_stored_memories
from wellkept.core.lookup import resolve_stored_channel_ids
from wellkept.core.project_resolution import resolve_project_name
from wellkept.core.record_writer import (
    RecordWriter,
    generate_share_token,
    open_writer,
)
from wellkept.core.store_merge import merge_purges, resolve_topic_conflict
from wellkept.domain.constraints import MAX_LINES
from wellkept.domain.export_format import (
    ExportRecord,
    OriginLink,
    PurgedDigests,
    parse_line,
)
from wellkept.domain.projects import Project, normalize_project_name
from wellkept.domain.records import (
    Record,
)
from wellkept.errors import Conflict, InvalidInput
from wellkept.operations import import_merge
from wellkept.operations.import_items import ImportItem, create_item, find_imported_indexes
from wellkept.storage import channels, pending_prompts, records, runs
from wellkept.storage.database import Transaction
from wellkept.storage.import_digests import add_digests, find_digests
from wellkept.text.markdown import format_count
from wellkept.validation import Arguments, describe_field, limit_count

_WRITE_OUTCOMES = ("added", "revised")


@dataclass(frozen=True)
class ImportLines(Arguments):
    lines: Annotated[
        Sequence[Any], describe_field("Objects in the native format.", max_length=MAX_LINES), limit_count(MAX_LINES)
    ]
    _: KW_ONLY
    defer_embed: Annotated[bool, describe_field("Index their words now, and leave their meaning for `reindex`.")] = (
        False
    )


@dataclass(frozen=True)
class Problem:
    line: int  # Counted from 1.
    message: str


@dataclass(frozen=True)
class Ingested:
    added: int
    revised: int  # Records that changed in their origin, or in the exported store.
    known: int  # Stored before, whether or not they were deleted since.
    skipped: int  # Messages of deleted channels.
    pending: int  # Added, but not embedded yet.
    masked: int  # Added with a secret masked.
    problems: Sequence[Problem]
    warnings: Sequence[str] = ()  # About merge conflicts, and memory files that could not be written.


def import_lines(ctx: Context, request: ImportLines) -> Ingested:
    """Report each invalid line, and store the others in one transaction."""
    lines: dict[int, ExportRecord] = {}
    problems: list[Problem] = []
    purged: list[bytes] = []
    link_items: list[OriginLink] = []
    for number, data in enumerate(request.lines, start=1):
        try:
            line = parse_line(data)
        except InvalidInput as error:
            problems.append(Problem(number, str(error)))
        else:
            if isinstance(line, PurgedDigests):
                purged += map(bytes.fromhex, line.purged)
            elif isinstance(line, OriginLink):
                link_items.append(line)
            else:
                lines[number] = line
    items = import_records(ctx, list(lines.values()), defer_embed=request.defer_embed)
    hidden_count = 0
    if purged:
        with open_writer(ctx) as writer:
            hidden_count = len(merge_purges(writer, purged))
    if hidden_count:
        ctx.warnings.append(
            f"Deleted {format_count(hidden_count, 'record')} that the exported store has purged. "
            "`wellkept delete --purge` erases one here too."
        )
    if link_items:
        with ctx.write_transaction() as tx:
            add_origin_links(tx, link_items)
    problems += [Problem(number, text) for number, item in zip(lines, items, strict=True) for text in item.problems]
    counts = Counter(item.outcome for item in items)
    added = [item for item in items if item.outcome in _WRITE_OUTCOMES]
    return Ingested(
        added=counts["added"],
        revised=counts["revised"] + hidden_count,
        known=counts["known"],
        skipped=counts["deleted"],
        pending=sum(item.prepared is not None and item.prepared.is_pending for item in added),
        masked=sum(bool(item.normalized.masked) for item in added),
        problems=tuple(sorted(problems, key=lambda problem: problem.line)),
    )


def import_records(ctx: Context, lines: Sequence[ExportRecord], *, defer_embed: bool) -> list[ImportItem]:
    now = ctx.engine.now()
    with ctx.read_transaction() as tx:
        channel_ids = resolve_stored_channel_ids(tx, {line.channel for line in lines if line.channel})
    items = [
        create_item(_replace_channel_id(line, channel_ids), now - len(lines) + number, ctx.caller.author)
        for number, line in enumerate(lines, start=1)
    ]
    with ctx.read_transaction() as tx:
        has_channel_changes = import_merge.has_channel_changes(tx, items)
    if has_channel_changes:  # First, so that a restored channel accepts its new messages.
        with open_writer(ctx, defer_embed=defer_embed) as writer:
            import_merge.merge_channels(writer, items)
    with ctx.read_transaction() as tx:
        import_merge.apply_channel_deletions(tx, items)
        new_items = _select_new_items(tx, items)
        merged_records = import_merge.preview_merges(tx, items)
    expected_records = [item.record for item in new_items] + merged_records
    prepared = indexing.prepare_passages(ctx.engine, expected_records, defer_embed=defer_embed)
    if expected_records or any(item.all_links for item in items):
        with open_writer(ctx, prepared, defer_embed=defer_embed) as writer:
            # Selected again, as another process may be importing the same file.
            _store_items(ctx, writer, _select_new_items(writer.tx, new_items))
            ctx.warnings.extend(_merge_items(writer, items))
            for item in items:
                item.prepared = writer.find_prepared(item.record) if item.stored else None
        for item, passages in zip(new_items, prepared, strict=False):
            item.prepared = passages
    for item in items:
        if item.has_changed_channel and item.outcome == "known":
            item.outcome = "revised"
    unlinked_items = (item for item in items if item.has_new_text or item.outcome in _WRITE_OUTCOMES)
    exported_seqs = {item.record.seq for item in items if item.line.id and not item.has_new_text}
    link_stored_memories(ctx, [(item.record, item.prepared) for item in unlinked_items if item.prepared], exported_seqs)
    if not defer_embed and any(line.typed for line in lines):
        capture_all_prompts(ctx)
    return items


def _replace_channel_id(line: ExportRecord, channel_ids: Mapping[str, str]) -> ExportRecord:
    channel_id = channel_ids.get(line.channel or "")
    return line if channel_id == line.channel else replace(line, channel=channel_id)


def _merge_items(writer: RecordWriter, items: Sequence[ImportItem]) -> list[str]:
    """Merge the known lines and all links, and return warnings."""
    import_merge.merge_channels(writer, items)
    pairs = import_merge.find_local_copies(writer.tx, items)
    _register_projects(writer.tx, [item for item, _ in pairs])
    warnings = import_merge.merge_items(writer, pairs)
    import_merge.merge_links(writer.tx, items)
    for item in items:
        if item.is_exported and item.stored:
            resolve_topic_conflict(writer, item.stored)
    return warnings


def _select_new_items(tx: Transaction, items: Sequence[ImportItem]) -> list[ImportItem]:
    """Set the outcome of each item that needs no write, and return the others."""
    channel_ids = {item.line.channel for item in items if item.line.channel}
    channel_digests = find_digests(tx, list(map(compute_purged_channel_digest, channel_ids)))
    purged_ids = {id_ for id_ in channel_ids if compute_purged_channel_digest(id_) in channel_digests}
    deleted_ids = {
        id_ for id_, channel in channels.get_by_ids(tx, channel_ids).items() if channel.deleted_at is not None
    }
    imported_indexes = find_imported_indexes(tx, items)
    ids = set(records.get_by_ids(tx, [item.line.id for item in items if item.line.id]))
    batch_digests: set[bytes] = set()
    for index, item in enumerate(items):
        line = item.line
        if line.origin:
            item.outcome = "known" if is_already_imported(tx, line.origin, item.record) else None
        elif index in imported_indexes or line.id in ids or batch_digests.intersection(item.digests):
            item.outcome = "known"
        elif line.channel in purged_ids or (line.channel in deleted_ids and not line.deleted_at):
            item.outcome = "deleted"
        batch_digests.update(item.digests)
        ids.add(item.record.id)
    return [item for item in items if item.outcome is None]


def _store_items(ctx: Context, writer: RecordWriter, items: Sequence[ImportItem]) -> None:
    tx = writer.tx
    _register_projects(tx, items)
    _join_channels(writer, [item for item in items if item.line.channel])
    buffered_items: list[ImportItem] = []

    def insert_buffered() -> None:
        stored = writer.insert_records([item.normalized for item in buffered_items])
        for item, record in zip(buffered_items, stored, strict=True):
            item.stored, item.outcome = record, "added"
        accessed_records = [record for record in stored if record.access_count]
        records.add_access_counts(
            tx, [(r.seq, r.access_count, r.last_accessed or r.stated_at) for r in accessed_records]
        )
        buffered_items.clear()

    for item in items:
        if (share_token := _choose_share_token(ctx, tx, item.record, buffered_items)) != item.record.share_token:
            item.normalized = item.normalized.with_changes(share_token=share_token)
        record = item.record
        # An id or ref says that the line is a record of its own. Other memories follow the rules of saving.
        is_upsert = record.kind == "memory" and item.line.id is None and (record.topic_key or not record.ref)
        if is_upsert or item.line.origin:
            insert_buffered()
            _upsert_item(writer, item)
        else:
            buffered_items.append(item)
    insert_buffered()
    if ctx.engine.settings.auto_memory:
        prompts = (item.stored for item in items if item.line.typed and item.stored)
        pending_prompts.add_seqs(tx, [prompt.seq for prompt in prompts if prompt.role == "user"])
    for channel, seq in {i.line.channel: i.record.seq for i in items if i.line.distilled and i.line.channel}.items():
        runs.set_distilled_seq(tx, channel, seq)
    add_digests(
        tx, [(digest, item.record.seq) for item in items if item.outcome != "refused" for digest in item.digests]
    )


def _upsert_item(writer: RecordWriter, item: ImportItem) -> None:
    line = item.line
    try:
        if line.origin:
            item.stored, item.outcome = upsert_by_origin(writer, line.origin, item.normalized)
            add_digests(writer.tx, [(digest, item.stored.seq) for digest in item.digests])  # For the next line.
            return
        item.stored, action = writer.upsert_memory(
            item.normalized, has_type=bool(line.type), has_importance=line.importance is not None
        )
    except Conflict as error:
        item.outcome = "refused"
        item.problems.append(str(error))
    else:
        item.outcome = "known" if action == "corroborated" else "added"


def _choose_share_token(
    ctx: Context, tx: Transaction, record: Record, buffered_items: Sequence[ImportItem]
) -> str | None:
    """A shared memory keeps its URL, unless another memory has it.

    A remote caller never chooses one: it could take over a URL that another tenant had revoked.
    """
    token = record.share_token
    if record.visibility == "private":
        return None
    is_available = (
        token
        and not records.find_share_owner(tx, token)
        and all(item.record.share_token != token for item in buffered_items)
    )
    return token if is_available and not ctx.caller.is_remote else generate_share_token()


def _join_channels(writer: RecordWriter, items: Sequence[ImportItem]) -> None:
    """Create or update the messages' channels. A message takes its channel's project."""
    items_by_channel: dict[str, list[ImportItem]] = {}
    for item in items:
        items_by_channel.setdefault(item.line.channel or "", []).append(item)
    stored = channels.get_by_ids(writer.tx, items_by_channel)
    for channel_id, channel_items in items_by_channel.items():
        channel = stored.get(channel_id) or channel_items[0].to_channel()
        # An export may be older than a renaming, so `merge_channels` decides that.
        naming_items = (item for item in channel_items if not (item.is_exported and channel.renamed_at))
        names = [channel.name, *(item.line.channel_name for item in naming_items if item.line.channel_name)]
        channel = writer.write_channel(replace(channel, name=names[-1]), [item.record for item in channel_items])
        for item in channel_items:
            if item.record.project != channel.project:
                item.normalized = item.normalized.with_changes(project=channel.project)


def _register_projects(tx: Transaction, items: Sequence[ImportItem]) -> None:
    """Resolve each repository to its local project name. Two repositories of one name stay distinct."""
    names: dict[Project, str | None] = {}
    for item in items:
        name, line = item.record.project, item.line
        if name and line.project_identity and name == normalize_project_name(line.project or name):
            project = Project(name, line.project_identity, line.project_path, line.project_checkout)
            if project not in names:
                names[project] = resolve_project_name(tx, project, register=True)
            item.normalized = item.normalized.with_changes(project=names[project])
