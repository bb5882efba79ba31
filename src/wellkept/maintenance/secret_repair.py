"""Finds and masks secrets that were stored before masking recognized their form."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import batched

from wellkept.core import indexing
from wellkept.core.context import Context
from wellkept.core.digests import compute_message_digest
from wellkept.core.record_writer import NormalizedRecord, RecordWriter, normalize_record, open_writer
from wellkept.domain.records import Channel, Record
from wellkept.file_sync.file_format import FileSnapshot
from wellkept.storage import channels, files, import_digests, records, repair
from wellkept.storage.database import Transaction
from wellkept.text.identifiers import mask_identifier, mask_project_name
from wellkept.text.markdown import derive_title, format_preview
from wellkept.text.normalization import normalize_text
from wellkept.text.secrets import Masker
from wellkept.text.synopsis import build_synopsis

_BATCH_SIZE = 128


@dataclass
class SecretFindings:
    record_ids: dict[int, str] = field(default_factory=dict)  # By seq.
    channel_ids: list[str] = field(default_factory=list)
    other_value_count: int = 0  # In runs, project names and the stored properties of files.

    @property
    def count(self) -> int:
        return len(self.record_ids) + len(self.channel_ids) + self.other_value_count


def find_secrets(ctx: Context) -> SecretFindings:
    findings = SecretFindings()
    last_seq = 0
    while True:
        with ctx.read_transaction() as tx:
            if not (page := records.list_page(tx, last_seq, _BATCH_SIZE)):
                break
            findings.record_ids |= {record.seq: record.id for record in page if _mask_record(tx, record)}
        last_seq = page[-1].seq
    with ctx.read_transaction() as tx:
        findings.channel_ids = [channel.id for channel in list_all_channels(tx) if _has_secret(channel)]
        findings.other_value_count = sum(len(repair.find_value_changes(tx, *column)) for column in _iter_columns())
    return findings


def mask_secrets(ctx: Context) -> int:
    """Return the number of repaired items. The caller must then call `Context.remove_erased_data`."""
    findings = find_secrets(ctx)
    for channel_id in findings.channel_ids:
        rewrite_channel(ctx, channel_id, lambda _tx, channel: channel.project)
    for seqs in batched(findings.record_ids, _BATCH_SIZE):
        with ctx.read_transaction() as tx:
            masked = [new.record for old in records.get_by_seqs(tx, seqs).values() if (new := _mask_record(tx, old))]
        with open_writer(ctx, indexing.prepare_passages(ctx.engine, masked)) as writer:
            for old in records.get_by_seqs(writer.tx, seqs).values():
                if new := _mask_record(writer.tx, old):
                    _store_record(writer, old, new)
    ctx.flush_changes()  # Before the snapshots are masked, since they show which values a file has to lose.
    if findings.other_value_count:
        with ctx.write_transaction() as tx:
            for column in _iter_columns():
                repair.convert_values(tx, *column)
    return findings.count


def rewrite_channel(
    ctx: Context,
    channel_id: str,
    get_project: Callable[[Transaction, Channel], str | None],
    is_moved: Callable[[Record], bool] = lambda _: False,
) -> None:
    """In one transaction, mask a channel and its records, and move it and the records that `is_moved` selects."""
    with ctx.read_transaction() as tx:
        expected = [_normalize_stored(tx, record).record for record in repair.list_channel_records(tx, channel_id)]
    with open_writer(ctx, indexing.prepare_passages(ctx.engine, expected)) as writer:
        tx = writer.tx
        if (channel := channels.get_channel(tx, channel_id)) is None:
            return
        project = get_project(tx, channel)
        channels.erase_channel(tx, channel.id)  # The writer masks the id and project of a new channel only.
        writer.write_channel(replace(channel, project=project))
        for old in repair.list_channel_records(tx, channel_id):
            new = _normalize_stored(tx, old)
            _store_record(writer, old, new.with_changes(project=project) if is_moved(old) else new)


def list_all_channels(tx: Transaction) -> list[Channel]:
    return channels.list_by_activity(tx) + channels.list_by_activity(tx, deleted=True)


def _has_secret(channel: Channel) -> bool:
    name = channel.name if channel.name == channel.id else Masker().text(channel.name)
    project = channel.project and mask_project_name(channel.project)
    return (mask_identifier(channel.id), name, project) != (channel.id, channel.name, channel.project)


def _mask_record(tx: Transaction, record: Record) -> NormalizedRecord | None:
    """Return None if `record` and its versions have no secret."""
    normalized = _normalize_stored(tx, record)
    is_changed = normalized.record.content != record.content
    if is_changed and record.burn_after_read:  # Its text was encrypted, whether or not it has a secret.
        is_changed = bool(normalize_record(replace(record, burn_after_read=False)).masked)
    return normalized if normalized.masked or is_changed else None


def _normalize_stored(tx: Transaction, record: Record) -> NormalizedRecord:
    versions = records.list_versions(tx, record.seq) if record.version > 1 else []
    normalized = normalize_record(record, versions=versions)
    content = normalized.record.content
    if record.kind != "offload" or content == record.content:
        return normalized
    # An excerpt may end inside a secret, where masking cannot recognize it.
    title = derive_title(content) if record.title == derive_title(record.content) else normalized.record.title
    return normalized.with_changes(title=title, synopsis=build_synopsis(content)[1])


def _store_record(writer: RecordWriter, old: Record, new: NormalizedRecord) -> None:
    tx, record = writer.tx, new.record
    if new.versions:
        records.replace_versions(tx, old.seq, new.versions)
    if record == old:
        return
    writer.overwrite_record(old, new)
    if record.kind == "message":
        _update_message_references(writer, old, record)
    elif row := files.get_by_seqs(tx, [old.seq]).get(old.seq):
        # With a masked snapshot, the masking does not count as a change to apply to the user's own file.
        is_users_file = row.file_snapshot and not FileSnapshot.from_json(row.file_snapshot).authored_version
        snapshot = _mask_snapshot(row.file_snapshot or "") if is_users_file else row.file_snapshot
        files.upsert_file(tx, row._replace(pending=1, revision=0, file_snapshot=snapshot))


def _update_message_references(writer: RecordWriter, old: Record, new: Record) -> None:
    # Importing the message again computes its digest from the masked fields.
    digest = compute_message_digest(
        new.channel_id or "", new.content, ref=new.ref, sender=new.sender, timestamp=new.created_at, occurrence=0
    )
    import_digests.add_digests(writer.tx, [(digest, new.seq)])
    if new.content != old.content and (channel := channels.get_channel(writer.tx, new.channel_id)):
        # A name such as "Codex: …" quotes the start of a message, and may end inside a secret.
        prefix, _, title = channel.name.partition(": ")
        excerpt = normalize_text(title.removesuffix("…"))
        if excerpt and _starts_with(old.content, excerpt) and not _starts_with(new.content, excerpt):
            writer.write_channel(replace(channel, name=f"{prefix}: {format_preview(new.content, len(title))}"))


def _starts_with(content: str, excerpt: str) -> bool:
    return normalize_text(content).startswith(excerpt)


def _iter_columns() -> Iterator[tuple[str, str, Callable[[str], str]]]:
    """Yield each text column outside records and channels, with its table and the function that masks it."""
    text_columns: dict[str, Sequence[str]] = {
        "runs": ("task", "result", "reason"),
        "run_steps": ("summary",),
        "run_inputs": ("message",),
    }
    yield from ((table, column, Masker().text) for table, columns in text_columns.items() for column in columns)
    yield from ((table, "channel_id", mask_identifier) for table in ("runs", "distilled"))
    yield from ((table, "name", mask_project_name) for table in ("projects", "project_aliases"))
    yield "projects", "identity", mask_identifier
    yield "files", "said", _mask_snapshot


def _mask_snapshot(text: str) -> str:
    snapshot = FileSnapshot.from_json(text)
    masker = Masker()
    masked = replace(
        snapshot,
        values=masker.json(snapshot.values),
        other_properties=masker.json(snapshot.other_properties),
        unresolved_links=[link._replace(target=masker.text(link.target)) for link in snapshot.unresolved_links],
    ).to_json()
    return masked if masker.found and json.loads(masked) != json.loads(text) else text
