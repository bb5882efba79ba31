"""Install each peer in a separate environment, and give every peer the same embedding model."""

import json
import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from huggingface_hub import hf_hub_download

MODEL = "Xenova/all-MiniLM-L6-v2"
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
MODEL_FILES = (
    "onnx/model.onnx",
    "config.json",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "vocab.txt",
)
MAX_TOKENS = 256
NO_TELEMETRY = {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}

# Run by mem0's Python. Qdrant/bm25 contains only stop-word lists; spaCy's list is used for English.
STOP_WORDS_SCRIPT = """
import pathlib, sys
from fastembed.sparse.bm25 import supported_languages
from spacy.lang.en.stop_words import STOP_WORDS
directory = pathlib.Path(sys.argv[1])
(directory / "config.json").write_text("{}")
for language in supported_languages:
    words = sorted(STOP_WORDS) if language == "english" else []
    (directory / f"{language}.txt").write_text("\\n".join(words), encoding="utf-8")
"""


def create_environment(venv: Path, python: str, requirements: Sequence[str]) -> None:
    # System packages stay visible so that a spaCy model installed with conda is found.
    subprocess.run([python, "-m", "venv", "--system-site-packages", venv], check=True)
    subprocess.run([venv / "bin/python", "-m", "pip", "install", "-q", *requirements], check=True)


def install_model(directory: Path) -> None:
    """Copy the fp32 model to `directory`, with the tokenizer settings of a peer's download."""
    directory.mkdir(parents=True, exist_ok=True)
    for name in MODEL_FILES:
        shutil.copyfile(hf_hub_download(MODEL, name, revision=REVISION), directory / Path(name).name)
    truncation = {"direction": "Right", "max_length": MAX_TOKENS, "strategy": "LongestFirst", "stride": 0}
    _update_json(directory / "tokenizer.json", padding=None, truncation=truncation)
    _update_json(directory / "tokenizer_config.json", model_max_length=MAX_TOKENS)


def install_fastembed_model(cache: Path) -> None:
    install_model(_create_snapshot(cache, "Qdrant/all-MiniLM-L6-v2-onnx"))


def install_keyword_models(cache: Path, python: Path) -> None:
    """Install the models for mem0's keyword search. Without them, mem0 uses only vector search."""
    snapshot = _create_snapshot(cache, "Qdrant/bm25")
    subprocess.run([python, "-c", STOP_WORDS_SCRIPT, snapshot], env=os.environ | NO_TELEMETRY, check=True)
    if subprocess.run([python, "-c", "import en_core_web_sm"], check=False).returncode:
        subprocess.run([python, "-m", "spacy", "download", "en_core_web_sm"], check=True)


def _create_snapshot(cache: Path, repository: str) -> Path:
    root = cache / "fastembed" / f"models--{repository.replace('/', '--')}"
    directory = root / "snapshots" / REVISION
    directory.mkdir(parents=True, exist_ok=True)
    (root / "refs").mkdir(exist_ok=True)
    (root / "refs/main").write_text(REVISION, encoding="utf-8")
    return directory


def _update_json(path: Path, **settings: object) -> None:
    path.write_text(json.dumps(json.loads(path.read_bytes()) | settings), encoding="utf-8")
