"""Checks of the store and the models. They change no record and download nothing."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from wellkept.core.context import Caller, Context, Engine
from wellkept.domain.diagnostics import Check
from wellkept.embedding.loader import create_loaders
from wellkept.embedding.model_files import find_model
from wellkept.errors import WellkeptError
from wellkept.file_sync.reindex import find_file_discrepancies
from wellkept.llm.endpoint import find_endpoint
from wellkept.maintenance.repair import check_leaks, describe_namespace
from wellkept.settings import Settings
from wellkept.storage import records
from wellkept.storage.connect import DATABASE_FILE
from wellkept.storage.maintenance import IndexCounts, check_integrity, count_index_entries
from wellkept.storage.migrations import get_format_version
from wellkept.text.markdown import format_count, format_preview

_PRIVATE_NAMES = (DATABASE_FILE, "config.toml", "memories")


def check_data_directory(settings: Settings) -> Iterator[Check]:
    home = settings.home
    if not home.is_dir():
        return
    if not os.access(home, os.W_OK):
        yield Check("folder", "fault", f"{home} cannot be written. Make it writable, or set WELLKEPT_HOME.")
    elif (
        os.name != "nt"
        and _is_accessible_to_others(home)
        and any(_is_accessible_to_others(home / name) for name in _PRIVATE_NAMES)
    ):
        remedy = f"Run `chmod 700 {shlex.quote(str(home))}`."
        yield Check("folder", "fault", f"Other users can read the data directory. {remedy}")
    else:
        yield Check("folder", "ok", str(home))


def _is_accessible_to_others(path: Path) -> bool:
    return path.exists() and bool(path.stat().st_mode & 0o077)


def check_store(engine: Engine, namespace: str | None) -> Iterator[Check]:
    """Check `namespace`, or all namespaces if it is None."""
    with engine.database.read_global(engine.now()) as tx:
        namespaces, integrity_errors = [namespace] if namespace else records.list_namespaces(tx), check_integrity(tx)
        description = f"{'SQLite' if tx.dialect == 'sqlite' else 'PostgreSQL'}, format {get_format_version(tx)}"
        all_counts = (
            []
            if integrity_errors
            else [count_index_entries(tx.for_namespace(name), engine.embedding_model_id) for name in namespaces]
        )
    if integrity_errors:
        remedy = (
            "Try `wellkept export`. Then move it aside, and import that, restore a backup or run `wellkept reindex`."
        )
        yield Check(
            "store", "fault", f"The database is damaged ({format_preview('; '.join(integrity_errors), 200)}). {remedy}"
        )
        return
    yield Check(
        "store", "ok", f"{description}, with {format_count(sum(counts.records for counts in all_counts), 'record')}."
    )
    index_checks = [
        check for name, counts in zip(namespaces, all_counts, strict=True) for check in _check_index(name, counts)
    ]
    yield from index_checks or [Check("index", "ok", "Every record is found by words and by meaning.")]
    yield from check_leaks(engine, namespace)
    for name in namespaces:
        messages = find_file_discrepancies(Context(engine, Caller(namespace=name)))
        omitted = [f"There are {len(messages) - 10:,} more. Run `wellkept reindex`."] if len(messages) > 10 else []
        yield from (Check("files", "note", message) for message in messages[:10] + omitted)


def _check_index(namespace: str, counts: IndexCounts) -> Iterator[Check]:
    location = describe_namespace(namespace)
    rebuild = "Run `wellkept reindex --force`."
    if counts.unindexed:
        yield Check(
            "index", "fault", f"Recall cannot find {format_count(counts.unindexed, 'record')}{location}. {rebuild}"
        )
    if counts.orphans:
        yield Check(
            "index",
            "fault",
            f"The index has {format_count(counts.orphans, 'passage')} of no record{location}. {rebuild}",
        )
    if counts.pending:
        remedy = "Run `wellkept reindex`, or leave it to a running server."
        yield Check(
            "index", "note", f"Only words find {format_count(counts.pending, 'pending record')}{location}. {remedy}"
        )


def check_model(settings: Settings) -> Check:
    if find_model(settings.model) is None:
        remedy = "Run `wellkept setup` to fetch it."
        return Check("model", "fault", f"{settings.model} is not on this machine, so recall uses words only. {remedy}")
    loader, *other_loaders = create_loaders(settings.model, 0)
    if loader.get_model() is None:
        return Check("model", "fault", f"Recall uses words only, as {loader.error_message}.")
    for other_loader in other_loaders:
        if other_loader.get_model() is None:
            return Check("model", "fault", f"Judging or capturing waits, as {other_loader.error_message}.")
    return Check("model", "ok", f"{settings.model} loads.")


def check_language_model(settings: Settings) -> Iterator[Check]:
    if settings.llm_model:
        try:
            yield Check("llm", "ok", f"{find_endpoint(settings).model} is configured. No request was sent.")
        except WellkeptError as error:
            yield Check("llm", "fault", str(error))
