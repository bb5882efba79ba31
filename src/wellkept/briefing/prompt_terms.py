"""Tells what a prompt is about from the words that only steer a conversation."""

import re

from wellkept.text.tokenization import extract_content_terms

_SUBJECTLESS_PROMPT = re.compile(r"\s*(?:[A-Za-z0-9]|/[\w:-]+)[\s.!?]*")
# Words that steer a conversation without being about anything.
_STEERING_TERMS = extract_content_terms(
    """ahead alright anyway awesome carry cheers continue cool done don't else excellent fine go good great hello help
    hey hi hmm keep lgtm let let's look make next nice no nope not now ok okay one perfect please proceed redo retry
    right sense sorry sound still stop sure thank thanks thing thx try undo wait well work wrong yeah yep yes"""
)
# Words of the routine tasks of every coding conversation.
_ROUTINE_TERMS = extract_content_terms(
    """add bug change check code comment commit create diff error explain fail file fix folder function implement last
    line list mean new push read refactor remove rename review run script show summarize test update use write"""
)


def extract_subject_terms(text: str) -> set[int]:
    """Return no terms for the likes of "thanks" and "ok, continue", a choice such as "2", or a bare slash command."""
    return set() if _SUBJECTLESS_PROMPT.fullmatch(text) else extract_content_terms(text) - _STEERING_TERMS


def is_routine(terms: set[int]) -> bool:
    return terms <= _ROUTINE_TERMS
