"""Decides how each line of a stdio connection is answered: from the recording, by a tool, or by the SDK.

Only requests of a known valid form bypass the SDK. It gets every other request, so it defines all error handling.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from wellkept.api.tool_selection import merge_tool_sets
from wellkept.mcp.messages import (
    CAPABILITIES_KEY,
    VERSION_KEY,
    Message,
    format_initialize_request,
    format_request,
    format_stateless_request,
)

if TYPE_CHECKING:
    from wellkept.mcp.stdio_service import StdioService

# Returns the response to a line, or None if the line gets none. It may block.
Responder = Callable[[], Message | None]


class Route(NamedTuple):
    get_response: Responder
    is_recorded: bool = False  # If so, `get_response` does not block.


class Router:
    """Holds the protocol state of one connection. Call `route_line` from one thread, in the order of the input."""

    def __init__(self, recording: Message, sets: str, get_service: Callable[[], StdioService]) -> None:
        self._responses: dict[str, dict[str, Message]] = recording["responses"]
        self._listed_tools = list(merge_tool_sets(sets, recording["tool_sets"]).values())
        self._get_service = get_service
        self._is_stateless: bool | None = None  # The first request other than a probe decides it.
        self._negotiated_version: str | None = None
        # Lines that bring a new SDK connection into the state of this one, by purpose.
        self._preamble: dict[str, str] = {}

    def route_line(self, line: str, message: Message | None) -> Route | None:
        """`message` is the parsed `line`. Return None for a notification."""
        message = message or {}
        match message:
            case {"jsonrpc": "2.0", "method": str(method), "id": request_id} if type(request_id) in (int, str):
                if isinstance(params := message.get("params"), dict | None):
                    return self._route_request(line, request_id, method, params or {})
            case {"jsonrpc": "2.0", "method": str(method)} if "id" not in message:
                if method == "notifications/initialized":
                    self._preamble[method] = line
                return None
        return self._route_to_sdk(line)

    def _route_request(self, line: str, request_id: int | str, method: str, params: Message) -> Route:
        meta = params.get("_meta", {})
        has_version = method != "initialize" and isinstance(meta, dict) and VERSION_KEY in meta
        # A client whose probe times out sends `initialize` on the same connection, which the SDK would refuse.
        is_probe = self._is_stateless is None and has_version and method == "server/discover"
        if self._is_stateless is None and not is_probe:
            self._is_stateless = has_version
            self._preamble["first request"] = (
                format_stateless_request("", "ping", {}) if has_version else format_request("ping", {})
            )
        if has_version != (is_probe or self._is_stateless) or not isinstance(meta, dict):
            return self._route_to_sdk(line)
        if method == "initialize":
            return self._route_handshake(line, request_id, params)
        if (recorded := self._get_responses(meta).get(method)) is None:
            return self._route_to_sdk(line)
        response = recorded | {"id": request_id}
        if method == "tools/call":
            name, arguments = params.get("name"), params.get("arguments")
            is_valid = params.keys() <= {"name", "arguments", "_meta"} and isinstance(arguments, dict | None)
            if not (is_valid and isinstance(name, str)):
                return self._route_to_sdk(line)
            return Route(lambda: _update_result(response, self._get_service().call_tool(name, arguments)))
        if any(name != "_meta" and (name, value) != ("cursor", None) for name, value in params.items()):
            return self._route_to_sdk(line)
        if method == "tools/list":
            response = _update_result(response, {"tools": self._listed_tools})
        return Route(lambda: response, is_recorded=True)

    def _route_handshake(self, line: str, request_id: int | str, params: Message) -> Route:
        """This may block, because the next request depends on the negotiated version."""
        response: Message | None
        match params:
            case {
                "protocolVersion": str(version),
                "capabilities": dict(),
                "clientInfo": {"name": str(), "version": str()},
            } if "initialize" in self._responses.get(version, ()):
                response = self._responses[version]["initialize"] | {"id": request_id}
            case _:
                response = self._route_to_sdk(line).get_response()
        if response and "result" in response:
            self._negotiated_version = version = response["result"]["protocolVersion"]
            self._preamble["initialize"] = format_initialize_request(version)
        return Route(lambda: response, is_recorded=True)

    def _get_responses(self, meta: Message) -> dict[str, Message]:
        """Return the recorded responses for a request with `meta`, or none if its protocol version is invalid."""
        if VERSION_KEY not in meta:
            return self._responses.get(self._negotiated_version or "", {})
        version = meta[VERSION_KEY]
        responses = self._responses.get(version, {}) if isinstance(version, str) else {}
        return responses if "initialize" not in responses and isinstance(meta.get(CAPABILITIES_KEY), dict) else {}

    def _route_to_sdk(self, line: str) -> Route:
        preamble = list(self._preamble.values())
        return Route(lambda: self._get_service().get_sdk_response(preamble, line))


def _update_result(response: Message, fields: Message) -> Message:
    return response | {"result": response["result"] | fields}
