"""The actions on the selected rows of a list: delete, tag and move, each with undo."""

from collections.abc import Callable, Sequence

from starlette.responses import Response
from starlette.routing import Route

from wellkept.api.store import Store
from wellkept.errors import InvalidInput
from wellkept.http.pages.page_request import PageRequest, View, create_page_route
from wellkept.http.pages.undo import UndoStep, create_undo_route, render_outcome
from wellkept.operations.browse import get_record_projects

_ROW_PREFIX = "row:"  # A row's checkbox has this name, followed by the record's id.


def create_bulk_routes(page_path: str, view: View, list_all_ids: Callable[[PageRequest], list[str]]) -> list[Route]:
    """Return the routes of `ui.bulk_form` on the page `page_path`. `list_all_ids` resolves its "Select all"."""

    def apply_action(page: PageRequest) -> Response:
        page.require_write_access()
        row_ids = [name.removeprefix(_ROW_PREFIX) for name in page.form if name.startswith(_ROW_PREFIX)]
        ids = list_all_ids(page) if page.form.get("all") else row_ids
        if not ids or (action := _ACTIONS.get(page.form.get("action", ""))) is None:
            raise InvalidInput("Select at least one memory, and an action.")
        return render_outcome(page, view, *action(page, ids))

    return [
        create_page_route(f"POST {page_path.removesuffix('/')}/bulk", apply_action),
        create_undo_route(page_path, Store.restore_many, Store.tag_many, Store.move_many),
    ]


def _delete_records(page: PageRequest, ids: Sequence[str]) -> tuple[str, list[UndoStep]]:
    result = page.store.delete_many(ids)
    return result.message, [(Store.restore_many, {"memory_ids": result.memory_ids})] if result.count else []


def _add_tag(page: PageRequest, ids: Sequence[str]) -> tuple[str, list[UndoStep]]:
    result = page.store.tag_many(ids, add=(tags := _get_tag(page)))
    return result.message, [(Store.tag_many, {"memory_ids": result.memory_ids, "remove": tags})] if result.count else []


def _remove_tag(page: PageRequest, ids: Sequence[str]) -> tuple[str, list[UndoStep]]:
    result = page.store.tag_many(ids, remove=(tags := _get_tag(page)))
    return result.message, [(Store.tag_many, {"memory_ids": result.memory_ids, "add": tags})] if result.count else []


def _move_records(page: PageRequest, ids: Sequence[str]) -> tuple[str, list[UndoStep]]:
    old_projects, project = get_record_projects(page.ctx, ids), page.form.get("project", "").strip()
    result = page.store.move_many(ids, to=project, to_global=not project)
    ids_by_project: dict[str | None, list[str]] = {}
    for memory_id in old_projects.keys() & result.memory_ids:
        ids_by_project.setdefault(old_projects[memory_id], []).append(memory_id)
    return result.message, [
        (Store.move_many, {"memory_ids": sorted(moved_ids), "to": old_project, "to_global": old_project is None})
        for old_project, moved_ids in ids_by_project.items()
    ]


def _get_tag(page: PageRequest) -> list[str]:
    tag = page.form.get("tag", "").strip().removeprefix("#")
    if not tag or "," in tag:
        raise InvalidInput("Enter one tag, without a comma.")
    return [tag]


_ACTIONS = {"delete": _delete_records, "add_tag": _add_tag, "remove_tag": _remove_tag, "move": _move_records}
