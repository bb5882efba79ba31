"""Pages of shared and sealed memories. Only a POST opens one that has a password or is erased when read."""

import secrets
from collections.abc import Callable
from typing import Any

from starlette.responses import Response

from wellkept.core.key_proof import get_nonce, verify_key_proof
from wellkept.core.record_writer import to_public_record
from wellkept.domain.records import Record
from wellkept.errors import Forbidden, InvalidInput, RateLimited, WellkeptError
from wellkept.http.pages.page_request import PageRequest, create_page_route
from wellkept.http.pages.replay_cache import ReplayCache
from wellkept.operations.browse import get_stored_record, list_sealed_records
from wellkept.operations.get import Memory
from wellkept.operations.share import SharedMemory, find_shared_record, read_shared_memory
from wellkept.operations.views import build_record_url

PAGE_SIZE = 50
REPLAY_SECONDS = 30

type _Opened = Memory | SharedMemory

_erased_memories = ReplayCache[tuple[Record, _Opened]](REPLAY_SECONDS)


def show_sealed_list(page: PageRequest) -> Response:
    offset = page.get_query_integer("offset")
    records = list_sealed_records(page.ctx, PAGE_SIZE + 1, offset)
    return page.render(
        "sealed_list.html",
        records=records[:PAGE_SIZE],
        offset=offset,
        size=PAGE_SIZE,
        has_next=len(records) > PAGE_SIZE,
    )


def show_sealed_memory(page: PageRequest, record: Record) -> Response:
    return _render_memory(
        page, "sealed.html", record, None if record.requires_confirmation else page.store.get(record.id)
    )


def open_sealed_memory(page: PageRequest) -> Response:
    memory_id = page.get_path_parameter("id")
    return _open_memory(
        page,
        "sealed.html",
        lambda: get_stored_record(page.ctx, memory_id),
        lambda password: page.store.get(memory_id, password=password),
    )


def show_shared_memory(page: PageRequest) -> Response:
    record = _get_shared_record(page)
    return _render_memory(
        page, "shared.html", record, None if record.requires_confirmation else _read_shared_memory(page, None)
    )


def open_shared_memory(page: PageRequest) -> Response:
    return _open_memory(
        page, "shared.html", lambda: _get_shared_record(page), lambda password: _read_shared_memory(page, password)
    )


def _get_shared_record(page: PageRequest) -> Record:
    return to_public_record(find_shared_record(page.ctx.engine, page.get_path_parameter("token"))[1])


def _read_shared_memory(page: PageRequest, password: str | None) -> SharedMemory:
    with page.backend.limit_password_hashing(password):
        return read_shared_memory(page.ctx.engine, page.get_path_parameter("token"), password)


def _open_memory(
    page: PageRequest, template: str, get_record: Callable[[], Record], read_memory: Callable[[str | None], _Opened]
) -> Response:
    """Read a memory and render it.

    A double click submits the form twice, and the browser discards the first response. So a submission with the same
    random `submission_id` gets the same result, although the memory is already erased.
    """

    def read_once() -> tuple[Record, _Opened]:
        record = get_record()
        if _requires_key_proof(record) and not verify_key_proof(record.content, page.form.get("key_proof", "")):
            raise Forbidden("The key in this link is wrong, so the memory was not erased. Use the complete link.")
        return record, read_memory(page.form.get("password") or None)

    try:
        if page.form.get("submission_id"):
            key = page.ctx.caller.namespace, page.request.url.path, *page.form.items()
            record, opened = _erased_memories.run_once(key, read_once, lambda result: result[0].burn_after_read)
        else:
            record, opened = read_once()
    except (Forbidden, InvalidInput, RateLimited) as error:
        return _render_memory(page, template, get_record(), None, error)
    return _render_memory(page, template, record, opened)


def _requires_key_proof(record: Record) -> bool:
    return record.burn_after_read and record.seal == "encrypted"


def _render_memory(
    page: PageRequest, template: str, record: Record, opened: _Opened | None, error: WellkeptError | None = None
) -> Response:
    values: dict[str, Any] = {
        "url": build_record_url(page.ctx, record),
        "submission_id": secrets.token_urlsafe(),
        "nonce": get_nonce(record.content) if _requires_key_proof(record) else None,
    }
    return page.render(template, error, record=record, opened=opened, **values)


ROUTES = (
    create_page_route("GET /sealed", show_sealed_list),
    create_page_route("POST /m/{id}/open", open_sealed_memory),
    create_page_route("GET /s/{token}", show_shared_memory, allows_anonymous=True),
    # The URL is the credential, and the session may have changed since the form was loaded.
    create_page_route("POST /s/{token}", open_shared_memory, allows_anonymous=True, requires_token=False),
)
