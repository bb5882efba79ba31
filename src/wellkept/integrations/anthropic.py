"""A backend for Anthropic's memory tool. Each of its files is a memory.

The model is trained on the results of the SDK's file-system backend, so those of a successful command are the same.
"""

import asyncio
import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from wellkept.api.async_store import AsyncStore
from wellkept.api.store import Store
from wellkept.core.record_writer import describe_normalization
from wellkept.errors import InvalidInput, WellkeptError
from wellkept.integrations.file_tree import FilePath, FileTree
from wellkept.text.secrets import Masker

try:
    from anthropic.lib.tools import BetaAsyncBuiltinFunctionTool, BetaFunctionToolResultType
    from anthropic.tools import ToolError
    from anthropic.tools.memory import BetaAbstractMemoryTool
    from anthropic.types import beta
except ModuleNotFoundError as error:
    raise ImportError("WellkeptMemoryTool needs Anthropic's SDK. Run `pip install 'wellkept[anthropic]'`.") from error

_ROOT = "memories"
_LISTING_DEPTH = 2
_DIRECTORY_BYTES = 4096
_SNIPPET_RADIUS = 2
_MAX_NAME_BYTES = 255
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


class WellkeptMemoryTool(BetaAbstractMemoryTool):
    """Pass it in `tools` to `client.beta.messages.tool_runner`. The files under /memories are kept in `store`."""

    def __init__(self, store: Store, *, cache_control: beta.BetaCacheControlEphemeralParam | None = None) -> None:
        super().__init__(cache_control=cache_control)
        self._files = FileTree(store)

    def view(self, command: beta.BetaMemoryTool20250818ViewCommand) -> str:
        with _translate_errors():
            path = _parse_path(command.path)
            if (entries := self._files.list_directory(path)) is not None:
                return _format_listing(command.path, len(path), entries)
            lines = self._files.read_file(path).content.split("\n")
        first, last = command.view_range if command.view_range and len(command.view_range) == 2 else (1, -1)
        numbered_lines = _number_lines(lines, max(first, 1) - 1, None if last == -1 else last)
        return f"Here's the content of {command.path} with line numbers:\n{numbered_lines}"

    def create(self, command: beta.BetaMemoryTool20250818CreateCommand) -> str:
        with _translate_errors():
            masked = self._files.create_file(_parse_path(command.path), _require_text("file_text", command.file_text))
        return _add_masking_note(f"File created successfully at: {command.path}", masked)

    def str_replace(self, command: beta.BetaMemoryTool20250818StrReplaceCommand) -> str:
        snippet = ""

        def replace_text(content: str) -> str:
            nonlocal snippet
            offset = _find_once(content, _require_text("old_str", command.old_str), command.path)
            new_content = content.replace(command.old_str, _require_text("new_str", command.new_str))
            line_index, stored_lines = content.count("\n", 0, offset), Masker().text(new_content).split("\n")
            snippet = _number_lines(
                stored_lines, max(line_index - _SNIPPET_RADIUS, 0), line_index + _SNIPPET_RADIUS + 1
            )
            return new_content

        with _translate_errors():
            masked = self._files.edit_file(_parse_path(command.path), replace_text)
        heading = "The memory file has been edited. Here is the snippet showing the change (with line numbers):"
        return _add_masking_note(f"{heading}\n{snippet}", masked)

    def insert(self, command: beta.BetaMemoryTool20250818InsertCommand) -> str:
        def insert_text(content: str) -> str:
            lines = content.removesuffix("\n").split("\n") if content else []
            if not (isinstance(command.insert_line, int) and 0 <= command.insert_line <= len(lines)):
                raise InvalidInput(
                    f"Invalid `insert_line` parameter: {command.insert_line}. "
                    f"It should be within the range [0, {len(lines)}]."
                )
            lines.insert(command.insert_line, _require_text("insert_text", command.insert_text).rstrip("\n"))
            return "\n".join(lines).removesuffix("\n") + "\n"

        with _translate_errors():
            masked = self._files.edit_file(_parse_path(command.path), insert_text)
        return _add_masking_note(f"The file {command.path} has been edited.", masked)

    def delete(self, command: beta.BetaMemoryTool20250818DeleteCommand) -> str:
        with _translate_errors():
            if (path := _parse_path(command.path)) == (_ROOT,):
                raise InvalidInput(f"The directory /{_ROOT} itself cannot be deleted.")
            self._files.delete_path(path)
        return f"Successfully deleted {command.path}"

    def rename(self, command: beta.BetaMemoryTool20250818RenameCommand) -> str:
        with _translate_errors():
            self._files.rename_path(_parse_path(command.old_path), _parse_path(command.new_path))
        return f"Successfully renamed {command.old_path} to {command.new_path}"

    def clear_all_memory(self) -> str:
        """Delete the tool's files. The store's other memories stay."""
        with _translate_errors():
            self._files.delete_path((_ROOT,))
        return "All memory cleared"


class AsyncWellkeptMemoryTool(BetaAsyncBuiltinFunctionTool):
    """WellkeptMemoryTool for the tool runner of `AsyncAnthropic`."""

    def __init__(self, store: AsyncStore, *, cache_control: beta.BetaCacheControlEphemeralParam | None = None) -> None:
        self._tool = WellkeptMemoryTool(store.get_sync_store(), cache_control=cache_control)

    def to_dict(self) -> beta.BetaMemoryTool20250818Param:
        return self._tool.to_dict()

    async def call(self, input: object) -> BetaFunctionToolResultType:
        return await asyncio.to_thread(self._tool.call, input)


@contextmanager
def _translate_errors() -> Iterator[None]:
    """The tool runner gives the message of a ToolError to the model."""
    try:
        yield
    except WellkeptError as error:
        raise ToolError(str(error)) from error


def _require_text(name: str, value: object) -> str:
    """The SDK does not validate a command."""
    if not isinstance(value, str):
        raise InvalidInput(f"The parameter `{name}` must be a string.")
    return value


def _parse_path(text: str) -> FilePath:
    if _require_text("path", text).split("/", 2)[:2] != ["", _ROOT]:
        raise InvalidInput(f"Path must start with /{_ROOT}, got: {text}")
    relative_path = posixpath.normpath(text.removeprefix(f"/{_ROOT}").lstrip("/"))
    names = [] if relative_path == "." else relative_path.split("/")
    if ".." in names:
        raise InvalidInput(f"The path {text} leads outside /{_ROOT}.")
    if _CONTROL_CHARACTER.search(text) or any(len(name.encode()) > _MAX_NAME_BYTES for name in names):
        raise InvalidInput(f"A name in a path must have at most {_MAX_NAME_BYTES} bytes, and no control character.")
    return (_ROOT, *names)


def _find_once(content: str, text: str, path: str) -> int:
    count = content.count(text)
    if count == 0:
        raise InvalidInput(f"No replacement was performed, old_str `{text}` did not appear verbatim in {path}.")
    if count > 1:
        line_number, previous_offset, line_numbers = 1, 0, []
        for match in re.finditer(f"(?={re.escape(text)})", content):
            line_number += content.count("\n", previous_offset, previous_offset := match.start())
            line_numbers.append(str(line_number))
        raise InvalidInput(
            f"No replacement was performed. Multiple occurrences of old_str `{text}` in lines: "
            f"{', '.join(line_numbers)}. Please ensure it is unique"
        )
    return content.index(text)


def _number_lines(lines: Sequence[str], start: int, end: int | None) -> str:
    return "\n".join(f"{number:6}\t{line}" for number, line in enumerate(lines[start:end], start + 1))


def _format_listing(directory: str, depth: int, entries: dict[FilePath, int | None]) -> str:
    lines = [
        f"Here're the files and directories up to {_LISTING_DEPTH} levels deep in {directory}, excluding hidden items:",
        f"{_format_size(_DIRECTORY_BYTES)}\t{directory}",
    ]
    for path, size in sorted(entries.items()):
        if len(path) <= depth + _LISTING_DEPTH and not any(name.startswith(".") for name in path[depth:]):
            size, suffix = (_DIRECTORY_BYTES, "/") if size is None else (size, "")
            lines.append(f"{_format_size(size)}\t/{'/'.join(path)}{suffix}")
    return "\n".join(lines)


def _format_size(byte_count: int) -> str:
    if byte_count < 1024:
        return f"{byte_count}B"
    return f"{byte_count / 1024:.{1 if byte_count % 1024 else 0}f}K"


def _add_masking_note(result: str, masked: Sequence[str]) -> str:
    return "\n".join([result, *describe_normalization(masked, ())])
