"""Runs the benchmark, and prints each row as soon as it is measured."""

import contextlib
import functools
import statistics
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from gpuconform.app.bench import workloads
from gpuconform.app.bench.measure import Contestant, Timing, measure
from gpuconform.app.bench.workloads import KERNELS, MINILM, Workload
from gpuconform.core.errors import BadInput, one_of
from gpuconform.system.worker import Worker, WorkerDied
from gpuconform.targets import registry
from gpuconform.targets.ort.target import Ort
from gpuconform_webgpu.adapters import best_adapter

_TIMER = "gpuconform.app.bench.timer:Timer"
# A feature, the target that has it, and the workloads that it should speed up.
_GAINS = (
    ("packedDecode", "reference", ("8bit-decode",)),
    ("subgroupMatrix", "reference-dawn", ("matmul-1024-f16", "matmul-4096-f16")),
)

Table = dict[str, list[Timing]]


def bench(names: Sequence[str], against: str, samples: int, minilm: Path | None) -> bool:
    """Whether every output was right."""
    chosen = [one_of("workload", name, [*KERNELS, MINILM]) for name in names] or [*KERNELS, MINILM]
    provider = registry.resolve(against)
    if not isinstance(provider, Ort):
        raise BadInput(f"bench compares with {', '.join(Ort.spellings)}, not with {against}")
    ort = _contestant("ort", against)
    # Ahead of the rest, so that a bad file or a failed download costs no wait.
    whole_model = workloads.minilm(minilm) if MINILM in chosen else None
    adapter = best_adapter().info
    is_small = adapter["adapter_type"] == "CPU"

    def make(name: str) -> Workload:
        return whole_model if whole_model and name == MINILM else KERNELS[name](is_small)

    print(f"{adapter['device']}, {adapter['description']}; ort {provider.build.version}")
    print(f"Medians of {samples}, in ms{'; scaled down for a software driver' if is_small else ''}.")
    compare = functools.partial(_compare, make, samples)
    tables = [compare(chosen, _contestant("reference", "reference"), ort)]
    if kernels := [_ratios(timings) for name, timings in tables[0].items() if name in KERNELS]:
        resident, end_to_end = map(statistics.geometric_mean, zip(*kernels, strict=True))
        _print_row(
            "Geometric mean of the kernels", ["", "", f"{resident:.2f}×", "", "", f"{end_to_end:.2f}×"]
        )
    for feature, target, helped in _GAINS:
        if wanted := [name for name in helped if name in chosen]:
            print(f"\nThe gain from {feature}, on {target}:")
            try:
                on, off = (
                    _contestant("on", target, needs=feature),
                    _contestant("off", target, disabled=feature),
                )
                tables.append(compare(wanted, on, off))
            except BadInput as error:
                print(f"not measured, as {error}")
    return all(timing.is_right for table in tables for timings in table.values() for timing in timings)


def _contestant(name: str, target: str, *, needs: str = "", disabled: str = "") -> Contestant:
    found, options = registry.resolve(target), {"disableFeatures": disabled} if disabled else {}
    return Contestant(name, Worker(_TIMER, found.runtime, *found.prepare(), options, needs))


def _compare(
    make: Callable[[str], Workload], samples: int, names: Iterable[str], ours: Contestant, theirs: Contestant
) -> Table:
    print(f"\n{'':40}{'resident':>33}{'end to end':>33}")
    _print_row("", [ours.name, theirs.name, "speed"] * 2)
    table: Table = {}
    with contextlib.closing(ours.worker), contextlib.closing(theirs.worker):
        for name in names:
            workload = make(name)
            try:
                timings = table[name] = measure(workload, [ours, theirs], samples)
            except WorkerDied as error:
                raise BadInput(f"a runtime died on {name} ({error}); name the other workloads") from None
            pairs = zip(timings[0].median, timings[1].median, strict=True)
            cells = [cell for a, b in pairs for cell in (f"{a * 1e3:.3f}", f"{b * 1e3:.3f}", f"{b / a:.2f}×")]
            wrong = [one.name for one, got in zip((ours, theirs), timings, strict=True) if not got.is_right]
            _print_row(workload.label, cells, f"  WRONG OUTPUT: {', '.join(wrong)}" if wrong else "")
    return table


def _ratios(timings: Sequence[Timing]) -> list[float]:
    return [theirs / ours for ours, theirs in zip(timings[0].median, timings[1].median, strict=True)]


def _print_row(label: str, cells: Iterable[str], remark: str = "") -> None:
    print(f"{label:40}{''.join(f'{cell:>11}' for cell in cells)}{remark}", flush=True)
