import itertools
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from gpuconform import cli
from gpuconform.store.compaction import compact
from gpuconform.store.files import MERGED, Store
from gpuconform.store.reader import Reader
from nightly_helpers import CASES, add_shard
from suite_helpers import dataset


def names(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def cases_read(place):
    return sorted(Reader(Store(place)).results("night")["case_id"].to_pylist())


def test_it_changes_no_row(tmp_path):
    folder = add_shard(Store(tmp_path), "night")
    before = dataset(tmp_path, "results")
    assert compact(Store(tmp_path)).merged_files == len(CASES)
    assert names(folder) == [MERGED]
    assert dataset(tmp_path, "results").equals(before)
    assert compact(Store(tmp_path)).merged_files == 0


def test_a_kill_at_any_line_loses_nothing(tmp_path):
    place, copies = tmp_path / "store", {}
    add_shard(Store(place), "night")

    def copy_each_new_state(frame, event, _):
        state = tuple(sorted(place.rglob("*")))
        if state not in copies:
            copies[state] = shutil.copytree(place, tmp_path / str(len(copies)))
        return copy_each_new_state if "gpuconform" in Path(frame.f_code.co_filename).parts else None

    sys.settrace(copy_each_new_state)
    try:
        compact(Store(place))
    finally:
        sys.settrace(None)
    assert len(copies) > 5
    for left in copies.values():
        assert cases_read(left) == CASES
        assert sorted(set(dataset(left, "results").case_id)) == CASES
        assert not compact(Store(left)).problems
        assert sorted(dataset(left, "results").case_id) == CASES


def test_several_at_once_beside_a_reader(tmp_path):
    folders = [add_shard(Store(tmp_path), "night", f"{number}/12") for number in range(1, 13)]
    with ThreadPoolExecutor(3) as pool:
        running = [pool.submit(compact, Store(tmp_path)) for _ in range(3)]
        for _ in itertools.takewhile(lambda _: not all(one.done() for one in running), range(20)):
            assert len(Store(tmp_path).pieces("results", "night")) >= len(folders)
    assert [one.result().problems for one in running] == [[]] * 3
    assert [names(folder) for folder in folders] == [[MERGED]] * len(folders)
    assert cases_read(tmp_path) == sorted(CASES * len(folders))


def test_a_run_with_an_unfinished_shard_is_left_alone(tmp_path):
    finished = add_shard(Store(tmp_path), "night", "1/2")
    add_shard(Store(tmp_path), "night", "2/2", finished=False)
    assert compact(Store(tmp_path)).unfinished_runs == ["night"]
    assert len(names(finished)) == len(CASES)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("1.parquet", b"PAR1 cut short", "1.parquet is unreadable"),
        (MERGED, b"", f"{MERGED} is unreadable"),
        ("1.parquet", None, "hold 3 results, but it counted 4"),
    ],
)
def test_a_damaged_shard_is_named_and_left_alone(tmp_path, capsys, name, content, message):
    damaged, sound = (Path(add_shard(Store(tmp_path), "night", shard)) for shard in ("1/2", "2/2"))
    if content is None:
        (damaged / name).unlink()
    else:
        (damaged / name).write_bytes(content)
    before = names(damaged)
    assert cli.main(["compact", "--store", str(tmp_path)]) == 2
    assert message in capsys.readouterr().out
    assert (names(damaged), names(sound)) == (before, [MERGED])
