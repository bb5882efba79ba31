"""Authenticates a request, and runs operations as its caller."""

import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import unquote_to_bytes

from starlette.requests import Request

from wellkept.api.http_protocol import PROJECT_HEADERS, USER_HEADER
from wellkept.api.operation import Backend, Operation
from wellkept.core.context import Caller, Context, Engine
from wellkept.core.users import scope_to_user
from wellkept.domain.constraints import MAX_LINES, MAX_NAME_CHARACTERS
from wellkept.domain.projects import ALL_PROJECTS, Project, normalize_project_name
from wellkept.domain.records import PUBLIC_NAMESPACE
from wellkept.domain.users import get_owner_namespace
from wellkept.errors import InvalidInput, RateLimited, Unauthorized
from wellkept.http.limits import MAX_ANONYMOUS_BODY_BYTES, MAX_BODY_BYTES, RateLimiter
from wellkept.http.oauth_resource import MCP_PATH, authenticate_access_token, get_issuer
from wellkept.operations.authentication import authenticate_key
from wellkept.operations.oauth import TOKEN_PREFIX
from wellkept.operations.share import create_archive_context

KEY_REQUIRED_MESSAGE = (
    "An API key is required. Send it as `Authorization: Bearer KEY` or `X-API-Key`, or set WELLKEPT_API_KEY. "
    "The server's operator creates one with `wellkept keys create`."
)

# scrypt uses 32 MB and about 0.25 s of CPU time for each password.
PASSWORDS_PER_SECOND, PASSWORD_BURST = 2, 60

# Per namespace. More threads only contend for the GIL, unless they are blocked on PostgreSQL.
_MAX_CONCURRENT_SEARCHES, _MAX_CONCURRENT_POSTGRES_SEARCHES = 2, 8
_MAX_CONCURRENT_HASHES = 2
_HASH_TIMEOUT_SECONDS = 30
_MAX_PROJECT_PATH_CHARACTERS = 2_000


class Authenticator:
    """Checks credentials and applies rate limits. Every method may block on the database."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        rate_limit = engine.settings.rate_limit
        self._key_limiter = RateLimiter(rate_limit, rate_limit, "requests with this key")
        self._anonymous_limiter = RateLimiter(rate_limit / 10, rate_limit, "requests without a valid key")
        max_searches = _MAX_CONCURRENT_POSTGRES_SEARCHES if engine.settings.database_url else _MAX_CONCURRENT_SEARCHES
        self.search_semaphores: dict[str, threading.Semaphore] = defaultdict(lambda: threading.Semaphore(max_searches))
        self._password_limiter = RateLimiter(PASSWORDS_PER_SECOND, PASSWORD_BURST, "requests with a password")
        self._hashing_semaphore = threading.Semaphore(_MAX_CONCURRENT_HASHES)

    def authenticate_request(
        self, request: Request, session_caller: Caller | None = None, *, accepts_oauth: bool = False
    ) -> RequestBackend:
        """Identify the caller by API key, else as `session_caller`, else as an anonymous reader of the archive.

        With `accepts_oauth`, an OAuth access token can be sent instead of a key.
        """
        key = get_api_key(request)
        caller = session_caller if key is None else self.authenticate_key(request, key, accepts_oauth=accepts_oauth)
        if caller is None:
            self.limit_anonymous_request(request)
            return RequestBackend(self, create_archive_context(self.engine), get_client_address(request))
        rate_limit_key = f"{caller.namespace} {caller.key_id}"
        request.state.namespace = caller.namespace  # For the log and the metrics.
        self._key_limiter.consume_token(rate_limit_key)
        caller = scope_to_user(replace(caller, is_remote=True, project=_parse_project(request)), _parse_user(request))
        return RequestBackend(self, Context(self.engine, caller), rate_limit_key)

    def authenticate_key(self, request: Request, key: str, *, accepts_oauth: bool = False) -> Caller:
        try:
            if accepts_oauth and key.startswith(TOKEN_PREFIX):
                return authenticate_access_token(self.engine, key, get_issuer(request))
            return authenticate_key(self.engine, key)
        except Unauthorized:
            self.limit_anonymous_request(request)
            raise

    def limit_anonymous_request(self, request: Request) -> None:
        self._anonymous_limiter.consume_token(get_client_address(request))

    @contextmanager
    def acquire_hashing_slot(self, rate_limit_key: str, password_count: int = 1) -> Iterator[None]:
        for _ in range(password_count):
            self._password_limiter.consume_token(rate_limit_key)
        if not self._hashing_semaphore.acquire(timeout=_HASH_TIMEOUT_SECONDS):
            raise RateLimited("The server is busy checking other passwords. Try again in a minute.")
        try:
            yield
        finally:
            self._hashing_semaphore.release()


@dataclass(frozen=True)
class RequestBackend(Backend):
    """Runs tools, routes and pages as the caller of one request."""

    authenticator: Authenticator
    ctx: Context
    rate_limit_key: str

    @property
    def has_key(self) -> bool:
        return self.ctx.caller.namespace != PUBLIC_NAMESPACE

    @property
    def max_body_bytes(self) -> int:
        return MAX_BODY_BYTES if self.has_key else MAX_ANONYMOUS_BODY_BYTES

    def authorize_operation(self, operation: Operation[..., Any]) -> None:
        if not self.has_key and not operation.allows_anonymous:
            raise Unauthorized(KEY_REQUIRED_MESSAGE)

    def call[R](self, operation: Operation[..., R], arguments: Mapping[str, Any]) -> R:
        self.authorize_operation(operation)
        # Every call waits for a slot. Only a search holds it while running: others may block on a lock or a model.
        with self.acquire_search_slot():
            if operation.is_search:
                return operation.run(self.ctx, arguments)
        with self.limit_password_hashing(*_list_passwords(arguments)):
            return operation.run(self.ctx, arguments)

    @contextmanager
    def acquire_search_slot(self) -> Iterator[None]:
        """Limit the concurrent searches of the key's namespace, including those of its end users."""
        with self.authenticator.search_semaphores[get_owner_namespace(self.ctx.caller.namespace)]:
            yield

    @contextmanager
    def limit_password_hashing(self, *passwords: object) -> Iterator[None]:
        """Hold a hashing slot during the block, unless all `passwords` are None."""
        if count := sum(password is not None for password in passwords):
            with self.authenticator.acquire_hashing_slot(self.rate_limit_key, count):
                yield
        else:
            yield


def get_authenticator(request: Request) -> Authenticator:
    authenticator: Authenticator = request.app.state.authenticator
    return authenticator


def decode_header(request: Request, name: str) -> str | None:
    """Return the value of the header `name`, which is percent-encoded UTF-8."""
    try:
        return unquote_to_bytes(request.headers.get(name, "").encode("latin-1")).decode() or None
    except UnicodeDecodeError:
        raise InvalidInput(f"The header {name} is not UTF-8. Percent-encode it.") from None


def get_api_key(request: Request) -> str | None:
    """Return "" for an empty key, so that a client with an unset variable gets 401 and is not anonymous."""
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return token
    return request.headers.get("x-api-key", "" if scheme.startswith("wk_") else None)


def get_client_address(request: Request) -> str:
    return request.client.host if request.client else ""


def _list_passwords(arguments: Mapping[str, Any]) -> list[object]:
    """Return the `password` of unvalidated arguments, and that of each item of a batch."""
    items = batch[:MAX_LINES] if isinstance(batch := arguments.get("items"), list) else []
    return [each.get("password") for each in (arguments, *items) if isinstance(each, Mapping)]


def _parse_user(request: Request) -> str | None:
    """Return "" for an empty header, so that it is rejected and does not select the namespace's own memory."""
    if len(values := request.headers.getlist(USER_HEADER)) > 1:
        raise InvalidInput(f"The header {USER_HEADER} was sent {len(values)} times. Send it once.")
    return (decode_header(request, USER_HEADER) or "") if values else None


def _parse_project(request: Request) -> Project | None:
    """Return the project of the headers. On /mcp the query can name it, because hosted clients cannot set headers."""
    project_fields = {field_name: decode_header(request, name) or "" for field_name, name in PROJECT_HEADERS.items()}
    query_name = request.query_params.get("project", "") if request.url.path == MCP_PATH else ""
    project_fields["name"] = normalize_project_name(project_fields["name"] or query_name)
    for field_name, value in project_fields.items():
        max_length = MAX_NAME_CHARACTERS if field_name == "name" else _MAX_PROJECT_PATH_CHARACTERS
        if len(value) > max_length or "\0" in value:
            raise InvalidInput(
                f"The header {PROJECT_HEADERS[field_name]} must have at most {max_length:,} characters and no NUL."
            )
    if project_fields["name"] in ("", ALL_PROJECTS):
        return None
    return Project(project_fields.pop("name"), **{name: value or None for name, value in project_fields.items()})
