"""Lists channels, reads their transcripts and appends messages."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from wellkept.core import indexing
from wellkept.core.context import Context
from wellkept.core.digests import compute_message_digest, compute_purged_channel_digest
from wellkept.core.lookup import find_matching_channels, find_writable_channel, resolve_stored_channel_ids
from wellkept.core.project_resolution import choose_project, resolve_project_name
from wellkept.core.record_writer import NormalizedRecord, normalize_record, open_writer
from wellkept.domain.constraints import MAX_LINES, BulkText, Name, Scope, Time
from wellkept.domain.records import Channel, Record, create_message
from wellkept.errors import InvalidInput
from wellkept.operations.response_size import MAX_RESPONSE_BYTES, fit_to_size
from wellkept.operations.views import Message, build_message_view
from wellkept.storage import channels, import_digests
from wellkept.storage.database import Transaction
from wellkept.text.markdown import format_count, format_preview
from wellkept.timestamps import NEVER, format_rfc3339, to_datetime, to_micros
from wellkept.validation import Arguments, check_item_count, decode_json_string, describe_field, drop_blank_arguments

_MAX_OTHER_MATCHES = 10
_SUMMARY_LINE_COUNT = 10


@dataclass(frozen=True)
class RecallChannel(Arguments):
    channel: Annotated[
        Name | None, describe_field("An id, a name or part of one. Leave it out to list the channels.")
    ] = None
    _: KW_ONLY
    limit: Annotated[int, describe_field("How many of the latest messages.", ge=1, le=100)] = 50
    before: Annotated[Time | None, describe_field("Only before this time (RFC 3339).")] = None
    after: Annotated[Time | None, describe_field("Only from this time on.")] = None


@dataclass(frozen=True)
class ChannelEntry:
    channel_id: str
    channel_name: str
    last_activity: datetime
    project: str | None = None

    def markdown(self) -> str:
        last_activity = format_rfc3339(self.last_activity)
        return f"- {format_preview(self.channel_name)} ({self.channel_id}), last active {last_activity}"


@dataclass(frozen=True, kw_only=True)
class Transcript:
    action: Literal["transcript", "list"]
    channel_id: str | None = None
    channel_name: str | None = None
    messages: Sequence[Message]
    available_channels: Sequence[ChannelEntry]  # With a transcript: the other channels that the name matched.
    summary: str

    @property
    def headline(self) -> str:
        return self.summary.partition("\n")[0]

    def markdown(self) -> str:
        if self.action == "list":
            return "\n".join([self.headline, *(channel.markdown() for channel in self.available_channels)])
        return "\n\n".join([self.headline, *(message.markdown() for message in self.messages)])


def recall_channel(ctx: Context, request: RecallChannel) -> Transcript:
    with ctx.read_transaction() as tx:
        matches = find_matching_channels(tx, request.channel) if request.channel else []
        if not matches:
            return _list_channels(channels.list_by_activity(tx), request.channel)
        channel, others = matches[0], matches[1 : 1 + _MAX_OTHER_MATCHES]
        messages = channels.list_messages(
            tx,
            channel.id,
            request.limit,
            after=(to_micros(request.after) if request.after else -NEVER, 0),
            before=(to_micros(request.before) if request.before else NEVER, 0),
            last_seq=ctx.caller.get_last_visible_seq(channel.id),
        )
    suffix = (
        f" The name also matches: {', '.join(format_preview(other.name, 80) for other in others)}." if others else ""
    )

    def build_result(count: int, max_length: int) -> Transcript:
        message_views = tuple(build_message_view(message, max_length) for message in messages[len(messages) - count :])
        headline = (
            f"The latest {format_count(count, 'message')} of {format_preview(channel.name)}, oldest first.{suffix}"
        )
        lines = [
            f"- {format_preview(message.sender, 40)}: {format_preview(message.content, 120)}"
            for message in message_views[-_SUMMARY_LINE_COUNT:]
        ]
        return Transcript(
            action="transcript",
            channel_id=channel.id,
            channel_name=channel.name,
            messages=message_views,
            available_channels=tuple(map(_to_channel_entry, others)),
            summary="\n".join([headline, *(["It ends:"] if count > _SUMMARY_LINE_COUNT else []), *lines]),
        )

    return fit_to_size(build_result, [message.content for message in messages], MAX_RESPONSE_BYTES, MAX_RESPONSE_BYTES)


def _list_channels(all_channels: Sequence[Channel], unmatched_name: str | None) -> Transcript:
    note = f"No channel matches {unmatched_name!r}. " if unmatched_name else ""
    candidates = all_channels[:500]

    def build_result(count: int, _max_length: int) -> Transcript:
        entries = tuple(map(_to_channel_entry, candidates[:count]))
        truncation_note = f"The {count} most recently active of " if count < len(all_channels) else ""
        lines = [
            f"{note}{truncation_note}{format_count(len(all_channels), 'channel')}.",
            *(entry.markdown() for entry in entries[:_SUMMARY_LINE_COUNT]),
        ]
        return Transcript(action="list", messages=(), available_channels=entries, summary="\n".join(lines))

    return fit_to_size(build_result, [channel.name for channel in candidates], 0, MAX_RESPONSE_BYTES)


def _to_channel_entry(channel: Channel) -> ChannelEntry:
    return ChannelEntry(channel.id, channel.name, to_datetime(channel.last_activity), channel.project)


@dataclass(frozen=True)
class NewMessage(Arguments):
    content: BulkText
    _: KW_ONLY
    sender: Name | None = None
    role: Name = "user"
    timestamp: Time | None = None
    ref: Name | None = None


def _coerce_messages(value: Any) -> Any:
    value = check_item_count(decode_json_string(value), MAX_LINES)
    if not isinstance(value, list | tuple):
        return value
    items = (vars(item) if isinstance(item, NewMessage) else item for item in value)
    return [{"content": item} if isinstance(item, str) else drop_blank_arguments(item) for item in items]


NewMessages = Annotated[Sequence[NewMessage], Field(max_length=MAX_LINES), BeforeValidator(_coerce_messages)]


@dataclass(frozen=True)
class Append(Arguments):
    channel: Annotated[Name, describe_field("The channel's id. A missing channel is created.")]
    content: Annotated[BulkText | None, describe_field("One message's text, up to 10 MB.")] = None
    _: KW_ONLY
    sender: Annotated[Name | None, describe_field("Who wrote it.")] = None
    role: Annotated[Name, describe_field("Such as user or assistant.")] = "user"
    timestamp: Annotated[Time | None, describe_field("Default: now.")] = None
    ref: Annotated[Name | None, describe_field("Your own id for it. A ref is stored once in a channel.")] = None
    messages: Annotated[NewMessages, describe_field("Several messages, each with those same fields.")] = ()
    channel_name: Annotated[Name | None, describe_field("The name that the channel is shown and found by.")] = None
    scope: Annotated[Scope | None, describe_field("For a new channel. Default: the project.")] = None
    project: Annotated[Name | None, describe_field("For a new channel. Default: the current git repository.")] = None
    defer_embed: Annotated[bool, describe_field("Index the words now, and leave the meaning for `reindex`.")] = False


@dataclass(frozen=True)
class Appended:
    channel_id: str
    added: int
    known: int
    message_ids: Sequence[str]  # The ids of the added messages.
    index_pending: bool
    masked: bool

    def markdown(self) -> str:
        return f"Added {format_count(self.added, 'message')} to {self.channel_id}." + (
            " Secrets were masked." if self.masked else ""
        )


def append_to_channel(ctx: Context, request: Append) -> Appended:
    messages = list(request.messages)
    if request.content is not None:
        messages.append(
            NewMessage(
                request.content, sender=request.sender, role=request.role, timestamp=request.timestamp, ref=request.ref
            )
        )
    if not messages:
        raise InvalidInput("There is nothing to add. Give content, or messages.")

    with ctx.read_transaction() as tx:
        channel_id = resolve_stored_channel_ids(tx, [request.channel])[request.channel]
    new_messages = _normalize_messages(ctx, channel_id, messages)
    with ctx.read_transaction() as tx:
        is_new_channel = find_writable_channel(tx, channel_id) is None
        new_messages = _drop_stored_messages(tx, new_messages)
    prepared = indexing.prepare_passages(
        ctx.engine, [new.record for new in new_messages.values()], defer_embed=request.defer_embed
    )
    stored: list[Record] = []
    if new_messages or is_new_channel:
        with open_writer(ctx, prepared) as writer:
            channel = _open_channel(ctx, writer.tx, channel_id, request)
            if new_messages := _drop_stored_messages(writer.tx, new_messages):  # Another process may have added some.
                stored = writer.append_messages(channel, list(new_messages.values()))
                import_digests.add_digests(
                    writer.tx, list(zip(new_messages, (record.seq for record in stored), strict=True))
                )
                channel_id = stored[0].channel_id or channel_id
    return Appended(
        channel_id=channel_id,
        added=len(stored),
        known=len(messages) - len(stored),
        message_ids=tuple(record.id for record in stored),
        index_pending=bool(stored) and any(passages.is_pending for passages in prepared),
        masked=channel_id != request.channel or any(new.masked for new in new_messages.values()),
    )


def _normalize_messages(ctx: Context, channel_id: str, messages: Sequence[NewMessage]) -> dict[bytes, NormalizedRecord]:
    """Return the messages by digest. Of several with one ref, the first is kept."""
    now = ctx.engine.now()
    occurrences: Counter[NewMessage] = Counter()
    by_digest: dict[bytes, NormalizedRecord] = {}
    for index, message in enumerate(messages):
        timestamp = to_micros(message.timestamp) if message.timestamp else now + index
        normalized = normalize_record(
            create_message(
                channel_id,
                message.content,
                timestamp=timestamp,
                role=message.role.lower(),
                sender=message.sender,
                ref=message.ref,
                author=ctx.caller.author,
            )
        )
        occurrence = occurrences[message] if message.timestamp else 0
        occurrences[message] += 1
        message_digest = compute_message_digest(
            channel_id,
            normalized.record.content,
            ref=message.ref,
            sender=message.sender,
            timestamp=timestamp,
            occurrence=occurrence,
        )
        by_digest.setdefault(message_digest, normalized)
    return by_digest


def _drop_stored_messages(tx: Transaction, by_digest: dict[bytes, NormalizedRecord]) -> dict[bytes, NormalizedRecord]:
    stored_digests = import_digests.find_digests(tx, by_digest)
    return {key: message for key, message in by_digest.items() if key not in stored_digests}


def _open_channel(ctx: Context, tx: Transaction, channel_id: str, request: Append) -> Channel:
    """Return the channel to append to, which is not stored yet if it is new. Raise Conflict if it is deleted."""
    if channel := find_writable_channel(tx, channel_id):
        return replace(channel, name=request.channel_name or channel.name)
    # A purged channel's id can be used again on purpose. Its old messages still stay out.
    import_digests.remove_digest(tx, compute_purged_channel_digest(channel_id))
    project = resolve_project_name(
        tx, choose_project((), request.scope, request.project, ctx.caller.project), register=True
    )
    return Channel(channel_id, request.channel_name or channel_id, project, last_activity=-NEVER)
