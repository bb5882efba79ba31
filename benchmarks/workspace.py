"""The work directory: loaded stores that outlive a run, and the results recorded so far."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from benchmarks.datasets import Sets


class BenchmarkError(Exception):
    """The benchmark cannot continue; the message names the cause."""


class Workspace:
    """A run may be killed at any time, so stores and results are published by an atomic rename."""

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self.root.mkdir(parents=True, exist_ok=True)

    def bind_datasets(self, sets: Sets) -> None:
        """Raise `BenchmarkError` if the cached stores and results come from data other than `sets`."""
        digest = hashlib.sha256(repr(sets).encode()).hexdigest()
        path = self.root / "data.json"
        if not path.exists():
            write_json(path, digest)
        elif json.loads(path.read_bytes()) != digest:
            raise BenchmarkError(f"{self.root} was used for other data. Pass another --work.")

    def get_store_path(self, system: str, name: str) -> Path:
        """Return the path of a loaded store, which exists only once the store is complete."""
        return self.root / "stores" / system / name

    @contextmanager
    def open_temporary_store(self, system: str, purpose: str, template: Path | None = None) -> Iterator[Path]:
        """Yield an empty directory, or a copy of `template`. It is deleted at exit unless it was renamed.

        One purpose always gets the same path, since basic-memory stores absolute paths.
        """
        directory = self.get_store_path(system, f"{purpose}.scratch")
        directory.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(directory.with_suffix(".lock"), timeout=0):
            shutil.rmtree(directory, ignore_errors=True)
            if template:
                shutil.copytree(template, directory, symlinks=True)
            else:
                directory.mkdir()
            yield directory
            shutil.rmtree(directory, ignore_errors=True)

    def read_results(self) -> dict[str, Any]:
        path = self.root / "results.json"
        return dict(json.loads(path.read_bytes())) if path.exists() else {}

    def record_result(self, part: str, system: str, key: str, value: object) -> None:
        """Set `results[part][system][key]` to `value`, and preserve the other results."""
        with FileLock(self.root / "results.lock"):
            results = self.read_results()
            results.setdefault(part, {}).setdefault(system, {})[key] = value
            write_json(self.root / "results.json", results)


def write_json(path: Path, value: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_suffix(".partial")
    temporary_path.write_text(json.dumps(value, indent=1), encoding="utf-8")
    temporary_path.replace(path)
