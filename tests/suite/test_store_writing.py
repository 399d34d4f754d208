import json
import subprocess
import time

import psutil
import pytest

from gpuconform.core.errors import BadInput
from gpuconform.store.files import Store
from suite_helpers import COMMAND, dataset, run_in_process


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_killed_run_keeps_its_trials_and_leaves_no_worker(tmp_path):
    ops = ["--op", "Sub", "--op", "Mul", "--op", "Div", "--op", "Max"]
    command = [*COMMAND, "run", "--profile", "full", *ops, "-j", "2", "--store", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as run:
        try:
            wait_until(lambda: (tmp_path / "runs").exists() and len(dataset(tmp_path, "results")) > 10)
            workers = psutil.Process(run.pid).children(recursive=True)
        finally:
            run.kill()
    assert len(workers) >= 4
    wait_until(lambda: not any(map(is_alive, workers)), seconds=10)
    assert dataset(tmp_path, "runs").finished.tolist() == [False]
    # A whole run of these ops has the other two as well, and the kill may come after any of them.
    assert {"pass"} <= set(dataset(tmp_path, "results").status) <= {"pass", "unjudged", "unsupported"}
    assert dataset(tmp_path, "findings").empty


def test_two_runs_write_to_one_store_at_once(tmp_path):
    command = [*COMMAND, "run", "--op", "Add", "--store", tmp_path / "new"]
    runs = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(2)]
    assert [run.wait() for run in runs] == [0, 0]
    counted = dataset(tmp_path / "new", "runs").set_index("run_id")["pass"]
    assert len(counted) == 2
    assert dataset(tmp_path / "new", "results").groupby("run_id").size().to_dict() == counted.to_dict()


def test_a_run_id_cannot_overwrite_an_earlier_run(tmp_path):
    settings = {"replay": ("Add/broadcast",), "run_id": "night"}
    run_in_process(tmp_path, **settings)
    with pytest.raises(BadInput, match="already has"):
        run_in_process(tmp_path, **settings)
    assert dataset(tmp_path, "runs").finished.tolist() == [True]


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "gpuconform-store.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(BadInput, match="format 99; upgrade"):
        Store(tmp_path)
