"""Connections that send nothing, or send slowly, are closed."""

import select
import socket
import threading
from contextlib import closing, suppress
from http.client import HTTPConnection

import pytest
import uvicorn
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from wellkept.errors import WellkeptError
from wellkept.http import limits, protocol
from wellkept.http.error_responses import build_error_response
from wellkept.http.server import build_server_config

pytestmark = pytest.mark.sqlite

HEAD = b"POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100000\r\n\r\n"


@pytest.fixture
def address(monkeypatch):
    """A server with the real configuration and short timeouts. `/` echoes the body, and other paths do not read it."""
    monkeypatch.setattr(protocol, "HEADER_TIMEOUT_SECONDS", 0.5)
    monkeypatch.setattr(limits, "BODY_TIMEOUT_SECONDS", 2)

    async def echo_body(request):
        return Response(await limits.read_body(request, 100_000))

    handlers = {WellkeptError: lambda _, error: build_error_response(error)}
    server = uvicorn.Server(
        build_server_config(Starlette(routes=[Route("/", echo_body, methods=["POST"])], exception_handlers=handlers))
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        listener_address = listener.getsockname()
        thread.start()
        yield listener_address
        server.should_exit = True
        thread.join()


def read_until_closed(client, repeated_byte):
    """Send `repeated_byte` whenever the server is silent for a moment, and return what the server sent."""
    received = b""
    with suppress(ConnectionError):
        for _ in range(1000):
            if not select.select([client], [], [], 0.05)[0]:
                client.sendall(repeated_byte)
            elif chunk := client.recv(1000):
                received += chunk
            else:
                return received
        pytest.fail("The server did not close the connection.")
    return received


@pytest.mark.parametrize(
    ("start", "repeated_byte", "expected_status"),
    [
        pytest.param(b"", b"", b"", id="silent"),
        pytest.param(b"GET / HTTP/1.1\r\nX-Slow: ", b"a", b"", id="slow headers"),
        pytest.param(b"GET /other HTTP/1.1\r\nHost: localhost\r\n\r\n", b"G", b"404", id="slow second request"),
        pytest.param(HEAD % b"/", b"", b"408", id="missing body"),
        pytest.param(HEAD % b"/", b"a", b"408", id="slow body"),
        pytest.param(HEAD % b"/other", b"a", b"404", id="slow body after the response"),
    ],
)
def test_a_slow_connection_is_closed(address, start, repeated_byte, expected_status):
    with socket.create_connection(address) as client:
        client.sendall(start)
        assert read_until_closed(client, repeated_byte)[9:12] == expected_status


def test_the_header_timeout_spares_active_requests_and_idle_keep_alive_connections(address):
    def wait_for_header_timeout():
        with socket.create_connection(address) as silent_client:
            read_until_closed(silent_client, b"")

    def generate_body():
        yield b"first, "
        wait_for_header_timeout()
        yield b"second"

    with closing(HTTPConnection(*address)) as connection:
        for _ in range(2):
            connection.request("POST", "/", generate_body())
            assert connection.getresponse().read() == b"first, second"
            wait_for_header_timeout()
