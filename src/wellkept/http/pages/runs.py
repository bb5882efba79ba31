"""Branches and workers, with their steps and results."""

from starlette.responses import Response

from wellkept.agents.run_control import RUN_PAGE_SIZE
from wellkept.errors import Conflict, WellkeptError
from wellkept.http.pages.page_request import PageRequest, build_redirect, create_page_route


def show_run_list(page: PageRequest) -> Response:
    offset = page.get_query_integer("offset")
    runs = page.store.process_status(offset=offset).processes
    has_next_page = len(runs) == RUN_PAGE_SIZE and bool(
        page.store.process_status(offset=offset + RUN_PAGE_SIZE).processes
    )
    return page.render("runs.html", runs=runs, offset=offset, size=RUN_PAGE_SIZE, has_next=has_next_page)


def show_run(page: PageRequest) -> Response:
    status = page.store.process_status(page.get_path_parameter("id"))
    return page.render("run.html", status=status, run=status.process)


def cancel_run(page: PageRequest) -> Response:
    page.store.cancel(page.get_path_parameter("id"))
    return build_redirect(f"/runs/{page.get_path_parameter('id')}")


def route_message(page: PageRequest) -> Response:
    routed = page.store.route(page.get_path_parameter("id"), page.form.get("message", ""))
    if not routed.routed:
        raise Conflict(routed.message)
    return build_redirect(f"/runs/{page.get_path_parameter('id')}")


def render_follow_up_draft(page: PageRequest, error: WellkeptError) -> Response:
    return page.render(
        "follow_up.html", error, run_id=page.request.path_params["id"], text=page.form.get("message", "")
    )


ROUTES = (
    create_page_route("GET /runs", show_run_list),
    create_page_route("GET /runs/{id}", show_run),
    create_page_route("POST /runs/{id}/cancel", cancel_run),
    create_page_route("POST /runs/{id}/route", route_message, render_draft=render_follow_up_draft),
)
