"""The overview of a namespace, with charts of its growth, types and projects."""

from starlette.responses import Response

from wellkept.http.pages.page_request import PageRequest, create_page_route


def show_overview(page: PageRequest) -> Response:
    return page.render("overview.html", stats=page.store.stats())


ROUTES = (create_page_route("GET /overview", show_overview),)
