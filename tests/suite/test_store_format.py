"""A store that the first release wrote opens whole. Never write it again: a new format gets its own."""

from pathlib import Path

import pandas as pd
import pytest

from gpuconform import cli
from gpuconform.store.files import Store
from gpuconform.store.reader import Reader
from gpuconform.store.schema import SCHEMAS

FIXTURE = Path(__file__).parents[1] / "fixtures" / "store-format-1"


@pytest.mark.parametrize("name", ["runs", "results", "findings"])
def test_pandas_and_the_reader_see_the_same_rows(name):
    reader, frame = Reader(Store(FIXTURE)), pd.read_parquet(FIXTURE / name)
    table = reader.scanner.read(name)
    assert not reader.damaged
    assert table.num_rows == len(frame) > 0
    assert set(frame.columns) <= set(SCHEMAS[name].names)


def test_the_run_is_whole():
    reader = Reader(Store(FIXTURE))
    [part] = reader.parts
    assert (part.target, part.gaps, part.failures) == ("ort@0.4.0", "", 1)
    assert reader.results(part.run_id)["status"].to_pylist() == ["pass", "state_dependent"]


def test_its_finding_still_gives_a_reproduction(tmp_path):
    [finding_id] = pd.read_parquet(FIXTURE / "findings").finding_id
    assert cli.main(["repro", finding_id, "--store", str(FIXTURE), "--out", str(tmp_path)]) == 0
    assert len(list(tmp_path.rglob("model.onnx"))) == 2
    assert "DequantizeLinear" in (tmp_path / "README.md").read_text(encoding="utf-8")
    compile((tmp_path / "repro.py").read_bytes(), "repro.py", "exec")
