"""Records which notes and entities an import has read, to find those that were removed from their source."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path, PurePath

from wellkept.importers.external_links import compute_origin
from wellkept.importers.sources import NOTE_SUFFIXES
from wellkept.text.json_values import JsonDict


@dataclass
class OriginTracker:
    """A stored memory has a `ref`: a note's path relative to the imported directory, or an entity's name."""

    origins: dict[str, None] = field(default_factory=dict)
    links: list[JsonDict] = field(default_factory=list)
    _note_roots: list[tuple[PurePath, Callable[[PurePath], bool]]] = field(default_factory=list)
    _graph_paths: list[PurePath] = field(default_factory=list)

    def add_line(self, line: JsonDict) -> None:
        if "from_origin" in line:
            self.links.append(line)
        else:
            self.origins[line["origin"]] = None

    def add_directory(self, root: Path) -> None:
        list_names = cache(_list_names)

        def is_missing(path: PurePath) -> bool:
            names = list_names(path.parent)
            return names is not None and path.name not in names

        self._note_roots.append((root.resolve(), is_missing))

    def add_zip(self, path: PurePath, member_paths: Collection[PurePath]) -> None:
        self._note_roots.append((path, lambda member_path: member_path not in member_paths))

    def add_graph(self, path: PurePath) -> None:
        self._graph_paths.append(path)

    def iter_removed_origins(self, ref: str) -> Iterator[str]:
        """Yield the origins that a memory with `ref` would have if it was removed from one of the sources."""
        yield from (compute_origin(path, ref) for path in self._graph_paths)
        for root, is_missing in self._note_roots if ref.lower().endswith(NOTE_SUFFIXES) else ():
            # An earlier import may have named a parent of `root`, and `ref` is then relative to that parent.
            for path in (base / ref for base in (root, *root.parents)):
                if path.is_relative_to(root) and is_missing(path):
                    yield compute_origin(path)


def _list_names(directory: PurePath) -> Collection[str] | None:
    """Return None if `directory` is unreadable. Unlike a lookup, a listing shows a rename that only changes case."""
    try:
        return {path.name for path in Path(directory).iterdir()}
    except FileNotFoundError, NotADirectoryError:
        return ()
    except OSError:
        return None
