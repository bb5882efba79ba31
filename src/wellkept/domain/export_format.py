"""The native format: one JSON object for each message, memory or offload."""

import difflib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import lru_cache
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from wellkept.domain.constraints import (
    MAX_BULK_BYTES,
    MAX_CONTENT_BYTES,
    MAX_LINE_ITEMS,
    BulkText,
    Count,
    Fraction,
    Hex128,
    JsonObject,
    MemoryType,
    Name,
    Ordinal,
    Tags,
    Text,
    Time,
    Uuid,
    Visibility,
)
from wellkept.domain.links import Association
from wellkept.domain.records import (
    MEMORY_TYPES,
    OFFLOAD_TYPE,
    RELATIONS,
    Kind,
)
from wellkept.errors import InvalidInput
from wellkept.validation import Arguments, OneOf, check_name_count, limit_count, parse_arguments

_MAX_PARTS = 64

# Fields that a line and a record hold in the same form, and those that a line holds as times.
RECORD_FIELDS = (
    *("title", "source", "author", "sender", "role", "ref", "topic_key", "version", "support", "done"),
    *("delete_reason", "visibility", "share_token", "seal", "burn_after_read", "burn_key", "access_count"),
)
TIMESTAMP_FIELDS = ("updated_at", "stated_at", "deleted_at", "expires_at", "last_accessed")


@dataclass(frozen=True)
class ExportLink(Association):
    incoming: bool = False  # Whether the target is the link's subject.
    automatic: bool = False
    confidence: Fraction = 0.0  # Of an automatic link.
    changed_at: Time | None = None


@dataclass(frozen=True, kw_only=True)
class ExportVersion(Arguments):
    version: Ordinal
    timestamp: Time
    content: BulkText
    type: MemoryType
    title: Name | None = None
    tags: Tags = ()
    author: Name | None = None


@dataclass(frozen=True, kw_only=True)
class ExportRecord(Arguments):
    content: BulkText
    timestamp: Time | None = None
    ref: Name | None = None
    project: Name | None = None
    project_identity: Text | None = None  # The repository's origin, else its path.
    project_path: Text | None = None
    project_checkout: Text | None = None  # The key in the checkout's marker file.
    extra: JsonObject = field(default_factory=dict)
    # A message.
    channel: Name | None = None
    channel_name: Name | None = None
    sender: Name | None = None
    role: Annotated[Name, AfterValidator(str.lower)] | None = None
    occurrence: Count = 0  # How many equal messages without a ref came before it in its file.
    fingerprint: Name | None = None  # Equal messages that share one are stored once, whatever their channels.
    alternate_fingerprint: Name | None = None  # A second one. A match of either suffices.
    typed: bool = False  # Whether the user typed it to an agent. Its lasting statements then become memories.
    # A memory or offload.
    type: Annotated[str, OneOf(*MEMORY_TYPES, OFFLOAD_TYPE)] | None = None
    title: Name | None = None
    tags: Tags = ()
    importance: Fraction | None = None
    source: Name | None = None
    author: Name | None = None
    channel_id: Name | None = None
    topic_key: Name | None = None
    origin: Name | None = None  # Its key in the external source. A later line with that key revises it.
    done: bool = False
    links: Annotated[Sequence[ExportLink], limit_count(MAX_LINE_ITEMS)] = ()
    # What an export adds, so that a record is restored as it was.
    id: Uuid | None = None
    version: Ordinal = 1
    versions: Annotated[Sequence[ExportVersion], limit_count(MAX_LINE_ITEMS)] = ()
    removed_links: Annotated[Sequence[ExportLink], limit_count(MAX_LINE_ITEMS)] = ()
    changed_at: Annotated[Mapping[Name, Time], limit_count(_MAX_PARTS)] = field(default_factory=dict)
    support: Ordinal = 1
    access_count: Count = 0
    last_accessed: Time | None = None
    updated_at: Time | None = None
    stated_at: Time | None = None
    deleted_at: Time | None = None
    delete_reason: Text | None = None
    channel_deleted_at: Time | None = None
    channel_restored_at: Time | None = None
    channel_renamed_at: Time | None = None
    distilled: bool = False  # Whether `distill` has read its channel up to this message.
    visibility: Visibility = "private"
    share_token: Hex128 | None = None
    seal: Annotated[str, OneOf("password", "encrypted")] | None = None
    burn_after_read: bool = False
    burn_key: Annotated[str, Field(pattern=r"^[\w-]{43}$")] | None = None
    expires_at: Time | None = None
    receipts: Annotated[Sequence[Hex128], limit_count(MAX_LINE_ITEMS)] = ()

    @property
    def kind(self) -> Kind:
        return "message" if self.channel else "offload" if self.type == OFFLOAD_TYPE else "memory"


@dataclass(frozen=True)
class PurgedDigests(Arguments):
    """The import digests of purged records, which exclude them from later imports."""

    purged: Annotated[Sequence[Hex128], limit_count(MAX_LINE_ITEMS)]


@dataclass(frozen=True)
class OriginLink(Arguments):
    """A link between two memories that earlier lines gave these origins."""

    from_origin: Name
    to_origin: Name
    relation_type: Annotated[str, OneOf(*RELATIONS)] = "related_to"


_FIELD_NAMES = tuple(field.name for field in fields(ExportRecord))


def parse_line(data: Any) -> ExportRecord | PurgedDigests | OriginLink:
    """Unknown fields are kept in `extra`, unless they resemble a misspelled field name."""
    if not isinstance(data, Mapping):
        raise InvalidInput("The line is not a JSON object. Put one object on each line.")
    check_name_count(data)
    if data.keys() == {"purged"}:
        return parse_arguments(PurgedDigests, data)
    if "from_origin" in data:
        return parse_arguments(OriginLink, data)
    unknown = {name: value for name, value in data.items() if name not in ExportRecord.__dataclass_fields__}
    for name in unknown:
        if suggestion := _suggest_field_name(name[:80]):
            raise InvalidInput(f"Unknown name {name[:80]!r}. Did you mean '{suggestion}'?")
    line = parse_arguments(ExportRecord, {name: value for name, value in data.items() if name not in unknown})
    if unknown:
        line = parse_arguments(
            ExportRecord, {name: data[name] for name in data.keys() - unknown} | {"extra": unknown | dict(line.extra)}
        )
    if line.origin and (line.kind != "memory" or line.topic_key or line.versions or line.receipts):
        raise InvalidInput(
            "'origin' is for a memory without a topic_key, versions or receipts. Remove one or the other."
        )
    # What already exists, in an export or elsewhere, is kept whole.
    if (
        line.kind == "memory"
        and not (line.id or line.origin)
        and (size := len(line.content.encode())) > MAX_CONTENT_BYTES
    ):
        raise InvalidInput(
            f"The memory has {size:,} bytes, and the limit is {MAX_CONTENT_BYTES:,}. "
            f'Give it "type": "offload", which takes {MAX_BULK_BYTES:,}.'
        )
    if line.kind != "memory" and (line.visibility != "private" or line.seal or line.burn_after_read or line.versions):
        raise InvalidInput("Only a memory can be shared, be sealed or have versions. Remove those fields.")
    if line.burn_key and (line.seal or not line.burn_after_read):
        raise InvalidInput("'burn_key' is for a memory with 'burn_after_read' and no 'seal'. Remove it.")
    numbers = [version.version for version in line.versions]
    if len(set(numbers)) < len(numbers) or max(numbers, default=0) >= line.version:
        raise InvalidInput("Each of 'versions' needs its own number, below 'version'.")
    return line


@lru_cache(maxsize=1024)
def _suggest_field_name(name: str) -> str | None:
    normalized_name = name.strip().lower().removeprefix("memory_")
    return next(iter(difflib.get_close_matches(normalized_name, _FIELD_NAMES, n=1, cutoff=0.85)), None)
