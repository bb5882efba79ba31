"""Fit the probabilities of a replacement and of an answer, from a model's log odds and the encoder's evidence."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from benchmarks.datasets import Corpus
from training.optimization import FitOptions, fit_classifier
from training.ranking_cases import Case
from training.sources import find_equivalent_refs
from wellkept.core import verification
from wellkept.core.context import Engine
from wellkept.core.pair_scoring import TextPair, build_calibration_inputs, get_calibration_name, select_loader
from wellkept.core.verification import MAX_DOUBTFUL_RELEVANCE, MIN_DOUBTFUL_RELEVANCE
from wellkept.embedding.encoder import Encoder
from wellkept.embedding.judge import Judge
from wellkept.embedding.vectors import normalize_vector
from wellkept.ranking.network import Network
from wellkept.ranking.pair_filter import NEIGHBOUR_COUNT, select_pairs
from wellkept.ranking.relevance import score_relevance

OPTIONS = FitOptions(member_count=1, unit_count=0, step_count=3000, batch_size=512, weight_decay=0)

_ENGLISH_STORE_SETS = ("stores-coding", "stores-personal")
_VERIFIED_FORMS = ("whole", "near miss")


def fit_judge_calibrations(engine: Engine, encoder: Encoder, corpora: Sequence[Corpus]) -> dict[str, Network]:
    """Return each calibration by its name. The models must not have been trained on `corpora`."""
    examples = defaultdict(list)
    for corpus in corpora:
        for pair, is_replacement in generate_labelled_pairs(encoder, corpus):
            loader = select_loader(engine, pair.older, pair.newer)
            inputs = build_calibration_inputs(loader.get_model().score_pair(pair.older, pair.newer), pair.cosine)
            examples[get_calibration_name(loader)].append((inputs, is_replacement))
    return {
        name: fit_classifier(*map(np.array, zip(*rows, strict=True)), np.ones(len(rows)), OPTIONS)
        for name, rows in examples.items()
    }


def fit_answer_calibration(judge: Judge, cases: Sequence[Case]) -> Network:
    """Fit on the doubtful best hits of the English stores, under the shipped ranker and its calibration."""
    rows = []
    for case in cases:
        if case.set_name in _ENGLISH_STORE_SETS and case.question.category not in ("task", "earlier"):
            order, _, probabilities = score_relevance(case.features, "default")
            best, relevance = order[probabilities.argmax()], probabilities.max()
            if case.form in _VERIFIED_FORMS and MIN_DOUBTFUL_RELEVANCE <= relevance < MAX_DOUBTFUL_RELEVANCE:
                log_odds = judge.score_answer(case.texts[best], case.question.query)
                rows.append((verification.build_calibration_inputs(log_odds, relevance), case.gains[best] > 0))
    return fit_classifier(*map(np.array, zip(*rows, strict=True)), np.ones(len(rows)), OPTIONS)


def generate_labelled_pairs(encoder: Encoder, corpus: Corpus) -> Iterator[tuple[TextPair, bool]]:
    """Yield the pairs that saving the memories in order would queue, except indirect replacements."""
    refs, texts = ([record[name] for record in corpus.records] for name in ("ref", "content"))
    vectors = np.array([encoding.vector for encoding in encoder.encode_all(texts)])
    unit_vectors = np.array([normalize_vector(vector) for vector in vectors])
    for newer in range(1, len(texts)):
        cosines = unit_vectors[:newer] @ unit_vectors[newer]
        nearest = np.argsort(-cosines)[:NEIGHBOUR_COUNT]
        for older in nearest[select_pairs(vectors[newer], vectors[nearest], has_default_model=True)]:
            is_replacement = corpus.replacements.get(refs[older]) == refs[newer]
            if is_replacement or refs[older] not in find_equivalent_refs(corpus, (refs[newer],)):
                yield TextPair(texts[older], texts[newer], float(cosines[older])), is_replacement
