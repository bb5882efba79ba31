"""Turn every kind of training data into queries with their answers and their hard negatives."""

import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from benchmarks.datasets import Corpus, Sets
from benchmarks.labelled_data import read_fields
from training.sources import SENDERS, Change, find_equivalent_refs, get_record_text, list_files, read_changes

MAX_TEXT_LENGTH = 520  # Characters; about one passage.

_MAX_EVIDENCE = 6
_LOOKUPS_PER_STORE = 60


@dataclass(frozen=True)
class Example:
    """Texts are indexes into the group's `texts`."""

    query: str
    answers: Sequence[int]
    negatives: Sequence[int] = ()
    unlabelled: Sequence[int] = ()  # Neither right nor wrong.


@dataclass
class Group:
    """Texts that may share a batch."""

    name: str
    is_store: bool  # Whether the labels are complete: no text answers a query unless it is listed.
    texts: list[str] = field(default_factory=list)
    examples: list[Example] = field(default_factory=list)

    def add_text(self, text: str) -> int:
        self.texts.append(text)
        return len(self.texts) - 1


def build_groups(sets: Sets) -> list[Group]:
    groups = [_build_change_group(name, changes) for name, changes in read_changes().items()]
    groups += [*_build_pair_groups(), *_build_rule_groups()]
    return groups + [_build_store_group(name, corpus) for name, corpora in sets.items() for corpus in corpora]


def _build_change_group(name: str, changes: Sequence[Change]) -> Group:
    group = Group(f"changes/{name}", is_store=False)
    for change in changes:
        if change.question:
            older, replacing, look_alike, companion = indexes = [group.add_text(text) for text in change[:4]]
            restatements, others = ([companion], []) if change.is_restatement else ([], [companion])
            group.examples.append(Example(change.question, [older, replacing], [look_alike, *others], restatements))
            group.examples.append(Example(change.unanswerable_question, [], indexes))
    return group


def _build_pair_groups() -> Iterator[Group]:
    rng = random.Random(0)
    for path in list_files("pairs"):
        group = Group(f"pairs/{path.stem}", is_store=False)
        senders = rng.sample(SENDERS, 2)
        for text, *queries in read_fields(path):
            sender = rng.choice(senders)
            index = group.add_text(f"{sender}: {text}" if path.name.startswith("chat") else text)
            group.examples += [Example(query.replace("@", sender), [index]) for query in queries]
        yield group


def _build_rule_groups() -> Iterator[Group]:
    for path in list_files("rules"):
        group = Group(f"rules/{path.stem}", is_store=False)
        for rule, *tasks, unrelated_task in read_fields(path):
            index = group.add_text(rule)
            group.examples += [*(Example(task, [index]) for task in tasks), Example(unrelated_task, [], [index])]
        yield group


def _build_store_group(set_name: str, corpus: Corpus) -> Group:
    group = Group(f"{set_name}/{corpus.name}", is_store=True, texts=list(map(get_record_text, corpus.records)))
    indexes = {record["ref"]: index for index, record in enumerate(corpus.records)}
    for question in corpus.questions:
        answers = [indexes[ref] for ref in question.evidence]
        if len(answers) > _MAX_EVIDENCE or any(len(group.texts[index]) > MAX_TEXT_LENGTH for index in answers):
            continue
        related = set(question.related)
        unlabelled = find_equivalent_refs(corpus, question.evidence) | (
            related if question.category == "task" else set()
        )
        group.examples.append(
            Example(
                question.query,
                answers,
                negatives=[indexes[ref] for ref in sorted(related - unlabelled)],
                unlabelled=[indexes[ref] for ref in sorted(unlabelled.difference(question.evidence))],
            )
        )
    group.examples += _sample_lookups(group)
    return group


def _sample_lookups(group: Group) -> Iterator[Example]:
    """Query texts by a few of their own words, which preserves exact matching."""
    rng = random.Random(group.name)
    count = min(_LOOKUPS_PER_STORE, len(group.texts) // 12)
    for index in rng.sample(range(len(group.texts)), count):
        words = re.findall(r"\w[\w./-]{3,}", group.texts[index][:MAX_TEXT_LENGTH])
        if len(words) > 4:
            chosen = [words[position] for position in sorted(rng.sample(range(len(words)), rng.randint(2, 4)))]
            if sum(all(word in text for word in chosen) for text in group.texts) == 1:
                yield Example(" ".join(chosen), [index])
