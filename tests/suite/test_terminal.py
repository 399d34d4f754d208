"""What `run` prints, alone and against a baseline."""

import shlex
import time
from collections import Counter
from types import SimpleNamespace

import pytest

from gpuconform.app import progress
from gpuconform.core.configuration import Description
from gpuconform.core.tally import Tally
from gpuconform.core.trial import Step, Trial
from gpuconform.planning import schedule
from gpuconform.planning.plan import Batch
from gpuconform.report import terminal
from gpuconform_cases import catalogue
from suite_helpers import gpuconform

COLLISION = [f"--replay=DequantizeLinear/per_tensor:shape={extent}" for extent in (7, 8)]


@pytest.mark.nightly
def test_what_the_baseline_gets_right_has_broken(tmp_path):
    done = gpuconform("run", "--target", "ort@0.4.0", "--baseline", "ort@0.5.0", *COLLISION, cwd=tmp_path)
    assert done.returncode == 1, done.stdout + done.stderr
    assert done.stdout.count("BROKE collision") == 1
    assert "pass -> state_dependent: DequantizeLinear/per_tensor:shape=8" in done.stdout
    [replay] = [line.partition("replay: ")[2] for line in done.stdout.splitlines() if "replay: " in line]
    again = gpuconform(*shlex.split(replay)[1:], cwd=tmp_path)
    assert (again.returncode, again.stdout.count("NEW collision")) == (1, 1)
    assert again.stdout.splitlines()[-1].startswith("next: gpuconform repro ")


@pytest.mark.nightly
def test_a_fault_on_both_sides_is_no_difference_and_a_target_that_cannot_start_stops_no_other(tmp_path):
    targets = ["--target", "ort", "--target", "ort@no/such/build", "--baseline", "ort@0.5.0"]
    steps = ["--replay=BiasAdd/channels", "--replay=BiasAdd/channels:channels=1"]
    done = gpuconform("run", *targets, *steps, "--no-expectations", cwd=tmp_path)
    same, unstarted, _ = done.stdout.splitlines()
    assert (same, done.returncode) == ("ort against ort@0.5.0, in 2 results: nothing differs", 2)
    assert unstarted.startswith("ort@no/such/build could not start")


def test_reasons_for_unsupported_are_grouped_across_ops():
    reasons = Counter({(op, f"{op} fell back to the CPU"): count for op, count in (("Det", 2), ("Abs", 3))})
    lines = terminal.summarize(Tally("t", unsupported=reasons), Description("1", "a", "d", None))
    assert "  5 unsupported: the op fell back to the CPU (Abs, Det)" in lines


@pytest.mark.parametrize(("done", "shown"), [(0, "0% done"), (1, "50% done"), (2, "100% done")])
def test_off_a_terminal_progress_is_plain_lines(done, shown, monkeypatch, capfd):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0.01)
    trials = [Trial.of(Step.of(catalogue.find("Neg/plain")))] * 2
    display = progress.Display(schedule.work_in([Batch("reference", "default", "Neg", trials=trials)]))
    list(progress.counted(trials[:done], display.file))
    display.start()
    printed, deadline = "", time.monotonic() + 30
    while "\n" not in printed and time.monotonic() < deadline:
        printed += capfd.readouterr().err
    display.stop()
    assert shown in printed
    assert ("\r" in printed, "100%" in printed) == (False, done == 2)


def test_a_step_with_parts_has_a_time_left(monkeypatch):
    clock = iter([100, 130])
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    display = progress.StepDisplay()
    for done in (0, 1):
        display.tell("running", done, 4)
    assert display.text(75, None) == "[01:15] running: 1 of 4 done, about 01:30 left in this step"
