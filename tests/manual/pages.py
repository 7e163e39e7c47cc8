"""Reads the manual's Markdown: its blocks, headings and links."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

SOURCE = Path(__file__).resolve().parents[2]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


class Block(NamedTuple):
    line: int
    language: str
    text: str
    needs: str | None  # From a comment <!-- needs: WORD --> above it.
    file: str | None  # From a paragraph above it that ends with: as `NAME`:


def guide_pages(root: Path = SOURCE) -> list[Path]:
    return sorted(root.glob("docs/guide/*.md"))


def all_pages(root: Path = SOURCE) -> list[Path]:
    return sorted([*root.glob("*.md"), *root.glob("docs/**/*.md")])


def read_blocks(page: Path) -> list[Block]:
    text = page.read_text(encoding="utf-8")
    blocks = []
    for fence in FENCE.finditer(text):
        above = text[: fence.start()]
        needs = re.search(r"<!-- needs: (.*) -->\n$", above)
        file = re.search(r"\bas\s`([^`]+)`:\n\n$", above)
        line = above.count("\n") + 1
        blocks.append(Block(line, fence[1], fence[2], needs[1] if needs else None, file[1] if file else None))
    return blocks


def prose(page: Path) -> str:
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def anchors(page: Path) -> set[str]:
    """As GitHub makes them of the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page: Path) -> list[tuple[Path, str]]:
    """The file and the anchor of each link that does not lead to the web."""
    without_code = re.sub(r"`[^`\n]*`", "", prose(page))
    targets = (target.partition("#") for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", without_code))
    return [((page.parent / file).resolve() if file else page, anchor) for file, _, anchor in targets]
