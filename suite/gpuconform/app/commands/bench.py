"""Time the reference beside ONNX Runtime's WebGPU provider, on one adapter."""

import argparse
from pathlib import Path

from gpuconform.core.errors import BadInput


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help="default: all of them")
    parser.add_argument("--against", default="ort", metavar="TARGET", help="ort, ort@VERSION or ort@PATH")
    parser.add_argument("--samples", type=int, default=9, metavar="N", help="for each median (default: 9)")
    parser.add_argument(
        "--processor-time", action="store_true", help="for a software driver on a busy machine"
    )
    parser.add_argument("--minilm", type=Path, metavar="FILE", help="default: fetch it from Hugging Face")


def run(arguments: argparse.Namespace) -> int:
    from gpuconform.bench.measure import Sampling
    from gpuconform.bench.report import bench

    if arguments.samples < 1:
        raise BadInput("--samples must be at least 1")
    sampling = Sampling(arguments.samples, arguments.processor_time)
    return 0 if bench(arguments.workloads, arguments.against, sampling, arguments.minilm) else 1
