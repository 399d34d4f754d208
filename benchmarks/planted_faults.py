"""Plants faults in real models' kernels, one at a time, and prints whether `check` names the right op.

    python benchmarks/planted_faults.py FOLDER [FAULT ...]

FOLDER is as for `real_models.py`. The faults are among those of `gpuconform mutants`. The fault `none` runs
each model on the reference as it is. The exit status is 1 if a fault is missed, or a sound model fails.
"""

import argparse
import contextlib
import json
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from real_models import MODELS, measured

from gpuconform.targets.ort.planting import edited_copy
from gpuconform.targets.ort.target import Ort

PROVIDER, REFERENCE, NONE = "ort@0.5.0", "reference", "none"
# onnxruntime fuses these into one kernel, so any of them is the right answer.
LAYER_NORM = "Add ReduceMean Sub Pow Sqrt Div Mul"
ELEMENTWISE = "Add Sub Mul Div Pow Sqrt Erf Cast Transpose"


class Planting(NamedTuple):
    target: str
    fault: str
    model: str
    ops: str
    """Those of the model that run the faulty kernel."""


# The text of release 0.5.0, and what replaces it.
EDITS = {
    "constant-Erf.coefficient": ("const r3 = 1.421413741;", "const r3 = 1.423413741;"),
    "constant-Softmax.floor": ("value = max(value, x_value_t(0.0));", "value = max(value,x_value_t(1e-3));"),
    "bound-LayerNorm.tail": ("stride = norm_size_vectorized - stride * ix;", ""),
    "bound-MatMul.last-of-tile": (
        "for (var k = 0; k < tileInner; k = k + 1) {",
        "for (var k = 0; k < tileInner-1; k = k+1) {",
    ),
    "bound-Pool.last-tap": ("i < uniforms.kernel_size; i++) {", "i+1<uniforms.kernel_size; i++) {"),
    "bound-Conv2dMM.padding": (" && xCol >= 0 && xCol < ", " && xCol >= 1 && xCol < "),
}
PLANTINGS = [
    Planting(PROVIDER, "constant-Erf.coefficient", "minilm", "Erf"),
    Planting(PROVIDER, "constant-Softmax.floor", "minilm", "Softmax"),
    Planting(PROVIDER, "bound-LayerNorm.tail", "minilm", LAYER_NORM),
    Planting(PROVIDER, "bound-MatMul.last-of-tile", "minilm", "MatMul"),
    Planting(PROVIDER, "bound-Pool.last-tap", "resnet18", "MaxPool GlobalAveragePool"),
    Planting(PROVIDER, "bound-Conv2dMM.padding", "resnet18", "Conv"),
    Planting(REFERENCE, "attribute-Softmax.axis", "minilm", "Softmax"),
    Planting(REFERENCE, "last-term-Naive", "minilm", "MatMul"),
    Planting(REFERENCE, "tail-Take", "minilm", "Gather"),
    Planting(REFERENCE, "last-term-Strips", "minilm", "MatMul"),
    Planting(REFERENCE, "attribute-Transpose.perm", "minilm", "Transpose"),
    Planting(REFERENCE, "key-Map.expression", "minilm", ELEMENTWISE),
    Planting(REFERENCE, "frozen-Map.x_walk", "minilm", ELEMENTWISE),
    Planting(REFERENCE, "tail-Softmax", "minilm-quantized", "Softmax"),
    Planting(REFERENCE, "last-term-Reduce", "minilm-quantized", "ReduceMean DynamicQuantizeLinear"),
    Planting(REFERENCE, "f16-sum-Strips", "minilm-f16", "MatMul"),
    Planting(REFERENCE, "last-term-Softmax", "minilm-f16", "Softmax"),
    Planting(REFERENCE, "last-term-Pool", "resnet18", "MaxPool"),
    Planting(REFERENCE, "tail-Reduce", "resnet18", "GlobalAveragePool"),
    Planting(REFERENCE, "attribute-LeakyRelu.alpha", "piper", "LeakyRelu"),
]
PLANTINGS += [Planting(REFERENCE, NONE, model, "") for model in dict.fromkeys(p.model for p in PLANTINGS)]
# One set of inputs, and a short one, which is no multiple of a vector's width.
LENGTHS = {"minilm": "sequence_length=7", "piper": "phonemes=7"}


@contextlib.contextmanager
def planted(planting: Planting) -> Iterator[list[str]]:
    """The options of `check` that select it."""
    if planting.target == REFERENCE:
        yield [] if planting.fault == NONE else [f"--option=fault={planting.fault}"]
        return
    with edited_copy(Ort(planting.target).build.library, *EDITS[planting.fault]) as copy:
        yield [f"--target=ort@{copy}"]


def is_right(planting: Planting, folder: Path) -> bool:
    options = ["--input-sets=1", "--json", f"--store={folder / 'store'}"]
    options += [f"--dim={dim}" for family, dim in LENGTHS.items() if planting.model.startswith(family)]
    with planted(planting) as target:
        model = str(MODELS[planting.model](folder))
        run = measured([sys.executable, "-m", "gpuconform", "check", model, *target, *options])
    (folder / f"{planting.model} {planting.fault}.json").write_text(run.printed)
    details = json.loads(run.printed)["details"] if run.printed.startswith("{") else []
    named = Counter(node["op"] for node in details)
    if planting.fault == NONE:
        right = run.exit_status == 0
    else:
        right = run.exit_status == 1 and bool(named) and named.keys() <= set(planting.ops.split())
    listed = ", ".join(f"{count} {op}" for op, count in named.items())
    cells = [*planting[:3], run.exit_status, listed, "yes" if right else "NO", f"{run.cpu_seconds:.0f}"]
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
    return right


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("faults", nargs="*")
    arguments = parser.parse_args()
    if unknown := set(arguments.faults) - {planting.fault for planting in PLANTINGS}:
        parser.error(f"no such fault: {min(unknown)}")
    arguments.folder.mkdir(parents=True, exist_ok=True)
    print("| Target | Fault | Model | Exit status | Nodes named | Right | CPU seconds |")
    print("|---|---|---|--:|---|---|--:|")
    chosen = [planting for planting in PLANTINGS if planting.fault in (arguments.faults or [planting.fault])]
    verdicts = [is_right(planting, arguments.folder) for planting in chosen]
    sys.exit(0 if all(verdicts) else 1)
