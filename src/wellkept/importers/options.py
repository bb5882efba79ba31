"""The options of one import. `Store.import_files` describes them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

DATE_ORDERS = ("dmy", "mdy", "ymd")


@dataclass(frozen=True, kw_only=True)
class ImportOptions:
    project: str | None = None
    defer_embed: bool = False
    date_order: str | None = None
    excluded: Sequence[Path] = ()
    home: Path | None = None  # The data directory, where hooks record the sessions that ran with capture disabled.
    progress: Callable[[int, int], None] | None = None
