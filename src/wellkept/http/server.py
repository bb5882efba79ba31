"""Runs the server until it receives SIGINT or SIGTERM."""

import logging
import signal
import socket
import traceback
from collections.abc import Callable, Collection
from contextlib import closing
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

import uvicorn
from starlette.types import ASGIApp

from wellkept.api.background import start_background_threads
from wellkept.api.local_backend import SERVER_DOWNLOAD_TIMEOUT, open_engine
from wellkept.core.context import Engine
from wellkept.core.server_address import publish_server_url
from wellkept.domain.records import DEFAULT_NAMESPACE
from wellkept.errors import InvalidInput, Unavailable
from wellkept.http.app import build_app
from wellkept.http.protocol import HeaderTimeoutProtocol
from wellkept.operations.authentication import authenticate_key, create_first_key, start_session
from wellkept.settings import Settings

_SHUTDOWN_TIMEOUT_SECONDS = 5  # Leaves time to close the store within the 10 that container runtimes allow.
_KEEP_ALIVE_TIMEOUT_SECONDS = (
    75  # Longer than the idle timeouts of clients and load balancers, so that they close first.
)


def serve_http(
    settings: Settings, host: str, port: int, allowed_hosts: Collection[str], announce: Callable[[str], None]
) -> None:
    """On SIGINT or SIGTERM, finish the active requests, close the store and return."""
    if settings.public_url and not (settings.public_url.startswith(("http://", "https://"))):
        raise InvalidInput("WELLKEPT_PUBLIC_URL must be an HTTP or HTTPS URL, such as https://memory.example.com.")
    _configure_logging()
    with _open_listener(host, port) as listener:
        address = _format_listener_url(listener)
        public_url = settings.public_url
        settings = replace(settings, public_url=public_url or address)
        with (
            closing(open_engine(settings, download_timeout=SERVER_DOWNLOAD_TIMEOUT)) as engine,
            publish_server_url(settings),
        ):
            start_background_threads(engine)
            # A server that listens on all interfaces is also reachable by the machine's host name.
            listener_hosts = [socket.gethostname()] if host in ("", "0.0.0.0", "::") else [host]
            server = uvicorn.Server(
                build_server_config(build_app(engine, [*listener_hosts, *allowed_hosts], public_url))
            )
            # Uvicorn raises the signal again once it has stopped, which would end the process with the store open.
            for signal_number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(signal_number, server.handle_exit)
            announce(_announce_first_key(engine) + _describe_endpoints(address, settings.base_url))
            server.run([listener])


def build_server_config(app: ASGIApp) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        http=HeaderTimeoutProtocol,
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_keep_alive=_KEEP_ALIVE_TIMEOUT_SECONDS,
        timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
    )


def _open_listener(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise Unavailable(f"Cannot listen on {host}, port {port}: {cause}. Choose another --host or --port.") from None
    # Connections inherit this. Without it, each response body waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _format_listener_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _announce_first_key(engine: Engine) -> str:
    first_key = create_first_key(engine, DEFAULT_NAMESPACE)
    if not (key := first_key and first_key.key):
        return ""
    link = start_session(engine, authenticate_key(engine, key), is_link=True)
    return (
        f"Here is a key to the namespace '{DEFAULT_NAMESPACE}'. It is shown only this once:\n  {key}\n"
        f"Sign in to the pages with this link, which works once, within an hour:\n"
        f"  {engine.settings.base_url}/signin/{link}\n\n"
    )


def _describe_endpoints(address: str, base_url: str) -> str:
    public_suffix = f", as {base_url}" if urlsplit(base_url) != urlsplit(address) else ""
    return f"Serving on {address}{public_suffix}: pages at /, MCP at /mcp, REST under /v1. Ctrl+C stops it."


class _RedactingFormatter(logging.Formatter):
    """An exception's message may quote what a caller sent, so only its type and traceback are logged."""

    def formatException(self, ei: Any) -> str:
        return f"{''.join(traceback.format_tb(ei[2]))}{ei[0].__name__}"


def _configure_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_RedactingFormatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.getLogger("wellkept").setLevel(logging.INFO)
    logging.getLogger("mcp").setLevel(logging.CRITICAL)  # It quotes the messages that it cannot parse.
