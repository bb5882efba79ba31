"""The headers and argument encoding that the server and its remote clients share."""

from string import Formatter
from typing import Any

from wellkept.api.operation import Operation

# Header values are percent-encoded UTF-8.
PASSWORD_HEADER = "X-Wellkept-Password"
USER_HEADER = "X-Wellkept-User"
PROJECT_HEADERS = {
    "name": "X-Wellkept-Project",
    "origin": "X-Wellkept-Project-Origin",
    "path": "X-Wellkept-Project-Path",
    "checkout": "X-Wellkept-Project-Checkout",
}


def get_path_parameters(operation: Operation[..., Any]) -> list[str]:
    """Return the names of the arguments that are part of the path of `operation`."""
    return [name for _, name, _, _ in Formatter().parse(operation.path) if name]


def has_body(operation: Operation[..., Any]) -> bool:
    """Return whether the other arguments are a JSON body. Otherwise they are query parameters, except a password."""
    return operation.method not in ("GET", "DELETE")
