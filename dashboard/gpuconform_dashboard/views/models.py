"""A run of `check`, as a report on the model."""

import streamlit as st

from gpuconform.core.errors import one_line
from gpuconform.core.status import Status
from gpuconform.report.diff.wording import counted
from gpuconform.store import queries
from gpuconform.store.files import Row
from gpuconform.store.parts import Part
from gpuconform.store.reader import Reader
from gpuconform_dashboard import controls, graph_drawing, labels, markup, tables
from gpuconform_dashboard.markup import badge, joined, link
from gpuconform_dashboard.stored import stored_evidence


def show(reader: Reader) -> None:
    if not (checks := [part for part in reader.parts if part.model]):
        raise controls.NothingYet("This store has no checked model yet.", ["check", "MODEL.onnx"])
    part = controls.choose_part(reader, checks)
    findings = [reader.finding_in(part, finding_id) for finding_id in reader.findings(part)]
    statuses = queries.case_in(reader, part, part.model)
    st.set_page_config(f"{one_line(part.model, 80)} · {part.target} · gpuconform")
    markup.heading(f"{part.model} on {part.target}: ", badge(*_conclusion(statuses, findings)), level=1)
    on_cpu = queries.cpu_nodes(reader, part, part.model)
    markup.facts(
        [
            ("The whole model", joined(map(labels.status_count, statuses), "")),
            ("Options", ", ".join(part.selection.option)),
            ("Left to the CPU", counted(len(on_cpu), "node")),
            ("In detail", link("its verdicts", tables.case_url(part, part.model))),
        ]
    )
    for finding in findings:
        _fault(finding, part)
    if on_cpu:
        markup.heading("Nodes left to the CPU")
        tables.show(
            on_cpu, lambda node: dict(zip(("Op", "Node"), node.partition(" ")[::2], strict=True)), "nodes"
        )


def _conclusion(statuses: list[Row], findings: list[Row]) -> tuple[str, str]:
    seen = [Status(row["status"]) for row in statuses]
    if failures := [status for status in seen if status.fails]:
        return "bad", ", ".join(dict.fromkeys(failures))
    if findings:
        return "bad", "some of its nodes show a fault"
    return ("good", "pass") if Status.PASS in seen else ("neutral", "could not be judged")


def _fault(finding: Row, part: Part) -> None:
    markup.heading(labels.finding_link(finding, part))
    left, right = st.columns(2, gap="large")
    with left:
        markup.facts(
            [
                *labels.model_facts(finding),
                ("Blame", labels.blame(finding)),
                ("Upstream", finding["link"] and labels.upstream(finding)),
                ("Result", finding["message"]),
            ]
        )
        st.code(finding["replay"], "bash", wrap_lines=True)
    with right:
        graph_drawing.show(finding, stored_evidence(finding))
