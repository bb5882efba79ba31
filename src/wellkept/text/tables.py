"""Plain-text tables of counts."""

from collections.abc import Mapping, Sequence

from wellkept.text.markdown import format_preview


def sort_counts(counts: Mapping[str, int]) -> dict[str, int]:
    """Return `counts` by descending count, then by name."""
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))


def format_counts(counts: Mapping[str, int]) -> str:
    return format_table([(f"{count:,}", name) for name, count in counts.items()])


def format_table(rows: Sequence[Sequence[str]]) -> str:
    """Align all columns to the right, except the last, which holds a name."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([*map(str.rjust, row[:-1], widths[:-1], strict=True), format_preview(row[-1], 500)]) for row in rows
    )
