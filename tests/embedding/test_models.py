"""Loading the default model, and a model that the user names."""

import shutil

import pytest

import wellkept
from tests.support.clients import get_answers, get_contents
from training.sources import CUSTOM_MODEL
from wellkept.embedding.encoder import Encoder
from wellkept.embedding.model_files import ModelFiles, fetch_model, find_model
from wellkept.settings import DEFAULT_MODEL

pytestmark = pytest.mark.sqlite

NOTES = ["We chose PostgreSQL for billing", "The user is allergic to peanuts"]


@pytest.fixture
def model_copy(tmp_path):
    files = find_model(DEFAULT_MODEL) or fetch_model(DEFAULT_MODEL)
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / files.weights.name).symlink_to(files.weights)
    shutil.copy(files.tokenizer, tmp_path / "model")
    return ModelFiles(tmp_path / "model" / files.weights.name, tmp_path / "model" / files.tokenizer.name)


def test_damaged_graph_cache_is_rebuilt(model_copy):
    expected = Encoder(model_copy).encode("hello world").vector
    (cache_path,) = model_copy.weights.parent.glob(".wellkept/encoder-*.onnx")
    cache_path.write_bytes(cache_path.read_bytes()[:1000])
    assert (Encoder(model_copy).encode("hello world").vector == expected).all()


def test_copy_of_the_default_model_needs_no_reembedding(store, model_copy, monkeypatch):
    monkeypatch.setenv("WELLKEPT_MODEL", str(model_copy.weights.parent))
    with wellkept.open() as reopened:
        assert reopened.backend.engine.embedding_model_id == store.backend.engine.embedding_model_id


def test_named_model_finds_by_meaning_and_judges(monkeypatch):
    monkeypatch.setenv("WELLKEPT_MODEL", CUSTOM_MODEL)
    with wellkept.open() as store:
        for note in (*NOTES, "I live in Berlin", "I moved to Lisbon"):
            store.save(note)
        assert get_contents(store.recall("any food allergies?"))[0] == NOTES[1]
        assert get_contents(store.recall("Where do I live?"))[0] == "I moved to Lisbon"
        assert get_answers(store.recall("how do volcanoes form?")) == []


def test_store_of_another_model_moves_over_at_the_first_recall(monkeypatch):
    monkeypatch.setenv("WELLKEPT_MODEL", CUSTOM_MODEL)
    with wellkept.open() as store:
        store.import_lines([{"content": note} for note in NOTES])
    monkeypatch.delenv("WELLKEPT_MODEL")
    with wellkept.open() as store:
        assert get_contents(store.recall("Welche Datenbank nutzen wir für Rechnungen?"))[0] == NOTES[0]
