"""Draw bar charts side by side, sharing their rows, as one SVG."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

LABEL_WIDTH, PANEL_WIDTH, BAR_WIDTH = 240, 180, 125
HEADER_HEIGHT, ROW_HEIGHT, BAR_HEIGHT, MARGIN = 56, 24, 15, 16
ACCENT_COLOUR, NEUTRAL_COLOUR, TEXT_COLOUR, MUTED_COLOUR = "#0b6bcb", "#aeb6bf", "#1f2328", "#59636e"


@dataclass(frozen=True)
class Panel:
    title: str
    subtitle: str
    values: dict[str, float]  # By row; a row may have none.
    max_value: float  # The value of a bar of full width.
    digits: int


def draw_chart(panels: Sequence[Panel], highlighted_prefix: str) -> str:
    """Return the SVG. Rows whose label starts with `highlighted_prefix` are highlighted."""
    rows = list(dict.fromkeys(row for panel in panels for row in panel.values))
    width, height = LABEL_WIDTH + PANEL_WIDTH * len(panels), HEADER_HEIGHT + ROW_HEIGHT * len(rows) + MARGIN // 2
    elements = [
        f"<title>{escape('; '.join(f'{panel.title}, {panel.subtitle}' for panel in panels))}</title>",
        # An opaque background keeps the chart readable on a dark page.
        f'<rect width="{width}" height="{height}" rx="6" fill="#fff"/>',
    ]
    for row_index, row in enumerate(rows):
        elements.append(
            _draw_text(
                MARGIN, HEADER_HEIGHT + ROW_HEIGHT * row_index + 12, row, bold=row.startswith(highlighted_prefix)
            )
        )
    for column, panel in enumerate(panels):
        x = LABEL_WIDTH + PANEL_WIDTH * column
        elements += [_draw_text(x, 24, panel.title, bold=True), _draw_text(x, 41, panel.subtitle, colour=MUTED_COLOUR)]
        for row_index, row in enumerate(rows):
            if row not in panel.values:
                continue
            y, value = HEADER_HEIGHT + ROW_HEIGHT * row_index, panel.values[row]
            is_highlighted = row.startswith(highlighted_prefix)
            length = round(BAR_WIDTH * value / panel.max_value, 1)
            fill = ACCENT_COLOUR if is_highlighted else NEUTRAL_COLOUR
            elements += [
                f'<rect x="{x}" y="{y}" width="{length}" height="{BAR_HEIGHT}" fill="{fill}"/>',
                _draw_text(x + length + 5, y + 12, f"{value:.{panel.digits}f}", bold=is_highlighted),
            ]
    opening_tag = (
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="Helvetica, Arial, sans-serif" font-size="13">'
    )
    return "\n".join([opening_tag, *elements, "</svg>\n"])


def _draw_text(x: float, y: float, text: str, *, bold: bool = False, colour: str = TEXT_COLOUR) -> str:
    weight = ' font-weight="bold"' if bold else ""
    return f'<text x="{x:g}" y="{y:g}" fill="{colour}"{weight}>{escape(text)}</text>'
