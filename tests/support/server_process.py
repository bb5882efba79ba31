"""Starts `wellkept serve` in a process of its own, on the test's data directory."""

import os
import re
import subprocess
import tempfile
from contextlib import ExitStack, asynccontextmanager, contextmanager
from pathlib import Path

import httpx2
import pytest
from mcp.client.streamable_http import streamable_http_client

import wellkept
from tests.support.clients import COMMAND, connect_mcp_client
from tests.support.fork_server import ForkedProcess, can_fork
from wellkept.api.local_backend import open_engine
from wellkept.operations import authentication
from wellkept.settings import load_settings


class Server:
    """`key` opens the namespace `default`, and `link` signs in to it. Both are None after the first start."""

    def __init__(self, process, environment, log, stack):
        self.process, self._log, self._stack = process, log, stack
        self.home = Path(environment["WELLKEPT_HOME"])
        self._database_url = environment.get("WELLKEPT_DATABASE_URL", "")
        self.banner = ""
        while "Serving on" not in self.banner:
            line = process.stdout.readline()
            assert line, f"The server exited: {self.read_log()}"
            self.banner += line
        self.url = re.search(r"Serving on (http://\S+:\d+)", self.banner)[1]
        self.key, self.link = (
            match and match[1]
            for match in (re.search(pattern, self.banner) for pattern in (r" (wk_\S+)", r"(\S+/signin/\S+)"))
        )

    def read_log(self):
        return self._log.read_text(encoding="utf-8")

    def stop(self):
        """Send SIGTERM, and return the exit status."""
        self.process.terminate()
        return self.process.wait()

    @contextmanager
    def open_engine(self):
        engine = open_engine(load_settings(home=self.home, database_url=self._database_url))
        try:
            yield engine
        finally:
            engine.close()

    def create_key(self, namespace, name=None, **options):
        with self.open_engine() as engine:
            return authentication.create_key(engine, namespace, name, **options).key

    def revoke_key(self, key):
        with self.open_engine() as engine:
            authentication.revoke_key(engine, key)

    def open_http_client(self, key=None, user=None, **options):
        """An HTTP client, without a key unless one is given."""
        headers = _build_headers(key, user) | options.pop("headers", {})
        return self._stack.enter_context(
            httpx2.Client(base_url=self.url, headers=headers, timeout=60, trust_env=False, **options)
        )

    def open_store(self, key=None, **options):
        """The Python API, through the server. Default: with `self.key`."""
        return self._stack.enter_context(wellkept.open(url=self.url, api_key=key or self.key, **options))

    def get_environment(self, key=None):
        """The variables that point a command at the server. Default: with `self.key`."""
        return {"WELLKEPT_URL": self.url, "WELLKEPT_API_KEY": key or self.key}

    @contextmanager
    def connect_mcp(self, key=None, tools=None, auth=None, user=None, **options):
        """An MCP client. It is anonymous unless `key` or the httpx authenticator `auth` is given."""

        @asynccontextmanager
        async def open_transport():
            async with (
                httpx2.AsyncClient(headers=_build_headers(key, user), auth=auth, timeout=60, trust_env=False) as http,
                streamable_http_client(
                    f"{self.url}/mcp?tools={tools}" if tools else f"{self.url}/mcp", http_client=http
                ) as streams,
            ):
                yield streams

        with connect_mcp_client(open_transport(), **options) as client:
            yield client


@contextmanager
def run_server(*args, env=None):
    environment = os.environ | {name: str(value) for name, value in (env or {}).items()}
    with tempfile.TemporaryDirectory() as directory, Path(directory, "log").open("wb") as log:
        arguments = ["serve", "--port", "0", *map(str, args)]
        if can_fork(environment):
            process = ForkedProcess(arguments, environment, Path(directory, "log"))
        else:
            command = [*COMMAND, *arguments]
            process = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=log, text=True)
        with process:
            try:
                with ExitStack() as stack:
                    yield Server(process, environment, Path(directory, "log"), stack)
            finally:
                process.terminate()


def _build_headers(key, user):
    user_headers = {} if user is None else {"X-Wellkept-User": user}
    return user_headers | ({"Authorization": f"Bearer {key}"} if key else {})


@contextmanager
def run_isolated_server(tmp_path_factory, **options):
    """A server with a data directory of its own, for a fixture that several tests share."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("WELLKEPT_")]:
            patch.delenv(name)
        patch.setenv("WELLKEPT_HOME", str(tmp_path_factory.mktemp("server") / "home"))
        with run_server(**options) as server:
            patch.undo()
            yield server


def run_module_server(request, database, tmp_path_factory, env):
    """Return `run_isolated_server` on a new store of the kind `database`, with the variables `env`."""
    postgres = request.getfixturevalue("postgres") if database == "postgres" else None
    url = postgres.get_url(postgres.create_database()) if postgres else ""
    return run_isolated_server(tmp_path_factory, env={"WELLKEPT_DATABASE_URL": url} | env)
