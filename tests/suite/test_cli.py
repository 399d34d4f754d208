import os
import subprocess
import sys
from pathlib import Path

import pytest

from gpuconform.cli import main
from gpuconform.core.status import Mode
from suite_helpers import dataset, gpuconform

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["--disable-features", "vec5"], "subgroupMatrix, subgroups"),
        (["--enable-features", "f16", "--disable-features", " f16"], "both enabled and disabled"),
        (["--disable-features", "f16,,vec4"], "empty feature name"),
        (["--op", "MatMull"], "did you mean MatMul?"),
        (["--target", "refrence"], "reference, reference-dawn"),
        (["--target", "ort@no/such/build"], "provider libraries"),
        (["--case", "Add/broadcast:dtype=f8"], "f32, f16"),
        (["--toggle", "fold"], "folded-grid"),
        (["--option", "speed=11"], "disableFeatures"),
        (["--shard", "0/3"], "from 1 to N"),
        (["--cases", "nowhere"], "not a folder"),
        (["--run-id", "../up"], "letters"),
        (["--profile"], "expected one argument"),
    ],
)
def test_bad_input_is_one_line_and_writes_nothing(arguments, named, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["run", *arguments]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert named in line
    assert not list(tmp_path.iterdir())


def test_pytest_suite_takes_the_options_of_run(tmp_path):
    arguments = ["suite/", "--op", "add", "--op", "Tile", "-j", "2", "--store", tmp_path]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *arguments], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    results, [run] = dataset(tmp_path, "results"), dataset(tmp_path, "runs").to_dict("records")
    assert set(results.status) == {"pass"}
    assert results.groupby("op")["mode"].agg(set).to_dict() == {"Add": set(Mode), "Tile": set(Mode)}
    assert (run["finished"], run["pass"]) == (True, len(results))
    assert dataset(tmp_path, "findings").empty


def test_the_users_own_pytest_set_up_has_no_say(tmp_path):
    (tmp_path / "conftest.py").write_text("raise SystemExit(9)")
    (tmp_path / "pytest.ini").write_text("[pytest]\naddopts = --no-such-option")
    assert gpuconform("run", "--replay", "Add/broadcast", cwd=tmp_path).returncode == 0


@pytest.mark.nightly
def test_the_wheel_holds_all_that_a_run_needs(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    [wheel] = tmp_path.glob("*.whl")
    site = tmp_path / "site"
    subprocess.run([sys.executable, "-m", "zipfile", "-e", wheel, site], check=True)
    script = "import gpuconform.cli as cli; print(cli.__file__); exit(cli.main(['run', '--op', 'MatMul']))"
    environment = os.environ | {"PYTHONPATH": str(site)}
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.startswith(str(site))
