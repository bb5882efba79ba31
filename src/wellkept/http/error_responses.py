"""Maps errors to HTTP status codes and JSON bodies."""

import json

from starlette.responses import Response

from wellkept.core.password_attempts import PASSWORD_ATTEMPT_WINDOW, PasswordAttemptsExceeded
from wellkept.errors import (
    Conflict,
    Forbidden,
    InvalidInput,
    NotConfigured,
    NotFound,
    RateLimited,
    Unauthorized,
    WellkeptError,
)
from wellkept.timestamps import SECOND


class TooLarge(InvalidInput):
    """The request body exceeds the size limit."""


class RequestTimeout(InvalidInput):
    """The client sent the request body too slowly."""


class WrongMethod(InvalidInput):
    """The path exists, but not for this method."""


class InternalError(WellkeptError):
    code = "internal"


STATUSES: dict[type[WellkeptError], int] = {
    InvalidInput: 400,
    Unauthorized: 401,
    Forbidden: 403,
    NotFound: 404,
    WrongMethod: 405,
    RequestTimeout: 408,
    Conflict: 409,
    NotConfigured: 409,  # Not a 503, which proxies and clients would retry.
    TooLarge: 413,
    RateLimited: 429,
    InternalError: 500,
    WellkeptError: 503,
}


def get_status_code(error: WellkeptError) -> int:
    return next(STATUSES[error_type] for error_type in type(error).__mro__ if error_type in STATUSES)


def get_error_headers(error: WellkeptError) -> dict[str, str]:
    if isinstance(error, RequestTimeout):
        return {"Connection": "close"}
    if isinstance(error, RateLimited):
        return {
            "Retry-After": str(PASSWORD_ATTEMPT_WINDOW // SECOND if isinstance(error, PasswordAttemptsExceeded) else 1)
        }
    return {"WWW-Authenticate": 'Bearer realm="wellkept"'} if isinstance(error, Unauthorized) else {}


def build_error_response(error: WellkeptError) -> Response:
    # Escaped to ASCII: a message may quote input that is not valid Unicode.
    body = json.dumps({"error": {"code": error.code, "message": str(error)}})
    return Response(body, get_status_code(error), get_error_headers(error), "application/json")
