"""The forms that create and edit a memory. Every error renders the form again, so that typed text is not lost."""

import hashlib
from collections.abc import Mapping
from typing import Any

from starlette.responses import Response

from wellkept.api.store import Store
from wellkept.domain.records import Record
from wellkept.errors import Conflict, InvalidInput, NotFound, WellkeptError
from wellkept.http.limits import MAX_FORM_BYTES
from wellkept.http.pages.memory import get_requested_record, split_project_tags
from wellkept.http.pages.page_request import PageRequest, build_redirect, create_page_route
from wellkept.text.normalization import normalize_newlines

_NEW_FORM_FIELDS = ("content", "title", "memory_type", "tags", "project", "visibility", "expires_in", "burn_after_read")
# The edit form has a hidden field with this prefix for each field: the digest of the value that it was loaded with.
_BASE_PREFIX = "base_"


def show_new_form(page: PageRequest) -> Response:
    page.require_write_access()
    return _render_editor(page, None, {"memory_type": "note"})


def submit_new_form(page: PageRequest) -> Response:
    arguments = {name: page.form.get(name) for name in _NEW_FORM_FIELDS}
    saved = page.backend.call(Store.save, arguments | {"password": page.form.get("password") or None})
    notice = "masked" if saved.masked else "corroborated" if saved.action == "corroborated" else "saved"
    return build_redirect(f"/m/{saved.memory_id}", done=notice)


def show_edit_form(page: PageRequest) -> Response:
    page.require_write_access()
    record = _check_editable(get_requested_record(page))
    stored = _build_form_values(record)
    return _render_editor(page, record.id, stored | _compute_base_fields(stored), record=record)


def submit_edit_form(page: PageRequest) -> Response:
    """Update only the fields that the user edited. If the memory changed meanwhile, display the merged form first."""
    page.require_write_access()
    try:
        record = _check_editable(get_requested_record(page, include_deleted=True))
    except NotFound:
        not_found = NotFound("This memory was erased or has expired. Save to store your text as a new memory.")
        return _render_editor(page, None, page.form, not_found)
    stored = _build_form_values(record)
    stored_base = _compute_base_fields(stored)
    loaded_base = {name: page.form.get(name, digest) for name, digest in stored_base.items()}
    edits = {
        name: value
        for name, value in page.form.items()
        if name in stored and value != stored[name] and _compute_digest(value) != loaded_base[_BASE_PREFIX + name]
    }
    needs_restore = record.deleted_at is not None and not page.form.get("restore")
    if needs_restore or (edits and loaded_base != stored_base):
        overwritten = {
            name: stored[name] for name in edits if loaded_base[_BASE_PREFIX + name] != stored_base[_BASE_PREFIX + name]
        }
        form = stored | stored_base | edits | ({} if record.deleted_at is None else {"restore": "true"})
        return _render_editor(page, record.id, form, _describe_conflict(record), record=record, overwritten=overwritten)
    arguments = _build_update_arguments(record, edits)
    if record.deleted_at is not None:
        page.store.restore(record.id)
    if not edits:
        return build_redirect(f"/m/{record.id}")
    updated = page.backend.call(Store.update, arguments)
    return build_redirect(f"/m/{record.id}", done="masked" if updated.masked else "saved")


def render_draft(page: PageRequest, error: WellkeptError) -> Response:
    return _render_editor(page, page.request.path_params.get("id"), page.form, error)


def _render_editor(
    page: PageRequest,
    memory_id: str | None,
    form: Mapping[str, str],
    error: WellkeptError | None = None,
    *,
    record: Record | None = None,
    overwritten: Mapping[str, str] | None = None,
) -> Response:
    """`overwritten` has the stored value of each field that both the user and another writer changed."""
    return page.render(
        "edit.html",
        error,
        memory_id=memory_id,
        form=form,
        record=record,
        overwritten=overwritten or {},
        hidden_fields={name: form[name] for name in form if name.startswith(_BASE_PREFIX) or name == "restore"},
        max_form_bytes=MAX_FORM_BYTES,
    )


def _describe_conflict(record: Record) -> Conflict:
    if record.deleted_at is not None:
        return Conflict("This memory was deleted while you edited it. Save again to restore it with your changes.")
    return Conflict(
        "This memory changed while you edited it. The form now has your edits and the other changes. "
        "Save again to apply them; the history keeps both versions."
    )


def _check_editable(record: Record) -> Record:
    if record.is_sealed:
        raise InvalidInput("A sealed memory cannot be edited here. Use `wellkept update`.")
    if record.kind != "memory":
        raise InvalidInput(f"A stored {record.kind} cannot be edited. Save a memory instead, or delete it.")
    return record


def _build_form_values(record: Record) -> dict[str, str]:
    """Return the field values that a browser submits for the unedited form of `record`."""
    values = {
        "content": normalize_newlines(record.content),
        "title": " ".join((record.title or "").splitlines()),
        "memory_type": record.type,
        "tags": " ".join(", ".join(split_project_tags(record.tags)[0]).splitlines()),
        "project": record.project or "",
        "importance": f"{record.importance:g}",
        "done": "true" if record.done else "false",
    }
    return {name: value.replace("\0", "\ufffd") for name, value in values.items()}


def _compute_base_fields(values: Mapping[str, str]) -> dict[str, str]:
    return {_BASE_PREFIX + name: _compute_digest(value) for name, value in values.items()}


def _compute_digest(value: str) -> str:
    return hashlib.sha256(value.encode()).hexdigest()[:16]


def _build_update_arguments(record: Record, edits: Mapping[str, str]) -> dict[str, Any]:
    """Convert emptied fields to explicit arguments, because an operation treats an empty string as omitted."""
    arguments: dict[str, Any] = {"memory_id": record.id} | {
        name: value for name, value in edits.items() if value.strip()
    }
    if "content" in edits and "content" not in arguments:
        raise InvalidInput("The content cannot be empty. To remove the memory, delete it.")
    if "title" in edits and "title" not in arguments:
        arguments["clear_title"] = True
    if "project" in edits and "project" not in arguments:
        arguments["scope"] = "global"
    if "tags" in edits:
        tags, project_tags = split_project_tags(_parse_tags(edits["tags"], record))
        # A `project:` tag would override the project field.
        arguments["tags"] = tags if "project" in edits else tags + (project_tags or split_project_tags(record.tags)[1])
    return arguments


def _parse_tags(text: str, record: Record) -> list[str]:
    """Split `text` at commas, except within a tag of `record` that contains one."""
    tags_with_commas = [tag for tag in record.tags if "," in tag and tag in text]
    for tag in tags_with_commas:
        text = text.replace(tag, "", 1)
    return tags_with_commas + [tag.strip().lower() for tag in text.split(",")]


ROUTES = (
    create_page_route("GET /new", show_new_form),
    create_page_route("POST /new", submit_new_form, render_draft=render_draft),
    create_page_route("GET /m/{id}/edit", show_edit_form),
    create_page_route("POST /m/{id}/edit", submit_edit_form, render_draft=render_draft),
)
