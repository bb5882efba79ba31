"""Decides which files of a directory or zip are not read, and names the reason under which each is counted."""

import os
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path, PurePath
from typing import Any

from pathspec import GitIgnoreSpec

from wellkept.domain.git_config import read_git_file
from wellkept.domain.projects import find_repository_root
from wellkept.importers.sources import NOTE_SUFFIXES

HIDDEN = "hidden"
GIT_IGNORED = "ignored by git"
GENERATED = "dependencies, backups or build files"
UNKNOWN_FORMAT = "of other formats"
TABLE = "CSV, which is imported only when named"
ATTACHMENT = "attachments in archives"
SPECIAL_FILE = "links or special files"
TOO_DEEP = "archives nested too deeply"

COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")
TABLE_SUFFIXES = (".csv", ".tsv")

_CANDIDATE_SUFFIXES = (".json", ".jsonl", ".ndjson", ".zip", *NOTE_SUFFIXES)
_GENERATED_DIRECTORIES = ("__MACOSX", "node_modules", "site-packages", "tool-results")
_LOGSEQ_BACKUPS = ("bak", "version-files")
_BUILD_FILES = (
    "requirements*.txt",
    "constraints*.txt",
    "CMakeLists.txt",
    "CMakeCache.txt",
    "robots.txt",
    "LICENSE.txt",
)


def get_directory_skip_reason(directory: PurePath) -> str | None:
    """Judge the last component of `directory`."""
    is_backup = directory.parent.name == "logseq" and directory.name in _LOGSEQ_BACKUPS
    if is_backup or directory.name in _GENERATED_DIRECTORIES:
        return GENERATED
    return HIDDEN if directory.name.startswith(".") else None


def get_file_skip_reason(file_name: str) -> str | None:
    path = PurePath(file_name)
    suffix = (PurePath(path.stem) if path.suffix.lower() in COMPRESSED_SUFFIXES else path).suffix.lower()
    if file_name.startswith("."):
        return HIDDEN
    if suffix not in _CANDIDATE_SUFFIXES:
        return TABLE if suffix in TABLE_SUFFIXES else UNKNOWN_FORMAT
    return GENERATED if any(fnmatch(file_name, pattern) for pattern in _BUILD_FILES) else None


@dataclass(frozen=True)
class GitIgnoreRules:
    """The ignore files that apply in one directory, each with the directory that its patterns are relative to."""

    specs: tuple[tuple[Path, GitIgnoreSpec], ...] = ()

    @classmethod
    def load_inherited(cls, directory: Path) -> GitIgnoreRules:
        """Return the rules from above the resolved path `directory`, or none if they ignore all of it."""
        rules = cls()
        if root := find_repository_root(directory):
            config_home = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
            rules = rules._add_file(config_home / "git/ignore", root)._add_file(root / ".git/info/exclude", root)
            for parent in reversed(directory.parents):
                rules = rules.enter_directory(parent) if parent.is_relative_to(root) else rules
        return cls() if rules.is_ignored(directory / "any-note.md", is_directory=False) else rules

    def enter_directory(self, directory: Path) -> GitIgnoreRules:
        if (directory / ".git").exists() and any(base != directory for base, _ in self.specs):  # A nested repository.
            return GitIgnoreRules.load_inherited(directory)._add_file(directory / ".gitignore", directory)
        return self._add_file(directory / ".gitignore", directory)

    def is_ignored(self, path: Path, *, is_directory: bool) -> bool:
        for base, spec in reversed(self.specs):
            relative_path = path.relative_to(base).as_posix() + ("/" if is_directory else "")
            if (is_match := spec.check_file(relative_path).include) is not None:
                return is_match
        return False

    def _add_file(self, ignore_file: Path, base: Path) -> GitIgnoreRules:
        patterns: list[Any] = []
        for line in read_git_file(ignore_file).splitlines():
            with suppress(ValueError):  # git also skips an invalid pattern.
                patterns += GitIgnoreSpec.from_lines([line], backend="simple").patterns
        return GitIgnoreRules((*self.specs, (base, GitIgnoreSpec(patterns)))) if patterns else self
