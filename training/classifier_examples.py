"""Build labelled pairs of texts. Hard negatives are each text's nearest neighbours under the trained encoder."""

import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from benchmarks.datasets import Corpus, Sets
from training.sources import UNLABELLED_REPLACEMENT_SETS, Change, find_equivalent_refs, get_record_text
from wellkept.embedding.encoder import Encoder
from wellkept.embedding.labels import Relation
from wellkept.embedding.vectors import Encoding

_STORE_NEIGHBOURS = 4
_MAX_RECORDS_PER_STORE = 200
_MAX_TEXT_LENGTH = 500
_REPLACEMENT_REPEATS = 3  # A store has few replacements among its pairs.
# Two lines whose questions are this close may describe the same attribute, so their texts are no safe negatives.
_SAME_QUESTION_COSINE = 0.8


class TextPair(NamedTuple):
    first: str
    second: str
    label: int


def build_relation_pairs(changes: dict[str, list[Change]], sets: Sets, encoder: Encoder) -> list[TextPair]:
    pairs = [pair for lines in changes.values() for pair in build_change_pairs(lines, encoder)]
    for name, corpora in sets.items():
        if name not in UNLABELLED_REPLACEMENT_SETS:
            pairs += [pair for corpus in corpora for pair in build_store_pairs(corpus, encoder)]
    return pairs


def build_change_pairs(changes: Sequence[Change], encoder: Encoder) -> Iterator[TextPair]:
    rng = random.Random(0)
    for change in changes:
        older, replacing, look_alike, companion = change[:4]
        yield TextPair(older, replacing, Relation.REPLACES)
        yield TextPair(older, look_alike, Relation.COMPATIBLE)
        if rng.random() < 0.3:
            yield TextPair(*rng.sample((replacing, look_alike), 2), Relation.COMPATIBLE)
        if rng.random() < 0.2:  # The older fact, stated again.
            yield TextPair(replacing, older, Relation.REPLACES)
        if change.is_restatement:
            yield TextPair(*rng.sample((older, companion), 2), Relation.RESTATES)
            yield TextPair(companion, replacing, Relation.REPLACES)
        elif companion:
            yield TextPair(older, companion, Relation.COMPATIBLE)
    questions = to_unit_vectors([encoder.encode_query(change.question or change.older) for change in changes])
    olders, newers = (to_unit_vectors(encoder.encode_all([change[field] for change in changes])) for field in (0, 1))
    neighbour_lists = _find_neighbours(newers, olders, questions @ questions.T > _SAME_QUESTION_COSINE, 4)
    for change, neighbours in list(zip(changes, neighbour_lists, strict=True))[::3]:
        yield TextPair(changes[rng.choice(neighbours)].older, change.replacing, Relation.COMPATIBLE)


def build_store_pairs(corpus: Corpus, encoder: Encoder) -> list[TextPair]:
    """Pair each record with its nearest older ones. In a conversation or a diary, nothing replaces anything."""
    records = corpus.records[:_MAX_RECORDS_PER_STORE]
    texts = [get_record_text(record)[:_MAX_TEXT_LENGTH] for record in records]
    refs = [record["ref"] for record in records]
    vectors = to_unit_vectors(encoder.encode_all(texts))
    is_not_older = np.triu(np.ones((len(texts), len(texts)), bool))
    pairs = []
    for newer, neighbours in enumerate(_find_neighbours(vectors, vectors, is_not_older, _STORE_NEIGHBOURS)):
        chain = find_equivalent_refs(corpus, (refs[newer],))
        pairs += [
            TextPair(texts[older], texts[newer], Relation.COMPATIBLE)
            for older in neighbours
            if older < newer and refs[older] not in chain
        ]
    if not corpus.replacements:
        return random.Random(corpus.name).sample(pairs, len(pairs) // 8)
    replaced = [(texts[refs.index(older)], texts[refs.index(newer)]) for older, newer in corpus.replacements.items()]
    return pairs + _REPLACEMENT_REPEATS * [TextPair(older, newer, Relation.REPLACES) for older, newer in replaced]


def build_answer_pairs(changes: dict[str, list[Change]], sets: Sets, encoder: Encoder) -> list[TextPair]:
    """Return pairs of a memory and a query, labelled 1 if the memory answers it."""
    rng = random.Random(0)
    pairs = []
    for change in (change for lines in changes.values() for change in lines if change.question):
        text = rng.choice((change.older, change.replacing))
        negative = rng.choice(
            [TextPair(text, change.unanswerable_question, 0)] * 2 + [TextPair(change.look_alike, change.question, 0)]
        )
        pairs += [TextPair(text, change.question, 1), negative]
    stores = (corpus for corpora in sets.values() for corpus in corpora if corpus.replacements)
    return pairs + 2 * [pair for corpus in stores for pair in _build_store_answer_pairs(corpus, encoder)]


def _build_store_answer_pairs(corpus: Corpus, encoder: Encoder) -> Iterator[TextPair]:
    """Pair each question with an answer, and with the nearest memory unless that is one."""
    texts = {record["ref"]: record["content"][:_MAX_TEXT_LENGTH] for record in corpus.records}
    vectors = to_unit_vectors(encoder.encode_all(list(texts.values())))
    for question in corpus.questions:
        if question.category not in ("task", "idle", "earlier", "english"):
            yield from (TextPair(texts[ref], question.query, 1) for ref in question.evidence[:1])
            nearest_ref = list(texts)[np.argmax(vectors @ to_unit_vectors([encoder.encode_query(question.query)])[0])]
            if nearest_ref not in find_equivalent_refs(corpus, question.evidence):
                yield TextPair(texts[nearest_ref], question.query, 0)


def to_unit_vectors(encodings: Sequence[Encoding | None]) -> np.ndarray:
    vectors = np.array([encoding.vector if encoding else np.ones(384) for encoding in encodings], np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _find_neighbours(sources: np.ndarray, targets: np.ndarray, is_excluded: np.ndarray, count: int) -> list[list[int]]:
    return np.argsort(-np.where(is_excluded, -1, sources @ targets.T))[:, :count].tolist()
