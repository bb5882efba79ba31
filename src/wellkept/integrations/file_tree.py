"""A tree of text files and directories, kept as documents."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import batched

from wellkept.api.store import Store
from wellkept.domain.constraints import MAX_LINES
from wellkept.errors import Conflict, InvalidInput, NotFound
from wellkept.operations.documents import Document, DocumentChange

type FilePath = tuple[str, ...]

# A directory exists while a document is below it. An empty one holds a blank document with this name.
_MARKER_NAME = ""


class FileTree:
    """Every path starts with the name of the root directory, which always exists."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def read_file(self, path: FilePath) -> Document:
        if documents := self._store.read_documents(paths=[path]).documents:
            return documents[0]
        if self.list_directory(path) is not None:
            raise InvalidInput(f"The path {format_path(path)} is a directory, not a file.")
        raise NotFound(f"The path {format_path(path)} does not exist. Please provide a valid path.")

    def list_directory(self, path: FilePath) -> dict[FilePath, int | None] | None:
        """Map the paths below `path` to their size in bytes, or None for directories. None if there is no directory."""
        documents = self._store.read_documents(prefix=path).documents
        entries: dict[FilePath, int | None] = {}
        for document in documents:
            file_path = tuple(document.path)
            entries |= dict.fromkeys(file_path[:length] for length in range(len(path) + 1, len(file_path)))
            if file_path[-1] != _MARKER_NAME:
                entries[file_path] = len(document.content.encode())
        return entries if documents or len(path) == 1 else None

    def create_file(self, path: FilePath, content: str) -> Sequence[str]:
        """Return the kinds of secret that were masked."""
        self._check_available(path)
        changes = [*_remove_parent_markers(path), DocumentChange(path, content, expected_version=0)]
        return self._store.write_documents(changes).masked

    def edit_file(self, path: FilePath, edit: Callable[[str], str]) -> Sequence[str]:
        """As `create_file`. If another writer changes the file meanwhile, `edit` is applied to its new text."""
        while True:
            file = self.read_file(path)
            change = DocumentChange(path, edit(file.content), expected_version=file.version)
            with suppress(Conflict):
                return self._store.write_documents([change]).masked

    def delete_path(self, path: FilePath) -> None:
        documents = self._read_tree(path)
        changes = [*self._retain_parent(path, documents), *(DocumentChange(document.path) for document in documents)]
        for batch in batched(changes, MAX_LINES):
            self._store.write_documents(batch)

    def rename_path(self, old_path: FilePath, new_path: FilePath) -> None:
        documents = self._read_tree(old_path)
        self._check_available(new_path)
        if new_path[: len(old_path)] == old_path:
            raise InvalidInput(f"The directory {format_path(old_path)} cannot be moved into itself.")
        changes = [*self._retain_parent(old_path, documents), *_remove_parent_markers(new_path)]
        for document in documents:
            changes += [
                DocumentChange(document.path, expected_version=document.version),
                DocumentChange((*new_path, *document.path[len(old_path) :]), document.content, expected_version=0),
            ]
        self._store.write_documents(changes)

    def _read_tree(self, path: FilePath) -> Sequence[Document]:
        documents = self._store.read_documents(paths=[path], prefix=path).documents
        if not documents and len(path) > 1:
            raise NotFound(f"The path {format_path(path)} does not exist")
        return documents

    def _check_available(self, path: FilePath) -> None:
        lineage = [path[:length] for length in range(1, len(path) + 1)]
        documents = self._store.read_documents(paths=lineage, prefix=path, limit=1).documents
        if documents and len(documents[0].path) < len(path):
            raise InvalidInput(f"The path {format_path(documents[0].path)} is a file, not a directory.")
        if documents or len(path) == 1:
            raise Conflict(f"The path {format_path(path)} already exists.")

    def _retain_parent(self, path: FilePath, removed: Sequence[Document]) -> list[DocumentChange]:
        """Return the change that keeps the parent of `path` in existence, if it holds only `removed`."""
        if len(path) <= 2:
            return []
        siblings = self._store.read_documents(prefix=path[:-1], offset=len(removed), limit=1).documents
        return [] if siblings else [DocumentChange((*path[:-1], _MARKER_NAME), "")]


def format_path(path: Sequence[str]) -> str:
    return "/" + "/".join(path)


def _remove_parent_markers(path: FilePath) -> list[DocumentChange]:
    return [DocumentChange((*path[:length], _MARKER_NAME)) for length in range(2, len(path))]
