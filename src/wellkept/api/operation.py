"""An operation's declaration, from which its method, tool, command and route are derived."""

import inspect
import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, Self, cast, get_type_hints, overload

from wellkept.core.context import Context
from wellkept.errors import Forbidden, InvalidInput
from wellkept.validation import describe_unknown_name, drop_blank_arguments, get_type_adapter, parse_arguments

if TYPE_CHECKING:
    from wellkept.directory_sync.synchronization import Synced

_MAX_WARNINGS = 5

_log = logging.getLogger(__name__)


class Backend(ABC):
    """Where operations run: in this process, or on a server. The defaults suit a backend that owns no engine."""

    user: str | None = None

    @abstractmethod
    def call[R](self, operation: Operation[..., R], arguments: Mapping[str, Any]) -> R: ...

    def for_user(self, user: str) -> Backend:
        """Return a backend for the end user `user`. It shares this one's resources, and closing it does nothing."""
        raise NotImplementedError

    def preload(self) -> None:  # noqa: B027 (optional)
        """Load the search index now, so that the first search need not."""

    def load_models(self) -> None:  # noqa: B027 (optional)
        """Load the models now. A failure is not raised: calls then work without them, and say so."""

    def start_background_tasks(self) -> None:  # noqa: B027 (optional)
        """Preload, embed pending records, erase expired ones and watch the files, on threads, until `close`."""

    def set_write_timeout(self, seconds: float) -> None:  # noqa: B027 (optional)
        """Make later writes raise LockBusy if the write lock is not acquired within `seconds`."""

    def export_markdown(self, output_directory: Path) -> int:
        raise InvalidInput("A server's memories are exported as markdown on the server. Run it there.")

    def sync_directory(self, directory: Path, *, defer_embed: bool) -> Synced:
        raise InvalidInput("A server's store is synced on the server. Run it there.")

    def close(self) -> None:  # noqa: B027 (optional)
        """Release what this backend owns."""


class BackendOwner(Protocol):
    """An object that binds operations as its methods."""

    backend: Backend


class AsyncOwner(ABC):
    """An object that binds operations as its coroutine methods."""

    @abstractmethod
    async def call_in_thread[R](self, function: Callable[[Any], R], *, is_search: bool = False) -> R:
        """Call `function` on a worker thread, with the BackendOwner behind this object."""


class Operation[**P, R]:
    def __init__[Q](
        self,
        name: str,
        request: Callable[P, Q],
        handler: Callable[[Context, Q], R],
        route: str,
        *,
        writes: bool,
        doc: str,
        is_search: bool = False,
        allows_anonymous: bool = False,
    ) -> None:
        """`name` is that of the Store method. `request` is a dataclass of arguments. `route` is like "GET /v1/runs".

        A server limits the concurrent calls that are `is_search`, and needs no key for one that `allows_anonymous`.
        """
        self.name = name
        self.request_type = cast(type[Any], request)
        self.handler = handler
        self.method, self.path = route.split()
        self.writes = writes
        self.doc = doc
        self.is_search = is_search
        self.allows_anonymous = allows_anonymous

    @overload
    def __get__(self, store: None, owner: type) -> Self: ...
    @overload
    def __get__(self, store: AsyncOwner, owner: type) -> Callable[P, Coroutine[Any, Any, R]]: ...
    @overload
    def __get__(self, store: BackendOwner, owner: type) -> Callable[P, R]: ...
    def __get__(self, store: AsyncOwner | BackendOwner | None, owner: type) -> Self | Callable[P, Any]:
        if store is None:
            return self
        method = self._bind_async(store) if isinstance(store, AsyncOwner) else self._bind(store)
        method.__name__, method.__doc__ = self.name, self.doc
        method.__wrapped__ = self.request_type  # type: ignore[union-attr]  # For `help` and `inspect.signature`.
        return method

    def _bind(self, store: BackendOwner) -> Callable[P, R]:
        def method(*args: P.args, **kwargs: P.kwargs) -> R:
            positional = self.request_type.__match_args__
            if len(args) > len(positional) or kwargs.keys() & positional[: len(args)]:
                inspect.signature(self.request_type).bind(*args, **kwargs)  # Raises Python's own TypeError.
            return store.backend.call(self, dict(zip(positional, args, strict=False)) | kwargs)

        return method

    def _bind_async(self, owner: AsyncOwner) -> Callable[P, Coroutine[Any, Any, R]]:
        async def method(*args: P.args, **kwargs: P.kwargs) -> R:
            return await owner.call_in_thread(
                lambda store: self._bind(store)(*args, **kwargs), is_search=self.is_search
            )

        return method

    @property
    def result_type(self) -> type[R]:
        return cast(type[R], get_type_hints(self.handler)["return"])

    def run(self, ctx: Context, arguments: Mapping[str, Any]) -> R:
        """Validate `arguments`, check the caller's permissions, call the handler and write the changed files."""
        if self.writes and ctx.caller.read_only:
            raise Forbidden("This API key is read-only. Use one that can write.")
        request = parse_arguments(self.request_type, arguments)
        ctx = replace(ctx)  # A copy with no changes or warnings.
        try:
            result = self.handler(ctx, request)
        finally:
            ctx.flush_changes()  # A handler may fail after a commit.
        return _add_warnings(result, ctx.warnings) if ctx.warnings else result

    def build_schema(self) -> dict[str, Any]:
        return build_flat_schema(self.request_type)


@dataclass(frozen=True)
class Tool:
    """An operation exposed to a model. Its result has a `markdown` method."""

    name: str
    operation: Operation[..., Any]
    description: str
    parameters: Sequence[str] | None = None  # Default: all of the operation's.
    fixed: Mapping[str, Any] = field(default_factory=dict)
    destructive: bool = False
    always_load: bool = False  # Asks clients that defer tools to show this one from the start.

    def build_schema(self) -> dict[str, Any]:
        schema = self.operation.build_schema()
        return schema | {"properties": {name: schema["properties"][name] for name in self._get_parameter_names()}}

    def call(self, backend: Backend, arguments: Mapping[str, Any]) -> Any:
        names = self._get_parameter_names()
        if unknown := [name for name in arguments if name not in names]:
            raise InvalidInput(" ".join(describe_unknown_name(name, names) for name in unknown[:5]))
        return backend.call(self.operation, {**self.fixed, **drop_blank_arguments(arguments)})

    def _get_parameter_names(self) -> Sequence[str]:
        return self.parameters or [request_field.name for request_field in fields(self.operation.request_type)]


def _add_warnings[R](result: R, warnings: Sequence[str]) -> R:
    """Add warnings to the field `message` or `warnings` of `result`. If it has neither, log them."""
    displayed = list(warnings[:_MAX_WARNINGS])
    if omitted_count := len(warnings) - len(displayed):
        displayed.append(f"`wellkept reindex` lists {omitted_count:,} more.")
    untyped: Any = result
    field_names = {result_field.name for result_field in fields(untyped)}
    if "message" in field_names:
        return cast(R, replace(untyped, message=" ".join([untyped.message, *displayed])))
    if "warnings" in field_names:
        return cast(R, replace(untyped, warnings=tuple(displayed)))
    _log.warning("%s", " ".join(displayed))
    return result


def build_flat_schema(schema_type: type) -> dict[str, Any]:
    """Return a flat JSON Schema of a dataclass: several clients mishandle `$ref`, `anyOf` and nullable types."""
    schema = get_type_adapter(schema_type).json_schema()
    flat = _flatten_schema(schema, schema.get("$defs", {}))
    flat.pop("description", None)
    return flat


def _flatten_schema(node: dict[str, Any], definitions: Mapping[str, Any]) -> dict[str, Any]:
    node = dict(node)
    if "$ref" in node:
        definition = definitions[node.pop("$ref").rpartition("/")[2]]
        return _flatten_schema(
            {key: value for key, value in definition.items() if key != "description"} | node, definitions
        )
    if "anyOf" in node:
        return _flatten_schema(node.pop("anyOf")[0] | node, definitions)
    if "properties" in node:
        node["properties"] = {name: _flatten_schema(value, definitions) for name, value in node["properties"].items()}
    if "items" in node:
        node["items"] = _flatten_schema(node["items"], definitions)
    if node.get("default") in (None, [], {}):
        node.pop("default", None)
    return {key: value for key, value in node.items() if key not in ("title", "$defs", "additionalProperties")}
