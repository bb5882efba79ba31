"""Reads JSON Lines a line at a time."""

import json
import re
from dataclasses import replace
from typing import cast

from wellkept.importers.parse_results import NumberedValues, ParsedValue, ParseFailure
from wellkept.importers.sources import Source

MAX_LINE_CHARACTERS = 64 * 1024 * 1024

_INVALID_BYTE = re.compile("[\udc80-\udcff]")


def read_jsonl(source: Source) -> NumberedValues:
    """Yield the number of each non-blank line, with its value or a ParseFailure."""
    with source.open_text(errors="surrogateescape") as text:  # An invalid byte fails only its own line.
        for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_CHARACTERS), ""), start=1):
            if len(line) == MAX_LINE_CHARACTERS:
                while line and not line.endswith("\n"):
                    line = text.readline(1 << 20)
                yield number, ParseFailure(f"The line is longer than {MAX_LINE_CHARACTERS:,} characters. Split it.")
            elif not line.isspace():
                value = parse_json_line(line)
                if isinstance(value, ParseFailure) and not line.endswith("\n"):
                    value = replace(value, is_unfinished=True)
                yield number, value


def parse_json_line(line: str) -> ParsedValue:
    if not line.isascii() and _INVALID_BYTE.search(line):
        return ParseFailure("The line is not valid Unicode. Save the file as UTF-8.")
    try:
        # Concatenated files keep their byte-order marks.
        return cast(ParsedValue, json.loads(line.lstrip("\ufeff").strip()))
    except RecursionError:
        return ParseFailure("The line is nested too deeply. Flatten it.")
    except ValueError as error:
        return ParseFailure(
            f"The line is not valid JSON ({getattr(error, 'msg', error)}). Put one object on each line."
        )
