"""The classes that the trained heads predict. Their order is part of the adapters' format."""

from enum import IntEnum


class Relation(IntEnum):
    """How a newer memory relates to an older one."""

    COMPATIBLE = 0
    REPLACES = 1
    RESTATES = 2


# Class 0 of the statement head is "not lasting", and these follow.
STATEMENT_TYPES = ("feedback", "preference", "identity", "decision", "fact", "procedure", "goal")

# What a query asks for: a present value, a replaced value, or a list of one type and state.
INTENT_LABELS = (
    "present",
    "earlier",
    *(f"list:{name}" for name in ("todo", "goal", "decision", "preference", "bug", "procedure", "feedback")),
    *(f"list:{name}" for name in ("identity", "event")),
    *(f"list:{name}:{state}" for name in ("todo", "goal", "bug") for state in ("open", "done")),
)
