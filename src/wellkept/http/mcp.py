"""MCP over streamable HTTP. The endpoint is stateless, so any server can answer any request."""

from collections.abc import Mapping

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from wellkept.api.operation import Backend, Tool
from wellkept.api.operations.pastepile import PUBLIC_TOOLS
from wellkept.api.tools import select_tools
from wellkept.errors import Unauthorized
from wellkept.http.authentication import KEY_REQUIRED_MESSAGE, get_api_key, get_authenticator
from wellkept.http.error_responses import build_error_response
from wellkept.http.limits import MAX_BODY_BYTES, buffer_body
from wellkept.http.oauth_resource import build_challenge
from wellkept.mcp.server import RequestContext, build_server


class McpEndpoint:
    """An ASGI app that requires `manager.run()` to be active. SecurityMiddleware checks Host and Origin."""

    def __init__(self) -> None:
        self.manager = StreamableHTTPSessionManager(
            build_server(_get_tools, _get_backend),
            json_response=True,
            stateless=True,
            max_request_body_size=MAX_BODY_BYTES,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            await run_in_threadpool(_authenticate_request, request)
        except Unauthorized as error:
            response = build_error_response(error)
            response.headers["WWW-Authenticate"] = build_challenge(request, has_token=get_api_key(request) is not None)
            return await response(scope, receive, send)
        if request.method != "POST":
            raise HTTPException(405, headers={"Allow": "POST"})
        buffered_receive = await buffer_body(request, request.state.backend.max_body_bytes)
        return await self.manager.handle_request(scope, buffered_receive, send)


def _authenticate_request(request: Request) -> None:
    """Store the caller's backend and tools in `request.state`. Only `?tools=pastepile` accepts anonymous callers."""
    backend = request.state.backend = get_authenticator(request).authenticate_request(request, accepts_oauth=True)
    tool_sets = ",".join(request.query_params.getlist("tools")) or "memory"
    if backend.has_key:
        request.state.tools = select_tools(tool_sets)
    elif tool_sets.strip().lower() == "pastepile":
        request.state.tools = {tool.name: tool for tool in PUBLIC_TOOLS}
    else:
        raise Unauthorized(f"{KEY_REQUIRED_MESSAGE} Public search needs no key at /mcp?tools=pastepile.")


def _get_tools(ctx: RequestContext) -> Mapping[str, Tool]:
    assert ctx.request is not None
    tools: Mapping[str, Tool] = ctx.request.state.tools
    return tools


def _get_backend(ctx: RequestContext) -> Backend:
    assert ctx.request is not None
    backend: Backend = ctx.request.state.backend
    return backend
