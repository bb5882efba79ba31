"""Finds the sentences that a user typed in a prompt, apart from what they pasted into it."""

import re

_MAX_SCANNED_LENGTH = 100_000
# Past this, the middle of a prompt is almost surely pasted, and only its first and last paragraphs are read.
_MAX_TYPED_LENGTH = 2_000
_MAX_SENTENCE_LENGTH = 500

_PASTED_BLOCK = re.compile(
    r"^[ \t]*(`{3,}|~{3,}).*?(?:^[ \t]*\1[ \t]*$|\Z)|\"\"\".*?(?:\"\"\"|\Z)|<([\w-]+)>.{0,5000}?</\2>", re.S | re.M
)
_PASTED_LINE = re.compile(
    r"""(?:\ {4}|\t)(?![ \t]*(?:[-*•]|\d+[.)])\ )           # Indented code.
      | \s*(?:[>$|+@{}]|\#|//|/\*|--\ |---|File\ "|at\ \S+[(:]) # A quotation, shell line, table, diff or comment.
      | \W{0,3}(?:\d{4}-\d\d-\d\d[T ]\d|\d\d:\d\d:\d\d)       # A timestamp.
      | \W{0,3}(?:ERROR|WARN(?:ING)?|INFO|DEBUG|FATAL|TRACE|FAILED|Traceback)
      | \W{0,3}(?:npm\ (?:ERR|WARN)|[\w.]*(?:Error|Exception):)
      | (?:error|warning|hint|fatal|From|To|Subject):[ ]
      | .*[;{]\s*$""",
    re.X,
)
_LIST_MARKER = re.compile(r"\s*(?:[-*•]|\d{1,2}[.)])\s+")
_SENTENCE_BREAK = re.compile(r"(?<=[.!?…])(?<!\be\.g\.)(?<!\bi\.e\.)(?<!\bvs\.)(?<!\b[DM]r\.)\s+|(?<=[。！？])")
_CLAUSE_BREAK = re.compile(r"(?<=[,;:])(?=\s)|(?=\s[-–—]\s)|(?<=[，；：])|(?=\s(?:and|but|btw|also)\s)")


def split_typed_sentences(prompt: str) -> list[str]:
    """Return each sentence as a substring of `prompt`, without code, logs and quoted blocks."""
    if len(prompt) > _MAX_SCANNED_LENGTH:
        prompt = f"{prompt[:_MAX_TYPED_LENGTH]}\n\n" + prompt[-_MAX_TYPED_LENGTH:].rpartition("\n\n")[2]
    lines = [line for line in _PASTED_BLOCK.sub("\n", prompt).splitlines() if not _PASTED_LINE.match(line)]
    text = "\n".join(lines).strip()
    if len(text) > _MAX_TYPED_LENGTH:
        first, *rest = re.split(r"\n\s*\n", text)
        last = [paragraph for paragraph in rest[-1:] if len(paragraph) <= _MAX_TYPED_LENGTH // 4]
        text = "\n".join(
            [first[: _MAX_TYPED_LENGTH // 2].rpartition(" ")[0] if len(first) > _MAX_TYPED_LENGTH else first, *last]
        )
    return [sentence for sentence in split_sentences(text) if len(sentence) <= _MAX_SENTENCE_LENGTH]


def split_sentences(text: str) -> list[str]:
    lines = (line[marker.end() :] if (marker := _LIST_MARKER.match(line)) else line for line in text.splitlines())
    return [sentence for line in lines for part in _SENTENCE_BREAK.split(line) if (sentence := part.strip())]


def split_clauses(sentence: str) -> list[str]:
    """Return parts whose concatenation is `sentence`."""
    return [clause for clause in _CLAUSE_BREAK.split(sentence) if clause]
