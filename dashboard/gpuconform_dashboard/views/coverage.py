"""How much of a target's shader text, and which of its ops and types, a run exercised."""

import streamlit as st

from gpuconform.store import queries
from gpuconform.store.files import Row
from gpuconform.store.parts import Part
from gpuconform.store.reader import Reader
from gpuconform_dashboard import controls, labels, markup, tables
from gpuconform_dashboard.address import url
from gpuconform_dashboard.markup import Tile, badge, faint, link

_ATTRIBUTION = (
    "The library does not say which kernel a text belongs to. Missed text is counted with the kernel that "
    "ran and stands before it, so a row also holds the text of any kernels that never ran."
)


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
            "It took only a part of the catalogue, so its gaps are not the suite's. To see the suite's, run:"
        )
        controls.commands(reader, *_measuring(part))
    search = controls.search()
    if kernels := reader.scanner.rows("shader_coverage", part.run_id, target=part.target):
        _shader_text(kernels, part, search)
    markup.heading("Ops and types", level=3)
    _ops(queries.coverage(reader, part), "bad" if is_of_all else "neutral", search)


def _measuring(part: Part) -> list[list[str]]:
    return [["run", "--target", part.target, "--profile", "full"], ["coverage"]]


def _shader_text(kernels: list[Row], part: Part, search: str) -> None:
    reached, total = (sum(row[column] for row in kernels) for column in ("reached", "total"))
    markup.heading("Shader text", faint(_ATTRIBUTION), level=3)
    markup.tiles(
        Tile("neutral", f"{reached / total:.1%}", f"of the library's {total:,} bytes are reached"),
        Tile("neutral", sum(bool(row["missed"]) for row in kernels), "kernels with text that is missed"),
    )
    for row in kernels:
        if row["kernel"] == st.query_params.get("kernel"):
            markup.heading(f"The text of {row['kernel']} that no case of this run reaches", level=3)
            st.code(
                "\n⋮\n".join(piece.strip("\n") for piece in row["missed"]) or "None.", "wgsl", wrap_lines=True
            )

    def cells(row: Row) -> tables.Cells:
        return {
            "Kernel": link(row["kernel"], url("coverage", part, kernel=row["kernel"])),
            "Reached, %": 100 * row["reached"] // row["total"],
            "Bytes missed": row["total"] - row["reached"],
            "Pieces missed": len(row["missed"]),
        }

    kernels.sort(key=lambda row: row["reached"] - row["total"])
    tables.show(
        kernels, cells, "kernels", search=search, hidden_text=lambda row: " ".join(row["missed"]), size=15
    )


def _ops(ops: list[Row], tone_of_a_gap: str, search: str) -> None:
    types, missed = sum(len(row["types"]) for row in ops), sum(len(_missed(row)) for row in ops)
    markup.tiles(
        Tile("neutral", f"{sum(bool(row['cases']) for row in ops)} of {len(ops)}", "ops exercised"),
        Tile("neutral", f"{types - missed} of {types}", "pairs of op and type exercised"),
        Tile(tone_of_a_gap, sum(not row["cases"] for row in ops), "ops that this run did not exercise"),
    )
    only_gaps = controls.narrow("Ops", "only", ["with gaps"])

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
