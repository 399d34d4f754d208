"""Runs the manual's examples as a reader would. docs/architecture.md says which."""

import doctest
import os
import re
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

from manual_helpers import PAGES, ROOT, blocks, conv_of_six_channels, name_of

# store.md reads the store that the tutorial leaves.
FOLLOWED_BY = {"docs/tutorial.md": ["docs/store.md"]}
WITH_COMMANDS = [name_of(page) for page in PAGES if any(b.language == "console" for b in blocks(page))]

COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
RUN_ID = r"\d{8}T\d{6}Z-\w+"
# A number within a name, a version or a case's id has to be exact.
NUMBER = r"(?<![\w@.=(])-?\d[\d,]*(\.\d+)?(e[-+]\d+)?(?![\w.])"


def shows(printed, shown):
    want, got = (re.sub(f"{RUN_ID}|{NUMBER}", "#", text) for text in (shown, printed))
    return doctest.OutputChecker().check_output(want, got, doctest.ELLIPSIS)


def run(command, shown):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    ended = subprocess.run(
        ["bash", "-o", "pipefail", "-c", command],
        env=os.environ | {"PATH": path},
        capture_output=True,
        encoding="utf-8",
        timeout=600,
    )
    status = re.search(r"# exits (\d+)$", command)
    # Progress and downloads are on stderr, and so is a script's traceback.
    printed, account = ended.stdout or ended.stderr, f"$ {command}\n{ended.stdout}{ended.stderr}"
    assert ended.returncode == (int(status[1]) if status else 0), account
    assert shows(printed, shown), account


@pytest.mark.parametrize("page", WITH_COMMANDS)
def test_commands_print_what_the_page_shows(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(conv_of_six_channels(), "model.onnx")
    for block in blocks(page):
        if block.file_name and not (ROOT / block.file_name).exists():
            Path(block.file_name).write_text(block.text, encoding="utf-8")
        elif block.language == "console":
            assert block.text.startswith("$ ")
            for command, shown in COMMAND.findall(block.text):
                run(command, shown)
    for sequel in FOLLOWED_BY.get(page, []):
        for block in (block for block in blocks(sequel) if block.language == "python"):
            exec(block.text, {})


def test_the_pages_that_teach_have_commands():
    taught = {f"docs/{name}.md" for name in ("tutorial", "upstream", "nightly", "extending")}
    assert {"README.md", *taught} <= set(WITH_COMMANDS)


@pytest.mark.parametrize(
    ("printed", "agrees"),
    [
        ("ort@0.5.0: 31 pass, -2.5e-07 in k=7\n", True),
        ("ort@0.4.0: 29 pass, 1.5 in k=7\n", False),
        ("ort@0.5.0: 29 crash, 1.5 in k=7\n", False),
        ("ort@0.5.0: 29 pass, 1.5 in k=8\n", False),
    ],
)
def test_only_counts_and_measured_values_may_differ(printed, agrees):
    assert shows(printed, "ort@0.5.0: 29 pass, 1.5 in k=7\n") is agrees
