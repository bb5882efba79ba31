"""Builds an int8 ONNX graph from a base model and an adapter. `training.transformer` is the same network.

Run as a script, so that the memory used for building never counts against a long-lived process.
"""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper

from wellkept.embedding.base_weights import BaseWeights

_HEAD_COUNT, _LAYER_COUNT, _FIRST_POSITION = 12, 6, 2
_EPSILON = 1e-12
_MICROSOFT = "com.microsoft"
# With 8-bit weights, x86 processors without VNNI overflow the 16-bit sums of their integer products.
_MAX_WEIGHT = 63
_SUMMARY_HEADS = ("intent", "relation", "answer")
_TOKEN_HEADS = ("token_projection", "token_weights", "statement")


class GraphBuilder:
    def __init__(self, weights_path: Path, adapter_path: Path) -> None:
        self._base = BaseWeights(weights_path)
        with np.load(adapter_path) as archive:
            self._adapter = dict(archive)
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def build_model(self) -> bytes:
        """The inputs are one text's `words` (embeddings) and `segments`. The outputs are `summary` and the heads."""
        states = self._add_embeddings()
        token_layer_count = int(self._adapter["token_layer_count"])
        for index in range(token_layer_count):
            states = self._add_layer(index, states, states)
        summary = self._add_node("Slice", states, np.array([0]), np.array([1]), np.array([1]))
        for index in range(token_layer_count, _LAYER_COUNT):
            summary = self._add_layer(index, summary, states)
        if "pooler.bias" in self._adapter:
            pooled = self._add_linear(summary, *self._merge_linear("pooler", ["classifier.dense"]))
            summary = self._add_node("Tanh", pooled)
        outputs = {"summary": summary}
        for source, heads in ((summary, _SUMMARY_HEADS), (states, _TOKEN_HEADS)):
            outputs |= {head: self._add_head(head, source) for head in heads if f"{head}.weight" in self._adapter}
        self._nodes += [helper.make_node("Identity", [value], [name]) for name, value in outputs.items()]
        graph = helper.make_graph(
            self._nodes,
            "wellkept",
            [
                helper.make_tensor_value_info("words", TensorProto.FLOAT, [1, "tokens", self._base.width]),
                helper.make_tensor_value_info("segments", TensorProto.INT64, ["tokens"]),
            ],
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
            self._constants,
        )
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid(_MICROSOFT, 1)]
        return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString())

    def _add_embeddings(self) -> str:
        table = self._base.read_tensor("embeddings.position_embeddings.weight")[_FIRST_POSITION:]
        table += self._base.read_tensor("embeddings.token_type_embeddings.weight")[0]
        positions = self._add_node("Slice", table, np.array([0]), self._add_node("Shape", "segments"))
        segments = self._add_node("Gather", self._adapter["segments"], "segments")
        embeddings = self._add_node("Add", "words", self._add_node("Add", positions, segments))
        return self._add_node("LayerNormalization", embeddings, *self._get_norm("embedding_norm"), epsilon=_EPSILON)

    def _add_layer(self, index: int, states: str, context: str) -> str:
        """Update `states`, which attend to `context`."""

        def merge(name: str, *base_names: str) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
            return self._merge_linear(f"layers.{index}.{name}", [f"encoder.layer.{index}.{n}" for n in base_names])

        query = merge("query", "attention.self.query")
        key_value = merge("key_value", "attention.self.key", "attention.self.value")
        if states == context:
            stacked = [np.concatenate(parts) for parts in zip(query, key_value, strict=True)]
            projections = self._add_split(self._add_linear(states, *stacked), 3)
        else:
            projections = [self._add_linear(states, *query), *self._add_split(self._add_linear(context, *key_value), 2)]
        attended = self._add_node("MultiHeadAttention", *projections, domain=_MICROSOFT, num_heads=_HEAD_COUNT)
        update = self._add_linear(attended, *merge("attention_output", "attention.output.dense"))
        states = self._add_residual(states, update, f"layers.{index}.attention_norm")
        # A few channels of this norm are 100 times the rest, and would set the whole tensor's quantization step.
        channel_scales = np.abs(self._adapter[f"layers.{index}.attention_norm.weight"]).clip(min=0.1)
        weight, bias = merge("intermediate", "intermediate.dense")
        hidden = self._add_linear(self._add_node("Mul", states, 1 / channel_scales), weight * channel_scales, bias)
        update = self._add_linear(self._add_node("Gelu", hidden, domain=_MICROSOFT), *merge("output", "output.dense"))
        return self._add_residual(states, update, f"layers.{index}.output_norm")

    def _merge_linear(self, name: str, base_names: Sequence[str]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        weight = np.concatenate([self._base.read_tensor(f"{base_name}.weight") for base_name in base_names])
        up, down = (self._adapter[f"{name}.{part}"] * self._adapter[f"{name}.{part}_scale"] for part in ("up", "down"))
        return weight + up @ down, self._adapter[f"{name}.bias"]

    def _add_linear(self, source: str, weight: NDArray[np.float32], bias: NDArray[np.float32]) -> str:
        scales = np.abs(weight).max(axis=1) / _MAX_WEIGHT
        quantized = np.rint(weight.T / scales).astype(np.int8)
        return self._add_node("DynamicQuantizeMatMul", source, quantized, scales, "", bias, domain=_MICROSOFT)

    def _add_head(self, name: str, source: str) -> str:
        product = self._add_node("MatMul", source, self._adapter[f"{name}.weight"].T)
        return self._add_node("Add", product, self._adapter[f"{name}.bias"])

    def _add_residual(self, states: str, update: str, norm_name: str) -> str:
        norm = self._get_norm(norm_name)
        return self._add_node("SkipLayerNormalization", states, update, *norm, domain=_MICROSOFT, epsilon=_EPSILON)

    def _get_norm(self, name: str) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        return self._adapter[f"{name}.weight"], self._adapter[f"{name}.bias"]

    def _add_split(self, source: str, count: int) -> list[str]:
        outputs = [f"{source}_{index}" for index in range(count)]
        self._nodes.append(helper.make_node("Split", [source], outputs, axis=2, num_outputs=count))
        return outputs

    def _add_node(self, operator: str, *inputs: str | NDArray[Any], **attributes: Any) -> str:
        names = [value if isinstance(value, str) else self._add_constant(value) for value in inputs]
        output = f"node_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def _add_constant(self, array: NDArray[Any]) -> str:
        name = f"constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(array, name))
        return name


if __name__ == "__main__":
    sys.stdout.buffer.write(GraphBuilder(Path(sys.argv[1]), Path(sys.argv[2])).build_model())
