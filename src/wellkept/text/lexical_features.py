"""Cheap lexical features of passages and queries. Most of them support only English."""

import re

from wellkept.text.tokenization import extract_content_terms, extract_query_terms, extract_terms

_DAYS = "monday|tuesday|wednesday|thursday|friday|saturday|sunday"
_MONTHS = "january|february|march|april|june|july|august|september|october|november|december"  # "May" is ambiguous.
_PERIODS = "morning|night|day|week|weekend|month|year|spring|summer|autumn|fall|winter"

_FIRST_PERSON = re.compile(r"\b(?:i|me|my|we|our)\b")
_WRITER = re.compile(r"\b(?:i|me|my|user|ich|meine?|yo|mi|je|mon|я|меня|мо[йя])\b|我")
_SECOND_PERSON = re.compile(r"\byour?\b")
_TIME = re.compile(
    rf"\b(?:yesterday|today|tonight|tomorrow|ago|recently|since|20\d\d|{_DAYS}|{_MONTHS}"
    rf"|(?:last|next|this) (?:{_PERIODS}))\b"
)
_NAME = re.compile(r'[a-z] [A-Z][a-z]|["“][A-Z]')
_TIME_QUERY = re.compile(r"^\W*when\b|\bhow long\b|\b(?:what|which|how many) (?:date|day|time|week|month|year)s?\b")
_ABOUT_ASSISTANT = re.compile(
    r"\b(?:did|have|had|were) you\b|\byou(?:'ve| have| had)? (?:\w+[^e\W]ed|said|told|gave|wrote|made|found|sent)\b"
    r"|\byour (?:\w+ )?(?:answer|advice|suggestion|recommendation|explanation|plan|proposal)s?\b|\bthe assistant\b"
)
_TOPICLESS_TERMS = extract_content_terms(
    f"{_DAYS} {_MONTHS} {_PERIODS} may today yesterday last past ago during since "
    "happen go going done work discuss talk say said tell learn save anything everything something new "
    "passiert gemacht besprochen hice hicimos paso hablamos fait passe делал делали произошло обсуждали 做 发生 讨论"
)
_CAPITALIZED = re.compile(r"(?<=[\w,] )[A-Z]\w+")
_IDENTIFIER = re.compile(r"\d|_|\w[./:]\w\w|::|[a-z]{2}[A-Z][a-z]")
_NUMBERS = re.compile(r"(?<!\S)\d[\d-]*(?:st|nd|rd|th)?\b")
_ASKS_EARLIER_VALUE = re.compile(
    r"\b(?:previous(?:ly)?|former(?:ly)?|originally|used to|use to|(?:before|earlier)\W*$|(?:my|our|the) old)\b"
)
_ASKS_FIRST_VALUE = re.compile(r"\b(?:original(?:ly)?|initial(?:ly)?|first)\b")

_TYPE_WORDS = {
    "todo": "todo to-do task",
    "goal": "goal objective",
    "decision": "decision decided",
    "preference": "preference prefer",
    "bug": "bug",
    "procedure": "procedure",
    "feedback": "feedback",
    "identity": "identity",
    "event": "event",
    "observation": "observation",
    "fact": "fact",
    "note": "note",
    "failure_pattern": "failure pattern",
}
_TYPES_BY_TERM = {term: name for name, words in _TYPE_WORDS.items() for term in extract_content_terms(words)}
_OPEN_TERMS = extract_content_terms("open pending outstanding remaining left unfinished incomplete active not")
_DONE_TERMS = extract_content_terms("done completed finished closed achieved")
_LIST_FILLER_TERMS = extract_content_terms(
    "list show give get tell made make taken user user's project current known stored saved still far yet item please"
)


def has_question(text: str) -> bool:
    return "?" in text or "？" in text


def compute_person_balance(text: str) -> int:
    """Return the count of first-person words minus that of second-person words."""
    text = text.lower()
    return len(_FIRST_PERSON.findall(text)) - len(_SECOND_PERSON.findall(text))


def is_about_writer(text: str) -> bool:
    return _WRITER.search(text.lower()) is not None


def has_time_reference(text: str) -> bool:
    return _TIME.search(text.lower()) is not None


def has_name(text: str) -> bool:
    """Return whether `text` has a capitalized word within a sentence, or a quoted title."""
    return _NAME.search(text) is not None


def is_time_query(query: str) -> bool:
    return _TIME_QUERY.search(query.lower()) is not None


def is_about_assistant(query: str) -> bool:
    """Return True for "what did you recommend", and False for "can you recommend"."""
    return _ABOUT_ASSISTANT.search(query.lower()) is not None


def asks_earlier_value(query: str) -> bool:
    """Approximate the default encoder's intent head, for use with another model or without one."""
    return _ASKS_EARLIER_VALUE.search(query.lower()) is not None


def asks_first_value(query: str) -> bool:
    return _ASKS_FIRST_VALUE.search(query.lower()) is not None


def parse_list_request(query: str) -> tuple[str, bool | None] | None:
    """Return the memory type and the `done` state of a query that names nothing else, such as "open todos"."""
    terms = extract_content_terms(query)
    memory_types = {_TYPES_BY_TERM[term] for term in terms & _TYPES_BY_TERM.keys()}
    if len(memory_types) != 1 or terms - _TYPES_BY_TERM.keys() - _OPEN_TERMS - _DONE_TERMS - _LIST_FILLER_TERMS:
        return None
    return memory_types.pop(), False if terms & _OPEN_TERMS else True if terms & _DONE_TERMS else None


def extract_names(text: str) -> list[str]:
    """Return the capitalized words within sentences."""
    return _CAPITALIZED.findall(text)


def extract_name_terms(query: str) -> set[int]:
    return extract_content_terms(" ".join(extract_names(query))) - _TOPICLESS_TERMS


def is_identifier(word: str) -> bool:
    """Return whether `word` is a number, a path or a name from code, which only an exact match answers."""
    return _IDENTIFIER.search(word) is not None


def extract_identifier_terms(query: str) -> set[int]:
    return {term for word in query.split() if is_identifier(word) for term in extract_terms(word)[-1:]}


def remove_numbers(query: str) -> str:
    return _NUMBERS.sub("", query)


def has_topic(query: str) -> bool:
    """Return False for a query without a topic, such as "what happened?"."""
    return bool(extract_content_terms(query) & extract_query_terms(query).keys() - _TOPICLESS_TERMS)
