"""Runs `gpuconform check` on real models, with no option but the target, and prints a table.

    python benchmarks/real_models.py FOLDER [NAME ...] [--target ort]

FOLDER holds what `export_models.py` wrote. The other models come from Hugging Face.
"""

import argparse
import json
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import onnx
import psutil
from huggingface_hub import hf_hub_download, snapshot_download
from onnxruntime.transformers.float16 import convert_float_to_float16

MINILM = "Xenova/all-MiniLM-L6-v2"


def published(repository: str, file: str) -> Callable[[Path], Path]:
    return lambda folder: Path(hf_hub_download(repository, file))


def exported(name: str) -> Callable[[Path], Path]:
    return lambda folder: folder / f"{name}.onnx"


def minilm_in_f16(folder: Path) -> Path:
    if not (path := folder / "minilm-f16.onnx").exists():
        model = onnx.load(hf_hub_download(MINILM, "onnx/model.onnx"))
        onnx.save(convert_float_to_float16(model, keep_io_types=True), path)
    return path


def whole(repository: str) -> Callable[[Path], Path]:
    return lambda folder: Path(snapshot_download(repository))


def vit_in_f16(folder: Path) -> Path:
    if not (path := folder / "vit-f16.onnx").exists():
        onnx.save(convert_float_to_float16(onnx.load(folder / "vit.onnx"), keep_io_types=True), path)
    return path


MODELS = {
    "minilm-folder": whole(MINILM),
    "whisper-tiny-folder": whole("Xenova/whisper-tiny"),
    "smollm2-q4f16": lambda folder: folder / "smollm2",
    "vit-f16": vit_in_f16,
    "minilm": published(MINILM, "onnx/model.onnx"),
    "minilm-quantized": published(MINILM, "onnx/model_quantized.onnx"),
    "minilm-f16": minilm_in_f16,
    "piper": published("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
    "kokoro-quantized": published("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model_quantized.onnx"),
    **{
        name: exported(name)
        for name in ("resnet18", "distilgpt2", "whisper-tiny-encoder", "whisper-tiny-decoder")
    },
}


@dataclass(frozen=True)
class Measured:
    exit_status: int
    printed: str
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    """Of the largest process."""


def measured(command: list[str]) -> Measured:
    """Samples the workers too, since they are killed rather than waited for."""
    started, cpu, peak = time.monotonic(), dict[int, float](), 0
    with tempfile.TemporaryFile("w+") as printed:
        process = psutil.Popen(command, stdout=printed)
        while process.poll() is None:
            try:
                for each in (process, *process.children(recursive=True)):
                    cpu[each.pid], peak = sum(each.cpu_times()[:2]), max(peak, each.memory_info().rss)
            except psutil.NoSuchProcess:
                continue
            time.sleep(0.25)
        printed.seek(0)
        return Measured(
            process.returncode, printed.read(), time.monotonic() - started, sum(cpu.values()), peak
        )


def row(name: str, folder: Path, target: str) -> str:
    model = MODELS[name](folder)
    options = ["--target", target, "--json", "--store", str(folder / "store")]
    run = measured([sys.executable, "-m", "gpuconform", "check", str(model), *options])
    (folder / f"{name}.json").write_text(run.printed)
    if not run.printed.startswith("{"):
        return f"| {name} | exit status {run.exit_status} |"
    report = json.loads(run.printed)
    bad = ", ".join(f"{count} {op}" for op, count in Counter(n["op"] for n in report["details"]).items())
    cells = [name, report["status"], bad, report["webgpu_nodes"], len(report["cpu_nodes"])]
    cells += [f"{run.seconds:.0f}", f"{run.cpu_seconds:.0f}", run.peak_bytes >> 20]
    return f"| {' | '.join(map(str, cells))} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help=", ".join(MODELS))
    parser.add_argument("--target", default="ort")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    print("| Model | Status | Bad nodes | On WebGPU | On the CPU | Seconds | CPU seconds | Peak MiB |")
    print("|---|---|---|--:|--:|--:|--:|--:|")
    for model_name in arguments.names or MODELS:
        print(row(model_name, arguments.folder, arguments.target), flush=True)
