"""Saves a batch of memories in one transaction."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Annotated, Any

from wellkept.core import indexing
from wellkept.core.context import Context
from wellkept.core.links import link_stored_memories
from wellkept.core.record_writer import open_writer
from wellkept.domain.constraints import MAX_BULK_BYTES, MAX_LINES
from wellkept.errors import Conflict, InvalidInput, NotFound, Unavailable
from wellkept.extraction.save import Derivation, SaveRequest, SaveResult, build_save_result, derive_metadata
from wellkept.operations.save import build_outcome, normalize_request, store_memory
from wellkept.validation import Arguments, describe_field, limit_count, parse_arguments

MAX_BATCH_PASSWORDS = 10  # Each takes about 0.25 s to hash.


@dataclass(frozen=True)
class SaveMany(Arguments):
    items: Annotated[
        Sequence[Mapping[str, Any]],
        limit_count(MAX_LINES),
        describe_field("The arguments of `save` for each memory, except `extract`. At most 1,000."),
    ]


@dataclass(frozen=True)
class SavedMany:
    """Iterating over it, or indexing it, gives the result for each memory, in order. `similar` is empty in them."""

    results: Sequence[SaveResult]
    warnings: Sequence[str] = ()

    def __iter__(self) -> Iterator[SaveResult]:
        return iter(self.results)

    def __len__(self) -> int:
        return len(self.results)

    def __getitem__(self, index: int) -> SaveResult:
        return self.results[index]


def save_many(ctx: Context, request: SaveMany) -> SavedMany:
    derivations = [derive_metadata(ctx, item) for item in _parse_items(request.items)]
    items = [item for item, _, _ in derivations]
    drafts = []
    for index, item in enumerate(items):
        with _name_failed_item(index):
            drafts.append(normalize_request(ctx, item))
    prepared: dict[int, indexing.PreparedPassages] = {}
    for defer_embed in (False, True):
        indexes = [index for index, item in enumerate(items) if item.defer_embed == defer_embed]
        records = [drafts[index][1].record for index in indexes]
        prepared |= zip(indexes, indexing.prepare_passages(ctx.engine, records, defer_embed=defer_embed), strict=True)
    stored, stated_at = [], 0
    with open_writer(ctx, prepared.values(), defer_embed=all(item.defer_embed for item in items)) as writer:
        for index, (item, (project, normalized)) in enumerate(zip(items, drafts, strict=True)):
            stated_at = max(normalized.record.stated_at, stated_at + 1)  # A later item can replace an earlier one.
            with _name_failed_item(index):
                stored.append(store_memory(writer, item, project, normalized, stated_at))
    with suppress(Unavailable):  # The batch is committed, so it must not be reported as failed.
        link_stored_memories(ctx, [(memory.record, prepared[index]) for index, memory in enumerate(stored)])
    results = []
    for index, (item, derived_by, notes) in enumerate(derivations):
        outcome = build_outcome(ctx, item, stored[index], prepared[index], similar=())
        outcome = replace(outcome, message=" ".join([outcome.message, *filter(None, notes)]))
        results.append(build_save_result(outcome, Derivation(derived_by=derived_by)))
    return SavedMany(tuple(results))


def _parse_items(argument_sets: Sequence[Mapping[str, Any]]) -> list[SaveRequest]:
    items, total_bytes = [], 0
    for index, arguments in enumerate(argument_sets):
        with _name_failed_item(index):
            items.append(item := parse_arguments(SaveRequest, arguments))
            if item.extract:
                raise InvalidInput("A batch cannot use `extract`. Call `save` for that memory.")
            if (total_bytes := total_bytes + len(item.content.encode())) > MAX_BULK_BYTES:
                raise InvalidInput(f"The batch exceeds the limit of {MAX_BULK_BYTES:,} bytes of content. Split it.")
    if (password_count := sum(item.password is not None for item in items)) > MAX_BATCH_PASSWORDS:
        raise InvalidInput(f"The batch has {password_count:,} passwords, and the limit is {MAX_BATCH_PASSWORDS}.")
    return items


@contextmanager
def _name_failed_item(index: int) -> Iterator[None]:
    try:
        yield
    except (InvalidInput, NotFound, Conflict) as error:
        raise type(error)(f"The batch was not saved, because of items[{index}]. {error}") from None
