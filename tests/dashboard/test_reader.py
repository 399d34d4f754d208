import shutil
from datetime import timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import fs

from gpuconform.core.errors import BadInput
from gpuconform.core.selection import Selection
from gpuconform.store import nights, queries
from gpuconform.store.parts import previous
from gpuconform.store.reader import Reader
from store_helpers import FIRST_NIGHT, add_fixed_collision, add_run, collision, finding, verdict


def test_shards_join_and_a_lost_one_shows(store):
    for shard, case, expected in (("1/3", "Add/a", True), ("3/3", "Add/b", False)):
        found = finding("Add-1", case, expected=expected)
        add_run(store, "r", [verdict(case, "mismatch")], [found], night=0, shard=shard)
    reader = Reader(store)
    [part] = reader.parts
    assert (part.failures, part.gaps) == (2, "lost shard 2/3")
    joined = reader.finding("Add-1")
    assert (joined["case_ids"], joined["expected"]) == (["Add/b", "Add/a"], False)


def test_a_finding_is_its_newest_row_with_evidence(store):
    for night, run_id in enumerate(["z", "a"]):
        add_run(store, run_id, [], [collision(evidence=run_id.encode())], night=night)
    reader = Reader(store)
    assert reader.finding("DequantizeLinear-1")["evidence"] == b"a"
    assert reader.finding("DequantizeLinear-1", "z")["evidence"] == b"z"
    with pytest.raises(BadInput, match="no finding"):
        reader.finding("' OR 1=1 --")


def spoil_middle(path):
    data = path.read_bytes()
    path.write_bytes(data[:4] + bytes(300) + data[304:])


@pytest.mark.parametrize(
    "spoil",
    [
        lambda path: path.write_bytes(path.read_bytes()[:-100]),
        lambda path: path.write_bytes(b""),
        lambda path: pq.write_table(pa.table({"other": [1]}), path),
        spoil_middle,
    ],
)
@pytest.mark.parametrize("dataset", ["runs", "results", "findings"])
def test_a_damaged_file_is_named_and_the_rest_opens(store, dataset, spoil):
    for shard in ("1/3", "2/3", "3/3"):
        add_run(store, "r", [verdict("Add/a")], [finding("Add-1", "Add/a")], night=0, shard=shard)
    path = Path(store.pieces(dataset)[1])
    sound = {"1/3", "2/3", "3/3"} - set(pq.read_table(path)["shard"].to_pylist())
    spoil(path)
    reader = Reader(store)
    assert sorted(reader.scanner.read(dataset)["shard"].to_pylist()) == sorted(sound)
    assert list(reader.damaged) == [path.relative_to(store.root).as_posix()]


@pytest.mark.parametrize("was_cut_short", [False, True])
def test_a_store_that_an_earlier_release_compacted_has_each_row_once(store, was_cut_short):
    for shard in ("1/2", "2/2"):
        add_run(store, "r", [verdict(f"Add/{shard}")], night=0, shard=shard)
    piece = Path(store.pieces("results")[0])
    (shutil.copy if was_cut_short else shutil.move)(piece, piece.with_name("merged.parquet"))
    reader = Reader(store)
    assert sorted(reader.verdicts(reader.parts[0])["case_id"].to_pylist()) == ["Add/1/2", "Add/2/2"]


def test_it_reads_through_the_stores_filesystem_alone(store):
    add_fixed_collision(store)
    store.filesystem, store.root = fs.SubTreeFileSystem(store.root, store.filesystem), ""
    reader = Reader(store)
    assert reader.finding("DequantizeLinear-1")["run_id"] == "old"
    assert reader.results("new").num_rows == 2


def test_the_previous_part_is_comparable_whole_and_of_the_same_target(store):
    runs = {
        "whole": {},
        "other-version": {"target": "ort@0.4.0"},
        "partial": {"shard": "1/2"},
        "quick": {"profile": "quick"},
        "other-kind": {"target": "reference"},
        "tonight": {},
    }
    for night, (run_id, more) in enumerate(runs.items()):
        add_run(store, run_id, [verdict("Add/a")], night=night, **more)
    parts = Reader(store).parts
    found = {part.run_id: earlier.run_id for part in parts if (earlier := previous(part, parts))}
    assert found == {"partial": "whole", "tonight": "whole"}


def test_missing_and_unfinished_nights(store):
    for night in (0, 1, 4, 5):
        add_run(store, f"n{night}", [], night=night, finished=night != 1)
    for night in range(5):
        add_run(store, f"n{night}", [], night=night, target="reference")
    add_run(store, "once", [], night=2, selection=Selection(op=("Add",)))
    first = FIRST_NIGHT.date()
    gaps = nights.gaps(Reader(store).parts, first + timedelta(5))
    assert [((g.first - first).days, (g.last - first).days, g.problem, g.part.kind) for g in gaps] == [
        (5, 5, "missing", "reference"),
        (2, 3, "missing", "ort"),
        (1, 1, "unfinished", "ort"),
    ]


def test_the_grid_and_the_verdicts_behind_a_cell(store):
    odd = "Add/x'; DROP TABLE results; --%"
    rows = [verdict("Add/a"), verdict(odd, "crash"), verdict("Add/a", mode="warm"), verdict("Mul/a")]
    add_run(store, "r", rows, night=0)
    add_run(store, "r", rows, night=1, target="reference")
    reader = Reader(store)
    part = reader.parts[0]
    cells = queries.grid(reader, part, "mode", {"op": "Add"})
    assert {(row["heading"], row["outcome"]): row["count"] for row in cells} == {
        ("cold", "pass"): 1,
        ("cold", "unexpected"): 1,
        ("warm", "pass"): 1,
    }
    assert queries.verdicts(reader, part, {"op": "Add"}, limit=1)["case_id"].to_pylist() == [odd]
    assert queries.count(reader, part, {"contains": "'; drop"}) == 1
    assert queries.filter_values(reader, part)["op"] == ["Add", "Mul"]
    assert [(row["op"], row["steps"]) for row in queries.time_by_op(reader, part)] == [("Add", 3), ("Mul", 1)]


def test_readers_that_share_what_they_keep_see_a_rewritten_file(store):
    kept = {}
    for finished in (False, True):
        add_run(store, "r", [], [finding("Add-1", "Add/a")] * finished, night=0, finished=finished)
        reader = Reader(store, kept)
        assert (reader.parts[0].finished, len(reader.sightings("Add-1"))) == (finished, finished)


def test_each_reader_names_a_damaged_file_although_they_share(store):
    kept = {}
    add_run(store, "r", [], night=0)
    Path(store.path("runs", "r", "half.parquet")).write_bytes(b"PAR1")
    for reader in (Reader(store, kept), Reader(store, kept)):
        assert (list(reader.runs), list(reader.damaged)) == (["r"], ["runs/r/half.parquet"])


def test_a_file_from_before_a_column_was_added_opens(store):
    add_run(store, "r", [verdict("Add/a")], night=0)
    [path] = store.pieces("results")
    pq.write_table(pq.read_table(path).drop_columns("message"), path)
    assert Reader(store).results("r").select(["case_id", "message"]).to_pylist() == [
        {"case_id": "Add/a", "message": None}
    ]
