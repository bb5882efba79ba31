"""The operator's `[workers]` table: what workers may run and read, and for whom."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field

from wellkept.core.context import Caller
from wellkept.domain.users import get_owner_namespace
from wellkept.errors import Forbidden, InvalidInput
from wellkept.settings import Settings
from wellkept.validation import Arguments, parse_arguments

BUILTIN = "builtin"


def _require_absolute_path(path: Path) -> Path:
    # A relative path would grant the working directory, which the client chooses.
    if not path.expanduser().is_absolute():
        raise ValueError("give an absolute path, or start it with ~")
    return path.expanduser()


Directories = Sequence[Annotated[Path, AfterValidator(_require_absolute_path)]]


@dataclass(frozen=True, kw_only=True)
class Command(Arguments):
    command: Annotated[list[str], Field(min_length=1)]
    env: Sequence[str] = ()  # Environment variables to pass in addition to the basic ones.


@dataclass(frozen=True, kw_only=True)
class Grant(Arguments):
    """The commands and directories available to remote callers of `namespace`, or only to the key named `key`."""

    namespace: str
    key: str | None = None
    commands: Sequence[str] = ()
    directories: Directories = ()


@dataclass(frozen=True, kw_only=True)
class Policy(Arguments):
    minutes: Annotated[float, Field(gt=0, le=30)] = 30
    history_characters: Annotated[int, Field(ge=1_000)] = 100_000
    directories: Directories = ()
    commands: Mapping[str, Command] = field(default_factory=dict)
    grants: Sequence[Grant] = ()

    def resolve_command(self, caller: Caller, name: str) -> Command:
        granted = (
            {item for grant in self._get_grants(caller) for item in grant.commands}
            if caller.is_remote
            else self.commands
        )
        if name in granted:
            return self.commands[name]
        choices = ", ".join([BUILTIN, *sorted(granted)])
        if caller.is_remote:
            raise Forbidden(f"This key has no worker_type {name!r}. Use {choices}, or ask the operator for a grant.")
        raise InvalidInput(
            f"There is no worker_type {name!r}. Use {choices}, or add it to [workers.commands] in config.toml."
        )

    def resolve_directory(self, caller: Caller, directory: str) -> Path:
        """Return the real path of `directory`. The error does not reveal whether an ungranted one exists."""
        roots = (
            [root for g in self._get_grants(caller) for root in g.directories] if caller.is_remote else self.directories
        )
        path = resolve_real_path(directory) if roots else None
        if path is None or not any(path.is_relative_to(root.resolve()) for root in roots):
            config_table = "[[workers.grants]] for this key" if caller.is_remote else "[workers]"
            raise Forbidden(
                f"The directory {directory!r} is not granted to workers. "
                f"The operator can add it to `directories` under {config_table} in config.toml."
            )
        if not path.is_dir():
            raise InvalidInput(f"{directory!r} is not a directory. Give one that exists.")
        return path

    def _get_grants(self, caller: Caller) -> list[Grant]:
        return [
            grant
            for grant in self.grants
            if grant.namespace == get_owner_namespace(caller.namespace) and grant.key in (None, caller.author)
        ]


def load_policy(settings: Settings) -> Policy:
    try:
        policy = parse_arguments(Policy, settings.workers)
        if BUILTIN in policy.commands:
            raise InvalidInput(f"A command cannot be named {BUILTIN!r}. Rename it.")
        if unknown := {name for grant in policy.grants for name in grant.commands} - policy.commands.keys():
            raise InvalidInput(f"A grant names the command {min(unknown)!r}, which [workers.commands] does not have.")
    except InvalidInput as error:
        raise InvalidInput(f"Check the [workers] table of config.toml: {error}") from None
    return policy


def resolve_real_path(path: str | Path) -> Path:
    """Return `path` with every symbolic link and `..` resolved."""
    if "\0" in str(path):
        raise InvalidInput("A path cannot contain a NUL character. Remove it.")
    return Path(os.path.realpath(os.path.expanduser(path)))  # noqa: PTH111 (Path's raises for an unknown user)
