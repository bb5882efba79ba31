"""The values that readers yield for each line or item of a file."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class ParseFailure:
    """Replaces a value that cannot be parsed. The values around it are still imported."""

    message: str
    is_unfinished: bool = False  # A last line without a line terminator, which its writer may still be appending to.


class UserLine(dict[str, Any]):
    """A line of the native format that its source attributes to the end user `user`."""

    def __init__(self, line: dict[str, Any], user: str) -> None:
        super().__init__(line)
        self.user = user


type ParsedValue = dict[str, Any] | list[Any] | str | float | bool | ParseFailure | None
type NumberedValues = Iterator[tuple[int, ParsedValue]]
