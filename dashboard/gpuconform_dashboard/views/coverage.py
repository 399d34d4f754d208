"""Which of a target's ops and types a run exercised."""

import streamlit as st

from gpuconform.store import queries
from gpuconform.store.files import Row
from gpuconform.store.parts import Part
from gpuconform.store.reader import Reader
from gpuconform_dashboard import controls, labels, markup, tables
from gpuconform_dashboard.markup import Tile, badge, faint


def show(reader: Reader) -> None:
    if not (measured := queries.measured_parts(reader)):
        raise controls.NothingYet("This store has no coverage figures yet.", ["coverage"])
    # A run comes along from other pages, and may not have been measured.
    asked = controls.closest(reader.parts, st.query_params.to_dict())
    part = controls.choose_part(reader, measured)
    if not any(other.target == asked.target for other in measured):
        markup.text(f"This store has no coverage figures of {asked.target}. This measures them:")
        controls.commands(reader, *_measuring(asked))
    is_of_all = part.profile == "full" and not (part.gaps or str(part.selection))
    markup.heading(f"What this run exercised: {labels.what_ran(part)}")
    if not is_of_all:
        markup.warning(
            "It took only a part of the catalogue, so its gaps are not the suite's. This shows those:"
        )
        controls.commands(reader, *_measuring(part))
    _ops(queries.coverage(reader, part), "bad" if is_of_all else "neutral")


def _measuring(part: Part) -> list[list[str]]:
    return [["run", "--target", part.target, "--profile", "full"], ["coverage"]]


def _ops(ops: list[Row], tone_of_a_gap: str) -> None:
    types, missed = sum(len(row["types"]) for row in ops), sum(len(_missed(row)) for row in ops)
    markup.tiles(
        Tile("neutral", f"{sum(bool(row['cases']) for row in ops)} of {len(ops)}", "ops exercised"),
        Tile("neutral", f"{types - missed} of {types}", "pairs of op and type exercised"),
        Tile(tone_of_a_gap, sum(not row["cases"] for row in ops), "ops that this run did not exercise"),
    )
    with st.container(horizontal=True):
        only_gaps, search = controls.narrow("Ops", "only", ["with gaps"]), controls.search()

    def cells(row: Row) -> tables.Cells:
        state = ("known", "some types") if _missed(row) else ("good", "every type")
        return {
            "Op": row["op"] + faint(row["domain"]),
            "State": badge(*state) if row["cases"] else badge(tone_of_a_gap, "not exercised"),
            "Cases": row["cases"],
            "Types not exercised": ", ".join(_missed(row)),
            "Types exercised": ", ".join(row["exercised_types"]),
        }

    shown = [row for row in ops if not only_gaps or _missed(row) or not row["cases"]]
    tables.show(
        sorted(shown, key=lambda row: (bool(row["cases"]), not _missed(row))), cells, "ops", search=search
    )


def _missed(row: Row) -> list[str]:
    return [name for name in row["types"] if name not in row["exercised_types"]]
