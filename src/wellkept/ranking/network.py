"""The small fitted networks, which `training` writes to `weights/`."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

WEIGHTS_DIRECTORY = Path(__file__).with_name("weights")
ARRAY_NAMES = ("linear", "hidden", "hidden_biases", "outputs", "bias")  # The keys of a weights file.


@dataclass(frozen=True)
class Network:
    """A linear function plus one hidden layer, which may be empty."""

    linear: NDArray[np.float32]
    hidden: NDArray[np.float32]
    hidden_biases: NDArray[np.float32]
    outputs: NDArray[np.float32]
    bias: NDArray[np.float32]

    def __call__(self, inputs: NDArray[np.float32]) -> NDArray[np.float32]:
        activations = np.maximum(inputs @ self.hidden + self.hidden_biases, 0)
        return np.asarray(activations @ self.outputs + inputs @ self.linear + self.bias)


@cache
def load_network(name: str) -> Network:
    with np.load(WEIGHTS_DIRECTORY / f"{name}.npz") as archive:
        return Network(*(archive[array_name] for array_name in ARRAY_NAMES))


def compute_sigmoid(log_odds: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.asarray(0.5 + np.tanh(log_odds / 2) / 2)
