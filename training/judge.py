"""Train the adapter of the English judge, on a base model that has already learned to detect contradictions."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from safetensors import safe_open
from torch import Tensor, nn
from torch.nn import functional

from training.classifier import Batch, split_into_batches, vary_pair
from training.classifier_examples import TextPair
from training.transformer import DEVICE, AdaptedLinear, Transformer, optimize, pad_inputs
from wellkept.embedding.judge import PairTokenizer
from wellkept.embedding.labels import Relation
from wellkept.embedding.model_files import ModelFiles
from wellkept.embedding.tokenizer import ModelInput

# The base model's classes are contradiction, entailment and neutral.
_BASE_CLASSES = {Relation.COMPATIBLE: 2, Relation.REPLACES: 0, Relation.RESTATES: 1}


@dataclass(frozen=True)
class JudgeOptions:
    rank: int = 16
    learning_rate: float = 5e-4
    batch_size: int = 16
    # Random samples of these sizes are read once.
    relation_pair_count: int = 16_500
    answer_pair_count: int = 7_000
    seed: int = 0


class JudgeModel(nn.Module):
    def __init__(self, files: ModelFiles, options: JudgeOptions) -> None:
        super().__init__()
        self.transformer = Transformer(files.weights, options.rank, token_layer_count=5)
        with safe_open(files.weights, "pt") as archive:
            base = {name: archive.get_tensor(name) for name in archive.keys() if "classifier" in name}  # noqa: SIM118
        self.pooler = AdaptedLinear(base, ["classifier.dense"], options.rank)
        self.relation = _copy_head(base, [_BASE_CLASSES[relation] for relation in Relation])
        self.answer = _copy_head(base, [_BASE_CLASSES[Relation.REPLACES], _BASE_CLASSES[Relation.RESTATES]])

    def forward(self, task: str, inputs: Sequence[ModelInput]) -> Tensor:
        return self.get_submodule(task)(self.pooler(self.transformer(*pad_inputs(inputs))[0]).tanh())


def _copy_head(base: dict[str, Tensor], rows: list[int]) -> nn.Linear:
    head = nn.Linear(base["classifier.out_proj.weight"].shape[1], len(rows))
    head.load_state_dict({part: base[f"classifier.out_proj.{part}"][rows] for part in ("weight", "bias")})
    return head


def train_judge(
    files: ModelFiles, relation_pairs: Sequence[TextPair], answer_pairs: Sequence[TextPair], options: JudgeOptions
) -> JudgeModel:
    torch.manual_seed(options.seed)
    rng = random.Random(options.seed)
    model, tokenizer = JudgeModel(files, options).to(DEVICE), PairTokenizer(files.tokenizer)
    batches = []
    for task, pairs, count, build_input in (
        ("relation", relation_pairs, options.relation_pair_count, tokenizer.build_relation_input),
        ("answer", answer_pairs, options.answer_pair_count, tokenizer.build_answer_input),
    ):
        sample = [vary_pair(pair, rng) for pair in rng.sample(pairs, min(count, len(pairs)))]
        examples = [(build_input(pair.first, pair.second), pair.label) for pair in sample]
        batches += split_into_batches(task, examples, options.batch_size, rng)
    rng.shuffle(batches)

    def compute_loss(batch: Batch) -> Tensor:
        return functional.cross_entropy(model(batch.task, batch.inputs), torch.tensor(batch.labels, device=DEVICE))

    optimize(model, batches, compute_loss, options.learning_rate)
    return model
