"""A base model in PyTorch, with a low-rank adapter (LoRA). `wellkept.embedding.graph` builds the same network."""

import math
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from wellkept.embedding.tokenizer import PADDING_ID, SEGMENT_COUNT, ModelInput

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
HEAD_COUNT, LAYER_COUNT = 12, 6

_FIRST_POSITION = 2
_WARMUP_SHARE = 0.06
_FREE_RATE_FACTOR = 0.2  # For the biases and layer norms, which are trained directly.


class Layout:
    """Converts between a padded batch and its tokens alone. Only attention needs padding."""

    def __init__(self, mask: Tensor) -> None:
        self.mask = mask
        self._rows = mask.flatten().nonzero()[:, 0]

    def pack(self, padded: Tensor) -> Tensor:
        return padded.flatten(0, 1).index_select(0, self._rows)

    def pad(self, packed: Tensor) -> Tensor:
        padded = packed.new_zeros(self.mask.numel(), packed.shape[1]).index_copy_(0, self._rows, packed)
        return padded.unflatten(0, self.mask.shape)


class AdaptedLinear(nn.Module):
    def __init__(self, base: dict[str, Tensor], names: Sequence[str], rank: int) -> None:
        """Stack the base matrices `names`, which read the same input."""
        super().__init__()
        self.register_buffer("base", torch.cat([base[f"{name}.weight"] for name in names]), persistent=False)
        output_width, input_width = self.base.shape
        self.bias = nn.Parameter(torch.cat([base[f"{name}.bias"] for name in names]))
        self.down = nn.Parameter(torch.randn(rank, input_width) / math.sqrt(3 * input_width))
        self.up = nn.Parameter(torch.zeros(output_width, rank))

    def forward(self, states: Tensor) -> Tensor:
        return torch.addmm(functional.linear(states, self.base, self.bias), states @ self.down.T, self.up.T)


def load_layer_norm(base: dict[str, Tensor], name: str) -> nn.LayerNorm:
    norm = nn.LayerNorm(len(base[f"{name}.bias"]), eps=1e-12)
    norm.load_state_dict({part: base[f"{name}.{part}"] for part in ("weight", "bias")})
    return norm


class Layer(nn.Module):
    def __init__(self, base: dict[str, Tensor], prefix: str, rank: int) -> None:
        super().__init__()
        self.query = AdaptedLinear(base, [f"{prefix}.attention.self.query"], rank)
        self.key_value = AdaptedLinear(base, [f"{prefix}.attention.self.{part}" for part in ("key", "value")], rank)
        self.attention_output = AdaptedLinear(base, [f"{prefix}.attention.output.dense"], rank)
        self.attention_norm = load_layer_norm(base, f"{prefix}.attention.output.LayerNorm")
        self.intermediate = AdaptedLinear(base, [f"{prefix}.intermediate.dense"], rank)
        self.output = AdaptedLinear(base, [f"{prefix}.output.dense"], rank)
        self.output_norm = load_layer_norm(base, f"{prefix}.output.LayerNorm")

    def forward(self, states: Tensor, layout: Layout, context: Tensor, context_layout: Layout) -> Tensor:
        """Update `states`, which attend to the tokens of `context` from the same input."""
        parts = (layout.pad(self.query(states)), *context_layout.pad(self.key_value(context)).chunk(2, dim=2))
        heads = (part.unflatten(2, (HEAD_COUNT, -1)).transpose(1, 2) for part in parts)
        attended = functional.scaled_dot_product_attention(*heads, context_layout.mask[:, None, None])
        update = self.attention_output(layout.pack(attended.transpose(1, 2).flatten(2)))
        states = self.attention_norm(states + update)
        return self.output_norm(states + self.output(functional.gelu(self.intermediate(states))))


class Transformer(nn.Module):
    """Layers past `token_layer_count` compute only the first token, which summarises the input."""

    def __init__(self, weights_path: Path, rank: int, token_layer_count: int) -> None:
        super().__init__()
        base = {name.removeprefix("roberta."): tensor for name, tensor in load_file(weights_path).items()}
        words = base.pop("embeddings.word_embeddings.weight")
        base = {name: tensor.float() for name, tensor in base.items()}
        positions = base["embeddings.position_embeddings.weight"][_FIRST_POSITION:]
        self.register_buffer("words", words, persistent=False)
        self.register_buffer("positions", positions + base["embeddings.token_type_embeddings.weight"][0], False)
        self.width = words.shape[1]
        self.segments = nn.Parameter(torch.zeros(SEGMENT_COUNT, self.width))
        self.embedding_norm = load_layer_norm(base, "embeddings.LayerNorm")
        self.layers = nn.ModuleList(Layer(base, f"encoder.layer.{i}", rank) for i in range(LAYER_COUNT))
        self.token_layer_count = token_layer_count

    def forward(self, token_ids: Tensor, segment_ids: Tensor) -> tuple[Tensor, Tensor]:
        """Return the summary vector of each input, and its token states."""
        layout, summary_layout = Layout(token_ids != PADDING_ID), Layout(token_ids[:, :1] != PADDING_ID)
        segments = functional.one_hot(layout.pack(segment_ids), SEGMENT_COUNT).float() @ self.segments
        states = layout.pack(self.words[token_ids] + self.positions[: token_ids.shape[1]]) + segments
        with torch.autocast(DEVICE.type, torch.float16, enabled=DEVICE.type == "cuda"):
            states = self.embedding_norm(states)
            for layer in self.layers[: self.token_layer_count]:
                states = layer(states, layout, states, layout)
            padded_states = layout.pad(states)
            summary = padded_states[:, 0]
            for layer in self.layers[self.token_layer_count :]:
                summary = layer(summary, summary_layout, states, layout)
        return summary.float(), padded_states.float()


def pad_rows(rows: Sequence[Sequence[int]], padding: int) -> Tensor:
    # Few distinct shapes let the attention kernels reuse their plans.
    padded = np.full((len(rows), -(-max(map(len, rows)) // 8) * 8), padding, np.int64)
    for index, row in enumerate(rows):
        padded[index, : len(row)] = row
    return torch.from_numpy(padded).to(DEVICE, non_blocking=True)


def pad_inputs(inputs: Sequence[ModelInput]) -> tuple[Tensor, Tensor]:
    token_ids, segment_ids = zip(*inputs, strict=True)
    return pad_rows(token_ids, PADDING_ID), pad_rows(segment_ids, 0)


def optimize[Batch](
    model: nn.Module, batches: Sequence[Batch], compute_loss: Callable[[Batch], Tensor], learning_rate: float
) -> None:
    """Take one AdamW step for each batch, with a linear warm-up and decay."""

    def is_base_parameter(name: str) -> bool:
        return name.startswith("transformer.") and not name.endswith((".up", ".down"))

    def select_parameters(of_base: bool) -> Iterable[nn.Parameter]:
        return [value for name, value in model.named_parameters() if is_base_parameter(name) == of_base]

    groups = [
        {"params": select_parameters(False), "lr": learning_rate},
        {"params": select_parameters(True), "lr": learning_rate * _FREE_RATE_FACTOR},
    ]
    optimizer = torch.optim.AdamW(groups, weight_decay=0, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / (_WARMUP_SHARE * len(batches)), 1 - step / len(batches))
    )
    scaler = torch.amp.GradScaler(DEVICE.type, init_scale=256, enabled=DEVICE.type == "cuda")
    model.train()
    for step, batch in enumerate(batches):
        loss = compute_loss(batch)
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        schedule.step()
        if step % 50 == 0:
            print(f"step {step} of {len(batches)}: loss {loss.item():.3f}", flush=True)
    model.eval()


def save_adapter(model: nn.Module, path: Path) -> None:
    """Write the trained parameters. The low-rank matrices are int8, with a scale for each row."""
    arrays = {"token_layer_count": np.array(model.transformer.token_layer_count)}
    for qualified_name, parameter in model.state_dict().items():
        name, values = qualified_name.removeprefix("transformer."), parameter.cpu().numpy()
        if name.endswith((".up", ".down")):
            scales = np.abs(values).max(axis=1, keepdims=True).clip(min=1e-9) / 127
            arrays |= {name: np.rint(values / scales).astype(np.int8), f"{name}_scale": scales}
        else:
            arrays[name] = values
    np.savez_compressed(path, **arrays)
