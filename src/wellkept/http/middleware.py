"""Middleware for every request: Host and Origin checks, security headers, logging and metrics."""

import asyncio
import ipaddress
import logging
import time
from collections.abc import Collection
from http import HTTPMethod
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from wellkept.errors import Forbidden, Unavailable, WellkeptError
from wellkept.http.error_responses import InternalError, build_error_response
from wellkept.http.metrics import Metrics

# For a form whose response redirects to another site. Browsers apply `form-action` to redirects too.
CROSS_ORIGIN_FORM_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; frame-ancestors 'none'"
)
_SECURITY_HEADERS = [
    (b"content-security-policy", f"{CROSS_ORIGIN_FORM_POLICY}; form-action 'self'".encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),  # A shared URL is a secret, and its page may link to anywhere.
    (b"cross-origin-opener-policy", b"same-origin"),
    (b"x-robots-tag", b"noindex"),
]

_log = logging.getLogger(__name__)


class SecurityMiddleware:
    def __init__(self, app: ASGIApp, base_url: str, allowed_hosts: Collection[str], metrics: Metrics) -> None:
        """`allowed_hosts` are accepted in the Host header, in addition to localhost and the host of `base_url`."""
        public_url = urlsplit(base_url.lower())
        self._app, self._metrics = app, metrics
        self._origin = f"{public_url.scheme}://{public_url.netloc}"
        self._allowed_hosts = {"localhost", public_url.hostname, *(host.lower() for host in allowed_hosts)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start_time, status = time.perf_counter(), 0
        # Routes match the path as it was sent, so that an escaped slash stays inside a channel's id.
        scope["path"] = scope["raw_path"].decode("latin-1")
        state = scope.setdefault("state", {})

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                cache_control = b"no-cache" if scope["path"].startswith("/static/") else b"no-store"
                headers = list(message.get("headers", ()))
                names = {name for name, _ in headers}
                defaults = [*_SECURITY_HEADERS, (b"cache-control", cache_control)]
                message["headers"] = headers + [header for header in defaults if header[0] not in names]
            await send(message)

        request_error: WellkeptError | None = None
        try:
            error_message = self._check_host_and_origin(Headers(scope=scope))
            await (build_error_response(Forbidden(error_message)) if error_message else self._app)(
                scope, receive, send_with_headers
            )
        except asyncio.CancelledError:  # Only a shutdown cancels a request.
            request_error = Unavailable("The server shut down before it could answer. Try again.")
        except Exception as error:  # noqa: BLE001 (the request boundary)
            _log.exception("A request failed.")
            request_error = InternalError(
                f"wellkept failed unexpectedly ({type(error).__name__}). The server log has the traceback."
            )
        if request_error and not status:
            await build_error_response(request_error)(scope, receive, send_with_headers)
        # The route's pattern, never the path or query: those hold tokens, ids and searches.
        route = getattr(scope.get("route"), "path", "-")
        method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "-"
        namespace, seconds = state.get("namespace", ""), time.perf_counter() - start_time
        self._metrics.record_request(namespace, method, route, status, seconds)
        if route not in ("/healthz", "/static"):
            _log.info("%s %s %d %.0f ms %s", method, route, status, seconds * 1000, namespace or "-")
        return None

    def _check_host_and_origin(self, headers: Headers) -> str | None:
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        if not self._is_allowed_host(host):
            return "The Host header is not allowed. The server's operator can set WELLKEPT_PUBLIC_URL or --allow-host."
        if origin is not None and origin.lower() not in (self._origin, f"http://{host}", f"https://{host}"):
            return "Cross-origin requests are not allowed. Use this server's pages, or omit the Origin header."
        return None

    def _is_allowed_host(self, host: str) -> bool:
        # DNS rebinding needs a name, so a bare address is always safe.
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name in self._allowed_hosts or bool(ipaddress.ip_address(name))
        except ValueError:
            return False
