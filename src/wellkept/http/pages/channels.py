"""The channels, and their transcripts. A channel's id goes in the query, as browsers rewrite paths such as ".."."""

from typing import get_args

from starlette.responses import Response

from wellkept.http.pages.page_request import PageRequest, build_redirect, create_page_route
from wellkept.operations.browse import Direction, get_message_page, list_channels
from wellkept.operations.channels import RecallChannel
from wellkept.validation import parse_arguments

PAGE_SIZE = 50


def show_channel_list(page: PageRequest) -> Response:
    offset = page.get_query_integer("offset")
    channel_list = list_channels(page.ctx, PAGE_SIZE, offset)
    has_next = offset + PAGE_SIZE < channel_list.total
    return page.render("channels.html", rows=channel_list.rows, offset=offset, size=PAGE_SIZE, has_next=has_next)


def show_transcript(page: PageRequest) -> Response:
    """Display the latest messages, or those `before`, `after` or `around` the message whose id is in the query."""
    direction: Direction = next((name for name in get_args(Direction) if page.query.get(name)), "before")
    transcript = get_message_page(page.ctx, _get_channel_id(page), PAGE_SIZE, direction, page.query.get(direction))
    return page.render("channel.html", transcript=transcript, selected_id=page.query.get("around"))


def delete_channel(page: PageRequest) -> Response:
    purge = bool(page.form.get("purge"))
    page.store.delete_channel(_get_channel_id(page), purge=purge, only_if_deleted=purge)
    return build_redirect("/deleted", done=purge and "erased")


def restore_channel(page: PageRequest) -> Response:
    channel_id = _get_channel_id(page)
    page.store.restore_channel(channel_id)
    return build_redirect("/channel", id=channel_id, done="restored")


def _get_channel_id(page: PageRequest) -> str:
    return parse_arguments(RecallChannel, {"channel": page.query.get("id")}).channel or ""


ROUTES = (
    create_page_route("GET /channels", show_channel_list),
    create_page_route("GET /channel", show_transcript),
    create_page_route("POST /channel/delete", delete_channel),
    create_page_route("POST /channel/restore", restore_channel),
)
