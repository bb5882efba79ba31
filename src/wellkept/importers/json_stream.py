"""Reads a large JSON document an item at a time."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from decimal import Decimal
from typing import Any, TextIO

import ijson

from wellkept.errors import InvalidInput
from wellkept.importers.sources import Source
from wellkept.text.json_values import JsonDict

MAX_ITEM_CHARACTERS = 64 * 1024 * 1024
MAX_DEPTH = 200

_CHUNK_LENGTH = 1 << 16
_START_EVENTS, _END_EVENTS = ("start_map", "start_array"), ("end_map", "end_array")
_ESCAPE = re.compile(r"\\(?:\\|u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|(u[dD][89a-fA-F]\w\w))")


class _ChunkReader:
    """Passes text to ijson, and rejects an item that exceeds MAX_ITEM_CHARACTERS."""

    def __init__(self, text: TextIO) -> None:
        self._text, self._remainder = text, ""
        self.item_length = 0  # Characters read since the last item began.

    def read(self, size: int) -> bytes:
        """Return a chunk that ends at a quote, so never inside an escape, without the lone surrogates ijson rejects."""
        if not size:
            return b""
        pieces = [self._remainder]
        while True:
            chunk = self._text.read(_CHUNK_LENGTH)
            self.item_length += len(chunk)
            if self.item_length > MAX_ITEM_CHARACTERS:
                raise InvalidInput(f"An item has over {MAX_ITEM_CHARACTERS:,} characters. Remove that item.")
            head, quote, self._remainder = chunk.rpartition('"')
            if quote or not chunk:
                piece = "".join([*pieces, head, quote])
                return _ESCAPE.sub(lambda escape: "\ufffd" if escape[1] else escape[0], piece).encode()
            pieces.append(self._remainder)


class _Parser:
    """Builds values from ijson's plain events. Its own builders have no limit on depth, and slow down with it."""

    def __init__(self, text: TextIO) -> None:
        self._reader = _ChunkReader(text)
        self.events: Iterator[tuple[str, Any]] = ijson.basic_parse(self._reader, multiple_values=True)

    def iter_elements(self) -> Iterator[tuple[str, Any]]:
        """Yield the first event of each element of the array that was just opened, or of each top-level value."""
        for event, value in self.events:
            if event == "end_array":
                return
            self._reader.item_length = 0
            yield event, value

    def iter_top_level_items(self) -> Iterator[tuple[str, Any]]:
        """As `iter_elements`, for a document that is one item, an array of them, or several of either."""
        for event, value in self.iter_elements():
            yield from self.iter_elements() if event == "start_array" else [(event, value)]

    def iter_members(self) -> Iterator[tuple[str, str, Any]]:
        """Yield each key of the object that was just opened, with its value's first event."""
        for event, key in self.events:
            if event == "end_map":
                return
            yield key, *next(self.events)

    def build_value(self, event: str, value: Any, depth: int = 0) -> Any:
        if event not in _START_EVENTS:
            return float(value) if type(value) is Decimal else value
        _check_depth(depth)
        if event == "start_map":
            return {
                key: self.build_value(child_event, child_value, depth + 1)
                for key, child_event, child_value in self.iter_members()
            }
        items = []
        for child_event, child_value in self.events:
            if child_event == "end_array":
                break
            items.append(self.build_value(child_event, child_value, depth + 1))
        return items

    def skip_value(self, event: str) -> None:
        depth = int(event in _START_EVENTS)
        while depth:
            event, _ = next(self.events)
            depth += (event in _START_EVENTS) - (event in _END_EVENTS)
            self._reader.item_length = 0
            _check_depth(depth)


def _check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise InvalidInput(f"The document is nested more than {MAX_DEPTH} levels deep. Flatten it.")


@contextmanager
def _open_parser(source: Source, errors: str = "strict") -> Iterator[_Parser]:
    with source.open_text(errors) as text:
        try:
            yield _Parser(text)
        except UnicodeError:
            raise
        except (ijson.JSONError, ArithmeticError, ValueError) as error:
            cause = " ".join(str(error).splitlines()[:1]).rpartition("error: ")[2].rstrip(".")
            raise InvalidInput(
                f"The file is not valid JSON ({cause}). Complete items before the error are imported. "
                "Repair the file or export it again, and repeat the import."
            ) from None


def read_items(source: Source, key: str | None = None) -> Iterator[tuple[int, Any]]:
    """Yield the document's items, numbered. With `key`, yield the items of the array under that key."""
    with _open_parser(source) as parser:
        starts = parser.iter_top_level_items() if key is None else _iter_items_under_key(parser, key)
        yield from enumerate((parser.build_value(*start) for start in starts), start=1)


def _iter_items_under_key(parser: _Parser, key: str) -> Iterator[tuple[str, Any]]:
    for _ in _iter_objects_at(parser, parser.iter_top_level_items(), ()):
        yield from _iter_member_items(parser, key)


def read_grouped_items(source: Source, path: Sequence[str], key: str) -> Iterator[tuple[JsonDict, Any]]:
    """Yield each item under `key` of each object at `path`, with that object's scalar members.

    The file is read twice, as those members can follow the items.
    """
    outlines: list[JsonDict] = []
    with suppress(InvalidInput), _open_parser(source) as parser:  # The second pass raises after the valid items.
        for _ in _iter_objects_at(parser, parser.iter_top_level_items(), path):
            outlines.append(outline := {})
            for name, event, value in parser.iter_members():
                outline[name] = None if event in _START_EVENTS else parser.build_value(event, value)
                parser.skip_value(event)
    with _open_parser(source) as parser:
        for index, _ in enumerate(_iter_objects_at(parser, parser.iter_top_level_items(), path)):
            outline = outlines[index] if index < len(outlines) else {}
            yield from ((outline, parser.build_value(*start)) for start in _iter_member_items(parser, key))


def _iter_objects_at(parser: _Parser, starts: Iterator[tuple[str, Any]], path: Sequence[str]) -> Iterator[None]:
    """Stop after the opening of each object at `path`, for the caller to consume its members. Arrays are flattened."""
    for event, _ in starts:
        if event != "start_map":
            parser.skip_value(event)
        elif path:
            yield from _iter_objects_at(parser, _iter_member_items(parser, path[0], accepts_object=True), path[1:])
        else:
            yield


def _iter_member_items(parser: _Parser, key: str, *, accepts_object: bool = False) -> Iterator[tuple[str, Any]]:
    """Yield the first event of each item under `key` of the object that was just opened."""
    for name, event, value in parser.iter_members():
        if name == key and event == "start_array":
            yield from parser.iter_elements()
        elif name == key and event == "start_map" and accepts_object:
            yield event, value
        else:
            parser.skip_value(event)


def read_member(source: Source, key: str) -> Any:
    """Return the value of `key` in the first object, or None."""
    with _open_parser(source) as parser:
        if next(parser.iter_top_level_items(), ("",))[0] == "start_map":
            for name, event, value in parser.iter_members():
                if name == key:
                    return parser.build_value(event, value)
                parser.skip_value(event)
    return None


def read_outline(source: Source, stop_keys: Collection[str]) -> JsonDict:
    """Return the first object with its containers left empty, up to the first container under one of `stop_keys`."""
    outline: JsonDict = {}
    with _open_parser(source, errors="replace") as parser:
        if next(parser.iter_top_level_items(), ("",))[0] == "start_map":
            for key, event, value in parser.iter_members():
                outline[key] = {"start_map": {}, "start_array": []}.get(event, value)
                if event in _START_EVENTS and key in stop_keys and "content" not in outline:
                    break
                parser.skip_value(event)
    return outline
