"""The kernels whose shaders differ between two builds."""

import streamlit as st

from gpuconform.report.diff.wording import counted
from gpuconform.store import queries
from gpuconform.store.files import Row
from gpuconform.store.parts import Part
from gpuconform.store.reader import Reader
from gpuconform_dashboard import controls, markup, shaders
from gpuconform_dashboard.markup import faint


def show(reader: Reader, before: Part, after: Part, name: str) -> None:
    """`name` is the parameter of the URL that chooses a kernel."""
    if before.kind != after.kind or before.edition == after.edition:
        return
    if traced := {row["kernel"]: row for row in queries.traced_kernel_changes(reader, before, after)}:
        _heading({kernel: len(row["case_ids"]) for kernel, row in traced.items()})
        _difference(traced[controls.choose("Kernel", name, list(traced))], before, after)
    elif (before.is_local_build or after.is_local_build) and (
        cases := queries.kernels_with_other_shaders(reader, before, after)
    ):
        _heading(cases)
        markup.text("These runs stored only a hash of each shader. For the diff, give the two builds to:")
        baseline = "EARLIER_BUILD" if before.target == after.target else before.target
        controls.commands(reader, ["run", "--target", after.target, "--baseline", baseline])


def _heading(cases: dict[str, int]) -> None:
    markup.heading("Kernels that changed", level=3)
    markup.text(", ".join(f"{kernel} ({counted(count, 'case')})" for kernel, count in cases.items()))


def _difference(row: Row, before: Part, after: Part) -> None:
    editions = before.edition, after.edition
    if not (row["shader_before"] and row["shader_after"]):
        markup.text(f"In these cases it runs only on {editions[bool(row['shader_after'])]}.")
        with st.expander("Its shader"):
            shaders.show_whole(row["shader_before"] or row["shader_after"])
        return
    for what in ("shader", "key"):
        if (old := row[f"{what}_before"]) != (new := row[f"{what}_after"]):
            markup.text(faint(f"Its {what} in the case {row['case_ids'][0]}:"))
            shaders.show_difference(old, new, editions)
