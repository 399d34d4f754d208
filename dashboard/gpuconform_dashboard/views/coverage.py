"""Which of a target's ops and types the catalogue exercises."""

import streamlit as st

from gpuconform.store import queries
from gpuconform.store.files import Row
from gpuconform.store.reader import Reader
from gpuconform_dashboard import controls, labels, markup, tables
from gpuconform_dashboard.address import url
from gpuconform_dashboard.markup import SIGNS, Tile, link


def show(reader: Reader) -> None:
    if not (every := queries.coverage(reader)):
        raise controls.NothingYet("This store has no coverage figures yet.", "coverage")
    targets = sorted({row["target"] for row in every})
    # The target comes along from other pages, and only some targets list their kernels.
    asked = st.query_params.get("target", targets[0])
    with st.container(horizontal=True):
        target = controls.select(
            "Target",
            "target",
            targets,
            asked if asked in targets else targets[0],
            changes=lambda _: {"run": "", "environment": ""},
        )
        only_gaps = controls.narrow("Ops", "only", ["with gaps"])
    if target != asked:
        markup.text(f"This store has no coverage figures of {asked}, so these are of {target}.")
    ops = [row for row in every if row["target"] == target]
    _source(reader, ops[0]["run_id"], target)
    types, missed = sum(len(row["types"]) for row in ops), sum(len(_missed(row)) for row in ops)
    markup.tiles(
        Tile("neutral", f"{sum(bool(row['cases']) for row in ops)} of {len(ops)}", "ops exercised"),
        Tile("neutral", f"{types - missed} of {types}", "pairs of op and type exercised"),
        Tile("bad", sum(not row["cases"] for row in ops), "ops not exercised"),
    )
    ops.sort(key=lambda row: (bool(row["cases"]), not _missed(row)))
    tables.show(
        {
            "Op": row["op"],
            "State": _state(row),
            "Cases": row["cases"],
            "Types not exercised": ", ".join(_missed(row)),
            "Types exercised": ", ".join(row["exercised_types"]),
            "Domain": row["domain"],
        }
        for row in ops
        if not only_gaps or _missed(row) or not row["cases"]
    )


def _source(reader: Reader, run_id: str, target: str) -> None:
    part = next((part for part in reader.runs.get(run_id, []) if part.target == target), None)
    run = link(run_id, url("matrix", part)) + f" ({labels.scope(part)})" if part else run_id
    markup.text("From the widest run that was measured, ", run, ".")
    if part and (part.gaps or str(part.selection)):
        markup.warning("That run took only a part of the catalogue, so the suite covers more than this.")


def _missed(row: Row) -> list[str]:
    return [name for name in row["types"] if name not in row["exercised_types"]]


def _state(row: Row) -> str:
    if not row["cases"]:
        return f"{SIGNS['bad']} not exercised"
    return f"{SIGNS['known']} some types" if _missed(row) else f"{SIGNS['good']} every type"
