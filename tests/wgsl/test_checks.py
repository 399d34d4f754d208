"""Races, stray accesses, and where stray values go."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuconform_wgsl import Buffer, Invocation, Kind
from wgsl_helpers import simulate

SHARED = "var<workgroup> tile: array<f32, 8>; var<workgroup> whole: vec4f;"
MATRIX = "subgroupMatrixLoad<subgroup_matrix_result<f32, 2, 2>, row_major>"


def kinds(reports):
    return {report.kind for report in reports}


@pytest.mark.parametrize(
    ("body", "hazards", "notes"),
    [
        ("tile[i] = 1; workgroupBarrier(); out[i] = tile[7 - i];", [], []),
        ("tile[i] = 1; out[i] = tile[7 - i];", [Kind.RACE], []),
        ("tile[i] = 1; storageBarrier(); out[i] = tile[7 - i];", [Kind.RACE], []),
        ("out[i] = 1; workgroupBarrier(); tile[i] = out[7 - i];", [Kind.RACE], []),
        ("out[i] = 1; storageBarrier(); tile[i] = out[7 - i];", [], []),
        ("out[i] = tile[7 - i]; tile[i] = 1;", [Kind.RACE], []),
        ("if i == 0 { tile[0] = 1; } out[i] = workgroupUniformLoad(&tile[0]); tile[i] = 2;", [], []),
        ("out[0] = f32(i);", [Kind.RACE], []),
        ("tile[0] = 1; out[i] = tile[0];", [], [Kind.HARMLESS_RACE]),
        ("if i < 4 { whole[i] = 1; }", [Kind.VECTOR_RACE], []),
        ("out[i + 1] = 1;", [Kind.WRITE_OUT_OF_BOUNDS], []),
        ("var own: array<f32, 4>; own[i] = 1;", [Kind.WRITE_OUT_OF_BOUNDS], []),
        ("out[i] = 0 * tile[i32(i) - 1];", [Kind.READ_OUT_OF_BOUNDS], []),
        ("out[i] = max(1, tile[i + 1]);", [Kind.READ_OUT_OF_BOUNDS], []),
        ("out[i] = select(0, tile[i + 1], i < 7);", [], [Kind.READ_OUT_OF_BOUNDS]),
        ("out[i] = subgroupShuffle(f32(i), 4);", [Kind.ABSENT_LANE], []),
        ("let v = subgroupShuffleUp(f32(i), 1); if lane > 0 { out[i] = v; }", [], [Kind.ABSENT_LANE]),
        ("if i == 3 { return; } workgroupBarrier();", [Kind.DIVERGENT_BARRIER], []),
        (f"if i < 6 {{ let m = {MATRIX}(&tile, 0, 2); }}", [Kind.DIVERGENT_MATRIX], []),
        (
            f"if i < 4 {{ subgroupMatrixStore<row_major>(&out, 0, {MATRIX}(&tile, 6, 2), 7); }}",
            [Kind.READ_OUT_OF_BOUNDS, Kind.WRITE_OUT_OF_BOUNDS],
            [],
        ),
    ],
)
def test_each_fault_is_reported_as_its_kind(body, hazards, notes):
    outcome = simulate(body, before=SHARED, size=8, subgroup_size=4, out=np.zeros(8, np.float32))
    assert (kinds(outcome.hazards), kinds(outcome.notes)) == (set(hazards), set(notes))


def test_a_race_names_its_line_its_variable_and_both_invocations_even_batches_apart():
    body = "if i == 1 { out[2] = 1; }\nstorageBarrier();\nif i == 20000 { out[2] = 2; }"
    [race] = simulate(body, size=256, workgroups=80, out=np.zeros(4, np.float32)).hazards
    assert (race.variable, race.line, race.text) == ("out", 9, "if i == 20000 { out[2] = 2; }")
    assert race.invocations == (Invocation(0, 1), Invocation(78, 32))


ACCESSES = st.tuples(st.sampled_from(["read", "write"]), st.integers(0, 5), st.integers(0, 1))


@settings(max_examples=150)
@given(st.lists(st.one_of(ACCESSES, st.none()), max_size=7), st.sampled_from(["storage", "workgroup"]))
def test_a_race_is_found_just_where_two_accesses_are_unordered(steps, space):
    """A step is a barrier, or an access by one of the three invocations of one of two workgroups."""
    variable, lines, accesses = "out" if space == "storage" else "tile", [], []
    for number, step in enumerate(steps):
        if step is None:
            lines.append(f"{space}Barrier();")
            continue
        verb, who, cell = step
        place = f"{variable}[{cell}]"
        lines.append(
            f"if i == {who} {{ {f'let v = {place}' if verb == 'read' else f'{place} = {number + 1}'}; }}"
        )
        accesses.append((verb, who, cell, steps[:number].count(None)))

    def race(a, b):
        is_unordered = a[3] == b[3] if a[1] // 3 == b[1] // 3 else space == "storage"
        return "write" in (a[0], b[0]) and a[1] != b[1] and a[2] == b[2] and is_unordered

    outcome = simulate("\n".join(lines), before=SHARED, size=3, workgroups=2, out=np.zeros(2, np.float32))
    assert bool(outcome.hazards) == any(itertools.starmap(race, itertools.combinations(accesses, 2)))


def test_of_two_stray_reads_only_the_one_that_is_used_is_a_hazard():
    x, out = np.ones(2, np.float32), np.zeros(4, np.float32)
    outcome = simulate("let unused = x[i + 9];\nout[i] = x[i];", size=4, x=x, out=out)
    assert [report.text for report in outcome.hazards] == ["out[i] = x[i];"]
    assert [report.text for report in outcome.notes] == ["let unused = x[i + 9];"]
    assert out.tolist() == [1, 1, 0, 0]


def test_an_unwritten_value_is_followed_through_later_dispatches():
    first, second, third = (Buffer.empty(16) for _ in range(3))
    first.write(0, np.ones(3, np.float32))
    [report] = simulate("out[i] = x[i] + 1;", size=4, x=first, out=second).hazards
    assert report.kind is Kind.UNWRITTEN_READ
    simulate("out[i] = x[i];", size=3, x=second, out=third)
    assert not third.strays
    simulate("out[0] = x[0] + x[3];", x=second, out=third)
    assert set(np.flatnonzero(third.strays[report]) // 4) == {0}
    third.write(0, np.ones(1, np.float32))
    assert not third.strays


def test_what_a_dispatch_wrote_is_no_longer_unwritten():
    outcome = simulate("out[i] = 1; out[i] += 1;", size=4, out=Buffer.empty(16))
    assert (outcome.hazards, outcome.notes) == ((), ())
