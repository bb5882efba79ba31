"""Serve the mem0 library on stdio. Runs in mem0's environment, not in wellkept's.

mem0 has no local server. This script implements the subset of MCP that the benchmark's client uses, without
an SDK, so that mem0's timings include no SDK overhead.
"""

import importlib
import json
import sys
from pathlib import Path
from typing import Any

USER = "benchmark"


def open_memory() -> Any:
    model = "sentence-transformers/all-MiniLM-L6-v2"
    qdrant_config = {"path": str(Path.home() / "qdrant"), "on_disk": True, "embedding_model_dims": 384}
    # mem0 requires a language model, which `infer=False` never calls.
    llm_config = {"api_key": "unused", "openai_base_url": "http://127.0.0.1:9/v1"}
    return importlib.import_module("mem0").Memory.from_config(
        {
            "embedder": {"provider": "fastembed", "config": {"model": model}},
            "vector_store": {"provider": "qdrant", "config": qdrant_config},
            "llm": {"provider": "openai", "config": llm_config},
        }
    )


def handle_request(memory: Any, method: str, params: dict[str, Any]) -> dict[str, Any]:
    if method == "initialize":
        return {
            "protocolVersion": params["protocolVersion"],
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "mem0", "version": "0"},
        }
    if params["name"] == "add":
        result = memory.add(**params["arguments"], user_id=USER, infer=False)
    else:
        result = memory.search(**params["arguments"], filters={"user_id": USER})
    return {"content": [{"type": "text", "text": json.dumps(result)}]}


def main() -> None:
    protocol_output, sys.stdout = sys.stdout, sys.stderr
    memory = open_memory()
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            result = handle_request(memory, request["method"], request["params"])
            reply = {"jsonrpc": "2.0", "id": request["id"], "result": result}
            print(json.dumps(reply), file=protocol_output, flush=True)


if __name__ == "__main__":
    main()
