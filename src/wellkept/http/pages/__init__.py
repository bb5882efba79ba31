"""HTML pages, rendered on the server. Each module has `ROUTES`, made with `create_page_route`."""

from pathlib import Path

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from wellkept.http.pages import (
    channels,
    conflicts,
    duplicates,
    editor,
    memory,
    overview,
    review,
    runs,
    sealed,
    search,
    signin,
)
from wellkept.http.pages.page_request import get_form_page_url


def build_page_routes() -> list[BaseRoute]:
    modules = (search, memory, editor, sealed, channels, runs, overview, review, duplicates, conflicts, signin)
    routes = [route for module in modules for route in module.ROUTES]
    page_paths = {route.path for route in routes if "GET" in (route.methods or ())}
    # After a form is submitted, the address bar can show its action URL, which the user may then load.
    redirects = [Route(route.path, _redirect_to_form_page) for route in routes if route.path not in page_paths]
    return [*routes, *redirects, Mount("/static", StaticFiles(directory=Path(__file__).parent / "static"))]


async def _redirect_to_form_page(request: Request) -> Response:
    return RedirectResponse(get_form_page_url(request), 303)
