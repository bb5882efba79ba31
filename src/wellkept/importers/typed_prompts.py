"""Masks the rest of each prompt in a file of the native format after an unclosed `<private>`."""

from wellkept.importers.parse_results import NumberedValues
from wellkept.transcripts.markup import mask_private_text


def mask_typed_prompts(values: NumberedValues) -> NumberedValues:
    """Mask the messages whose role is `user` and that have no other sender. A line with an id is a stored record."""
    for number, line in values:
        if (
            isinstance(line, dict)
            and isinstance(line.get("content"), str)
            and line.get("channel")
            and not line.get("id")
            and (line.get("role"), line.get("sender") or "user") == ("user", "user")
        ):
            line["content"] = mask_private_text(line["content"])
        yield number, line
