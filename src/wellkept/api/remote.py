"""Runs operations on a server, through its REST routes."""

import json
import time
from collections.abc import Mapping
from copy import copy
from typing import Any
from urllib.parse import quote

import httpx2
from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from wellkept.api.http_protocol import PASSWORD_HEADER, PROJECT_HEADERS, USER_HEADER, get_path_parameters, has_body
from wellkept.api.operation import Backend, Operation
from wellkept.domain.projects import Project
from wellkept.errors import InvalidInput, Unavailable, WellkeptError
from wellkept.validation import get_type_adapter, parse_arguments

CONNECT_TIMEOUT_SECONDS = 5.0
RESPONSE_TIMEOUT_SECONDS = 900.0  # Some operations wait for a run or a language model.


class RemoteBackend(Backend):
    def __init__(
        self,
        url: str,
        key: str | None,
        project: Project | None,
        user: str | None = None,
        *,
        timeout: float = RESPONSE_TIMEOUT_SECONDS,
    ) -> None:
        """Nothing is sent until the first call."""
        parsed_url = _parse_server_url(url)
        headers = {"Authorization": f"Bearer {_percent_encode(key.strip())}"} if key and key.strip() else {}
        for name, value in vars(project).items() if project else ():
            headers |= {PROJECT_HEADERS[name]: _percent_encode(value)} if value else {}
        self.user = user
        self._owns_client = True
        self.url = str(parsed_url.copy_with(userinfo=b""))
        self._client = httpx2.Client(
            base_url=self.url,
            headers=headers,
            timeout=httpx2.Timeout(timeout, connect=min(timeout, CONNECT_TIMEOUT_SECONDS)),
            # Ignore proxy variables for a loopback server, so that the key is not sent to a proxy.
            trust_env=parsed_url.host not in ("127.0.0.1", "::1", "localhost"),
        )

    def call[R](self, operation: Operation[..., R], arguments: Mapping[str, Any]) -> R:
        if self._client.is_closed:
            raise Unavailable("This store is closed. Open it again.")
        request = self._build_request(operation, arguments)
        if self.user is not None:
            request.headers[USER_HEADER] = _percent_encode(self.user)
        try:
            response = self._client.send(request)
        except httpx2.RequestError as error:
            raise Unavailable(
                f"The server at {self.url} did not answer ({str(error) or type(error).__name__}). "
                "Check WELLKEPT_URL, and that `wellkept serve` is running there."
            ) from None
        try:
            if response.status_code != 200:
                raise _build_error(**response.json()["error"])
            result: R = get_type_adapter(operation.result_type).validate_json(response.content)
        except ValidationError, ValueError, LookupError, TypeError:
            raise Unavailable(
                f"The response from {self.url} (status {response.status_code}) has an unexpected format. "
                "Check WELLKEPT_URL, any proxy on the way, and that both sides run the same release."
            ) from None
        return result

    def for_user(self, user: str) -> Backend:
        backend = copy(self)
        backend.user, backend._owns_client = user, False
        return backend

    def close(self) -> None:
        if self._owns_client:
            self._client.close()

    def _build_request(self, operation: Operation[..., Any], arguments: Mapping[str, Any]) -> httpx2.Request:
        # Validate on the client too: the path needs its ids, and validation strips a key from a URL argument.
        request = parse_arguments(operation.request_type, arguments)
        values = get_type_adapter(operation.request_type).dump_python(request, exclude_defaults=True)
        if getattr(request, "time_zone", "") is None:  # The server may be in another.
            values["time_zone"] = time.strftime("%z")
        # Escaping dots keeps a channel named ".." from being read as a relative path segment.
        segments = {
            name: _percent_encode(str(values.pop(name))).replace(".", "%2E") for name in get_path_parameters(operation)
        }
        path = operation.path.format(**segments)
        if has_body(operation):
            body = json.dumps(values, default=to_jsonable_python)
            return self._client.build_request(
                operation.method, path, content=body, headers={"Content-Type": "application/json"}
            )
        headers = {PASSWORD_HEADER: _percent_encode(values.pop("password"))} if "password" in values else {}
        query = {
            name: value if isinstance(value, str) else json.dumps(value)
            for name, value in to_jsonable_python(values).items()
        }
        return self._client.build_request(operation.method, path, params=query, headers=headers)


def _parse_server_url(url: str) -> httpx2.URL:
    try:
        parsed_url = httpx2.URL(url)
    except httpx2.InvalidURL:
        parsed_url = httpx2.URL()
    if parsed_url.scheme not in ("http", "https") or not parsed_url.host or parsed_url.query or parsed_url.fragment:
        raise InvalidInput(
            "WELLKEPT_URL must be an HTTP or HTTPS URL without a query, such as https://memory.example.com."
        )
    return parsed_url


def _percent_encode(text: str) -> str:
    return quote(text, safe="", errors="replace")


def _build_error(code: str, message: str) -> WellkeptError:
    """Return an instance of the error class with this `code`, or Unavailable for an unknown code."""
    error_types = [WellkeptError]
    for error_type in error_types:
        error_types += error_type.__subclasses__()
    return next((error_type for error_type in error_types if error_type.code == code), Unavailable)(message)
