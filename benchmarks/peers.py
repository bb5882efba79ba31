"""The peers: how each is installed, started and called. None has a language model."""

import hashlib
import json
import logging
import os
import re
from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

from mcp import Client

from benchmarks import environments
from benchmarks.datasets import Record
from benchmarks.systems import NO_NETWORK, Options, System, ToolError, call_tool, get_result_text

logger = logging.getLogger(__name__)

ONNX_DIRECTORY = "onnx_models/all-MiniLM-L6-v2/onnx"
THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MEMPALACE_EMBEDDING_THREADS",
    "BASIC_MEMORY_SEMANTIC_EMBEDDING_THREADS",
)


class Peer(System):
    """A system in its own virtual environment, with a store's directory as its `HOME`."""

    # The first requirement pins the peer's version.
    requirements: ClassVar[tuple[str, ...]]
    settings: ClassVar[dict[str, str]]

    def __init__(self, work_directory: Path) -> None:
        self.directory = work_directory / "peers" / self.name
        self.bin = self.directory / "venv/bin"
        self.cache = self.directory / "cache"

    @property
    def version(self) -> str:
        return self.requirements[0].partition("==")[2]

    @abstractmethod
    def install_models(self) -> None: ...

    def install_peer(self, python: str) -> None:
        marker_path = self.directory / f"installed-{self.version}"
        if not marker_path.exists():
            logger.info("Installing %s", self.name)
            environments.create_environment(self.bin.parent, python, self.requirements)
            self.install_models()
            marker_path.touch()

    def get_environment(self, home: Path) -> dict[str, str]:
        if not (home / ".cache").exists():
            (home / ".cache").symlink_to(self.cache)
        thread_count = os.environ.get("OMP_NUM_THREADS")
        return {
            "HOME": str(home),
            "PATH": os.environ["PATH"],
            "HF_HUB_OFFLINE": "1",
            **environments.NO_TELEMETRY,
            "FASTEMBED_CACHE_PATH": str(self.cache / "fastembed"),
            **(dict.fromkeys(THREAD_LIMITS, thread_count) if thread_count else {}),
            **self.settings,
        }

    async def load_records(self, home: Path, records: Sequence[Record]) -> dict[str, str]:
        refs: dict[str, str] = {}
        async with self.connect(home) as client:
            for record in records:
                try:
                    ids = await self.save_record(client, record)
                except ToolError as error:
                    logger.warning("%s rejected %s: %s", self.name, record["ref"], error)
                else:
                    refs |= {key: record["ref"] for key in ids if key not in refs}
        return refs


class Mem0(Peer):
    name = "mem0"
    requirements = ("mem0ai[nlp]==2.2.1", "fastembed==0.10.1")
    settings: ClassVar = {"MEM0_TELEMETRY": "False"}

    def install_models(self) -> None:
        environments.install_fastembed_model(self.cache)
        environments.install_keyword_models(self.cache, self.bin / "python")

    def get_server_command(self) -> list[str]:
        return [str(self.bin / "python"), "-I", str(Path(__file__).with_name("mem0_server.py"))]

    async def save_record(self, client: Client, record: Record) -> list[str]:
        reply = await _call_json(client, "add", messages=record["content"])
        return [memory["id"] for memory in reply["results"]]

    async def search_records(self, client: Client, query: str, limit: int, options: Options) -> list[str]:
        reply = await _call_json(client, "search", query=query, top_k=limit)
        return [hit["id"] for hit in reply["results"]]


class McpMemoryService(Peer):
    name = "mcp-memory-service"
    requirements = ("mcp-memory-service[sqlite]==12.4.0", "tokenizers<1")
    settings: ClassVar = {
        "MCP_MEMORY_STORAGE_BACKEND": "sqlite_vec",
        "MCP_MEMORY_USE_ONNX": "1",
        "MCP_MEMORY_ONNX_ALLOW_DOWNLOAD": "0",
        "MCP_MDNS_ENABLED": "false",
    }
    modes: ClassVar[dict[str, Options]] = {"vectors only": {}, "hybrid": {"mode": "hybrid"}}

    def install_models(self) -> None:
        environments.install_model(self.cache / "mcp_memory" / ONNX_DIRECTORY)

    def get_server_command(self) -> list[str]:
        return [str(self.bin / "memory"), "server"]

    async def save_record(self, client: Client, record: Record) -> list[str]:
        # Without `conversation_id`, the server rejects content that is similar to an earlier memory.
        result = await call_tool(client, "memory_store", content=record["content"], conversation_id="c")
        return re.findall(r"\b[0-9a-f]{64}\b", get_result_text(result))

    async def search_records(self, client: Client, query: str, limit: int, options: Options) -> list[str]:
        result = await call_tool(client, "memory_search", query=query, limit=limit, **options)
        return re.findall(r"^ +Hash: ([0-9a-f]{64})$", get_result_text(result), re.MULTILINE)


class Mempalace(Peer):
    name = "mempalace"
    requirements = ("mempalace==3.11.0", "tokenizers<1")
    settings: ClassVar = {"ANONYMIZED_TELEMETRY": "False"}
    modes: ClassVar[dict[str, Options]] = {"default": {}, "union": {"candidate_strategy": "union"}}

    def install_models(self) -> None:
        environments.install_model(self.cache / "chroma" / ONNX_DIRECTORY)

    def get_server_command(self) -> list[str]:
        return [str(self.bin / "mempalace-mcp"), "--palace", "palace"]

    async def save_record(self, client: Client, record: Record) -> list[str]:
        # The union mode drops keyword matches that have no `source_file`.
        location = {"wing": "chat", "room": "chat", "source_file": _generate_title(record)}
        reply = await _call_json(client, "mempalace_add_drawer", content=record["content"], **location)
        return [reply["drawer_id"], *reply.get("chunk_ids", [])]

    async def search_records(self, client: Client, query: str, limit: int, options: Options) -> list[str]:
        reply = await _call_json(client, "mempalace_search", query=query, limit=limit, **options)
        return [hit["drawer_id"] for hit in reply["results"]]


class BasicMemory(Peer):
    name = "basic-memory"
    requirements = ("basic-memory==0.24.1",)
    settings: ClassVar = {
        "BASIC_MEMORY_AUTO_UPDATE": "false",
        "BASIC_MEMORY_NO_PROMOS": "1",
        "FASTMCP_CHECK_FOR_UPDATES": "off",
        "BASIC_MEMORY_SEMANTIC_EMBEDDING_MODEL": "sentence-transformers/all-MiniLM-L6-v2",
    }
    # The similarity threshold is tuned for another embedding model, so one mode disables it.
    modes: ClassVar[dict[str, Options]] = {
        "default": {},
        "no floor": {"min_similarity": 0},
        "words only": {"search_type": "text"},
    }

    def install_models(self) -> None:
        environments.install_fastembed_model(self.cache)

    def get_server_command(self) -> list[str]:
        return [str(self.bin / "basic-memory"), "mcp"]

    async def load_records(self, home: Path, records: Sequence[Record]) -> dict[str, str]:
        """Write the files that `write_note` would and index them, which is much faster."""
        notes = home / "basic-memory/notes"
        notes.mkdir(parents=True, exist_ok=True)
        for record in records:
            title = _generate_title(record)
            header = f"---\ntitle: {title}\ntype: note\npermalink: main/notes/{title}\n---\n\n"
            (notes / f"{title}.md").write_text(header + record["content"], encoding="utf-8")
        self.run_command(home, *NO_NETWORK, self.bin / "basic-memory", "reindex")
        return {f"notes/{_generate_title(record)}.md": record["ref"] for record in records}

    async def save_record(self, client: Client, record: Record) -> list[str]:
        title = _generate_title(record)
        await call_tool(client, "write_note", title=title, content=record["content"], directory="notes")
        return [f"notes/{title}.md"]

    async def search_records(self, client: Client, query: str, limit: int, options: Options) -> list[str]:
        reply = await _call_json(client, "search_notes", query=query, page_size=limit, output_format="json", **options)
        return [hit["file_path"] for hit in reply["results"]]


PEERS = (Mem0, McpMemoryService, Mempalace, BasicMemory)


def _generate_title(record: Record) -> str:
    """Return a title that no query matches."""
    return "n" + hashlib.sha256(record["ref"].encode()).hexdigest()[:10]


async def _call_json(client: Client, tool: str, **arguments: object) -> Any:
    """Call a tool that returns JSON. Raise `ToolError` also for an error reported in a successful result."""
    text = get_result_text(await call_tool(client, tool, **arguments))
    reply = json.loads(text) if text.startswith("{") else {"error": text}
    if reply.get("error"):
        raise ToolError(f"{tool} failed: {reply['error']}")
    return reply
