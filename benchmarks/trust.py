"""Score changed facts, unanswerable questions, reminders and capture: `python -m benchmarks.trust`.

The script reads the held-out stores and prompts in `benchmarks/data`, and calls the Python API with default settings.
"""

import argparse
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from statistics import fmean

import wellkept
from benchmarks.datasets import Corpus, Question
from benchmarks.labelled_data import HELD_OUT_DIRECTORY, LabelledPrompt, read_prompts, read_store
from benchmarks.metrics import ANSWER_SCORE

LANGUAGES = ("de", "es", "ru", "zh")

_BIN_EDGES = (0.1, 0.3, 0.5, 0.7, 0.9)

type Outcomes = dict[str, list[float]]  # For each measure, a value for each question, hit or prompt.


def score_store(store: wellkept.Store, corpus: Corpus, outcomes: Outcomes) -> None:
    """Import `corpus` into the empty `store`, run its queries, and add the results to `outcomes`."""
    store.import_lines(corpus.records)
    for question in corpus.questions:
        if question.category in ("task", "idle"):
            refs = {note.ref for note in store.remind(question.query).memories}
            outcomes[question.category].append(bool(refs & set(question.evidence)) if question.evidence else not refs)
        else:
            _score_recall(store, corpus, question, outcomes)


def score_prompts(store: wellkept.Store, prompts: Sequence[LabelledPrompt], outcomes: Outcomes) -> None:
    """Capture each prompt as a conversation in a separate project."""
    timestamp = datetime.now(UTC).isoformat()
    for index, prompt in enumerate(prompts):
        common_fields = {"channel": f"chat-{index}", "project": f"project-{index}", "timestamp": timestamp}
        lines = [common_fields | {"role": "assistant", "content": prompt.agent_message}] if prompt.agent_message else []
        store.import_lines([*lines, common_fields | {"role": "user", "content": prompt.text, "typed": True}])
        memories = store.recall(mode="recent", project=f"project-{index}").memories
        for statement in prompt.statements:
            text = prompt.text[statement.start : statement.end]
            captured = [memory for memory in memories if _is_overlapping(memory.content, text)]
            outcomes["statement kept"].append(bool(captured))
            outcomes["statement type"] += [memory.memory_type == statement.memory_type for memory in captured[:1]]
        if not prompt.statements:
            outcomes["other prompt kept"].append(bool(memories))


def _is_overlapping(first: str, second: str) -> bool:
    shorter, longer = sorted((first.strip(" .,"), second.strip(" .,")), key=len)
    return shorter in longer


def _score_recall(store: wellkept.Store, corpus: Corpus, question: Question, outcomes: Outcomes) -> None:
    evidence = set(question.evidence)
    hits = store.recall(question.query, passive=True).memories
    has_answer = any(hit.relevance_score >= ANSWER_SCORE for hit in hits)
    unfiltered_hits = store.recall(question.query, min_score=0, passive=True).memories
    for hit in unfiltered_hits:
        lower_edge = max((edge for edge in _BIN_EDGES if edge <= hit.relevance_score), default=0)
        outcomes[f"score from {lower_edge}: mean"].append(hit.relevance_score)
        outcomes[f"score from {lower_edge}: answers"].append(hit.ref in evidence)
    if not evidence:
        outcomes["unanswerable: no answer"].append(not has_answer)
        return
    evidence_recall = len(evidence & {hit.ref for hit in unfiltered_hits}) / len(evidence)
    if question.category == "english":
        outcomes["asked in English: recall@10"].append(evidence_recall)
        return
    outcomes[f"{question.category}: first"].append(bool(hits) and hits[0].ref in evidence)
    outcomes["recall@10"].append(evidence_recall)
    outcomes["answerable: has an answer"].append(has_answer)
    outcomes["answer in list"].append(any(hit.ref in evidence for hit in hits))
    outcomes["unrelated hits"] += [hit.ref not in evidence and hit.ref not in question.related for hit in hits]
    if question.category in ("plain", "lookalike"):
        marks = [
            hit.updated_by for hit in unfiltered_hits if hit.ref in evidence and hit.ref not in corpus.replacements
        ]
        outcomes["wrongly marked as replaced"] += map(bool, marks)


def measure_outcomes(store_paths: Iterable[Path], prompt_paths: Iterable[Path]) -> Outcomes:
    outcomes: Outcomes = defaultdict(list)
    for path in store_paths:
        with tempfile.TemporaryDirectory() as home, wellkept.open(home, project="*") as store:
            score_store(store, read_store(path), outcomes)
    for path in prompt_paths:
        with tempfile.TemporaryDirectory() as home, wellkept.open(home, project="*") as store:
            score_prompts(store, read_prompts(path), outcomes)
    return outcomes


def print_table(columns: dict[str, Outcomes]) -> None:
    print(f"{'':32}" + "".join(f"{name:>16}" for name in columns))
    for name in sorted({name for outcomes in columns.values() for name in outcomes}):
        values = (outcomes.get(name) for outcomes in columns.values())
        print(
            f"{name:32}"
            + "".join(f"{f'{fmean(samples):.3f} ({len(samples)})' if samples else '':>16}" for samples in values)
        )


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    stores, prompts = HELD_OUT_DIRECTORY / "stores", HELD_OUT_DIRECTORY / "prompts"
    columns = {"en": measure_outcomes(sorted(stores.glob("*-*.txt")), [prompts / "en.txt"])}
    columns |= {name: measure_outcomes([stores / f"{name}.txt"], [prompts / f"{name}.txt"]) for name in LANGUAGES}
    print_table(columns)


if __name__ == "__main__":
    main()
