"""Signing in, with a key or a one-time link, and signing out."""

import re

from starlette.responses import Response

from wellkept.core.context import Caller
from wellkept.errors import Unauthorized
from wellkept.http.pages.page_request import (
    SESSION_COOKIE,
    PageRequest,
    build_redirect,
    create_page_route,
    set_session_cookie,
)
from wellkept.operations.authentication import end_session, redeem_sign_in_link, start_session

# Browsers read "//" and "/\" as the start of another site's URL.
_LOCAL_PATH = re.compile(r"/(?![/\\])[!-~]*")


def show_sign_in_form(page: PageRequest) -> Response:
    return page.render("signin.html", return_path="/")


def sign_in_with_key(page: PageRequest) -> Response:
    return_path = page.form.get("return_path", "")
    return_path = return_path if _LOCAL_PATH.fullmatch(return_path) else "/"
    try:
        return _complete_sign_in(
            page, page.backend.authenticator.authenticate_key(page.request, page.form.get("key", "")), return_path
        )
    except Unauthorized as error:
        return page.render("signin.html", error, return_path=return_path)


def sign_in_with_link(page: PageRequest) -> Response:
    try:
        return _complete_sign_in(page, redeem_sign_in_link(page.ctx.engine, page.get_path_parameter("secret")), "/")
    except Unauthorized as error:
        return build_redirect("/") if page.session else page.render("signin.html", error, return_path="/")


def sign_out(page: PageRequest) -> Response:
    _end_session(page)
    response = build_redirect("/signin")
    response.delete_cookie(SESSION_COOKIE)
    return response


def _complete_sign_in(page: PageRequest, caller: Caller, return_path: str) -> Response:
    """A session of the same key is kept, so that the forms in other tabs stay valid."""
    if page.session and (page.ctx.caller.namespace, page.ctx.caller.key_id) == (caller.namespace, caller.key_id):
        return build_redirect(return_path)
    _end_session(page)
    return set_session_cookie(page, build_redirect(return_path), start_session(page.ctx.engine, caller))


def _end_session(page: PageRequest) -> None:
    if page.session:
        end_session(page.ctx.engine, page.ctx.caller, page.session)


ROUTES = (
    create_page_route("GET /signin", show_sign_in_form, allows_anonymous=True),
    # A tab that was opened before the session started has no token. The Origin check stops other sites' forms.
    create_page_route("POST /signin", sign_in_with_key, allows_anonymous=True, requires_token=False),
    create_page_route("GET /signin/{secret}", sign_in_with_link, allows_anonymous=True),
    create_page_route("POST /signout", sign_out),
)
