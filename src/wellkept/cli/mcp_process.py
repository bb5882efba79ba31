"""The process of `wellkept mcp`, which serves MCP on standard input and output, and hooks on a socket."""

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from wellkept.mcp.stdio import serve_stdio

if TYPE_CHECKING:
    from wellkept.api.operation import Backend
    from wellkept.settings import Settings


def run_mcp_server(directory: str | None, sets: str) -> None:
    serve_stdio(directory, sets, _serve_hooks)


def _serve_hooks(backend: Backend, settings: Settings) -> AbstractContextManager[None]:
    from wellkept.hooks.listener import serve_hooks  # After the handshake.

    return serve_hooks(backend, settings)
