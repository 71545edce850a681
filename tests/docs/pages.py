"""The manual's pages, and what each block of code on them is for.

| Fence | Meaning |
|---|---|
| `sh` | Run by bash |
| `console` | Each line after a `$` is run by bash, and must print the lines below it |
| `python` | Run. A comment that is a literal, after an expression, must be its value |
| `python`, opening with `# src/....py` | A quotation, which that file must hold |
| `json`; `text` directly under a block that is run | What that block prints |
| Other `text`, `math`, `mermaid`, indented | A diagram or a formula: it may hold no command |

In output, `...` stands for anything, and a decimal may be off by 2%.
"""

import re
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]


class Role(Enum):
    SHELL = auto()
    CONSOLE = auto()
    PYTHON = auto()
    QUOTATION = auto()
    OUTPUT = auto()
    FIGURE = auto()
    UNKNOWN = auto()


_RUN = {"sh": Role.SHELL, "console": Role.CONSOLE, "python": Role.PYTHON}


@dataclass(frozen=True)
class Block:
    place: str
    language: str
    role: Role
    text: str


class Page:
    def __init__(self, path):
        self.path, self.name = path, path.name
        self.text = path.read_text("utf-8")
        self._tokens = MarkdownIt().enable("table").parse(self.text)
        self._spans = [span for token in self._tokens for span in token.children or ()]

    @cached_property
    def blocks(self):
        return [
            Block(f"{self.name}:{token.map[0] + 1}", token.info, _role(token, above), token.content)
            for above, token in zip([None, *self._tokens], self._tokens, strict=False)
            if token.type in ("fence", "code_block")
        ]

    @property
    def inline_code(self):
        return [span.content for span in self._spans if span.type == "code_inline"]

    @property
    def links(self):
        targets = [span.attrGet("href") or span.attrGet("src") for span in self._spans]
        return [*filter(None, targets), *re.findall(r'<img src="([^"]+)"', self.text)]

    @property
    def anchors(self):
        """As GitHub makes them."""
        pairs = zip(self._tokens, self._tokens[1:], strict=False)
        headings = (title.content for token, title in pairs if token.type == "heading_open")
        return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in headings}


def _role(token, above):
    if token.info == "python" and re.match(r"# \S+/\S+\.py\n", token.content):
        return Role.QUOTATION
    if token.info in _RUN:
        return _RUN[token.info]
    if token.info == "json" or (token.info == "text" and above and above.info in _RUN):
        return Role.OUTPUT
    if token.info in ("text", "math", "mermaid") or token.type == "code_block":
        return Role.FIGURE
    return Role.UNKNOWN


_PATHS = (ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md")))
PAGES = [Page(path) for path in _PATHS]
