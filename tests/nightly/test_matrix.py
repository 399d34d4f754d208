import json
import re
from pathlib import Path

import pytest

from gpuconform import cli
from gpuconform.app.nightly import matrix
from gpuconform.core.errors import BadInput
from gpuconform.core.settings import Settings

ROOT = Path(__file__).parents[2]
PLAIN = """shards = 2
[[entry]]
target = "ort"
versions = ["0.4.0", "0.5.0"]
subgroup_sizes = [4]
[[entry]]
target = "reference"
platforms = ["macos"]
shards = 1
"""


def read(folder, text):
    (folder / "matrix.toml").write_bytes(text.encode())
    return matrix.read(folder / "matrix.toml")


def test_an_entry_is_the_product_of_its_lists(tmp_path):
    assert [cell.name for job in read(tmp_path, PLAIN) for cell in job.cells] == [
        "ort-0.4.0-linux-subgroup4-1of2",
        "ort-0.4.0-linux-subgroup4-2of2",
        "ort-0.5.0-linux-subgroup4-1of2",
        "ort-0.5.0-linux-subgroup4-2of2",
        "reference-macos-1of1",
    ]


def test_an_unseeded_entry_runs_the_same_trials_every_night(tmp_path):
    jobs = read(tmp_path, PLAIN + "seeded = false")
    assert [job.settings(Settings(seed=7), 1).seed for job in jobs] == [7, 7, None]


def test_a_file_as_people_save_it_means_the_same(tmp_path):
    typed = PLAIN.replace('["macos"]', '" macOS"').replace("subgroup_sizes", "Subgroup-Sizes")
    assert read(tmp_path, "\ufeff" + typed.replace("\n", "\r\n")) == read(tmp_path, PLAIN)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("shard = 2", "entry 1: unknown key 'shard' .did you mean shards"),
        ("shards = 0", "at least one shard"),
        ("shards = true", "shards takes a whole number"),
        ("shards = 1_000_000_000", "past 256 cells"),
        ("versions = [1.10]", "versions takes text in quotes"),
        ("subgroup_sizes = [5]", "among 4, 8, 16"),
        ("ops = ['Addd']", "unknown op"),
        ("expectations = 'absent.toml'", "absent.toml"),
        ("[[entry]]\ntarget = 'ORT'\nsubgroup_sizes = 8", "more than once"),
        ("[[entry]]\ntarget = 'ort'\nplatforms = 'Linux'", "more than once"),
    ],
)
def test_a_slip_is_named(tmp_path, more, message):
    with pytest.raises(BadInput, match=message):
        read(tmp_path, f"[[entry]]\ntarget = 'ort'\n{more}")


def test_the_shipped_matrix_lists_what_the_workflow_reads(capsys):
    assert cli.main(["nightly", str(ROOT / "nightly.toml"), "--list"]) == 0
    night = json.loads(capsys.readouterr().out)
    workflow = (ROOT / ".github/workflows/nightly.yml").read_text()
    assert set(re.findall(r"outputs\.night\)\.(\w+)", workflow)) == set(night)
    assert set(re.findall(r"matrix\.(\w+)", workflow.partition("\n  join:")[0])) == set(night["cells"][0])
    assert night["run_id"].startswith(str(night["seed"]))
    assert all(cell["optional"] == (cell["platform"] != "linux") for cell in night["cells"])


@pytest.mark.parametrize("path", sorted(ROOT.glob(".github/**/*.yml")), ids=lambda path: path.name)
def test_no_script_of_a_workflow_holds_an_expression(path):
    scripts = [
        found[2] for found in re.finditer(r"^( +(?:- )?)run: (.*(?:\n\1 .*)*)", path.read_text(), re.M)
    ]
    assert scripts
    assert not [script for script in scripts if "${{" in script]
