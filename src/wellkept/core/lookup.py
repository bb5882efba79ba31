"""Resolves ids, id prefixes and channel names to stored records and channels."""

import re
from collections.abc import Collection

from wellkept.core.digests import compute_purged_channel_digest
from wellkept.domain.records import Channel, Record
from wellkept.errors import Conflict, InvalidInput, NotFound
from wellkept.storage import channels, records
from wellkept.storage.database import Transaction
from wellkept.storage.import_digests import find_digests
from wellkept.text.identifiers import mask_identifier
from wellkept.text.normalization import normalize_text

ID_PREFIX = re.compile(r"[0-9a-f]{8}[0-9a-f-]{0,28}")


def find_record(tx: Transaction, memory_id: str, *, include_deleted: bool = False) -> Record:
    """Raises NotFound for an unknown or expired record and, unless `include_deleted`, for a deleted one."""
    prefix = memory_id.strip().lower()
    if not ID_PREFIX.fullmatch(prefix):
        raise NotFound(f"No memory has the id {memory_id!r}. Give a UUID from recall, or its first 8 characters.")
    matches = records.find_by_id_prefix(tx, prefix)
    if not matches:
        raise NotFound(f"No memory has the id {memory_id!r}. Use recall to find its id.")
    if len(matches) > 1:
        raise InvalidInput(f"More than one memory starts with {memory_id!r}. Give more of the id.")
    if matches[0].deleted_at is not None and not include_deleted:
        raise NotFound(f"Memory {matches[0].id} was deleted. `wellkept restore {matches[0].id}` restores it.")
    return matches[0]


def resolve_existing_channel(tx: Transaction, name: str) -> Channel:
    """Return the best match of `name` by id, name or substring, as `channel_recall` does."""
    find_writable_channel(tx, name)
    if matches := find_matching_channels(tx, name):
        return matches[0]
    raise NotFound(f"No channel matches {name!r}. Add messages to start it; channel_recall lists those that exist.")


def resolve_target_channel_id(tx: Transaction, name: str) -> str:
    """Return the id of a possibly new channel. A substring does not match: 'dev' must not write to 'dev-team'."""
    find_writable_channel(tx, name)
    masked_id = mask_identifier(name)
    exact_ids = (
        channel.id
        for channel in find_matching_channels(tx, name)
        if channel.id in (name, masked_id) or normalize_channel_name(name) == normalize_channel_name(channel.name)
    )
    return next(exact_ids, masked_id)


def find_channel(tx: Transaction, channel_id: str) -> Channel | None:
    """Return the channel that a caller knows by this id, even if it is deleted or its stored id is masked."""
    if channel := channels.get_channel(tx, channel_id):
        return channel
    masked_id = mask_identifier(channel_id)
    return None if masked_id == channel_id else channels.get_channel(tx, masked_id)


def find_matching_channels(tx: Transaction, name: str) -> list[Channel]:
    """Match by exact id, else by exact name, prefix and substring in that order. Ties go by latest activity."""
    exact_match = find_channel(tx, name)
    if exact_match and exact_match.deleted_at is None:
        return [exact_match]
    normalized_name = normalize_channel_name(name)

    def rank_match(channel: Channel) -> int:
        candidate_id, candidate_name = normalize_channel_name(channel.id), normalize_channel_name(channel.name)
        conditions = (
            candidate_id == normalized_name,
            candidate_name == normalized_name,
            candidate_name.startswith(normalized_name),
            normalized_name in candidate_name,
            normalized_name in candidate_id,
            True,
        )
        return conditions.index(True)

    ranked = sorted(
        ((rank_match(channel), channel) for channel in channels.list_by_activity(tx)), key=lambda pair: pair[0]
    )
    return [channel for rank, channel in ranked if rank < 5 and normalized_name]


def find_writable_channel(tx: Transaction, channel_id: str) -> Channel | None:
    """Return the channel `channel_id` if it exists. Raise Conflict if it is deleted."""
    channel = find_channel(tx, channel_id)
    if channel and channel.deleted_at is not None:
        raise Conflict(f"The channel {channel_id!r} is deleted. Restore it, or use another.")
    return channel


def resolve_channel_filter(tx: Transaction, name: str) -> str:
    """Return the channel id that a recall filters by. A memory may name a channel that has no stored messages."""
    if matches := find_matching_channels(tx, name):
        return matches[0].id
    masked_id = mask_identifier(name)
    return name if masked_id == name or records.has_memory_in_channel(tx, name) else masked_id


def resolve_stored_channel_ids(tx: Transaction, channel_ids: Collection[str]) -> dict[str, str]:
    """Map each id to its stored form: masked, unless format 1 stored or purged that channel unmasked."""

    def is_stored(channel_id: str) -> bool:
        return bool(
            channels.get_channel(tx, channel_id) or find_digests(tx, [compute_purged_channel_digest(channel_id)])
        )

    masked_ids = {channel_id: mask_identifier(channel_id) for channel_id in channel_ids}
    return {
        channel_id: channel_id if masked_id == channel_id or is_stored(channel_id) else masked_id
        for channel_id, masked_id in masked_ids.items()
    }


def normalize_channel_name(name: str) -> str:
    return normalize_text(name).casefold().removeprefix("#")


def get_channel_by_exact_name(tx: Transaction, name: str) -> Channel:
    """Match by id or whole name only, since the caller is about to delete or restore the channel."""
    if channel := find_channel(tx, name):
        return channel
    all_channels = channels.list_by_activity(tx) + channels.list_by_activity(tx, deleted=True)
    matches = [
        channel for channel in all_channels if normalize_channel_name(channel.name) == normalize_channel_name(name)
    ]
    if len(matches) > 1:
        raise Conflict(f"{len(matches)} channels are named {name!r}. Give the id of one, such as {matches[0].id!r}.")
    if not matches:
        raise NotFound(f"No channel has the id or name {name!r}. `wellkept channels` lists them.")
    return matches[0]
