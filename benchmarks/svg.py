"""What the charts have in common."""

from collections.abc import Iterable
from html import escape

MARGIN = 20
INK, MUTED, GRID = "#1f2328", "#59636e", "#e4e8ec"


def picture(title: str, summary: str, width: int, height: int, parts: Iterable[str]) -> str:
    """`summary` is for readers who can't see it."""
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" role="img" font-family="Helvetica, Arial, sans-serif">',
        f"<title>{escape(title)}</title>",
        f"<desc>{escape(summary)}</desc>",
        f'<rect width="{width}" height="{height}" rx="6" fill="#fff"/>',
        text(MARGIN, 32, title, size=17, bold=True),
    )
    return "\n".join([*head, *parts, "</svg>\n"])


def text(
    x: float,
    y: float,
    words: str,
    colour: str = INK,
    *,
    size: int = 13,
    bold: bool = False,
    anchor: str = "start",
) -> str:
    style = f'font-size="{size}" fill="{colour}" text-anchor="{anchor}"'
    weight = ' font-weight="bold"' if bold else ""
    return f'<text x="{x:.1f}" y="{y:g}" {style}{weight}>{escape(words)}</text>'
