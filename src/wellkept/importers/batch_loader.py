"""Sends files to a store in batches. Each batch commits, so running an interrupted import again resumes it."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import batched, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from wellkept.batching import split_into_batches
from wellkept.core.embedding_progress import listen_to_embedding
from wellkept.domain.constraints import MAX_LINES
from wellkept.importers.options import ImportOptions
from wellkept.importers.parse_results import ParseFailure
from wellkept.importers.user_routing import route_entries
from wellkept.operations.bulk_import import Ingested
from wellkept.operations.origin_reconciliation import OriginsReconciled, OriginsRetired
from wellkept.operations.reimport import ImportedUpdated
from wellkept.text.markdown import format_count, format_preview

if TYPE_CHECKING:
    from wellkept.importers.file_reader import ImportEntry, ImportReader
    from wellkept.importers.origin_tracker import OriginTracker


BATCH_LINES = 250
BATCH_BYTES = 1_000_000  # Small, as other clients wait while a batch is written.
MAX_REPORTED_ITEMS = 1_000

_MAX_NAMED_USERS = 10
_LINE_COUNTS = ("added", "revised", "known", "skipped", "pending", "masked")


class ImportTarget(Protocol):
    """The operations of a Store that an import calls."""

    def for_user(self, user: str) -> ImportTarget: ...
    @property
    def user(self) -> str | None: ...
    @property
    def import_lines(self) -> Callable[..., Ingested]: ...
    @property
    def update_imported(self) -> Callable[..., ImportedUpdated]: ...
    @property
    def reconcile_origins(self) -> Callable[..., OriginsReconciled]: ...
    @property
    def retire_origins(self) -> Callable[..., OriginsRetired]: ...


@dataclass(frozen=True)
class ImportProblem:
    file: str
    message: str
    line: int | None = None
    item: int | None = None  # In a file that is one JSON document, counted from 1.

    def __str__(self) -> str:
        location = f", line {self.line}" if self.line else f", item {self.item}" if self.item else ""
        return f"{self.file}{location}: {self.message}"


@dataclass(frozen=True, kw_only=True)
class ImportReport:
    added: int
    revised: int
    known: int
    moved: int  # Imported earlier, and now moved to the named project.
    removed: int  # Soft-deleted, as their note or entity is no longer in its source.
    restored: int  # Removed by an earlier import, and back in their source.
    skipped: int
    pending: int
    masked: int
    ignored: int  # Files in a directory or zip that were not imported.
    opted_out: int  # Logs of directories that have opted out of capture.
    failed: int
    problems: Sequence[ImportProblem]  # The first MAX_REPORTED_ITEMS.
    warnings: Sequence[str] = ()  # The first MAX_REPORTED_ITEMS.
    ignored_by_reason: Mapping[str, int] = field(default_factory=dict)
    users: Mapping[str, int] = field(default_factory=dict)  # The end users who received lines, with their line counts.

    def markdown(self) -> str:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in self.ignored_by_reason.items())
        counts_by_text = {
            f"{self.revised:,} revised": self.revised,
            f"{self.moved:,} moved": self.moved,
            f"{self.removed:,} hidden, as removed from their source": self.removed,
            f"{self.restored:,} restored, as back in their source": self.restored,
            f"{self.known:,} already known": self.known,
            f"{self.skipped:,} left out, as their channel was deleted": self.skipped,
            f"{self.masked:,} with secrets masked": self.masked,
            f"{self.pending:,} found by words only until `wellkept reindex` runs with the model": self.pending,
            f"{format_count(self.ignored, 'file')} passed over ({reasons})": self.ignored,
            f"{format_count(self.opted_out, 'file')} left out, of directories that opted out": self.opted_out,
            format_count(self.failed, "problem"): self.failed,
        }
        parts = [f"Added {format_count(self.added, 'record')}", *(text for text, n in counts_by_text.items() if n)]
        return "\n".join(["; ".join(parts) + ".", *self._describe_users(), *self.warnings])

    def _describe_users(self) -> list[str]:
        if not self.users:
            return []
        names = [f"{format_preview(user)} ({count:,})" for user, count in islice(self.users.items(), _MAX_NAMED_USERS)]
        rest = ", …" if len(self.users) > _MAX_NAMED_USERS else "."
        return [
            f"Items with a user_id went to {format_count(len(self.users), 'end user')}: {', '.join(names)}{rest} "
            "Select one with WELLKEPT_USER or `for_user`."
        ]


def import_paths(paths: Sequence[Path], target: ImportTarget, options: ImportOptions) -> ImportReport:
    from wellkept.importers.file_reader import ImportReader  # Every command imports this module, and few need readers.

    return _BatchLoader(ImportReader(paths, options), target, options).run_import()


class _BatchLoader:
    def __init__(self, reader: ImportReader, target: ImportTarget, options: ImportOptions) -> None:
        self._reader, self._target, self._options = reader, target, options
        self._counts: Counter[str] = Counter()
        self._user_counts: Counter[str] = Counter()
        self._problems: list[ImportProblem] = []
        self._warnings: list[str] = []
        self._stored_bytes = self._reported_bytes = 0

    def run_import(self) -> ImportReport:
        for batch in split_into_batches(self._prepare_entries(), BATCH_LINES, BATCH_BYTES):
            entries_by_user: dict[str | None, list[ImportEntry]] = {}
            for user, entry in batch:
                entries_by_user.setdefault(user, []).append(entry)
            with listen_to_embedding(self._report_progress):
                for user, entries in entries_by_user.items():
                    self._store_batch(user, entries)
            self._report_progress(1)
            self._stored_bytes = self._reported_bytes
        formats, counts = self._reader.formats, self._counts
        if formats.origin_tracker.origins:
            self._retire_removed(formats.origin_tracker)
        # `import_lines` has counted as known what `update_imported` changed.
        counts["known"] = max(counts["known"] - counts["moved"] - counts["restored"] - counts["edited"], 0)
        counts["revised"] += counts["edited"]
        return ImportReport(
            **{name: counts[name] for name in (*_LINE_COUNTS, "moved", "removed", "restored", "failed")},
            ignored=self._reader.skipped.total(),
            ignored_by_reason=dict((+self._reader.skipped).most_common()),
            opted_out=formats.opted_out_count,
            problems=tuple(self._problems),
            users=dict(+self._user_counts),
            warnings=tuple(map(_replace_surrogates, [*formats.warnings, *self._warnings][:MAX_REPORTED_ITEMS])),
        )

    def _prepare_entries(self) -> Iterator[tuple[tuple[str | None, ImportEntry], int]]:
        for user, entry in route_entries(self._reader, self._target.user, self._warnings):
            prepared_entry, size = _prepare_entry(entry, self._options.project)
            yield (user, prepared_entry), size

    def _report_progress(self, batch_fraction: float) -> None:
        position = self._stored_bytes + int(batch_fraction * (self._reader.bytes_read - self._stored_bytes))
        self._reported_bytes = max(self._reported_bytes, position)  # A reader can pass over a file twice.
        if self._options.progress:
            self._options.progress(self._reported_bytes, self._reader.total_bytes)

    def _store_batch(self, user: str | None, batch: Sequence[ImportEntry]) -> None:
        target = self._target if user is None else self._target.for_user(user)
        errors = {i: entry.value.message for i, entry in enumerate(batch) if isinstance(entry.value, ParseFailure)}
        valid_indexes = [i for i in range(len(batch)) if i not in errors]
        lines = [batch[i].value for i in valid_indexes]
        self._update_imported(target, [line for line in lines if isinstance(line, dict) and "content" in line])
        result = target.import_lines(lines, defer_embed=self._options.defer_embed)
        if user is not None:
            self._user_counts[user] += len(lines) - len(result.problems)
        all_errors = sorted([*errors.items(), *((valid_indexes[p.line - 1], p.message) for p in result.problems)])
        self._counts.update({name: getattr(result, name) for name in _LINE_COUNTS}, failed=len(all_errors))
        for i, message in all_errors[: MAX_REPORTED_ITEMS - len(self._problems)]:
            self._problems.append(
                ImportProblem(_replace_surrogates(batch[i].file), message, batch[i].line, batch[i].item)
            )
        self._add_warnings(result.warnings)

    def _update_imported(self, target: ImportTarget, lines: Sequence[dict[str, Any]]) -> None:
        """This precedes `import_lines`, which would duplicate a memory that is to move, and skip a retired one."""
        project, tracked_origins = self._options.project, self._reader.formats.origin_tracker.origins
        origins = [
            origin for line in lines if isinstance(origin := line.get("origin"), str) and origin in tracked_origins
        ]
        if not project:
            lines = [line for line in lines if line.get("channel") and line.get("updated_at") and not line.get("id")]
        if lines or origins:
            result = target.update_imported(
                lines, origins=origins, project=project, defer_embed=self._options.defer_embed
            )
            self._counts.update(moved=result.moved, restored=result.restored, edited=result.revised)
            self._add_warnings(result.warnings)

    def _retire_removed(self, tracker: OriginTracker) -> None:
        reconciled = self._target.reconcile_origins(origins=list(tracker.origins), links=tracker.links)
        self._add_warnings(reconciled.warnings)
        candidates = (
            {"id": memory.id, "origin": origin}
            for memory in reconciled.other_memories
            for origin in tracker.iter_removed_origins(memory.ref)
        )
        for batch in batched(candidates, MAX_LINES):
            result = self._target.retire_origins(memories=batch)
            self._counts["removed"] += len(result.retired)
            self._add_warnings(
                [
                    *(
                        f"Hid {m.ref!r}, which left its source. `wellkept restore {m.id}` undoes this."
                        for m in result.retired
                    ),
                    *(
                        f"Kept {m.ref!r} ({m.id}), which left its source but was edited or shared here."
                        for m in result.kept
                    ),
                    *result.warnings,
                ]
            )

    def _add_warnings(self, warnings: Sequence[str]) -> None:
        self._warnings += warnings[: MAX_REPORTED_ITEMS - len(self._warnings)]


def _replace_surrogates(text: str) -> str:
    """A file name need not be valid Unicode."""
    return text.encode(errors="replace").decode()


def _prepare_entry(entry: ImportEntry, project: str | None) -> tuple[ImportEntry, int]:
    """Return the entry and its size. A value that JSON cannot encode fails here, so that its batch does not."""
    value = entry.value
    if isinstance(value, ParseFailure):
        return entry, 0
    # `project` overrides a project that was detected from a directory, but not one that the line names.
    if (
        project
        and isinstance(value, dict)
        and "content" in value
        and ("project_path" in value or not value.get("project"))
    ):
        value = value | {"project": project, "project_identity": None, "project_path": None}
    try:
        return replace(entry, value=value), len(json.dumps(value, ensure_ascii=False, allow_nan=False).encode())
    except UnicodeEncodeError:
        message = "The line holds a lone surrogate, which is not valid Unicode. Remove it."
    except RecursionError:
        message = "The line is nested too deeply. Flatten it."
    except ValueError:
        message = "The line holds NaN or an infinite number, which JSON does not allow. Use null."
    return replace(entry, value=ParseFailure(message)), 0
