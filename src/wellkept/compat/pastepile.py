"""Pastepile's view of memory: named sessions, previews without bodies, and the public archive."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field, replace
from datetime import datetime
from typing import Annotated, Any

from pydantic import AfterValidator

from wellkept.core.context import Context
from wellkept.core.lookup import find_record
from wellkept.core.project_resolution import get_tagged_project
from wellkept.core.record_writer import to_public_record
from wellkept.core.result_ranking import RankedRecord
from wellkept.domain.constraints import Content, Name, Password, QueryText, Tags
from wellkept.domain.projects import ALL_PROJECTS
from wellkept.domain.records import PUBLIC_NAMESPACE, Record
from wellkept.errors import InvalidInput, NotFound, Unauthorized
from wellkept.operations.excerpts import extract_excerpt
from wellkept.operations.get import Get, get_memory
from wellkept.operations.recall import Recall, retrieve_records
from wellkept.operations.response_size import MAX_RESPONSE_BYTES, fit_to_size
from wellkept.operations.save import Save, save_memory
from wellkept.operations.share import SHARE_TOKEN, create_archive_context, find_shared_record, read_shared_memory
from wellkept.operations.timeline import GetTimeline, Timeline, get_timeline
from wellkept.operations.views import build_record_url
from wellkept.storage import records
from wellkept.text.identifiers import mask_identifier
from wellkept.text.markdown import format_count, format_preview, format_quote, get_title
from wellkept.text.query import parse_query
from wellkept.timestamps import DAY, format_rfc3339, to_datetime
from wellkept.validation import Arguments, OneOf, describe_field

_PREVIEW_CHARACTERS = 160
_RECENCY_WEIGHT, _RECENCY_HALF_LIFE = 0.05, 30 * DAY
_SHARED_URL = re.compile(r"/s/([^/?]*)")

Kind = Annotated[str, OneOf("conversation", "decision", "code", "research", "note", "log")]
Limit = Annotated[int, describe_field("The maximum number of results.", ge=1, le=100)]
SearchQuery = Annotated[QueryText, describe_field('Words to match. A "quoted phrase" is required, and -word excludes.')]
Session = Annotated[Name, describe_field("The name of a piece of work, of your choosing.")]
# A URL's fragment may be a key, which must not be sent to a server.
IdOrUrl = Annotated[Name, AfterValidator(lambda id_or_url: id_or_url.partition("#")[0])]


@dataclass(frozen=True)
class RecallPastes(Arguments):
    query: Annotated[
        SearchQuery | None, describe_field("Words to match; phrases and -exclusions work. Omit it to list the latest.")
    ] = None
    _: KW_ONLY
    tags: Annotated[Tags, describe_field("Only those with all of these tags.")] = ()
    kind: Annotated[Kind | None, describe_field("Only this kind.")] = None
    limit: Limit = 20


@dataclass(frozen=True)
class SearchPastes(Arguments):
    query: SearchQuery
    _: KW_ONLY
    scope: Annotated[Annotated[str, OneOf("mine", "public")] | None, describe_field("Default: mine, given a key.")] = (
        None
    )
    limit: Limit = 20


@dataclass(frozen=True)
class Remember(Arguments):
    session: Session
    content: Annotated[Content, describe_field("The whole current state of the work. At most 50,000 bytes.")]
    _: KW_ONLY
    title: Annotated[Name | None, describe_field("Default: the first line.")] = None
    kind: Annotated[Kind | None, describe_field("Default: note.")] = None
    tags: Annotated[Tags, describe_field("Labels to filter by.")] = ()


@dataclass(frozen=True)
class PasteTimeline(Arguments):
    id: Annotated[IdOrUrl | None, describe_field("A memory's id or URL.")] = None
    _: KW_ONLY
    session: Annotated[Name | None, describe_field("A session's name, in place of an id.")] = None


@dataclass(frozen=True, kw_only=True)
class GetPaste(PasteTimeline):
    version: Annotated[int | None, describe_field("Default: the current one.", ge=1, lt=2**31)] = None
    password: Annotated[Password | None, describe_field("Its password, if it has one.")] = field(
        default=None, repr=False
    )


@dataclass(frozen=True, kw_only=True)
class _PasteMetadata:
    id: str
    title: str
    session: str | None
    url: str
    kind: str
    tags: Sequence[str]
    updated_at: datetime

    def heading(self) -> str:
        optional_fields = ([f"session {self.session}"] if self.session else []) + (
            [f"tags {', '.join(self.tags)}"] if self.tags else []
        )
        return format_preview(
            " · ".join([self.title, self.id, self.url, self.kind, format_rfc3339(self.updated_at), *optional_fields]),
            2000,
        )


@dataclass(frozen=True, kw_only=True)
class Preview(_PasteMetadata):
    preview: str


@dataclass(frozen=True, kw_only=True)
class Paste(_PasteMetadata):
    content: str
    version: int | None = None  # None when read through a shared URL.
    seal: str | None = None
    burn_after_read: bool = False

    def markdown(self) -> str:
        notes = [f"Version {self.version}."] if self.version else []
        if self.burn_after_read:
            notes.append("This read erased it.")
        if self.seal == "encrypted":
            notes.append("This is ciphertext: open its whole URL in a browser, or with `wellkept get`.")
        return f"{self.heading()}\n{' '.join(notes)}\n\n{self.content}"


@dataclass(frozen=True)
class Previews:
    results: Sequence[Preview]
    total_found: int
    message: str

    def markdown(self) -> str:
        return "\n\n".join(
            [self.message, *(f"{item.heading()}\n{format_quote(item.preview)}" for item in self.results)]
        )


@dataclass(frozen=True)
class Remembered:
    id: str
    url: str
    version: int
    action: str
    message: str

    def markdown(self) -> str:
        return f"{self.message}\n{self.url}"


def recall_pastes(ctx: Context, request: RecallPastes) -> Previews:
    query_text = parse_query(request.query or "").text
    recall_request = Recall(
        request.query,
        mode="hybrid" if query_text else "recent",
        sort_by="updated",
        max_results=request.limit,
        memory_type=request.kind,
        tags=request.tags,
        project=ALL_PROJECTS,
        passive=ctx.caller.namespace == PUBLIC_NAMESPACE,
    )
    retrieval = retrieve_records(ctx, recall_request, memories_only=True, strict=True)

    def compute_sort_score(hit: RankedRecord) -> float:
        return hit.sort_score + _RECENCY_WEIGHT * float(
            0.5 ** (max(0, retrieval.now - hit.record.stated_at) / _RECENCY_HALF_LIFE)
        )

    hits = sorted(retrieval.hits, key=compute_sort_score, reverse=True) if query_text else retrieval.hits

    def build_result(count: int, max_length: int) -> Previews:
        results = tuple(
            Preview(
                preview=format_preview(extract_excerpt(hit, query_text, max_length), max_length),
                **vars(_build_metadata(ctx, hit.record)),
            )
            for hit in hits[:count]
        )
        message = f"Showing {count} of {format_count(retrieval.total, 'match', 'matches')}. Get one by id for its body."
        empty_message = "Nothing matches. Do not assume that a memory exists somewhere that you have not looked."
        return Previews(results, retrieval.total, " ".join([message if results else empty_message, *retrieval.notes]))

    return fit_to_size(build_result, [hit.record.content for hit in hits], _PREVIEW_CHARACTERS, MAX_RESPONSE_BYTES)


def search_pastes(ctx: Context, request: SearchPastes) -> Previews:
    if request.scope == "mine" and ctx.caller.namespace == PUBLIC_NAMESPACE:
        raise Unauthorized("Searching your own memory needs an API key. Send one, or use scope 'public'.")
    search_context = create_archive_context(ctx.engine) if request.scope == "public" else ctx
    return recall_pastes(search_context, RecallPastes(request.query, limit=request.limit))


def remember_session(ctx: Context, request: Remember) -> Remembered:
    if get_tagged_project(request.tags):
        raise InvalidInput("A session belongs to no project. Leave out the 'project:' tag.")
    with ctx.read_transaction() as tx:
        old = records.find_by_topic(tx, None, mask_identifier(request.session))
    saved = save_memory(
        ctx,
        Save(
            request.content,
            memory_type=request.kind or (old.type if old else "note"),
            title=request.title,
            tags=request.tags,
            scope="global",
            topic_key=request.session,
        ),
    )
    return Remembered(saved.record.id, saved.url, saved.record.version, saved.action, saved.message)


def get_paste(ctx: Context, request: GetPaste) -> Paste:
    try:
        record = _find_own_record(ctx, request)
    except NotFound:
        if not (token := _parse_share_token(request.id or "")):
            raise
        return _read_shared_paste(ctx, token, request)
    memory = get_memory(ctx, Get(record.id, version=request.version, password=request.password))
    version_fields: dict[str, Any] = {
        "title": memory.title,
        "kind": memory.memory_type,
        "tags": memory.tags,
        "updated_at": memory.updated_at,
    }
    return Paste(
        **vars(_build_metadata(ctx, record)) | version_fields,
        content=memory.content,
        version=memory.version,
        seal=memory.seal,
        burn_after_read=memory.burn_after_read,
    )


def get_paste_timeline(ctx: Context, request: PasteTimeline) -> Timeline:
    return get_timeline(ctx, GetTimeline(_find_own_record(ctx, request).id))


def _find_own_record(ctx: Context, request: PasteTimeline) -> Record:
    """Return the memory in the caller's namespace that `request.session` or `request.id` identifies."""
    if (request.id is None) == (request.session is None):
        raise InvalidInput("Give either id or session.")
    if ctx.caller.namespace == PUBLIC_NAMESPACE:
        raise NotFound("Without an API key, only a shared URL can be read. Give one, or send a key.")
    if token := _parse_share_token(request.id or ""):
        with suppress(NotFound):
            owner, shared = find_shared_record(ctx.engine, token)
            if owner.caller.namespace == ctx.caller.namespace:
                return shared
    with ctx.read_transaction() as tx:
        if request.session:
            record = records.find_by_topic(tx, None, mask_identifier(request.session))
        else:
            record = find_record(tx, (request.id or "").rstrip("/").rpartition("/")[2])
    if record is None or record.kind != "memory":
        raise NotFound(
            f"No saved memory has the id or session {request.session or request.id!r}. pastepile_recall lists them."
        )
    return record


def _parse_share_token(id_or_url: str) -> str | None:
    """Return the token in a shared URL, or in an id from the public archive."""
    token = match[1] if (match := _SHARED_URL.search(id_or_url)) else id_or_url.replace("-", "")
    return token if SHARE_TOKEN.fullmatch(token) else None


def _read_shared_paste(ctx: Context, token: str, request: GetPaste) -> Paste:
    record = find_shared_record(ctx.engine, token)[1]
    if request.version is not None:
        raise InvalidInput("A shared URL shows the current version only. Leave out version.")
    shared = read_shared_memory(ctx.engine, token, request.password)
    return Paste(
        **vars(replace(_build_metadata(ctx, to_public_record(record)), title=shared.title)),
        content=shared.content,
        seal=shared.seal,
        burn_after_read=shared.burn_after_read,
    )


def _build_metadata(ctx: Context, record: Record) -> _PasteMetadata:
    return _PasteMetadata(
        id=record.id,
        title=get_title(record),
        session=None if record.project else record.topic_key,
        url=build_record_url(ctx, record),
        kind=record.type,
        tags=record.tags,
        updated_at=to_datetime(record.updated_at),
    )
