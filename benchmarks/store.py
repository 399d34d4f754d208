"""How quickly each page of the dashboard answers, and in how much memory, on a year of nightly runs.

    python benchmarks/store.py [--nights 365] [--verdicts 100000000] [--keep DIR]

It exits 1 if a page is over its budget. The store is made in a temporary folder, and deleted, unless `--keep`
names a folder for it. A store that is there already is measured as it is.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuconform.core.finding import Signature
from gpuconform.core.selection import Selection
from gpuconform.core.status import Mode, Status
from gpuconform.store.files import Row, Store, origin_name
from gpuconform.store.reader import Reader
from gpuconform.store.schema import RULES, SCHEMAS

SECONDS, MEGABYTES = 1.0, 1000
TARGETS = ("reference", "ort@0.4.0", "ort@0.5.0", "web@1.31.1")
ENVIRONMENT = "llvmpipe | Mesa 26 | subgroup 8"
OPS, STEPS_PER_CASE = 200, 8
# About as on the provider, where one case in eight fails. Each target here does as badly.
FINDINGS, CASES_PER_FINDING = 110, 10
FIRST_UNSUPPORTED = 5000
"""Of the cases from here on, which a year's faults do not reach, one in four is unsupported."""
ROWS_A_FILE = 8000
COLUMNS = ("Server start-up, s", "First visit, s", "Its CPU time, s", "Second visit, s", "Peak MB")
VIEWS = (
    {"page": "overview"},
    {"page": "overview", "days": "365"},
    {"page": "faults"},
    {"page": "faults", "of": "latest"},
    {"page": "runs"},
    {"page": "matrix"},
    {"page": "matrix", "by": "target"},
    {"page": "matrix", "by": "version", "target": "ort@0.5.0"},
    {"page": "matrix", "by": "gpu"},
    {"page": "runs", "contains": "night-100 ort"},
    {"page": "cases"},
    {"page": "cases", "contains": "shape=77 cold"},
    {"page": "cases", "case": "Op7/family:dtype=f16,shape=7"},
    {"page": "compare"},
    {"page": "compare", "a": "night-000", "a_target": "ort@0.4.0", "b_target": "ort@0.5.0"},
    {"page": "compare", "a": "night-000", "b": "night-001"},
    {"page": "compare", "a": "build-0", "b": "build-1"},
    {"page": "finding", "id": "ort-3"},
    {"page": "finding", "id": "ort-300"},
    {"page": "models"},
    {"page": "coverage", "kernel": "Op7"},
    {"page": "mutants"},
    {"page": "timings"},
)


def case_id(case: int) -> str:
    return f"Op{case % OPS}/family:dtype=f16,shape={case}"


def passing_verdicts(count: int) -> pa.Table:
    """Of one target on any night, without the columns that say which."""
    rng, steps = np.random.default_rng(0), range(count)
    hashes = [[f"{n:012x}"] for n in rng.integers(1 << 48, size=OPS * 10)]
    modes = list(Mode)
    rows = (
        {
            "trial_id": f"trial {step // 48}",
            "step": step % 48,
            "case_id": case_id(case := step // STEPS_PER_CASE),
            "op": f"Op{case % OPS}",
            "mode": modes[step % len(modes)].value,
            "toggle": f"gpu-{case % 6}" if step % STEPS_PER_CASE == 2 else "default",
            "mixed": False,
            "message": "",
            "error_ratio": round(rng.random() * 0.4, 3),
            "seconds": round(rng.exponential(0.02), 4),
            "kernels": [f"Op{case % OPS}"],
            "key_hashes": hashes[case % len(hashes)],
            "shader_hashes": hashes[case % len(hashes)],
        }
        for step in steps
    )
    return pa.Table.from_pylist(list(rows), SCHEMAS["results"])


def write_night(store: Store, night: int, started_at: datetime, passing: pa.Table, build: str = "") -> None:
    """Each night fixes a finding of each target and brings a new one. The others are known."""
    run_id, faults = build or f"night-{night:03}", range(night, night + FINDINGS)
    case = np.arange(passing.num_rows) // STEPS_PER_CASE
    fault = case // CASES_PER_FINDING
    fails, is_new = np.isin(fault, faults), fault == faults[-1]
    is_unsupported = (case >= FIRST_UNSUPPORTED) & (case % 4 == 0)
    status = np.select([fails, is_unsupported], ["mismatch", "unsupported"], "pass")
    wrong = "output 0[0, 1] is 0.25, expected 0.5: error 0.25 against a bound of 1e-06"
    signature = Signature("Op", "mismatch", detail=("output 0: value",), sizes=(0.25,))
    verdicts = {
        "status": pa.array(status),
        "expected": pa.array(~is_new),
        "message": pc.if_else(fails, wrong, ""),
        "signature": pc.if_else(fails, signature.to_json(), None),
    }
    counts = {row["values"]: row["counts"] for row in verdicts["status"].value_counts().to_pylist()}
    numbers = pa.array(fault, mask=~fails).cast(pa.string())
    for target in ["ort@/build"] if build else TARGETS:
        origin = {"run_id": run_id, "target": target, "environment": ENVIRONMENT, "shard": "1/1"}
        columns = {name: pa.repeat(value, passing.num_rows) for name, value in origin.items()}
        kind = target.partition("@")[0]
        columns |= verdicts | {"finding_id": pc.binary_join_element_wise(kind, numbers, "-")}
        results = pa.table(dict(zip(passing.column_names, passing.columns, strict=True)) | columns)
        for first in range(0, results.num_rows, ROWS_A_FILE):
            store.write(
                "results", run_id, f"{origin_name(origin)}/{first}", results.slice(first, ROWS_A_FILE)
            )
        run = (
            run_row(origin, started_at, Selection())
            | counts
            | {"unexpected": int(is_new.sum()), "build": build}
        )
        store.write("runs", run_id, target, [run])
        rows = [origin | finding(kind, number) | {"expected": number != faults[-1]} for number in faults]
        store.write("findings", run_id, target, rows)


def write_check(store: Store, started_at: datetime) -> None:
    """A run of `check`, on a model that passes."""
    origin = {"run_id": "check", "target": TARGETS[0], "environment": ENVIRONMENT, "shard": "1/1"}
    verdict = {"case_id": "model", "mode": "cold", "status": "pass", "expected": True}
    store.write("results", "check", f"{origin_name(origin)}/0", [origin | verdict])
    run = run_row(origin, started_at, Selection(cases="model", case="model")) | {"pass": 1}
    store.write("runs", "check", "model", [run])


def write_coverage(store: Store, run_id: str) -> None:
    origins = [{"run_id": run_id, "target": target, "environment": ENVIRONMENT} for target in TARGETS]
    op = {"types": ["f16", "f32"], "exercised_types": ["f32"], "cases": 40}
    text = {"reached": 1000, "total": 1700, "missed": ["let x = y;\n" * 8] * 8}
    for dataset, name, row in (("coverage", "op", op), ("shader_coverage", "kernel", text)):
        store.write(dataset, run_id, "all", [o | row | {name: f"Op{n}"} for o in origins for n in range(OPS)])


def run_row(origin: Row, started_at: datetime, selection: Selection) -> Row:
    return origin | {
        **dict.fromkeys(["unexpected", *map(str, Status)], 0),
        "started_at": started_at,
        "seconds": 1800.0,
        "finished": True,
        "version": origin["target"].partition("@")[2],
        "adapter": "llvmpipe",
        "profile": "full",
        "selection": str(selection),
        "selected": selection.to_json(),
        "rules": RULES,
        "expectations": True,
    }


def finding(kind: str, number: int) -> Row:
    first = number * CASES_PER_FINDING
    return {
        "finding_id": f"{kind}-{number}",
        "kind": "mismatch",
        "blame": "provider",
        "op": f"Op{first % OPS}",
        "summary": f"{case_id(first)} is wrong",
        "case_ids": [case_id(first + n) for n in range(CASES_PER_FINDING)],
        "statuses": ["mismatch"],
        "mode": "cold",
        "toggle": "default",
        "trigger": [case_id(first)],
        "replay": "gpuconform run",
    }


def generate(folder: str, nights: int, verdicts: int) -> None:
    store, now = Store(folder), datetime.now(UTC)
    store.create()
    passing = passing_verdicts(-(-verdicts // (nights * len(TARGETS))))
    for night in range(nights):
        write_night(store, night, now - timedelta(nights - 1 - night), passing)
    # The second of two local builds has other shaders in every kernel.
    hashes = passing.column_names.index("shader_hashes")
    rebuilt = passing.set_column(hashes, "shader_hashes", passing["kernels"])
    for number, verdicts_of_build in enumerate([passing, rebuilt]):
        write_night(
            store, nights + number, now - timedelta(hours=2 - number), verdicts_of_build, f"build-{number}"
        )
    write_check(store, now - timedelta(nights))
    write_coverage(store, f"night-{nights - 1:03}")
    mutant = {"run_id": "m", "started_at": now, "fault_class": "key", "caught": True}
    store.write("mutants", "m", "all", [mutant | {"mutant": f"mutant {n}"} for n in range(100)])


def measure(folder: str, view: dict[str, str]) -> tuple[float, ...]:
    """In a new process, as a new server would do it: a figure for each of COLUMNS."""
    from streamlit.testing.v1 import AppTest

    from gpuconform_dashboard.server import APP, warm_up

    started = time.perf_counter()
    warm_up(folder)
    start_up = time.perf_counter() - started

    def visit() -> tuple[float, float]:
        sys.argv = [str(APP), folder]
        app = AppTest.from_file(APP, default_timeout=600)
        app.query_params.update(view)
        started, cpu = time.perf_counter(), time.process_time()
        if app.run().exception or any('role="alert"' in html.proto.body for html in app.get("html")):
            raise RuntimeError(f"{view} did not show")
        return time.perf_counter() - started, time.process_time() - cpu

    first, cpu = visit()
    again, _ = visit()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return start_up, first, cpu, again, peak / 1e6


def report(folder: str) -> bool:
    """Whether every page is within its budget."""
    print(f"| Page | {' | '.join(COLUMNS)} |\n|---|{'---|' * len(COLUMNS)}")
    within = True
    for view in VIEWS:
        with multiprocessing.get_context("spawn").Pool(1) as fresh:
            start_up, first, cpu, again, peak = fresh.apply(measure, (folder, view))
        name = " ".join(view.values())
        print(f"| {name} | {start_up:.2f} | {first:.2f} | {cpu:.2f} | {again:.2f} | {peak:.0f} |", flush=True)
        within &= first <= SECONDS and peak <= MEGABYTES
    return within


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--nights", type=int, default=365)
    parser.add_argument("--verdicts", type=int, default=100_000_000)
    parser.add_argument("--keep", metavar="DIR")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.keep or temporary
        if not Store(folder).exists:
            generate(folder, arguments.nights, arguments.verdicts)
        reader = Reader(Store(folder))
        verdicts = sum(part.counts.total() for part in reader.parts)
        size = sum(path.stat().st_size for path in Path(folder).rglob("*.parquet"))
        print(f"{len(reader.runs)} runs, {verdicts:,} verdicts, {size / 1e6:,.0f} MB\n")
        return 0 if report(folder) else 1


if __name__ == "__main__":
    sys.exit(main())
