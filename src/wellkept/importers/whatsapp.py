"""WhatsApp's "Export chat" text file, from Android or iOS."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from wellkept.domain.constraints import MAX_BULK_BYTES
from wellkept.errors import InvalidInput
from wellkept.importers.local_dates import (
    CLOCK_TIME,
    NUMERIC_DATE,
    combine_date_and_time,
    infer_date_order,
    parse_numeric_date,
)
from wellkept.importers.parse_results import NumberedValues, ParseFailure
from wellkept.importers.sources import Source
from wellkept.text.json_values import coerce_label, coerce_text, format_attachments
from wellkept.text.secrets import Masker

_DIRECTION_MARKS = "\u200e\u200f\u202a\u202b\u202c\ufeff"
_HEADER = re.compile(
    rf"[{_DIRECTION_MARKS}]*(?P<bracket>\[)?(?P<date>{NUMERIC_DATE})[,،]?\s(?:klo |à |um )?(?P<time>{CLOCK_TIME})"
    r"(?(bracket)\]|\s[-–])\s"
)
# A notice has no sender. One that quotes a new subject can still hold a colon.
_SENDER = re.compile(r"(?!.{0,100}?\b(?:changed|created)\b[^:]*[\"“])([^:\n]{1,100}):(?:\s|$)")
_ATTACHMENT = re.compile(r"\u200e<[^<>:]{1,30}: ([^<>]+)>|^\u200e?(\S[^\n]{0,200}?) \(file attached\)$", re.MULTILINE)
_PLACEHOLDERS = ("<Media omitted>", "This message was deleted", "You deleted this message", "null")
_EDIT_MARK = "<This message was edited>"
_FILE_NAME_AFFIX = re.compile(r"(?i)^.{0,20}?whatsapp(?:[ -]?chat)?(?: (?:-|with|mit|con|com|avec|met))? | \(\d+\)$")


@dataclass
class _Entry:
    line_number: int
    header: re.Match[str]
    lines: list[str]


def matches_format(source: Source, head: str) -> bool:
    """A log or diary can have the same line prefix, so without a telling file name most lines need a sender."""
    if not _HEADER.match(head):
        return False
    texts = [line[header.end() :] for line in head.split("\n", 200)[:200] if (header := _HEADER.match(line))]
    senders = [sender[1] for text in texts if (sender := _SENDER.match(text))]
    has_telling_name = "whatsapp" in source.path.name.lower() or source.path.stem == "_chat"
    return has_telling_name or (2 * len(senders) >= len(texts) and (len(set(senders)) > 1 or "encrypted" in texts[0]))


def read_chat(source: Source, date_order: str | None) -> NumberedValues:
    """The file has local times without a zone, which are read in this machine's zone."""
    dates = ((entry.line_number, entry.header["date"]) for entry in _read_entries(source))
    order = date_order or infer_date_order(dates, is_chronological=True)
    chat_name = _get_chat_name(source)
    occurrences: Counter[str] = Counter()
    previous_time = None
    for entry in _read_entries(source):
        day = parse_numeric_date(entry.header["date"], order)
        local_time = combine_date_and_time(day, entry.header["time"]) if day else None
        if local_time is None or not 1971 <= local_time.year < 3000:
            yield entry.line_number, ParseFailure(f"{entry.header[0].strip()!r} is not a time in the order {order}.")
            continue
        text = "".join(entry.lines)
        if not ((sender := _SENDER.match(text)) and (content := _extract_content(text[sender.end() :]))):
            continue
        if local_time != previous_time:
            occurrences, previous_time = Counter(), local_time
        sender_name = coerce_label(sender[1].strip(_DIRECTION_MARKS + "~\u202f "))
        # The export has no ids. This key depends on neither the time zone nor the contact's present name.
        key = hashlib.sha256(f"{local_time} {Masker().text(content)}".encode()).hexdigest()[:16]
        occurrences[key] += 1
        yield (
            entry.line_number,
            {
                "channel": f"whatsapp:{chat_name}",
                "channel_name": f"WhatsApp: {chat_name}",
                "sender": sender_name,
                "timestamp": local_time.astimezone().isoformat(),
                "content": content,
                "ref": f"{key}#{occurrences[key]}",
            },
        )


def _read_entries(source: Source) -> Iterator[_Entry]:
    """A line in the other platform's style was pasted into a message, and continues it."""
    entry: _Entry | None = None
    entry_length = 0
    with source.open_text() as text:
        for number, line in enumerate(iter(partial(text.readline, MAX_BULK_BYTES + 1), ""), start=1):
            header = _HEADER.match(line)
            if header and (entry is None or header["bracket"] == entry.header["bracket"]):
                if entry:
                    yield entry
                entry, entry_length = _Entry(number, header, [line[header.end() :]]), len(line)
            elif entry:
                entry.lines.append(line)
                entry_length += len(line)
            if entry and entry_length > MAX_BULK_BYTES:
                raise InvalidInput(f"The message on line {entry.line_number} has over {MAX_BULK_BYTES:,} characters.")
    if entry:
        yield entry


def _extract_content(text: str) -> str:
    """iOS starts its notices and placeholders with U+200E. Locations and polls have that mark too, and a colon."""
    text = _ATTACHMENT.sub(lambda match: format_attachments([match[1] or match[2]]), text.rstrip())
    if text in _PLACEHOLDERS or (text.startswith("\u200e") and ":" not in text and "\n" not in text):
        return ""
    return coerce_text(text.removesuffix(_EDIT_MARK).replace("\u200e", ""))


def _get_chat_name(source: Source) -> str:
    """iOS names every file `_chat.txt`, and names the zip or directory after the chat."""
    name = source.path.parent.name.removesuffix(".zip") if source.path.stem == "_chat" else source.path.stem
    return coerce_label(_FILE_NAME_AFFIX.sub("", name)) or "chat"
