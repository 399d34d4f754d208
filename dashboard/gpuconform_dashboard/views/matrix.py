"""Each op against modes, toggles, posed GPUs, targets, or releases and builds."""

from collections import Counter, defaultdict

import streamlit as st
from markupsafe import Markup

from gpuconform.core.configuration import DEFAULT
from gpuconform.core.status import Mode
from gpuconform.store import queries
from gpuconform.store.parts import Part, likeness, version_order
from gpuconform.store.queries import Filters, Outcome
from gpuconform.store.reader import Reader
from gpuconform_dashboard import controls, labels, markup
from gpuconform_dashboard.address import url
from gpuconform_dashboard.markup import SIGNS, badge, faint, joined, link, when

_MOST_PEERS, _OPS_A_PAGE = 8, 50
_MOST_WIDE_COLUMNS = 6
_FIRST_COLUMNS = (DEFAULT, *Mode)
_FAILING = (Outcome.UNEXPECTED, Outcome.KNOWN)
_KEY = (
    f"{SIGNS['bad']} unexpected results · {SIGNS['known']} known failures · {SIGNS['good']} passes · "
    f"{SIGNS['neutral']} not judged. Each figure leads to its verdicts."
)
_OF_POSES = (
    "A posed column is not from that maker's hardware. The runtime picked the kernels that it would pick "
    "there, and they ran on this adapter or in the simulator. A cell is empty if the pose ran no case of "
    "the op, as when it changes none of its kernels."
)


def show(reader: Reader) -> None:
    part = controls.choose_part(reader)
    values = queries.filter_values(reader, part)
    with st.container(horizontal=True):
        across = controls.choose("Columns", "by", ["mode", "toggle", "gpu", "target", "version"])
        filters = {
            name: controls.narrow(name.capitalize(), name, values[name]) for name in ("mode", "toggle")
        }
        failing_only = controls.narrow("Ops", "only", ["failing"])
        text = controls.search().lower()

    by_gpu = across == "gpu"
    if by_gpu:
        across, filters["toggle"] = "toggle", None
        if not any(map(labels.is_posed, values["toggle"])):
            command = ["run", "--target", part.target, "--toggle", "default", "--toggle", "gpu-nvidia"]
            raise controls.NothingYet("This run has no results under a pose as another GPU.", command)
        markup.text(_OF_POSES)
    peers = _peers(reader, part, across)
    cells: dict[str, dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    for name, peer in peers.items():
        for row in queries.grid(reader, peer, across, filters):
            if not by_gpu or row["heading"] == DEFAULT or labels.is_posed(row["heading"]):
                cells[row["op"]][row["heading"] or name][row["outcome"]] = row["count"]

    def soundness(op: str) -> list[bool]:
        return [not any(cell[outcome] for cell in cells[op].values()) for outcome in _FAILING]

    ops = [op for op in cells if text in op.lower() and not (failing_only and all(soundness(op)))]
    if not ops:
        markup.text("Nothing matches.")
        return
    ops.sort(key=lambda op: (soundness(op), op))
    if across in filters:
        found = {column for op in ops for column in cells[op]}
        names = [*(c for c in _FIRST_COLUMNS if c in found), *sorted(found - set(_FIRST_COLUMNS))]
        columns = {name: (part, filters | {across: name}) for name in names}
        header: list[object] = [
            f"{part.adapter} (real)" if by_gpu and name == DEFAULT else labels.toggle(name) for name in names
        ]
    else:
        columns = {name: (peer, filters) for name, peer in peers.items()}
        header = [
            _peer_heading(labels.target(p) if across == "target" else p.edition, p) for p in peers.values()
        ]
    markup.text(faint(_KEY))
    rows = [
        [op, *(_cell(cells[op][name], peer, inner | {"op": op}) for name, (peer, inner) in columns.items())]
        for op in ops[controls.page_of(len(ops), _OPS_A_PAGE, "ops")]
    ]
    markup.table(["Op", *header], rows, style="grid dense" if len(columns) > _MOST_WIDE_COLUMNS else "grid")


def _peer_heading(name: str, peer: Part) -> Markup:
    return joined(
        [name, " ", faint(labels.place(peer)), " ", faint(when(peer.started_at), f" {peer.gaps}")], ""
    )


def _peers(reader: Reader, part: Part, across: str) -> dict[str, Part]:
    """For each target, or each release and build, the comparable part that is closest to this one."""
    if across in ("mode", "toggle"):
        return {"": part}
    comparable = [
        p for p in reader.parts if p.scope == part.scope and (across == "target" or p.kind == part.kind)
    ]
    comparable.sort(
        key=lambda p: (likeness(p, part)[2:], p.run_id == part.run_id, -abs(p.started_at - part.started_at))
    )
    peers: dict[str, Part] = {}
    for peer in [part, *reversed(comparable)]:
        peers.setdefault(peer.target if across == "target" else peer.edition, peer)

    def place(peer: Part) -> tuple[object, ...]:
        return peer.kind, version_order(peer.version), peer.is_local_build, peer.started_at

    return dict(sorted(list(peers.items())[:_MOST_PEERS], key=lambda item: place(item[1])))


def _cell(counts: Counter[str], part: Part, filters: Filters) -> Markup | None:
    if not counts.total():
        return None
    shown = [outcome for outcome in _FAILING if counts[outcome]]
    figures = [
        link(
            badge(labels.OUTCOME_TONES[outcome], f"{counts[outcome]:,}"),
            url("cases", part, **filters, outcome=outcome),
        )
        for outcome in shown or [Outcome.PASS if counts[Outcome.PASS] else Outcome.NOT_JUDGED]
    ]
    return joined(
        [*figures, link(f"of {counts.total():,}", url("cases", part, **filters), class_="total")], " "
    )
