"""Masks credentials and `<private>` spans, in time linear in the length of the text."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate, chain
from typing import Any

from wellkept.text.secret_commands import find_command_secrets
from wellkept.text.secret_formats import find_formatted_secrets
from wellkept.text.secret_labels import find_field_secret, find_labelled_secrets
from wellkept.text.secret_private_tags import find_private_spans
from wellkept.text.secret_protocols import find_protocol_secrets
from wellkept.text.secret_spans import MARKER_PREFIX, Span, compile_pattern
from wellkept.text.secret_values import Grade, grade_value

# A marker can change how the text beside it parses, so masking repeats until the text is stable. Ordinary text with
# secrets is stable after one pass. The limit keeps the time linear.
_MAX_PASSES = 6
_ANSI_CODE = r"(?:\x1b|\\(?:e|033|x1[bB]|u001[bB]))\[[0-9;]{0,24}[mK]"


class Masker:
    """Masks any number of texts, and records the kinds of secret that it found."""

    def __init__(self) -> None:
        self._found: dict[str, None] = {}

    @property
    def found(self) -> tuple[str, ...]:
        return tuple(self._found)

    def text(self, text: str, *, is_typed_prompt: bool = False, is_identifier: bool = False) -> str:
        """Replace each secret by `[masked KIND]`, and keep every other character.

        With `is_typed_prompt`, an unclosed `<private>` outside code is masked to the end of `text`.
        With `is_identifier`, words after a label, as in `auth-token:rotation`, are a name and no secret.
        """
        for _ in range(_MAX_PASSES):
            masked = self._replace_spans(text, find_private_spans(text, is_typed_prompt=is_typed_prompt))
            context_spans = _find_in_context(masked, is_identifier=is_identifier)
            masked = self._replace_spans(masked, chain(find_formatted_secrets(masked), context_spans))
            if masked == text:
                break
            text = masked
        return text

    def optional(self, text: str | None) -> str | None:
        return text and self.text(text)

    def json(self, value: Any) -> Any:
        """Mask every string in `value`, keys included, and every value whose key is a label such as `password`."""
        return self._mask_field("", value)

    def _mask_field(self, name: str, value: Any) -> Any:
        if isinstance(value, Mapping):
            return self._mask_mapping(name, value)
        if isinstance(value, list | tuple):
            # In an argument list, `--password` labels the next item.
            names = [name, *(item if isinstance(item, str) and item.startswith("--") else name for item in value)]
            return [self._mask_field(item_name, item) for item_name, item in zip(names, value, strict=False)]
        if isinstance(value, str):
            value = self.text(value)
        if isinstance(value, str | int) and (span := find_field_secret(name, str(value))):
            return self._replace_spans(str(value), [span])
        return value

    def _mask_mapping(self, name: str, mapping: Mapping[Any, Any]) -> dict[Any, Any]:
        # The label of `value` is its sibling, as in {"name": "DB_PASSWORD", "value": ...}, or else the parent key.
        value_name = str(mapping.get("name") or mapping.get("key") or name)
        masked: dict[Any, Any] = {}
        for index, (key, item) in enumerate(mapping.items()):
            masked_key = self.text(key) if isinstance(key, str) else key
            while masked_key != key and (masked_key in masked or masked_key in mapping):
                masked_key += f" {index + 1}"  # Two secret keys have the same marker, and both items must remain.
            masked[masked_key] = self._mask_field(value_name if key == "value" else str(masked_key), item)
        return masked

    def _replace_spans(self, text: str, spans: Iterable[Span]) -> str:
        """Overlapping spans get one marker: that of the first by `start`, then by order in `spans`."""
        parts, position = [], 0
        for start, end, kind in sorted(spans, key=lambda span: span.start):
            if start >= position:
                self._found[kind] = None
                parts += [text[position:start], f"{MARKER_PREFIX} {kind}]"]
            position = max(position, end)
        return "".join(parts) + text[position:]


def _is_name_segment(text: str, span: Span) -> bool:
    return text[span.start - 1] == ":" and grade_value(text[span.start : span.end]) < Grade.MIXED


def _find_in_context(text: str, *, is_identifier: bool) -> Iterator[Span]:
    """Find the secrets that their context identifies. ANSI codes, as `grep` and `jq` print them, are skipped."""
    codes = list(compile_pattern(_ANSI_CODE).finditer(text)) if "[" in text else []
    plain = compile_pattern(_ANSI_CODE).sub("", text) if codes else text
    removed_lengths = [0, *accumulate(len(code[0]) for code in codes)]
    code_offsets = [code.start() - removed for code, removed in zip(codes, removed_lengths, strict=False)]
    # U+0130 is the only character whose lower case is longer, which would shift the offsets.
    lowercase = plain.replace("İ", "I").lower()
    labelled_spans = (
        span
        for span in find_labelled_secrets(plain, lowercase)
        if not (is_identifier and _is_name_segment(plain, span))
    )
    for spans in (find_protocol_secrets(plain, lowercase), find_command_secrets(plain, lowercase), labelled_spans):
        for start, end, kind in spans:
            yield Span(
                start + removed_lengths[bisect_right(code_offsets, start)],
                end + removed_lengths[bisect_left(code_offsets, end)],
                kind,
            )
