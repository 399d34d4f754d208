"""The share of injected faults that the suite catches."""

from collections import defaultdict

from gpuconform.store import queries
from gpuconform.store.files import Row
from gpuconform.store.reader import Reader
from gpuconform_dashboard import controls, markup
from gpuconform_dashboard.markup import badge, faint, tag


def show(reader: Reader) -> None:
    if not (every := queries.mutants(reader)):
        raise controls.NothingYet("This store has no mutation scores yet.", "mutants")
    run_id = controls.choose("Run", "run", list(dict.fromkeys(row["run_id"] for row in every)))
    mutants = [row for row in every if row["run_id"] == run_id]
    markup.tiles(
        ("good", _score(mutants, "caught"), "caught by the suite"),
        ("neutral", _score(mutants, "caught_by_node_tests"), "caught by ONNX's node tests"),
        ("bad", sum(not row["caught"] for row in mutants), "survived"),
    )
    classes = defaultdict(list)
    for row in mutants:
        classes[row["fault_class"]].append(row)
    markup.heading("By class of fault")
    markup.table(
        ("Class", "Suite", "ONNX's node tests"),
        (
            (name, _score(rows, "caught"), _score(rows, "caught_by_node_tests"))
            for name, rows in classes.items()
        ),
        style="grid",
    )
    markup.heading("Mutants")
    markup.table(
        ("Suite", "Mutant", "Caught by", "Node tests", "Explanation", "Seconds"), map(_cells, mutants)
    )


def _score(rows: list[Row], column: str) -> str:
    caught = [row[column] for row in rows if row[column] is not None]
    return f"{sum(caught)} of {len(caught)} ({sum(caught) / len(caught):.0%})" if caught else "not run"


def _cells(row: Row) -> tuple[object, ...]:
    return (
        badge("good", "caught") if row["caught"] else badge("bad", "survived"),
        tag("span", row["mutant"], faint(row["fault_class"])),
        tag("span", row["caught_by"], faint(row["case_id"])),
        {True: "caught", False: "missed", None: "not run"}[row["caught_by_node_tests"]],
        row["explanation"],
        f"{row['seconds'] or 0:.1f}",
    )
