"""Reads the lines that were appended to a log since the last read."""

import logging
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from itertools import islice
from pathlib import Path

from wellkept.text.json_values import JsonDict
from wellkept.transcripts.formats import MATCHERS, READERS
from wellkept.transcripts.json_lines import parse_entry
from wellkept.transcripts.session import Session

__all__ = ["READERS", "detect_client", "find_log_file", "read_log_tail", "read_new_messages"]

_MAX_DETECTION_LINES = 200
_CHECKSUM_BYTES = 256
_MAX_TAIL_BYTES = 8 << 20

_logger = logging.getLogger(__name__)


def find_log_file(path: Path) -> Path | None:
    """Return `path`, else the compressed file that Codex replaces an old log with, else None."""
    return next(filter(Path.is_file, (path, path.with_name(f"{path.name}.zst"))), None)


def detect_client(log: Path) -> str | None:
    """Return the client that wrote `log`, or None if no line shows it yet."""
    with _open_log(log) as file:
        for entry in filter(None, map(parse_entry, islice(file, _MAX_DETECTION_LINES))):
            if client := next((name for name, matches_format in MATCHERS.items() if matches_format(entry)), None):
                return client
    return "gemini" if log.suffix == ".json" else None


def read_new_messages(log: Path, session: Session) -> Iterator[list[JsonDict]]:
    """For each new line of `log`, yield its messages in the native format. Most lines have none.

    `session` advances with each line, and can be saved after any of them. An incomplete last line is left for the
    next call, and an invalid line is skipped with a warning.
    """
    extract_messages = READERS[session.client]
    with _open_log(log) as file:
        if session.client == "gemini" and log.suffix == ".json":  # This format is rewritten on each turn.
            yield list(extract_messages(parse_entry(file.read()) or {}, session))
            return
        tail = _seek_to_offset(file, session)
        offset = file.tell()
        for line in file:
            entry = parse_entry(line)
            if entry is None and not line.endswith(b"\n"):
                return
            if entry is None and line.strip():
                _logger.warning("The line at byte %d of %s is not valid JSON, and was skipped.", offset, log)
            messages = list(extract_messages(entry or {}, session))
            offset, tail = offset + len(line), (tail + line[-_CHECKSUM_BYTES:])[-_CHECKSUM_BYTES:]
            if not session.transient.title:  # A saved session has no title, so the next call must read it again.
                session.offset, session.tail_checksum = offset, zlib.crc32(tail)
            yield messages


def read_log_tail(log: Path | None, start_offset: int = 0) -> bytes:
    """Return the bytes of `log` after `start_offset`, or only the last 8 MiB of them."""
    if log is None or not log.is_file():
        return b""
    with log.open("rb") as file:
        file.seek(max(start_offset, file.seek(0, os.SEEK_END) - _MAX_TAIL_BYTES))
        return file.read()


def _seek_to_offset(file: BufferedIOBase, session: Session) -> bytes:
    """Return the bytes before `session.offset`. If they changed, restart at 0: refs prevent duplicate messages."""
    expected_length = min(session.offset, _CHECKSUM_BYTES)
    file.seek(session.offset - expected_length)
    tail = file.read(expected_length)
    if len(tail) == expected_length and session.tail_checksum in (None, zlib.crc32(tail)):
        return tail
    session.offset = session.message_count = session.same_timestamp_count = 0
    session.time = session.replay_time = session.tail_checksum = None
    session.recent_checksums = []
    file.seek(0)
    return b""


@contextmanager
def _open_log(log: Path) -> Iterator[BufferedIOBase]:
    """Raise OSError if `log` is unreadable, or compressed and corrupt."""
    if log.suffix != ".zst":
        with log.open("rb") as file:
            yield file
        return
    from compression import zstd

    try:
        with zstd.open(log) as decompressed_file:
            yield decompressed_file
    except (zstd.ZstdError, EOFError) as error:
        raise OSError(str(error)) from None
