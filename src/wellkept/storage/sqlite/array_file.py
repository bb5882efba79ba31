"""A file of named arrays that processes map copy-on-write, so that they share every page that none has changed."""

import json
import math
import mmap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wellkept.atomic_write import open_atomic_output

type Arrays = Mapping[str, NDArray[Any]]

_HEADER_BYTES = 1 << 20  # One line of JSON, followed by a hole.


def write_arrays(path: Path, metadata: Any, arrays: Arrays, capacities: Mapping[str, int]) -> None:
    """An array named in `capacities` is extended to that many rows, with zeros that take no disk space."""
    layouts, offset = {}, _HEADER_BYTES
    with open_atomic_output(path) as temporary_path, temporary_path.open("wb") as output:
        for name, array in arrays.items():
            shape = (capacities.get(name, len(array)), *array.shape[1:])
            layouts[name] = array.dtype.str, shape, offset
            output.seek(offset)
            output.write(array.data)
            offset += -(-math.prod(shape) * array.itemsize // mmap.PAGESIZE) * mmap.PAGESIZE
        output.truncate(offset)
        output.seek(0)
        output.write(json.dumps([metadata, layouts]).encode() + b"\n")


def map_arrays(path: Path) -> tuple[Any, Arrays]:
    """Return the metadata and the arrays. Raise OSError, TypeError or ValueError for a missing or damaged file."""
    with path.open("rb") as source:
        metadata, layouts = json.loads(source.readline(_HEADER_BYTES))
        pages = mmap.mmap(source.fileno(), 0, access=mmap.ACCESS_COPY, trackfd=False)
    return metadata, {name: np.ndarray(shape, dtype, pages, offset) for name, (dtype, shape, offset) in layouts.items()}
