"""Fitting the ranker and its calibrations, on a slice of the coding set."""

from dataclasses import replace
from statistics import fmean

import pytest

from benchmarks import datasets
from benchmarks.labelled_data import HELD_OUT_DIRECTORY, read_prompts, read_store
from training import ranking_cases, sources
from training.optimization import FitOptions
from training.ranker import compute_recall, fit_calibrations, fit_ranker
from wellkept.ranking.network import load_network

pytestmark = pytest.mark.sqlite

OPTIONS = FitOptions(member_count=1, unit_count=4, step_count=100)


def test_fit_learns_and_has_the_inputs_of_the_shipped_weights(home, monkeypatch):
    corpus = datasets.load_corpus(sources.DATA_DIRECTORY / "sets" / "coding" / "0")
    records = corpus.records[:30]
    refs = {record["ref"] for record in records}
    questions = [question for question in corpus.answerable if set(question.evidence) <= refs]
    for name in ("SMALL_STORES_PER_SET", "_LOOKUPS_PER_SET", "_OFF_TOPIC_PER_SET"):
        monkeypatch.setattr(ranking_cases, name, 2)
    cases = ranking_cases.collect_cases({"coding": [replace(corpus, records=records, questions=questions)]}, home)
    ranker = fit_ranker(cases, OPTIONS)
    assert fmean(compute_recall(cases, ranker)["coding", "whole"]) > 0.9
    assert ranker.linear.shape == load_network("default_ranker").linear.shape
    calibration = fit_calibrations(cases, ranker, OPTIONS)["memory"]
    assert calibration.linear.shape == load_network("default_calibration_memory").linear.shape


def test_no_long_held_out_text_is_in_the_training_data():
    """Two authors may well write the same short sentence."""
    training_texts = {text for lines in sources.read_changes().values() for change in lines for text in change[:4]}
    training_texts |= {
        record["content"] for path in sources.list_files("stores") for record in read_store(path).records
    }
    training_texts |= {prompt.text for path in sources.list_files("prompts") for prompt in read_prompts(path)}
    held_out_texts = {prompt.text for prompt in read_prompts(HELD_OUT_DIRECTORY / "prompts" / "en.txt")}
    held_out_texts |= {
        record["content"] for path in HELD_OUT_DIRECTORY.glob("stores/*.txt") for record in read_store(path).records
    }
    assert {text for text in held_out_texts & training_texts if len(text) > 60} == set()
