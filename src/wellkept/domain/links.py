"""Links as callers specify them, and the rules for which link supersedes a record."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from wellkept.domain.constraints import MAX_ASSOCIATIONS, Fraction, Name
from wellkept.domain.records import COMPATIBLE_RELATION, DEFAULT_LINK_WEIGHT, RELATIONS, Link, Record
from wellkept.validation import Arguments, OneOf, decode_json_string, drop_blank_arguments

# Thresholds on the judge's probability that one memory replaces another.
DOUBTFUL_CONFIDENCE = 0.25  # From here on, the pair is linked and offered for review.
REPLACING_CONFIDENCE = 0.5  # The older memory is marked, and follows the newer in a recall.
HIGH_CONFIDENCE = 0.8  # The older memory leaves briefings and reminders, and the pair needs no review.


@dataclass(frozen=True)
class Association(Arguments):
    """A link from the memory being saved or updated to another."""

    target_id: Name
    relation_type: Annotated[str, OneOf(*RELATIONS)] = "related_to"
    weight: Fraction = DEFAULT_LINK_WEIGHT


def _coerce_associations(value: Any) -> Any:
    value = decode_json_string(value)
    items = value if isinstance(value, list | tuple) else [value]
    return [
        vars(item) if isinstance(item, Association) else drop_blank_arguments(decode_json_string(item))
        for item in items
    ]


Associations = Annotated[
    Sequence[Association], Field(max_length=MAX_ASSOCIATIONS), BeforeValidator(_coerce_associations)
]


def resolve_link_directions(
    record: Record,
    stored_links: Sequence[Link],
    *,
    is_in_scope: Callable[[str | None], bool] | None = None,
    as_of: int | None = None,
) -> list[Link]:
    """Return the links as readers see them.

    An automatic link points from the memory that was stated last. It is dropped if the user has decided the pair, or
    if `is_in_scope` rejects its other end's project: a project's memory replaces a global one only in that project.
    """
    decided_seqs = {
        link.other_seq
        for link in stored_links
        if not link.automatic and link.relation in ("updates", COMPATIBLE_RELATION)
    }

    def get_order(seq: int, created_at: int, stated_at: int) -> tuple[int, int]:
        return created_at if as_of is not None and stated_at > as_of else stated_at, seq

    order = get_order(record.seq, record.created_at, record.stated_at)
    resolved_links = []
    for link in stored_links:
        if link.relation == COMPATIBLE_RELATION or (as_of is not None and link.other_created_at > as_of):
            continue
        if not link.automatic:
            resolved_links.append(link)
        elif link.other_seq not in decided_seqs and (is_in_scope is None or is_in_scope(link.other_project)):
            is_newer = order > get_order(link.other_seq, link.other_created_at, link.other_stated_at)
            resolved_links.append(replace(link, outgoing=is_newer))
    return resolved_links


def get_successor_links(links: Sequence[Link], min_confidence: float = REPLACING_CONFIDENCE) -> list[Link]:
    """Return the resolved links to memories that replace their record: explicit ones first, then newest first."""
    return _get_replacement_links(links, min_confidence, outgoing=False)


def get_predecessor_links(links: Sequence[Link], min_confidence: float = REPLACING_CONFIDENCE) -> list[Link]:
    """Return the resolved links to memories that their record replaces, in the same order."""
    return _get_replacement_links(links, min_confidence, outgoing=True)


def get_superseding_links(links: Sequence[Link]) -> list[Link]:
    """Return the resolved links that keep their record out of briefings and reminders."""
    return get_successor_links(links, HIGH_CONFIDENCE)


def _get_replacement_links(links: Sequence[Link], min_confidence: float, *, outgoing: bool) -> list[Link]:
    replacements = (
        link
        for link in links
        if link.relation == "updates"
        and link.outgoing == outgoing
        and (not link.automatic or link.confidence >= min_confidence)
    )
    return sorted(replacements, key=lambda link: (link.automatic, -link.other_stated_at, -link.other_seq))
