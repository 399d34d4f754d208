"""Measures what the provider and the driver charge for a context and for a step, with no suite around them.

python benchmarks/driver.py [PROCESSES ...]

If more processes bring no more throughput, the driver does that work one at a time, and it is a run's floor.
"""

import multiprocessing
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor

from gpuconform.core.program import Load, Run
from gpuconform.targets.ort.runtime import OrtRuntime
from gpuconform.targets.ort.target import Ort
from gpuconform_cases import catalogue
from gpuconform_webgpu import driver

SECONDS = 3
_START_UP_SECONDS = 8


def rates(start: float) -> dict[str, float]:
    """Of each kind of work, in one process. All processes do the same kind at the same time."""
    case, runtime = catalogue.find("Add/broadcast"), OrtRuntime(Ort("ort").build, watched=False)
    runtime.reset({})
    runtime.buffers |= (feeds := case.feeds(0))

    def load(model: str) -> None:
        runtime.load(Load(model, case.source(), frozenset()))

    def run(model: str) -> None:
        runtime.run(Run(model, {name: name for name in feeds}, {name: name for name in case.outputs}))

    def step() -> None:
        load("step")
        run("step")
        runtime.drop("step")

    time.sleep(max(0, start - time.time()))
    found = {"a step in a new context": _per_second(step)}
    load("kept")
    return found | {"in a live one": _per_second(step), "of a loaded model": _per_second(lambda: run("kept"))}


def _per_second(work: Callable[[], None]) -> float:
    started, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - started) < SECONDS:
        work()
        count += 1
    return count / elapsed


if __name__ == "__main__":
    driver.select()
    for count in map(int, sys.argv[1:] or ["1", "8"]):
        with ProcessPoolExecutor(count, multiprocessing.get_context("spawn")) as pool:
            each = list(pool.map(rates, [time.time() + _START_UP_SECONDS] * count))
        costs = (f"{work}: {1e3 / sum(own[work] for own in each):.2f} ms" for work in each[0])
        print(f"{count} processes, {', '.join(costs)}")
