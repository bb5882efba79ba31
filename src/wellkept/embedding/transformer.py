"""Runs a base model with one of the shipped adapters, on ONNX Runtime."""

import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wellkept.atomic_write import open_atomic_output
from wellkept.embedding.base_weights import BaseWeights
from wellkept.embedding.model_files import ADAPTER_DIRECTORY, ModelFiles, compute_adapter_checksum
from wellkept.embedding.tokenizer import ModelInput, Tokenizer, load_tokenizer

_GRAPH_FORMAT = 1  # Raise this when `graph` builds a different network from the same files.
_MIN_PARALLEL_INPUTS = 4

_load_base_weights = lru_cache(maxsize=2)(BaseWeights)


def create_session(model: Path | bytes, thread_count: int) -> Any:
    """`thread_count` threads share one input, which lowers its latency and costs more processor time."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Read at import; without it the runtime reports to its makers.
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = min(thread_count, os.process_cpu_count() or 1)
    options.add_session_config_entry("session.force_spinning_stop", "1")  # Or they would spin between calls.
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def map_on_cores[T, R](run_model: Callable[[T], R], inputs: Sequence[T], thread_count: int) -> list[R]:
    """Run one input a call. Activations are quantized per call, so a batch would change each input's result."""
    if len(inputs) < _MIN_PARALLEL_INPUTS:
        return list(map(run_model, inputs))
    with ThreadPoolExecutor(max(1, (os.process_cpu_count() or 1) // thread_count)) as pool:
        return list(pool.map(run_model, inputs))


class Transformer:
    """Threads may share it."""

    def __init__(self, weights_path: Path, adapter_name: str, thread_count: int) -> None:
        self._base_weights = _load_base_weights(weights_path)
        self._session = _load_session(weights_path, adapter_name, thread_count)

    def run_model(self, model_input: ModelInput, output_names: Sequence[str]) -> list[NDArray[np.float32]]:
        """Return the named outputs. Each has one row, or a row for each token."""
        token_ids, segment_ids = model_input
        feed = {
            "words": self._base_weights.read_word_embeddings(token_ids)[None],
            "segments": np.array(segment_ids, np.int64),
        }
        return [output[0] for output in self._session.run(output_names, feed)]


def load_with_tokenizer(files: ModelFiles, adapter_name: str, thread_count: int) -> tuple[Transformer, Tokenizer]:
    """Load an adapter of the multilingual model. Its tokenizer takes the longest, and releases the GIL meanwhile."""
    with ThreadPoolExecutor(1) as pool:
        tokenizer = pool.submit(load_tokenizer, files.tokenizer)
        return Transformer(files.weights, adapter_name, thread_count), tokenizer.result()


def _load_session(weights_path: Path, adapter_name: str, thread_count: int) -> Any:
    """Load the graph from its cache beside the weights, or build it if that is missing or damaged."""
    version = f"{_GRAPH_FORMAT}-{compute_adapter_checksum(adapter_name):08x}"
    cache_path = weights_path.parent / ".wellkept" / f"{adapter_name}-{version}.onnx"
    if cache_path.is_file():
        with suppress(Exception):  # The runtime's errors share no other base class.
            return create_session(cache_path, thread_count)
    adapter_path = ADAPTER_DIRECTORY / f"{adapter_name}.npz"
    # `-P` keeps the working directory, which may be any repository, off the import path.
    command = [sys.executable, "-P", "-m", "wellkept.embedding.graph", str(weights_path), str(adapter_path)]
    model = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True).stdout
    try:
        cache_path.parent.mkdir(exist_ok=True)
        with open_atomic_output(cache_path) as temporary_path:
            temporary_path.write_bytes(model)
            temporary_path.chmod(0o644)
    except OSError:
        return create_session(model, thread_count)
    return create_session(cache_path, thread_count)
