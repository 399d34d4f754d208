import numpy as np
import pytest

from gpuconform import cli
from gpuconform.app.bench.measure import agrees


def test_it_times_both_runtimes_and_a_feature(capsys):
    assert cli.main(["bench", "8bit-decode", "--samples", "1"]) == 0
    lines = capsys.readouterr().out.splitlines()
    against_ort, gain = (line.split()[-6:] for line in lines if line.startswith("MatMulNBits 8-bit"))
    for ours, theirs, speed in (against_ort[:3], against_ort[3:], gain[:3]):
        assert float(speed[:-1]) == pytest.approx(float(theirs) / float(ours), rel=0.05)
    (mean,) = (line.split()[-2:] for line in lines if line.startswith("Geometric mean"))
    assert mean == [against_ort[2], against_ort[5]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["softmux"], "did you mean softmax"),
        (["--against", "reference"], "bench compares with ort"),
        (["--samples", "0"], "at least 1"),
        (["--minilm", "missing.onnx"], "cannot load MiniLM"),
    ],
)
def test_bad_input_is_refused(capsys, arguments, message):
    assert cli.main(["bench", *arguments]) == 2
    assert message in capsys.readouterr().err


def test_rounding_agrees_and_a_lost_row_or_a_nan_does_not():
    expected = np.random.default_rng(0).standard_normal((128, 64), np.float32)
    assert agrees(expected * np.float32(1.00001), expected)
    for wrong in (0, np.nan):
        actual = expected.copy()
        actual[-1] = wrong
        assert not agrees(actual, expected)
