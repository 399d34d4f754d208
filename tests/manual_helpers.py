"""Reads the manual's pages."""

import re
import runpy
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from check_helpers import parsed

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
        named = re.match(r"(?:#|//) ([\w/]+\.\w+)\n", text)
        yield Block(language, named[1], text[named.end() :]) if named else Block(language, "", text)


def conv_of_six_channels():
    """The README's model.onnx."""
    weights = np.random.default_rng(0).standard_normal((8, 6, 3, 3), np.float32)
    return parsed('(float[1,6,8,8] x) => (float[1,8,6,6] y) { ["/stem/Conv"] y = Conv(x, w) }', w=weights)


def name_of(page):
    return str(page.relative_to(ROOT))
