"""Saves a memory: creates it, corroborates an equal one, or revises one."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Annotated, NamedTuple

from wellkept.core import indexing
from wellkept.core.context import Context
from wellkept.core.encryption import check_ciphertext, encrypt_with_password
from wellkept.core.indexing import PreparedPassages
from wellkept.core.links import add_automatic_links, apply_associations, find_similar_memories
from wellkept.core.pair_scoring import select_loader
from wellkept.core.project_resolution import choose_project, describe_scope, resolve_project_name
from wellkept.core.record_writer import (
    Action,
    NormalizedRecord,
    RecordWriter,
    generate_share_token,
    normalize_record,
    open_writer,
)
from wellkept.domain.constraints import (
    Content,
    Fraction,
    JsonObject,
    MemoryType,
    Name,
    Password,
    Scope,
    Tags,
    Visibility,
)
from wellkept.domain.links import Associations
from wellkept.domain.projects import Project
from wellkept.domain.records import DEFAULT_IMPORTANCE, PERSONAL_TYPES, Record, create_record
from wellkept.errors import InvalidInput
from wellkept.operations.views import build_record_url
from wellkept.text.markdown import format_preview, get_title
from wellkept.timestamps import DAY, SECOND
from wellkept.validation import Arguments, describe_field

SIMILAR_COSINE = 0.7
MAX_SIMILAR_COUNT = 3


@dataclass(frozen=True)
class Save(Arguments):
    content: Annotated[
        Content, describe_field("What to remember, as markdown that stands alone. At most 50,000 bytes.")
    ]
    _: KW_ONLY
    memory_type: Annotated[MemoryType | None, describe_field("Default: fact.")] = None
    importance: Annotated[Fraction | None, describe_field("Default: by type.")] = None
    title: Annotated[Name | None, describe_field("Default: the first line.")] = None
    tags: Annotated[Tags, describe_field("Labels to filter by.")] = ()
    source: Annotated[Name | None, describe_field("Where it came from, such as 'user stated'.")] = None
    channel_id: Annotated[Name | None, describe_field("The conversation it came from.")] = None
    associations: Annotated[
        Associations, describe_field("Links to other memories; 'updates' supersedes the target.")
    ] = ()
    scope: Annotated[Scope | None, describe_field("Default: the project; global for identity and preference.")] = None
    project: Annotated[Name | None, describe_field("Default: the current git repository.")] = None
    topic_key: Annotated[Name | None, describe_field("Names one evolving memory: saving to it again revises it.")] = (
        None
    )
    extra: Annotated[JsonObject, describe_field("A JSON object to keep with it, up to 16 KB.")] = field(
        default_factory=dict
    )
    defer_embed: Annotated[bool, describe_field("Index its words now, and leave its meaning for `reindex`.")] = False
    visibility: Annotated[Visibility, describe_field("Unlisted: anyone with its URL. Public: also in the archive.")] = (
        "private"
    )
    password: Annotated[Password | None, describe_field("Store it encrypted under this password.")] = field(
        default=None, repr=False
    )
    encrypted: Annotated[bool, describe_field("The content is ciphertext that the client made.")] = False
    burn_after_read: Annotated[bool, describe_field("Erase it when it is first read.")] = False
    expires_in: Annotated[
        int | None, describe_field("Erase it after so many seconds.", gt=0, le=36500 * DAY // SECOND)
    ] = None


@dataclass(frozen=True)
class Similar:
    id: str
    content: str
    similarity: float


@dataclass(frozen=True, kw_only=True)
class Saved:
    memory_id: str
    success: bool
    action: Action
    version: int
    title: str
    memory_type: str
    tags: Sequence[str]
    project: str | None
    url: str
    index_pending: bool
    similar: Sequence[Similar]
    masked: Sequence[str] = ()
    stripped: Sequence[str] = ()
    message: str

    def markdown(self) -> str:
        similar = [f"- {item.id}: {item.content}" for item in self.similar]
        heading = ["Similar memories (link with `updates` or `contradicts` if one no longer holds):"] if similar else []
        return "\n".join([self.message, self.url, *heading, *similar])


@dataclass(frozen=True, kw_only=True)
class SaveOutcome:
    """What `save_memory` did. Each interface builds its own result from this."""

    record: Record
    action: Action
    title: str
    url: str
    index_pending: bool
    similar: Sequence[Similar]
    masked: Sequence[str]
    stripped: Sequence[str]
    message: str


class StoredMemory(NamedTuple):
    record: Record
    action: Action
    normalized: NormalizedRecord  # What was requested, which `record` may have merged with an earlier memory.


def save_memory(ctx: Context, request: Save) -> SaveOutcome:
    project, normalized = normalize_request(ctx, request)
    if indexing.is_indexed(normalized.record) and not request.defer_embed:
        ctx.warm_up()
    prepared = indexing.prepare_passages(ctx.engine, [normalized.record], defer_embed=request.defer_embed)[0]
    with ctx.read_transaction() as tx:
        name = resolve_project_name(tx, project)
    nearest = find_similar_memories(ctx, prepared.lead_vector, name)
    # It was stated after the memories that it may replace, even if the clock has been set back since.
    lower_bounds = [other.stated_at + 1 for other, neighbour in nearest if neighbour.needs_judgement]
    stated_at = max([normalized.record.stated_at, *lower_bounds])
    with open_writer(ctx, [prepared], defer_embed=request.defer_embed) as writer:
        stored = store_memory(writer, request, project, normalized, stated_at)
        record = stored.record
        add_automatic_links(writer.tx, record, [neighbour for _, neighbour in nearest])

    similar = [
        Similar(other.id, format_preview(other.content), round(neighbour.cosine, 3))
        for other, neighbour in nearest
        if other.seq != record.seq and other.project in (name, None) and neighbour.cosine >= SIMILAR_COSINE
    ]
    return build_outcome(ctx, request, stored, prepared, similar, has_pending_pairs=bool(lower_bounds))


def normalize_request(ctx: Context, request: Save) -> tuple[Project | None, NormalizedRecord]:
    """Return the project and the record that `request` describes."""
    has_explicit_project = request.project or (ctx.caller.project and ctx.caller.project.identity is None)
    default_scope = "global" if request.memory_type in PERSONAL_TYPES and not has_explicit_project else None
    project = choose_project(request.tags, request.scope or default_scope, request.project, ctx.caller.project)
    return project, normalize_record(_build_record(ctx, request))


def store_memory(
    writer: RecordWriter, request: Save, project: Project | None, normalized: NormalizedRecord, stated_at: int
) -> StoredMemory:
    normalized = normalized.with_changes(
        project=resolve_project_name(writer.tx, project, register=True), stated_at=stated_at
    )
    record, action = writer.upsert_memory(
        normalized, has_type=bool(request.memory_type), has_importance=request.importance is not None
    )
    apply_associations(writer.tx, record, request.associations, zero_weight_removes=False)
    return StoredMemory(record, action, normalized)


def build_outcome(
    ctx: Context,
    request: Save,
    stored: StoredMemory,
    prepared: PreparedPassages,
    similar: Sequence[Similar],
    *,
    has_pending_pairs: bool = False,
) -> SaveOutcome:
    record, action, normalized = stored
    return SaveOutcome(
        record=record,
        action=action,
        title=request.title or "" if record.has_ciphertext else get_title(record),
        url=build_record_url(ctx, record),
        index_pending=prepared.is_pending,
        similar=tuple(similar[:MAX_SIMILAR_COUNT]),
        masked=normalized.masked,
        stripped=normalized.stripped,
        message=_format_message(
            ctx, request, record, action, normalized, prepared, has_pending_pairs=has_pending_pairs
        ),
    )


def _build_record(ctx: Context, request: Save) -> Record:
    now = ctx.engine.now()
    type_ = request.memory_type or "fact"
    title, content, seal = request.title, request.content, None
    if request.encrypted:
        if request.password:
            raise InvalidInput("A memory is encrypted by the client or under a password, not both. Choose one.")
        check_ciphertext(content)
        seal = "encrypted"
    elif request.password:
        title, content, seal = None, encrypt_with_password(title, content, request.password), "password"
    return create_record(
        now,
        type=type_,
        title=title,
        content=content,
        tags=tuple(request.tags),
        importance=DEFAULT_IMPORTANCE[type_] if request.importance is None else request.importance,
        source=request.source,
        author=ctx.caller.author,
        channel_id=request.channel_id,
        topic_key=request.topic_key,
        extra=request.extra,
        visibility=request.visibility,
        share_token=None if request.visibility == "private" else generate_share_token(),
        seal=seal,
        burn_after_read=request.burn_after_read,
        expires_at=request.expires_in and now + request.expires_in * SECOND,
    )


def _format_message(
    ctx: Context,
    request: Save,
    record: Record,
    action: Action,
    normalized: NormalizedRecord,
    prepared: PreparedPassages,
    *,
    has_pending_pairs: bool,
) -> str:
    scope = describe_scope(record.project)
    verb = {"created": "Created", "corroborated": "Already known, and now corroborated:", "revised": "Revised"}[action]
    version = f", now version {record.version}" if action == "revised" else ""
    parts = [f"{verb} {record.type} {record.id} in {scope}{version}.", *normalized.notes]
    if prepared.is_pending:
        cause = "" if request.defer_embed else f", as {ctx.engine.encoder_loader.error_message}"
        parts.append(f"It is found by its words only for now{cause}. A running server or `wellkept reindex` embeds it.")
    if prepared.is_pending and not request.defer_embed:
        parts.append("Whether it replaces an older memory will be judged then.")
    elif has_pending_pairs and (judge_error := select_loader(ctx.engine, record.content).check_files()):
        parts.append(f"Whether it replaces an older memory will be judged later, as {judge_error}.")
    return " ".join(parts)
