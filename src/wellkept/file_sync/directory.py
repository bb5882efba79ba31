"""A namespace's directory: how its files are listed, read and replaced."""

import os
import stat
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from wellkept.core.context import Context
from wellkept.domain.constraints import MAX_FILE_BYTES
from wellkept.domain.records import DEFAULT_NAMESPACE, PUBLIC_NAMESPACE
from wellkept.domain.users import is_user_namespace
from wellkept.errors import InvalidInput
from wellkept.file_sync.git_checkout import find_last_checkout
from wellkept.file_sync.paths import compute_file_digest, get_namespace_directory_name, is_markdown
from wellkept.settings import Settings
from wellkept.storage import files

NAMESPACE_FILE = ".namespace"  # Holds the name of a namespace that its directory's name does not spell out.
# Holds the unmasked text of a user's file while no memory file has it: from a delete to a restore, for example.
_RETAINED_DIRECTORY = ".retained"
_USERS_DIRECTORY = "_users"  # No namespace has this name, in case `files_dir` is the data directory.


def get_files_root(settings: Settings, namespace: str = DEFAULT_NAMESPACE) -> Path | None:
    """Return the parent of the directory of `namespace`, or None if files are off. PostgreSQL stores have none.

    End users have a root of their own. Under the common one, each would cost a server's watcher some kernel watches,
    and a repository at `files_dir` would keep their text after an erasure.
    """
    if not settings.files or settings.database_url:
        return None
    if is_user_namespace(namespace):
        return settings.home / _USERS_DIRECTORY
    return settings.files_dir or settings.home / "memories"


def list_files_roots(settings: Settings) -> list[Path]:
    """Return the common root and that of end users, or neither if files are off."""
    root = get_files_root(settings)
    return [root, settings.home / _USERS_DIRECTORY] if root else []


@dataclass(frozen=True)
class MemoryDirectory:
    """Methods take paths relative to `root`, separated by `/`, as the store holds them."""

    root: Path
    namespace: str
    is_remote: bool = False  # Messages for a remote caller omit the absolute path.

    @classmethod
    def from_namespace(cls, files_root: Path, namespace: str, *, is_remote: bool = False) -> Self:
        return cls(files_root / get_namespace_directory_name(namespace), namespace, is_remote)

    @classmethod
    def from_context(cls, ctx: Context) -> Self | None:
        files_root, caller = get_files_root(ctx.engine.settings, ctx.caller.namespace), ctx.caller
        if files_root is None or caller.namespace == PUBLIC_NAMESPACE:
            return None
        return cls.from_namespace(files_root, caller.namespace, is_remote=caller.is_remote)

    def format_path(self, path: str) -> str:
        display_path = f"{self.root.name}/{path}" if self.is_remote else str(self.root / path)
        return display_path.encode(errors="replace").decode()

    def format_os_error(self, path: str, verb: str, error: OSError) -> str:
        return (
            f"{self.format_path(path)}: The file cannot be {verb} ({error.strerror}). The store is not affected. "
            "Check the directory's permissions and free space, then run `wellkept reindex`."
        )

    def is_alias(self) -> bool:
        """Whether `root` is a symbolic link into, or to an ancestor of, the directories of other namespaces."""
        if not self.root.is_symlink():
            return False
        target, files_root = self.root.resolve(), self.root.parent.resolve()
        return target.is_relative_to(files_root) or files_root.is_relative_to(target)

    def scan_files(self, errors: list[str], prefix: str = "") -> Iterator[tuple[str, str]]:
        """Yield the path and signature of each markdown file. Hidden and symlinked directories are skipped."""
        try:
            with os.scandir(self.root / prefix) as entries:
                for entry in entries:
                    if entry.name.startswith("."):
                        continue
                    if entry.is_dir(follow_symlinks=False):
                        yield from self.scan_files(errors, f"{prefix}{entry.name}/")
                    elif is_markdown(entry.name) and (signature := _read_signature(entry.path)):
                        yield prefix + entry.name, signature
        except FileNotFoundError, NotADirectoryError:
            return
        except OSError as error:
            errors.append(self.format_os_error(prefix, "read", error))

    def scan_possible_copies(self) -> Iterator[str]:
        """Yield the paths of markdown, backup and temporary files, including hidden ones outside `.git`."""
        for parent, directory_names, file_names in os.walk(self.root):
            directory_names[:] = [name for name in directory_names if name != ".git"]
            prefix = "".join(f"{part}/" for part in Path(parent).relative_to(self.root).parts)
            yield from (prefix + name for name in file_names if ".md" in name.lower() or name.endswith(".tmp"))

    def has_no_files(self) -> bool:
        errors: list[str] = []
        return not any(self.scan_files(errors)) and not errors

    def was_emptied(self, tracked_path: str) -> bool:
        """Whether every file, including `tracked_path`, was removed by something other than git."""
        if not (self.is_missing(tracked_path) and self.has_no_files()):
            return False
        return not find_last_checkout(self.root).removed_file(self.root / tracked_path)

    def get_signature(self, path: str) -> str | None:
        """Return a string that changes whenever the file does, or None if it does not exist."""
        return _read_signature(f"{self.root}/{path}")

    def is_missing(self, path: str) -> bool:
        """Return False if that cannot be determined, as in an unreadable directory."""
        try:
            return self.get_signature(path) is None
        except OSError:
            return False

    def is_empty(self, path: str) -> bool:
        try:
            return (self.root / path).stat().st_size == 0
        except OSError:
            return False

    def read_if_exists(self, path: str) -> bytes | None:
        """Return up to MAX_FILE_BYTES + 1 bytes. Anything but a regular file is returned as empty."""
        try:
            if not stat.S_ISREG(os.lstat(f"{self.root}/{path}").st_mode):
                return b""
            with (self.root / path).open("rb") as file:
                return file.read(min(os.fstat(file.fileno()).st_size, MAX_FILE_BYTES) + 1)
        except FileNotFoundError, NotADirectoryError:
            return None

    def read_file(self, path: str) -> bytes:
        if not stat.S_ISREG((self.root / path).lstat().st_mode):
            raise InvalidInput("The path is a symbolic link or a device, which is not read. Put the file itself here.")
        data = self.read_if_exists(path) or b""
        if len(data) > MAX_FILE_BYTES:
            raise InvalidInput(f"The file is larger than {MAX_FILE_BYTES:,} bytes. Store it with `wellkept offload`.")
        return data

    def write_file(self, path: str, data: bytes, *, durable: bool = False) -> str | None:
        """Replace the file atomically. Return its signature, or None if it has already changed again."""
        temporary_path = self._get_temporary_path(path)
        try:
            descriptor = _create_private_file(temporary_path)
        except FileNotFoundError, NotADirectoryError:
            self._create_parent_directories(path)
            descriptor = _create_private_file(temporary_path)
        try:
            try:
                written_count = 0
                while written_count < len(data):
                    written_count += os.write(descriptor, data[written_count:])
                if durable:
                    os.fsync(descriptor)
            finally:
                os.close(descriptor)
            # The kernel's timestamps are coarse, so an immediate edit could otherwise leave them unchanged.
            now = time.time_ns()
            os.utime(temporary_path, ns=(now, now))
            os.replace(temporary_path, f"{self.root}/{path}")  # noqa: PTH105 (every save pays for parsing a Path)
        except OSError:
            Path(temporary_path).unlink(missing_ok=True)
            raise
        signature = self.get_signature(path) or ""
        return signature if signature.startswith(f"{len(data)}:{now}:") else None

    def move_file(self, path: str, new_path: str) -> None:
        self._create_parent_directories(new_path)
        (self.root / path).replace(self.root / new_path)

    def remove_file(self, path: str) -> None:
        for full_path in (self._get_temporary_path(path), f"{self.root}/{path}"):
            if _read_signature(full_path):
                Path(full_path).unlink(missing_ok=True)

    def read_retained_copy(self, memory_id: str) -> bytes | None:
        return self.read_if_exists(f"{_RETAINED_DIRECTORY}/{memory_id}")

    def write_retained_copy(self, memory_id: str, data: bytes) -> None:
        self.write_file(f"{_RETAINED_DIRECTORY}/.gitignore", b"*\n")
        self.write_file(f"{_RETAINED_DIRECTORY}/{memory_id}", data, durable=True)

    def remove_retained_copy(self, memory_id: str) -> None:
        self.remove_file(f"{_RETAINED_DIRECTORY}/{memory_id}")

    def _create_parent_directories(self, path: str) -> None:
        self.root.mkdir(0o700, parents=True, exist_ok=True)
        if self.root.name != self.namespace and self.is_missing(NAMESPACE_FILE):
            (self.root / NAMESPACE_FILE).write_bytes(self.namespace.encode())
        (self.root / path).parent.mkdir(0o700, parents=True, exist_ok=True)

    def _get_temporary_path(self, path: str) -> str:
        return f"{self.root}/{path.rpartition('/')[0]}/.{compute_file_digest(os.fsencode(path))[:16]}.tmp"


def get_seconds_since_change(signature: str) -> float:
    return abs(time.time_ns() - int(signature.split(":")[1])) / 1e9


def get_file_paths(ctx: Context, seqs: Collection[int]) -> dict[int, str]:
    """Return the file path of each of the memories `seqs` that has one."""
    if (directory := MemoryDirectory.from_context(ctx)) is None:
        return {}
    with ctx.read_transaction() as tx:
        return {seq: directory.format_path(row.path) for seq, row in files.get_by_seqs(tx, seqs).items() if row.path}


def _create_private_file(path: str) -> int:
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | getattr(os, "O_BINARY", 0), 0o600)


def _read_signature(path: str) -> str | None:
    try:
        status = os.lstat(path)
    except FileNotFoundError, NotADirectoryError:
        return None
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
