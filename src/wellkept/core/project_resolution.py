"""Chooses the project of a save, and maps a repository or directory to its project name in a namespace."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

from wellkept.domain.checkout_marker import split_checkout_key
from wellkept.domain.projects import (
    ALL_PROJECTS,
    DIRECTORY_PREFIX,
    PROJECT_TAG,
    Project,
    get_base_name,
    normalize_project_name,
)
from wellkept.errors import InvalidInput
from wellkept.storage import projects
from wellkept.storage.database import Transaction
from wellkept.storage.projects import ProjectAlias
from wellkept.text.identifiers import mask_identifier, mask_project_name


def get_tagged_project(tags: Sequence[str]) -> str | None:
    return next((name for tag in tags if tag.startswith(PROJECT_TAG) and (name := normalize_project_name(tag))), None)


def remove_other_project_tags(project: str | None, tags: Sequence[str]) -> tuple[str, ...]:
    """Return `tags` without those that name a project other than `project`."""
    return tuple(tag for tag in tags if not tag.startswith(PROJECT_TAG) or get_tagged_project([tag]) == project)


def parse_project_name(text: str) -> str:
    """Return the stored form of a project name that a caller chose."""
    if (name := normalize_project_name(text)) in ("", ALL_PROJECTS):
        raise InvalidInput(f"{text!r} cannot name a project. Give another name.")
    return mask_project_name(name)


def describe_scope(project: str | None) -> str:
    return f"project {project}" if project else "the global tier"


def choose_project(
    tags: Sequence[str], scope: str | None, explicit_name: str | None, current: Project | None
) -> Project | None:
    """Return the project of a save: a `project:` tag, else the global scope, else `explicit_name`, else `current`.

    A save in a directory outside any repository is global.
    """
    name = get_tagged_project(tags)
    if name is None and scope == "global":
        return None
    name = name or (explicit_name and normalize_project_name(explicit_name))
    if name == ALL_PROJECTS:
        raise InvalidInput("'*' is for recall only. To save outside every project, use scope 'global'.")
    if name:
        return Project(name)
    return None if current and current.is_directory else current


def list_hidden_projects(tx: Transaction, current: Project | None) -> tuple[str, ...] | None:
    """If `current` is a directory, return the projects of the other directories: a recall there covers all but these.

    Return None for any other caller.
    """
    if current is None or not current.is_directory:
        return None
    identities, own_name = projects.get_identities(tx).items(), resolve_project_name(tx, current)
    return tuple(name for name, key in identities if key.startswith(DIRECTORY_PREFIX) and name != own_name)


def resolve_project_name(tx: Transaction, project: Project | None, *, register: bool = False) -> str | None:
    """Return the name of `project` in this namespace, which has a suffix if another project had the plain name first.

    `register` records the mapping, and needs a write transaction. A directory has no name until it is registered.
    """
    if project is None:
        return None
    project = replace(project, name=mask_project_name(project.name))
    if project.identity is None:
        return project.name
    if project.origin == project.path:  # A line of the native format gives the path as the identity.
        project = replace(project, origin=None)
    registry = _Registry(tx, project)
    name = registry.find_name()
    if name is None and (register or not project.is_directory):
        name = registry.generate_name()
    if name and register:
        registry.register_name(name)
    return name


class _Registry:
    """Matches one repository or directory against the registered projects."""

    def __init__(self, tx: Transaction, project: Project) -> None:
        origin, path = (text and mask_identifier(text) for text in (project.origin, project.path))
        self._tx, self._project = tx, replace(project, origin=origin, path=path)
        self._checkout_id, self._first_identity = map(mask_identifier, split_checkout_key(project.checkout))
        self._identities = projects.get_identities(tx)
        self._names = {identity: name for name, identity in self._identities.items()}
        self._aliases = projects.get_aliases(tx)

    def find_name(self) -> str | None:
        project = self._project
        if project.is_directory:
            return self._find_by_origin(project.origin)
        if alias := self._aliases.get(self._checkout_id):
            return alias.name
        return self._find_by_origin(project.origin) or self._find_predecessor()

    def generate_name(self) -> str:
        project = self._project
        name, seed = project.name, project.origin or self._checkout_id or project.path or ""
        # A repository joins the records that were saved under its name. A directory's name is too arbitrary for that.
        while name in self._identities or (project.is_directory and projects.has_records(self._tx, name)):
            seed = hashlib.sha256(seed.encode()).hexdigest()
            name = f"{project.name}-{seed[:6]}"
        return name

    def register_name(self, name: str) -> None:
        project, old_identity = self._project, self._identities.get(name)
        identity = project.origin or project.path or ""
        if self._names.get(identity, name) != name and not project.origin:
            identity = self._qualify_path(identity)
        if identity not in self._names and (old_identity is None or self._owns_identity(name, old_identity)):
            projects.upsert_project(self._tx, name, identity)
            # An origin with another base name is released: it may be a template that will be cloned again.
            if old_identity and _is_url(old_identity) and _has_same_name(old_identity, identity):
                projects.upsert_alias(self._tx, old_identity, ProjectAlias(name))
        alias = ProjectAlias(name, project.origin, project.path)
        if self._checkout_id and self._aliases.get(self._checkout_id) != alias:
            projects.upsert_alias(self._tx, self._checkout_id, alias)

    def _find_by_origin(self, origin: str | None) -> str | None:
        alias = self._aliases.get(origin or "")
        return self._names.get(origin or "") or (alias.name if alias else None)

    def _find_predecessor(self) -> str | None:
        """Find the project of a checkout that has no alias: it has only read so far, or the store was rebuilt."""
        path, first_identity = self._project.path or "", self._first_identity
        for identity in (self._qualify_path(path), self._qualify_path(first_identity)):
            if identity in self._names:
                return self._names[identity]
        for identity in (first_identity, path):
            if (name := self._find_by_origin(identity)) and not self._is_claimed(name, identity):
                return name
        return self._names.get(DIRECTORY_PREFIX + path)  # `git init` was run in the directory.

    def _is_claimed(self, name: str, identity: str) -> bool:
        """Return whether another checkout, and not this one, is the one that `identity` stands for."""
        aliases = [alias for alias in self._aliases.values() if alias.name == name] if self._checkout_id else []
        if any(alias.path == identity for alias in aliases):  # This is a new repository at an old path.
            return True
        is_renamed = not _has_same_name(identity, self._project.origin or "")  # As a clone of a template is.
        return is_renamed and _is_url(identity) and any(alias.origin == identity for alias in aliases)

    def _owns_identity(self, name: str, identity: str) -> bool:
        """Return whether the project's `identity` follows this checkout, which is not so if its origin is stale."""
        alias = self._aliases.get(self._checkout_id)
        if alias is None:
            return self._find_by_origin(self._project.identity) != name
        return identity in (alias.origin or alias.path, self._qualify_path(alias.path or "")) and (
            alias.origin is None or self._project.origin is not None
        )

    def _qualify_path(self, path: str) -> str:
        """Return the identity of this checkout at a `path` that identifies another project."""
        return f"{path}#{self._checkout_id}"


def _has_same_name(identity: str, other_identity: str) -> bool:
    return get_base_name(identity) == get_base_name(other_identity)


def _is_url(identity: str) -> bool:
    """Return whether `identity` is a normalized origin URL, and so neither a directory nor a path of any platform."""
    return not identity.startswith(("/", "\\", DIRECTORY_PREFIX)) and identity[1:2] != ":"
