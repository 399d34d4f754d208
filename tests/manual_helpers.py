"""Reads the manual's pages."""

import re
import runpy
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
generate = SimpleNamespace(**runpy.run_path(str(ROOT / "docs" / "generate.py")))
PAGES = [*generate.PAGES, ROOT / "CHANGELOG.md", *ROOT.glob("examples/*/README.md")]

FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


class Block(NamedTuple):
    language: str
    file_name: str
    """From a first line that is a comment with just a file's name."""
    text: str


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page):
    for language, text in FENCED.findall(read(page)):
        named = re.match(r"# ([\w/]+\.\w+)\n", text)
        yield Block(language, named[1], text[named.end() :]) if named else Block(language, "", text)


def name_of(page):
    return str(page.relative_to(ROOT))
