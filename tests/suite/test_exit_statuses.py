"""Exit status 1 means that a fault was found, and nothing else does."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from gpuconform.app.commands import doctor
from gpuconform.cli import main
from gpuconform.core.errors import BadInput
from gpuconform.core.settings import Settings
from gpuconform.planning.plan import Plan
from gpuconform.store.files import Store
from gpuconform.store.reader import Reader
from gpuconform.targets import registry
from nightly_helpers import add_shard
from suite_helpers import COMMAND

ROOT = Path(__file__).parents[2]
ONE_STEP = ["--replay", "Add/broadcast"]


def raising(error):
    def fail(*_):
        raise error

    return fail


@pytest.mark.parametrize(
    ("error", "status", "said"),
    [
        (KeyError("oops"), 2, "an error of gpuconform itself"),
        (PermissionError(13, "Permission denied", "cache"), 2, "gpuconform: [Errno 13] Permission denied"),
        (KeyboardInterrupt(), 130, ""),
    ],
)
def test_no_exception_of_a_command_exits_1(error, status, said, monkeypatch, capsys):
    monkeypatch.setattr(doctor, "run", raising(error))
    assert main(["doctor"]) == status
    printed = capsys.readouterr().err
    assert said in printed
    assert ("Traceback" in printed) == isinstance(error, KeyError)


@pytest.mark.parametrize("broken", ["stages.run_batch", "run.Run.finish"])
def test_no_exception_of_pytest_suite_exits_1(broken, tmp_path):
    script = (
        "import pytest, unittest.mock as mock\n"
        f"with mock.patch('gpuconform.pipeline.{broken}', side_effect=KeyError): exit(pytest.main())"
    )
    command = [sys.executable, "-c", script, "suite/", *ONE_STEP, "--store", tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 2, done.stdout + done.stderr


def test_an_error_of_our_own_in_a_worker_is_no_finding(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(registry.resolve("reference"), "runtime", "gpuconform:NoSuchRuntime")
    assert main(["run", *ONE_STEP, "--store", str(tmp_path)]) == 2
    assert "NoSuchRuntime" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform == "win32", reason="it signals a process group, as a terminal does")
def test_ctrl_c_ends_a_run_with_130_and_keeps_its_results(tmp_path):
    command = [*COMMAND, "run", "-j", "1", "--store", tmp_path]
    with subprocess.Popen(
        command,
        stdout=subprocess.DEVNULL,
        start_new_session=True,
        # A shell has its background jobs ignore the signal.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as run:
        while run.poll() is None and not any(tmp_path.glob("results/*/*/[!.]*.parquet")):
            time.sleep(0.05)
        os.killpg(run.pid, signal.SIGINT)
    assert run.returncode == 130
    assert [part.gaps for part in Reader(Store(tmp_path)).parts] == ["unfinished"]


@pytest.mark.parametrize("option", ["enableInt64=true", "preferredLayout=nchw"])
def test_a_value_that_the_provider_refuses_is_no_finding(option, tmp_path, capsys):
    assert main(["run", "--target", "ort", *ONE_STEP, "--option", option, "--store", str(tmp_path)]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert option in line
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("words", [b"Starting program", b"WebGPU Shader code"])
def test_a_reworded_log_is_no_green_run(words, tmp_path, capsys):
    sound = registry.resolve("ort").build.library
    (library := tmp_path / sound.name).write_bytes(sound.read_bytes().replace(words, words.upper()))
    assert main(["run", "--target", f"ort@{library}", *ONE_STEP, "--store", str(tmp_path / "store")]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert "cold" in line


def test_a_truncated_run_affects_no_other_below_a_folder_named_like_a_column(tmp_path):
    place = tmp_path / "target=ort" / "store"
    for night, run_id in enumerate(("first", "second", "damaged")):
        add_shard(Store(place), run_id, night=night)
    [damaged] = place.glob("runs/damaged/*")
    damaged.write_bytes(damaged.read_bytes()[:100])
    reader = Reader(Store(place))
    assert [(part.run_id, part.target) for part in reader.parts] == [
        ("first", "web@1.0.0"),
        ("second", "web@1.0.0"),
    ]
    assert main(["diff", "first", "second", "--store", str(place)]) == 0


@pytest.mark.parametrize(
    "case_id",
    [
        "Expand/expand:shapes=1x1~18000x18000",
        "Tile/tile:tiling=2x2~9000x9000,fed=true",
        "MatMulNBits/product:m=18000,n=18000",
    ],
)
def test_a_case_with_huge_outputs_is_refused_before_it_runs(case_id):
    with pytest.raises(BadInput, match="324,000,000 output elements"):
        Plan(Settings(replay=(case_id,)))
