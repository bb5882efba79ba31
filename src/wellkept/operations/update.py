"""Updates a memory. Every change creates a version, and the previous one is kept."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Annotated, Any

from wellkept.core import indexing
from wellkept.core.context import Context
from wellkept.core.encryption import (
    check_ciphertext,
    decrypt_with_key,
    decrypt_with_password,
    encrypt_with_key,
    encrypt_with_password,
)
from wellkept.core.judgement import review_explicit_links
from wellkept.core.links import apply_associations, link_stored_memories
from wellkept.core.lookup import find_record
from wellkept.core.password_attempts import limit_password_attempts
from wellkept.core.project_resolution import (
    choose_project,
    get_tagged_project,
    remove_other_project_tags,
    resolve_project_name,
)
from wellkept.core.record_writer import NormalizedRecord, normalize_record, open_writer
from wellkept.domain.constraints import (
    MAX_CONTENT_BYTES,
    OFFLOAD_ADVICE,
    Content,
    Fraction,
    JsonObject,
    MemoryId,
    MemoryType,
    Name,
    Password,
    Scope,
    Tags,
)
from wellkept.domain.links import Associations
from wellkept.domain.records import COMPLETABLE_TYPES, DEFAULT_IMPORTANCE, Record
from wellkept.errors import Conflict, InvalidInput
from wellkept.operations.get import Memory, build_memory_view
from wellkept.storage import records
from wellkept.storage.database import Transaction
from wellkept.validation import Arguments, describe_field


@dataclass(frozen=True)
class Update(Arguments):
    memory_id: MemoryId
    _: KW_ONLY
    content: Annotated[Content | None, describe_field("Replaces the content.")] = None
    append: Annotated[Content | None, describe_field("Goes on a new line after the content.")] = None
    title: Annotated[Name | None, describe_field("A new title.")] = None
    clear_title: Annotated[bool, describe_field("Remove the title, so that the first line is used.")] = False
    tags: Annotated[Tags | None, describe_field("Replaces the tags.")] = None
    memory_type: Annotated[MemoryType | None, describe_field("A new type.")] = None
    importance: Annotated[Fraction | None, describe_field("A new importance.")] = None
    associations: Annotated[Associations, describe_field("Links to add or change; weight 0 removes one.")] = ()
    scope: Annotated[Scope | None, describe_field("Moves it to the current project or the global tier.")] = None
    project: Annotated[Name | None, describe_field("Moves it to this project.")] = None
    done: Annotated[bool | None, describe_field("Closes or reopens a goal or todo.")] = None
    extra: Annotated[JsonObject | None, describe_field("Replaces the extra object.")] = None
    password: Annotated[Password | None, describe_field("Its password, if it has one.")] = field(
        default=None, repr=False
    )
    encrypted: Annotated[bool, describe_field("The new content is ciphertext that the client made.")] = False


@dataclass(frozen=True, kw_only=True)
class Updated(Memory):
    memory_id: str
    index_pending: bool
    masked: Sequence[str] = ()
    stripped: Sequence[str] = ()
    message: str

    def markdown(self) -> str:
        return f"{self.message}\n\n{super().markdown()}"


def update_memory(ctx: Context, request: Update) -> Updated:
    if replace(request, password=None, encrypted=False) == Update(request.memory_id):
        raise InvalidInput("There is nothing to change. Give content, append, title, tags or another field.")
    if request.title is not None and request.clear_title:
        raise InvalidInput("Give either title or clear_title, not both.")
    while True:
        if result := _try_update(ctx, request):
            return result


def _try_update(ctx: Context, request: Update) -> Updated | None:
    """Return None if a password-protected memory changed meanwhile: scrypt is too slow to run under the lock."""
    with ctx.read_transaction() as tx:
        snapshot = find_record(tx, request.memory_id)
    _check_updatable(snapshot, request)
    rewritten = _rewrite_text(ctx, snapshot, request)
    with ctx.read_transaction() as tx:
        expected = _apply_changes(ctx, tx, snapshot, rewritten, request, register=False).record
    needs_passages = indexing.needs_new_passages(snapshot, expected) or snapshot.visibility == "public"
    prepared = indexing.prepare_passages(ctx.engine, [expected])[0] if needs_passages else None

    with open_writer(ctx, [prepared] if prepared else []) as writer:
        # Read again under the lock: two agents may append at once.
        tx = writer.tx
        record = old = find_record(tx, snapshot.id)
        writer.link_tracker.watch_links(old.seq)
        _check_updatable(old, request)
        if (old.title, old.content) != (snapshot.title, snapshot.content):
            if old.seal == "password":
                return None
            rewritten = _rewrite_text(ctx, old, request)
        normalized = _apply_changes(ctx, tx, old, rewritten, request, register=True)
        if normalized.record != old:
            record = writer.edit_record(old, normalized.with_changes(author=ctx.caller.author or old.author))
        apply_associations(tx, record, request.associations, zero_weight_removes=True)
    if prepared and (record.content, record.project) != (old.content, old.project):
        link_stored_memories(ctx, [(record, prepared)])
    if record.content != old.content and not record.is_sealed and not request.associations:
        review_explicit_links(ctx, old, record)
    with ctx.read_transaction() as tx:
        # Changing a sealed memory is not a way to read it.
        view = build_memory_view(
            ctx, tx, replace(record, content="", title="Sealed") if record.is_sealed else record, paged=True
        )
    return Updated(
        **vars(view),
        memory_id=record.id,
        index_pending=prepared is not None and prepared.is_pending,
        masked=normalized.masked,
        stripped=normalized.stripped,
        message=" ".join([f"Updated {record.id}: it is at version {record.version}.", *normalized.notes]),
    )


def _check_updatable(old: Record, request: Update) -> None:
    if old.kind != "memory":
        raise InvalidInput(f"{old.id} is a stored {old.kind}, which never changes. Save a memory, or delete it.")
    type_ = request.memory_type or old.type
    if request.done and type_ not in COMPLETABLE_TYPES:
        raise InvalidInput(f"Only a goal or todo can be done, and this is a {type_}. Change its memory_type first.")


def _apply_changes(
    ctx: Context, tx: Transaction, old: Record, rewritten: Record, request: Update, *, register: bool
) -> NormalizedRecord:
    """Return `old` with the title and content of `rewritten`, and the other changes of `request`."""
    type_ = request.memory_type or old.type
    changes: dict[str, Any] = {"importance": request.importance, "done": request.done, "extra": request.extra}
    if request.importance is None and old.importance == DEFAULT_IMPORTANCE[old.type]:
        changes["importance"] = DEFAULT_IMPORTANCE[type_]
    new = replace(old, type=type_, **{name: value for name, value in changes.items() if value is not None})
    new = replace(new, title=rewritten.title, content=rewritten.content)
    return normalize_record(_apply_tags_and_project(ctx, tx, new, request, register=register), old)


def _rewrite_text(ctx: Context, record: Record, request: Update) -> Record:
    title, content = record.title, record.content
    changes_content = request.content is not None or request.append is not None
    if record.seal == "password":
        with limit_password_attempts(ctx, record, request.password):
            title, content = decrypt_with_password(content, request.password)
    elif request.password or (request.encrypted and not record.seal):
        raise InvalidInput("An update cannot seal a memory, as its old versions would stay readable. Save a new one.")
    elif record.seal and changes_content:
        if request.append or not request.encrypted:
            raise InvalidInput(
                "This memory is encrypted by its client. Send all of its new ciphertext, as `encrypted`."
            )
        check_ciphertext(request.content or "")
    elif record.burn_key:
        title, content = decrypt_with_key(content, record.burn_key)
    if not changes_content and request.title is None and not request.clear_title:
        return record

    title = None if request.clear_title else request.title or title
    content = request.content or content
    if request.append:
        content = content.removesuffix("\n") + "\n" + request.append
        if (size := len(content.encode())) > MAX_CONTENT_BYTES:
            raise InvalidInput(
                f"The content would have {size:,} bytes, and the limit is {MAX_CONTENT_BYTES:,}. {OFFLOAD_ADVICE}."
            )
    if record.seal == "password":
        title, content = None, encrypt_with_password(title, content, request.password or "")
    elif record.burn_key:
        title, content = None, encrypt_with_key(title, content, record.burn_key)
    return replace(record, title=title, content=content)


def _apply_tags_and_project(
    ctx: Context, tx: Transaction, record: Record, request: Update, *, register: bool
) -> Record:
    """Return `record` with the tags and project of `request`."""
    new_tags = request.tags or ()
    tags = record.tags if request.tags is None else tuple(new_tags)
    if not (request.scope or request.project or get_tagged_project(new_tags)):
        return replace(record, tags=tags)
    target_project = choose_project(new_tags, request.scope, request.project, ctx.caller.project)
    if target_project is None and request.scope == "project":
        raise InvalidInput("Scope 'project' needs a current project, and there is none. Give `project`.")
    project = resolve_project_name(tx, target_project, register=register)
    conflicting_record = records.find_by_topic(tx, project, record.topic_key) if record.topic_key else None
    if conflicting_record and conflicting_record.seq != record.seq:
        raise Conflict(
            f"Memory {conflicting_record.id} already has the topic {record.topic_key!r} there. Update or delete it."
        )
    return replace(record, tags=remove_other_project_tags(project, tags), project=project)
