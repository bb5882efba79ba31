"""Read retrieval benchmarks: a directory of sets, `locomo10.json` or `longmemeval_s*.json`.

A directory contains `SET/STORE/records.jsonl`, in wellkept's import format, and
`SET/STORE/questions.jsonl`, whose lines have `query`, `category`, `evidence` and optionally `sessions`.
"""

import json
import lzma
import random
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

Record = dict[str, Any]

FILE_NAMES = "locomo10.json or longmemeval_s.json"
LOCOMO = "locomo"
LONGMEMEVAL = "longmemeval"
# Both sets date only their sessions; spacing the turns keeps their order.
LOCOMO_TURN_INTERVAL = timedelta(seconds=30)
LONGMEMEVAL_TURN_INTERVAL = timedelta(seconds=20)
# LoCoMo's questions of this category have a false premise, so their evidence does not answer them.
ADVERSARIAL_CATEGORY = 5


class DatasetError(ValueError):
    """A data file is not in a supported format."""


@dataclass(frozen=True)
class Question:
    """A query and the refs that answer it: none, if the store has no answer."""

    query: str
    category: str
    evidence: tuple[str, ...]
    related: tuple[str, ...] = ()  # Refs about the same subject that do not answer it.
    sessions: tuple[str, ...] = ()  # The gold sessions, if the set labels them separately from `evidence`.


@dataclass(frozen=True)
class Corpus:
    """The records of one fresh store, and the questions to run against it."""

    name: str
    records: list[Record]
    questions: list[Question]
    replacements: dict[str, str] = field(default_factory=dict)  # From a replaced memory's ref to its successor's.

    @property
    def answerable(self) -> list[Question]:
        return [question for question in self.questions if question.evidence]


Sets = dict[str, list[Corpus]]


def load_sets(path: Path, names: Collection[str] | None = None) -> Sets:
    """Return each set's corpora, by the set's name."""
    if path.is_file():
        return _load_published_file(path)
    sets: Sets = {}
    for records_path in sorted(path.glob("*/*/records.jsonl*")):
        if names is None or records_path.parent.parent.name in names:
            sets.setdefault(records_path.parent.parent.name, []).append(load_corpus(records_path.parent))
    if not sets:
        raise FileNotFoundError(f"{path} contains no SET/STORE/records.jsonl. Pass such a directory, {FILE_NAMES}.")
    return sets


def load_corpus(directory: Path) -> Corpus:
    """Read one directory with `records.jsonl` and `questions.jsonl`."""
    questions = [
        Question(
            line["query"], str(line["category"]), tuple(line["evidence"]), sessions=tuple(line.get("sessions", ()))
        )
        for line in _read_lines(directory / "questions.jsonl")
    ]
    return Corpus(directory.name, _read_lines(next(directory.glob("records.jsonl*"))), questions)


def write_records(path: Path, records: Iterable[Record]) -> None:
    """Write a file that `wellkept import` reads."""
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(record) + "\n" for record in records)


def to_plain_record(record: Record) -> Record:
    """Reduce a record to the form that every peer accepts: its text, after the speaker's name."""
    speaker = f"{record['sender']}: " if "sender" in record else ""
    return {"ref": record["ref"], "content": speaker + record["content"]}


def sample_off_topic_queries(sets: Sets, name: str, corpus: Corpus, count: int = 40) -> list[str]:
    """Return the corpus's questions without evidence, and a fixed sample of other sets'."""
    foreign_queries = [
        question.query
        for other_name in sorted(sets.keys() - {name})
        for other_corpus in sets[other_name]
        for question in other_corpus.questions
    ]
    sample = random.Random(f"{name}/{corpus.name}").sample(foreign_queries, min(count, len(foreign_queries)))
    return [question.query for question in corpus.questions if not question.evidence] + sample


def get_session(ref: str) -> str:
    """Return the session of a turn: `D3` for LoCoMo's `D3:14`, and `3` for LongMemEval's `3-14`."""
    return re.split("[:-]", ref)[0]


def _read_lines(path: Path) -> list[Record]:
    content = lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
    return [json.loads(line) for line in content.splitlines() if line.strip()]


def _load_published_file(path: Path) -> Sets:
    """Identify the set by the fields of the first sample, so that the file may have any name."""
    try:
        samples = json.loads(path.read_bytes())
    except ValueError as error:
        raise DatasetError(f"{path} is not valid JSON: {error}. Expected {FILE_NAMES}.") from None
    match samples:
        case [{"conversation": _, "qa": _}, *_]:
            return {LOCOMO: [_load_locomo_corpus(str(index), sample) for index, sample in enumerate(samples)]}
        case [{"haystack_sessions": _}, *_]:
            answerable = (sample for sample in samples if not sample["question_id"].endswith("_abs"))
            return {LONGMEMEVAL: [_load_longmemeval_corpus(sample) for sample in answerable]}
    raise DatasetError(f"{path} is not a list of LoCoMo or LongMemEval samples. Expected {FILE_NAMES}.")


def _load_longmemeval_corpus(sample: dict[str, Any]) -> Corpus:
    """Return one question and its history. A ref is `SESSION-TURN`, both as indexes from 0."""
    records, evidence, gold_sessions = [], [], []
    sessions = zip(sample["haystack_session_ids"], sample["haystack_dates"], sample["haystack_sessions"], strict=True)
    for session_index, (session_id, date, turns) in enumerate(sessions):
        if session_id in sample["answer_session_ids"]:
            gold_sessions.append(str(session_index))
        start = datetime.strptime(date, "%Y/%m/%d (%a) %H:%M").replace(tzinfo=UTC)
        for turn_index, turn in enumerate(turns):
            if not turn["content"].strip():
                continue
            ref = f"{session_index}-{turn_index}"
            records.append(
                {
                    "ref": ref,
                    "channel": f"session-{session_index}",
                    "sender": turn["role"],
                    "role": turn["role"],
                    "timestamp": f"{start + turn_index * LONGMEMEVAL_TURN_INTERVAL:%Y-%m-%dT%H:%M:%SZ}",
                    "content": turn["content"],
                }
            )
            if turn.get("has_answer"):
                evidence.append(ref)
    # A question without a labelled turn is still answerable, by its gold sessions.
    evidence = evidence or [record["ref"] for record in records if get_session(record["ref"]) in gold_sessions]
    question = Question(sample["question"], sample["question_type"], tuple(evidence), sessions=tuple(gold_sessions))
    return Corpus(sample["question_id"], records, [question])


def _load_locomo_corpus(name: str, sample: dict[str, Any]) -> Corpus:
    conversation = sample["conversation"]
    sessions = [key for key in conversation if re.fullmatch(r"session_\d+", key)]
    records = []
    for session in sorted(sessions, key=lambda key: int(key.removeprefix("session_"))):
        start = datetime.strptime(conversation[f"{session}_date_time"] + " Z", "%I:%M %p on %d %B, %Y %z")
        for index, turn in enumerate(conversation[session]):
            caption = f" [image: {turn['blip_caption']}]" if turn.get("blip_caption") else ""
            records.append(
                {
                    "ref": turn["dia_id"],
                    "channel": "chat",
                    "sender": turn["speaker"],
                    "role": "user",
                    "timestamp": f"{start + index * LOCOMO_TURN_INTERVAL:%Y-%m-%dT%H:%M:%SZ}",
                    "content": turn["text"] + caption,
                }
            )
    refs = {record["ref"] for record in records}
    questions = []
    for entry in sample["qa"]:
        # Some labels list several turns in one string, and some name turns that do not exist.
        labelled_refs = re.findall(r"D\d+:\d+", " ".join(entry.get("evidence", [])))
        evidence = tuple(ref for ref in dict.fromkeys(labelled_refs) if ref in refs)
        if evidence and entry["category"] != ADVERSARIAL_CATEGORY:
            questions.append(Question(entry["question"], str(entry["category"]), evidence))
    return Corpus(name, records, questions)
