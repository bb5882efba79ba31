"""Converts a search hit to a card: a highlighted excerpt, and the reasons for the match."""

from dataclasses import dataclass
from datetime import datetime

from markupsafe import Markup

from wellkept.core.result_ranking import RankedRecord
from wellkept.domain.links import get_successor_links
from wellkept.domain.records import Record
from wellkept.http.pages.template_filters import highlight_terms, is_markdown, split_title, strip_markdown
from wellkept.operations.excerpts import extract_excerpt
from wellkept.operations.page_search import SearchPage, compile_prefix_pattern
from wellkept.text.dates import parse_period
from wellkept.text.markdown import format_preview, get_title
from wellkept.text.query import compile_phrase_pattern
from wellkept.text.tokenization import extract_content_terms, fold_accents
from wellkept.timestamps import to_datetime

_EXCERPT_CHARACTERS = 320
_CONTEXT_CHARACTERS = 20_000  # On each side of a hit's passage, in which the query's words are searched.
_MAX_LISTED_WORDS = 6


@dataclass(frozen=True)
class Card:
    record: Record
    href: str
    heading: Markup | None
    text: Markup
    relevance: float
    reasons: list[str]
    warnings: list[str]


def build_card(hit: RankedRecord, result: SearchPage, now: datetime, *, is_public: bool) -> Card:
    record, query = hit.record, result.query.text if result.query else ""
    heading, text = _build_excerpt(hit, query)
    terms, prefixes = extract_content_terms(query), [word for word in result.prefixes if extract_content_terms(word)]
    return Card(
        record,
        f"/s/{record.share_token}" if is_public else f"/m/{record.id}",
        highlight_terms(heading, terms, prefixes) if heading else None,
        highlight_terms(text, terms, prefixes),
        hit.relevance,
        _explain_match(hit, result, now),
        _list_warnings(hit),
    )


def _build_excerpt(hit: RankedRecord, query: str) -> tuple[str | None, str]:
    """Return the heading and the text of a card."""
    record = hit.record
    passage, full_text = extract_excerpt(hit, query, _EXCERPT_CHARACTERS).strip(), record.searchable_text.strip()
    heading, text = record.title, passage
    if is_markdown(record):
        if record.kind != "message":
            heading, text = split_title(get_title(record), full_text)[0], split_title(get_title(record), passage)[1]
        text = strip_markdown(text) or ("" if heading else passage)
    start = "" if full_text.startswith(passage) else "… "
    return heading, start + text + ("" if full_text.endswith(passage) else " …")


def _list_warnings(hit: RankedRecord) -> list[str]:
    warnings = ["Done"] if hit.record.done else []
    if any(link.relation == "contradicts" for link in hit.links):
        warnings.append("Contradicted")
    if get_successor_links(hit.links):
        warnings.append("Superseded")
    return warnings


def _explain_match(hit: RankedRecord, result: SearchPage, now: datetime) -> list[str]:
    if result.query is None:
        return []
    record = hit.record
    context = record.searchable_text[max(0, hit.span[0] - _CONTEXT_CHARACTERS) : hit.span[1] + _CONTEXT_CHARACTERS]
    text = f"{record.title or ''}\n{record.sender or ''}\n{context}"
    record_terms = extract_content_terms(text)
    phrases = [phrase for phrase in result.query.phrases if compile_phrase_pattern(phrase).search(fold_accents(text))]
    words = dict.fromkeys(word.strip(".,;:!?()\"'") for word in result.query.text.split())
    matched_words = [word for word in words if not extract_content_terms(word).isdisjoint(record_terms)]
    reasons = [f"has the phrase “{format_preview(phrase, 60)}”" for phrase in phrases]
    if unquoted_words := [word for word in matched_words if not any(word in phrase for phrase in phrases)]:
        reasons.append(
            "has " + ", ".join(f"“{format_preview(word, 30)}”" for word in unquoted_words[:_MAX_LISTED_WORDS])
        )
    reasons += [
        f"has a word that starts with “{prefix}”"
        for prefix in result.prefixes
        if prefix not in matched_words
        and (extract_content_terms(prefix) or not hit.relevance)
        and compile_prefix_pattern(prefix).search(text)
    ]
    if hit.via:
        source = next((other.record for other in result.hits if other.record.id == hit.via.id), None)
        name = f"“{format_preview(get_title(source), 40)}”" if source else "another hit"
        reasons.append(f"linked ({hit.via.relation.replace('_', ' ')}) with {name}")
    reasons = reasons or [
        "close in meaning, or to the messages around it" if record.kind == "message" else "close in meaning"
    ]
    period = parse_period(result.query.text, now)
    if period and period[0] <= to_datetime(record.created_at) < period[1]:
        reasons.append("from the time that you named")
    return reasons
