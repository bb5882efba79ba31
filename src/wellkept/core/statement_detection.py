"""Finds the lasting statements in what a user typed: rules, preferences, decisions and facts."""

from itertools import islice
from typing import NamedTuple

from wellkept.embedding.classifier import Classifier, StatementScore
from wellkept.text.sentences import split_clauses, split_sentences, split_typed_sentences

LASTING_PROBABILITY = 0.6

_DOUBTFUL_PROBABILITY = 0.2
_MIN_CLAUSE_LENGTH = 16  # Of a clause that is a statement while the rest of its sentence is not.
_MAX_DEPENDENT_ANSWER_LENGTH = 60
_QUESTION_MARKS = ("?", "？")


class Statement(NamedTuple):
    text: str  # A substring of the prompt.
    memory_type: str
    question: str | None  # The agent's question, if this is a short answer to it.


def detect_statements(classifier: Classifier, agent_message: str, prompt: str) -> list[Statement]:
    """`agent_message` is the message before `prompt`, or an empty string."""
    sentences = [split_clauses(sentence) for sentence in split_typed_sentences(prompt)]
    if not sentences:
        return []
    last_sentences = split_sentences(agent_message[-400:])[-2:]
    question = next((text for text in reversed(last_sentences) if text.endswith(_QUESTION_MARKS)), None)
    all_clauses = [clause for clauses in sentences for clause in clauses]
    scores = iter(classifier.score_statements(" ".join(last_sentences) if question else "", all_clauses))
    statements = []
    for index, clauses in enumerate(sentences):
        clause_scores = list(islice(scores, len(clauses)))
        if len(sentences) > 1 and _DOUBTFUL_PROBABILITY <= max(clause_scores).probability < LASTING_PROBABILITY:
            # The tasks around a short rule lower its score, so it is also scored without them.
            clause_scores = [
                isolated._replace(probability=(isolated.probability + score.probability) / 2)
                for score, isolated in zip(clause_scores, classifier.score_statements("", clauses), strict=True)
            ]
        if selection := _select_lasting_text(clauses, clause_scores):
            is_answer = index == 0 and len(selection[0]) <= _MAX_DEPENDENT_ANSWER_LENGTH
            statements.append(Statement(*selection, question if is_answer else None))
    return statements


def _select_lasting_text(clauses: list[str], scores: list[StatementScore]) -> tuple[str, str] | None:
    """Return the lasting part of a sentence and its type.

    A sentence that is mostly lasting is kept whole, since a dropped clause could be its condition or its exception.
    """
    lengths = [len(clause) for clause in clauses]
    masses = [score.probability * length for score, length in zip(scores, lengths, strict=True)]
    memory_type = scores[masses.index(max(masses))].memory_type
    text = "".join(clauses)
    if sum(masses) < LASTING_PROBABILITY * sum(lengths) or text.endswith(_QUESTION_MARKS):
        indexes = [index for index, score in enumerate(scores) if score.probability >= LASTING_PROBABILITY]
        text = "".join(clauses[indexes[0] : indexes[-1] + 1]).strip(" ,;:-–—，；：") if indexes else ""
        if len(text.encode()) < _MIN_CLAUSE_LENGTH:
            return None
    return None if text.endswith((*_QUESTION_MARKS, ":")) else (text, memory_type)
