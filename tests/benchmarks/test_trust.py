"""Guards the shipped weights on a sample of the held-out data. The bounds allow for the variance of one store."""

from collections import defaultdict
from statistics import fmean

import pytest

from benchmarks.labelled_data import HELD_OUT_DIRECTORY, read_prompts, read_store
from benchmarks.trust import score_prompts, score_store

pytestmark = pytest.mark.sqlite


def test_held_out_store_meets_its_bounds(store):
    outcomes = defaultdict(list)
    score_store(store, read_store(HELD_OUT_DIRECTORY / "stores" / "personal-1.txt"), outcomes)
    bounds = {
        "current: first": 0.55,
        "lookalike: first": 0.8,
        "plain: first": 0.6,
        "recall@10": 0.9,
        "answerable: has an answer": 0.7,
        "unanswerable: no answer": 0.75,
    }
    assert {name: value for name, bound in bounds.items() if (value := fmean(outcomes[name])) < bound} == {}


def test_held_out_statements_are_kept_and_other_prompts_are_not(store):
    outcomes = defaultdict(list)
    score_prompts(store, read_prompts(HELD_OUT_DIRECTORY / "prompts" / "en.txt")[::5], outcomes)
    assert fmean(outcomes["statement kept"]) >= 0.8
    assert fmean(outcomes["other prompt kept"]) <= 0.05
