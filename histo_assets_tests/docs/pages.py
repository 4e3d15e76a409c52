"""The manual's pages, and the code in them."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@dataclass(frozen=True)
class Block:
    language: str
    text: str

    @property
    def commands(self):
        """Each as its words. An unlabelled block may be a diagram, so there only `histo` counts."""
        lines = self.text.replace("\\\n", " ").splitlines()
        if self.language not in ("sh", "bash", "shell"):
            lines = [line for line in lines if not self.language and line.startswith("histo ")]
        return [words for line in lines if (words := shlex.split(line, comments=True))]


def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))


def blocks(page):
    return [Block(token.info.strip(), token.content) for token in tokens(page) if token.type == "fence"]


def inline(page, *kinds):
    return [child for token in tokens(page) for child in token.children or () if child.type in kinds]


def anchors(page):
    """As GitHub names them."""
    found = tokens(page)
    titles = [found[at + 1].content for at, token in enumerate(found) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}
