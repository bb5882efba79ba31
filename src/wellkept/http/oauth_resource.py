"""The issuer and resource URLs, and the check of an access token's audience (RFC 8707 and RFC 9728)."""

from urllib.parse import quote

from mcp.server.auth.provider import AuthorizationParams
from pydantic import AnyHttpUrl, ValidationError
from starlette.requests import Request

from wellkept.core.context import Caller, Engine
from wellkept.errors import Unauthorized
from wellkept.operations.oauth import find_grant

MCP_PATH = "/mcp"
RESOURCE_METADATA_PATH = "/.well-known/oauth-protected-resource"


def get_issuer(request: Request) -> str:
    """Return the configured public URL, else the request's origin. SecurityMiddleware has checked its host."""
    return _normalize_url(request.app.state.public_url or str(request.base_url))


def get_query_suffix(request: Request) -> str:
    """Return the request's query with its "?". Hosted clients require `resource` to equal the URL that was typed."""
    query = quote(request.scope["query_string"], safe="=&,%+")
    return f"?{query}" if query else ""


def is_local_resource(resource: str | None, issuer: str) -> bool:
    """Return whether `resource` is omitted, or names this server or its MCP endpoint with any query."""
    try:
        return not resource or _normalize_url(resource) in (issuer, issuer + MCP_PATH)
    except ValidationError:
        return False


def build_challenge(request: Request, *, has_token: bool) -> str:
    """Return the WWW-Authenticate value that makes an MCP client start the authorization flow."""
    metadata_url = get_issuer(request) + RESOURCE_METADATA_PATH + MCP_PATH + get_query_suffix(request)
    error = 'error="invalid_token", ' if has_token else ""
    return f'Bearer {error}resource_metadata="{metadata_url}"'


def authenticate_access_token(engine: Engine, token: str, issuer: str) -> Caller:
    grant = find_grant(engine, token, "access")
    if grant and is_local_resource(AuthorizationParams.model_validate_json(grant.parameters).resource, issuer):
        return grant.caller
    raise Unauthorized("The access token is unknown, expired, revoked or for another server. Authorize again.")


def _normalize_url(url: str) -> str:
    """Return `url` with a lower-case host, and without a default port, query or trailing slash."""
    return str(AnyHttpUrl(url)).partition("?")[0].rstrip("/")
