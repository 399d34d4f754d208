"""The share of injected faults that the suite catches."""

from collections import Counter, defaultdict

import streamlit as st

from gpuconform.store import queries
from gpuconform.store.files import Row
from gpuconform.store.reader import Reader
from gpuconform_dashboard import controls, markup, tables
from gpuconform_dashboard.markup import SIGNS, Tile

_TONES = {True: "good", False: "bad", None: "neutral"}
# An earlier release stored only whether a mutant was caught.
_OUTCOMES = {True: "caught", False: "survived", None: "harmless"}


def show(reader: Reader) -> None:
    if not (every := queries.mutants(reader)):
        raise controls.NothingYet("This store has no mutation scores yet.", "mutants")
    names = {
        row["run_id"]: " · ".join(filter(None, [row["run_id"], row["target"], row["profile"]]))
        for row in every
    }
    runs = list(names)
    # A run of the suite comes along from other pages.
    is_of_suite = st.query_params.get("run") in reader.runs.keys() - runs
    run_id = runs[0] if is_of_suite else controls.asked_for("Run", "run", runs, runs[0])
    controls.select("Run", "run", runs, run_id, names.__getitem__)
    mutants = [row for row in every if row["run_id"] == run_id]
    unscored = Counter(_outcome(row) for row in mutants if row["caught"] is None)
    markup.tiles(
        Tile("good", _score(mutants, "caught"), "caught by the suite"),
        Tile("bad", sum(row["caught"] is False for row in mutants), "survived"),
        *(Tile("neutral", count, outcome) for outcome, count in sorted(unscored.items())),
        Tile("neutral", _score(mutants, "caught_by_node_tests"), "caught by ONNX's node tests"),
    )
    classes = defaultdict(list)
    for row in mutants:
        classes[row["fault_class"]].append(row)
    markup.heading("By class of fault")
    tables.show(
        {
            "Class": name,
            "Mutants": len(rows),
            **{
                outcome.capitalize(): list(map(_outcome, rows)).count(outcome) for outcome in sorted(unscored)
            },
            "Caught by the suite": _score(rows, "caught"),
            "By ONNX's node tests": _score(rows, "caught_by_node_tests"),
        }
        for name, rows in sorted(classes.items())
    )
    markup.heading("Mutants")
    tables.show(map(_row, mutants))


def _outcome(row: Row) -> str:
    return row["outcome"] or _OUTCOMES[row["caught"]]


def _score(rows: list[Row], column: str) -> str:
    """Rounded down, as the command rounds it."""
    caught = [row[column] for row in rows if row[column] is not None]
    return (
        f"{sum(caught)} of {len(caught)} ({100 * sum(caught) // len(caught)}%)" if caught else "none scored"
    )


def _row(row: Row) -> Row:
    return {
        "Outcome": f"{SIGNS[_TONES[row['caught']]]} {_outcome(row)}",
        "Mutant": row["mutant"],
        "Class": row["fault_class"],
        "Caught by": row["caught_by"],
        "Case": row["case_id"],
        "Node tests": {True: "caught", False: "missed", None: ""}[row["caught_by_node_tests"]],
        "Explanation": row["explanation"],
        "Seconds": row["seconds"],
    }
