from pathlib import Path

import pytest

from gpuconform.core.selection import Selection
from gpuconform.report.diff.changes import Comparison
from gpuconform.report.diff.checks import Change
from gpuconform.report.diff.versions import versions_of
from gpuconform.store.reader import Reader
from store_helpers import SMALL, WIDE, add_fixed_collision, add_run, collision, finding, verdict


def compared(store):
    reader = Reader(store)
    return Comparison(reader, *reader.parts)


def fates(comparison):
    return {found.row["finding_id"]: found.change for found in comparison.findings}


def test_each_kind_of_change(store):
    pairs = {
        "Add/same": ("pass", "pass", None),
        "Add/broke": ("pass", "mismatch", Change.BROKE),
        "Add/now-offered-and-wrong": ("unsupported", "crash", Change.BROKE),
        "Add/still": ("crash", "mismatch", Change.STILL_FAILING),
        "Add/fixed": ("error", "pass", Change.FIXED),
        "Add/dropped": ("pass", "unsupported", Change.UNSUPPORTED),
        "Add/hidden": ("mismatch", "unsupported", Change.UNSUPPORTED),
        "Add/offered": ("unsupported", "pass", Change.SUPPORTED),
        "Add/never-offered": ("unsupported", "unsupported", None),
        "Add/doubtful": ("mismatch", "oracle_suspect", Change.NOT_RECHECKED),
        "Add/skipped": ("mismatch", None, Change.NOT_RECHECKED),
        "Add/gone": ("pass", None, Change.GONE),
        "Add/added": (None, "pass", Change.ADDED),
        "Add/added-and-wrong": (None, "mismatch", Change.FIRST_FAILURE),
    }
    ratios = {"Mul/drifts": (0.3, 0.8), "Mul/far": (0.01, 0.2), "Mul/steady": (0.9, 0.92)}
    for side in (0, 1):
        rows = [verdict(case, both[side]) for case, both in pairs.items() if both[side]]
        rows += [verdict(case, error_ratio=both[side]) for case, both in ratios.items()]
        add_run(store, f"r{side}", rows, night=side)
    comparison = compared(store)
    found = {case.cells[0]: change for change, cases in comparison.cases.items() for case in cases}
    assert found == {case: c for case, (*_, c) in pairs.items() if c} | {"Mul/drifts": Change.DRIFTING}
    assert comparison.broken_cases == 3


def test_a_collision_that_the_hunt_no_longer_suspects_is_fixed_and_the_reverse_is_new(store):
    add_fixed_collision(store)
    reader = Reader(store)
    forward, backward = Comparison(reader, *reader.parts), Comparison(reader, *reader.parts[::-1])
    assert (fates(forward), forward.broken_cases) == ({"DequantizeLinear-1": Change.FIXED}, 0)
    assert (fates(backward), backward.broken_cases) == ({"DequantizeLinear-1": Change.BROKE}, 1)


@pytest.mark.parametrize(
    "later",
    [{"shard": "1/2"}, {"finished": False}, {"selection": Selection(mode=("cold",))}, {"profile": "quick"}],
)
def test_a_cold_pass_alone_does_not_fix_a_collision(store, later):
    add_run(store, "a", [verdict(WIDE), verdict(WIDE, "state_dependent", "paired")], [collision()], night=0)
    add_run(store, "b", [verdict(SMALL), verdict(WIDE)], night=1, **later)
    assert fates(compared(store)) == {"DequantizeLinear-1": Change.NOT_RECHECKED}


@pytest.mark.parametrize(
    ("second_case", "fate"),
    [
        ([verdict("Add/b")], Change.FIXED),
        ([], Change.NOT_RECHECKED),
        ([verdict("Add/b", toggle="other")], Change.NOT_RECHECKED),
        ([verdict("Add/b", "unsupported")], Change.UNSUPPORTED),
        ([verdict("Add/b", "crash")], Change.STILL_FAILING),
    ],
)
def test_a_finding_is_fixed_only_if_all_its_cases_ran_and_pass(store, second_case, fate):
    failing = [verdict("Add/a", "mismatch"), verdict("Add/b", "mismatch")]
    add_run(store, "a", failing, [finding("Add-1", "Add/a", "Add/b")], night=0)
    add_run(store, "b", [verdict("Add/a"), *second_case], night=1)
    assert fates(compared(store)) == {"Add-1": fate}


@pytest.mark.parametrize(("poisoner", "fate"), [(SMALL, Change.FIXED), ("Cast/a", Change.NOT_RECHECKED)])
def test_one_op_alone_rechecks_a_collision_unless_another_op_poisons_it(store, poisoner, fate):
    failing = [verdict(WIDE), verdict(WIDE, "state_dependent", "paired")]
    add_run(store, "a", failing, [collision(trigger=[poisoner, WIDE])], night=0)
    add_run(
        store, "b", [verdict(SMALL), verdict(WIDE)], night=1, selection=Selection(op=("DequantizeLinear",))
    )
    assert fates(compared(store)) == {"DequantizeLinear-1": fate}


@pytest.mark.parametrize(
    ("victims", "fate"), [([WIDE, "Add/broken"], Change.FIXED), (["Add/broken"], Change.NOT_RECHECKED)]
)
def test_a_victim_that_also_fails_cold_neither_shows_nor_hides_a_fix(store, victims, fate):
    cold, own = [verdict(WIDE), verdict("Add/broken", "error")], finding("Add-1", "Add/broken")
    hunted = [verdict(case, "state_dependent", "paired") for case in victims]
    add_run(store, "a", cold + hunted, [collision(case_ids=victims), own], night=0)
    add_run(store, "b", cold, [own], night=1)
    assert fates(compared(store)) == {"DequantizeLinear-1": fate, "Add-1": Change.STILL_FAILING}


def test_losing_the_shard_that_mixes_ops_fixes_nothing(store):
    alone = verdict("Add/a", mode="reordered")
    mixed = verdict("Add/a", "mismatch", "reordered", mixed=True)
    add_run(store, "a", [alone, mixed], [finding("Add-1", "Add/a")], night=0)
    add_run(store, "b", [alone], night=1, shard="1/2")
    assert fates(compared(store)) == {"Add-1": Change.NOT_RECHECKED}


@pytest.mark.parametrize("is_damaged", [False, True])
def test_half_of_a_mode_fixes_nothing(store, is_damaged):
    forward, backward = (verdict("Add/a", status, "reordered") for status in ("pass", "mismatch"))
    add_run(store, "a", [forward, backward], [finding("Add-1", "Add/a")], night=0)
    add_run(store, "b", [forward], night=1, finished=is_damaged)
    if is_damaged:
        Path(store.path("results", "b", "rest.parquet")).write_bytes(b"PAR1")
    assert fates(compared(store)) == {"Add-1": Change.NOT_RECHECKED}


@pytest.mark.parametrize(("expected", "broken"), [(True, 0), (False, 1)])
def test_a_known_fault_may_reach_the_cases_that_it_is_listed_for(store, expected, broken):
    known = verdict("Add/a", "mismatch", expected=True)
    add_run(store, "a", [known, verdict("Add/b")], [finding("Add-1", "Add/a")], night=0)
    later = [known, verdict("Add/b", "mismatch", expected=expected)]
    add_run(store, "b", later, [finding("Add-1", "Add/a", "Add/b")], night=1)
    assert compared(store).broken_cases == broken


def test_a_known_mismatch_that_becomes_a_crash_broke(store):
    add_run(store, "a", [verdict("Add/a", "mismatch", expected=True)], [finding("Add-1", "Add/a")], night=0)
    add_run(store, "b", [verdict("Add/a", "crash")], [finding("Add-2", "Add/a", statuses=["crash"])], night=1)
    assert fates(compared(store)) == {"Add-2": Change.BROKE}


def test_versions_around_a_finding(store):
    for night, version in enumerate(["1.11", "1.8", "1.10", "1.9"]):
        is_bad = version in ("1.9", "1.10")
        rows = [verdict("Add/a", "mismatch" if is_bad else "pass")]
        add_run(
            store, version, rows, [finding("Add-1", "Add/a")] * is_bad, night=night, target=f"web@{version}"
        )
    found = versions_of(Reader(store), "Add-1")
    assert (found.last_good.version, found.bad, found.fixed_in.version) == ("1.8", ["1.9", "1.10"], "1.11")


def test_a_version_that_never_ran_the_cases_is_not_good(store):
    add_run(store, "a", [verdict("Mul/a")], night=0, target="ort@0.4.0", selection=Selection(op=("Mul",)))
    add_run(store, "b", [verdict("Add/a", "mismatch")], [finding("Add-1", "Add/a")], night=1)
    assert versions_of(Reader(store), "Add-1").last_good is None
