"""The benchmark's interface to a memory server, and its implementation for wellkept."""

import os
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any, ClassVar

from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.types import CallToolResult, TextContent

from benchmarks.datasets import Record, write_records
from benchmarks.metrics import ANSWER_SCORE
from benchmarks.workspace import BenchmarkError
from wellkept.domain.constraints import MAX_CONTENT_BYTES

Options = Mapping[str, Any]

NO_NETWORK = ("unshare", "--map-root-user", "--net")


class ToolError(BenchmarkError):
    """A tool call returned an error."""


class System(ABC):
    """A memory server. Each of its stores is in one directory, called its home."""

    name: ClassVar[str]
    # The search modes that are measured, each with its arguments. The first is the default.
    modes: ClassVar[dict[str, Options]] = {"default": {}}

    @property
    @abstractmethod
    def version(self) -> str: ...

    @abstractmethod
    def get_server_command(self) -> list[str]:
        """Return the command that serves MCP on stdio."""

    @abstractmethod
    def get_environment(self, home: Path) -> dict[str, str]: ...

    @abstractmethod
    async def load_records(self, home: Path, records: Sequence[Record]) -> dict[str, str]:
        """Add records to a store, and return the ref for each id that `search_records` returns."""

    @abstractmethod
    async def save_record(self, client: Client, record: Record) -> list[str]:
        """Save one plain memory and return its ids."""

    @abstractmethod
    async def search_records(self, client: Client, query: str, limit: int, options: Options) -> list[str]:
        """Return the ids of the hits, best first."""

    async def rank_records(self, client: Client, query: str, limit: int, options: Options) -> list[str]:
        """Return the ranking that recall@k is computed from."""
        return await self.search_records(client, query, limit, options)

    async def search_answers(self, client: Client, query: str, limit: int, options: Options) -> list[str]:
        """Return the ids of the hits that the system presents as answers. An empty list is an abstention."""
        return await self.search_records(client, query, limit, options)

    @asynccontextmanager
    async def connect(self, home: Path) -> AsyncIterator[Client]:
        """Start the server, without network access, with its log in its home."""
        command, *arguments = *NO_NETWORK, *self.get_server_command()
        parameters = StdioServerParameters(command=command, args=arguments, env=self.get_environment(home), cwd=home)
        with (home / "server.log").open("w", encoding="utf-8") as log:
            # Every server supports the legacy handshake, and the client's checks are not under test.
            transport = stdio_client(parameters, errlog=log)
            async with Client(transport, mode="legacy", validate_tool_results=False) as client:
                yield client

    def run_command(self, home: Path, *command: str | Path) -> None:
        process = subprocess.run(command, env=self.get_environment(home), cwd=home, capture_output=True, text=True)
        if process.returncode:
            raise BenchmarkError(f"{self.name} failed:\n{process.stdout}{process.stderr}")


class Wellkept(System):
    """The wellkept that is installed in this Python environment."""

    name = "wellkept"
    command = str(Path(sys.executable).with_name("wellkept"))

    @property
    def version(self) -> str:
        return version("wellkept")

    def get_server_command(self) -> list[str]:
        return [self.command, "mcp"]

    def get_environment(self, home: Path) -> dict[str, str]:
        # Default settings and no current project, wherever the work directory is.
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("WELLKEPT_", "CLAUDE_"))}
        return inherited | {"WELLKEPT_HOME": str(home / "data")}

    async def load_records(self, home: Path, records: Sequence[Record]) -> dict[str, str]:
        path = home / "records.jsonl"
        # A turn can exceed MAX_CONTENT_BYTES. With an `origin` it is imported as a note, which that limit exempts.
        oversized_refs = {record["ref"] for record in records if len(record["content"].encode()) > MAX_CONTENT_BYTES}
        notes = (
            record | {"origin": record["ref"]}
            if record["ref"] in oversized_refs and "channel" not in record
            else record
            for record in records
        )
        write_records(path, notes)
        self.run_command(home, self.command, "import", path)
        path.unlink()
        return {record["ref"]: record["ref"] for record in records}

    async def save_record(self, client: Client, record: Record) -> list[str]:
        result = await call_tool(client, "memory_save", content=record["content"])
        return [result.structured_content["memory_id"]]

    async def search_records(self, client: Client, query: str, limit: int, options: Options) -> list[str]:
        return await self._recall_ids(client, query, limit, options, 0)

    async def rank_records(self, client: Client, query: str, limit: int, options: Options) -> list[str]:
        return await self.search_records(client, query, limit, {**options, "min_score": 0})

    async def search_answers(self, client: Client, query: str, limit: int, options: Options) -> list[str]:
        return await self._recall_ids(client, query, limit, options, ANSWER_SCORE)

    async def _recall_ids(
        self, client: Client, query: str, limit: int, options: Options, threshold: float
    ) -> list[str]:
        """`threshold` is applied to the result, and is not sent as `min_score`."""
        result = await call_tool(client, "memory_recall", query=query, max_results=limit, **options)
        hits = result.structured_content["memories"]
        return [hit.get("ref") or hit["id"] for hit in hits if hit["relevance_score"] >= threshold]


async def call_tool(client: Client, tool: str, **arguments: object) -> CallToolResult:
    result = await client.call_tool(tool, arguments)
    if result.is_error:
        raise ToolError(f"{tool} failed: {get_result_text(result)}")
    return result


def get_result_text(result: CallToolResult) -> str:
    return "".join(part.text for part in result.content if isinstance(part, TextContent))
