"""The list of duplicates, with the actions that merge or keep a group."""

from starlette.responses import Response

from wellkept.api.store import Store
from wellkept.domain.records import COMPATIBLE_RELATION
from wellkept.errors import InvalidInput
from wellkept.http.pages.page_request import PageRequest, create_page_route
from wellkept.http.pages.undo import UndoStep, create_undo_route, render_outcome

CHECKED_PER_PAGE = 200
MAX_GROUP_ROWS = 10


def show_duplicates(page: PageRequest) -> Response:
    offset = page.get_query_integer("offset")
    duplicates = page.store.duplicates(offset=offset, max_checked=CHECKED_PER_PAGE)
    return page.render(
        "duplicates.html", duplicates=duplicates, offset=offset, size=CHECKED_PER_PAGE, max_rows=MAX_GROUP_ROWS
    )


def merge_group(page: PageRequest) -> Response:
    merged = page.store.merge([page.form.get("keep", ""), *_get_group_ids(page)])
    message = "Merged. Undo restores the others; the kept memory retains their tags, links and history."
    return render_outcome(page, show_duplicates, message, [(Store.restore_many, {"memory_ids": merged.merged_ids})])


def keep_group(page: PageRequest) -> Response:
    """Link each pair of the group as compatible, so that it is not proposed again."""
    ids = _get_group_ids(page)
    undo_steps: list[UndoStep] = []
    for index, memory_id in enumerate(ids[:-1], start=1):
        associations = [{"target_id": other_id, "relation_type": COMPATIBLE_RELATION} for other_id in ids[index:]]
        page.backend.call(Store.update, {"memory_id": memory_id, "associations": associations})
        removals = [association | {"weight": "0"} for association in associations]
        undo_steps.append((Store.update, {"memory_id": memory_id, "associations": removals}))
    return render_outcome(page, show_duplicates, "These memories stay separate.", undo_steps)


def _get_group_ids(page: PageRequest) -> list[str]:
    ids = page.form.get("ids", "").split()
    if not 2 <= len(ids) <= MAX_GROUP_ROWS:
        raise InvalidInput(f"A group has 2 to {MAX_GROUP_ROWS} memories.")
    return ids


ROUTES = (
    create_page_route("GET /duplicates", show_duplicates),
    create_page_route("POST /duplicates/merge", merge_group),
    create_page_route("POST /duplicates/keep", keep_group),
    create_undo_route("/duplicates", Store.restore_many, Store.update),
)
