"""One finding: since when and where, its cause, and how to reproduce it."""

import functools
import re

import numpy as np
import streamlit as st

from gpuconform.core.errors import BadInput, one_line
from gpuconform.report import repro
from gpuconform.report.diff.versions import versions_of
from gpuconform.report.diff.wording import counted
from gpuconform.store.files import Row
from gpuconform.store.parts import Part
from gpuconform.store.reader import Reader
from gpuconform_dashboard import heat_map, labels, markup
from gpuconform_dashboard.address import comparison_url, url
from gpuconform_dashboard.markup import badge, faint, joined, link, tag, when
from gpuconform_dashboard.shader_diff import side_by_side

_DIFF_LINES, _CASES, _ELEMENTS = 400, 200, 6


def show(reader: Reader) -> None:
    finding_id = st.query_params.get("id", "").strip()
    seen = reader.sightings(finding_id)
    asked = [st.query_params.get(name) for name in ("run", "target", "environment")]
    matching = [p for p in seen if all(a in (None, v) for a, v in zip(asked, p.origin.values(), strict=True))]
    if not matching:
        raise BadInput(
            f"There is no finding {one_line(finding_id, 100)!r} in {'that run' if seen else 'this store'}."
        )
    part = matching[-1]
    row = reader.finding_in(part, finding_id)

    markup.heading(
        one_line(row["summary"], 240), faint(f"{finding_id} · {row['kind']} · {part.target}"), level=1
    )
    left, right = st.columns(2, gap="large")
    with left:
        markup.heading("Trigger")
        markup.facts(_trigger(row))
    with right:
        markup.heading("History")
        markup.facts(_history(reader, row, part, seen))
    markup.heading("Reproduce")
    st.code(row["replay"], "bash", wrap_lines=True)
    if row["evidence"]:
        name = re.sub(r"[^\w-]", "_", finding_id)
        st.download_button(
            "Download the reproduction",
            functools.partial(repro.archive, row),
            f"{name}.zip",
            "application/zip",
            on_click="ignore",
        )
        _wrong_elements(row)
    else:
        markup.text("Its tensors were too large to store, so there is no reproduction to download.")
    if row["shader_used"]:
        _shaders(row)
    markup.heading("Graph")
    st.code(row["graph"] or "", None, wrap_lines=True)
    markup.heading(f"Seen in {counted(len(row['case_ids']), 'case')}")
    cases = ([link(case, url("cases", part, contains=case))] for case in row["case_ids"][:_CASES])
    markup.table(["Case"], cases, total=len(row["case_ids"]))


def _trigger(row: Row) -> list[tuple[str, object]]:
    *history, victim = row["trigger"]
    return [
        ("Poisoned by", joined((tag("div", step) for step in history), "")),
        ("Victim" if history else "Case", victim),
        ("They differ in", row["parameter"]),
        ("Mode, toggle", f"{row['mode']}, {row['toggle']}"),
        ("Result", one_line(row["message"], 600)),
        ("On the reference", row["reference_status"]),
    ]


def _history(reader: Reader, row: Row, part: Part, seen: list[Part]) -> list[tuple[str, object]]:
    def sighting(other: Part) -> object:
        address = url("finding", other, id=row["finding_id"])
        return joined([link(when(other.started_at), address), f"on {other.target}"], " ")

    def clean(other: Part | None) -> object:
        return other and link(
            badge("good", f"{other.version}, run {other.run_id}"), comparison_url(part, other)
        )

    versions, address = versions_of(reader, row["finding_id"]), row["link"] or ""
    return [
        (
            "Status",
            badge("known", "known") + (row["reason"] or "")
            if row["expected"]
            else badge("bad", "unexpected"),
        ),
        ("Report", link(address, address) if address.startswith("https://") else address),
        ("First seen", sighting(seen[0])),
        (
            "Last seen",
            joined([sighting(seen[-1]), f"in {counted(len({p.run_id for p in seen}), 'run')} in all"]),
        ),
        ("Last good version", clean(versions.last_good)),
        (
            "First bad version",
            versions.bad[0] + ("" if versions.last_good else " (no earlier one is known to be good)"),
        ),
        ("Last bad version", versions.bad[-1] if len(versions.bad) > 1 else ""),
        ("Fixed in", clean(versions.fixed_in)),
        ("Seen on", joined(map(functools.partial(tag, "div"), sorted({labels.series(p) for p in seen})), "")),
    ]


def _wrong_elements(row: Row) -> None:
    for number, output in enumerate(heat_map.outputs_in(row)):
        if output.actual.shape != output.expected.shape:
            shapes = f"{list(output.actual.shape)}, not {list(output.expected.shape)}"
            markup.text(f"Output {number} has the shape {shapes}.")
        elif (wrong := output.wrong).any():
            about = f"{np.count_nonzero(wrong):,} of {wrong.size:,} in output {number}, {output.actual.dtype}"
            markup.heading("Wrong elements", faint(f"{about} {list(wrong.shape)}. ✖ marks where they lie."))
            places = [np.unravel_index(flat, wrong.shape) for flat in np.flatnonzero(wrong)[:_ELEMENTS]]
            bound = np.broadcast_to(output.bound, wrong.shape)
            rows = (
                [
                    str(list(map(int, at))),
                    str(output.expected[at]),
                    str(output.actual[at]),
                    f"{bound[at]:.3g}",
                ]
                for at in places
            )
            with st.container(horizontal=True, gap="large"):
                st.altair_chart(heat_map.chart(wrong), width="content")
                with st.container(width=440):
                    markup.table(("Index", "Expected", "Actual", "Bound"), rows, total=int(wrong.sum()))


def _shaders(row: Row) -> None:
    markup.heading("One key, two shaders")
    if row["key"]:
        st.code(row["key"], None, wrap_lines=True)
    lines = list(side_by_side(row["shader_due"], row["shader_used"]))
    header = ("", "What the victim compiles when cold", "", "What it got from the cache")
    markup.table(header, lines[:_DIFF_LINES], total=len(lines), style="diff")
