"""Estimates whether one text replaces another, with the English judge or else the multilingual classifier."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wellkept.core.context import Engine
from wellkept.embedding.classifier import PairScore
from wellkept.embedding.loader import ClassifierLoader, JudgeLoader
from wellkept.embedding.transformer import map_on_cores
from wellkept.ranking.network import compute_sigmoid, load_network
from wellkept.ranking.pair_filter import TYPICAL_COSINE
from wellkept.text.tokenization import is_english

_LANGUAGE_SAMPLE_LENGTH = 500


class TextPair(NamedTuple):
    older: str
    newer: str
    cosine: float = TYPICAL_COSINE  # Under the default encoder.


class Judgement(NamedTuple):
    """Probabilities that the newer text replaces the older, and that it says the same."""

    replaces: float
    restates: float


def judge_texts(engine: Engine, pairs: Sequence[TextPair]) -> list[Judgement | None]:
    """Return None for a pair whose model is unavailable. `select_loader` has the cause."""
    return map_on_cores(lambda pair: _judge_pair(engine, pair), pairs, engine.settings.model_threads or 1)


def select_loader(engine: Engine, *texts: str) -> JudgeLoader | ClassifierLoader:
    are_english = all(is_english(text[:_LANGUAGE_SAMPLE_LENGTH]) for text in texts)
    return engine.judge_loader if are_english else engine.classifier_loader


def get_calibration_name(loader: JudgeLoader | ClassifierLoader) -> str:
    return "judge_calibration" if isinstance(loader, JudgeLoader) else "classifier_calibration"


def build_calibration_inputs(score: PairScore, cosine: float) -> np.typing.NDArray[np.float32]:
    return np.array([score.replacement_log_odds, cosine], np.float32)


def _judge_pair(engine: Engine, pair: TextPair) -> Judgement | None:
    loader = select_loader(engine, pair.older, pair.newer)
    if (model := loader.get_model()) is None:
        return None
    score = model.score_pair(pair.older, pair.newer)
    log_odds = load_network(get_calibration_name(loader))(build_calibration_inputs(score, pair.cosine))
    # Replacements are far more common in training than in a store, so a high cosine must not raise the model's odds.
    log_odds = np.minimum(log_odds, np.float32(score.replacement_log_odds))
    return Judgement(float(compute_sigmoid(log_odds)), score.restatement_probability)
