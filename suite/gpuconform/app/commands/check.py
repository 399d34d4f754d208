"""Check that a model gives the right output on WebGPU; if not, name the bad nodes and find a workaround."""

import argparse
import json
import shlex
from pathlib import Path

from gpuconform.app.options import add_attach, add_options, settings_from


def _absolute(text: str) -> Path:
    # Links stay as they are, since external data lies beside the link.
    return Path(text).expanduser().absolute()


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("path", metavar="PATH", type=_absolute, help="an .onnx file, or a folder in ONNX's test layout")
    add_options(add, "--target", "--option", "--store", "--step-timeout")
    inputs = "a set of inputs: .npz, or .npy or .pb for a single input; may be repeated (default: generated)"
    add("--inputs", metavar="FILE", type=_absolute, action="append", default=[], help=inputs)
    add("--dim", metavar="NAME=N", action="append", default=[], help="the extent of a symbolic dimension")
    add("--input-sets", metavar="N", type=int, help="how many sets of inputs to generate (default: 3 or 4)")
    add("--seed", metavar="N", type=int, help="of the generated inputs (default: 0)")
    add("--generate", metavar="N", type=int, help="decode N tokens on the target's own key-value cache")
    add("--fix", metavar="OUT.onnx", type=_absolute, help="cure an f16 model by keeping a few nodes in f32")
    add("--json", action="store_true", help="print one JSON object")
    add_attach(add)
    # A reproduction adds this to whichever command it replays.
    add("--no-expectations", action="store_true", help=argparse.SUPPRESS)


def run(arguments: argparse.Namespace) -> int:
    from tqdm import tqdm

    from gpuconform.analysis.checking.examination import severity
    from gpuconform.analysis.checking.report import as_json
    from gpuconform.app.attaching import attached
    from gpuconform.core.errors import one_line
    from gpuconform.core.status import Status
    from gpuconform.models.request import Request
    from gpuconform.pipeline.checking import check
    from gpuconform.report.check import wording

    given = (getattr(arguments, name) for name in ("inputs", "dim", "input_sets", "seed", "generate", "fix"))
    request = Request(arguments.path, *given)
    request.vet()
    with (
        attached(settings_from(arguments), arguments.attach) as settings,
        tqdm(bar_format="[{elapsed}] {desc}", leave=False, disable=None) as line,
    ):
        checked = check(request, settings, lambda text: line.set_description_str(one_line(text, 100)))
    reports = checked.reports
    if arguments.json:
        worst = min(reports, key=lambda report: (report.status is Status.PASS, severity(report.status)))
        each = {"targets": list(map(as_json, reports))} if len(reports) > 1 else {}
        print(json.dumps(as_json(worst) | {"run_id": checked.run_id} | each))
        return checked.exit_status
    for report in reports:
        print(*wording.lines(report), sep="\n")
        for finding in report.findings:
            print(f"  To report it: {shlex.join(['gpuconform', 'repro', finding, '--store', checked.store])}")
    print(f"run {checked.run_id} in {checked.store}", *map(wording.ending, reports), sep="\n")
    return checked.exit_status
