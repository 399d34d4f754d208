"""The join of made-up cells, as if on another platform than theirs, so that no target has to start."""

import sys
from pathlib import Path

import pytest
from streamlit.testing.v1 import AppTest

from gpuconform import cli
from gpuconform.app.nightly import join
from gpuconform.store.files import Store
from gpuconform.store.reader import Reader
from gpuconform_dashboard.server import APP
from nightly_helpers import CASES, add_shard
from page_helpers import text
from suite_helpers import dataset

MATRIX = "[[entry]]\ntarget = 'web@1.0.0'\nshards = 2\n"


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(join, "THIS_PLATFORM", "macos")
    return Store("conformance-store")


def joined(*options, matrix=MATRIX):
    Path("nightly.toml").write_text(matrix)
    status = cli.main(["nightly", "--join", "--run-id", "tonight", *options])
    return status, Path("nightly-reports/summary.md").read_text(encoding="utf-8")


def add_night(store, run_id="tonight", night=1, **more):
    return [add_shard(store, run_id, shard, night=night, **more) for shard in ("1/2", "2/2")]


def test_a_whole_night_is_green(store):
    add_night(store)
    status, summary = joined()
    assert status == 0
    assert "no earlier run" in summary
    assert "no hunt across ops, which needs a join on linux" in summary


def test_a_regression_is_red_even_if_it_is_a_known_fault(store):
    add_night(store, "before", night=0)
    add_night(store, status="mismatch", unexpected=0)
    status, summary = joined()
    assert status == 1
    assert summary.startswith("# ❌ Nightly: 4 cases broke")
    assert CASES[0] in summary


def test_an_upgrade_of_the_rules_is_not_red(store):
    add_night(store, "before", night=0, status="pass", rules=1)
    add_night(store, status="mismatch", unexpected=0, rules=2)
    status, summary = joined()
    assert (status, "- Not comparable: 4" in summary) == (0, True)


def test_another_release_is_no_baseline(store):
    add_night(store, "before", night=0, target="web@2.0.0")
    add_night(store, status="mismatch", unexpected=0)
    assert joined()[0] == 0


@pytest.mark.parametrize(
    ("second", "said"),
    [
        (None, "shard 2/2 lost"),
        ({"finished": False}, "shard 2/2 unfinished"),
        ({"seed": 5}, "differ in seed"),
    ],
)
def test_a_shard_that_is_not_in_order_shows(store, second, said):
    add_shard(store, "tonight", "1/2")
    if second:
        add_shard(store, "tonight", "2/2", **second)
    status, summary = joined()
    assert status == 2
    assert said in summary


def test_results_that_did_not_arrive_show(store):
    Path(add_night(store)[0], "0.parquet").write_bytes(b"cut short")
    status, summary = joined()
    assert status == 2
    assert "shard 1/2 has 3 of its 4 results" in summary
    assert "0.parquet is unreadable" in summary


def test_a_job_that_left_no_row_is_a_gap_in_its_series_until_it_runs(store):
    add_night(store, "before", night=0)
    status, summary = joined()
    before, tonight = Reader(store).parts
    assert status == 2
    assert "**lost**" in summary
    assert (tonight.series, tonight.lost_shards) == (before.series, ("1/2", "2/2"))
    add_night(store)
    assert joined()[0] == 0
    assert [part.gaps for part in Reader(store).parts] == ["", ""]


def test_an_optional_job_shows_but_does_not_decide(store):
    add_night(store)
    status, summary = joined(matrix=f"{MATRIX}{MATRIX}platforms = 'windows'\noptional = true")
    assert status == 0
    assert "(optional) | ⚠️ **lost**" in summary
    assert sorted(part.adapter for part in Reader(store).parts) == ["Linux", "unknown (windows)"]


def test_a_cell_that_ran_again_replaces_its_first_attempt(store):
    add_shard(Store("cells/one/store"), "tonight", "1/2")
    first = Path(add_shard(Store("cells/two/store"), "tonight", "2/2", finished=False))
    (first / "0.parquet").rename(first / "first.parquet")
    assert joined("--gather", "cells")[0] == 2
    (first / "first.parquet").unlink()
    add_shard(Store("cells/two/store"), "tonight", "2/2")
    for _ in range(2):
        assert joined("--gather", ".")[0] == 0
        assert sorted(dataset(Path(store.root), "results").case_id) == sorted(CASES * 2)


def test_the_dashboard_shows_a_job_that_left_no_row(store, monkeypatch):
    joined()
    monkeypatch.setattr(sys, "argv", [str(APP), store.root])
    for page in ("overview", "matrix", "runs"):
        app = AppTest.from_file(APP, default_timeout=120)
        app.query_params["page"] = page
        assert not app.run().exception
        tables = "".join(table.value.to_csv() for table in app.dataframe)
        assert "lost shard 1/2, 2/2" in text(app) + tables
