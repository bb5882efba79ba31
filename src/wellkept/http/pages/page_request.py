"""The request context of a page: session authentication, the CSRF check and rendering."""

import hmac
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, unquote

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from wellkept.api.store import Store
from wellkept.core.context import Context
from wellkept.errors import Forbidden, InvalidInput, Unauthorized, WellkeptError
from wellkept.http.authentication import RequestBackend, get_authenticator
from wellkept.http.error_responses import get_error_headers, get_status_code
from wellkept.http.limits import MAX_FORM_BYTES, read_body
from wellkept.http.pages.template_filters import TEMPLATES, build_url
from wellkept.operations.authentication import SESSION_LIFETIME, compute_form_token, find_session_caller, start_session
from wellkept.timestamps import SECOND

SESSION_COOKIE = "wellkept_session"

# The navigation: each section's path, label and icon.
SECTIONS = (
    ("/", "Memories", "search"),
    ("/overview", "Overview", "chart"),
    ("/channels", "Channels", "channel"),
    ("/runs", "Runs", "branch"),
    ("/review", "Review", "inbox"),
    ("/conflicts", "Conflicts", "conflict"),
    ("/deleted", "Deleted", "trash"),
    ("/public", "Public", "globe"),
)

# Messages displayed after a redirect. The URL holds only the key, so a link cannot inject text into a page.
NOTICES = {
    "saved": "Saved.",
    "masked": "Saved, with the secrets in it masked.",
    "corroborated": "This was already known, so it now has more support.",
    "restored": "Restored.",
    "erased": "Erased for good.",
    "shared": "Sharing is updated.",
    "settled": "Settled.",
    "undone": "Undone.",
}

_MAX_FIELDS = 100


@dataclass(frozen=True)
class Outcome:
    """The result of an action, displayed on the page whose form was submitted."""

    message: str
    page_url: str
    undo_url: str
    undo_steps: str | None  # JSON. None if nothing changed.


@dataclass(frozen=True)
class PageRequest:
    request: Request
    backend: RequestBackend
    session: str | None  # The session cookie's secret, if it authenticated the request.
    form: Mapping[str, str]
    outcome: Outcome | None = None

    @property
    def ctx(self) -> Context:
        return self.backend.ctx

    @property
    def store(self) -> Store:
        return Store(self.backend)

    @property
    def query(self) -> Mapping[str, str]:
        return self.request.query_params

    def get_path_parameter(self, name: str) -> str:
        return unquote(self.request.path_params[name])

    def get_query_integer(self, name: str, default: int = 0) -> int:
        return _parse_count(name, self.query.get(name) or str(default))

    def get_form_integer(self, name: str) -> int:
        return _parse_count(name, self.form.get(name, ""))

    def require_write_access(self) -> None:
        if self.ctx.caller.read_only:
            raise Forbidden("This API key is read-only. Sign in with a key that can write.")

    def render(self, template: str, /, error: WellkeptError | None = None, **values: Any) -> Response:
        """Render `template`. With `error`, the page displays its message and has its status code."""
        return _render_template(
            template,
            error,
            current_caller=self.ctx.caller if self.backend.has_key else None,
            writable=not self.ctx.caller.read_only,
            form_token=self.session and compute_form_token(self.session),
            shows_source=self.query.get("view") == "source",
            notice=NOTICES.get(self.query.get("done", "")),
            outcome=self.outcome,
            **values,
        )


type View = Callable[[PageRequest], Response]
type ErrorView = Callable[[PageRequest, WellkeptError], Response]


def create_page_route(
    route: str,
    view: View,
    *,
    allows_anonymous: bool = False,
    requires_token: bool = True,
    render_draft: ErrorView | None = None,
) -> Route:
    """`route` is like "GET /m/{id}". `view` runs on a worker thread, and its expected errors become an error page.

    With `requires_token`, a POST must include `{{ ui.token() }}`. A form with typed text passes `render_draft`, which
    renders that text again with the error. Such a form ends with `ui.submit`, which can sign the user in again.
    """
    method, path = route.split()

    def run_view(page: PageRequest) -> Response:
        try:
            if method == "POST" and page.session and requires_token:
                _check_token(page.session, page.form)
            return view(page)
        except WellkeptError as error:
            return render_draft(page, error) if render_draft else page.render("error.html", error)

    async def handle_request(request: Request) -> Response:
        try:
            backend, session = await run_in_threadpool(_authenticate_session, request)
            is_authorized = backend.has_key or allows_anonymous
            if not (is_authorized or render_draft):
                return _render_sign_in_prompt(request)
            max_bytes = MAX_FORM_BYTES if render_draft else min(backend.max_body_bytes, MAX_FORM_BYTES)
            page = PageRequest(request, backend, session, _parse_form(await read_body(request, max_bytes)))
        except WellkeptError as error:
            return render_error_page(error)
        if render_draft and not is_authorized:
            return await run_in_threadpool(_sign_in_and_submit, page, run_view, render_draft)
        return await run_in_threadpool(run_view, page)

    return Route(path, handle_request, methods=[method])


def build_redirect(path: str, **query: Any) -> Response:
    return RedirectResponse(build_url(path, **query), 303)


def get_form_page_url(request: Request) -> str:
    """Return the URL of the page whose form posts to the request's URL: the parent path, with the same query."""
    return _append_query(request.url.path.rpartition("/")[0] or "/", request)


def render_error_page(error: WellkeptError) -> Response:
    return _render_template("error.html", error)


def set_session_cookie(page: PageRequest, response: Response, session: str) -> Response:
    url = page.request.url
    # Behind a proxy that terminates TLS, only the public URL shows that the browser uses HTTPS.
    is_secure = url.scheme == "https" or page.ctx.engine.settings.base_url.startswith(f"https://{url.netloc}")
    max_age = SESSION_LIFETIME // SECOND
    response.set_cookie(SESSION_COOKIE, session, max_age=max_age, httponly=True, samesite="lax", secure=is_secure)
    return response


def _authenticate_session(request: Request) -> tuple[RequestBackend, str | None]:
    authenticator, secret = get_authenticator(request), request.cookies.get(SESSION_COOKIE)
    session_caller = find_session_caller(authenticator.engine, secret) if secret else None
    return authenticator.authenticate_request(request, session_caller), secret if session_caller else None


def _sign_in_and_submit(page: PageRequest, view: View, render_draft: ErrorView) -> Response:
    """Handle a form that was submitted without a session: ask for a key, then start a session and run `view`."""
    authenticator = page.backend.authenticator
    if not page.form.get("key"):
        return render_draft(page, Unauthorized("You are signed out, so nothing was saved. Enter an API key below."))
    try:
        caller = authenticator.authenticate_key(page.request, page.form["key"])
        backend = authenticator.authenticate_request(page.request, caller)
        session = start_session(authenticator.engine, caller)
    except WellkeptError as error:
        return render_draft(page, error)
    page = PageRequest(page.request, backend, session, {**page.form, "token": compute_form_token(session)})
    return set_session_cookie(page, view(page), session)


def _render_sign_in_prompt(request: Request) -> Response:
    """Render the sign-in form without a redirect, so that the URL keeps a fragment with a decryption key."""
    return_path = get_form_page_url(request) if request.method == "POST" else _append_query(request.url.path, request)
    return _render_template("signin.html", Unauthorized(""), return_path=return_path)


def _append_query(path: str, request: Request) -> str:
    return f"{path}?{request.url.query}" if request.url.query else path


def _render_template(template: str, error: WellkeptError | None, **values: Any) -> Response:
    status = get_status_code(error) if error else 200
    defaults = {"current_caller": None, "form_token": None, "notice": None, "sections": SECTIONS, "status": status}
    html = TEMPLATES.get_template(template).render(defaults | {"error_message": str(error or "")} | values)
    return HTMLResponse(html, status, get_error_headers(error) if error else None)


def _parse_count(name: str, text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 10):
        raise InvalidInput(f"The parameter '{name}' must be a non-negative integer.")
    return int(text)


def _parse_form(body: bytes) -> dict[str, str]:
    try:
        pairs = parse_qsl(body.decode(), keep_blank_values=True, max_num_fields=_MAX_FIELDS, errors="strict")
    except ValueError:
        raise InvalidInput("The form could not be read. Go back, and send it again.") from None
    return {name: value.replace("\r\n", "\n") for name, value in pairs}


def _check_token(session: str, form: Mapping[str, str]) -> None:
    if not hmac.compare_digest(form.get("token", "").encode(), compute_form_token(session).encode()):
        raise Forbidden("This form is from an earlier session, so nothing was changed. Submit it again.")
