"""Converts records to passages. Embedding is slow, so it is done before a write acquires its lock."""

from collections.abc import Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from itertools import batched
from threading import Event

import numpy as np
from numpy.typing import NDArray

from wellkept.core.context import Engine
from wellkept.core.embedding_progress import report_embedding_progress
from wellkept.domain.records import Record, get_recall_expiry
from wellkept.embedding.vectors import Encoding, pack_sign_bits
from wellkept.storage.search import (
    KIND_FLAGS,
    PASSAGE_HEADER,
    PENDING_MODEL_ID,
    UNAVAILABLE_MODEL_ID,
    Flag,
    Passage,
    hash_filter_terms,
    hash_name,
)
from wellkept.text.lexical_features import compute_person_balance, has_name, has_question, has_time_reference
from wellkept.text.passages import split_passages
from wellkept.text.tokenization import STOP_TERMS, extract_language_terms, extract_terms

_ENCODING_BATCH_SIZE = 256  # Token vectors are large until they are reduced to bits.


@dataclass(frozen=True)
class _PreparedPassage:
    start: int
    end: int  # Equal to `start` for a title.
    terms: list[int]
    language_terms: list[int]
    flags: int
    vector: NDArray[np.int8] | None
    bits: bytes


@dataclass(frozen=True)
class PreparedPassages:
    """A record's text, split and embedded. It serves any record with the same text."""

    source: tuple[str | None, ...]
    embedding_model_id: int
    pieces: Sequence[_PreparedPassage]

    @property
    def is_pending(self) -> bool:
        return self.embedding_model_id in (PENDING_MODEL_ID, UNAVAILABLE_MODEL_ID)

    @property
    def lead_vector(self) -> NDArray[np.int8] | None:
        return self.pieces[0].vector if self.pieces else None


def is_indexed(record: Record) -> bool:
    return record.deleted_at is None and not record.is_sealed


def prepare_passages(
    engine: Engine, records: Sequence[Record], *, defer_embed: bool = False, stop: Event | None = None
) -> list[PreparedPassages]:
    """With `defer_embed`, or without the model, the passages have terms only and are marked as pending.

    A large record takes minutes, so setting `stop` ends the work with CancelledError.
    """
    spans = [_compute_spans(record) for record in records]
    texts = [_get_passage_text(record, *span) for record, parts in zip(records, spans, strict=True) for span in parts]
    encoder = None if defer_embed or not texts else engine.encoder_loader.get_encoder()
    model_id = engine.embedding_model_id if encoder else PENDING_MODEL_ID if defer_embed else UNAVAILABLE_MODEL_ID
    encodings: list[tuple[NDArray[np.int8] | None, bytes]] = []
    for batch in batched(texts, _ENCODING_BATCH_SIZE):
        if stop and stop.is_set():
            raise CancelledError
        encodings += map(_compact_encoding, encoder.encode_all(batch) if encoder else [None] * len(batch))
        if encoder:
            report_embedding_progress(len(encodings), len(texts))
    remaining = iter(encodings)
    return [
        PreparedPassages(
            get_passage_source(record),
            model_id if parts else engine.embedding_model_id,
            [_prepare_passage(record, *span, *next(remaining)) for span in parts],
        )
        for record, parts in zip(records, spans, strict=True)
    ]


def prepare_without_vectors(record: Record) -> PreparedPassages:
    """Return pending passages, which only their terms can find. This needs no model."""
    pieces = [_prepare_passage(record, *span, None, b"") for span in _compute_spans(record)]
    return PreparedPassages(get_passage_source(record), PENDING_MODEL_ID, pieces)


def needs_new_passages(old: Record, new: Record) -> bool:
    old_inputs, new_inputs = (
        (get_passage_source(record), hash_filter_terms(record.tags, record.extra), _compute_facets(record))
        for record in (old, new)
    )
    return old_inputs != new_inputs


def build_passages(record: Record, prepared: PreparedPassages) -> list[Passage]:
    record_terms = hash_filter_terms(record.tags, record.extra) + extract_terms(" ".join(record.tags))
    facets = _compute_facets(record)
    record_flags = KIND_FLAGS[record.kind] | (int(Flag.ASSISTANT) if record.role == "assistant" else 0)
    passages = []
    for index, piece in enumerate(prepared.pieces):
        scale = 0 if piece.vector is None else 1 / np.linalg.norm(piece.vector)
        flags = record_flags | piece.flags | (int(Flag.LEAD) if index == 0 else 0)
        header = np.array((record.seq, *facets, piece.start, piece.end, scale, len(piece.terms), flags), PASSAGE_HEADER)
        terms = piece.terms + piece.language_terms + record_terms
        passages.append(Passage(header, terms, prepared.embedding_model_id, piece.vector, piece.bits))
    return passages


def get_passage_source(record: Record) -> tuple[str | None, ...]:
    return (record.searchable_text, record.title, record.sender) if is_indexed(record) else ()


def _prepare_passage(
    record: Record, start: int, end: int, vector: NDArray[np.int8] | None, bits: bytes
) -> _PreparedPassage:
    text, flags = _get_passage_text(record, start, end), _compute_lexical_flags(record.searchable_text[start:end])
    return _PreparedPassage(start, end, extract_terms(text), extract_language_terms(text), flags, vector, bits)


def _compute_facets(record: Record) -> tuple[int, ...]:
    hashes = hash_name(record.project), hash_name(record.channel_id), hash_name(record.type, 4)
    return record.created_at, get_recall_expiry(record), *hashes, _compute_sender_term(record)


def _compute_sender_term(record: Record) -> int:
    """Return the term by which a query names the sender. "user" or "will" in a query names no one."""
    term = next(iter(extract_terms(record.sender or "")), 0)
    return 0 if term in STOP_TERMS or term in extract_terms(record.role or "") else term


def _compute_lexical_flags(text: str) -> int:
    person_balance = compute_person_balance(text)
    conditions = {
        Flag.QUESTION: has_question(text),
        Flag.PERSONAL: person_balance > 0,
        Flag.ADDRESSING: person_balance < 0,
        Flag.DATED: has_time_reference(text),
        Flag.NAMING: has_name(text),
    }
    return sum(flag for flag, is_set in conditions.items() if is_set)


def _compute_spans(record: Record) -> list[tuple[int, int]]:
    """A title is a passage of its own, so that it does not affect which memories count as similar."""
    if not is_indexed(record):
        return []
    has_separate_title = record.title is not None and record.title not in record.searchable_text
    return split_passages(record.searchable_text) + ([(0, 0)] if has_separate_title else [])


def _get_passage_text(record: Record, start: int, end: int) -> str:
    text = record.searchable_text[start:end] or record.title or ""
    return f"{record.sender}: {text}" if record.sender else text


def _compact_encoding(encoding: Encoding | None) -> tuple[NDArray[np.int8] | None, bytes]:
    return (None, b"") if encoding is None else (encoding.vector, pack_sign_bits(encoding.tokens).tobytes())
