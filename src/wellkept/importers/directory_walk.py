"""Lists the files under a directory that can be imported, and counts all others."""

import os
import stat
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from wellkept.importers import skip_rules
from wellkept.importers.skip_rules import GitIgnoreRules
from wellkept.importers.sources import Source, create_disk_source


def walk_directory(root: Path, skipped: Counter[str], on_error: Callable[[OSError], None]) -> Iterator[Source]:
    """Yield the candidate files under `root` in a stable order. `skipped` counts the other files by reason."""
    resolved_root = root.resolve()
    inherited_rules = {resolved_root: GitIgnoreRules.load_inherited(resolved_root)}
    for directory, directory_names, file_names in root.walk(on_error=on_error):
        resolved_directory = resolved_root / directory.relative_to(root)
        rules = inherited_rules.pop(resolved_directory).enter_directory(resolved_directory)
        entered_names = []
        for name in sorted(directory_names):
            if reason := _get_directory_skip_reason(resolved_directory / name, rules):
                skipped[reason] += sum(len(names) for _, _, names in os.walk(directory / name))
            else:
                entered_names.append(name)
                inherited_rules[resolved_directory / name] = rules
        directory_names[:] = entered_names
        for name in sorted(file_names):  # These include links to directories, which are not followed.
            try:
                if reason := _get_file_skip_reason(directory / name, resolved_directory / name, rules):
                    skipped[reason] += 1
                else:
                    yield create_disk_source(directory / name, root)
            except FileNotFoundError:  # A dangling link.
                skipped[skip_rules.SPECIAL_FILE] += 1
            except OSError as error:
                on_error(error)


def _get_directory_skip_reason(directory: Path, rules: GitIgnoreRules) -> str | None:
    if reason := skip_rules.get_directory_skip_reason(directory):
        return reason
    if rules.is_ignored(directory, is_directory=True):
        return skip_rules.GIT_IGNORED
    return skip_rules.GENERATED if (directory / "pyvenv.cfg").exists() else None


def _get_file_skip_reason(path: Path, resolved_path: Path, rules: GitIgnoreRules) -> str | None:
    if reason := skip_rules.get_file_skip_reason(path.name):
        return skip_rules.SPECIAL_FILE if path.is_dir() else reason
    if rules.is_ignored(resolved_path, is_directory=False):
        return skip_rules.GIT_IGNORED
    return None if stat.S_ISREG(path.stat().st_mode) else skip_rules.SPECIAL_FILE  # `is_file` would hide an error.
