"""Reads zips and compressed files, within a limit on their total expansion."""

import bz2
import gzip
import lzma
import os
import tempfile
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import PurePath, PurePosixPath
from typing import IO, Any

from wellkept.errors import InvalidInput
from wellkept.importers import skip_rules, sources
from wellkept.importers.sources import Source

MAX_ARCHIVE_DEPTH = 4

_ENCRYPTED_FLAG, _UTF8_NAME_FLAG = 0x1, 0x800
_CHUNK_BYTES = 1 << 20
_DECOMPRESSORS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": zstd.open,
}


class ExpansionBudget:
    """The bytes that an archive on disk may expand to, all nested archives included."""

    def __init__(self, archive_size: int) -> None:
        self._max_bytes = max(sources.FREE_EXPANSION_BYTES, sources.MAX_EXPANSION * archive_size)
        self._used_bytes = 0

    def consume_bytes(self, byte_count: int) -> None:
        self._used_bytes += byte_count
        if self._used_bytes > self._max_bytes:
            raise InvalidInput(
                f"The archive expands to more than {self._max_bytes:,} bytes, over {sources.MAX_EXPANSION} times its "
                "size. If you trust it, unpack it and import the result."
            )


@contextmanager
def open_zip_members(source: Source, budget: ExpansionBudget, skipped: Counter[str]) -> Iterator[list[Source]]:
    """Yield the members that can be imported. `skipped` counts the others by reason."""
    with _make_seekable(source) as seekable, seekable.open() as file, zipfile.ZipFile(file) as archive:
        members: dict[PurePath, Source] = {}
        for info in archive.infolist():
            name = PurePosixPath(_decode_member_name(info).lstrip("/"))
            if info.filename.endswith(("/", "\\")):
                continue
            if reason := _get_member_skip_reason(name):
                skipped[reason] += 1
                continue
            if info.flag_bits & _ENCRYPTED_FLAG:
                raise InvalidInput("The zip has a password. Unpack it, and import the directory.")
            budget.consume_bytes(info.file_size)  # `zipfile` reads no more than the declared size.
            path = source.path / name
            if path in members:
                skipped["replaced by a later member of the same name"] += 1
            members[path] = Source(
                f"{source.name}/{name}",
                path,
                str(name),
                info.file_size,
                _get_mtime(info),
                partial(archive.open, info),
                members.get,
                is_in_zip=True,
            )
        yield sorted(members.values(), key=lambda member: member.relative_path)


@contextmanager
def open_decompressed(source: Source, budget: ExpansionBudget) -> Iterator[Source]:
    """Yield the content of a file with one of COMPRESSED_SUFFIXES, under its path without that suffix."""
    with _copy_to_temporary_file(source, _DECOMPRESSORS[source.suffix], budget.consume_bytes) as copy:
        yield replace(copy, path=source.path.with_suffix(""))


@contextmanager
def _make_seekable(source: Source) -> Iterator[Source]:
    """Each backward seek in a zip's member decompresses it from the start, which would take quadratic time."""
    if source.is_in_zip:
        with _copy_to_temporary_file(source, lambda file: file, lambda _: None) as copy:
            yield copy
    else:
        yield source


@contextmanager
def _copy_to_temporary_file(
    source: Source, decode: Callable[[IO[bytes]], IO[bytes]], on_chunk: Callable[[int], None]
) -> Iterator[Source]:
    """The temporary file has no name, so that not even a kill leaves unmasked text behind."""
    with tempfile.TemporaryFile() as temporary_file:
        with source.open() as file, decode(file) as decoded:
            while chunk := decoded.read(_CHUNK_BYTES):
                on_chunk(len(chunk))
                temporary_file.write(chunk)
            temporary_file.flush()

        def open_copy() -> IO[bytes]:
            os.lseek(temporary_file.fileno(), 0, os.SEEK_SET)
            return open(temporary_file.fileno(), "rb", closefd=False)

        yield replace(source, size=temporary_file.tell(), opener=open_copy)


def _get_member_skip_reason(name: PurePosixPath) -> str | None:
    directory_reasons = map(skip_rules.get_directory_skip_reason, reversed(name.parents))
    return next(filter(None, directory_reasons), None) or skip_rules.get_file_skip_reason(name.name)


def _decode_member_name(info: zipfile.ZipInfo) -> str:
    """Slack and macOS write UTF-8 names without setting the flag."""
    name = info.filename.replace("\\", "/")
    with suppress(UnicodeError):
        return name if info.flag_bits & _UTF8_NAME_FLAG else name.encode("cp437").decode()
    return name


def _get_mtime(info: zipfile.ZipInfo) -> float | None:
    with suppress(ValueError):
        return datetime(*info.date_time).astimezone().timestamp()  # A zip's times are local.
    return None
