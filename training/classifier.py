"""Train the classifier's adapter. One network reads two texts together, and has a head for each of two tasks."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.labelled_data import LabelledPrompt
from training.classifier_examples import TextPair
from training.transformer import DEVICE, Transformer, optimize, pad_inputs, pad_rows
from wellkept.embedding.labels import STATEMENT_TYPES, Relation
from wellkept.embedding.tokenizer import (
    MAX_PAIR_TEXT_TOKENS,
    MAX_PROMPT_TOKENS,
    ModelInput,
    Segment,
    Tokenizer,
    build_pair_input,
)

_IGNORED = -100
_MAX_JOINED_LENGTH = 120
_LEAD_INS = ("Remember this:", "Remember:", "remember that", "Note:", "For the future:", "By the way,", "Oh, and")
_SORTED_BATCHES = 16  # So many batches are sorted by length together, which reduces padding.


@dataclass(frozen=True)
class ClassifierOptions:
    rank: int = 48
    token_layer_count: int = 5
    learning_rate: float = 6e-4
    batch_size: int = 32
    relation_epochs: float = 0.75
    statement_epochs: float = 6
    seed: int = 0


class Batch(NamedTuple):
    task: str
    inputs: Sequence[ModelInput]
    labels: Sequence[int] | Sequence[list[int]]  # For statements, one for each token.


class ClassifierModel(nn.Module):
    def __init__(self, weights_path: Path, tokenizer: Tokenizer, options: ClassifierOptions) -> None:
        super().__init__()
        self.transformer = Transformer(weights_path, options.rank, options.token_layer_count)
        self.relation = nn.Linear(self.transformer.width, len(Relation))
        self.statement = nn.Linear(self.transformer.width, 1 + len(STATEMENT_TYPES))
        for head in (self.relation, self.statement):
            nn.init.normal_(head.weight, std=0.1)  # The base model's states are small.
        self._tokenize = cache(tokenizer.tokenize)

    def forward(self, task: str, inputs: Sequence[ModelInput]) -> Tensor:
        summaries, states = self.transformer(*pad_inputs(inputs))
        return self.get_submodule(task)(states if task == "statement" else summaries)

    def build_pair(self, pair: TextPair) -> tuple[ModelInput, int]:
        first, second = (self._tokenize(text)[:MAX_PAIR_TEXT_TOKENS] for text in pair[:2])
        return build_pair_input(first, Segment.OLDER_MEMORY, second, Segment.NEWER_MEMORY), pair.label

    def build_prompt(self, agent_message: str, parts: Sequence[tuple[str, int]]) -> tuple[ModelInput, list[int]]:
        """`parts` are consecutive spans of the prompt, each with its label."""
        context = self._tokenize(agent_message)[-MAX_PAIR_TEXT_TOKENS:]
        labelled = [(token_id, label) for text, label in parts for token_id in self._tokenize(text)]
        token_ids, labels = zip(*labelled[:MAX_PROMPT_TOKENS], strict=True)
        model_input = build_pair_input(context, Segment.AGENT_MESSAGE, token_ids, Segment.USER_PROMPT)
        return model_input, [*[_IGNORED] * (len(context) + 2), *labels, _IGNORED]


def train_classifier(
    weights_path: Path,
    tokenizer: Tokenizer,
    relation_pairs: Sequence[TextPair],
    prompts: Sequence[LabelledPrompt],
    options: ClassifierOptions,
) -> ClassifierModel:
    torch.manual_seed(options.seed)
    rng = random.Random(options.seed)
    model = ClassifierModel(weights_path, tokenizer, options).to(DEVICE)
    relations = [vary_pair(pair, rng) for pair in _repeat(relation_pairs, options.relation_epochs, rng)]
    examples = {
        "relation": [model.build_pair(pair) for pair in relations],
        "statement": [
            model.build_prompt(prompt.agent_message, _vary_prompt(prompt, prompts, rng))
            for prompt in _repeat(prompts, options.statement_epochs, rng)
        ],
    }
    # Each task's batches are spread evenly over the run.
    scheduled = []
    for task, task_examples in examples.items():
        batches = split_into_batches(task, task_examples, options.batch_size, rng)
        scheduled += [((index + rng.random()) / len(batches), batch) for index, batch in enumerate(batches)]

    def compute_loss(batch: Batch) -> Tensor:
        logits = model(batch.task, batch.inputs)
        labels = pad_rows(batch.labels, _IGNORED) if batch.task == "statement" else torch.tensor(batch.labels)
        return functional.cross_entropy(logits.flatten(0, -2), labels.flatten().to(DEVICE), label_smoothing=0.02)

    scheduled.sort(key=lambda entry: entry[0])
    optimize(model, [batch for _, batch in scheduled], compute_loss, options.learning_rate)
    return model


def split_prompt(prompt: LabelledPrompt) -> list[tuple[str, int]]:
    parts, offset = [], 0
    for statement in prompt.statements:
        label = 1 + STATEMENT_TYPES.index(statement.memory_type)
        parts += [(prompt.text[offset : statement.start], 0), (prompt.text[statement.start : statement.end], label)]
        offset = statement.end
    return [(text, label) for text, label in (*parts, (prompt.text[offset:], 0)) if text.strip()]


def _repeat[T](items: Sequence[T], epochs: float, rng: random.Random) -> list[T]:
    shuffled = [item for _ in range(int(epochs) + 1) for item in rng.sample(items, len(items))]
    return shuffled[: int(epochs * len(items))]


def vary_pair(pair: TextPair, rng: random.Random) -> TextPair:
    first, second = (text.rstrip(".。") if rng.random() < 0.25 else text for text in pair[:2])
    return TextPair(first, second, pair.label)


def _vary_prompt(
    prompt: LabelledPrompt, prompts: Sequence[LabelledPrompt], rng: random.Random
) -> list[tuple[str, int]]:
    """Sometimes add a lead-in to a statement, and other prompts around it, since real prompts are longer."""
    parts = split_prompt(prompt)
    if prompt.agent_message or len(prompt.text) > _MAX_JOINED_LENGTH:
        return parts
    if parts[0][1] and prompt.text.isascii() and rng.random() < 0.15:
        parts.insert(0, (rng.choice(_LEAD_INS), parts[0][1]))
    before, after = (
        split_prompt(other)
        if not other.agent_message and len(other.text) <= _MAX_JOINED_LENGTH and rng.random() < 0.3
        else []
        for other in rng.sample(prompts, 2)
    )
    joined: list[tuple[str, int]] = []
    for next_parts in filter(None, (before, parts, after)):
        joined += [(".", joined[-1][1])] if joined and joined[-1][0][-1].isalnum() else []
        joined += next_parts
    return joined


def split_into_batches(task: str, examples: list[tuple], batch_size: int, rng: random.Random) -> list[Batch]:
    batches = []
    for start in range(0, len(examples), _SORTED_BATCHES * batch_size):
        chunk = sorted(examples[start : start + _SORTED_BATCHES * batch_size], key=lambda example: len(example[0][0]))
        parts = [chunk[offset : offset + batch_size] for offset in range(0, len(chunk), batch_size)]
        batches += [Batch(task, *zip(*part, strict=True)) for part in rng.sample(parts, len(parts))]
    return batches
