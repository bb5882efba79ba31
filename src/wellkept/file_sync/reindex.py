"""The reindex operation, and the read-only check for differences between the store and its files."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Annotated

from wellkept.core import indexing
from wellkept.core.capture import capture_all_prompts
from wellkept.core.context import Context
from wellkept.core.maintenance_tasks import (
    EMBEDDING_BATCH_SIZE,
    embed_pending_records,
    erase_expired_records,
    reindex_records,
)
from wellkept.errors import Forbidden
from wellkept.file_sync.directory import MemoryDirectory
from wellkept.file_sync.reports import MissingFile, ReindexCounters
from wellkept.storage import files, records
from wellkept.storage.maintenance import find_orphaned_passages, list_unembedded_seqs
from wellkept.text.markdown import format_count
from wellkept.validation import Arguments, describe_field

_MAX_MESSAGES = 100


@dataclass(frozen=True)
class Reindex(Arguments):
    _: KW_ONLY
    force: Annotated[bool, describe_field("Read every file, and rebuild the search index.")] = False
    prune: Annotated[
        bool, describe_field("Hide the memories whose files are missing, even if there are more than 10.")
    ] = False
    all_namespaces: Annotated[bool, describe_field("Reindex every namespace. Not allowed with an API key.")] = False


@dataclass(frozen=True, kw_only=True)
class Reindexed:
    checked: int  # Files.
    reindexed: int  # Records that were changed by their files, or embedded.
    added: int
    skipped: int  # Files that had not changed.
    written: int
    hidden: Sequence[MissingFile]
    errors: Sequence[str]
    notes: Sequence[str] = ()

    def markdown(self) -> str:
        headline = (
            f"Checked {format_count(self.checked, 'file')}: {self.added:,} added, {self.skipped:,} unchanged. "
            f"Reindexed {format_count(self.reindexed, 'record')}, and wrote {format_count(self.written, 'file')}."
        )
        sections = {
            "Hidden, because their files are missing (`wellkept restore ID` undoes this):": [
                f"{missing.id} ({missing.title}): {missing.path}" for missing in self.hidden
            ],
            "Notes:": self.notes,
            "Errors:": self.errors,
        }
        lines = [headline]
        for heading, items in sections.items():
            if items:
                lines += [heading, *(f"- {item}" for item in items)]
        return "\n".join(lines)


def reindex_store(ctx: Context, request: Reindex) -> Reindexed:
    from wellkept.file_sync.namespaces import discover_namespaces, lock_namespace_files
    from wellkept.file_sync.synchronizer import synchronize_namespace

    if request.all_namespaces and (ctx.caller.is_remote or ctx.caller.key_id or ctx.caller.user):
        raise Forbidden("An API key or end user reaches its own namespace only. Omit all_namespaces.")
    counters = ReindexCounters()
    for namespace in discover_namespaces(ctx.engine) if request.all_namespaces else [ctx.caller.namespace]:
        namespace_ctx = replace(ctx, caller=replace(ctx.caller, namespace=namespace))
        capture_all_prompts(namespace_ctx)
        with lock_namespace_files(namespace_ctx):
            erase_expired_records(namespace_ctx)
            changed_count = synchronize_namespace(
                namespace_ctx, counters, requested=True, force=request.force, prune=request.prune
            )
            embedded_count = _embed_records(namespace_ctx, counters, force=request.force)
        counters.errors += namespace_ctx.warnings
        counters.reindexed += max(changed_count, embedded_count) if request.force else changed_count + embedded_count
    return Reindexed(
        checked=counters.checked,
        reindexed=counters.reindexed,
        added=counters.added,
        skipped=counters.skipped,
        written=counters.written,
        hidden=tuple(counters.hidden),
        errors=_truncate_messages(counters.errors),
        notes=_truncate_messages(counters.notes),
    )


def _embed_records(ctx: Context, counters: ReindexCounters, *, force: bool) -> int:
    """Embed the pending records or, with `force`, all records, and return their count."""
    count = after = 0
    if force:
        with ctx.write_transaction() as tx:
            tx.repair_passages()
            tx.remove_passages(find_orphaned_passages(tx))
    # Without the model, rebuilding the index would discard its vectors.
    while force and ctx.engine.encoder_loader.get_encoder():
        with ctx.read_transaction() as tx:
            page = records.list_page(tx, after, EMBEDDING_BATCH_SIZE)
        if not page:
            break
        seqs = [record.seq for record in page if indexing.is_indexed(record)]
        reindex_records(ctx, seqs)
        count, after = count + len(seqs), page[-1].seq
    while batch_count := embed_pending_records(ctx):
        count += batch_count
    with ctx.read_transaction() as tx:
        unembedded_seqs = list_unembedded_seqs(tx, ctx.engine.embedding_model_id, 1, include_pending=True)
    if (unembedded_seqs or force) and ctx.engine.encoder_loader.get_encoder() is None:
        counters.errors.append(
            f"Nothing was embedded: {ctx.engine.encoder_loader.error_message}. Run `wellkept reindex` again later."
        )
    return count


def _truncate_messages(messages: list[str]) -> tuple[str, ...]:
    messages = list(dict.fromkeys(messages))
    omitted_count = len(messages) - _MAX_MESSAGES
    return (*messages[:_MAX_MESSAGES], *([f"There are {omitted_count:,} more."] if omitted_count > 0 else []))


def find_file_discrepancies(ctx: Context) -> list[str]:
    """Return a message, with its remedy, for each difference between the store and its files."""
    if (directory := MemoryDirectory.from_context(ctx)) is None:
        return []
    from wellkept.file_sync.file_importer import plan_changes
    from wellkept.file_sync.file_matcher import match_files
    from wellkept.file_sync.synchronizer import scan_for_changes

    messages: list[str] = []
    is_changed, missing_paths = scan_for_changes(ctx, directory, messages)
    with ctx.read_transaction() as tx:
        file_matches = match_files(tx, directory, [path for path in is_changed if is_changed[path]])
        plans, rejected = plan_changes(tx, directory, file_matches.matched)
        missing_paths = [
            path
            for path in missing_paths
            if (row := files.get_by_path(tx, path)) and row.id not in file_matches.claimed_ids
        ]
        outdated_count = len(files.list_outdated_seqs(tx))
    messages += [file.message for file in (*file_matches.rejected, *rejected)]
    remedies = {plan.file.path: "The file is new or edited. Run `wellkept reindex`." for plan in plans if plan.merged}
    if missing_paths and directory.was_emptied(missing_paths[0]):
        remedies[""] = "The directory is missing or empty. Run `wellkept reindex` to write it again."
    else:
        remedies |= dict.fromkeys(
            missing_paths, "The file is missing. Restore it, or run `wellkept reindex` to hide it."
        )
    if outdated_count:
        remedies.setdefault("", f"{format_count(outdated_count, 'file')} must be written. Run `wellkept reindex`.")
    return messages + [f"{directory.format_path(path)}: {remedy}" for path, remedy in remedies.items()]
