"""The checks for leaks in stored data, and `doctor --repair`."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from wellkept.core.context import Caller, Context, Engine
from wellkept.domain.diagnostics import Check
from wellkept.domain.records import DEFAULT_NAMESPACE, PUBLIC_NAMESPACE
from wellkept.maintenance.capture_repair import find_global_captures, move_global_captures
from wellkept.maintenance.secret_repair import find_secrets, mask_secrets
from wellkept.storage import records
from wellkept.text.markdown import format_count

_MAX_LISTED_IDS = 5


def check_leaks(engine: Engine, namespace: str | None = None) -> Iterator[Check]:
    """Yield a fault for each kind of leak in `namespace`, or in all namespaces. Messages never quote a secret."""
    for ctx in _create_contexts(engine, namespace):
        location = describe_namespace(ctx.caller.namespace)
        if (findings := find_secrets(ctx)).count:
            counts = {"record": len(findings.record_ids), "channel": len(findings.channel_ids)}
            counts["other value"] = findings.other_value_count
            items = ", ".join(format_count(count, noun) for noun, count in counts.items() if count)
            ids = [record_id[:8] for record_id in findings.record_ids.values()][:_MAX_LISTED_IDS]
            examples = f" (such as {', '.join(ids)})" if ids else ""
            remedy = "Run `wellkept doctor --repair` to mask them permanently, and rotate them."
            yield Check("secrets", "fault", f"Unmasked secrets{location} are in {items}{examples}. {remedy}")
        if channel_ids := find_global_captures(ctx):
            items = format_count(len(channel_ids), "captured conversation")
            remedy = "Run `wellkept doctor --repair` to move each to its own project."
            yield Check("captures", "fault", f"Every project{location} can recall {items}. {remedy}")


def repair_leaks(engine: Engine, namespace: str | None, client_directories: Mapping[str, Path]) -> Iterator[Check]:
    """Repair what `check_leaks` finds, and yield what was done. Running it again completes an interrupted repair."""
    masked_count = moved_count = 0
    for ctx in (contexts := _create_contexts(engine, namespace)):
        masked_count += mask_secrets(ctx)
        moved_count += move_global_captures(ctx, client_directories)
        ctx.flush_changes()
        yield from (Check("repair", "note", warning) for warning in ctx.warnings)
    if contexts:
        contexts[0].remove_erased_data(thorough=True)
    message = (
        f"Masked secrets in {format_count(masked_count, 'item')}, and moved "
        f"{format_count(moved_count, 'conversation')} out of the global tier."
    )
    yield Check("repair", "ok", message + (" Backups and your own files are unchanged." if masked_count else ""))


def describe_namespace(namespace: str) -> str:
    return "" if namespace == DEFAULT_NAMESPACE else f" in the namespace {namespace}"


def _create_contexts(engine: Engine, namespace: str | None) -> Sequence[Context]:
    """The public archive is left out: its copies follow their originals."""
    with engine.database.read_global() as tx:
        namespaces = [namespace] if namespace else records.list_namespaces(tx)
    return [Context(engine, Caller(namespace=name)) for name in namespaces if name != PUBLIC_NAMESPACE]
