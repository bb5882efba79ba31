"""The only write path for records, versions and channels.

`normalize_record` masks secrets and enforces a record's invariants, and `RecordWriter` accepts only its result. The
writer keeps rows, passages and the public archive consistent. It has no model, so nothing is embedded under the lock.
"""

import secrets
import uuid
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from threading import Event
from typing import Any, Literal

from wellkept.core import indexing
from wellkept.core.change_tracking import LinkTracker, record_change_times
from wellkept.core.context import Caller, Context
from wellkept.core.deduplication import (
    check_revisable,
    find_extended_memory,
    find_repeated_record,
    is_topic_repeat,
    merge_metadata,
)
from wellkept.core.digests import (
    compute_deduplication_keys,
    compute_purged_channel_digest,
    compute_purged_name_digest,
    compute_tombstone,
)
from wellkept.core.encryption import encrypt_with_key, generate_key
from wellkept.core.indexing import PreparedPassages
from wellkept.core.links import make_current
from wellkept.core.quotations import find_captured_memories, find_quoting_runs, is_named_after
from wellkept.domain.projects import PROJECT_TAG
from wellkept.domain.records import (
    CAPTURED_SOURCE,
    COMPLETABLE_TYPES,
    PUBLIC_NAMESPACE,
    Channel,
    Record,
    Version,
    to_version,
)
from wellkept.errors import Unavailable
from wellkept.storage import channels, import_digests, links, records, runs
from wellkept.storage.database import Transaction
from wellkept.storage.maintenance import lacks_vectors
from wellkept.storage.search import Passage
from wellkept.text.identifiers import mask_identifier, mask_project_name
from wellkept.text.secrets import Masker

RESERVED_EXTRA = frozenset(
    {
        "federation",
        "learning",
        "outcome_stats",
        "owner_principal",
        "principals",
        "priority",
        "trust_tier",
        "visibility",
        "write_policy",
    }
)

# Fields that hold free text. `content` does too, unless it is ciphertext.
_TEXT_FIELDS = ("title", "synopsis", "source", "author", "sender", "role", "delete_reason")
# Fields by which records are looked up, so that distinct values must stay distinct.
_IDENTIFIER_FIELDS = ("topic_key", "channel_id", "ref")
Action = Literal["created", "corroborated", "revised"]


@dataclass(frozen=True)
class NormalizedRecord:
    """A record that may be stored. Create one only with `normalize_record`."""

    record: Record
    masked: tuple[str, ...]  # The kinds of secret that were found.
    stripped: tuple[str, ...]  # The keys removed from `extra`.
    versions: tuple[Version, ...]  # Earlier versions to insert with it.

    @property
    def notes(self) -> list[str]:
        return describe_normalization(self.masked, self.stripped)

    def with_changes(self, **changes: Any) -> NormalizedRecord:
        """Return a copy with these record fields replaced and normalized."""
        changed = normalize_record(replace(self.record, **changes), self.record)
        masked = tuple(dict.fromkeys(self.masked + changed.masked))
        return NormalizedRecord(changed.record, masked, self.stripped + changed.stripped, self.versions)


def normalize_record(
    record: Record, *baselines: Record, versions: Sequence[Version] = (), stored_channel_id: str | None = None
) -> NormalizedRecord:
    """Mask every text field, strip reserved `extra` keys, and clear `done` unless the type can be completed.

    `baselines` are stored or normalized records. A field that equals theirs is kept as it is, so that an unrelated
    change neither rescans nor alters stored text. `stored_channel_id`, from `resolve_stored_channel_ids`, replaces
    `channel_id`. The text of a new burn-after-read memory is encrypted in place of being masked.
    """
    if record.burn_after_read and not record.has_ciphertext and not baselines:
        record, versions = _encrypt_burn_text(record, versions)
    masker = Masker()

    def is_new(field_name: str) -> bool:
        value = getattr(record, field_name)
        return bool(value) and all(value != getattr(baseline, field_name) for baseline in baselines)

    text_fields = _TEXT_FIELDS if record.has_ciphertext else ("content", *_TEXT_FIELDS)
    changes: dict[str, Any] = {name: masker.text(getattr(record, name)) for name in text_fields if is_new(name)}
    changes |= {name: mask_identifier(getattr(record, name), masker) for name in _IDENTIFIER_FIELDS if is_new(name)}
    if stored_channel_id:
        changes["channel_id"] = stored_channel_id
    if record.project and is_new("project"):
        changes["project"] = mask_project_name(record.project, masker)
    if is_new("tags"):
        changes["tags"] = _mask_tags(record.tags, masker, {tag for baseline in baselines for tag in baseline.tags})
    stripped: tuple[str, ...] = ()
    if is_new("extra"):
        stripped = tuple(key for key in record.extra if key.strip().lower() in RESERVED_EXTRA)
        changes["extra"] = masker.json({key: value for key, value in record.extra.items() if key not in stripped})
    changes["done"] = record.done and record.type in COMPLETABLE_TYPES
    masked_versions = tuple(_mask_version(version, masker, is_ciphertext=record.has_ciphertext) for version in versions)
    return NormalizedRecord(Record.from_fields(vars(record) | changes), masker.found, stripped, masked_versions)


def describe_normalization(masked: Sequence[str], stripped: Sequence[str]) -> list[str]:
    """Return sentences that tell the caller what was masked and stripped."""
    sections = {"Masked before storing": masked, "Reserved keys were left out of extra": stripped}
    return [f"{heading}: {', '.join(items)}." for heading, items in sections.items() if items]


def _encrypt_burn_text(record: Record, versions: Sequence[Version]) -> tuple[Record, list[Version]]:
    key = generate_key()
    return (
        replace(record, title=None, content=encrypt_with_key(record.title, record.content, key), burn_key=key),
        [replace(old, title=None, content=encrypt_with_key(old.title, old.content, key)) for old in versions],
    )


def _mask_tags(tags: Sequence[str], masker: Masker, stored_tags: Container[str] = ()) -> tuple[str, ...]:
    def mask_tag(tag: str) -> str:
        if tag in stored_tags:
            return tag
        if tag.startswith(PROJECT_TAG):  # It must go on naming the record's project.
            return PROJECT_TAG + mask_project_name(tag.removeprefix(PROJECT_TAG), masker)
        return masker.text(tag, is_identifier=True)

    return tuple(dict.fromkeys(mask_tag(tag).lower() for tag in tags))


def _mask_version(version: Version, masker: Masker, *, is_ciphertext: bool) -> Version:
    return replace(
        version,
        title=masker.optional(version.title),
        tags=_mask_tags(version.tags, masker),
        author=masker.optional(version.author),
        content=version.content if is_ciphertext else masker.text(version.content),
    )


class RecordWriter:
    """The writes of one transaction. Get one from `open_writer`."""

    def __init__(self, tx: Transaction, prepared: Iterable[PreparedPassages]) -> None:
        self.tx = tx
        self.link_tracker = LinkTracker(tx)
        self.unembedded_seqs: dict[str, list[int]] = {}  # By namespace: records whose text had not been prepared.
        self._prepared = {passages.source: passages for passages in prepared}

    def insert_records(self, new_records: Sequence[NormalizedRecord]) -> list[Record]:
        """Store new records with their earlier versions, and return them with their seqs."""
        stored = self._insert_rows(self.tx, [new.record for new in new_records])
        for record, new in zip(stored, new_records, strict=True):
            if new.versions:
                records.add_versions(self.tx, record.seq, new.versions)
            self._add_to_archive(record)
        return stored

    def overwrite_record(self, old: Record, new: NormalizedRecord) -> Record:
        """Store a change that is not a new version."""
        if old.kind == "memory":
            self.link_tracker.watch_links(old.seq)
        return self._update_row(old, record_change_times(old, new.record, self.tx.now))

    def store_merged_record(self, old: Record, merged: NormalizedRecord) -> Record:
        """Replace a record and its versions by the result of a merge, which has its own change times."""
        if merged.record.version != old.version:
            records.replace_versions(self.tx, old.seq, merged.versions)
        self._remove_outdated_links(old, merged.record)
        return self._update_row(old, merged.record)

    def revise_record(self, old: Record, new: NormalizedRecord) -> Record:
        """Store `new` as the next version of `old`, which is kept."""
        records.add_versions(self.tx, old.seq, [to_version(old)])
        self._remove_outdated_links(old, new.record)
        return self.overwrite_record(old, new.with_changes(version=old.version + 1))

    def edit_record(self, old: Record, new: NormalizedRecord) -> Record:
        """As `revise_record`, for a change made now. `stated_at` advances only if the content changed."""
        stated_at = old.stated_at if new.record.content == old.content else max(self.tx.now, old.stated_at)
        return self.revise_record(old, new.with_changes(updated_at=self.tx.now, stated_at=stated_at))

    def upsert_memory(self, new: NormalizedRecord, *, has_type: bool, has_importance: bool) -> tuple[Record, Action]:
        """Create a memory, or corroborate or revise the one that it repeats, extends or shares a topic key with.

        Unless the caller specified them (`has_type`, `has_importance`), an existing memory keeps those fields.
        """
        record = new.record
        old = records.find_by_topic(self.tx, record.project, record.topic_key) if record.topic_key else None
        if old:
            check_revisable(old, record)
            record = record if has_type else replace(record, type=old.type)
            is_repeat = is_topic_repeat(old, record)
        else:
            old = find_repeated_record(self.tx, record)
            is_repeat = old is not None
            if old is None and record.topic_key is None:
                old = find_extended_memory(self.tx, record)
        if old is None:
            return self.insert_records([new])[0], "created"
        merged = merge_metadata(old, record, has_importance=has_importance)
        if is_repeat:
            return self._restate_memory(old, self._corroborate_memory(old, merged, record)), "corroborated"
        revised = replace(
            merged,
            content=record.content,
            type=record.type,
            done=record.done,
            author=record.author,
            updated_at=record.updated_at,
            expires_at=record.expires_at,
            title=record.title or old.title,
            source=record.source or old.source,
            channel_id=record.channel_id or old.channel_id,
            ref=record.ref or old.ref,
        )
        return self._restate_memory(old, self.revise_record(old, normalize_record(revised, old, record))), "revised"

    def soft_delete_record(self, record: Record, reason: str | None) -> Record:
        deleted = replace(record, deleted_at=self.tx.now, delete_reason=reason)
        return self.overwrite_record(record, normalize_record(deleted, record))

    def erase_records(self, records_to_erase: Sequence[Record]) -> None:
        """Remove records permanently. Call `Context.remove_erased_data` after the commit."""
        messages = [record for record in records_to_erase if record.kind == "message"]
        for message in messages:
            self._erase_quotations(message)
        captured_memories = find_captured_memories(self.tx, [message.seq for message in messages])
        records_to_erase = list({record.seq: record for record in (*records_to_erase, *captured_memories)}.values())
        runs.erase_reading_runs(self.tx, [record.id for record in records_to_erase])
        self.erase_rows(records_to_erase)
        # Exports omit seq 0, so that they do not grow with each burn-after-read memory.
        tombstones = [
            (compute_tombstone(record.id), 0 if record.burn_after_read else record.seq)
            for record in records_to_erase
            if record.expires_at is None or record.expires_at > self.tx.now
        ]
        import_digests.add_digests(self.tx, tombstones)

    def erase_rows(self, records_to_erase: Sequence[Record]) -> None:
        """As `erase_records`, for a namespace that is erased whole: this leaves quotations, and adds no tombstones."""
        for record in records_to_erase:
            _remove_from_archive(self.tx, record)
        records.erase_records(self.tx, [record.seq for record in records_to_erase])

    def write_channel(self, channel: Channel, messages: Sequence[Record] = ()) -> Channel:
        """Create or update a channel, advance its last activity to the latest of `messages`, and return it."""
        old = channels.get_channel(self.tx, channel.id)
        if old is None:  # A stored channel keeps its id, and only `move_channel` changes its project.
            project = channel.project and mask_project_name(channel.project)
            channel_id = mask_identifier(channel.id)
            name = channel_id if channel.name == channel.id else channel.name
            channel = replace(channel, id=channel_id, name=name, project=project)
        if old is None or channel.name != old.name:
            channel = self._normalize_name(channel, old)
        if old and old.deleted_at is not None and channel.deleted_at is None and channel.restored_at == old.restored_at:
            channel = replace(channel, restored_at=max(self.tx.now, old.deleted_at + 1))
        last_activity = max([channel.last_activity, *(message.created_at for message in messages)])
        channel = replace(channel, last_activity=last_activity)
        channels.upsert_channel(self.tx, channel)
        return channel

    def move_channel(self, channel_id: str, project: str | None) -> None:
        """`project` is already masked. The caller also moves the channel's messages."""
        channels.set_project(self.tx, channel_id, project)

    def append_messages(self, channel: Channel, messages: Sequence[NormalizedRecord]) -> list[Record]:
        """Store `channel` and add messages to it, in its project."""
        channel = self.write_channel(channel, [message.record for message in messages])
        # The stored id is not masked again: format 1 may have stored it unmasked.
        return self.insert_records(
            [
                replace(new, record=replace(new.record, channel_id=channel.id, project=channel.project))
                for new in messages
            ]
        )

    def soft_delete_channel(self, channel: Channel) -> int:
        """Hide a channel and its messages, and return the message count."""
        states = channels.get_message_states(self.tx, channel.id)
        # Later than any message's own deletion, so that restoring the channel can tell them apart.
        earlier_times = [channel.restored_at, *(timestamp for _, timestamp in states)]
        deleted_at = max([self.tx.now, *(timestamp + 1 for timestamp in earlier_times if timestamp is not None)])
        channels.hide_messages(self.tx, channel.id, deleted_at)
        self.write_channel(replace(channel, deleted_at=deleted_at))
        return len(states)

    def erase_channel(self, channel: Channel) -> int:
        """Remove a channel permanently, with its messages, captured memories and runs, and return the message count."""
        seqs = [seq for seq, _ in channels.get_message_states(self.tx, channel.id)]
        self.erase_records(find_captured_memories(self.tx, seqs))
        ids = records.erase_records(self.tx, seqs)
        import_digests.add_digests(self.tx, [(compute_tombstone(record_id), seq) for seq, record_id in ids.items()])
        channels.erase_channel(self.tx, channel.id)
        runs.erase_channel_runs(self.tx, channel.id)
        runs.erase_reading_runs(self.tx, list(ids.values()))
        import_digests.add_digests(self.tx, [(compute_purged_channel_digest(channel.id), self.tx.allocate_seqs())])
        return len(seqs)

    def find_prepared(self, record: Record) -> PreparedPassages | None:
        """Return the prepared passages that match the text of `record`, if the writer has them."""
        if not indexing.is_indexed(record):
            return indexing.prepare_without_vectors(record)
        return self._prepared.get(indexing.get_passage_source(record))

    def replace_passages(self, record: Record) -> None:
        self.tx.remove_passages([record.seq])
        self.tx.add_passages(self._build_passages(self.tx, record))

    def _update_row(self, old: Record, record: Record) -> Record:
        records.update_record(self.tx, old, record, compute_deduplication_keys(record))
        if indexing.needs_new_passages(old, record):
            self.replace_passages(record)
        _remove_from_archive(self.tx, old)
        self._add_to_archive(record)
        return record

    def _remove_outdated_links(self, old: Record, new: Record) -> None:
        if new.content != old.content or new.project != old.project:
            links.remove_automatic(self.tx, old.seq)

    def _normalize_name(self, channel: Channel, old: Channel | None) -> Channel:
        """Mask a new name, and reject one that was purged: the next import of the conversation supplies it again."""
        name = channel.name if channel.name == channel.id else Masker().text(channel.name)
        if import_digests.find_digests(self.tx, [compute_purged_name_digest(channel.id, name)]):
            name = old.name if old else channel.id
        if old and name != old.name and channel.renamed_at == old.renamed_at:
            return replace(channel, name=name, renamed_at=max(self.tx.now, (old.renamed_at or 0) + 1))
        return replace(channel, name=name)

    def _erase_quotations(self, message: Record) -> None:
        runs.erase_runs(self.tx, find_quoting_runs(self.tx, message))
        channel = channels.get_channel(self.tx, message.channel_id)
        if channel and channel.name != channel.id and is_named_after(channel.name, message):
            self.write_channel(replace(channel, name=channel.id))
            import_digests.add_digests(self.tx, [(compute_purged_name_digest(channel.id, channel.name), message.seq)])

    def _restate_memory(self, old: Record, record: Record) -> Record:
        if record.stated_at > old.stated_at:
            make_current(self.tx, record, old.stated_at)
        return record

    def _corroborate_memory(self, old: Record, merged: Record, repeat: Record) -> Record:
        # Stating a task again reopens it, unless the statement predates its last update, as an imported one may.
        done = old.done and (repeat.done or repeat.updated_at < old.updated_at)
        # Once it is saved on purpose, a captured memory no longer depends on its message.
        source = repeat.source if old.source == CAPTURED_SOURCE else merged.source
        corroborated = replace(merged, support=old.support + 1, done=done, source=source)
        record = self.overwrite_record(old, normalize_record(corroborated, old, repeat))
        prepared = self.find_prepared(repeat)
        if prepared and not prepared.is_pending and lacks_vectors(self.tx, record.seq, prepared.embedding_model_id):
            self.replace_passages(record)
        return record

    def _insert_rows(self, tx: Transaction, new_records: Sequence[Record]) -> list[Record]:
        if not new_records:
            return []
        stored = [
            replace(record, seq=seq) for seq, record in enumerate(new_records, tx.allocate_seqs(len(new_records)))
        ]
        records.insert_records(tx, [(record, compute_deduplication_keys(record)) for record in stored])
        tx.add_passages([passage for record in stored for passage in self._build_passages(tx, record)])
        return stored

    def _add_to_archive(self, record: Record) -> None:
        if _get_archive_id(self.tx, record):
            self._insert_rows(self.tx.for_namespace(PUBLIC_NAMESPACE), [to_public_record(record)])

    def _build_passages(self, tx: Transaction, record: Record) -> list[Passage]:
        if (prepared := self.find_prepared(record)) is None:
            self.unembedded_seqs.setdefault(tx.namespace, []).append(record.seq)
            prepared = indexing.prepare_without_vectors(record)
        return indexing.build_passages(record, prepared)


@contextmanager
def open_writer(
    ctx: Context, prepared: Iterable[PreparedPassages] = (), *, defer_embed: bool = False
) -> Iterator[RecordWriter]:
    """Open a write transaction. `prepared` has the passages of the records that the caller expects to write.

    A record whose text turns out to differ is committed with pending passages. Unless `defer_embed` is set, it is
    embedded after the lock is released and before the block is left.
    """
    with ctx.write_transaction() as tx:
        writer = RecordWriter(tx, prepared)
        yield writer
        writer.link_tracker.record_changes()
    if writer.unembedded_seqs and not defer_embed and ctx.engine.encoder_loader.get_encoder():
        with suppress(Unavailable):  # The write is committed, and maintenance embeds what stays pending.
            for namespace, seqs in writer.unembedded_seqs.items():
                rebuild_passages(replace(ctx, caller=Caller(namespace=namespace)), seqs)


def rebuild_passages(
    ctx: Context, seqs: Sequence[int], stop: Event | None = None
) -> list[tuple[Record, PreparedPassages]]:
    """Embed these records again. One whose text changes meanwhile keeps the passages of that change."""
    with ctx.read_transaction() as tx:
        snapshot = list(records.get_by_seqs(tx, seqs).values())
    rebuilt = []
    with open_writer(ctx, indexing.prepare_passages(ctx.engine, snapshot, stop=stop)) as writer:
        for record in records.get_by_seqs(writer.tx, seqs).values():
            if prepared := writer.find_prepared(record):
                writer.replace_passages(record)
                rebuilt.append((record, prepared))
    return rebuilt


def _get_archive_id(tx: Transaction, record: Record) -> str | None:
    is_archived = record.visibility == "public" and indexing.is_indexed(record) and tx.namespace != PUBLIC_NAMESPACE
    return str(uuid.UUID(record.share_token)) if is_archived else None


def _remove_from_archive(tx: Transaction, record: Record) -> None:
    if archive_id := _get_archive_id(tx, record):
        archive = tx.for_namespace(PUBLIC_NAMESPACE)
        records.erase_records(archive, [copy.seq for copy in records.get_by_ids(archive, [archive_id]).values()])


def to_public_record(record: Record) -> Record:
    """Return the fields of a shared memory that its URL exposes. Any field not named here stays private."""
    content_fields = ("type", "title", "content", "created_at", "updated_at", "stated_at", "expires_at")
    sharing_fields = ("visibility", "share_token", "seal", "burn_after_read")
    return Record(
        id=str(uuid.UUID(record.share_token)),
        importance=0.5,
        tags=tuple(tag for tag in record.tags if not tag.startswith(PROJECT_TAG)),
        **{name: getattr(record, name) for name in (*content_fields, *sharing_fields)},
    )


def generate_share_token() -> str:
    return secrets.token_hex(16)
