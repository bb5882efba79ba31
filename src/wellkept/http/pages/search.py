"""The search pages of a namespace and of the public archive."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from starlette.responses import Response

from wellkept.core.context import Context
from wellkept.domain.projects import PROJECT_TAG
from wellkept.errors import InvalidInput
from wellkept.http.pages.bulk_actions import create_bulk_routes
from wellkept.http.pages.page_request import PageRequest, create_page_route
from wellkept.http.pages.search_cards import build_card
from wellkept.operations.browse import get_record_channels, list_filter_choices
from wellkept.operations.page_search import list_result_ids, search_page
from wellkept.operations.recall import Recall
from wellkept.operations.share import create_archive_context
from wellkept.validation import parse_arguments

PAGE_SIZE = 25
FIELDS = ("q", "type", "project", "channel", "tag", "after", "before", "sort", "after_offset", "before_offset")

_MAX_CHANNEL_OPTIONS = 200


def show_memories(page: PageRequest) -> Response:
    return _render_search(page, page.ctx, "/")


def show_archive(page: PageRequest) -> Response:
    return _render_search(page, create_archive_context(page.ctx.engine), "/public")


def _list_all_result_ids(page: PageRequest) -> list[str]:
    with page.backend.acquire_search_slot():
        return list_result_ids(page.ctx, _build_recall_request(_get_form_values(page), 0))


def _get_form_values(page: PageRequest) -> dict[str, str]:
    return {name: page.query.get(name, "").strip() for name in FIELDS}


def _render_search(page: PageRequest, ctx: Context, page_path: str) -> Response:
    form_values = _get_form_values(page)
    offset = page.get_query_integer("offset")
    result, error, cards = None, None, []
    try:
        with page.backend.acquire_search_slot():
            result = search_page(ctx, _build_recall_request(form_values, offset))
        cards = [build_card(hit, result, ctx.engine.clock(), is_public=page_path == "/public") for hit in result.hits]
    except InvalidInput as validation_error:
        error = validation_error
    values: dict[str, Any] = {
        "form_values": form_values,
        "page_path": page_path,
        "offset": offset,
        "size": PAGE_SIZE,
        "result": result,
        "cards": cards,
        "channels_by_id": get_record_channels(ctx, [card.record for card in cards]),
    }
    if page.request.headers.get("x-requested-with") == "fetch":  # While typing, only the results change.
        return page.render("results.html", error, **values)
    projects, channels = list_filter_choices(ctx, _MAX_CHANNEL_OPTIONS)
    return page.render("search.html", error, projects=projects, channels=channels, **values)


def _build_recall_request(form_values: Mapping[str, str], offset: int) -> Recall:
    arguments = {
        "query": form_values["q"],
        "sort_by": form_values["sort"],
        "max_results": PAGE_SIZE,
        "offset": offset,
        "memory_type": form_values["type"],
        "channel": form_values["channel"],
        "after": _parse_local_date(form_values, "after"),
        "before": _parse_local_date(form_values, "before"),
        # As a tag, a project selects only that project, without the global tier.
        "tags": [*form_values["tag"].split(","), form_values["project"] and PROJECT_TAG + form_values["project"]],
    }
    return parse_arguments(Recall, arguments)


def _parse_local_date(form_values: Mapping[str, str], name: str) -> datetime | None:
    """Return the date field `name` in UTC. The page's script sends the browser's offset on that date, in minutes."""
    if not form_values[name]:
        return None
    try:
        return datetime.fromisoformat(form_values[name]) - timedelta(minutes=float(form_values[f"{name}_offset"] or 0))
    except ValueError, OverflowError:
        raise InvalidInput(f"The URL parameter '{name}' must be a date, such as 2026-03-01.") from None


ROUTES = (
    create_page_route("GET /", show_memories),
    *create_bulk_routes("/", show_memories, _list_all_result_ids),
    create_page_route("GET /public", show_archive, allows_anonymous=True),
)
