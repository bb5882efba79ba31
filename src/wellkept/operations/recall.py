"""The recall operation: its request, and hits that show the matching passage within a size limit."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from datetime import datetime, tzinfo
from typing import Annotated, Any

from pydantic import Field

from wellkept.core.context import Context
from wellkept.core.lookup import resolve_channel_filter
from wellkept.core.maintenance_tasks import reembed_outdated_records
from wellkept.core.project_resolution import get_tagged_project, list_hidden_projects, resolve_project_name
from wellkept.core.result_ranking import RankedRecord, Via, compute_project_boosts
from wellkept.core.retrieval import PreparedQuery, RetrievalResult, list_records, prepare_query, search_records
from wellkept.domain.constraints import Count, Fraction, JsonObject, Name, QueryText, Tags, Time
from wellkept.domain.links import get_successor_links
from wellkept.domain.projects import ALL_PROJECTS, PROJECT_TAG, normalize_project_name
from wellkept.domain.records import COMPLETABLE_TYPES, MEMORY_TYPES, OFFLOAD_TYPE
from wellkept.errors import InvalidInput
from wellkept.operations.excerpts import extract_excerpt
from wellkept.operations.response_size import DEFAULT_RESPONSE_BYTES, MAX_RESPONSE_BYTES, fit_to_size
from wellkept.operations.views import Entry, build_entry_fields
from wellkept.storage import record_queries
from wellkept.storage.search import Filter, Flag
from wellkept.text.dates import parse_period, parse_time_zone
from wellkept.text.identifiers import mask_project_name
from wellkept.text.markdown import format_count, format_preview, format_quote
from wellkept.text.query import parse_query
from wellkept.timestamps import to_micros
from wellkept.validation import Arguments, OneOf, describe_field

LONGEST_PASSAGE = 1_500
TRUNCATION_NOTICE = "shortened: get it by id for all of it"
EMPTY_RESULT_NOTICE = " Do not assume that one exists."

_BYTES_PER_HIT = 1_000
_SUMMARY_PREVIEW_LENGTH = 120

# A timestamp, or an expression such as "last week".
TimeExpression = Annotated[Time | Name, Field(union_mode="left_to_right")]


@dataclass(frozen=True)
class Recall(Arguments):
    query: Annotated[
        QueryText | None,
        describe_field('A question or keywords, for hybrid mode. "A phrase" ranks first; -word excludes.'),
    ] = None
    _: KW_ONLY
    max_results: Annotated[int, describe_field("How many to return.", ge=1, le=50)] = 10
    min_score: Annotated[Fraction | None, describe_field("Least relevance. 0 fills the list.")] = None
    memory_type: Annotated[
        Annotated[str, OneOf(*MEMORY_TYPES, OFFLOAD_TYPE)] | None,
        describe_field("Only this type. Typed mode needs it."),
    ] = None
    mode: Annotated[
        str,
        OneOf("hybrid", "recent", "important", "typed"),
        describe_field("Hybrid searches; the others list saved memories."),
    ] = "hybrid"
    sort_by: Annotated[
        Annotated[str, OneOf("recent", "importance", "most_accessed", "updated")] | None,
        describe_field("The order of a list."),
    ] = None
    tags: Annotated[Tags, describe_field("Only those with all of these tags.")] = ()
    done: Annotated[bool | None, describe_field("Only goals and todos that are done, or open.")] = None
    where: Annotated[JsonObject, describe_field("Only those whose extra has these values.")] = field(
        default_factory=dict
    )
    project: Annotated[Name | None, describe_field("Default: the current one, with global memories. '*': all.")] = None
    channel: Annotated[Name | None, describe_field("Only this channel, by name or id.")] = None
    after: Annotated[TimeExpression | None, describe_field("Only from this time on (RFC 3339, or 'last week').")] = None
    before: Annotated[TimeExpression | None, describe_field("Only before this time.")] = None
    as_of: Annotated[TimeExpression | None, describe_field("What held at this time, in its text of then.")] = None
    time_zone: Annotated[Name | None, describe_field("For dates in words, such as Asia/Tokyo. Default: yours.")] = None
    offset: Annotated[Count, describe_field("How many to skip, in a list.")] = 0
    passive: Annotated[bool, describe_field("Do not count this as a use of what it returns.")] = False
    full: Annotated[bool, describe_field("Return each hit's whole content.")] = False
    include_extra: Annotated[bool, describe_field("Return each hit's extra.")] = True


@dataclass(frozen=True, kw_only=True)
class Hit(Entry):
    relevance_score: float  # The probability that it answers the query.
    via: Via | None = None
    earlier_version: int | None = None  # Set if this is not the memory's current text.
    extra: Mapping[str, Any] = field(default_factory=dict)

    def warnings(self) -> list[str]:
        notes = super().warnings()
        if self.earlier_version:
            notes.append(f"version {self.earlier_version}, which has since been revised")
        if self.via:
            notes.append(f"reached by a link ({self.via.relation}) from {self.via.id}")
        return notes


@dataclass(frozen=True)
class Recalled:
    memories: Sequence[Hit]
    total_found: int
    summary: str

    @property
    def headline(self) -> str:
        return self.summary.partition("\n")[0]

    def markdown(self) -> str:
        parts = [self.headline]
        for number, hit in enumerate(self.memories, start=1):
            title = [] if hit.title.removesuffix("…") in hit.content else [f"**{format_preview(hit.title)}**"]
            notice = [TRUNCATION_NOTICE] if hit.truncated else []
            facts = [hit.id, *title, *hit.facts(), f"relevance {hit.relevance_score:.2f}", *hit.warnings(), *notice]
            parts.append(f"{number}. {' · '.join(facts)}\n{format_quote(hit.content)}")
        return "\n\n".join(parts)


def recall_memories(ctx: Context, request: Recall) -> Recalled:
    result = retrieve_records(ctx, request)
    entry_fields = [build_entry_fields(ctx, hit.record, hit.links, result.now) for hit in result.hits]
    query = result.query.text if result.query else ""

    def build_hit(index: int, content: str) -> Hit:
        hit = result.hits[index]
        return Hit(
            content=content,
            truncated=content != hit.record.content,
            relevance_score=round(hit.reported_relevance, 3),
            via=hit.via,
            earlier_version=hit.record.version if hit.is_earlier_version else None,
            **entry_fields[index],
        )

    def build_result(count: int, max_length: int) -> Recalled:
        hits = [
            build_hit(index, hit.record.content if request.full else extract_excerpt(hit, query, max_length))
            for index, hit in enumerate(result.hits[:count])
        ]
        summary = _format_summary(result, hits, min(max_length // 2, _SUMMARY_PREVIEW_LENGTH))
        return Recalled(tuple(hits), result.total, summary)

    if request.full:
        recalled = build_result(len(result.hits), LONGEST_PASSAGE)
    else:
        max_bytes = min(max(request.max_results * _BYTES_PER_HIT, DEFAULT_RESPONSE_BYTES), MAX_RESPONSE_BYTES)
        texts = [hit.record.searchable_text for hit in result.hits]
        recalled = fit_to_size(build_result, texts, LONGEST_PASSAGE, max_bytes)
    if not request.include_extra or not any(hit.record.extra for hit in result.hits):
        return recalled
    pairs = zip(recalled.memories, result.hits, strict=False)
    return replace(recalled, memories=tuple(replace(hit, extra=ranked.record.extra) for hit, ranked in pairs))


def retrieve_records(
    ctx: Context, request: Recall, *, memories_only: bool = False, strict: bool = False
) -> RetrievalResult:
    """`memories_only` leaves out messages and offloads.

    With `strict`, quoted phrases are required, exclusions hold for lists too, and no project gains in order.
    """
    if request.mode == "hybrid" and (request.query or "").strip():
        result = _run_search(ctx, request, memories_only, strict)
    elif request.mode != "hybrid" or request.done is not None or request.where:
        result = _run_listing(ctx, request, strict)
    else:
        raise InvalidInput("Hybrid mode needs a query. Give one, or use mode 'recent', 'important' or 'typed'.")
    if not request.passive:
        seqs = [hit.record.seq for hit in result.hits if hit.record.kind != "message"]
        ctx.engine.access_counter.record_accesses(ctx.caller.namespace, seqs, result.now)
    return result


def _format_summary(result: RetrievalResult, hits: Sequence[Hit], preview_length: int) -> str:
    scope = f" in project {format_preview(result.project)} and the global tier" if result.project else ""
    if result.query and not hits:
        sentences = [f"No direct answer is stored. No relevant memories found{scope}.{EMPTY_RESULT_NOTICE}"]
    elif not hits:
        sentences = [f"No memories found{scope}.{EMPTY_RESULT_NOTICE}"]
    elif result.has_answer:
        sentences = [f"Showing {len(hits)} of {format_count(result.total, 'match', 'matches')}{scope}."]
    else:
        sentences = [f"No direct answer is stored{scope}. Showing {len(hits)} that may be related."]
    if result.other_project_count:
        other_matches = format_count(result.other_project_count, "match", "matches")
        sentences.append(f"{other_matches} in other projects: use project '*' to see them.")
    lines = [
        f"{number}. [{hit.memory_type}] {format_preview(hit.content, preview_length)}"
        + (f" ({'; '.join(notes)})" if (notes := hit.warnings()) else "")
        for number, hit in enumerate(hits, start=1)
    ]
    return "\n".join([" ".join([*sentences, *result.notes]), *lines])


def _build_filter(ctx: Context, request: Recall) -> tuple[Filter, str | None]:
    """Return the filter of `request`, and the project whose records rank higher."""
    named = request.project and mask_project_name(normalize_project_name(request.project))
    as_of = resolve_time(ctx, request, "as_of")
    with ctx.read_transaction() as tx:
        current = named if named and named != ALL_PROJECTS else resolve_project_name(tx, ctx.caller.project)
        hidden_projects = None if named else list_hidden_projects(tx, ctx.caller.project)
        channel_id = request.channel and resolve_channel_filter(tx, request.channel)
        task_seqs = None if request.done is None else record_queries.list_task_seqs(tx, request.done, as_of)
    projects: tuple[str | None, ...] | None = None
    if tagged := get_tagged_project(request.tags):
        projects = (mask_project_name(tagged),)
    elif hidden_projects is not None:
        projects = hidden_projects or None
    elif current and named != ALL_PROJECTS:
        projects = (current, None)
    upper_bounds = (resolve_time(ctx, request, "before"), None if as_of is None else as_of + 1)
    search_filter = Filter(
        projects=projects,
        outside_projects=bool(hidden_projects) and not tagged,
        type=request.memory_type,
        channel=channel_id,
        after=resolve_time(ctx, request, "after"),
        before=min((bound for bound in upper_bounds if bound is not None), default=None),
        tags=[tag for tag in request.tags if not tagged or tag != PROJECT_TAG + tagged],
        extra=request.where,
        included_seqs=task_seqs,
    )
    return search_filter, current


def _get_time_zone(request: Recall) -> tzinfo | None:
    return parse_time_zone(request.time_zone) if request.time_zone else None


def resolve_time(ctx: Context, request: Recall, name: str) -> int | None:
    """A period in words stands for its start, or for its end in `as_of`."""
    value: datetime | str | None = getattr(request, name)
    if not isinstance(value, str):
        return to_micros(value)
    time_zone = _get_time_zone(request)
    period = parse_period(f"in {value}", ctx.engine.clock(), time_zone)
    period = period or parse_period(f"on {value}", ctx.engine.clock(), time_zone)
    if period is None or set(period.remainder.split()) - {"in", "on", "the"}:
        raise InvalidInput(
            f"Invalid '{name}': {value[:80]!r} is not a time. Give one such as 2026-03-01T09:30:00Z or 'last week'."
        )
    return to_micros(period.end) - 1 if name == "as_of" else to_micros(period.start)


def _run_listing(ctx: Context, request: Recall, strict: bool) -> RetrievalResult:
    if request.mode == "typed" and request.memory_type is None:
        raise InvalidInput("Typed mode needs memory_type. Give one, or use mode 'recent'.")
    return list_records(
        ctx,
        _build_filter(ctx, request)[0],
        order=request.sort_by or ("importance" if request.mode == "important" else "recent"),
        limit=request.max_results,
        offset=request.offset,
        exclusions=parse_query(request.query) if strict and request.query else None,
        as_of=resolve_time(ctx, request, "as_of"),
    )


def _run_search(ctx: Context, request: Recall, memories_only: bool, strict: bool) -> RetrievalResult:
    ctx.warm_up()
    query = prepare_query(ctx.engine, parse_query(request.query or ""), _get_time_zone(request))
    if not strict and (listing := _list_named_type(ctx, request, query)):
        return listing
    notes = []
    if query.is_lexical_only:
        notes.append(f"Searched by words only, as {ctx.engine.encoder_loader.error_message}.")
    elif not request.passive and reembed_outdated_records(ctx):
        notes.append(
            "Some records were embedded by another model, and are found by words only until a server or "
            "`wellkept reindex` has embedded them."
        )
    search_filter, current_project = _build_filter(ctx, request)
    result = search_records(
        ctx,
        query,
        replace(search_filter, flags=Flag.MEMORY) if memories_only else search_filter,
        limit=request.max_results,
        boosts={} if strict else compute_project_boosts(current_project),
        min_score=request.min_score,
        as_of=resolve_time(ctx, request, "as_of"),
        require_phrases=strict,
    )
    if ctx.judge_errors:
        notes.append(f"Some hits may be outdated without a mark, as {ctx.judge_errors[0]}.")
    return replace(result, notes=notes) if notes else result


def _list_named_type(ctx: Context, request: Recall, query: PreparedQuery) -> RetrievalResult | None:
    """Answer a query such as "open todos" with a list. None if it is another query, or nothing has that type."""
    if query.analyzed_query.list_request is None or query.query.phrases or query.query.exclusions:
        return None
    memory_type, done = query.analyzed_query.list_request
    if request.memory_type not in (None, memory_type):
        return None
    done = done if request.done is None and memory_type in COMPLETABLE_TYPES else request.done
    result = _run_listing(ctx, replace(request, memory_type=memory_type, done=done), strict=False)
    hits: list[RankedRecord] = sorted(
        result.hits, key=lambda hit: hit.record.done or bool(get_successor_links(hit.links))
    )
    return replace(result, hits=hits) if hits or done is not None else None
