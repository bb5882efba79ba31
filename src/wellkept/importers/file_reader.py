"""Turns files, directories and archives into one stream of lines in the native format."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from wellkept.errors import InvalidInput
from wellkept.importers import archives, skip_rules
from wellkept.importers.archives import ExpansionBudget
from wellkept.importers.directory_walk import walk_directory
from wellkept.importers.format_detection import KNOWN_FORMATS, detect_format
from wellkept.importers.format_reader import FormatReader
from wellkept.importers.options import ImportOptions
from wellkept.importers.parse_results import ParsedValue, ParseFailure
from wellkept.importers.sources import TEXT_SUFFIXES, Source, build_read_error, create_disk_source

_FORMATS_WITH_ATTACHMENTS = ("chatgpt", "claude-ai", "slack", "telegram", "whatsapp")


@dataclass(frozen=True)
class ImportEntry:
    """A line of the native format, or a ParseFailure, and its location."""

    value: ParsedValue
    file: str
    line: int | None = None
    item: int | None = None  # In a file that is one JSON document.


@dataclass(frozen=True)
class _Position:
    """How a file was reached."""

    is_explicit: bool  # Whether the user named it.
    is_in_explicit_path: bool  # Whether the user named it, or the outermost archive around it.
    allows_notes: bool = True
    archive_depth: int = 0
    budget: ExpansionBudget | None = None


class ImportReader:
    """One pass over the paths. A file that fails yields a ParseFailure, and the others are still read."""

    def __init__(self, paths: Sequence[Path], options: ImportOptions) -> None:
        self.formats = FormatReader(options)
        self.skipped: Counter[str] = Counter()  # Files that were not imported, by reason.
        self._failures: list[ImportEntry] = []
        self._sources_by_path = [(path, self._list_sources(path)) for path in paths]
        self._current: Source | None = None
        self._completed_bytes = self._recognized_count = self._note_count = 0
        self.total_bytes = sum(source.size for _, sources in self._sources_by_path for source in sources or ())

    @property
    def bytes_read(self) -> int:
        """An estimate of how many of `total_bytes` have been read."""
        return self._completed_bytes + (int(self._current.size * self._current.fraction_read) if self._current else 0)

    def __iter__(self) -> Iterator[ImportEntry]:
        yield from self._failures
        for path, sources in self._sources_by_path:
            if sources is not None:
                yield from self._read_path(path, sources)
        yield from (ImportEntry(link, file_name) for file_name, link in self.formats.resolve_links())

    def _list_sources(self, path: Path) -> list[Source] | None:
        def record_error(error: OSError) -> None:
            failure = ParseFailure(str(build_read_error(error)))
            self._failures.append(ImportEntry(failure, str(error.filename or path)))

        try:
            if path.is_dir():
                return list(walk_directory(path, self.skipped, record_error))
            source = create_disk_source(path)
        except OSError as error:
            record_error(error)
            return None
        if path.is_file():
            return [source]
        failure = ParseFailure("The path is a pipe or a device. Save its data to a file first.")
        self._failures.append(ImportEntry(failure, str(path)))
        return None

    def _read_path(self, path: Path, sources: Sequence[Source]) -> Iterator[ImportEntry]:
        recognized_count, note_count, is_directory = self._recognized_count, self._note_count, path.is_dir()
        for self._current in sources:
            yield from self._read_file(self._current, _Position(not is_directory, not is_directory))
            self._completed_bytes, self._current = self._completed_bytes + self._current.size, None
        if is_directory and self._note_count > note_count:  # One without any note may be an unmounted drive.
            self.formats.origin_tracker.add_directory(path)
        if self._recognized_count == recognized_count:
            cause = "The directory has no file in a known format" if is_directory else "The file's format is unknown"
            yield ImportEntry(ParseFailure(f"{cause}. Known formats: {KNOWN_FORMATS}."), str(path))

    def _read_file(self, source: Source, position: _Position) -> Iterator[ImportEntry]:
        try:
            if source.suffix in skip_rules.COMPRESSED_SUFFIXES or source.is_zip():
                yield from self._read_archive(source, position)
            elif (file_format := detect_format(source, is_explicit=position.is_explicit)) is None:
                self.skipped[skip_rules.UNKNOWN_FORMAT] += 0 if position.is_explicit else 1
            elif file_format.name == "note" and not position.allows_notes:
                self.skipped[skip_rules.ATTACHMENT] += 1
            else:
                self._recognized_count += 1
                self._note_count += 1 if file_format.name == "note" else 0
                for number, value in self.formats.read_values(source, file_format, is_explicit=position.is_explicit):
                    location = {"line" if file_format.is_line_based else "item": number or None}
                    yield ImportEntry(value, source.name, **location)
        except InvalidInput as error:
            self._recognized_count += 1
            yield ImportEntry(ParseFailure(str(error)), source.name)

    def _read_archive(self, source: Source, position: _Position) -> Iterator[ImportEntry]:
        if position.archive_depth == archives.MAX_ARCHIVE_DEPTH:
            self.skipped[skip_rules.TOO_DEEP] += 1
            raise InvalidInput(
                f"Archives are nested more than {archives.MAX_ARCHIVE_DEPTH} deep. Unpack the outer ones."
            )
        budget = position.budget or ExpansionBudget(source.size)
        position = replace(position, archive_depth=position.archive_depth + 1, budget=budget)
        if source.suffix in skip_rules.COMPRESSED_SUFFIXES:
            with archives.open_decompressed(source, budget) as content:
                yield from self._read_file(content, position)
            return
        with archives.open_zip_members(source, budget, self.skipped) as members:
            # A document in a chat export, or in a zip that the user did not name, is not the user's note.
            allows_notes = position.allows_notes and position.is_in_explicit_path and not any(map(_is_chat, members))
            note_count = self._note_count
            for member in members:
                yield from self._read_file(member, replace(position, is_explicit=False, allows_notes=allows_notes))
            if self._note_count > note_count:
                self.formats.origin_tracker.add_zip(source.path, {member.path for member in members})


def _is_chat(member: Source) -> bool:
    """Return whether `member` shows that its zip is a chat export, which can hold attachments."""
    is_candidate = member.suffix == ".json" or (member.suffix in TEXT_SUFFIXES and "/" not in member.relative_path)
    try:
        file_format = detect_format(member, is_explicit=False) if is_candidate else None
    except InvalidInput:
        return False  # The error is reported when the member is read.
    return file_format is not None and file_format.name in _FORMATS_WITH_ATTACHMENTS
