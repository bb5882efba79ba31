"""The OAuth endpoints: metadata, registration, authorization, tokens and revocation."""

import json
from collections.abc import Awaitable, Callable

from mcp.server.auth.handlers.authorize import AuthorizationHandler
from mcp.server.auth.handlers.register import RegistrationHandler
from mcp.server.auth.handlers.revoke import RevocationHandler
from mcp.server.auth.handlers.token import TokenErrorResponse, TokenHandler
from mcp.server.auth.json_response import PydanticJSONResponse
from mcp.server.auth.provider import construct_redirect_uri
from mcp.server.auth.routes import AUTHORIZATION_PATH, REGISTRATION_PATH, REVOCATION_PATH, TOKEN_PATH, build_metadata
from mcp.server.auth.settings import ClientRegistrationOptions, RevocationOptions
from pydantic import AnyHttpUrl, AnyUrl
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from wellkept.errors import InvalidInput, Unavailable, WellkeptError
from wellkept.http.authentication import get_authenticator, get_client_address
from wellkept.http.error_responses import get_error_headers, get_status_code
from wellkept.http.limits import MAX_ANONYMOUS_BODY_BYTES, RateLimiter, buffer_body
from wellkept.http.oauth.clients import (
    MAX_REGISTRATION_BYTES,
    REGISTRATION_BURST,
    REGISTRATIONS_PER_SECOND,
    is_loopback_uri,
)
from wellkept.http.oauth.consent import CONSENT_ROUTES, POPUP_HEADERS
from wellkept.http.oauth.provider import CONSENT_PATH, HashedSecretAuthenticator, OAuthProvider
from wellkept.http.oauth_resource import (
    MCP_PATH,
    RESOURCE_METADATA_PATH,
    get_issuer,
    get_query_suffix,
    is_local_resource,
)
from wellkept.http.pages.page_request import render_error_page

_REGISTRATION_OPTIONS = ClientRegistrationOptions(enabled=True)

type _Handler = Callable[[Request, OAuthProvider], Awaitable[Response]]


def build_oauth_routes() -> list[Route]:
    registration_limiter = RateLimiter(REGISTRATIONS_PER_SECOND, REGISTRATION_BURST, "client registrations")

    async def register_client(request: Request, provider: OAuthProvider) -> Response:
        registration_limiter.consume_token(get_client_address(request))
        return await RegistrationHandler(provider, _REGISTRATION_OPTIONS).handle(request)

    return [
        _build_route(RESOURCE_METADATA_PATH, _serve_resource_metadata, ["GET"]),
        _build_route(RESOURCE_METADATA_PATH + MCP_PATH, _serve_resource_metadata, ["GET"]),
        _build_route("/.well-known/oauth-authorization-server", _serve_server_metadata, ["GET"]),
        _build_route(REGISTRATION_PATH, register_client, ["POST"], MAX_REGISTRATION_BYTES),
        _build_route(AUTHORIZATION_PATH, _start_authorization, ["GET"]),
        _build_route(TOKEN_PATH, _issue_tokens, ["POST"]),
        _build_route(REVOCATION_PATH, _revoke_token, ["POST"]),
        *CONSENT_ROUTES,
    ]


def _build_route(path: str, handler: _Handler, methods: list[str], max_bytes: int = MAX_ANONYMOUS_BODY_BYTES) -> Route:
    """Apply the limits of anonymous requests to `handler`, and report errors in OAuth's format."""

    async def handle_request(request: Request) -> Response:
        authenticator = get_authenticator(request)
        try:
            authenticator.limit_anonymous_request(request)
            if request.headers.get("content-type", "").lower().startswith("multipart/"):
                raise InvalidInput("A multipart body is not accepted. Use application/x-www-form-urlencoded.")
            buffered_request = Request(request.scope, await buffer_body(request, max_bytes))
            return await handler(buffered_request, OAuthProvider(authenticator.engine, get_issuer(request)))
        except WellkeptError as error:
            code = "temporarily_unavailable" if isinstance(error, Unavailable) else "invalid_request"
            body = {"error": code, "error_description": str(error)}
            return JSONResponse(body, get_status_code(error), get_error_headers(error))

    return Route(path, handle_request, methods=methods)


async def _serve_resource_metadata(request: Request, provider: OAuthProvider) -> Response:
    return JSONResponse(
        {
            "resource": provider.issuer + MCP_PATH + get_query_suffix(request),
            "authorization_servers": [provider.issuer],
            "bearer_methods_supported": ["header"],
            "resource_name": "wellkept",
        }
    )


async def _serve_server_metadata(_request: Request, provider: OAuthProvider) -> Response:
    metadata = build_metadata(AnyHttpUrl(provider.issuer), None, _REGISTRATION_OPTIONS, RevocationOptions(enabled=True))
    # Clients compare `issuer` as a string, and AnyHttpUrl adds a trailing slash.
    overrides = {"issuer": provider.issuer, "authorization_response_iss_parameter_supported": True}
    return JSONResponse(metadata.model_dump(mode="json", exclude_none=True) | overrides)


async def _start_authorization(request: Request, provider: OAuthProvider) -> Response:
    """Redirect to the consent page, or report an invalid request.

    Anyone can register a redirect URI, so an error is sent to the client only on loopback. Otherwise this endpoint
    would be an open redirector.
    """
    response = await AuthorizationHandler(provider).handle(request)
    response.headers.update(POPUP_HEADERS)
    location = response.headers.get("location", "")
    if location.startswith(CONSENT_PATH):
        return response
    if location and is_loopback_uri(AnyUrl(location)):
        response.headers["location"] = construct_redirect_uri(location, iss=provider.issuer)
        return response
    error = QueryParams(location.partition("?")[2]) if location else json.loads(bytes(response.body))
    return render_error_page(
        InvalidInput(
            f"The authorization request is invalid ({error['error']}): {error['error_description'].rstrip('.')}. "
            "Remove this server from the application, and add it again."
        )
    )


async def _issue_tokens(request: Request, provider: OAuthProvider) -> Response:
    if not is_local_resource(str((await request.form()).get("resource", "")), provider.issuer):
        description = f"resource must be {provider.issuer}{MCP_PATH}."
        return PydanticJSONResponse(TokenErrorResponse(error="invalid_target", error_description=description), 400)
    response: Response = await TokenHandler(provider, HashedSecretAuthenticator(provider.engine)).handle(request)
    return response


async def _revoke_token(request: Request, provider: OAuthProvider) -> Response:
    return await RevocationHandler(provider, HashedSecretAuthenticator(provider.engine)).handle(request)
