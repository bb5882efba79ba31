"""Times each hook as a whole process, against a data directory that already contains records.

Prompts come from the store's records. The captured messages go to a new channel, which is deleted at the end.
The prompt hook is also timed with a running `wellkept mcp`, relative to a Python process that only imports
`json` and `socket`.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import uuid
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import wellkept
from tests.support.clients import connect_mcp_stdio
from wellkept.transcripts.session import format_channel_id

TARGET_SECONDS = 0.8
BACKLOG_MESSAGES = 5_000
PROMPT_WORDS = 20
TOOL_OUTPUT = "src/app/main.py:12: note: a line of a tool's output\n" * 400


class Conversation:
    """Writes a log as Claude Code does, and runs the hook as it would."""

    def __init__(self, home: Path, directory: Path, project: str | None) -> None:
        self.id, self._home, self._directory = str(uuid.uuid4()), home, directory
        self._log = directory / f"{self.id}.jsonl"
        self._environment = os.environ | ({"WELLKEPT_PROJECT": project} if project else {})

    def write_message(self, role: str, content: Any) -> None:
        entry = {"type": role, "sessionId": self.id, "uuid": str(uuid.uuid4()), "cwd": str(self._directory)}
        message = {"timestamp": datetime.now(UTC).isoformat(), "message": {"role": role, "content": content}}
        with self._log.open("a", encoding="utf-8") as file:
            file.write(json.dumps(entry | message) + "\n")

    def send_event(self, name: str, **fields: str) -> tuple[float, bool]:
        """Return the seconds taken, and whether anything was injected."""
        common_fields = {"session_id": self.id, "transcript_path": str(self._log), "cwd": str(self._directory)}
        event = json.dumps(common_fields | {"hook_event_name": name} | fields).encode()
        command = [sys.executable, "-m", "wellkept", "hook", "--home", str(self._home)]
        start_time = perf_counter()
        process = subprocess.run(command, input=event, capture_output=True, env=self._environment, check=True)
        seconds = perf_counter() - start_time
        if process.stderr:  # The hook exits 0 even on failure, which must not count as a fast run.
            sys.exit(process.stderr.decode())
        return seconds, bool(process.stdout)


def run_measurements(home: Path, project: str | None, runs: int) -> dict[str, Any]:
    with wellkept.open(home) as store:
        texts = [line["content"] for line in islice(store.export(), 1_000) if "content" in line]
    if len(texts) <= runs:
        sys.exit(f"{home} has {len(texts)} records, but --runs {runs} needs more. Import records first.")
    sampled_texts = texts[:: len(texts) // (runs + 1)][: runs + 1]
    prompts = [" ".join(text.split()[:PROMPT_WORDS]) for text in sampled_texts]
    samples: dict[str, list[tuple[float, bool]]] = {}
    with tempfile.TemporaryDirectory() as directory:
        active, resumed = (Conversation(home, Path(directory), project) for _ in range(2))
        for text, prompt in zip(sampled_texts, prompts, strict=True):
            samples.setdefault("start", []).append(active.send_event("SessionStart"))
            new_conversation = Conversation(home, Path(directory), project)
            samples.setdefault("prompt", []).append(new_conversation.send_event("UserPromptSubmit", prompt=prompt))
            samples.setdefault("small talk", []).append(active.send_event("UserPromptSubmit", prompt="thanks"))
            active.write_message("user", prompt)
            active.write_message("user", [{"type": "tool_result", "content": TOOL_OUTPUT}])
            active.write_message("assistant", text)
            samples.setdefault("turn end", []).append(active.send_event("Stop"))
        for number in range(BACKLOG_MESSAGES):
            resumed.write_message("user", texts[number % len(texts)])
        # The first round warms the disk cache.
        samples = {name: hook_samples[1:] for name, hook_samples in samples.items()}
        samples["turn end with a backlog"] = [resumed.send_event("Stop")]
        server_summary = _time_prompts_with_server(home, Path(directory), project, prompts)
    with wellkept.open(home) as store:
        for conversation in (active, resumed):
            store.delete_channel(format_channel_id("claude-code", conversation.id))
    summaries = {name: _summarize_samples(hook_samples) for name, hook_samples in samples.items()}
    return summaries | {"prompt with a running server": server_summary}


def _time_prompts_with_server(home: Path, directory: Path, project: str | None, prompts: list[str]) -> dict[str, Any]:
    """Alternate the hook and the baseline, so that both run under the same load. The first round is a warm-up."""
    samples, baseline_seconds = [], []
    with connect_mcp_stdio(env={"WELLKEPT_HOME": str(home)}) as client:
        client.call("memory_recall", query=prompts[0], passive=True)
        for prompt in prompts:
            samples.append(Conversation(home, directory, project).send_event("UserPromptSubmit", prompt=prompt))
            start_time = perf_counter()
            subprocess.run([sys.executable, "-c", "import json, socket"], capture_output=True, check=True)
            baseline_seconds.append(perf_counter() - start_time)
    ratio = median(duration for duration, _ in samples[1:]) / median(baseline_seconds[1:])
    return _summarize_samples(samples[1:]) | {"ratio to baseline": round(ratio, 2)}


def _summarize_samples(samples: list[tuple[float, bool]]) -> dict[str, Any]:
    seconds = [duration for duration, _ in samples]
    return {
        "median s": round(median(seconds), 3),
        "worst s": round(max(seconds), 3),
        "within target": max(seconds) <= TARGET_SECONDS,
        "runs": len(samples),
        "injected": sum(injected for _, injected in samples),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("home", type=Path, help="the data directory")
    parser.add_argument("--project", help="the project to run in; by default, the global tier")
    parser.add_argument("--runs", type=int, default=10)
    arguments = parser.parse_args()
    print(json.dumps(run_measurements(arguments.home.absolute(), arguments.project, arguments.runs), indent=2))


if __name__ == "__main__":
    main()
