"""CSV and TSV files with a header. Each row becomes a memory, or a message if the table has a `channel` column."""

import csv
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice, zip_longest

from wellkept.domain.constraints import MAX_BULK_BYTES, MAX_NAME_CHARACTERS
from wellkept.domain.records import MEMORY_TYPES
from wellkept.errors import InvalidInput
from wellkept.importers.external_links import compute_origin
from wellkept.importers.local_dates import (
    CLOCK_TIME,
    NUMERIC_DATE,
    combine_date_and_time,
    infer_date_order,
    parse_named_month_date,
    parse_numeric_date,
)
from wellkept.importers.note_properties import append_properties, limit_extra, parse_tags
from wellkept.importers.parse_results import NumberedValues, ParseFailure
from wellkept.importers.sources import Source
from wellkept.text.json_values import JsonDict, coerce_label, parse_timestamp
from wellkept.text.secrets import Masker
from wellkept.validation import normalize_choice

_DELIMITERS = ",;\t|"
_SAMPLE_ROW_COUNT = 30
# The column names of each field, by precedence.
_COLUMN_NAMES = {
    "content": ("content", "memory", "text", "body", "message", "note", "notes", "fact"),
    "title": ("title", "subject"),
    "type": ("type", "memory_type"),
    "tags": ("tags", "tag", "labels"),
    "timestamp": ("timestamp", "created_at", "created", "date", "datetime"),
    "importance": ("importance",),
    "project": ("project",),
    "ref": ("ref", "id"),
    "channel": ("channel",),
    "sender": ("sender", "from", "author"),
    "role": ("role",),
}
_MESSAGE_FIELDS = ("channel", "sender", "role")
_DATE_CELL = re.compile(rf"(?P<date>(?P<numeric>{NUMERIC_DATE})|.{{6,30}}?)(?:,?\s(?:at )?(?P<time>{CLOCK_TIME}))?")
_CODE_FENCE = re.compile(r"```\w*")  # Around a table that was copied from a chat.
_DELIMITER_HINT = re.compile(r'"?sep=(.)"?\n')

type _Row = tuple[int, list[str]]  # The number of its first line, and its cells.


@dataclass(frozen=True)
class _Table:
    source: Source
    delimiter: str
    header_line_number: int
    labels: Sequence[str]
    indexes: dict[str, int]  # The column index of each field.

    def read_rows(self) -> Iterator[_Row]:
        """Yield the rows below the header, without repeats of the header."""
        header_cells = None
        for number, cells in _read_rows(self.source, self.delimiter):
            if number == self.header_line_number:
                header_cells = cells
            elif header_cells and cells != header_cells:
                yield number, cells

    def get_cell(self, cells: Sequence[str], field_name: str) -> str:
        index = self.indexes.get(field_name, len(cells))
        return cells[index] if index < len(cells) else ""


def read_table(source: Source, date_order: str | None, warnings: list[str]) -> NumberedValues:
    """Rows above the header are reported in `warnings`."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BULK_BYTES))
    table = _read_header(source, warnings)
    if table is None:
        return
    matches = ((n, _DATE_CELL.fullmatch(table.get_cell(cells, "timestamp"))) for n, cells in table.read_rows())
    dates = ((number, match["numeric"]) for number, match in matches if match and match["numeric"])
    order = date_order or infer_date_order(dates, is_chronological=False)
    for number, cells in table.read_rows():
        try:
            yield number, _convert_row(table, cells, order)
        except InvalidInput as error:
            yield number, ParseFailure(str(error))


def _read_rows(source: Source, delimiter: str, *, is_strict: bool = True) -> Iterator[_Row]:
    """Yield the rows that have text, with trimmed cells and without empty cells at their end."""
    with source.open_text() as text:
        lines = iter(partial(text.readline, 2 * MAX_BULK_BYTES), "")
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=is_strict)
        number = 1
        try:
            for raw_cells in reader:
                cells = [cell.strip() for cell in raw_cells]
                while cells and not cells[-1]:
                    cells.pop()
                if cells and not (len(cells) == 1 and _CODE_FENCE.fullmatch(cells[0])):
                    yield number, cells
                number = reader.line_num + 1
        except csv.Error as error:
            raise InvalidInput(f"The row on line {number} is not valid CSV ({error}). Check its quotes.") from None


def _read_header(source: Source, warnings: list[str]) -> _Table | None:
    with source.open_text() as text:
        hint = _DELIMITER_HINT.fullmatch(text.readline(10))
    samples = {
        delimiter: list(islice(_read_rows(source, delimiter, is_strict=False), 1 if hint else 0, _SAMPLE_ROW_COUNT))
        for delimiter in (hint[1] if hint and hint[1] in _DELIMITERS else _DELIMITERS)
    }
    delimiter = max(samples, key=lambda candidate: _score_delimiter(samples[candidate]))
    if not (rows := samples[delimiter]):
        return None
    number, cells = _find_header(rows)
    if not _find_columns(cells) and any(re.fullmatch(rf"[\d.,]+|{NUMERIC_DATE}", cell) for cell in cells[:1]):
        raise InvalidInput(f"Line {number} holds data. Add a header row that names the columns, such as `content`.")
    if title_rows := [row for row in rows if row[0] < number]:
        warnings.append(
            f"{source.name}: the header is on line {number}. Rows above it, not imported: {len(title_rows)}."
        )
    indexes = _find_columns(cells)
    if "content" not in indexes:  # Every column is text, and only a title has a known meaning.
        indexes = {name: index for name, index in indexes.items() if name in ("title", "tags", "ref")}
    elif "channel" not in indexes:
        indexes = {name: index for name, index in indexes.items() if name not in _MESSAGE_FIELDS}
    return _Table(source, delimiter, number, _make_labels_unique(cells), indexes)


def _score_delimiter(rows: Sequence[_Row]) -> tuple[int, int]:
    """The right delimiter splits the header into known names, or else splits most rows into as many cells."""
    if not rows:
        return 0, 0
    header = _find_header(rows)[1]
    matching_count = sum(len(cells) == len(header) for _, cells in rows) if len(header) > 1 else 0
    return len(_find_columns(header)), matching_count


def _find_header(rows: Sequence[_Row]) -> _Row:
    """Return the first row that has known column names or is as wide as most rows. A title above it is neither."""
    width_counts = Counter(len(cells) for _, cells in rows)
    usual_width = max(width_counts, key=lambda width: (width_counts[width], width))
    for row, next_row in zip_longest(rows, rows[1:]):
        cells = row[1]
        if len(_find_columns(cells)) > 1 or cells[0].lower() in ("content", "text"):
            return row
        if len(cells) >= usual_width > 1:
            # A row that names groups of columns has empty cells, where a spreadsheet had merged ones.
            return next_row if next_row and not all(cells) and len(_find_columns(next_row[1])) > 1 else row
    return rows[0]


def _find_columns(header: Sequence[str]) -> dict[str, int]:
    names = [normalize_choice(cell) for cell in header]
    return {
        field_name: names.index(name)
        for field_name, aliases in _COLUMN_NAMES.items()
        if (name := next((alias for alias in aliases if alias in names), None))
    }


def _make_labels_unique(header: Sequence[str]) -> list[str]:
    counts = Counter(header)
    return [
        " ".join(cell.split()) if cell and counts[cell] == 1 else f"{cell or 'column'} {index}"
        for index, cell in enumerate(header, start=1)
    ]


def _convert_row(table: _Table, cells: Sequence[str], date_order: str) -> JsonDict:
    """A cell that fits no field of the native format becomes a property."""
    if len(cells) > len(table.labels):
        raise InvalidInput(
            f"The row has {len(cells)} cells, and the header has {len(table.labels)}. "
            f"Put a cell that holds {table.delimiter!r} in quotes."
        )
    fields: JsonDict = {name: cell for name in table.indexes if (cell := table.get_cell(cells, name))}
    fields |= {
        name: unicodedata.normalize("NFKC", fields[name]).rstrip(".")
        for name in ("type", "importance")
        if name in fields
    }
    if "timestamp" in fields:
        fields["timestamp"] = _parse_date_cell(fields["timestamp"], date_order)
    if normalize_choice(fields.get("type", "")) not in MEMORY_TYPES or "channel" in fields:
        fields.pop("type", None)
    with suppress(ValueError):
        if 0 <= (importance := float(fields.pop("importance", "").replace(",", "."))) <= 1:
            fields["importance"] = importance
    used_indexes = {table.indexes[name] for name in fields}
    properties = {table.labels[index]: cell for index, cell in enumerate(cells) if cell and index not in used_indexes}
    if "tags" in fields:
        fields["tags"] = parse_tags(re.sub(r"[;|]", ",", fields["tags"]).strip("[]").replace('"', ""))
    if "title" in fields:
        fields["title"] = coerce_label(fields["title"], MAX_NAME_CHARACTERS)
    if "channel" in fields:
        return fields | {"extra": limit_extra(properties)}
    content = append_properties(fields.get("content", ""), properties) or fields.get("title")
    # Without an id, the row's values identify it, as its position changes when the table is sorted.
    key = fields.get("ref") or json.dumps(Masker().json(fields | {"content": content}), sort_keys=True)
    origin = compute_origin(table.source.path, f"{sorted(table.labels)} {key}" if "ref" in fields else key)
    return fields | {"content": content, "extra": limit_extra(properties), "origin": origin}


def _parse_date_cell(cell: str, date_order: str) -> str:
    """A time without an offset is UTC, as in the native format."""
    is_short_number = re.fullmatch(r"[\d.]{1,7}|\d{1,7}\.\d+", cell)  # A year, or a spreadsheet's day count.
    if not is_short_number and (timestamp := parse_timestamp(cell.removesuffix(" UTC"))):
        return timestamp
    if match := _DATE_CELL.fullmatch(cell):
        day = (
            parse_numeric_date(match["date"], date_order) if match["numeric"] else parse_named_month_date(match["date"])
        )
        if day and (naive_time := combine_date_and_time(day, match["time"] or "")):
            return naive_time.isoformat()
    raise InvalidInput(f"{cell[:60]!r} is not a date. Write it as 2026-03-01 or 2026-03-01T09:30:00Z.")
