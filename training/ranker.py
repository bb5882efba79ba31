"""Fit the ranker, which orders candidates, and the calibrations, which give each a probability."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from training.optimization import FitOptions, fit_classifier, fit_ranking
from training.ranking_cases import Case
from wellkept.ranking.network import Network
from wellkept.ranking.relevance import PASSAGE_KINDS, build_calibration_inputs, compute_scores, get_passage_kinds

RANKER_OPTIONS = FitOptions()
CALIBRATION_OPTIONS = FitOptions(member_count=3, unit_count=8, step_count=3000, batch_size=512, weight_decay=3e-4)

_CUT = 10
_FORM_WEIGHTS = {"whole": 1.0, "plain": 0.7, "saved together": 1.0}
_OTHER_FORM_WEIGHT = 0.5
# Only these sets label every memory that answers, so they decide the calibration of saved memories.
_COMPLETE_SET_PREFIX = "stores"
_INCOMPLETE_SET_WEIGHT = 0.15


def fit_ranker(cases: Sequence[Case], options: FitOptions = RANKER_OPTIONS) -> Network:
    cases = [case for case in cases if case.gains.any() and not case.gains.all()]
    sizes = Counter(case.set_name for case in cases if case.form == "whole")
    # A small set counts for more than its share of the questions, and a large one for less.
    set_weights = {name: size**-0.4 for name, size in sizes.items()}
    gains = [
        case.gains[~case.is_unlabelled] * set_weights[case.set_name] * _FORM_WEIGHTS.get(case.form, _OTHER_FORM_WEIGHT)
        for case in cases
    ]
    return fit_ranking([case.features.ranking_inputs[~case.is_unlabelled] for case in cases], gains, options)


def fit_calibrations(
    cases: Sequence[Case], ranker: Network, options: FitOptions = CALIBRATION_OPTIONS
) -> dict[str, Network]:
    """Return a network for each of PASSAGE_KINDS, fitted on the first hits of every case and a sample of the rest."""
    rng = np.random.default_rng(0)
    parts = []
    for case in cases:
        scores = compute_scores(case.features, ranker)
        order = np.argsort(-scores)
        rows = np.concatenate([order[:_CUT], rng.permutation(order[_CUT:])[:3]])
        rows = rows[~case.is_unlabelled[rows]]
        is_complete = case.set_name.startswith(_COMPLETE_SET_PREFIX) or case.form in ("lookup", "small", "near miss")
        weight = 1 if is_complete else _INCOMPLETE_SET_WEIGHT
        inputs, kinds = build_calibration_inputs(case.features, scores), get_passage_kinds(case.features)
        parts.append((inputs[rows], case.gains[rows] > 0, np.full(len(rows), weight), kinds[rows]))
    inputs, labels, weights, kinds = map(np.concatenate, zip(*parts, strict=True))
    return {
        name: fit_classifier(inputs[kinds == kind], labels[kinds == kind], weights[kinds == kind], options)
        for kind, name in enumerate(PASSAGE_KINDS)
        if kind in kinds
    }


def compute_recall(cases: Sequence[Case], ranker: Network) -> dict[tuple[str, str], list[float]]:
    """Return the recall@10 of each answerable case, by set and form. Links and importance play no part."""
    recalls = defaultdict(list)
    for case in cases:
        if case.question.evidence:
            top = np.argsort(-compute_scores(case.features, ranker), kind="stable")[:_CUT]
            recalls[case.set_name, case.form].append(case.gains[top].sum())
    return recalls
