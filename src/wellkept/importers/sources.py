"""A file to import, on disk or in an archive."""

import io
import json
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from compression.zstd import ZstdError
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import IO, TextIO

from wellkept.errors import InvalidInput

MARKDOWN_SUFFIXES = (".md", ".markdown", ".mdx", ".mdc")
TEXT_SUFFIXES = (".txt", ".text")
NOTE_SUFFIXES = (*MARKDOWN_SUFFIXES, *TEXT_SUFFIXES, ".org", ".rst")
# An archive may expand to the larger of these: a multiple of its size, or a number of bytes.
MAX_EXPANSION = 100
FREE_EXPANSION_BYTES = 1 << 30

_ARCHIVE_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, ZstdError, EOFError, NotImplementedError)


@dataclass(eq=False)
class Source:
    name: str  # As error messages show it.
    path: PurePath  # Absolute on disk. In a zip, the zip's path followed by the member's.
    relative_path: str  # Relative to the directory or zip that is imported.
    size: int
    mtime: float | None
    opener: Callable[[], IO[bytes]]
    find: Callable[[PurePath], Source | None]  # Returns another file of the same disk or zip.
    is_in_zip: bool = False
    file: IO[bytes] | None = None

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()

    @property
    def fraction_read(self) -> float:
        return min(self.file.tell() / self.size, 1) if self.file and self.size else 0

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Open the file. Any error in reading or decoding it is raised as InvalidInput."""
        try:
            with self.opener() as self.file:
                yield self.file
        except OSError as error:
            raise build_read_error(error) from None
        except UnicodeError:
            raise InvalidInput("The file is not valid Unicode. Save it as UTF-8.") from None
        except _ARCHIVE_ERRORS as error:
            raise InvalidInput(f"The archive cannot be read ({error}). Download it again, or unpack it.") from None
        finally:
            self.file = None

    @contextmanager
    def open_text(self, errors: str = "strict") -> Iterator[TextIO]:
        with self.open() as file:
            encoding = json.detect_encoding(file.read(4))
            file.seek(0)
            with io.TextIOWrapper(file, encoding=encoding, errors=errors) as text:
                yield text

    def is_zip(self) -> bool:
        with self.open() as file:
            return file.read(4) in (b"PK\x03\x04", b"PK\x05\x06")


def build_read_error(error: OSError) -> InvalidInput:
    advice = " Check the path and its permissions." if error.errno else ""
    return InvalidInput(f"The file cannot be read: {error.strerror or error}.{advice}")


def create_disk_source(path: Path, root: Path | None = None) -> Source:
    status = path.stat()
    relative_path = path.relative_to(root).as_posix() if root else path.name
    absolute_path = path.parent.resolve() / path.name
    return Source(
        str(path),
        absolute_path,
        relative_path,
        status.st_size,
        status.st_mtime,
        lambda: path.open("rb"),
        _find_disk_source,
    )


def _find_disk_source(path: PurePath) -> Source | None:
    return create_disk_source(Path(path)) if Path(path).is_file() else None
