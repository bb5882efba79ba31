"""Converts values between Python and PostgreSQL, so that the shared SQL behaves as it does on SQLite."""

import struct
from typing import Any

import numpy as np
import psycopg
from numpy.typing import NDArray
from psycopg.abc import Buffer
from psycopg.adapt import AdaptersMap, Dumper, Loader
from psycopg.pq import Format

_TYPES = psycopg.adapters.types
_ELEMENTS = {"i": (">i8", _TYPES["int8"].oid), "f": (">f4", _TYPES["float4"].oid)}


class _TextDumper(Dumper):
    """PostgreSQL's text cannot contain NUL. It is stored as 01 01, and 01 as 01 02, which preserves the sort order."""

    oid = _TYPES["text"].oid

    def dump(self, obj: str) -> bytes:
        return obj.encode().replace(b"\1", b"\1\2").replace(b"\0", b"\1\1")


class _TextLoader(Loader):
    format = Format.BINARY

    def load(self, data: Buffer) -> str:
        text = str(data, "utf-8")
        return text.replace("\1\1", "\0").replace("\1\2", "\1") if "\1" in text else text


class _ArrayDumper(Dumper):
    """A numpy array as `bigint[]` or `real[]`, without a Python loop. The SQL must cast it."""

    format = Format.BINARY

    def dump(self, obj: NDArray[Any]) -> bytes:
        dtype, oid = _ELEMENTS[obj.dtype.kind]
        cells = np.empty(len(obj), [("size", ">i4"), ("value", dtype)])
        cells["size"], cells["value"] = cells["value"].itemsize, obj
        return struct.pack(">5i", 1, 0, oid, len(obj), 1) + cells.tobytes()


def decode_vector(data: bytes, dtype: str) -> NDArray[Any]:
    """Decode the output of `halfvec_send` or `vector_send`."""
    return np.frombuffer(data, dtype, offset=4)


ADAPTERS = AdaptersMap(psycopg.adapters)
ADAPTERS.register_dumper(str, _TextDumper)
ADAPTERS.register_loader("text", _TextLoader)
ADAPTERS.register_dumper(np.ndarray, _ArrayDumper)
# By default an integer's type depends on its size, and each mix of sizes would be a separate prepared statement.
for _type in (int, bool):
    ADAPTERS.register_dumper(_type, ADAPTERS.get_dumper_by_oid(_TYPES["int8"].oid, Format.BINARY))
