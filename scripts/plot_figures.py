#!/usr/bin/env python3
"""Draws each plot of docs/figures.md from the table that follows it. With --check, only says which are stale.

Each row of the table becomes a line of the plot, and each column a kind of mark, on a logarithmic axis.
"""

from __future__ import annotations

import html
import math
import re
import sys
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"
WIDTH, LEFT, RIGHT, TOP, ROW = 780, 240, 740, 64, 30
# Shapes differ as well as colours, and marks are staggered, so that equal values all show.
MARKS = (
    '<rect x="-5" y="-5" width="10" height="10" fill="#d55e00"/>',
    '<path d="M0-6 6 5H-6Z" fill="#009e73"/>',
    '<circle r="5" fill="#0072b2"/>',
)


def text(x: float, y: float, anchor: str, words: str) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{html.escape(words)}</text>'


def mark(kind: int, x: float, y: float) -> str:
    return f'<g transform="translate({x:.0f} {y:.0f})">{MARKS[kind]}</g>'


def draw(title: str, table: str) -> str:
    heading, _, *rows = ([cell.strip(" `") for cell in line.split("|")[1:-1]] for line in table.splitlines())
    values = [[float(cell.split()[0].replace(",", "")) for cell in row[1:]] for row in rows]
    low, high = math.log10(min(map(min, values))), math.log10(max(map(max, values)))
    low, high = math.floor(low), high + 0.15
    bottom = TOP + ROW * len(rows)

    def place(value: float) -> float:
        return LEFT + (RIGHT - LEFT) * (math.log10(value) - low) / (high - low)

    parts = [f'<rect width="{WIDTH}" height="{bottom + 32}" fill="white"/>']
    parts.append(text(WIDTH / 2, 22, "middle", f"{title} (logarithmic scale; less is better)"))
    for kind, name in enumerate(heading[1:]):
        parts += [mark(kind, LEFT + 130 * kind, 44), text(LEFT + 130 * kind + 12, 49, "start", name)]
    for tick in (10.0**power for power in range(low, math.floor(high) + 1)):
        parts.append(f'<path d="M{place(tick):.0f} {TOP}V{bottom}" stroke="#999"/>')
        parts.append(text(place(tick), bottom + 20, "middle", f"{tick:,.10g}"))
    for number, row in enumerate(rows):
        y = TOP + ROW * (number + 0.5)
        parts.append(f'<path d="M{LEFT} {y:.0f}H{RIGHT}" stroke="#ddd"/>')
        parts.append(text(LEFT - 12, y + 5, "end", row[0]))
        parts += [mark(kind, place(value), y + 5 * (kind - 1)) for kind, value in enumerate(values[number])]
    size = f'width="{WIDTH}" height="{bottom + 32}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="14">'
    return "\n".join([opening, *parts, "</svg>\n"])


def main(check: bool) -> None:
    page = (DOCS / "figures.md").read_text(encoding="utf-8")
    for title, name, table in re.findall(r"!\[(.*)\]\((.*)\)\n\n((?:\|.*\n)+)", page):
        if not check:
            (DOCS / name).write_text(draw(title, table), encoding="utf-8")
        elif (DOCS / name).read_text(encoding="utf-8") != draw(title, table):
            sys.exit(f"docs/{name} does not show its table; run scripts/plot_figures.py")


if __name__ == "__main__":
    main(sys.argv[1:] == ["--check"])
