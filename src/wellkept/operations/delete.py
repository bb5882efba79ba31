"""Soft deletion, restoration and permanent erasure of records and channels."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from itertools import batched
from typing import Annotated

from wellkept.core import indexing
from wellkept.core.context import Context
from wellkept.core.lookup import find_record, get_channel_by_exact_name
from wellkept.core.record_writer import normalize_record, open_writer
from wellkept.core.retrieval import find_matches, prepare_query
from wellkept.domain.constraints import MemoryId, Name, Text
from wellkept.domain.records import Record
from wellkept.domain.results import MessageResult
from wellkept.errors import Conflict
from wellkept.storage import channels, records
from wellkept.storage.search import Filter, Flag
from wellkept.text.markdown import format_count, format_preview
from wellkept.text.query import Query
from wellkept.text.tokenization import extract_content_terms
from wellkept.validation import Arguments, describe_field, limit_size

_RESTORE_BATCH_SIZE = 256

DeleteReason = Annotated[
    Annotated[Text, limit_size(4_000, "Shorten it")] | None, describe_field("Why it should be forgotten.")
]
Purge = Annotated[bool, describe_field("Erase it permanently, with its versions.")]
OnlyIfDeleted = Annotated[bool, describe_field("Refuse to purge it unless it is already deleted.")]
ExactChannel = Annotated[Name, describe_field("The channel's id, or its whole name.")]

_MAX_REPEATING_MESSAGES = 10
_MIN_TERM_OVERLAP = 0.6  # The fraction of a memory's terms that a repeating message contains.


@dataclass(frozen=True)
class Delete(Arguments):
    memory_id: MemoryId
    _: KW_ONLY
    reason: DeleteReason = None
    purge: Purge = False
    only_if_deleted: OnlyIfDeleted = False


@dataclass(frozen=True)
class Restore(Arguments):
    memory_id: MemoryId


@dataclass(frozen=True)
class DeleteChannel(Arguments):
    channel: ExactChannel
    _: KW_ONLY
    purge: Purge = False
    only_if_deleted: OnlyIfDeleted = False


@dataclass(frozen=True)
class RestoreChannel(Arguments):
    channel: ExactChannel


@dataclass(frozen=True)
class Deleted:
    forgotten: bool
    message: str
    still_stated_in: Sequence[RepeatingMessage] = ()

    def markdown(self) -> str:
        return "\n".join(
            [self.message, *(f"- {item.id} in {item.channel_id}: {item.preview}" for item in self.still_stated_in)]
        )


@dataclass(frozen=True)
class Restored(MessageResult):
    restored: bool
    message: str


def delete_record(ctx: Context, request: Delete) -> Deleted:
    with open_writer(ctx) as writer:
        record = find_record(writer.tx, request.memory_id, include_deleted=True)
        if request.only_if_deleted and record.deleted_at is None:
            raise Conflict(f"Memory {record.id} is not deleted, so it was not erased. It may have been restored.")
        if request.purge:
            writer.erase_records([record])
        elif record.deleted_at is None:
            writer.soft_delete_record(record, request.reason)
        else:
            return Deleted(False, f"{record.id} was already deleted.")
    if request.purge:
        ctx.remove_erased_data(thorough=True)
    message = (
        f"Erased {record.id} permanently." if request.purge else f"Deleted {record.id}. `wellkept restore` undoes this."
    )
    if repeating_messages := find_repeating_messages(ctx, record):
        message += (
            f" It is still stated in {format_count(len(repeating_messages), 'message')}, which can be deleted by id."
        )
    return Deleted(True, message, repeating_messages)


def restore_record(ctx: Context, request: Restore) -> Restored:
    with ctx.read_transaction() as tx:
        record = find_record(tx, request.memory_id, include_deleted=True)
        channel = channels.get_channel(tx, record.channel_id)
    if record.deleted_at is None:
        return Restored(False, f"{record.id} is not deleted.")
    if record.kind == "message" and channel and channel.deleted_at is not None:
        raise Conflict(f"The channel of message {record.id} is deleted. Restore the channel {channel.id!r} first.")
    lost_topic_key = restore_records(ctx, [record.seq])
    return Restored(
        True,
        f"Restored {record.id}." + (" Another memory has its topic_key now, so it has none." if lost_topic_key else ""),
    )


def delete_channel(ctx: Context, request: DeleteChannel) -> Deleted:
    with open_writer(ctx) as writer:
        channel = get_channel_by_exact_name(writer.tx, request.channel)
        if request.only_if_deleted and channel.deleted_at is None:
            raise Conflict(f"Channel {channel.id!r} is not deleted, so it was not erased. It may have been restored.")
        if request.purge:
            message_count = writer.erase_channel(channel)
        elif channel.deleted_at is None:
            message_count = writer.soft_delete_channel(channel)
        else:
            return Deleted(False, f"The channel {channel.id!r} was already deleted.")
    if request.purge:
        ctx.remove_erased_data(thorough=True)
    verb = "Erased" if request.purge else "Deleted"
    return Deleted(True, f"{verb} the channel {channel.id!r} and its {format_count(message_count, 'message')}.")


def restore_channel(ctx: Context, request: RestoreChannel) -> Restored:
    with ctx.read_transaction() as tx:
        channel = get_channel_by_exact_name(tx, request.channel)
        seqs = [
            seq for seq, deleted_at in channels.get_message_states(tx, channel.id) if deleted_at == channel.deleted_at
        ]
    if channel.deleted_at is None:
        return Restored(False, f"The channel {channel.id!r} is not deleted.")
    for batch in batched(seqs, _RESTORE_BATCH_SIZE):
        restore_records(ctx, batch)
    with open_writer(ctx) as writer:
        writer.write_channel(replace(get_channel_by_exact_name(writer.tx, channel.id), deleted_at=None))
    return Restored(True, f"Restored the channel {channel.id!r} and {format_count(len(seqs), 'message')}.")


def restore_records(ctx: Context, seqs: Sequence[int]) -> bool:
    """Restore the records `seqs`, and return whether one lost its `topic_key` to another memory."""
    with ctx.read_transaction() as tx:
        restored_records = [replace(record, deleted_at=None) for record in records.get_by_seqs(tx, seqs).values()]

    lost_topic_key = False
    with open_writer(ctx, indexing.prepare_passages(ctx.engine, restored_records)) as writer:
        tx = writer.tx
        for old in records.get_by_seqs(tx, seqs).values():
            if old.deleted_at is not None:
                is_key_taken = (
                    old.topic_key is not None and records.find_by_topic(tx, old.project, old.topic_key) is not None
                )
                new = replace(
                    old, deleted_at=None, delete_reason=None, topic_key=None if is_key_taken else old.topic_key
                )
                writer.overwrite_record(old, normalize_record(new, old))
                lost_topic_key |= is_key_taken
    return lost_topic_key


@dataclass(frozen=True)
class RepeatingMessage:
    """A message that still states a deleted memory."""

    id: str
    channel_id: str
    preview: str


def find_repeating_messages(ctx: Context, record: Record) -> tuple[RepeatingMessage, ...]:
    with ctx.read_transaction() as tx:
        if record.kind != "memory" or record.is_sealed or not channels.list_by_activity(tx):
            return ()
    text = record.content[:1000]
    terms = extract_content_terms(text)
    query = prepare_query(ctx.engine, Query(text))
    with ctx.search_transaction() as (tx, index):
        matches = find_matches(index, query, Filter(flags=Flag.MESSAGE), _MAX_REPEATING_MESSAGES)[
            : 3 * _MAX_REPEATING_MESSAGES
        ]
        messages = records.get_by_seqs(tx, [match.seq for match in matches])
    repeating_messages = []
    for match in matches:
        message = messages[match.seq]
        context = f"{message.sender or ''} {message.content[max(0, match.start - 1000) : match.end + 1000]}"
        is_visible = message.seq <= ctx.caller.get_last_visible_seq(message.channel_id)
        if is_visible and len(terms & extract_content_terms(context)) >= _MIN_TERM_OVERLAP * len(terms):
            repeating_messages.append(
                RepeatingMessage(
                    message.id, message.channel_id or "", format_preview(message.content[match.start : match.end])
                )
            )
    return tuple(repeating_messages[:_MAX_REPEATING_MESSAGES])
