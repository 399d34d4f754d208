"""Each op against modes, toggles, targets or versions."""

from collections import defaultdict

import streamlit as st
from markupsafe import Markup

from gpuconform.core.status import Mode
from gpuconform.store import queries
from gpuconform.store.files import Row
from gpuconform.store.parts import Part, likeness
from gpuconform.store.reader import Reader
from gpuconform_dashboard import controls, markup
from gpuconform_dashboard.address import url
from gpuconform_dashboard.markup import SIGNS, badge, faint, link, tag, when

_MOST_PEERS = 8
_FIRST_COLUMNS = ("default", *Mode)
_KEY = (
    f"{SIGNS['bad']} unexpected results · {SIGNS['known']} known failures · {SIGNS['good']} passes · "
    f"{SIGNS['neutral']} none judged; each out of the cell's verdicts. A cell leads to its cases."
)


def show(reader: Reader) -> None:
    part = controls.choose_part(reader)
    values = queries.filter_values(reader, part)
    with st.container(horizontal=True):
        across = controls.choose("Columns", "by", ["mode", "toggle", "target", "version"])
        filters = {
            name: controls.narrow(name.capitalize(), name, values[name]) for name in ("mode", "toggle")
        }
        failing_only = controls.narrow("Ops", "only", ["failing"])
        text = controls.search("Op contains", "contains").lower()

    cells: dict[str, dict[str, Markup]] = defaultdict(dict)
    failing, peers = set(), _peers(reader, part, across)
    for name, peer in peers.items():
        for row in queries.grid(reader, peer, across, filters):
            inner = filters | ({across: row["heading"]} if row["heading"] else {})
            address = url("cases", peer, op=row["op"], **inner)
            cells[row["op"]][row["heading"] or name] = link(_summary(row), address)
            failing |= {row["op"]} if row["failures"] or row["unexpected"] else set()

    ops = [op for op in cells if text in op.lower() and (op in failing or not failing_only)]
    if not ops:
        markup.text("No verdict matches.")
        return
    if across in ("mode", "toggle"):
        found = {column for op in ops for column in cells[op]}
        columns = [*(c for c in _FIRST_COLUMNS if c in found), *sorted(found - set(_FIRST_COLUMNS))]
        header = [tag("span", column) for column in columns]
    else:
        columns = list(peers)
        header = [
            tag("span", name, faint(when(peer.started_at), f" {peer.gaps}")) for name, peer in peers.items()
        ]
    ops.sort(key=lambda op: (op not in failing, op))
    markup.text(faint(_KEY))
    markup.table(["Op", *header], ([op, *map(cells[op].get, columns)] for op in ops), style="grid")


def _peers(reader: Reader, part: Part, across: str) -> dict[str, Part]:
    """For each target or version, the comparable part that is closest to this one."""
    if across in ("mode", "toggle"):
        return {"": part}
    comparable = [
        p for p in reader.parts if p.scope == part.scope and (across == "target" or p.kind == part.kind)
    ]
    comparable.sort(
        key=lambda p: (p.run_id == part.run_id, likeness(p, part)[2:], -abs(p.started_at - part.started_at))
    )
    peers: dict[str, Part] = {}
    for peer in [part, *reversed(comparable)]:
        peers.setdefault(peer.target if across == "target" else peer.version, peer)
    return dict(sorted(list(peers.items())[:_MOST_PEERS]))


def _summary(row: Row) -> Markup:
    tones = {"bad": row["unexpected"], "known": row["failures"], "good": row["passes"]}
    tone = next((tone for tone, count in tones.items() if count), "neutral")
    return badge(tone, f"{tones.get(tone, 0):,} of {row['verdicts']:,}")
