"""Runs the benchmark, and prints each row as soon as it is measured."""

import contextlib
import functools
import statistics
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from gpuconform.bench import language, workloads
from gpuconform.bench.draft import Workload
from gpuconform.bench.measure import Contestant, Sampling, contestant, measure
from gpuconform.bench.timer import Way
from gpuconform.bench.workloads import MINILM
from gpuconform.core.errors import BadInput, one_of
from gpuconform.targets import registry
from gpuconform.targets.ort.target import Ort
from gpuconform_webgpu.adapters import best_adapter

_KERNELS = workloads.KERNELS | language.KERNELS
_BUILT = _KERNELS | language.MODELS
# A feature, the target that has it, and the workloads that it should speed up.
_GAINS = (
    ("packedDecode", "reference", ("4bit-decode", "8bit-decode")),
    ("subgroups", "reference", ("layer-norm", "softmax")),
    ("f16", "reference", ("matmul-1024-f16", "4bit-decode")),
    ("vec4", "reference", ("matmul-1024-f32", "softmax")),
    ("subgroupMatrix", "reference-dawn", ("matmul-1024-f16", "matmul-4096-f16", "4bit-prefill")),
)

Side = Sequence[Contestant]
"""The quickest of them counts, and is named unless it is the first."""


class Row(NamedTuple):
    speeds: list[float]
    """For each way of running."""
    is_right: bool


def bench(names: Sequence[str], against: str, sampling: Sampling, minilm: Path | None) -> bool:
    """Whether every output was right."""
    chosen = [one_of("workload", name, [*_BUILT, MINILM]) for name in names] or [*_BUILT, MINILM]
    provider = registry.resolve(against)
    if not isinstance(provider, Ort):
        raise BadInput(f"bench compares with {', '.join(Ort.spellings)}, not with {against}")
    theirs = [contestant("ort", against), contestant("captured", against, [Way.RESIDENT], captured=True)]
    ours, left_out, whole_model = [contestant("reference", "reference")], [], None
    try:
        ours.append(contestant("dawn", "reference-dawn"))
    except BadInput as error:
        left_out.append(str(error))
    # Ahead of the rest, so that a bad file costs no wait.
    try:
        whole_model = workloads.minilm(minilm) if MINILM in chosen else None
    except BadInput as error:
        chosen = [name for name in chosen if name != MINILM]
        if minilm or not chosen:
            raise
        left_out.append(str(error))
    adapter = best_adapter().info
    is_small = adapter["adapter_type"] == "CPU"
    if sampling.processor_time and not is_small:
        raise BadInput("--processor-time would leave out the GPU's work; it is for a software driver")

    @functools.lru_cache(maxsize=1)
    def make(name: str) -> Workload:
        return whole_model if whole_model and name == MINILM else _BUILT[name](is_small)

    print(f"{adapter['device']}, {adapter['description']}; ort {provider.build.version}")
    print(f"{sampling}{'; scaled down for a software driver' if is_small else ''}.")
    print("Under a time, `dawn` says that reference-dawn was quicker, and `captured` that graph capture was.")
    compare = functools.partial(_compare, make, sampling)
    tables = [compare(chosen, ours, theirs)]
    if kernels := [row.speeds for name, row in tables[0].items() if name in _KERNELS]:
        means = map(statistics.geometric_mean, zip(*kernels, strict=True))
        _print_row(
            "Geometric mean of the kernels", [cell for mean in means for cell in ("", "", f"{mean:.2f}×")]
        )
    for feature, target, helped in _GAINS:
        if wanted := [name for name in helped if name in chosen]:
            print(f"\nThe gain from {feature}, on {target}:")
            try:
                on, off = contestant("on", target, needs=feature), contestant("off", target, disabled=feature)
                tables.append(compare(wanted, [on], [off]))
            except BadInput as error:
                print(f"not measured, as {error}")
    for reason in left_out:
        print(f"\nLeft out: {reason}")
    return all(row.is_right for table in tables for row in table.values())


def _compare(
    make: Callable[[str], Workload], sampling: Sampling, names: Iterable[str], ours: Side, theirs: Side
) -> dict[str, Row]:
    _print_row("\n" + " " * 40, [f"{way:>33}" for way in Way])
    _print_row("", [ours[0].name, theirs[0].name, "speed"] * 2)
    with contextlib.ExitStack() as stack:
        for one in (*ours, *theirs):
            stack.callback(one.worker.close)
        return {name: print_measured(make(name), ours, theirs, sampling) for name in names}


def print_measured(workload: Workload, ours: Side, theirs: Side, sampling: Sampling) -> Row:
    timings = measure(workload, [*ours, *theirs], sampling)
    speeds, cells, winners = [], [], []
    for way in ours[0].ways:
        (our_time, our_best), (their_time, their_best) = (
            min(
                (timings[one.name].seconds[way], one.name) for one in side if way in timings[one.name].seconds
            )
            for side in (ours, theirs)
        )
        speeds.append(their_time / our_time)
        cells += [f"{our_time * 1e3:.3f}", f"{their_time * 1e3:.3f}", f"{speeds[-1]:.2f}×"]
        winners += [our_best * (our_best != ours[0].name), their_best * (their_best != theirs[0].name), ""]
    wrong = [name for name, timing in timings.items() if timing.seconds and not timing.is_right]
    remarks = [f"  WRONG OUTPUT: {', '.join(wrong)}"] if wrong else []
    remarks += ["  graph capture fails here" for timing in timings.values() if not timing.seconds]
    _print_row(workload.label, cells, "".join(remarks))
    if any(winners):
        _print_row("", winners)
    return Row(speeds, not wrong)


def _print_row(label: str, cells: Iterable[str], remark: str = "") -> None:
    print(f"{label:40}{''.join(f'{cell:>11}' for cell in cells)}{remark}".rstrip(), flush=True)
