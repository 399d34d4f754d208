"""What the tests of the suite share."""

import subprocess
import sys

import pandas as pd
from onnx import numpy_helper

from gpuconform.core.settings import Settings
from gpuconform.pipeline.starting import begin

COMMAND = [sys.executable, "-m", "gpuconform"]


def gpuconform(*arguments, cwd):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], cwd=cwd, capture_output=True, text=True, timeout=600
    )


def run_in_process(store, **settings):
    run = begin(Settings(store=str(store), **settings))
    run.run_here()
    return run


def dataset(store, name):
    return pd.read_parquet(store / name)


def write_case(folder, model, inputs, outputs=()):
    data_set = folder / "test_data_set_0"
    data_set.mkdir(parents=True)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    for role, arrays in (("input", inputs), ("output", outputs)):
        for place, values in enumerate(arrays):
            (data_set / f"{role}_{place}.pb").write_bytes(numpy_helper.from_array(values).SerializeToString())
    return folder
