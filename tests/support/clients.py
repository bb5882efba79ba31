"""Drives wellkept as its users do: as a command, and through a real MCP client."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager

import mcp
from anyio.from_thread import start_blocking_portal

from tests.support.fork_server import can_fork, run_forked

COMMAND = [sys.executable, "-m", "wellkept"]


def run_cli(*args, stdin=b"", env=None, check=True, cwd=None):
    """Run the command, and decode its output as UTF-8."""
    data = stdin.encode() if isinstance(stdin, str) else stdin
    arguments, environment = list(map(str, args)), os.environ | (env or {})
    if can_fork(environment):
        completed = run_forked(arguments, data, environment, cwd)
    else:
        completed = subprocess.run([*COMMAND, *arguments], input=data, capture_output=True, env=environment, cwd=cwd)
    completed.stdout, completed.stderr = completed.stdout.decode(), completed.stderr.decode()
    assert not check or completed.returncode == 0, completed.stderr
    return completed


def run_cli_json(*args, **options):
    return json.loads(run_cli(*args, "--json", **options).stdout)


class McpClient:
    def __init__(self, portal, client):
        self._portal, self._client = portal, client

    def list_tools(self):
        return self._portal.call(self._client.list_tools).tools

    def call_raw(self, tool, /, **arguments):
        return self._portal.call(self._client.call_tool, tool, arguments)

    def call(self, tool, /, **arguments):
        result = self.call_raw(tool, **arguments)
        assert not result.is_error, result.content[0].text
        return result.structured_content

    def call_expecting_error(self, tool, /, **arguments):
        result = self.call_raw(tool, **arguments)
        assert result.is_error, result.structured_content
        return result.content[0].text


@contextmanager
def connect_mcp_client(server, **options):
    """Connect to any server that `mcp.Client` accepts."""
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(mcp.Client(server, **options)) as client,
    ):
        yield McpClient(portal, client)


def connect_mcp_stdio(*args, env=None, command=COMMAND, **options):
    """Start `wellkept mcp` as a subprocess and connect to it."""
    server = mcp.StdioServerParameters(
        command=command[0], args=[*command[1:], "mcp", *map(str, args)], env=os.environ | (env or {})
    )
    return connect_mcp_client(server, **options)


def get_ids(recalled):
    return [hit.id for hit in recalled.memories]


def get_contents(recalled):
    return [hit.content for hit in recalled.memories]


def write_jsonl(path, lines):
    path.write_text("".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines), encoding="utf-8")
    return path


def create_repository(path, origin=None):
    """Create a git repository with one commit."""
    path.mkdir(parents=True)
    run_git(path, "init", "-q")
    run_git(path, "commit", "-q", "--allow-empty", "-m", "Start")
    if origin:
        run_git(path, "remote", "add", "origin", origin)
    return path


def run_git(directory, *args):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    return subprocess.run(
        ["git", *identity, *map(str, args)], cwd=directory, check=True, capture_output=True, text=True
    ).stdout


def get_answers(recalled):
    """Return the contents of the hits that are direct answers."""
    return [hit.content for hit in recalled.memories if hit.relevance_score >= 0.5]
