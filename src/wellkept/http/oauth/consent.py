"""The consent page, on which the user approves a client by entering an API key."""

from mcp.server.auth.provider import AuthorizationParams, AuthorizeError, construct_redirect_uri
from mcp.shared.auth import InvalidRedirectUriError
from pydantic import ValidationError
from starlette.responses import RedirectResponse, Response

from wellkept.errors import InvalidInput, Unauthorized
from wellkept.http.middleware import CROSS_ORIGIN_FORM_POLICY
from wellkept.http.oauth.clients import RegisteredClient
from wellkept.http.oauth.provider import CONSENT_PATH, find_registered_client, validate_authorization
from wellkept.http.oauth_resource import get_issuer
from wellkept.http.pages.page_request import PageRequest, create_page_route
from wellkept.operations.oauth import create_grant

# A client may open the flow in a popup, whose callback needs `window.opener`.
POPUP_HEADERS = {"cross-origin-opener-policy": "unsafe-none"}


def show_consent_form(page: PageRequest) -> Response:
    return _render_consent_form(page, *_parse_consent_request(page))


def submit_consent_form(page: PageRequest) -> Response:
    """The form needs no CSRF token, because a session cookie alone approves nothing."""
    client, params = _parse_consent_request(page)
    if page.form.get("decision") == "deny":
        return _redirect_to_client(page, params, error="access_denied")
    try:
        caller = page.backend.authenticator.authenticate_key(page.request, page.form.get("key", ""))
    except Unauthorized as error:
        return _render_consent_form(page, client, params, error)
    parameters = params.model_copy(update={"state": None}).model_dump_json()
    return _redirect_to_client(page, params, code=create_grant(page.ctx.engine, caller, client.client_id, parameters))


def _parse_consent_request(page: PageRequest) -> tuple[RegisteredClient, AuthorizationParams]:
    """Validate the request again, because anyone can construct the page's URL."""
    invalid_request = InvalidInput("The authorization request is invalid. Start again from the application.")
    client = find_registered_client(page.ctx.engine, page.query.get("client_id", ""))
    if client is None:
        raise invalid_request
    try:
        params = AuthorizationParams.model_validate_json(page.query.get("request", ""))
        client.validate_redirect_uri(params.redirect_uri)
        return client, validate_authorization(params, get_issuer(page.request))
    except ValidationError, InvalidRedirectUriError, AuthorizeError:
        raise invalid_request from None


def _render_consent_form(
    page: PageRequest, client: RegisteredClient, params: AuthorizationParams, error: Unauthorized | None = None
) -> Response:
    uri = params.redirect_uri
    response = page.render(
        "consent.html",
        error,
        client_name=client.client_name or "An application",
        destination=uri.host if uri.scheme in ("http", "https") else f"{uri.scheme}:",
        is_local=uri.scheme != "https",
    )
    response.headers.update(POPUP_HEADERS | {"content-security-policy": CROSS_ORIGIN_FORM_POLICY})
    return response


def _redirect_to_client(page: PageRequest, params: AuthorizationParams, **result: str) -> Response:
    url = construct_redirect_uri(str(params.redirect_uri), **result, state=params.state, iss=get_issuer(page.request))
    return RedirectResponse(url, 303, POPUP_HEADERS)


CONSENT_ROUTES = (
    create_page_route(f"GET {CONSENT_PATH}", show_consent_form, allows_anonymous=True),
    create_page_route(f"POST {CONSENT_PATH}", submit_consent_form, allows_anonymous=True, requires_token=False),
)
