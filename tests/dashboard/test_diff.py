import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuconform import cli
from gpuconform.core.selection import Selection
from gpuconform.report.diff import markdown
from store_helpers import add_fixed_collision, add_run, finding, verdict


@pytest.fixture
def diff(store, capsys):
    def run(before, after):
        status = cli.main(["diff", before, after, "--store", store.name])
        return status, "".join(capsys.readouterr())

    return run


def test_a_fix_exits_0_and_its_reverse_1(store, diff):
    add_fixed_collision(store)
    status, text = diff("previous:ort", "latest")
    assert status == 0
    assert "| **fixed** (cases that pass: 1 of 1) | `DequantizeLinear` | `DequantizeLinear-1` |" in text
    assert diff("o", " LATEST:ort ") == (status, text)
    status, text = diff("new", "old")
    assert status == 1
    assert "1 case broke" in text


def test_across_kinds_it_is_a_migration_report(store, diff):
    statuses = {
        "Starts working": ("mismatch", "pass"),
        "Breaks": ("pass", "error"),
        "No longer supported": ("pass", "unsupported"),
        "Newly supported": ("unsupported", "pass"),
    }
    for side, target in enumerate(["jsep@1.31.1", "web@1.31.1"]):
        rows = [verdict(f"Add/{name}", both[side]) for name, both in statuses.items()]
        rows += [verdict("Mul/a", "mismatch"), verdict("Add/Starts working", "error", toggle=target)]
        add_run(store, "r", rows, [finding(f"Mul-{side}", "Mul/a")], night=0, target=target)
    status, text = diff("r:jsep", "r:web@1.31.1")
    assert status == 1
    assert "Migrating from jsep@1.31.1 to web@1.31.1" in text
    sections = dict(part.split("\n", 1) for part in text.split("### ")[1:])
    for name in statuses:
        assert f"`Add/{name}`" in sections[name]
    assert re.findall(r"\*\*(.*)\*\*", sections["Findings"]) == ["still failing"]


def test_targets_and_environments_pair_like_with_like(store, diff):
    for night, run_id in enumerate("ab"):
        add_run(store, run_id, [verdict("Add/a", "crash")], night=night, target="ort@0.4.0")
        add_run(store, run_id, [verdict("Add/a", "crash")], night=night, environment="gpu")
        add_run(store, run_id, [verdict("Add/a")], night=night)
    add_run(store, "a", [verdict("Add/a")], night=0, target="reference")
    status, text = diff("a", "b")
    assert (status, text.count("\n## ")) == (0, 3)
    assert "Only the earlier run has reference" in text
    assert "Fixes" not in text


def test_previous_passes_over_runs_that_are_not_comparable(store, diff):
    for night, selection in enumerate([Selection(), Selection(op=("Add",)), Selection()]):
        add_run(store, f"n{night}", [verdict("Add/a")], night=night, selection=selection)
    assert "Run `n0` against `n2`" in diff("previous", "latest")[1]


def truncate(store, run_id):
    Path(store.pieces("results", run_id)[0]).write_bytes(b"PAR1")


def test_previous_is_the_last_whole_run(store, diff):
    add_run(store, "whole", [verdict("Add/a")], night=0)
    add_run(store, "interrupted", [verdict("Mul/a")], night=1, finished=False)
    add_run(store, "sharded", [verdict("Mul/a")], night=2, shard="1/2")
    add_run(store, "truncated", [verdict("Mul/a")], night=3)
    add_run(store, "unsupported", [verdict("Add/a", "unsupported")], night=4)
    add_run(store, "older-release", [verdict("Add/a", "crash")], night=5, target="ort@0.4.0")
    add_run(store, "tonight", [verdict("Add/a", "crash")], night=6)
    add_run(store, "tomorrow", [verdict("Add/a", "crash")], night=7)
    truncate(store, "truncated")
    status, text = diff("previous", "tonight")
    assert (status, "Run `whole` against `tonight`" in text) == (1, True)


@pytest.mark.parametrize("other", ["reference", "ort@0.4.0"])
def test_previous_never_falls_back_to_another_target(store, diff, other):
    add_run(store, "a", [verdict("Add/a")], night=0, target=other)
    add_run(store, "b", [verdict("Add/a")], night=1)
    status, text = diff("previous", "latest")
    assert (status, "no whole run of ort@0.5.0" in text, f"latest:{other}" in text) == (2, True, True)
    assert diff(f"latest:{other}", "latest")[0] == 0


def test_previous_of_a_kind_comes_before_the_run_that_is_named(store, diff):
    add_fixed_collision(store)
    add_run(store, "narrow", [verdict("Add/a")], night=2, selection=Selection(op=("Add",)))
    assert "Run `old` against `new`" in diff("previous:ort", "new")[1]


def test_each_target_has_its_own_previous_run(store, diff):
    add_run(store, "a", [verdict("Add/a")], night=0, target="reference")
    add_run(store, "b", [verdict("Add/a")], night=1)
    for target in ("reference", "ort@0.5.0"):
        add_run(store, "c", [verdict("Add/a")], night=2, target=target)
    assert re.findall(r"Run `(\w)` against", diff("previous", "latest")[1]) == ["b", "a"]


@pytest.mark.parametrize(
    ("later", "why"),
    [({"finished": False}, "unfinished"), ({"shard": "1/2"}, "lost shard 2/2"), ({}, "cannot be read")],
)
def test_a_later_run_that_is_not_whole_exits_2(store, diff, later, why):
    add_run(store, "a", [verdict("Add/a")], night=0)
    add_run(store, "b", [verdict("Add/a")], night=1, **later)
    if not later:
        truncate(store, "b")
    status, text = diff("previous", "latest")
    assert (status, why in text, "Nothing broke" in text) == (2, True, False)


@pytest.mark.parametrize("before", ["latest", "a", "a:ort"])
def test_one_run_on_both_sides_exits_2(store, diff, before):
    add_run(store, "a", [verdict("Add/a")], night=0)
    status, text = diff(before, "latest")
    assert (status, "both sides" in text) == (2, True)


@pytest.mark.parametrize(
    ("before", "message"),
    [
        ("night", "2 runs start with 'night'"),
        ("day", "no run starts with 'day'"),
        ("", "no run starts with"),
        ("night1:web", "choose from ort@0.5.0"),
        ("night1", "no judged case in common"),
    ],
)
def test_bad_input_exits_2(store, diff, before, message):
    add_run(store, "night1", [verdict("Add/a"), verdict("Sub/a", "unsupported")], night=0)
    add_run(store, "night2", [verdict("Mul/a"), verdict("Sub/a", "unsupported")], night=1)
    status, text = diff(before, "night2")
    assert status == 2
    assert message in text


def test_a_store_that_is_not_there_is_not_created(store, diff):
    status, text = diff("previous", "latest")
    assert (status, "does not exist" in text) == (2, True)
    assert not Path(store.root).exists()


def test_damage_and_lost_shards_are_named(store, diff):
    add_run(store, "a", [verdict("Add/a")], night=0, shard="2/2")
    add_run(store, "b", [verdict("Add/a")], night=1)
    Path(store.path("results", "a", "half.parquet")).write_bytes(b"PAR1")
    _, text = diff("a", "b")
    assert "Nothing broke among what could be compared" in text
    assert "results/a/half.parquet is unreadable" in text
    assert "lost shard 1/2" in text


def test_a_long_report_is_bounded_and_keeps_every_target(store, diff):
    for night, status in enumerate(["pass", "mismatch"]):
        for version in range(8):
            rows = [verdict(f"Add/{n}{'x' * 500}", status, message="y" * 5000) for n in range(100)]
            add_run(store, status, rows, night=night, target=f"ort@{version}")
    _, text = diff("pass", "mismatch")
    assert len(text) <= markdown.MAX_CHARACTERS
    assert text.count("- Regressions: 100") == 8


@given(st.text("`|\\\n\r\x1b <b>[]()*@a", min_size=1).filter(str.strip))
def test_text_stays_within_one_code_span(text):
    fence, inside = re.fullmatch(r"(`+)([^`].*?)\1", markdown.code(text)).groups()
    assert fence not in inside
    assert inside.isprintable()
    assert "|" not in inside
