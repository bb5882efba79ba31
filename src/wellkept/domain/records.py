"""The stored types: records (memories, messages and offloads), their versions and links, and channels."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from wellkept.timestamps import DAY, NEVER

Kind = Literal["memory", "message", "offload"]

DEFAULT_IMPORTANCE: Mapping[str, float] = {
    "fact": 0.6,
    "preference": 0.7,
    "decision": 0.8,
    "identity": 1.0,
    "event": 0.4,
    "observation": 0.3,
    "goal": 0.9,
    "todo": 0.8,
    "note": 0.5,
    "bug": 0.6,
    "feedback": 0.7,
    "manual": 0.6,
    "synthesis": 0.6,
    "procedure": 0.7,
    "failure_pattern": 0.7,
    "reference": 0.5,
    "temp": 0.2,
    "conversation": 0.4,
    "code": 0.5,
    "research": 0.5,
    "log": 0.3,
}
MEMORY_TYPES = tuple(DEFAULT_IMPORTANCE)
MESSAGE_TYPE = "conversation"
OFFLOAD_TYPE = "offload"

CAPTURED_SOURCE = "captured"  # Of a memory that was saved from a prompt automatically.
COMPATIBLE_RELATION = "compatible_with"  # The user's decision that two memories both hold.
RELATIONS = ("related_to", "updates", "contradicts", "caused_by", "result_of", "part_of", COMPATIBLE_RELATION)
DEFAULT_LINK_WEIGHT = 0.5
VISIBILITIES = ("private", "unlisted", "public")

DEFAULT_NAMESPACE = "default"
# Holds a copy of each public memory, so that the archive is searched without touching any tenant's index.
PUBLIC_NAMESPACE = "_public"
OFFLOAD_IMPORTANCE = 0.3
TEMP_LIFETIME = 30 * DAY

PERSONAL_TYPES = ("identity", "preference")

COMPLETABLE_TYPES = ("goal", "todo")


@dataclass(frozen=True, kw_only=True)
class Record:
    """A memory, message or offload. Times are microseconds."""

    seq: int = 0  # The key within its namespace; 0 until it is stored.
    id: str
    kind: Kind = "memory"
    type: str
    title: str | None = None  # None when it follows from the content.
    tags: tuple[str, ...] = ()
    project: str | None = None
    importance: float
    source: str | None = None
    author: str | None = None
    channel_id: str | None = None
    sender: str | None = None
    role: str | None = None
    ref: str | None = None
    topic_key: str | None = None
    extra: Mapping[str, Any] = field(default_factory=dict)
    version: int = 1
    support: int = 1
    done: bool = False
    created_at: int
    updated_at: int
    stated_at: int  # When its content was last written or repeated.
    deleted_at: int | None = None
    delete_reason: str | None = None
    visibility: str = "private"
    share_token: str | None = None
    seal: str | None = None  # "password" or "encrypted": the content is ciphertext.
    burn_after_read: bool = False
    burn_key: str | None = field(default=None, repr=False)  # If set, `content` is the title and content, encrypted.
    expires_at: int | None = None
    changed_at: Mapping[str, int] = field(default_factory=dict)  # By part: see `core/change_tracking.py`.
    synopsis: str | None = None
    content: str
    access_count: int = 0
    last_accessed: int | None = None

    @classmethod
    def from_fields(cls, values: Mapping[str, Any]) -> Self:
        """Build a record from all of its fields. The `__init__` of a frozen dataclass takes ten times as long."""
        record = cls.__new__(cls)
        vars(record).update(values)
        return record

    @property
    def is_sealed(self) -> bool:
        return self.seal is not None or self.burn_after_read

    @property
    def has_ciphertext(self) -> bool:
        return self.seal is not None or self.burn_key is not None

    @property
    def requires_confirmation(self) -> bool:
        """Whether a page must wait for a form before it reads it, so that no preview or prefetch burns it."""
        return self.burn_after_read or self.seal == "password"

    @property
    def is_protected(self) -> bool:
        """Whether only an explicit update may change it."""
        return self.is_sealed or self.visibility != "private"

    @property
    def searchable_text(self) -> str:
        return self.content if self.synopsis is None else self.synopsis


@dataclass(frozen=True)
class Version:
    """An earlier state of a memory."""

    version: int
    created_at: int
    title: str | None
    type: str
    tags: tuple[str, ...]
    author: str | None
    content: str


@dataclass(frozen=True)
class Link:
    """A link as seen from the record `seq`, whose other end is a live, unsealed record."""

    seq: int
    other_seq: int
    other_id: str
    other_project: str | None
    other_created_at: int
    other_stated_at: int
    relation: str
    weight: float
    confidence: float  # Of an automatic link: the judge's probability that one end replaces the other.
    automatic: bool
    outgoing: bool


@dataclass(frozen=True)
class Channel:
    id: str
    name: str
    project: str | None
    last_activity: int
    deleted_at: int | None = None
    renamed_at: int | None = None
    restored_at: int | None = None


def create_record(now: int, **fields: Any) -> Record:
    defaults: dict[str, Any] = {"id": str(uuid.uuid4()), "created_at": now, "updated_at": now, "stated_at": now}
    return Record(**defaults | fields)


def to_version(record: Record) -> Version:
    return Version(
        record.version, record.updated_at, record.title, record.type, record.tags, record.author, record.content
    )


def create_message(
    channel_id: str, content: str, *, timestamp: int, role: str, sender: str | None, ref: str | None, author: str | None
) -> Record:
    return create_record(
        timestamp,
        kind="message",
        type=MESSAGE_TYPE,
        importance=DEFAULT_IMPORTANCE[MESSAGE_TYPE],
        channel_id=channel_id,
        content=content,
        role=role,
        sender=sender,
        ref=ref,
        author=author,
    )


def get_recall_expiry(record: Record) -> int:
    """Return the time from which searches and listings omit `record`, or NEVER."""
    temp_expiry = record.stated_at + TEMP_LIFETIME if record.type == "temp" else NEVER
    return min(record.expires_at or NEVER, temp_expiry)
