"""The files of a sync directory: `NAMESPACE/MACHINE/manifest.jsonl`, and the data files that it lists.

A data file has the lines of one partition, which is a range of the machine's seqs. Its name includes its checksum, so
a reader can tell a complete file from one that is still being copied, in whichever order the files arrive.
"""

import hashlib
import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from wellkept.atomic_write import open_atomic_output
from wellkept.errors import Unavailable
from wellkept.storage.project_moves import ProjectMove
from wellkept.validation import get_type_adapter

SYNC_FORMAT = 1
MANIFEST_NAME = "manifest.jsonl"

_MAX_FILE_BYTES = 4 << 30  # More than a partition of the largest offloads.
_MACHINE_ID = re.compile(r"[0-9a-f]{16}")
_PLAIN_NAMESPACE = re.compile(r"[a-z0-9][a-z0-9_@-]*")

type Line = Mapping[str, Any]


@dataclass(frozen=True)
class _FormatVersion:
    format: int


@dataclass(frozen=True)
class ManifestHeader(_FormatVersion):
    """The first line of a manifest, which is all that a sync reads of a machine that has nothing new."""

    generation: int
    token: Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]  # Random for each generation.


@dataclass(frozen=True)
class ManifestBody:
    files: Sequence[Annotated[str, Field(pattern=r"^[0-9]{1,18}-[0-9a-f]{32}\.jsonl$")]]
    project_moves: Sequence[ProjectMove] = ()


def get_namespace_directory(directory: Path, namespace: str) -> Path:
    """Each namespace has its own, so that syncing two of them through one directory does not mix them."""
    is_plain = _PLAIN_NAMESPACE.fullmatch(namespace)
    return directory / (namespace if is_plain else f"_{_compute_checksum([namespace])}")


def list_machines(namespace_directory: Path) -> list[str]:
    return sorted(path.name for path in namespace_directory.iterdir() if _MACHINE_ID.fullmatch(path.name))


def get_partition(file_name: str) -> int:
    return int(file_name.partition("-")[0])


class MachineDirectory:
    """One machine's files. The read methods return None for a file that is missing, incomplete or damaged."""

    def __init__(self, namespace_directory: Path, machine: str) -> None:
        self.machine = machine
        self.path = namespace_directory / machine

    def read_header(self) -> ManifestHeader | None:
        return self._parse_header(self._read_lines(MANIFEST_NAME, limit=1))

    def read_manifest(self) -> tuple[ManifestHeader, ManifestBody] | None:
        lines = self._read_lines(MANIFEST_NAME, limit=2)
        header, body = self._parse_header(lines), _parse_line(ManifestBody, lines[1:])
        return (header, body) if header and body else None

    def read_data_file(self, name: str) -> list[Any] | None:
        lines = self._read_lines(name)
        if not lines or name != _build_file_name(get_partition(name), lines):
            return None
        try:
            return list(map(json.loads, lines))
        except ValueError, RecursionError:
            return None

    def write_data_file(self, partition: int, lines: Iterable[Line]) -> str:
        """Return the name of the file. One that already has these lines is left as it is."""
        encoded_lines = list(map(_encode_line, lines))
        name = _build_file_name(partition, encoded_lines)
        if self._read_lines(name) != encoded_lines:
            self._write_lines(name, encoded_lines)
        return name

    def write_manifest(self, header: ManifestHeader, body: ManifestBody) -> None:
        self._write_lines(MANIFEST_NAME, [_encode_line(asdict(header)), _encode_line(asdict(body))])

    def list_file_names(self) -> set[str]:
        return {path.name for path in self.path.iterdir()} if self.path.is_dir() else set()

    def remove_other_files(self, names: Collection[str]) -> None:
        """Remove outdated files, with any temporary or conflicted copies of them: they may hold purged text."""
        for name in self.list_file_names() - {MANIFEST_NAME, *names}:
            if ".jsonl" in name or name.startswith(".wellkept-"):
                (self.path / name).unlink(missing_ok=True)

    def _parse_header(self, lines: Sequence[str]) -> ManifestHeader | None:
        if (version := _parse_line(_FormatVersion, lines)) and version.format > SYNC_FORMAT:
            raise Unavailable(
                f"{self.path} has sync format {version.format}, and this wellkept knows up to {SYNC_FORMAT}. "
                "Upgrade wellkept."
            )
        return _parse_line(ManifestHeader, lines)

    def _read_lines(self, name: str, limit: int | None = None) -> list[str]:
        """Return the lines that are not blank, without their line endings, which git may convert."""
        path = self.path / name
        if not path.is_file() or path.stat().st_size > _MAX_FILE_BYTES:
            return []
        try:
            with path.open(encoding="utf-8-sig") as file:
                return list(islice(filter(None, map(str.strip, file)), limit))
        except FileNotFoundError, UnicodeDecodeError:
            return []

    def _write_lines(self, name: str, lines: Sequence[str]) -> None:
        self.path.mkdir(mode=0o700, exist_ok=True)
        with open_atomic_output(self.path / name) as path, path.open("w", encoding="utf-8", newline="\n") as file:
            file.writelines(f"{line}\n" for line in lines)


def _parse_line[T](line_type: type[T], lines: Sequence[str]) -> T | None:
    try:
        parsed: T = get_type_adapter(line_type).validate_json(lines[0] if lines else "")
    except ValueError:
        return None
    return parsed


def _encode_line(line: Line) -> str:
    return json.dumps(line, ensure_ascii=False, separators=(",", ":"))


def _build_file_name(partition: int, lines: Iterable[str]) -> str:
    return f"{partition:06}-{_compute_checksum(lines)}.jsonl"


def _compute_checksum(lines: Iterable[str]) -> str:
    checksum = hashlib.blake2b(digest_size=16)
    for line in lines:
        checksum.update(f"{line}\n".encode())
    return checksum.hexdigest()
