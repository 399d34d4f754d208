"""How quickly each page of the dashboard answers, and in how much memory, on a year of nightly runs.

    python benchmarks/store.py [--nights 365] [--verdicts 100000000]

It exits 1 if a page is over its budget. The store is made in a temporary folder, and deleted.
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

from gpuconform.core.selection import Selection
from gpuconform.core.status import Mode, Status
from gpuconform.store.files import Row, Store, origin_name
from gpuconform.store.schema import RULES, SCHEMAS

SECONDS, MEGABYTES = 1.0, 1000
TARGETS = ("reference", "ort@0.4.0", "ort@0.5.0", "web@1.31.1")
ENVIRONMENT = "llvmpipe | Mesa 26 | subgroup 8"
OPS, FINDINGS, STEPS_PER_CASE = 200, 40, 8
ROWS_A_FILE = 8000
COLUMNS = ("Server start-up, s", "First visit, s", "Its CPU time, s", "Second visit, s", "Peak MB")
VIEWS = (
    {"page": "overview"},
    {"page": "overview", "days": "365"},
    {"page": "faults"},
    {"page": "runs"},
    {"page": "matrix"},
    {"page": "matrix", "by": "target"},
    {"page": "cases"},
    {"page": "cases", "case": "Op7/family:dtype=f16,shape=7"},
    {"page": "compare"},
    {"page": "finding", "id": "ort-3"},
    {"page": "coverage"},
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
            "toggle": f"toggle={case % 6}" if step % STEPS_PER_CASE == 2 else "default",
            "mixed": False,
            "message": "",
            "error_ratio": round(rng.random() * 0.4, 3),
            "seconds": round(rng.exponential(0.02), 4),
            "key_hashes": hashes[case % len(hashes)],
            "shader_hashes": hashes[case % len(hashes)],
        }
        for step in steps
    )
    return pa.Table.from_pylist(list(rows), SCHEMAS["results"])


def write_night(store: Store, night: int, started_at: datetime, passing: pa.Table) -> None:
    """Each night fixes a finding of each target and brings a new one. Finding N is in case N."""
    run_id, faults = f"night-{night:03}", range(night, night + FINDINGS)
    fails = pa.array(np.isin(np.arange(passing.num_rows) // STEPS_PER_CASE, faults))
    failures = pc.sum(fails).as_py()
    for target in TARGETS:
        origin = {"run_id": run_id, "target": target, "environment": ENVIRONMENT, "shard": "1/1"}
        columns = {name: pa.repeat(value, passing.num_rows) for name, value in origin.items()}
        columns |= {"status": pc.if_else(fails, "mismatch", "pass"), "expected": pc.invert(fails)}
        results = pa.table(dict(zip(passing.column_names, passing.columns, strict=True)) | columns)
        for first in range(0, results.num_rows, ROWS_A_FILE):
            store.write(
                "results", run_id, f"{origin_name(origin)}/{first}", results.slice(first, ROWS_A_FILE)
            )
        run = dict.fromkeys(map(str, Status), 0) | {
            "started_at": started_at,
            "seconds": 1800.0,
            "finished": True,
            "version": target.partition("@")[2],
            "adapter": "llvmpipe",
            "profile": "full",
            "selection": "",
            "selected": Selection().to_json(),
            "rules": RULES,
            "pass": passing.num_rows - failures,
            "mismatch": failures,
            "unexpected": failures,
        }
        store.write("runs", run_id, target, [origin | run])
        store.write("findings", run_id, target, [origin | finding(target, number) for number in faults])


def finding(target: str, number: int) -> Row:
    return {
        "finding_id": f"{target.partition('@')[0]}-{number}",
        "kind": "mismatch",
        "blame": "provider",
        "op": f"Op{number % OPS}",
        "summary": f"{case_id(number)} is wrong",
        "case_ids": [case_id(number)],
        "statuses": ["mismatch"],
        "expected": False,
        "mode": "cold",
        "toggle": "default",
        "trigger": [case_id(number)],
        "replay": "gpuconform run",
    }


def generate(folder: str, nights: int, verdicts: int) -> None:
    store, now = Store(folder), datetime.now(UTC)
    store.create()
    passing = passing_verdicts(-(-verdicts // (nights * len(TARGETS))))
    for night in range(nights):
        write_night(store, night, now - timedelta(nights - 1 - night), passing)
    op = {"run_id": "c", "target": "ort", "types": ["f16", "f32"], "exercised_types": ["f32"], "cases": 40}
    store.write("coverage", "c", "all", [op | {"op": f"Op{n}"} for n in range(OPS)])
    mutant = {"run_id": "m", "started_at": now, "fault_class": "key", "caught": True}
    store.write("mutants", "m", "all", [mutant | {"mutant": f"mutant {n}"} for n in range(100)])


def measure(folder: str, view: dict[str, str]) -> tuple[float, ...]:
    """In a new process, as a new server would do it: a figure for each of COLUMNS."""
    from streamlit.testing.v1 import AppTest

    from gpuconform_dashboard.opening import preload
    from gpuconform_dashboard.server import APP

    started = time.perf_counter()
    preload(folder)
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
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        generate(folder, arguments.nights, arguments.verdicts)
        size = sum(path.stat().st_size for path in Path(folder).rglob("*.parquet"))
        print(f"{arguments.nights} nights, {arguments.verdicts:,} verdicts, {size / 1e6:,.0f} MB\n")
        return 0 if report(folder) else 1


if __name__ == "__main__":
    sys.exit(main())
