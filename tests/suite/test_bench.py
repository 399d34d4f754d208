import numpy as np
import pytest

from gpuconform import cli
from gpuconform.bench import report, workloads
from gpuconform.bench.draft import Workload
from gpuconform.bench.measure import Contestant, Sampling, Timing, agrees
from gpuconform.bench.timer import Way

pytestmark = pytest.mark.nightly


def test_it_times_both_runtimes_and_a_feature_and_says_what_it_left_out(capsys, monkeypatch):
    def unreachable():
        raise OSError("no network")

    monkeypatch.setattr(workloads, "_fetch_minilm", unreachable)
    assert cli.main(["bench", "8bit-decode", "minilm", "--samples", "1"]) == 0
    lines = capsys.readouterr().out.splitlines()
    against_ort, gain = (line.split()[-6:] for line in lines if line.startswith("MatMulNBits 8-bit"))
    for ours, theirs, speed in (against_ort[:3], against_ort[3:], gain[:3]):
        assert float(speed[:-1]) == pytest.approx(float(theirs) / float(ours), rel=0.05, abs=0.01)
    (mean,) = (line.split()[-2:] for line in lines if line.startswith("Geometric mean"))
    assert mean == [against_ort[2], against_ort[5]]
    assert lines[-1].startswith("Left out: cannot load MiniLM (no network)")
    assert cli.main(["bench", "minilm"]) == 2


def test_the_quickest_of_a_side_counts_and_is_named(capsys, monkeypatch):
    def side(*names):
        return [Contestant(name, None, (Way.RESIDENT,), name == "captured") for name in names]

    seconds = {"reference": 3, "dawn": 2, "ort": 8, "captured": 4}
    timings = {name: Timing({Way.RESIDENT: taken}, True) for name, taken in seconds.items()}
    monkeypatch.setattr(report, "measure", lambda *_: timings)
    arguments = Workload("work", None, {}), side("reference", "dawn"), side("ort", "captured"), Sampling(1)
    assert report.print_measured(*arguments) == ([2], True)
    assert capsys.readouterr().out.splitlines()[1].split() == ["dawn", "captured"]
    timings["captured"] = Timing({}, False)
    assert report.print_measured(*arguments) == ([4], True)
    timings["reference"] = Timing({Way.RESIDENT: 3}, False)
    assert report.print_measured(*arguments) == ([4], False)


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
