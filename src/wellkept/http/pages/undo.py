"""Undo for page actions. The page carries the reverse operations in a form, so the server keeps no state."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from pydantic import ValidationError
from starlette.responses import Response
from starlette.routing import Route

from wellkept.api.operation import Operation
from wellkept.errors import InvalidInput
from wellkept.http.pages.page_request import (
    Outcome,
    PageRequest,
    View,
    build_redirect,
    create_page_route,
    get_form_page_url,
)
from wellkept.http.pages.template_filters import build_url
from wellkept.validation import get_type_adapter

type UndoStep = tuple[Operation[..., Any], Mapping[str, Any]]


def render_outcome(page: PageRequest, view: View, message: str, undo_steps: Sequence[UndoStep]) -> Response:
    """Render `view`, the page whose form was submitted, with `message` and an Undo button."""
    steps = json.dumps([(operation.name, arguments) for operation, arguments in undo_steps]) if undo_steps else None
    undo_url = build_url(f"{_get_parent_path(page)}/undo", **page.query)
    return view(replace(page, outcome=Outcome(message, get_form_page_url(page.request), undo_url, steps)))


def create_undo_route(page_path: str, *operations: Operation[..., Any]) -> Route:
    """Return the route of the Undo button on the page `page_path`. It can run only `operations`."""
    operations_by_name = {operation.name: operation for operation in operations}

    def apply_undo(page: PageRequest) -> Response:
        try:
            steps = get_type_adapter(list[tuple[str, dict[str, Any]]]).validate_json(page.form.get("steps", ""))
            calls = [(operations_by_name[name], arguments) for name, arguments in steps]
        except ValidationError, KeyError:
            raise InvalidInput("The form could not be read, so nothing was undone.") from None
        for operation, arguments in calls:
            page.backend.call(operation, arguments)
        return build_redirect(_get_parent_path(page) or "/", **{**page.query, "done": "undone"})

    return create_page_route(f"POST {page_path.removesuffix('/')}/undo", apply_undo)


def _get_parent_path(page: PageRequest) -> str:
    return page.request.url.path.rpartition("/")[0]
