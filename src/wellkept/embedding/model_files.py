"""Locates a model's files, and downloads them on first use."""

import os
import sys
import zlib
from dataclasses import dataclass
from pathlib import Path

from wellkept.errors import Unavailable
from wellkept.settings import DEFAULT_MODEL

ADAPTER_DIRECTORY = Path(__file__).with_name("adapters")

JUDGE_MODEL = "cross-encoder/nli-MiniLM2-L6-H768"

_BASE_WEIGHTS, _BASE_TOKENIZER = "model.safetensors", "sentencepiece.bpe.model"
# The revision and the tokenizer file of each model that an adapter was trained on.
_PINNED_MODELS = {
    DEFAULT_MODEL: ("d6cffd338414d6a1c1f5decfad5fec62eebc90d5", _BASE_TOKENIZER),
    JUDGE_MODEL: ("b95119ce93d3e065de6214e38cd4a97b0f2f2c6d", "tokenizer.json"),
}
_BASE_WEIGHTS_BYTES = 214_000_232
_ONNX_WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
_ONNX_TOKENIZER = "tokenizer.json"
_CONNECT_TIMEOUT_SECONDS = 10


@dataclass(frozen=True)
class ModelFiles:
    weights: Path
    tokenizer: Path

    @property
    def is_base_model(self) -> bool:
        """Whether this is the model that the adapters were trained on, and not an ONNX model of the user's."""
        return self.weights.name == _BASE_WEIGHTS


def find_model(name: str) -> ModelFiles | None:
    """Return the model's files if they are on this machine. Never uses the network."""
    directories = [Path(name).expanduser()] if _is_directory(name) else _list_snapshots(name)
    for directory in directories:
        if name in _PINNED_MODELS:
            layouts = [(_BASE_WEIGHTS, _PINNED_MODELS[name][1])]
        elif _has_base_weights(directory):
            layouts = [(_BASE_WEIGHTS, _BASE_TOKENIZER)]
        else:
            layouts = [(weights, _ONNX_TOKENIZER) for weights in _ONNX_WEIGHTS]
        for weights, tokenizer in layouts:
            if (directory / weights).is_file() and (directory / tokenizer).is_file():
                return ModelFiles(directory / weights, directory / tokenizer)
    return None


def fetch_model(name: str) -> ModelFiles:
    """Download the model into the Hugging Face cache, with a progress bar on stderr."""
    if _is_directory(name):
        raise Unavailable(
            f"The model directory {name} lacks {_ONNX_TOKENIZER} or model.onnx. Add them, or unset `model`."
        )
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url
    from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

    print(f"wellkept: fetching the model {name}, once.", file=sys.stderr)
    revision, tokenizer_name = _PINNED_MODELS.get(name, (None, _ONNX_TOKENIZER))
    weight_names = (_BASE_WEIGHTS,) if revision else _ONNX_WEIGHTS
    # Fails at once without a network, where a download would retry for half a minute on every command.
    get_hf_file_metadata(hf_hub_url(name, tokenizer_name, revision=revision), timeout=_CONNECT_TIMEOUT_SECONDS)
    tokenizer = Path(hf_hub_download(name, tokenizer_name, revision=revision))
    for weight_name in weight_names:
        try:
            return ModelFiles(Path(hf_hub_download(name, weight_name, revision=revision)), tokenizer)
        except LocalEntryNotFoundError:
            raise
        except EntryNotFoundError:
            continue
    raise Unavailable(f"The model {name} has no ONNX weights. Set `model` to one that has.")


def get_base_model_name(name: str) -> str:
    """Return the model that the classifier runs on: `name` if it is a copy of the base model, else the default."""
    return name if _is_directory(name) and _has_base_weights(Path(name).expanduser()) else DEFAULT_MODEL


def compute_adapter_checksum(adapter_name: str) -> int:
    return zlib.crc32((ADAPTER_DIRECTORY / f"{adapter_name}.npz").read_bytes())


def describe_vector_space(name: str) -> str:
    """Return text that changes whenever the vectors of the model `name` do."""
    return f"{DEFAULT_MODEL} {compute_adapter_checksum('encoder')}" if get_base_model_name(name) == name else name


def _has_base_weights(directory: Path) -> bool:
    weights = directory / _BASE_WEIGHTS
    return weights.is_file() and weights.stat().st_size == _BASE_WEIGHTS_BYTES


def _is_directory(name: str) -> bool:
    return name not in _PINNED_MODELS and Path(name).expanduser().is_dir()


def _list_snapshots(name: str) -> list[Path]:
    # The hub client's own cache lookup imports its HTTP stack, which would slow every start.
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub.constants import HF_HUB_CACHE

    repository = Path(HF_HUB_CACHE, f"models--{name.replace('/', '--')}")
    snapshots, main_ref = repository / "snapshots", repository / "refs" / "main"
    if name in _PINNED_MODELS:
        return [snapshots / _PINNED_MODELS[name][0]]
    if main_ref.is_file():
        return [snapshots / main_ref.read_text(encoding="utf-8").strip()]
    return sorted(snapshots.glob("*"))  # A download by revision writes no ref.
