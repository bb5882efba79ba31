"""Passes a hook event to a running `wellkept mcp`, which has the model and the index loaded.

Every prompt waits for this module's imports, so it uses only `json` and `socket`, and `os.path` in place of pathlib.

The server sends a greeting, and the hook then sends its invocation and event. The server either closes the connection
to decline, or sends the timeout and then the result. All but the event are lines of JSON.
"""

# ruff: noqa: PTH102, PTH111, PTH116, PTH208

import json
import os
import socket
import stat
import sys
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

MAX_EVENT_BYTES = 32 << 20
TIMEOUT_SECONDS = 3.0
BRIEFING_TIMEOUT_SECONDS = 8.0  # `setup` gives clients a limit of 10 seconds.
HOME_VARIABLE = "WELLKEPT_HOME"
GREETING = b"{}\n"

# Not TMPDIR or XDG_RUNTIME_DIR, which clients pass to hooks and withhold from servers.
_SOCKET_ROOT = "/tmp"
_GREETING_TIMEOUT_FRACTION = 0.1


class Invocation:
    """The state of a hook's process. Not a dataclass, because that module is slow to import."""

    def __init__(
        self, pid: int, working_directory: str, environment: Mapping[str, str], started_at: float, timeout: float | None
    ) -> None:
        self.pid = pid
        self.working_directory = working_directory
        self.environment = environment
        self.started_at = started_at  # `time.monotonic` is the same clock in all processes.
        self.timeout = timeout  # The `--timeout` option.


def forward_event(invocation: Invocation, data: bytes, set_timeout: Callable[[float], None]) -> dict[str, str] | None:
    """Return a server's `output` and `error_message`, or None if no server handled the event `data`."""
    for path in _list_socket_paths(invocation.environment):
        with suppress(OSError, ValueError), socket.socket(socket.AF_UNIX) as connection:
            # A suspended server accepts connections too. It must not find an event when it resumes.
            connection.settimeout((invocation.timeout or TIMEOUT_SECONDS) * _GREETING_TIMEOUT_FRACTION)
            connection.connect(path)
            with connection.makefile("rb") as reader:
                if reader.readline() != GREETING:
                    continue
                connection.settimeout(None)
                connection.sendall(encode_line({"invocation": vars(invocation), "size": len(data)}) + data)
                set_timeout(json.loads(reader.readline())["timeout"])
                result: dict[str, str] = json.loads(reader.readline())
                return result
    return None


def encode_line(message: Mapping[str, Any]) -> bytes:
    return json.dumps(message).encode() + b"\n"


def get_socket_directory(*, create: bool = False) -> str:
    """Raise OSError unless the directory exists, and only this user can enter it."""
    if sys.platform == "win32":
        raise OSError("Python has no Unix sockets on Windows.")
    directory = f"{_SOCKET_ROOT}/wellkept-{os.geteuid()}"
    if create:
        with suppress(FileExistsError):
            os.mkdir(directory, 0o700)
    status = os.lstat(directory)
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid() or status.st_mode & 0o077:
        raise PermissionError(f"{directory} must be a directory of this user with mode 0700.")
    return directory


def compute_socket_prefix(environment: Mapping[str, str]) -> str:
    """Return the start of a socket's name, which its server's pid completes.

    It covers this installation, and the variables that select a store without being part of the settings.
    """
    home = environment.get(HOME_VARIABLE)
    location = os.path.realpath(os.path.expanduser(home)) if home else [environment.get("XDG_DATA_HOME") or None]
    postgres_variables = sorted(item for item in environment.items() if item[0].startswith("PG"))
    parts = [__file__, os.stat(__file__).st_mtime_ns, os.path.expanduser("~"), location, postgres_variables]
    return f"{zlib.crc32(json.dumps(parts).encode()):08x}-"


def _list_socket_paths(environment: Mapping[str, str]) -> Iterator[str]:
    with suppress(OSError):
        directory, prefix = get_socket_directory(), compute_socket_prefix(environment)
        yield from (f"{directory}/{name}" for name in os.listdir(directory) if name.startswith(prefix))
