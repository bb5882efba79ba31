"""Reads a base model's tensors from its safetensors file, whole or by row."""

import json
import os
import threading
import weakref
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

_WORD_EMBEDDINGS = "embeddings.word_embeddings.weight"
_CACHED_ROWS = 2048


class BaseWeights:
    """Threads may share it. Mapping the vocabulary table would soon make most of its 192 MB resident."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("rb", buffering=0)
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        header_size = int.from_bytes(self._file.read(8), "little")
        header = json.loads(self._file.read(min(header_size, 1 << 20)))
        self._header = {name.removeprefix("roberta."): entry for name, entry in header.items()}
        self._data_offset = 8 + header_size
        if self._data_offset + max(entry.get("data_offsets", [0])[-1] for entry in self._header.values()) > (
            path.stat().st_size
        ):
            raise ValueError(f"{path} is truncated")
        self.width: int = self._header[_WORD_EMBEDDINGS]["shape"][1]
        self._is_bfloat16 = self._header[_WORD_EMBEDDINGS]["dtype"] == "BF16"
        self._row_size = (2 if self._is_bfloat16 else 4) * self.width
        self._read_row = lru_cache(_CACHED_ROWS)(self._read_uncached_row)

    def read_tensor(self, name: str) -> NDArray[np.float32]:
        start, end = self._header[name]["data_offsets"]
        return self._to_float32(self._read_bytes(start, end - start)).reshape(self._header[name]["shape"])

    def read_word_embeddings(self, token_ids: Sequence[int]) -> NDArray[np.float32]:
        return self._to_float32(b"".join(map(self._read_row, token_ids))).reshape(len(token_ids), -1)

    def _read_uncached_row(self, token_id: int) -> bytes:
        table_offset = self._header[_WORD_EMBEDDINGS]["data_offsets"][0]
        return self._read_bytes(table_offset + token_id * self._row_size, self._row_size)

    def _read_bytes(self, offset: int, size: int) -> bytes:
        if hasattr(os, "pread"):  # Forked processes share the file's position, so they must not use it.
            return os.pread(self._file.fileno(), size, self._data_offset + offset)
        with self._lock:
            self._file.seek(self._data_offset + offset)
            return self._file.read(size)

    def _to_float32(self, data: bytes) -> NDArray[np.float32]:
        if self._is_bfloat16:
            return (np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32)
        return np.frombuffer(data, "<f4").copy()
