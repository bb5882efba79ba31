"""Train the encoder's adapter: passage vectors, token vectors, and the intent of a query."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.labelled_data import read_fields
from training.retrieval_examples import Example, Group
from training.sources import DATA_DIRECTORY
from training.transformer import DEVICE, Transformer, optimize, pad_inputs
from wellkept.embedding.labels import INTENT_LABELS
from wellkept.embedding.tokenizer import UNKNOWN_ID, Segment, Tokenizer, build_single_input

_MAX_TOKENS = {Segment.PASSAGE: 126, Segment.QUERY: 46}
_EXCLUDED = -1e4
_HARD_NEGATIVE_POOL = 12


@dataclass(frozen=True)
class EncoderOptions:
    rank: int = 32
    token_layer_count: int = 5
    token_width: int = 256
    epochs: int = 1
    learning_rate: float = 6e-4
    batch_size: int = 48
    extra_texts: int = 8  # Random texts of the group that join each batch.
    null_weight: float = 0.5
    seed: int = 0


class Encoded(NamedTuple):
    vectors: Tensor  # Unit length.
    tokens: Tensor
    mask: Tensor  # False for padding, special tokens and punctuation.
    states: Tensor
    summaries: Tensor


class Scores(NamedTuple):
    """Each has a row for each query and a column for each text."""

    cosine: Tensor
    late: Tensor
    missing: Tensor  # How much of what the query requires has no match in the text.


class EncoderModel(nn.Module):
    def __init__(self, weights_path: Path, tokenizer: Tokenizer, options: EncoderOptions) -> None:
        super().__init__()
        self.transformer = Transformer(weights_path, options.rank, options.token_layer_count)
        self.token_projection = nn.Linear(self.transformer.width, options.token_width)
        self.token_weights = nn.Linear(self.transformer.width, 2)  # Log weight in the late score, and log requirement.
        self.intent = nn.Linear(self.transformer.width, len(INTENT_LABELS))
        # Of the cosine, the late score and what is missing, and the score of "no answer".
        self.score_weights = nn.Parameter(torch.tensor([1.0, 2.0, 1.0, 1.3]))
        nn.init.orthogonal_(self.token_projection.weight)
        nn.init.zeros_(self.token_weights.weight)
        self._tokenize = cache(tokenizer.tokenize)
        self.register_buffer("skipped_ids", torch.tensor([*range(UNKNOWN_ID), *tokenizer.punctuation_ids]), False)

    def encode(self, texts: Sequence[str], segment: Segment) -> Encoded:
        inputs = [build_single_input(self._tokenize(text)[: _MAX_TOKENS[segment]], segment) for text in texts]
        token_ids, segment_ids = pad_inputs(inputs)
        summaries, states = self.transformer(token_ids, segment_ids)
        mask = ~torch.isin(token_ids, self.skipped_ids)
        mask[:, 1] |= ~mask.any(dim=1)
        return Encoded(functional.normalize(summaries), self.token_projection(states), mask, states, summaries)

    def score(self, queries: Encoded, texts: Encoded) -> Scores:
        """Score as recall does, where a passage's token keeps one bit for each dimension."""
        width = texts.tokens.shape[2]
        smooth = functional.normalize(texts.tokens, dim=2)
        signs = smooth + (smooth.sign() / width**0.5 - smooth).detach()
        with torch.autocast(DEVICE.type, torch.float16, enabled=DEVICE.type == "cuda"):
            products = torch.einsum("qid,tjd->qitj", functional.normalize(queries.tokens, dim=2), signs)
            matches = products.masked_fill(~texts.mask, -1).max(dim=3).values.float()
        log_weights, log_requirements = self.token_weights(queries.states).unbind(2)
        weights = log_weights.masked_fill(~queries.mask, _EXCLUDED).softmax(dim=1)
        requirements = log_requirements.sigmoid() * queries.mask
        return Scores(
            cosine=queries.vectors @ texts.vectors.T,
            late=torch.einsum("qi,qit->qt", weights, matches),
            missing=torch.einsum("qi,qit->qt", requirements, (0.5 - matches).relu().square()),
        )

    def combine(self, scores: Scores) -> Tensor:
        """Return the log odds of each text against "no answer"."""
        cosine, late, missing, null = self.score_weights
        return 12 * (cosine * scores.cosine + late * scores.late - missing * scores.missing - null)

    @torch.no_grad()
    def embed(self, texts: Sequence[str], segment: Segment) -> Tensor:
        size = 512 if DEVICE.type == "cuda" else 48
        chunks = (texts[start : start + size] for start in range(0, len(texts), size))
        return torch.cat([self.encode(chunk, segment).vectors for chunk in chunks])

    @torch.no_grad()
    def centre_tokens(self, texts: Sequence[str]) -> None:
        """Start with token vectors of mean 0, since a sign says little about a dimension with a large offset."""
        encoded = self.encode(texts, Segment.PASSAGE)
        self.token_projection.bias -= encoded.tokens[encoded.mask].mean(dim=0)


class Batch(NamedTuple):
    group_index: int
    example_indexes: list[int]


def train_encoder(
    weights_path: Path, tokenizer: Tokenizer, groups: Sequence[Group], options: EncoderOptions
) -> EncoderModel:
    torch.manual_seed(options.seed)
    rng = random.Random(options.seed)
    model = EncoderModel(weights_path, tokenizer, options).to(DEVICE).eval()
    groups = [group for group in groups if group.examples]
    model.centre_tokens([rng.choice(rng.choice(groups).texts) for _ in range(128)])
    hard_negatives = [_find_nearest_texts(model, group) if group.is_store else [] for group in groups]
    intents = [(query, INTENT_LABELS.index(label)) for label, query in read_fields(DATA_DIRECTORY / "intents.txt")]

    def compute_loss(batch: Batch) -> Tensor:
        group = groups[batch.group_index]
        examples = [group.examples[index] for index in batch.example_indexes]
        selected = {index for example in examples for index in (*example.answers, *example.negatives)}
        selected.update(rng.sample(range(len(group.texts)), min(options.extra_texts, len(group.texts))))
        if group.is_store:
            selected.update(rng.choice(hard_negatives[batch.group_index][index]) for index in batch.example_indexes * 2)
        text_indexes = sorted(selected)
        intent_queries, intent_labels = zip(*rng.sample(intents, options.batch_size // 6), strict=True)
        encoded = model.encode(
            [*(_vary_query(example.query, rng) for example in examples), *intent_queries], Segment.QUERY
        )
        queries = Encoded(*(part[: len(examples)] for part in encoded))
        scores = model.score(queries, model.encode([group.texts[index] for index in text_indexes], Segment.PASSAGE))
        is_answer, is_negative = _build_labels(examples, text_indexes, group.is_store)
        loss = sum(
            _compute_contrastive_loss(logits, is_answer, is_negative)
            for logits in (25 * scores.cosine, 35 * scores.late, model.combine(scores))
        )
        loss += options.null_weight * _compute_null_loss(model.combine(scores), is_answer, is_negative)
        intent_logits = model.intent(encoded.summaries[len(examples) :])
        return loss + 0.5 * functional.cross_entropy(intent_logits, torch.tensor(intent_labels, device=DEVICE))

    optimize(model, _plan_batches(groups, options, rng), compute_loss, options.learning_rate)
    return model


def _find_nearest_texts(model: EncoderModel, group: Group) -> list[list[int]]:
    texts = model.embed(group.texts, Segment.PASSAGE)
    queries = model.embed([example.query for example in group.examples], Segment.QUERY)
    return (queries @ texts.T).topk(min(_HARD_NEGATIVE_POOL, len(texts))).indices.tolist()


def _plan_batches(groups: Sequence[Group], options: EncoderOptions, rng: random.Random) -> list[Batch]:
    batches = []
    for _ in range(options.epochs):
        epoch = []
        for group_index, group in enumerate(groups):
            count = len(group.examples)
            if count < options.batch_size / 2 and rng.random() > 2 * count / options.batch_size:
                continue  # A small group would otherwise count for as much as a full batch.
            parts = np.array_split(rng.sample(range(count), count), max(1, round(count / options.batch_size)))
            epoch += [Batch(group_index, part.tolist()) for part in parts]
        batches += rng.sample(epoch, len(epoch))
    return batches


def _vary_query(query: str, rng: random.Random) -> str:
    return query.rstrip("?？.") if rng.random() < 0.25 else query


def _build_labels(examples: Sequence[Example], text_indexes: Sequence[int], is_store: bool) -> tuple[Tensor, Tensor]:
    columns = {text_index: column for column, text_index in enumerate(text_indexes)}
    is_answer = np.zeros((len(examples), len(columns)), bool)
    is_negative = np.zeros_like(is_answer)
    for row, example in enumerate(examples):
        is_answer[row, [columns[index] for index in example.answers]] = True
        # Outside a store, another line's text may well answer a query that its own line does not.
        is_negative[row] = is_store or bool(example.answers)
        is_negative[row, [columns[index] for index in example.negatives]] = True
        is_negative[row, [columns[index] for index in example.unlabelled if index in columns]] = False
    return torch.from_numpy(is_answer).to(DEVICE), torch.from_numpy(is_negative & ~is_answer).to(DEVICE)


def _compute_contrastive_loss(logits: Tensor, is_answer: Tensor, is_negative: Tensor) -> Tensor:
    """Each answer competes with all negatives, and not with the query's other answers."""
    negatives = logits.masked_fill(~is_negative, _EXCLUDED).logsumexp(dim=1, keepdim=True)
    shares = is_answer / is_answer.sum(dim=1, keepdim=True).clamp(min=1)
    return (functional.softplus(negatives - logits) * shares).sum() / shares.sum().clamp(min=1)


def _compute_null_loss(log_odds: Tensor, is_answer: Tensor, is_negative: Tensor) -> Tensor:
    """Push the best answer above 0, and all texts of an unanswerable query below it."""
    best_answer = log_odds.masked_fill(~is_answer, _EXCLUDED).logsumexp(dim=1)
    best_negative = log_odds.masked_fill(~is_negative, _EXCLUDED).logsumexp(dim=1)
    is_answerable = is_answer.any(dim=1)
    return torch.where(is_answerable, functional.softplus(-best_answer), 3 * functional.softplus(best_negative)).mean()
