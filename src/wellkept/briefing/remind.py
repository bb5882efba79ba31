"""Selects the few records that are worth adding to a prompt. Usually there are none."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from wellkept.briefing.formatting import Note, build_note, format_injected_block
from wellkept.briefing.prompt_terms import extract_subject_terms, is_routine
from wellkept.core.context import Context
from wellkept.core.lookup import find_channel
from wellkept.core.project_resolution import resolve_project_name
from wellkept.core.result_ranking import ANSWER_PROBABILITY, Match, RankedRecord, ResultRanker, compute_project_boosts
from wellkept.core.retrieval import find_matches, prepare_query
from wellkept.domain.constraints import Name, QueryText
from wellkept.domain.links import get_superseding_links
from wellkept.domain.records import PERSONAL_TYPES
from wellkept.storage import channels, records
from wellkept.storage.search import Filter, Flag
from wellkept.text.normalization import normalize_text
from wellkept.text.query import Query
from wellkept.text.sentences import split_typed_sentences
from wellkept.validation import Arguments, decode_json_string, describe_field

DEFAULT_REMINDER_COUNT = 3
MAX_SEEN = 2_000
# A rule bears on a task without answering it, so it needs less relevance than an answer.
RULE_PROBABILITY = 0.25
# A standing rule also qualifies by `Match.similarity`. In the training stores, 12% of idle prompts reach this.
RULE_SIMILARITY = 0.96

_STANDING_RULE_TYPES = ("feedback", "preference")
_RULE_TYPES = (*_STANDING_RULE_TYPES, "identity", "procedure", "failure_pattern", "decision")
_MAX_REMINDER_COUNT = 8
_CANDIDATE_COUNT = 10
_MAX_NOTE_LENGTH = 600
_MAX_QUERY_LENGTH = 240
_MAX_QUERY_COUNT = 3
_MIN_NEW_TERMS = 2


@dataclass(frozen=True)
class Remind(Arguments):
    prompt: Annotated[QueryText, describe_field("What the user just wrote.")]
    _: KW_ONLY
    channel: Annotated[Name | None, describe_field("The id of this conversation's channel, which is left out.")] = None
    seen: Annotated[
        Sequence[Name],
        Field(max_length=MAX_SEEN),
        BeforeValidator(decode_json_string),
        describe_field("The ids of those already shown."),
    ] = ()
    max_results: Annotated[int, describe_field("The most to return.", ge=1, le=_MAX_REMINDER_COUNT)] = (
        DEFAULT_REMINDER_COUNT
    )


@dataclass(frozen=True)
class Reminders:
    memories: Sequence[Note]

    def markdown(self) -> str:
        if not self.memories:
            return "Nothing stored clearly fits."
        return format_injected_block(note.format_line() for note in self.memories)


def select_reminders(ctx: Context, request: Remind) -> Reminders:
    prompt_terms = extract_subject_terms(request.prompt)
    if not prompt_terms:
        return Reminders(())
    search_filter, matches = _find_candidates(ctx, request)
    notes = []
    with ctx.read_transaction() as tx:
        project = (search_filter.projects or (None,))[0]
        ranker = ResultRanker(ctx, tx, compute_project_boosts(project), search_filter)
        hits = ranker.rank_matches(matches, _CANDIDATE_COUNT, RULE_PROBABILITY)
        seen_records = records.get_by_ids(tx, request.seen).values() if hits else ()
        displayed_texts = [normalize_text(record.searchable_text) for record in seen_records]
        # Saved memories come first, so that the message that one was captured from is left out as a repeat.
        for hit in sorted(hits, key=lambda hit: hit.record.kind == "message"):
            text = normalize_text(hit.record.searchable_text)
            is_repeat = any(
                text == other or (hit.record.kind == "message" and other in text) for other in displayed_texts
            )
            if not is_repeat and _is_informative(ctx, hit, prompt_terms):
                displayed_texts.append(text)
                notes.append(build_note(ctx, hit, tx.now, _MAX_NOTE_LENGTH))
    return Reminders(tuple(notes[: request.max_results]))


def _find_candidates(ctx: Context, request: Remind) -> tuple[Filter, list[Match]]:
    """Search as a recall does, but with no query syntax, and never in another project."""
    queries = [prepare_query(ctx.engine, Query(text)) for text in _split_prompt(request.prompt)]
    with ctx.search_transaction() as (tx, search):
        channel = find_channel(tx, request.channel) if request.channel else None
        projects = (resolve_project_name(tx, ctx.caller.project), None)
        excluded_seqs = set(channels.list_seqs_after(tx, channel.id, 0) if channel else ())
        search_filter = Filter(projects, excluded_seqs=excluded_seqs)

        def find_all_matches(**fields: Any) -> list[Match]:
            narrower = replace(search_filter, **fields)
            return [match for query in queries for match in find_matches(search, query, narrower, _CANDIDATE_COUNT)]

        # Each kind is ranked apart, or old prompts, which resemble a new one most, would displace the rules.
        matches = find_all_matches(flags=Flag.MEMORY) + find_all_matches()
        matches += [
            # As a score, the similarity orders the rules of both types together.
            match._replace(relevance=max(match.relevance, RULE_PROBABILITY), score=match.similarity)
            for memory_type in _STANDING_RULE_TYPES
            for match in find_all_matches(type=memory_type)
            if match.similarity >= RULE_SIMILARITY
        ]
    best_matches = {match.seq: match for match in sorted(matches, key=lambda match: match.relevance)}
    return search_filter, list(best_matches.values())


def _split_prompt(prompt: str) -> list[str]:
    """Return the first sentences and the last, since another subject in a query dilutes a match."""
    sentences = [sentence for sentence in split_typed_sentences(prompt) if extract_subject_terms(sentence)] or [prompt]
    return list(dict.fromkeys(text[:_MAX_QUERY_LENGTH] for text in (*sentences[: _MAX_QUERY_COUNT - 1], sentences[-1])))


def _is_informative(ctx: Context, hit: RankedRecord, prompt_terms: set[int]) -> bool:
    record = hit.record
    threshold = RULE_PROBABILITY if record.type in _RULE_TYPES else ANSWER_PROBABILITY
    if hit.relevance < threshold or get_superseding_links(hit.links):
        return False
    if record.type in PERSONAL_TYPES:
        return record.author in (None, ctx.caller.author)
    if is_routine(prompt_terms):
        return record.type in _RULE_TYPES
    if record.kind != "message":
        return True
    # A message that a memory was captured from would bring back a rule that has been replaced or deleted since.
    if any(link.relation == "result_of" and not link.outgoing for link in hit.links):
        return False
    # An earlier asking of the same thing matches best of all, and tells nothing.
    text = record.searchable_text[hit.span[0] : hit.span[1]].strip()
    is_bare_question = text.endswith("?") and not any(mark in text for mark in (". ", "! ", "\n"))
    new_terms = extract_subject_terms(text) - prompt_terms
    return not (is_bare_question or len(new_terms) < _MIN_NEW_TERMS)
