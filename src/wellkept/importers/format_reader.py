"""Reads one file of a known format, and assigns its lines to the project that they came from."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from pathlib import Path, PurePath

from wellkept.domain.projects import find_repository_root
from wellkept.errors import InvalidInput
from wellkept.importers import (
    chatgpt,
    claude_ai,
    claude_ai_memory,
    claude_code_memory,
    csv_table,
    discord,
    mem0,
    slack,
    telegram,
    whatsapp,
)
from wellkept.importers.format_detection import Format
from wellkept.importers.json_stream import read_items, read_member
from wellkept.importers.jsonl import read_jsonl
from wellkept.importers.markdown_notes import MarkdownNoteReader
from wellkept.importers.mcp_memory import read_graph
from wellkept.importers.occurrence_counter import number_occurrences
from wellkept.importers.options import ImportOptions
from wellkept.importers.origin_tracker import OriginTracker
from wellkept.importers.parse_results import NumberedValues, ParseFailure
from wellkept.importers.sources import Source
from wellkept.importers.typed_prompts import mask_typed_prompts
from wellkept.text.json_values import JsonDict, coerce_object, parse_timestamp
from wellkept.transcripts.exclusion import is_session_excluded
from wellkept.transcripts.formats import READERS, create_session
from wellkept.transcripts.session import Session, get_project_fields


class FormatReader:
    """Holds the state that spans the files of one import."""

    def __init__(self, options: ImportOptions) -> None:
        self.origin_tracker = OriginTracker()
        self.warnings: list[str] = []
        self.opted_out_count = 0
        self._options = options
        self._note_reader = MarkdownNoteReader()
        self._workspaces: dict[PurePath, slack.Workspace] = {}
        self._working_directories: dict[PurePath, str] = {}  # By directory of Claude Code's logs.
        self._get_project_fields = cache(get_project_fields)
        self._find_repository = cache(find_repository_root)

    def read_values(self, source: Source, file_format: Format, *, is_explicit: bool) -> NumberedValues:
        values = read_jsonl(source) if file_format.is_line_based else read_items(source, file_format.key)
        match file_format.name:
            case "native":
                return number_occurrences(mask_typed_prompts(values))
            case "note":
                return self._read_note(source)
            case "graph":
                return self._read_graph(source, values)
            case "table":
                rows = csv_table.read_table(source, self._options.date_order, self.warnings)
                return self._assign_repository(source, number_occurrences(rows))
            case "chatgpt":
                return _convert_each(values, chatgpt.convert_conversation)
            case "claude-ai":
                return _convert_each(values, claude_ai.convert_conversation)
            case "claude-ai-memory":
                export_time = parse_timestamp(source.mtime)
                return _convert_each(values, partial(claude_ai_memory.convert_item, export_time=export_time))
            case "mem0":
                if file_format.key and read_member(source, "next"):
                    self.warnings.append(f"{source.name} is only one page of mem0's results. Import the others too.")
                return _convert_each(values, mem0.convert_memory)
            case "discord":
                channel = coerce_object(read_member(source, "channel"))
                return _convert_each(values, partial(discord.convert_message, channel=channel))
            case "slack":
                return self._read_slack_day(source, values)
            case "telegram":
                return telegram.read_export(source, file_format.outline)
            case "whatsapp":
                return whatsapp.read_chat(source, self._options.date_order)
            case client:
                return self._read_transcript(source, client, values, is_explicit=is_explicit)

    def resolve_links(self) -> Iterator[tuple[str, JsonDict]]:
        """Yield the links between notes, each with its file's name. Call this after the last file."""
        for file_name, link in self._note_reader.resolve_links():
            self.origin_tracker.add_line(link)
            yield file_name, link

    def _read_slack_day(self, source: Source, values: NumberedValues) -> NumberedValues:
        directory = source.path.parent
        if directory.parent not in self._workspaces:
            self._workspaces = {directory.parent: slack.Workspace(source)}
        workspace = self._workspaces[directory.parent]
        return _convert_each(values, partial(workspace.convert_message, directory_name=directory.name))

    def _read_transcript(
        self, source: Source, client: str, values: NumberedValues, *, is_explicit: bool
    ) -> NumberedValues:
        session = create_session(client, Path(source.path))
        complete_values = (
            (number, value) for number, value in values if not (isinstance(value, ParseFailure) and value.is_unfinished)
        )
        checked_key = None
        for pair in _convert_each(complete_values, lambda entry: READERS[client](entry, session)):
            if not is_explicit and (key := (session.id, session.root_id, session.directory)) != checked_key:
                checked_key = key
                if self._check_opt_out(session):
                    break
            yield pair
        if client == "claude-code" and session.directory:
            self._working_directories[source.path.parent] = session.directory

    def _read_note(self, source: Source) -> NumberedValues:
        directory = self._find_working_directory(source)
        if directory and self._check_opt_out(Session("claude-code", directory=directory)):
            return
        project_fields = self._get_project_fields(directory) if directory else self._get_repository_fields(source)
        for value in self._note_reader.read_note(source, project_fields):
            if isinstance(value, dict):
                self.origin_tracker.add_line(value)
            yield 0, value

    def _read_graph(self, source: Source, values: NumberedValues) -> NumberedValues:
        is_complete = True
        for number, value in self._assign_repository(source, read_graph(source, values)):
            if isinstance(value, dict):
                self.origin_tracker.add_line(value)
            else:
                is_complete = False  # An entity on a corrupted line has not been removed.
            yield number, value
        if is_complete:
            self.origin_tracker.add_graph(source.path)

    def _find_working_directory(self, source: Source) -> str:
        """Return the directory that one of Claude Code's memory files is about, or "" for any other note."""
        if (log_directory := claude_code_memory.find_log_directory(source.path)) is None:
            return ""
        if log_directory not in self._working_directories:
            self._working_directories[log_directory] = claude_code_memory.find_working_directory(Path(log_directory))
        return self._working_directories[log_directory]

    def _get_repository_fields(self, source: Source) -> JsonDict:
        root = None if source.is_in_zip else self._find_repository(Path(source.path.parent))
        return self._get_project_fields(str(root)) if root else {}

    def _assign_repository(self, source: Source, values: NumberedValues) -> NumberedValues:
        project_fields = self._get_repository_fields(source)
        for number, value in values:
            if isinstance(value, dict) and "content" in value and not value.get("project"):
                value = value | project_fields
            yield number, value

    def _check_opt_out(self, session: Session) -> bool:
        """Return whether `session` or its directory has opted out of capture, and count the file if so."""
        has_opted_out = is_session_excluded(session, self._options.excluded, self._options.home)
        self.opted_out_count += 1 if has_opted_out else 0
        return has_opted_out


def _convert_each(values: NumberedValues, convert: Callable[[JsonDict], Iterable[JsonDict]]) -> NumberedValues:
    for number, value in values:
        if not isinstance(value, dict):
            yield number, value if isinstance(value, ParseFailure) else ParseFailure("The item is not a JSON object.")
            continue
        try:
            yield from ((number, line) for line in convert(value))
        except InvalidInput as error:
            yield number, ParseFailure(str(error))
