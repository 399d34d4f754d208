"""One finding: since when and where, its cause, how to reproduce it, and how to accept it."""

import difflib
import functools
import re
from collections.abc import Sequence

import streamlit as st
from markupsafe import Markup

from gpuconform.core.errors import BadInput, one_line
from gpuconform.report import expect, history, repro, triage
from gpuconform.report.diff.changes import is_listed
from gpuconform.report.diff.wording import counted
from gpuconform.store import queries
from gpuconform.store.files import Row
from gpuconform.store.parts import Part
from gpuconform.store.reader import Reader
from gpuconform_dashboard import (
    controls,
    graph_drawing,
    labels,
    markup,
    shaders,
    tables,
    workaround,
    wrong_elements,
)
from gpuconform_dashboard.address import comparison_url, url
from gpuconform_dashboard.markup import badge, faint, lines, link, tag, when
from gpuconform_dashboard.stored import stored_evidence

_SHADER_PIXELS = 420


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
    markup.heading(labels.in_words(row), faint(f"{finding_id} · {row['kind']} · {part.name}"), level=1)
    is_a_graph = row["trigger"][-1].startswith("Graph/")
    left, right = st.columns(2, gap="large")
    with left:
        markup.heading("Trigger")
        # The id of a generated graph spells out the graph, which its drawing shows better.
        if is_a_graph:
            graph_drawing.show(row, stored)
        of_model = [
            ("Model", link(part.model, url("models", part))),
            ("Bad nodes", lines(row["bad_nodes"] or ())),
        ]
        markup.facts([*(of_model if part.model else []), *_trigger(row)])
    with right:
        markup.heading("History")
        fault = triage.fault_on_target(reader, finding_id, part)
        markup.facts([*_standing(fault, row), *_history(reader, finding_id, part), *_sightings(seen)])
        if fault and fault.note and fault.part.selection.affected:
            markup.text("A run with --baseline leaves out the cases that trace alike. This rechecks them:")
            verdicts = queries.verdicts(reader, fault.part, {"finding": finding_id})
            ops = (f"--op={op}" for op in verdicts["op"].unique().to_pylist())
            controls.commands(reader, ["run", "--target", part.target, "--profile", fault.part.profile, *ops])
    markup.heading("Result")
    st.code(row["message"] or row["summary"], None, wrap_lines=True)
    workaround.show(row, part)
    _reproduction(row)
    if stored:
        wrong_elements.show(stored)
    if row["hazard_shader"]:
        _hazard(row)
    if row["shader_used"]:
        _collision(row)
    if row["shaders"]:
        _shaders(row)
    if not is_a_graph:
        markup.heading("Graph")
        graph_drawing.show(row, stored)
    _cases(row, part)
    if not is_listed(row, part):
        _acceptance(reader, part, finding_id)


def _trigger(row: Row) -> list[tuple[str, object]]:
    *history, victim = row["trigger"]
    return [
        ("Run before it", lines(history)),
        ("Victim" if history else "Case", victim),
        ("They differ in", row["parameter"]),
        ("Mode, toggle", f"{row['mode']}, {labels.toggle(row['toggle'])}"),
        ("It ran", row["stand_in"]),
        ("On the reference", row["reference_status"]),
        ("In the simulator", row["in_simulator"]),
    ]


def _standing(fault: triage.Fault | None, row: Row) -> list[tuple[str, object]]:
    """As it is now, whichever run the page shows."""
    state = fault and badge(labels.STATE_TONES[fault.state], fault.state) + faint(fault.note)
    return [
        ("State", state or "later runs file its cases under another finding"),
        ("Known fault", row["differs"] and f"{row['reason']}" + faint(f"But {row['differs']}.")),
        ("Blame", labels.blame(row)),
        ("Upstream", row["link"] and labels.upstream(row)),
    ]


def _history(reader: Reader, finding_id: str, part: Part) -> list[tuple[str, object]]:
    streak = history.across_editions(reader, finding_id, part)
    last_good, fixed_in, first_bad = streak.last_good(reader), streak.fixed_in(reader), streak.bad[0]

    def run(tone: str, shown: Part, address: str) -> Markup:
        edition = badge(tone, shown.edition or shown.target)
        return edition + link(when(shown.started_at), address) + faint(_what_and_where(shown, part))

    def first_like(good: Part, bad: Sequence[Part]) -> Part:
        return next((each for each in bad if each.scope == good.scope), bad[0])

    turn = streak.became_new(reader, part)
    broke = last_good and comparison_url(last_good, first_like(last_good, streak.bad))
    mended = fixed_in and comparison_url(first_like(fixed_in, streak.bad[::-1]), fixed_in)
    return [
        (
            "Last good run",
            run("good", last_good, url("matrix", last_good)) if last_good else "none in this store",
        ),
        ("First bad run", run("bad", first_bad, url("finding", first_bad, id=finding_id))),
        ("Between them", broke and link("what broke", broke)),
        ("New since", turn and run("bad", turn[1], comparison_url(*turn))),
        ("Fixed in", fixed_in and mended and run("good", fixed_in, mended)),
    ]


def _what_and_where(run: Part, page_of: Part) -> str:
    elsewhere = "" if run.target == page_of.target or not run.is_local_build else labels.short(run.target)
    return " · ".join(filter(None, [labels.what_ran(run), elsewhere, run.run_id]))


def _sightings(seen: list[Part]) -> list[tuple[str, object]]:
    runs = counted(len({part.run_id for part in seen}), "run")
    return [
        ("Seen in", f"{runs}, the last on " + when(seen[-1].started_at)),
        ("Seen on", lines(sorted({labels.series(part) for part in seen}))),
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


def _hazard(row: Row) -> None:
    markup.heading("The lines with a hazard")
    shaders.show_marked(row["hazard_shader"], row["hazard_lines"])
    with st.expander("The whole shader"):
        shaders.show_whole(row["hazard_shader"])


def _collision(row: Row) -> None:
    markup.heading("One key, two shaders")
    if row["key"]:
        st.code(row["key"], None, wrap_lines=True)
    headings = "What the victim compiles when cold", "What it got from the cache"
    shaders.show_difference(row["shader_due"], row["shader_used"], headings)
    with st.expander("Both shaders in full"):
        shaders.show_whole(row["shader_due"])
        shaders.show_whole(row["shader_used"])


def _shaders(row: Row) -> None:
    markup.heading("Shaders that ran")
    if suspects := row["kernels_not_when_passing"]:
        markup.text(
            f"The nearest passing case, {row['nearest_passing']}, does not run {', '.join(suspects)}."
        )
    ran = {f"{place}: {shader['kernel']}": shader for place, shader in enumerate(row["shaders"], 1)}

    def suspicion(name: str) -> tuple[bool, float]:
        """The op's own kernel is likelier at fault than one that only changes the layout for it."""
        kernel = ran[name]["kernel"]
        return kernel in (suspects or ()), difflib.SequenceMatcher(None, kernel, row["op"]).ratio()

    shader = ran[controls.choose("Kernel", "shader", list(ran), default=max(ran, key=suspicion))]
    markup.text(lines(map(faint, shader["dispatches"] or ())))
    with st.container(height=_SHADER_PIXELS):
        shaders.show_whole(shader["source"])


def _cases(row: Row, part: Part) -> None:
    markup.heading(f"Seen in {counted(len(row['case_ids']), 'case')}")
    tables.show(row["case_ids"], lambda case_id: {"Case": tables.case_link(part, case_id)}, "cases", size=20)


def _acceptance(reader: Reader, part: Part, finding_id: str) -> None:
    markup.heading("Accept it")
    try:
        entries = "\n".join(expect.entries(reader, part, finding_id))
    except BadInput as error:
        markup.text(f"There is no entry to paste: {error}.")
        return
    markup.text(
        "To keep runs green until it is fixed, paste this into a file, and give that to ",
        tag("code", f"{'check' if part.model else 'run'} --expectations"),
        ". Write the cause as its ",
        tag("code", "reason"),
        ".",
    )
    st.code(entries, "toml", wrap_lines=True)
