"""The page of one memory, message or offload, and its actions: revert, share, delete and restore."""

from collections.abc import Sequence
from typing import Any

from starlette.responses import Response

from wellkept.domain.projects import PROJECT_TAG
from wellkept.domain.records import Record, Version, to_version
from wellkept.errors import InvalidInput
from wellkept.http.pages.diffs import compute_diff
from wellkept.http.pages.graph import compute_graph_layout
from wellkept.http.pages.page_request import PageRequest, build_redirect, create_page_route
from wellkept.http.pages.sealed import show_sealed_memory
from wellkept.operations.browse import get_adjacent_messages, get_record_channels, get_stored_record, get_stored_version

_ADJACENT_MESSAGE_COUNT = 2


def get_requested_record(page: PageRequest, *, include_deleted: bool = False) -> Record:
    """Return the stored record with the path's id. A sealed record is neither decrypted nor erased."""
    return get_stored_record(page.ctx, page.get_path_parameter("id"), include_deleted=include_deleted)


def split_project_tags(tags: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the ordinary tags and the `project:` tags. In an update, a `project:` tag moves the memory."""
    return [tag for tag in tags if not tag.startswith(PROJECT_TAG)], [
        tag for tag in tags if tag.startswith(PROJECT_TAG)
    ]


def show_memory(page: PageRequest) -> Response:
    record = get_requested_record(page, include_deleted=True)
    if record.deleted_at is not None:
        return page.render("deleted_record.html", record=record)
    if record.is_sealed:
        return show_sealed_memory(page, record)
    offset = page.get_query_integer("offset")
    memory = page.store.get(record.id, offset=offset, paged=record.kind != "memory")
    values: dict[str, Any] = {
        "channel": get_record_channels(page.ctx, [record]).get(record.channel_id or ""),
        "graph": compute_graph_layout(memory.links),
        "titles": {link.target_id: link.title for link in memory.links},
    }
    if record.kind == "memory":
        values |= _load_history(page, record)
    elif record.kind == "message":
        values["earlier"], values["later"] = get_adjacent_messages(page.ctx, record, _ADJACENT_MESSAGE_COUNT)
    return page.render("memory.html", record=record, memory=memory, offset=offset, **values)


def revert_memory(page: PageRequest) -> Response:
    """Restore an earlier version's content, title, type and tags, as a new version. The project does not change."""
    page.require_write_access()
    record = get_requested_record(page)
    if record.is_sealed:
        raise InvalidInput("A sealed memory cannot be reverted here. Use `wellkept update`.")
    version = get_stored_version(page.ctx, record, page.get_form_integer("version"))
    page.store.update(
        record.id,
        content=version.content,
        title=version.title,
        clear_title=version.title is None,
        memory_type=version.type,
        tags=split_project_tags(version.tags)[0] + split_project_tags(record.tags)[1],
    )
    return build_redirect(f"/m/{record.id}", done="saved")


def share_memory(page: PageRequest) -> Response:
    shared = page.store.share(page.get_path_parameter("id"), visibility=page.form.get("visibility") or "private")
    return build_redirect(f"/m/{shared.memory_id}", done="shared")


def delete_memory(page: PageRequest) -> Response:
    record = get_requested_record(page, include_deleted=True)
    if page.form.get("purge"):
        page.store.delete(record.id, purge=True, only_if_deleted=True)  # It may have been restored in another tab.
        return build_redirect("/deleted", done="erased")
    if repeating_messages := page.store.delete(record.id).still_stated_in:
        record = get_requested_record(page, include_deleted=True)
        return page.render("deleted_record.html", record=record, repeating_messages=repeating_messages)
    return build_redirect(f"/m/{record.id}")


def restore_memory(page: PageRequest) -> Response:
    record = get_requested_record(page, include_deleted=True)
    page.store.restore(record.id)
    return build_redirect(f"/m/{record.id}", done="restored")


def _load_history(page: PageRequest, record: Record) -> dict[str, Any]:
    timeline = page.store.timeline(record.id)
    number = page.get_query_integer("version", record.version)
    selected = get_stored_version(page.ctx, record, number)
    previous_number = max((item.version for item in timeline.versions if item.version < number), default=number - 1)
    previous = get_stored_version(page.ctx, record, previous_number) if previous_number else None
    old_fields, new_fields = _format_version_fields(previous or selected), _format_version_fields(selected)
    return {
        "timeline": timeline,
        "selected": selected,
        "previous": previous,
        "fields": new_fields,
        "changed_fields": {
            name: (old, new_fields[name]) for name, old in old_fields.items() if old != new_fields[name]
        },
        "pieces": compute_diff(previous.content if previous else "", selected.content),
        "can_revert": (selected.content, new_fields) != (record.content, _format_version_fields(to_version(record))),
    }


def _format_version_fields(version: Version) -> dict[str, str]:
    return {"Title": version.title or "", "Type": version.type, "Tags": ", ".join(split_project_tags(version.tags)[0])}


ROUTES = (
    create_page_route("GET /m/{id}", show_memory),
    create_page_route("POST /m/{id}/revert", revert_memory),
    create_page_route("POST /m/{id}/share", share_memory),
    create_page_route("POST /m/{id}/delete", delete_memory),
    create_page_route("POST /m/{id}/restore", restore_memory),
)
