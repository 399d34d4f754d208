"""What the tests of `check` share."""

import json

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from gpuconform.cli import main
from gpuconform.execution import examiners, workers
from gpuconform.oracle import client
from gpuconform.system.worker import Worker
from gpuconform.targets.ort.target import Ort


@pytest.fixture(scope="module", autouse=True)
def shared_workers():
    """Starting them is most of what a small check costs. No other release is fetched."""
    started, of_targets = {}, workers.Workers(step_timeout=600)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(examiners, "Workers", lambda step_timeout: of_targets)
        patch.setattr(client, "Worker", lambda name: started.setdefault(name, Worker(name)))
        for owner in (workers.Workers, client.Oracle):
            patch.setattr(owner, "close", lambda *_: None)
        patch.setattr(Ort, "releases", lambda *_: [])
        yield
    for each in (of_targets, *started.values()):
        each.close()


def parsed(graph, opset=18, **constants):
    opsets = f'["": {opset}, "com.microsoft": 1]'
    model = onnx.parser.parse_model(f"<ir_version: 9, opset_import: {opsets}> g {graph}")
    model.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(x), name) for name, x in constants.items()
    )
    return model


def saved(folder, model, *, external=False):
    path = folder / "model.onnx"
    onnx.save(model, path, save_as_external_data=external, location="weights.bin", size_threshold=64)
    return path


def inputs(folder, name="in", **arrays):
    np.savez(folder / f"{name}.npz", **arrays)
    return ["--inputs", folder / f"{name}.npz"]


def check(path, *more):
    return main(["check", str(path), "--store", str(path.parent / "store"), *map(str, more)])


def reported(capsys, path, *more):
    """The exit status, and what `--json` prints."""
    status = check(path, "--json", *more)
    return status, json.loads(capsys.readouterr().out)


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(0).normal(size=shape).astype(dtype)


def decoder():
    """Attention with one head, over a cache."""
    return parsed(
        """(int64[batch, sequence] input_ids, int64[batch, total] attention_mask,
            int64[batch, sequence] position_ids, float[batch, past, 8] past_key_0)
        => (float[batch, sequence, 12] logits, float[batch, total, 8] present_key_0) {
            words = Gather(vocabulary, input_ids)
            places = Gather(positions, position_ids)
            x = Add(words, places)
            present_key_0 = Concat<axis = 1>(past_key_0, x)
            keys = Transpose<perm = [0, 2, 1]>(present_key_0)
            scores = MatMul(x, keys)
            seen = Cast<to = 1>(attention_mask)
            masked = Mul(scores, seen)
            weights = Softmax(masked)
            mixed = MatMul(weights, present_key_0)
            logits = MatMul(mixed, head)
        }""",
        vocabulary=normal(12, 8),
        positions=normal(300, 8),
        head=normal(8, 12),
    )
