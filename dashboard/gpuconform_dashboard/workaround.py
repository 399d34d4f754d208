"""The way round a checked model's fault, in the terminal's own snippets."""

import json

import streamlit as st

from gpuconform.core.errors import one_line
from gpuconform.report import snippets
from gpuconform.store.files import Row
from gpuconform.store.parts import Part
from gpuconform_dashboard import markup


def show(row: Row, part: Part) -> None:
    """`row` is of `models` or of `findings`."""
    if row["passing_release"]:
        markup.heading("Workaround", markup.faint(f"The model passes on {row['passing_release']}."))
    if not row["workaround"]:
        return
    options = json.loads(row["workaround"])
    settings = ", ".join(f"{key}={one_line(value, 200)}" for key, value in options.items())
    markup.heading("Workaround", markup.faint(f"The model passes with {settings}."))
    # Earlier releases stored only the options.
    stored = json.loads(row["snippets"] or "{}")
    for name, code in (stored or snippets.for_target(part.target, part.version, options)).items():
        markup.text(markup.faint(snippets.LABELS.get(name, name)))
        st.code(code, "python" if name == "python" else "javascript", wrap_lines=True)
