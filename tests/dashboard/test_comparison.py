from pathlib import Path

import pytest

from gpuconform.core.finding import Signature
from gpuconform.core.selection import Selection
from gpuconform.report.diff.changes import Comparison
from gpuconform.report.diff.checks import Change
from gpuconform.store.reader import Reader
from store_helpers import SMALL, WIDE, add_fixed_collision, add_run, collision, finding, signature, verdict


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
        "Add/still": ("crash", "error", Change.STILL_FAILING),
        "Add/fixed": ("error", "pass", Change.FIXED),
        "Add/dropped": ("pass", "unsupported", Change.UNSUPPORTED),
        "Add/hidden": ("mismatch", "unsupported", Change.UNSUPPORTED),
        "Add/offered": ("unsupported", "pass", Change.SUPPORTED),
        "Add/never-offered": ("unsupported", "unsupported", None),
        "Add/doubtful": ("mismatch", "oracle_suspect", Change.NOT_RECHECKED),
        "Add/now-doubtful": ("pass", "oracle_suspect", Change.UNJUDGED),
        "Add/now-all-nan": ("pass", "unjudged", Change.UNJUDGED),
        "Add/never-judged": ("unjudged", "mismatch", Change.FIRST_FAILURE),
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
    assert comparison.broken_cases == 7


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


@pytest.mark.parametrize("victims", [[WIDE, "Add/broken"], ["Add/broken"]])
def test_a_victim_that_now_fails_only_as_it_does_cold_hides_no_fix(store, victims):
    cold, own = [verdict(WIDE), verdict("Add/broken", "error")], finding("Add-1", "Add/broken")
    hunted = [verdict(case, "state_dependent", "paired") for case in victims]
    add_run(store, "a", cold + hunted, [collision(case_ids=victims), own], night=0)
    add_run(store, "b", cold, [own], night=1)
    assert fates(compared(store)) == {"DequantizeLinear-1": Change.FIXED, "Add-1": Change.STILL_FAILING}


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


@pytest.mark.parametrize(
    ("later", "change"),
    [
        ({"signature": signature("shape")}, Change.BROKE),
        ({"signature": signature(size=20)}, Change.BROKE),
        ({"signature": signature(size=1.01)}, Change.STILL_FAILING),
        ({"signature": signature(size=0.1)}, Change.STILL_FAILING),
        ({"signature": signature(size=1.5), "expected": True}, Change.WORSE),
    ],
)
def test_a_case_that_fails_on_two_builds_is_held_to_how_it_failed(store, later, change):
    add_run(
        store, "a", [verdict("Add/a", "mismatch", expected=True, signature=signature())], night=0, build="a"
    )
    add_run(store, "b", [verdict("Add/a", "mismatch", **later)], night=1, build="b")
    comparison = compared(store)
    assert (comparison.counts, comparison.broken_cases) == ({change: 1}, change is Change.BROKE)


@pytest.mark.parametrize(("size", "fate"), [(20, {"Add-1": Change.FIXED}), (1, {})])
def test_a_repair_leaves_a_listed_case_failing_as_listed_and_acceptance_is_no_repair(store, size, fate):
    failing = [verdict("Add/listed", "mismatch", signature=signature(size=size))]
    add_run(store, "a", failing, [finding("Add-1", "Add/listed")], night=0)
    listed = [verdict("Add/listed", "mismatch", expected=True, signature=signature())]
    add_run(store, "b", listed, [finding("named", "Add/listed", expected=True)], night=1)
    assert fates(compared(store)) == fate | {"named": Change.STILL_FAILING}


def test_one_set_of_inputs_that_is_no_longer_judged_broke(store):
    add_run(store, "a", [verdict("Add/a"), verdict("Add/a", trial_id="#1")], night=0)
    add_run(store, "b", [verdict("Add/a"), verdict("Add/a", "unjudged", trial_id="#1")], night=1)
    assert compared(store).broken_cases == 1


def test_a_collision_inside_one_graph_is_fixed_although_the_hunt_no_longer_pairs_its_case(store):
    failing = [verdict("Add/graph", "mismatch"), verdict("Add/graph", "mismatch", "paired")]
    add_run(store, "a", failing, [finding("Add-1", "Add/graph")], night=0)
    add_run(store, "b", [verdict("Add/graph")], night=1)
    assert fates(compared(store)) == {"Add-1": Change.FIXED}
    assert list(compared(store).cases) == [Change.FIXED]


@pytest.mark.parametrize(("fixed_case", "fate"), [("Add/a", Change.FIXED), ("Add/b", Change.NOT_RECHECKED)])
def test_a_case_that_another_seed_does_not_draw_hides_no_fix(store, fixed_case, fate):
    failing = [verdict("Add/a", "mismatch"), verdict("Add/drawn", "mismatch")]
    add_run(store, "a", failing, [finding("Add-1", "Add/a", "Add/drawn")], night=0, seed=1)
    add_run(store, "b", [verdict(fixed_case)], night=1, seed=2)
    assert fates(compared(store)) == {"Add-1": fate}


def test_a_fault_of_two_ops_is_not_fixed_by_a_run_of_one(store):
    failing = [verdict("Add/a", "mismatch"), verdict("Sub/a", "mismatch")]
    add_run(store, "a", failing, [finding("low-word", "Add/a", "Sub/a")], night=0)
    add_run(store, "b", [verdict("Add/a")], night=1, selection=Selection(op=("Add",)))
    assert fates(compared(store)) == {"low-word": Change.NOT_RECHECKED}


def test_other_rules_invent_no_change(store):
    refusal = {"error_ratio": None}
    pairs = {
        "Add/same": ("pass", "pass", None),
        "Add/varies": ("flaky", "mismatch", Change.STILL_FAILING),
        "Add/declined": ("unsupported", "error", Change.INCOMPARABLE),
        "Add/invalid": ("unsupported", "pass", Change.INCOMPARABLE),
        "Add/invalid-and-broken": ("pass", "error", Change.INCOMPARABLE),
        "Add/all-nan": ("pass", "unjudged", Change.INCOMPARABLE),
        "Add/tighter": ("pass", "mismatch", Change.INCOMPARABLE),
        "Add/looser": ("mismatch", "pass", Change.INCOMPARABLE),
        "Add/settled": ("oracle_suspect", "mismatch", Change.INCOMPARABLE),
        "Add/old-witness": ("mismatch", None, Change.INCOMPARABLE),
        "Add/new-witness": (None, "crash", Change.INCOMPARABLE),
    }
    findings = (
        [finding("Add-1", "Add/varies", statuses=["flaky"]), finding("Add-2", "Add/looser")],
        [finding("varies", "Add/varies"), finding("declines", "Add/declined", statuses=["error"])],
    )
    for side in (0, 1):
        rows = [
            verdict(case, both[side], **(refusal if "invalid" in case else {"error_ratio": 0.9 * side}))
            for case, both in pairs.items()
            if both[side]
        ]
        add_run(store, f"r{side}", rows, findings[side], night=side, rules=side + 1)
    comparison = compared(store)
    found = {case.cells[0]: change for change, cases in comparison.cases.items() for case in cases}
    assert found == {case: change for case, (*_, change) in pairs.items() if change}
    assert comparison.broken_cases == 0
    assert fates(comparison) == {
        "varies": Change.STILL_FAILING,
        "declines": Change.INCOMPARABLE,
        "Add-2": Change.INCOMPARABLE,
    }


@pytest.mark.parametrize(("mode", "broken"), [("cold", 1), ("reordered", 0)])
def test_right_numbers_that_become_a_crash_broke_under_any_rules(store, mode, broken):
    add_run(store, "a", [verdict("Add/a", mode=mode)], night=0, rules=1)
    add_run(store, "b", [verdict("Add/a", "crash", mode)], night=1)
    assert compared(store).broken_cases == broken


def test_cases_that_fail_just_as_they_did_are_counted_and_hide_no_change(store):
    both = [verdict(f"Add/{name}", "mismatch") for name in ("alike", "spreads", "shrinks")]
    add_run(
        store,
        "a",
        [*both, verdict("Add/spreads", mode="warm"), verdict("Add/shrinks", "crash", "warm")],
        night=0,
    )
    add_run(
        store,
        "b",
        [*both, verdict("Add/spreads", "crash", "warm"), verdict("Add/shrinks", mode="warm")],
        night=1,
    )
    comparison = compared(store)
    assert comparison.failing_alike == {"Add/alike"}
    assert comparison.counts == {Change.BROKE: 1, Change.STILL_FAILING: 2}


def test_a_collision_is_fixed_although_its_smallest_case_is_a_graph_that_is_wrong_cold(store):
    collides = Signature("Add", "collision", detail=("let x: vec#",)).to_json()
    cold = [verdict("Add/victim"), verdict("Add/broken", "error")]
    hunted = [
        verdict(case, status, "paired", signature=collides, finding_id="width-key")
        for case, status in (("Add/victim", "state_dependent"), ("Add/broken", "mismatch"))
    ]
    statuses, own = ["mismatch", "state_dependent"], finding("Add-1", "Add/broken", statuses=["error"])
    found = finding("width-key", "Add/graph", "Add/victim", "Add/broken", statuses=statuses)
    add_run(store, "a", [verdict("Add/graph", "mismatch"), *cold, *hunted], [found, own], night=0)
    add_run(store, "b", [verdict("Add/graph"), *cold], [own], night=1)
    assert fates(compared(store)) == {"width-key": Change.FIXED, "Add-1": Change.STILL_FAILING}
