"""The share of injected faults that the suite catches."""

from collections import Counter, defaultdict

import streamlit as st

from gpuconform.store import queries
from gpuconform.store.files import Row
from gpuconform.store.reader import Reader
from gpuconform_dashboard import controls, markup, tables
from gpuconform_dashboard.markup import Tile, badge, faint, joined

_COMMANDS = [["mutants", "--target", target] for target in ("ort", "reference")]
_TONES = {True: "good", False: "bad", None: "neutral"}
# An earlier release stored only whether a mutant was caught.
_OUTCOMES = {True: "caught", False: "survived", None: "harmless"}


def show(reader: Reader) -> None:
    if not (every := queries.mutants(reader)):
        raise controls.NothingYet("This store has no mutation scores yet.", *_COMMANDS)
    names = {
        row["run_id"]: " · ".join(filter(None, [row["target"], row["profile"], row["run_id"]]))
        for row in every
    }
    runs = list(names)
    # A run of the suite comes along from other pages.
    is_of_suite = st.query_params.get("run") in reader.runs.keys() - runs
    run_id = runs[0] if is_of_suite else controls.asked_for("Run", "run", runs, runs[0])
    controls.select("Run", "run", runs, run_id, names.__getitem__)
    mutants = [row for row in every if row["run_id"] == run_id]
    unscored = Counter(_outcome(row) for row in mutants if row["caught"] is None)
    caught, survived = (sum(row["caught"] is fate for row in mutants) for fate in (True, False))
    markup.tiles(
        Tile(_tone(caught, survived), _score(mutants, "caught"), "caught by the suite"),
        Tile("bad", survived, "survived"),
        *(Tile("neutral", count, outcome) for outcome, count in sorted(unscored.items())),
        Tile("neutral", _score(mutants, "caught_by_node_tests"), "caught by ONNX's node tests"),
    )
    classes = defaultdict(list)
    for row in mutants:
        classes[row["fault_class"]].append(row)

    def class_cells(name: str) -> tables.Cells:
        outcomes = Counter(map(_outcome, classes[name]))
        return {
            "Class": name,
            "Mutants": outcomes.total(),
            **{outcome.capitalize(): outcomes[outcome] for outcome in sorted(unscored)},
            "Caught by the suite": _score(classes[name], "caught"),
            "By ONNX's node tests": _score(classes[name], "caught_by_node_tests"),
        }

    markup.heading("By class of fault")
    tables.show(sorted(classes), class_cells, "classes")
    markup.heading("Mutants")
    tables.show(mutants, _cells, "mutants", search=controls.search())
    markup.text("These score the suite on each target that has mutants:")
    controls.commands(reader, *_COMMANDS)


def _tone(caught: int, survived: int) -> str:
    if not survived:
        return "good" if caught else "neutral"
    return "known" if caught > survived else "bad"


def _outcome(row: Row) -> str:
    return row["outcome"] or _OUTCOMES[row["caught"]]


def _score(rows: list[Row], column: str) -> str:
    """Rounded down, as the command rounds it."""
    caught = [row[column] for row in rows if row[column] is not None]
    return (
        f"{sum(caught)} of {len(caught)} ({100 * sum(caught) // len(caught)}%)" if caught else "none scored"
    )


def _cells(row: Row) -> tables.Cells:
    return {
        "Mutant": joined([row["mutant"], faint(row["fault_class"]), faint(row["explanation"])], ""),
        "Outcome": badge(_TONES[row["caught"]], _outcome(row)),
        "Caught by": joined([row["caught_by"], faint(row["case_id"])], ""),
        "Node tests": {True: "caught", False: "missed", None: ""}[row["caught_by_node_tests"]],
        "Seconds": row["seconds"],
    }
