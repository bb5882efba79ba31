"""Locate the training data, and split the stores between the neural models and the ranker."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks import datasets
from benchmarks.datasets import Corpus, Sets
from benchmarks.labelled_data import read_chat, read_fields, read_store

DATA_DIRECTORY = Path(__file__).parent / "data"
# The public sets that the ranker learns from. Any other set in the directory is ignored.
PUBLIC_SETS = ("beam",)
# The ranker for any `model` that a user names is fitted on this one, with these sets.
CUSTOM_MODEL = "Xenova/all-MiniLM-L6-v2"
CUSTOM_MODEL_SETS = ("assistant", "chat", "coding", "notes", "stores-personal")
# `@` in a query stands for the sender of its text. One group has few senders, so a name rarely identifies a text.
SENDERS = ("Anna", "Marcus", "Priya", "Tom", "Elena", "Kofi", "Sarah", "Diego", "Mei", "Oliver", "Nadia", "Ben")
# These sets have memories that replace others, but no labels for that.
UNLABELLED_REPLACEMENT_SETS = ("assistant", "beam", "coding", "notes")

_RESTATEMENT_PREFIX = "= "


class Change(NamedTuple):
    older: str
    replacing: str
    look_alike: str
    companion: str
    question: str
    unanswerable_question: str
    is_restatement: bool  # Whether `companion` says the same as `older`.


def read_changes() -> dict[str, list[Change]]:
    def parse_change(older: str, replacing: str, look_alike: str, companion: str = "", *questions: str) -> Change:
        text = companion.removeprefix(_RESTATEMENT_PREFIX)
        return Change(older, replacing, look_alike, text, *(questions or ("", "")), text != companion)

    return {path.stem: [parse_change(*fields) for fields in read_fields(path)] for path in list_files("changes")}


def list_files(kind: str) -> Iterator[Path]:
    yield from sorted((DATA_DIRECTORY / kind).glob("*.txt"))


def load_sets(public_directory: Path) -> Sets:
    sets = datasets.load_sets(public_directory, PUBLIC_SETS) | datasets.load_sets(DATA_DIRECTORY / "sets")
    for kind, read_corpus in (("stores", read_store), ("chats", read_chat)):
        for path in list_files(kind):
            sets.setdefault(f"{kind}-{path.stem.partition('-')[0]}", []).append(read_corpus(path))
    return sets


def split_sets(sets: Sets) -> tuple[Sets, Sets]:
    """Return the stores that train the neural models, and those that train the ranker and calibrate.

    The ranker must see the models' scores on unfamiliar text, or it would trust them too much.
    """
    own_sets = {name: corpora for name, corpora in sets.items() if name not in PUBLIC_SETS}
    return {name: corpora[1::2] for name, corpora in own_sets.items()}, sets | {
        name: corpora[::2] for name, corpora in own_sets.items()
    }


def get_record_text(record: dict[str, str]) -> str:
    return datasets.to_plain_record(record)["content"]


def find_equivalent_refs(corpus: Corpus, refs: tuple[str, ...]) -> set[str]:
    """Return `refs` with the memories that replace them or that they replace, along whole chains."""
    equivalents = set(refs)
    for _ in range(3):
        equivalents |= {ref for pair in corpus.replacements.items() if equivalents.intersection(pair) for ref in pair}
    return equivalents
