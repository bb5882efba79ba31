"""Builds the ASGI application from the routes."""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager

import anyio.to_thread
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from wellkept.core.context import Engine
from wellkept.errors import InvalidInput, NotFound, Unauthorized, WellkeptError
from wellkept.http.authentication import KEY_REQUIRED_MESSAGE, Authenticator, get_authenticator
from wellkept.http.error_responses import WrongMethod, build_error_response
from wellkept.http.mcp import McpEndpoint
from wellkept.http.metrics import Metrics
from wellkept.http.middleware import SecurityMiddleware
from wellkept.http.oauth.routes import build_oauth_routes
from wellkept.http.oauth_resource import MCP_PATH
from wellkept.http.openapi import build_openapi_document
from wellkept.http.pages import build_page_routes
from wellkept.http.pages.page_request import render_error_page
from wellkept.http.rest import build_rest_routes

# A request that waits for a run blocks a thread, so the default pool of 40 is too small.
_MAX_WORKER_THREADS = 256


def build_app(engine: Engine, allowed_hosts: Collection[str] = (), public_url: str | None = None) -> Starlette:
    """`allowed_hosts` are accepted in the Host header, in addition to localhost and the public URL's host.

    `public_url` is the OAuth issuer. Without it, the issuer is the origin of each request.
    """
    mcp, metrics = McpEndpoint(), Metrics()

    @asynccontextmanager
    async def lifespan(_app: Starlette) -> AsyncIterator[None]:
        anyio.to_thread.current_default_thread_limiter().total_tokens = _MAX_WORKER_THREADS
        async with mcp.manager.run():
            yield

    def check_health(_request: Request) -> Response:
        engine.check_database()
        return JSONResponse({"status": "ok"})

    def serve_metrics(request: Request) -> Response:
        backend = get_authenticator(request).authenticate_request(request)
        if not backend.has_key:
            raise Unauthorized(KEY_REQUIRED_MESSAGE)
        return Response(metrics.render_exposition(request.state.namespace), media_type=CONTENT_TYPE_LATEST)

    app = Starlette(
        routes=[
            Route(MCP_PATH, mcp),
            *build_oauth_routes(),
            *build_rest_routes(),
            Route("/healthz", check_health),
            Route("/metrics", serve_metrics),
            Route("/openapi.json", lambda _request: JSONResponse(build_openapi_document())),
            *build_page_routes(),
        ],
        middleware=[Middleware(SecurityMiddleware, engine.settings.base_url, allowed_hosts, metrics)],
        exception_handlers={WellkeptError: _handle_error, HTTPException: _handle_unknown_route},
        lifespan=lifespan,
    )
    app.state.authenticator = Authenticator(engine)
    app.state.public_url = public_url
    return app


async def _handle_error(_request: Request, error: Exception) -> Response:
    assert isinstance(error, WellkeptError)
    return build_error_response(error)


async def _handle_unknown_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    if error.status_code == 405:
        allowed_methods = (error.headers or {}).get("Allow", "GET")
        response = build_error_response(WrongMethod(f"Method {request.method} is not allowed. Use {allowed_methods}."))
        response.headers["Allow"] = allowed_methods
        return response
    if error.status_code == 400:  # From Starlette's form parser.
        return build_error_response(InvalidInput(error.detail))
    if "text/html" in request.headers.get("accept", "") and not request.url.path.startswith("/v1/"):
        return render_error_page(NotFound("No page has this URL. Check that the URL is complete."))
    return build_error_response(NotFound("Unknown route. /openapi.json lists the routes."))
