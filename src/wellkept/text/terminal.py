"""Converts a program's terminal output to plain text."""

import re

# ECMA-48 control sequences, operating system commands such as titles and links, and other escape sequences.
_ESCAPE_SEQUENCE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")


def strip_terminal_codes(text: str) -> str:
    """Remove escape sequences and control characters. A line that is redrawn after a CR keeps its last state."""
    lines = _CONTROL_CHARACTER.sub("", _ESCAPE_SEQUENCE.sub("", text)).split("\n")
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)
