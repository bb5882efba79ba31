"""A save that may first split its text into facts, or fill in its metadata. A model error never fails it."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Annotated, get_args

from wellkept.core.context import Context
from wellkept.core.links import apply_associations
from wellkept.core.project_resolution import describe_scope
from wellkept.core.record_writer import Action, describe_normalization
from wellkept.domain.links import Association
from wellkept.operations.offload import Offload, offload_text
from wellkept.operations.save import Save, Saved, SaveOutcome, save_memory
from wellkept.text.markdown import format_count
from wellkept.text.secrets import Masker
from wellkept.validation import describe_field

if TYPE_CHECKING:
    from wellkept.extraction.facts import Extraction

Extract = Annotated[bool | None, describe_field("Split it into facts, and save each on its own.")]
AutoDerive = Annotated[bool, describe_field("Fill in a missing title, type and tags, by the helper model or by rules.")]

_METHODS = {"model": "the language model", "rules": "rules"}


@dataclass(frozen=True)
class SaveRequest(Save):
    _: KW_ONLY
    extract: Extract = None
    auto_derive: AutoDerive = False


@dataclass(frozen=True, kw_only=True)
class Derivation:
    """What `extract` and `auto_derive` did."""

    status: str | None = None  # "extracted" or "verbatim".
    saved: Sequence[str] = ()
    saved_titles: Sequence[str] = ()
    counts: Mapping[str, int] | None = None
    source_id: str | None = None  # The offload that holds the whole text.
    extracted_by: str | None = None  # "model" or "rules".
    derived_by: str | None = None

    def listing(self) -> list[str]:
        return [f"- {id_}: {title}" for id_, title in zip(self.saved, self.saved_titles, strict=True)]


@dataclass(frozen=True, kw_only=True)
class SaveResult(Derivation, Saved):
    """If facts were extracted, the fields of a plain save describe the first."""

    def markdown(self) -> str:
        return "\n".join([self.message, *self.listing()]) if self.status == "extracted" else super().markdown()


def handle_save(ctx: Context, request: SaveRequest) -> SaveResult:
    return build_save_result(*save_with_extraction(ctx, request))


def build_save_result(outcome: SaveOutcome, derivation: Derivation) -> SaveResult:
    record = outcome.record
    return SaveResult(
        memory_id=record.id,
        success=True,
        action=outcome.action,
        version=record.version,
        title=outcome.title,
        memory_type=record.type,
        tags=record.tags,
        project=record.project,
        url=outcome.url,
        index_pending=outcome.index_pending,
        similar=outcome.similar,
        masked=outcome.masked,
        stripped=outcome.stripped,
        message=outcome.message,
        status=derivation.status,
        saved=derivation.saved,
        saved_titles=derivation.saved_titles,
        counts=derivation.counts,
        source_id=derivation.source_id,
        extracted_by=derivation.extracted_by,
        derived_by=derivation.derived_by,
    )


def save_with_extraction(
    ctx: Context, request: SaveRequest, default_type: str | None = None
) -> tuple[SaveOutcome, Derivation]:
    """If facts are extracted, the outcome has the first one's record and a message about all of them."""
    should_extract = _is_extraction_default() if request.extract is None else request.extract
    request = replace(request, defer_embed=False) if should_extract else request
    has_type, masker = request.memory_type is not None, Masker()
    extraction, source_id, notes = None, None, []
    if should_extract and (
        _is_sealed(request) or request.visibility != "private" or request.expires_in or request.topic_key
    ):
        notes.append("Saved verbatim: a memory that is sealed, is shared, expires or has a topic_key is not split.")
    elif should_extract:
        from wellkept.extraction.facts import extract_facts

        extraction = extract_facts(ctx.engine.settings, masker.text(request.content))

        template = "Split by {}." if extraction.facts else "Saved verbatim, because {} found nothing to split."
        notes += [template.format(_METHODS[extraction.method]), extraction.error or ""]
    request, derived_by, derivation_notes = derive_metadata(ctx, request, extraction.error if extraction else None)
    notes += derivation_notes
    request = replace(request, memory_type=request.memory_type or default_type)
    if extraction and extraction.facts:
        outcomes, source_id = _save_facts(ctx, request, extraction, retype=derived_by is not None and not has_type)
        outcome = _combine_outcomes(outcomes, source_id, masker.found)
    else:
        outcome = save_memory(ctx, request)
        outcomes = [outcome]
    outcome = replace(outcome, message=" ".join(dict.fromkeys(filter(None, [outcome.message, *notes]))))
    derivation = _summarize_extraction(outcomes, extraction, source_id) if should_extract else Derivation()
    return outcome, replace(derivation, derived_by=derived_by)


def derive_metadata(
    ctx: Context, request: SaveRequest, model_error: str | None = None
) -> tuple[SaveRequest, str | None, list[str]]:
    """Apply `request.auto_derive`. Return the request, the method that filled it in, and notes for the caller."""
    if request.auto_derive and _is_sealed(request):
        return request, None, ["Nothing is derived from a sealed memory."]
    if not request.auto_derive or (request.title and request.memory_type and request.tags):
        return request, None, []
    request, derived_by, error_message = _fill_missing_metadata(ctx, request, model_error)
    return request, derived_by, [f"Missing metadata was filled in by {_METHODS[derived_by]}.", error_message or ""]


def _is_sealed(request: SaveRequest) -> bool:
    """Sealed text is never sent to a model, and a derived title or tag would reveal it."""
    return bool(request.password or request.encrypted or request.burn_after_read)


def _is_extraction_default() -> bool:
    return os.environ.get("MEMO_SAVE_EXTRACT", "").strip().lower() in ("1", "true", "yes", "on")


def _fill_missing_metadata(
    ctx: Context, request: SaveRequest, error_message: str | None
) -> tuple[SaveRequest, str, str | None]:
    from wellkept.extraction.metadata import suggest_metadata

    suggestion = suggest_metadata(ctx.engine.settings, Masker().text(request.content), error_message=error_message)
    filled_request = replace(
        request,
        title=request.title or suggestion.title,
        memory_type=request.memory_type or suggestion.type,
        tags=request.tags or suggestion.tags,
        # A type that was only guessed must not make the memory global.
        scope=request.scope or (None if request.memory_type else "project"),
    )
    return filled_request, suggestion.method, suggestion.error


def _save_facts(
    ctx: Context, request: SaveRequest, extraction: Extraction, *, retype: bool
) -> tuple[list[SaveOutcome], str]:
    """Saving the first fact validates the links before anything else is stored, and determines the project."""
    from wellkept.extraction.metadata import guess_type

    first, *other_requests = (
        replace(request, content=fact, title=None, memory_type=guess_type(fact) if retype else request.memory_type)
        for fact in extraction.facts
    )
    results = [save_memory(ctx, first)]
    project = results[0].record.project
    source_offload = Offload(request.content, title=request.title, project=project, scope=None if project else "global")
    source_id = offload_text(ctx, source_offload).id
    part_of = Association(source_id, "part_of")
    with ctx.write_transaction() as tx:
        apply_associations(tx, results[0].record, [part_of], zero_weight_removes=False)
    results += [save_memory(ctx, replace(fact, associations=(*fact.associations, part_of))) for fact in other_requests]
    return results, source_id


def _combine_outcomes(outcomes: Sequence[SaveOutcome], source_id: str, masked_in_source: Sequence[str]) -> SaveOutcome:
    first = outcomes[0]
    masked = tuple(dict.fromkeys([*masked_in_source, *first.masked]))
    fact_count = format_count(len({outcome.record.id for outcome in outcomes}), "fact")
    scope = describe_scope(first.record.project)
    summary = f"Saved {fact_count} in {scope}, each part of offload {source_id}, the whole text."
    return replace(
        first,
        masked=masked,
        similar=(),
        index_pending=any(outcome.index_pending for outcome in outcomes),
        message=" ".join([summary, *describe_normalization(masked, first.stripped)]),
    )


def _summarize_extraction(
    outcomes: Sequence[SaveOutcome], extraction: Extraction | None, source_id: str | None
) -> Derivation:
    titles = {outcome.record.id: outcome.title for outcome in outcomes}
    actions = Counter(outcome.action for outcome in outcomes)
    counts = {"saved": len(titles), **{action: actions[action] for action in get_args(Action)}}
    return Derivation(
        status="extracted" if source_id else "verbatim",
        saved=tuple(titles),
        saved_titles=tuple(titles.values()),
        counts=counts | {"dropped": extraction.dropped if extraction else 0},
        source_id=source_id,
        extracted_by=extraction.method if extraction else None,
    )
