"""The lists of captured memories and of deleted records."""

from starlette.responses import Response

from wellkept.http.pages.bulk_actions import create_bulk_routes
from wellkept.http.pages.page_request import PageRequest, create_page_route
from wellkept.operations.browse import (
    MAX_SELECTED_ROWS,
    get_record_channels,
    list_captured_memories,
    list_deleted_items,
)

PAGE_SIZE = 20


def show_captured_memories(page: PageRequest) -> Response:
    offset = page.get_query_integer("offset")
    captured = list_captured_memories(page.ctx, PAGE_SIZE, offset)
    channels_by_id = get_record_channels(page.ctx, captured.records)
    return page.render("captured.html", captured=captured, channels_by_id=channels_by_id, offset=offset, size=PAGE_SIZE)


def show_deleted(page: PageRequest) -> Response:
    offset = page.get_query_integer("offset")
    items = list_deleted_items(page.ctx, PAGE_SIZE, offset)
    return page.render("deleted.html", deleted=items, offset=offset, size=PAGE_SIZE)


def _list_captured_ids(page: PageRequest) -> list[str]:
    return [record.id for record in list_captured_memories(page.ctx, MAX_SELECTED_ROWS, 0).records]


ROUTES = (
    create_page_route("GET /review", show_captured_memories),
    *create_bulk_routes("/review", show_captured_memories, _list_captured_ids),
    create_page_route("GET /deleted", show_deleted),
)
