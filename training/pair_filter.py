"""Fit the network that decides, from two memories' vectors, whether the judge reads them."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from benchmarks.datasets import Corpus, Sets
from training.classifier_examples import to_unit_vectors
from training.optimization import FitOptions, fit_classifier
from training.sources import UNLABELLED_REPLACEMENT_SETS, Change, find_equivalent_refs, get_record_text
from wellkept.embedding.encoder import Encoder
from wellkept.ranking.network import Network
from wellkept.ranking.pair_filter import NEIGHBOUR_COUNT, build_pair_inputs

OPTIONS = FitOptions(member_count=2, unit_count=24, step_count=2000, batch_size=256, weight_decay=2e-3)
RECALL = 0.995  # The share of replacements, in stores that the encoder never saw, that reach the judge.

_MAX_RECORDS_PER_STORE = 200


def fit_pair_filter(encoder: Encoder, changes: Sequence[Change], model_sets: Sets, ranker_sets: Sets) -> Network:
    olders, newers = (to_unit_vectors(encoder.encode_all([change[field] for change in changes])) for field in (0, 1))
    positives = np.concatenate(
        [build_pair_inputs(older, newer[None]) for older, newer in zip(olders, newers, strict=True)]
    )
    parts = [(positives, np.ones(len(positives), bool))]
    held_out_positives = []
    for sets in (model_sets, ranker_sets):
        for name, corpora in sets.items():
            for corpus in corpora if name not in UNLABELLED_REPLACEMENT_SETS else ():
                inputs, labels = map(np.concatenate, zip(*_build_neighbour_pairs(encoder, corpus), strict=True))
                if sets is ranker_sets and corpus.replacements:
                    held_out_positives.append(inputs[labels])
                else:
                    parts.append((inputs, labels))
    inputs, labels = map(np.concatenate, zip(*parts, strict=True))
    network = fit_classifier(inputs, labels, np.where(labels, 2.0, 1.0), OPTIONS)
    threshold = np.quantile(network(np.concatenate(held_out_positives)), 1 - RECALL)
    return replace(network, bias=np.float32(network.bias - threshold))


def _build_neighbour_pairs(encoder: Encoder, corpus: Corpus) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the inputs and labels of each record's nearest neighbours."""
    rng = random.Random(corpus.name)
    records = corpus.records[:_MAX_RECORDS_PER_STORE]
    vectors = to_unit_vectors(encoder.encode_all([get_record_text(record)[:500] for record in records]))
    for record, vector, cosines in zip(records, vectors, vectors @ vectors.T, strict=True):
        nearest = np.argsort(-cosines)[1 : NEIGHBOUR_COUNT + 1]
        chain = find_equivalent_refs(corpus, (record["ref"],))
        rows = [
            row for rank, row in enumerate(nearest) if records[row]["ref"] in chain or rng.random() < 1 / (rank + 1)
        ]
        yield build_pair_inputs(vector, vectors[rows]), np.array([records[row]["ref"] in chain for row in rows])
