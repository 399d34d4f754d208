"""A run of `check`: its models side by side, and a report on one of them."""

import json

import streamlit as st

from gpuconform.core.errors import one_line
from gpuconform.core.status import Status
from gpuconform.report.diff.wording import counted
from gpuconform.store import queries
from gpuconform.store.files import Row
from gpuconform.store.parts import Part
from gpuconform.store.reader import Reader
from gpuconform_dashboard import controls, graph_drawing, labels, markup, tables, workaround
from gpuconform_dashboard.address import url
from gpuconform_dashboard.markup import badge, joined, lines, link
from gpuconform_dashboard.stored import stored_evidence


def show(reader: Reader) -> None:
    if not (checks := [part for part in reader.parts if part.model]):
        raise controls.NothingYet("This store has no checked model yet.", ["check", "MODEL.onnx"])
    part = controls.choose_part(reader, checks)
    every = reader.scanner.rows("models", part.run_id)
    if len(every) > 1:
        markup.heading(f"{part.model}, side by side")
        tables.show(every, _side_by_side, "models")
    # An unfinished run has no rows there, nor has one of an earlier release.
    stored = {row["model"]: row for row in every if part.origin.items() <= row.items()}
    names = list(stored or part.selection.models or [part.model])
    failing = (name for name, row in stored.items() if Status(row["status"]).fails)
    asked = st.query_params.get("model", "")
    model = asked if asked in names else next(failing, names[0])
    _report(reader, part, model, stored.get(model))


def _side_by_side(row: Row) -> tables.Cells:
    status, cells = Status(row["status"]), json.loads(row["summary"])
    where = {"run": row["run_id"], "target": row["target"], "environment": row["environment"]}
    return dict(cells) | {
        "Model": link(row["model"], url("models", None, **where, model=row["model"])),
        "Target": labels.short(row["target"]),
        "Verdict": badge(
            "bad" if status.fails else "good" if status.is_judged else "neutral", cells["Verdict"]
        ),
    }


def _report(reader: Reader, part: Part, model: str, stored: Row | None) -> None:
    is_alone = len(part.selection.models) < 2
    ids = (id_ for id_, row in reader.findings(part).items() if is_alone or model in row["case_ids"])
    findings = [reader.finding_in(part, finding_id) for finding_id in ids]
    statuses, on_cpu = queries.case_in(reader, part, model), queries.cpu_nodes(reader, part, model)
    reports = [stored] if stored else findings
    st.set_page_config(f"{one_line(model, 80)} · {part.target} · gpuconform")
    markup.heading(
        f"{model} on ", labels.target(part), ": ", badge(*_conclusion(statuses, findings, stored)), level=1
    )
    markup.facts(
        [
            ("The whole model", joined(map(labels.status_count, statuses), "")),
            ("Bad nodes", lines(dict.fromkeys(node for row in reports for node in row["bad_nodes"] or ()))),
            ("Options", ", ".join(part.selection.option)),
            ("Left to the CPU", counted(len(on_cpu), "node")),
            ("In detail", link("its verdicts", tables.case_url(part, model))),
        ]
    )
    if stored:
        with st.expander("What the terminal printed", not findings):
            st.code(stored["report"], None, wrap_lines=True)
    if reports:
        workaround.show(reports[0], part)
    for finding in findings:
        _fault(finding, part)
    if on_cpu:
        markup.heading("Nodes left to the CPU")
        tables.show(
            on_cpu, lambda node: dict(zip(("Op", "Node"), node.partition(" ")[::2], strict=True)), "nodes"
        )


def _conclusion(statuses: list[Row], findings: list[Row], stored: Row | None) -> tuple[str, str]:
    seen = [Status(row["status"]) for row in ([stored] if stored else statuses)]
    if failures := [status for status in seen if status.fails]:
        return "bad", ", ".join(dict.fromkeys(failures))
    if findings and not stored:
        return "bad", "some of its nodes show a fault"
    return ("good", "pass") if Status.PASS in seen else ("neutral", "could not be judged")


def _fault(finding: Row, part: Part) -> None:
    markup.heading(labels.finding_link(finding, part))
    left, right = st.columns(2, gap="large")
    with left:
        markup.facts(
            [
                ("Blame", labels.blame(finding)),
                ("Upstream", finding["link"] and labels.upstream(finding)),
                ("Result", finding["message"]),
            ]
        )
        st.code(finding["replay"], "bash", wrap_lines=True)
    with right:
        graph_drawing.show(finding, stored_evidence(finding))
