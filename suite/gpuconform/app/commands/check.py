"""Check that a model gives the right output on WebGPU; if not, name the bad nodes and find a workaround."""

import argparse
import dataclasses
import json

from gpuconform.app.options import absolute, add_attach, add_options, settings_from


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    paths = "an .onnx file, a folder of models, or a folder in ONNX's test layout"
    add("paths", metavar="PATH", type=absolute, nargs="+", help=paths)
    add_options(add, "--target", "--option", "--store", "--step-timeout", "--expectations")
    inputs = (
        "a set of inputs: .npz, an image, or .npy or .pb for one input; may be repeated (default: generated)"
    )
    add("--inputs", metavar="FILE", type=absolute, action="append", default=[], help=inputs)
    add("--prompt", metavar="TEXT", help="also run this text, through the tokenizer.json beside the model")
    add("--dim", metavar="NAME=N", action="append", default=[], help="the extent of a symbolic dimension")
    add("--input-sets", metavar="N", type=int, help="how many sets of inputs to generate (default: 3 or 4)")
    add("--seed", metavar="N", type=int, help="of the generated inputs (default: 0)")
    add("--generate", metavar="N", type=int, help="decode N tokens on the target's own key-value cache")
    add("--gpu", metavar="NAME|all", action="append", default=[], help="also try the kernels of such a GPU")
    add("--fix", metavar="OUT.onnx", type=absolute, help="cure an f16 model by keeping a few nodes in f32")
    add("--json", action="store_true", help="print one JSON object")
    add("--junitxml", metavar="FILE", type=absolute, help="also write a JUnit XML report")
    add_attach(add)
    # A reproduction adds this to whichever command it replays.
    add("--no-expectations", action="store_true", help=argparse.SUPPRESS)


def run(arguments: argparse.Namespace) -> int:
    from gpuconform.app.attaching import attached
    from gpuconform.app.progress import StepDisplay
    from gpuconform.models.request import Request
    from gpuconform.models.selection import select
    from gpuconform.pipeline.checking import check
    from gpuconform.report.check import summary
    from gpuconform.system import outputs

    given = vars(arguments).keys() & {field.name for field in dataclasses.fields(Request)}
    request, settings = (
        Request(**{name: getattr(arguments, name) for name in given}),
        settings_from(arguments),
    )
    selection = select(arguments.paths)
    selection.vet(request)
    inputs = [*selection.input_files(request), *settings.input_files()]
    for option, path in (("--fix", request.fix), ("--junitxml", arguments.junitxml)):
        if path:
            outputs.vet_file(path, option, inputs)
            inputs.append(path)
    with attached(settings, arguments.attach) as settings:
        (display := StepDisplay()).start()
        try:
            checked = check(selection, request, settings, display.tell)
        finally:
            display.stop()
    if arguments.json:
        print(json.dumps(summary.one_object(checked.entries, checked.run_id)))
    else:
        print(*(line for entry in checked.entries for line in entry.lines), sep="\n")
        print(f"run {checked.run_id} in {checked.store}", *summary.last_lines(checked.entries), sep="\n")
    if arguments.junitxml:
        outputs.write(arguments.junitxml, summary.junit(checked.entries))
    return summary.worst(checked.entries).exit_status
