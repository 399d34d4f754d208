"""Which of a target's ops and types the catalogue exercises."""

import streamlit as st
from markupsafe import Markup

from gpuconform.store import queries
from gpuconform.store.files import Row
from gpuconform.store.reader import Reader
from gpuconform_dashboard import controls, markup
from gpuconform_dashboard.markup import badge, faint, tag


def show(reader: Reader) -> None:
    if not (every := queries.coverage(reader)):
        raise controls.NothingYet("This store has no coverage figures yet.", "coverage")
    with st.container(horizontal=True):
        target = controls.choose("Target", "target", sorted({row["target"] for row in every}))
        only_gaps = controls.narrow("Ops", "only", ["with gaps"])
    ops = [row for row in every if row["target"] == target]
    types, missed = sum(len(row["types"]) for row in ops), sum(len(_missed(row)) for row in ops)
    markup.tiles(
        ("neutral", f"{sum(bool(row['cases']) for row in ops)} of {len(ops)}", "ops exercised"),
        ("neutral", f"{types - missed} of {types}", "pairs of op and type exercised"),
        ("bad", sum(not row["cases"] for row in ops), "ops not exercised"),
    )
    markup.text(faint(f"In run {ops[0]['run_id']}."))
    ops.sort(key=lambda row: (bool(row["cases"]), not _missed(row)))
    rows = (
        (
            tag("span", r["op"], faint(r["domain"])),
            _state(r),
            r["cases"],
            ", ".join(r["exercised_types"]),
            ", ".join(_missed(r)),
        )
        for r in ops
        if not only_gaps or _missed(r) or not r["cases"]
    )
    markup.table(("Op", "State", "Cases", "Types exercised", "Types not exercised"), rows)


def _missed(row: Row) -> list[str]:
    return [name for name in row["types"] if name not in row["exercised_types"]]


def _state(row: Row) -> Markup:
    if not row["cases"]:
        return badge("bad", "not exercised")
    return badge("known", "some types") if _missed(row) else badge("good", "every type")
