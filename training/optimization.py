"""Fit the small networks of `wellkept.ranking.network`, in NumPy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from wellkept.ranking.network import ARRAY_NAMES, WEIGHTS_DIRECTORY, Network, compute_sigmoid

# Takes the indexes and the scores of a batch, and returns the gradient of the loss for each score.
type GradientFunction = Callable[[np.ndarray, np.ndarray], np.ndarray]

_LEARNING_RATE = 0.01
# Below 1, negatives count for more, which shifts the loss from the first rank towards the first ten.
_POSITIVE_WEIGHT = 0.15
_MAX_LIST_LENGTH = 160
_MIN_NORMAL = 1e-12  # Subnormal numbers make matrix products many times slower.


@dataclass(frozen=True)
class FitOptions:
    member_count: int = 5  # The mean of several fits is steadier than one.
    unit_count: int = 32
    step_count: int = 2500
    batch_size: int = 32
    weight_decay: float = 0.005


def fit_ranking(lists: Sequence[np.ndarray], gains: Sequence[np.ndarray], options: FitOptions) -> Network:
    """Fit scores under which each row with a gain beats all rows of its list that have none."""
    length = min(max(map(len, lists)), _MAX_LIST_LENGTH)
    inputs = np.zeros((len(lists), length, lists[0].shape[1]), np.float32)
    targets = np.zeros(inputs.shape[:2], np.float32)
    is_row = np.zeros(inputs.shape[:2], bool)
    rng = np.random.default_rng(0)
    for index, (rows, row_gains) in enumerate(zip(lists, gains, strict=True)):
        kept = np.argsort(rng.random(len(rows)) - (row_gains > 0))[:length]
        inputs[index, : len(kept)], targets[index, : len(kept)] = rows[kept], row_gains[kept]
        is_row[index, : len(kept)] = True
    # Lists are drawn in proportion to their total gain, and then count alike.
    totals = targets.sum(axis=1, dtype=np.float64)
    targets /= totals[:, None]

    def compute_gradient(batch: np.ndarray, scores: np.ndarray) -> np.ndarray:
        scores = np.where(is_row[batch], scores, -1e4)
        odds = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), -50))
        negative_odds = odds * (targets[batch] == 0)
        negative_total = negative_odds.sum(axis=1, keepdims=True)
        pulls = targets[batch] / (_POSITIVE_WEIGHT * odds + negative_total)
        return negative_odds * pulls.sum(axis=1, keepdims=True) - pulls * negative_total

    return _fit_network(inputs, inputs[::7][is_row[::7]], totals, compute_gradient, options)


def fit_classifier(inputs: np.ndarray, labels: np.ndarray, weights: np.ndarray, options: FitOptions) -> Network:
    """Fit the log odds of a true label."""

    def compute_gradient(batch: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return compute_sigmoid(scores) - labels[batch, None]

    return _fit_network(inputs[:, None].astype(np.float32), inputs, weights, compute_gradient, options)


def save_network(network: Network, name: str) -> None:
    np.savez(WEIGHTS_DIRECTORY / f"{name}.npz", **{key: getattr(network, key) for key in ARRAY_NAMES})


def _fit_network(
    inputs: np.ndarray, sample: np.ndarray, weights: np.ndarray, compute_gradient: GradientFunction, options: FitOptions
) -> Network:
    """`inputs` is standardized in place, by the statistics of the rows `sample`."""
    mean, deviation = sample.mean(axis=0), sample.std(axis=0) + 1e-3
    inputs -= mean
    inputs /= deviation
    members = [_run_adam(inputs, weights, compute_gradient, options, seed) for seed in range(options.member_count)]
    linears, hiddens, hidden_biases, outputs, biases = zip(*members, strict=True)
    # The members become one network, which takes its inputs unscaled.
    linear, hidden = np.mean(linears, axis=0) / deviation, np.hstack(hiddens) / deviation[:, None]
    output = np.hstack(outputs) / options.member_count
    is_used = np.abs(output) > 1e-3
    hidden_bias, bias = np.hstack(hidden_biases) - mean @ hidden, np.mean(biases) - mean @ linear
    arrays = (linear, hidden[:, is_used], hidden_bias[is_used], output[is_used], bias)
    return Network(*(np.asarray(array, np.float32) for array in arrays))


def _run_adam(
    inputs: np.ndarray, weights: np.ndarray, compute_gradient: GradientFunction, options: FitOptions, seed: int
) -> list[np.ndarray]:
    rng = np.random.default_rng(seed)
    width, unit_count, decay = inputs.shape[2], options.unit_count, options.weight_decay
    initial = (np.zeros(width), rng.normal(0, 0.5 / width**0.5, (width, unit_count)), np.zeros(unit_count))
    parameters = [np.array(array, np.float32) for array in (*initial, rng.normal(0, 0.2, unit_count), [0])]
    linear, hidden, hidden_biases, outputs, bias = parameters
    moments = [(np.zeros_like(parameter), np.zeros_like(parameter)) for parameter in parameters]
    batches = rng.choice(len(inputs), (options.step_count, options.batch_size), p=weights / weights.sum())
    for step, batch in enumerate(batches, 1):
        rows = inputs[batch].reshape(-1, width)
        activations = np.maximum(rows @ hidden + hidden_biases, 0)
        scores = (activations @ outputs + rows @ linear + bias).reshape(len(batch), -1)
        score_gradient = compute_gradient(batch, scores).ravel().astype(np.float32) / len(batch)
        score_gradient[np.abs(score_gradient) < _MIN_NORMAL] = 0
        hidden_gradient = score_gradient[:, None] * outputs * (activations > 0)
        gradients = (
            score_gradient @ rows + decay * linear,
            rows.T @ hidden_gradient + decay * hidden,
            hidden_gradient.sum(axis=0),
            score_gradient @ activations + decay * outputs,
            score_gradient.sum(),
        )
        step_size = _LEARNING_RATE * (1 - step / options.step_count) / (1 - 0.9**step)
        for parameter, (mean, square), gradient in zip(parameters, moments, gradients, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient**2 - square)
            parameter -= step_size * mean / (np.sqrt(square / (1 - 0.99**step)) + 1e-8)
            parameter[np.abs(parameter) < _MIN_NORMAL] = 0
    return parameters
