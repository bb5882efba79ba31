"""Builds a command from an operation, so that the shell offers every argument that the other interfaces do."""

import json
import re
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any

import click

from wellkept.api.backends import open_backend
from wellkept.api.operation import Operation
from wellkept.cli.output import print_result
from wellkept.domain.constraints import MAX_BULK_BYTES
from wellkept.errors import InvalidInput
from wellkept.settings import Settings, load_settings
from wellkept.validation import decode_json_string

if TYPE_CHECKING:
    from wellkept.api.store import Store

Arguments = dict[str, Any]

_ALIASES = {"memory_type": "--type", "max_results": "--limit", "tags": "--tag", "associations": "--link"}
_METAVARS = {"string": "TEXT", "integer": "N", "number": "NUMBER", "object": "JSON", "array": "TEXT"}
_LONG_OPTION = re.compile(r"--[a-z][\w-]*(=.*)?", re.DOTALL)

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as a JSON object.")
directory_option = click.option(
    "--directory", type=click.Path(exists=True, file_okay=False), help="Take the current project from this directory."
)


def open_configured_store(directory: str | None = None) -> Store:
    from wellkept.api.store import open_store  # Imports every operation.

    return open_store(load_settings(), directory)


def load_local_settings() -> Settings:
    """Load the settings for a command that needs direct access to the database."""
    settings = load_settings()
    if settings.url:
        raise InvalidInput(
            f"This command needs the database. Run it on the host of {settings.url}, without WELLKEPT_URL."
        )
    return settings


class OperationCommand(click.Command):
    """A command whose options are an operation's arguments.

    `prepare` edits the arguments. `run` replaces the direct call of the operation. Both get the values of
    `options` among the arguments.
    """

    ignore_unknown_options = True  # Content and queries may start with a dash.

    def __init__(
        self,
        name: str,
        operation: Operation[..., Any],
        *,
        prepare: Callable[[Arguments], Arguments] = lambda arguments: arguments,
        run: Callable[[Store, Arguments], Any] | None = None,
        options: Sequence[click.Option] = (),
        omit: Collection[str] = (),
        help: str | None = None,
    ) -> None:
        super().__init__(name, help=help or operation.doc, callback=self._run_operation)
        self._operation, self._options, self._omit = operation, options, omit
        self._prepare, self._run = prepare, run

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        if not self.params:  # Built lazily, because generating the schema is slow.
            positional = self._operation.request_type.__match_args__
            properties = self._operation.build_schema().get("properties", {})
            self.params = [_build_argument(name, properties[name]) for name in positional]
            self.params += [_build_option(n, p) for n, p in properties.items() if n not in (*positional, *self._omit)]
            self.params += self._options
            json_option(directory_option(self))
        return super().get_params(ctx)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        option_names = [name for param in self.get_params(ctx) for name in (*param.opts, *param.secondary_opts)]
        value_option_names = {
            name for p in self.params if isinstance(p, click.Option) and not p.is_flag for name in p.opts
        }
        for previous, arg in zip(["", *args], args[: args.index("--") if "--" in args else None], strict=False):
            name = arg.partition("=")[0]
            if (
                _LONG_OPTION.fullmatch(arg)
                and name not in option_names
                and previous not in value_option_names
                and not ctx.resilient_parsing
            ):
                raise click.NoSuchOption(name, possibilities=option_names, ctx=ctx)
        return super().parse_args(ctx, args)

    def _run_operation(self, as_json: bool, directory: str | None, **option_values: Any) -> None:
        arguments = self._prepare({name: value for name, value in option_values.items() if value is not None})
        if self._run:
            with open_configured_store(directory) as store:
                print_result(self._run(store, arguments), as_json=as_json)
        else:
            with closing(open_backend(load_settings(), directory)) as backend:
                print_result(backend.call(self._operation, arguments), as_json=as_json)


def read_argument_from_stdin(
    arguments: Arguments, name: str, *, required: bool = True, exact: bool = False
) -> Arguments:
    """Return `arguments`, with `name` read from standard input if it is `-`, or is missing and `required`."""
    if arguments.get(name, "-" if required else None) != "-":
        return arguments
    if name not in arguments and sys.stdin.isatty():
        raise InvalidInput(f"Give the {name} as an argument, or pipe it in.")
    try:
        data = sys.stdin.buffer.read(2 * MAX_BULK_BYTES + 3)
    except OSError as error:
        raise InvalidInput(f"Cannot read the {name} from standard input: {error.strerror}.") from None
    if len(data) > 2 * MAX_BULK_BYTES + 2:
        raise InvalidInput(f"Standard input has more than the limit of {MAX_BULK_BYTES:,} bytes. Split it into parts.")
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise InvalidInput(f"Standard input is not UTF-8 at byte {error.start}. Convert it to UTF-8.") from None
    return arguments | {name: text if exact else text.rstrip("\r\n")}


def _build_argument(name: str, schema: Mapping[str, Any]) -> click.Argument:
    if schema["type"] == "array":
        return click.Argument([name], nargs=-1, callback=lambda _ctx, _param, values: values or None)
    return click.Argument([name], required=False)


def _build_option(name: str, schema: Mapping[str, Any]) -> click.Option:
    flag = f"--{name.replace('_', '-')}"
    names = [name, flag, *([_ALIASES[name]] if name in _ALIASES else [])]
    text = schema.get("description", "")
    if schema.get("default") not in (None, False, 0):
        text += f" Default: {schema['default']}."
    if schema["type"] == "boolean":
        has_negation = "default" not in schema or schema["default"]
        return click.Option(
            [name, f"{flag}/--no-{flag[2:]}" if has_negation else flag], is_flag=True, default=None, help=text
        )
    if schema["type"] == "array":
        are_links = name == "associations"
        return click.Option(
            names,
            multiple=True,
            callback=lambda _ctx, _param, values: _parse_items(values, are_links=are_links) if values else None,
            metavar="ID[:RELATION[:WEIGHT]]" if are_links else "TEXT",
            help=f"{text} Repeatable.",
        )
    choices = schema.get("enum", ())
    return click.Option(
        names,
        metavar=_METAVARS[schema["type"]],
        help=f"{text} One of: {', '.join(choices)}." if choices else text,
        shell_complete=lambda _ctx, _param, prefix: [choice for choice in choices if choice.startswith(prefix)],
    )


def _parse_items(values: Sequence[str], *, are_links: bool) -> list[Any]:
    """Each value is JSON, a link, or a comma-separated list."""
    items: list[Any] = []
    for value in values:
        if value.lstrip().startswith(("[", "{")):
            try:
                parsed = decode_json_string(value)
            except ValueError as error:
                raise click.BadParameter(str(error)) from None
            items += parsed if isinstance(parsed, list) else [parsed]
        elif are_links:
            items.append(dict(zip(("target_id", "relation_type", "weight"), value.split(":", 2), strict=False)))
        else:
            items += value.split(",")
    return items
