"""Measures the suite itself.

python benchmarks/suite.py [PART ...]

start        `--help`, and a run of one case
cold         cold verdicts on `ort`, beside a plain loop
quick, full  that profile on `ort`, with its peak memory
reference    quick on the reference
web          quick on onnxruntime-web
devices      quick on `ort` with a kept device and with `--no-packing`, verdict by verdict
"""

import contextlib
import functools
import operator
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import psutil

from gpuconform.planning import profiles
from gpuconform.store.files import Row, Store
from gpuconform.store.scan import Scanner
from gpuconform.targets.ort.target import Ort
from gpuconform_cases.case import Case
from gpuconform_webgpu import driver

# Ops on which the provider has no known crash, which the plain loop would not outlive.
COLD_OPS = (
    *("Abs", "Add", "ArgMax", "ArgMin", "Ceil", "Clip", "Concat", "CumSum", "DFT", "DepthToSpace", "Div"),
    *("Erf", "Exp", "Gather", "GatherElements", "GatherND", "Gelu", "GridSample", "Log", "Mul", "Relu"),
    *("Sigmoid", "Sub", "Tanh", "Transpose"),
)
PLAIN_LOOP_EVERY = 8
_FATAL_ONLY = 4
_DIFFERENCES_SHOWN = 20
_VERDICT = ("toggle", "trial_id", "step", "case_id", "mode", "status")


class Measured(NamedTuple):
    seconds: float
    megabytes: float
    """The peak of all processes together, with shared pages counted once."""
    results: list[Row]
    findings: set[str]


def measure(*arguments: str) -> Measured:
    with tempfile.TemporaryDirectory() as store:
        started, peak = time.perf_counter(), 0
        command = [sys.executable, "-m", "gpuconform", *arguments, "--store", store]
        with psutil.Popen(command, stdout=subprocess.DEVNULL) as run:
            while True:
                with contextlib.suppress(psutil.TimeoutExpired):
                    status = run.wait(2)
                    break
                with contextlib.suppress(psutil.Error):
                    peak = max(
                        peak, sum(p.memory_full_info().pss for p in (run, *run.children(recursive=True)))
                    )
        seconds = time.perf_counter() - started
        scanner = Scanner(Store(store))
        results = scanner.rows("results", None, _VERDICT)
        findings = {row["finding_id"] for row in scanner.rows("findings", None, ["finding_id"])}
        print(f"  exit {status}: gpuconform {' '.join(arguments)[:70]}")
        return Measured(seconds, peak / 1e6, results, findings)


def start() -> None:
    def help_seconds() -> float:
        started = time.perf_counter()
        subprocess.run([sys.executable, "-m", "gpuconform", "--help"], stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - started

    print(f"--help: {statistics.median(help_seconds() for _ in range(5)):.2f} s")
    one_case = [measure("run", "--case", "Add/broadcast").seconds for _ in range(3)]
    print(f"one case: {statistics.median(one_case):.1f} s")


def cold() -> None:
    ops = [word for op in COLD_OPS for word in ("--op", op)]
    command = ("run", "--target", "ort", "--profile", "full", "--mode", "cold", "--toggle", "default", *ops)
    # The first fills the driver's shader cache, from which the plain loop gains too.
    runs = {"first": measure(*command), "later": measure(*command)}
    cases = [case for op in COLD_OPS for case in profiles.cases_of(op, "full", None)][::PLAIN_LOOP_EVERY]
    each = plain_loop(cases) / len(cases)
    print(f"plain loop: {len(cases)} cases, {each * 1e3:.1f} ms each")
    for name, run in runs.items():
        ours = run.seconds / len(run.results)
        print(f"{name}: {len(run.results)} cold verdicts, {ours * 1e3:.1f} ms each: {each / ours:.1f}×")


def devices() -> None:
    kept, new = measure("run", "--target", "ort"), measure("run", "--target", "ort", "--no-packing")
    for name, run in (("kept", kept), ("new", new)):
        print(f"{name}: {len(run.results)} verdicts in {run.seconds:.0f} s, {run.megabytes:.0f} MB")
    verdict = operator.itemgetter(*_VERDICT)
    seen = set(map(verdict, kept.results))
    differing = [row for row in new.results if verdict(row) not in seen]
    print(f"{len(differing)} verdicts differ, {sum(row['mode'] == 'cold' for row in differing)} of them cold")
    print(*differing[:_DIFFERENCES_SHOWN], sep="\n")
    print(f"of {len(new.findings)} findings, a kept device loses {sorted(new.findings - kept.findings)}")


def plain_loop(cases: Sequence[Case]) -> float:
    """Seconds to create, run and drop a session for each. It pays for no start-up, oracle or store."""
    import onnxruntime

    from gpuconform.targets.ort.runtime import load_plugin

    onnxruntime.set_default_logger_severity(_FATAL_ONLY)
    devices, works = load_plugin(Ort("ort").build), [(case.source(), case.feeds(0)) for case in cases]
    started = time.perf_counter()
    for source, feeds in works:
        options = onnxruntime.SessionOptions()
        options.add_provider_for_devices(devices, {})
        # Some cases are refused, and some must be.
        with contextlib.suppress(Exception):
            onnxruntime.InferenceSession(source, options, enable_fallback=0).run(None, feeds)
    return time.perf_counter() - started


def profile_on(target: str, profile: str) -> None:
    run = measure("run", "--target", target, "--profile", profile)
    each = f"{run.seconds / len(run.results) * 1e5:.0f} s for 100,000"
    print(f"{len(run.results)} verdicts in {run.seconds:.0f} s, or {each}, in {run.megabytes:.0f} MB")


PARTS: dict[str, Callable[[], None]] = {
    "start": start,
    "cold": cold,
    "quick": functools.partial(profile_on, "ort", "quick"),
    "full": functools.partial(profile_on, "ort", "full"),
    "reference": functools.partial(profile_on, "reference", "quick"),
    "web": functools.partial(profile_on, "web@1.31.1", "quick"),
    "devices": devices,
}

if __name__ == "__main__":
    driver.select()
    print(f"{len(os.sched_getaffinity(0))} cores")
    for name in dict.fromkeys(sys.argv[1:] or PARTS):
        PARTS[name]()
