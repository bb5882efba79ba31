"""The Conflicts page, and the form that marks one memory as replacing another."""

from dataclasses import asdict

from starlette.responses import Response

from wellkept.api.operation import Operation
from wellkept.errors import WellkeptError
from wellkept.http.pages.diffs import compute_diff_excerpt
from wellkept.http.pages.memory import show_memory
from wellkept.http.pages.page_request import PageRequest, View, create_page_route
from wellkept.http.pages.undo import create_undo_route, render_outcome
from wellkept.operations.review import RevertPair, SettlePair, list_pairs, revert_pair, settle_pair

PAGE_SIZE = 20

# Only the pages run these. Other interfaces settle a pair with the `associations` of an update.
_SETTLE = Operation("settle", SettlePair, settle_pair, "POST /conflicts/settle", writes=True, doc="Settle a pair.")
_REVERT = Operation("revert", RevertPair, revert_pair, "POST /conflicts/undo", writes=True, doc="Undo a settlement.")


def show_conflicts(page: PageRequest, error: WellkeptError | None = None) -> Response:
    offset, settled = page.get_query_integer("offset"), bool(page.query.get("settled"))
    with page.backend.acquire_search_slot():
        pair_list = list_pairs(page.ctx, PAGE_SIZE, offset, settled=settled)
    rows = [(pair, compute_diff_excerpt(pair.source.content, pair.target.content)) for pair in pair_list.pairs]
    return page.render(
        "conflicts.html", error, rows=rows, pair_list=pair_list, settled=settled, offset=offset, size=PAGE_SIZE
    )


def settle_conflict(page: PageRequest) -> Response:
    arguments = {name: page.form.get(name) for name in ("source", "target", "holds", "state")}
    try:
        return _settle_with_undo(page, show_conflicts, arguments)
    except WellkeptError as error:
        return show_conflicts(page, error)


def settle_from_memory(page: PageRequest) -> Response:
    """The form's `target` is the other memory's id or URL."""
    target = page.form.get("target", "").partition("?")[0].partition("#")[0].rpartition("/")[2]
    arguments = {"source": page.get_path_parameter("id"), "target": target, "holds": page.form.get("holds")}
    return _settle_with_undo(page, show_memory, arguments)


def _settle_with_undo(page: PageRequest, view: View, arguments: dict[str, str | None]) -> Response:
    undo_request = page.backend.call(_SETTLE, arguments)
    message = "Both hold." if arguments["holds"] == "both" else "One memory now replaces the other."
    return render_outcome(page, view, message, [(_REVERT, asdict(undo_request))])


ROUTES = (
    create_page_route("GET /conflicts", show_conflicts),
    create_page_route("POST /conflicts/settle", settle_conflict),
    create_undo_route("/conflicts", _REVERT),
    create_page_route("POST /m/{id}/settle", settle_from_memory),
    create_undo_route("/m/{id}", _REVERT),
)
