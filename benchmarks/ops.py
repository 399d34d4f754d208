"""Times every op that the reference and the provider share, end to end, and checks the outputs.

python benchmarks/ops.py [--processor-time] [OP ...]
"""

import argparse
import contextlib
import statistics
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

from gpuconform.bench.draft import MICROSOFT, Draft, Workload
from gpuconform.bench.measure import Sampling, contestant
from gpuconform.bench.report import Row, print_measured
from gpuconform.bench.timer import Way
from gpuconform.core.errors import BadInput
from gpuconform_cases import catalogue

SAMPLES = 5


def case_ids() -> dict[str, str]:
    """By op. A line of the file is a case's id, with any number of ops ahead of the slash."""
    lines = Path(__file__).with_suffix(".txt").read_text().splitlines()
    parts = (line.partition("/") for line in lines if line and not line.startswith("#"))
    return {op: f"{op}/{rest}" for ops, _, rest in parts for op in ops.split()}


def drafts() -> dict[str, Callable[[Draft, str], str | list[str]]]:
    """The ops whose families have no parameter for their size."""
    tokens, image = (1, 128, 3072), (1, 64, 56, 56)
    # From 32 queries on, the provider's attention is wrong on lavapipe.
    heads = (4, 31, 384)
    window = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}
    contrib = {"domain": MICROSOFT, "num_heads": 6}
    lengths = np.array([511], np.int32), np.array(512, np.int32)
    return {
        "Attention": lambda g, op: g.node(
            op, g.input(*heads), g.normal(384, 1152, scale=0.05), g.normal(1152), **contrib
        ),
        "Clip": lambda g, op: g.node(op, g.input(*tokens), np.array(0, g.dtype), np.array(6, g.dtype)),
        "Concat": lambda g, op: g.node(op, g.input(*image), g.input(*image), axis=1),
        "DFT": lambda g, op: g.node(op, g.input(100, 512, 1), onesided=1),
        "Einsum": lambda g, op: g.node(op, g.input(6, 128, 64), g.input(6, 128, 64), equation="hqd,hkd->hqk"),
        "FusedConv": lambda g, op: g.node(
            op, g.input(1, 64, 28, 28), g.normal(64, 64, 3, 3), domain=MICROSOFT, activation="Relu"
        ),
        "Gelu": lambda g, op: g.node(op, g.input(*tokens)),
        "GroupQueryAttention": lambda g, op: g.nodes(
            [True] * 3,
            op,
            *(g.input(1, 1, n) for n in (384, 128, 128)),
            *(g.input(1, 2, 511, 64) for _ in "kv"),
            *lengths,
            kv_num_heads=2,
            **contrib,
        ),
        "MultiHeadAttention": lambda g, op: g.node(op, *(g.input(*heads) for _ in "qkv"), **contrib),
        "Pad": lambda g, op: g.node(op, g.input(*image), np.array([0, 0, 1, 1] * 2)),
        "Range": lambda g, op: g.node(op, g.input(), np.array(4096, g.dtype), np.array(1, g.dtype)),
        "Reshape": lambda g, op: g.node(op, g.input(*tokens), np.array([1, 128, 12, -1])),
        "RotaryEmbedding": lambda g, op: g.node(
            op, g.input(*tokens), np.arange(128)[None], g.normal(512, 32), g.normal(512, 32), domain=MICROSOFT
        ),
        "Split": lambda g, op: g.nodes([True] * 3, op, g.input(*tokens), axis=-1, num_outputs=3),
        **dict.fromkeys(["AveragePool", "MaxPool"], lambda g, op: g.node(op, g.input(*image), **window)),
        **dict.fromkeys(
            ["GlobalAveragePool", "GlobalMaxPool"], lambda g, op: g.node(op, g.input(1, 1024, 14, 14))
        ),
    }


def workload_of(op: str) -> Workload:
    if op in drafts():
        g = Draft("float32")
        outputs = drafts()[op](g, op)
        built = g.workload(op, [outputs] if isinstance(outputs, str) else outputs)
        return built._replace(under_test=frozenset({op}))
    case = catalogue.find(case_ids()[op])
    return Workload(op, case.model(), case.feeds(0), case.under_test)


def main(chosen: list[str], sampling: Sampling) -> int:
    ops, rows = chosen or sorted([*case_ids(), *drafts()]), dict[str, Row]()
    ours, theirs = (contestant(name, name, [Way.END_TO_END]) for name in ("reference", "ort"))
    print(f"{sampling!s:40}{ours.name:>11}{theirs.name:>11}{'speed':>11}")
    with contextlib.closing(ours.worker), contextlib.closing(theirs.worker):
        for op in ops:
            try:
                rows[op] = print_measured(workload_of(op), [ours], [theirs], sampling)
            except BadInput as error:
                print(f"{op:40}not measured: {error}")
    speeds = {op: row.speeds[0] for op, row in rows.items()}
    slowest = ", ".join(f"{op} {speeds[op]:.2f}×" for op in sorted(speeds, key=speeds.__getitem__)[:5])
    print(f"Geometric mean of {len(rows)} ops: {statistics.geometric_mean(speeds.values()):.2f}×")
    print(f"Slowest: {slowest}")
    return int(len(rows) < len(ops) or not all(row.is_right for row in rows.values()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*", metavar="OP")
    parser.add_argument(
        "--processor-time", action="store_true", help="for a software driver on a busy machine"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.ops) - {*case_ids(), *drafts()}:
        parser.error(f"there is no workload for {min(unknown)}")
    sys.exit(main(arguments.ops, Sampling(SAMPLES, arguments.processor_time)))
