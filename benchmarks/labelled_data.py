"""Read the project's model-written text formats. `training/README.md` describes each of them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from benchmarks.datasets import Corpus, Question

HELD_OUT_DIRECTORY = Path(__file__).parent / "data"

_MESSAGE_INTERVAL = timedelta(seconds=40)
_STATEMENT = re.compile(r"\{\{(feedback|preference|identity|decision|fact|procedure|goal): (.*?)\}\}(?!\})", re.DOTALL)


@dataclass(frozen=True)
class Statement:
    start: int
    end: int
    memory_type: str


@dataclass(frozen=True)
class LabelledPrompt:
    agent_message: str
    text: str
    statements: list[Statement]


def read_fields(path: Path) -> Iterator[list[str]]:
    for line in path.read_text(encoding="utf-8").splitlines():
        if line.strip():
            yield [field.strip().replace("\\n", "\n") for field in line.split(" | ")]


def read_store(path: Path) -> Corpus:
    """Read saved memories, the replacements among them, and questions."""
    records, questions, replacements = [], [], {}
    for fields in read_fields(path):
        if len(fields) == 5:
            ref, date, memory_type, replaced_refs, content = fields
            timestamp = datetime.fromisoformat(f"{date}T08:00Z") + timedelta(minutes=3 * len(records))
            records.append({"ref": ref, "type": memory_type, "timestamp": timestamp.isoformat(), "content": content})
            replacements |= dict.fromkeys(_parse_refs(replaced_refs), ref)
        else:
            category, query, evidence, related = fields
            questions.append(Question(query, category, _parse_refs(evidence), _parse_refs(related)))
    return Corpus(path.stem, records, questions, replacements)


def read_chat(path: Path) -> Corpus:
    """Read a conversation. Each session with an assistant is a separate channel."""
    records, questions = [], []
    for first, *rest in read_fields(path):
        if first.startswith("#"):
            session = first.removeprefix("#").strip()
            timestamp = datetime.fromisoformat(f"{session}Z")
        elif first.startswith("?"):
            questions.append(Question(rest[0], first.removeprefix("?").strip(), _parse_refs(rest[1])))
        else:
            sender, content = rest
            timestamp += _MESSAGE_INTERVAL
            records.append(
                {
                    "ref": first,
                    "channel": session if sender in ("user", "assistant") else "chat",
                    "sender": sender,
                    "role": "assistant" if sender == "assistant" else "user",
                    "timestamp": timestamp.isoformat(),
                    "content": content,
                }
            )
    return Corpus(path.stem, records, questions)


def read_prompts(path: Path) -> list[LabelledPrompt]:
    prompts = []
    for agent_message, marked_text in read_fields(path):
        text, statements, offset = "", [], 0
        for match in _STATEMENT.finditer(marked_text):
            text += marked_text[offset : match.start()]
            statements.append(Statement(len(text), len(text) + len(match[2]), match[1]))
            text, offset = text + match[2], match.end()
        prompts.append(
            LabelledPrompt("" if agent_message == "-" else agent_message, text + marked_text[offset:], statements)
        )
    return prompts


def _parse_refs(field: str) -> tuple[str, ...]:
    return () if field == "-" else tuple(ref.strip() for ref in field.split(","))
