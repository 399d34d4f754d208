"""One finding: since when and where, its cause, how to reproduce it, and how to accept it."""

import functools
import re

import streamlit as st
from markupsafe import Markup

from gpuconform.core.errors import BadInput, one_line
from gpuconform.report import expect, repro
from gpuconform.report.diff.versions import Release, history_of
from gpuconform.report.diff.wording import counted
from gpuconform.store.files import Row
from gpuconform.store.parts import Part
from gpuconform.store.reader import Reader
from gpuconform_dashboard import controls, graph_drawing, labels, markup, tables, wrong_elements
from gpuconform_dashboard.address import comparison_url, url
from gpuconform_dashboard.markup import badge, faint, joined, lines, link, tag, when
from gpuconform_dashboard.shader_diff import side_by_side
from gpuconform_dashboard.stored import stored_evidence


def show(reader: Reader) -> None:
    finding_id = st.query_params.get("id", "").strip()
    seen = reader.sightings(finding_id)
    if not (matching := controls.matching(seen, st.query_params.to_dict())):
        place = "that run" if seen else "this store"
        raise BadInput(f"There is no finding {one_line(finding_id, 100)!r} in {place}.")
    part = matching[-1]
    row = reader.finding_in(part, finding_id)
    stored = stored_evidence(row)

    st.set_page_config(f"{one_line(finding_id, 80)} · {part.target} · gpuconform")
    markup.heading(labels.in_words(row), faint(f"{finding_id} · {row['kind']} · {part.target}"), level=1)
    left, right = st.columns(2, gap="large")
    with left:
        markup.heading("Trigger")
        of_model = [("Model", link(part.model, url("models", part))), *labels.model_facts(row)]
        markup.facts([*(of_model if part.model else []), *_trigger(row)])
    with right:
        markup.heading("History")
        markup.facts([*_standing(row), *_sightings(finding_id, seen), *_releases(reader, finding_id, part)])
    markup.heading("Result")
    st.code(row["message"] or row["summary"], None, wrap_lines=True)
    _reproduction(row)
    if stored:
        wrong_elements.show(stored)
    if row["shader_used"]:
        _shaders(row)
    markup.heading("Graph")
    graph_drawing.show(row, stored)
    _cases(row, part)
    # `check` heeds no expectations.
    if not (row["expected"] or part.model):
        _acceptance(reader, part, finding_id)


def _trigger(row: Row) -> list[tuple[str, object]]:
    *history, victim = row["trigger"]
    return [
        ("Run before it", lines(history)),
        ("Victim" if history else "Case", victim),
        ("They differ in", row["parameter"]),
        ("Mode, toggle", f"{row['mode']}, {row['toggle']}"),
        ("On the reference", row["reference_status"]),
    ]


def _standing(row: Row) -> list[tuple[str, object]]:
    return [
        ("State", badge("known", "known") if row["expected"] else badge("bad", "new")),
        ("Blame", labels.blame(row)),
        ("Upstream", row["link"] and labels.upstream(row)),
    ]


def _sightings(finding_id: str, seen: list[Part]) -> list[tuple[str, object]]:
    def sighting(part: Part) -> Markup:
        return link(when(part.started_at), url("finding", part, id=finding_id)) + f" on {part.target}"

    runs = counted(len({part.run_id for part in seen}), "run")
    return [
        ("First seen", sighting(seen[0])),
        ("Last seen", sighting(seen[-1]) + f", in {runs} in all"),
        ("Seen on", lines(sorted({labels.series(part) for part in seen}))),
    ]


def _releases(reader: Reader, finding_id: str, part: Part) -> list[tuple[str, object]]:
    history = history_of(reader, finding_id, part.kind)
    last_good, fixed_in, first_bad = history.last_good, history.fixed_in, history.bad[0]

    def marks(release: Release) -> Markup:
        """A clean release leads to the comparison, which always runs from the lower to the higher."""
        found = []
        if release.bad:
            found.append(link(badge("bad", release.version), url("finding", release.bad, id=finding_id)))
        if release.good:
            is_lower = history.releases.index(release) < history.releases.index(first_bad)
            sides = (release.good, release.against) if is_lower else (release.against, release.good)
            found.append(link(badge("good", release.version), comparison_url(*sides)))
        return joined(found, "") or badge("neutral", release.version)

    key = faint("✖ has it · ✔ its cases pass · ○ not known")
    return [
        ("Releases", joined([*map(marks, history.releases), key], "")),
        ("Last good version", marks(last_good) if last_good else "none that this store knows"),
        ("First bad version", first_bad.version),
        (
            "Fixed in",
            fixed_in and (f"a later run of {fixed_in.version}" if fixed_in.bad else marks(fixed_in)),
        ),
    ]


def _reproduction(row: Row) -> None:
    markup.heading("Reproduce")
    st.code(row["replay"], "bash", wrap_lines=True)
    if row["evidence"]:
        name = re.sub(r"[^\w-]", "_", row["finding_id"])
        archive = functools.partial(repro.archive, row)
        tables.download("Download the reproduction", archive, f"{name}.zip", "application/zip")
    else:
        markup.text("Its tensors were too large to store, so there is no reproduction to download.")


def _shaders(row: Row) -> None:
    markup.heading("One key, two shaders")
    if row["key"]:
        st.code(row["key"], None, wrap_lines=True)
    header = ("", "What the victim compiles when cold", "", "What it got from the cache")
    markup.table(header, side_by_side(row["shader_due"], row["shader_used"]), style="diff")
    with st.expander("Both shaders in full"):
        for column in ("shader_due", "shader_used"):
            st.code(row[column], "wgsl", line_numbers=True)


def _cases(row: Row, part: Part) -> None:
    markup.heading(f"Seen in {counted(len(row['case_ids']), 'case')}")
    cases = ({"Case": tables.case_url(part, case_id)} for case_id in row["case_ids"])
    tables.show(cases, Case="case")


def _acceptance(reader: Reader, part: Part, finding_id: str) -> None:
    markup.heading("Accept it")
    try:
        entries = "\n".join(expect.entries(reader, part, finding_id))
    except BadInput as error:
        markup.text(f"There is no entry to paste: {error}.")
        return
    markup.text(
        "To keep runs green until it is fixed, paste this into a file, and give that to ",
        tag("code", "run --expectations"),
        ". Write the cause as its ",
        tag("code", "reason"),
        ".",
    )
    st.code(entries, "toml", wrap_lines=True)
