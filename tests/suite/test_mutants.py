from collections import Counter
from fnmatch import filter as matching

import pytest
from gpuconform_ref.faults.edits import Edit

from gpuconform.app.mutants import score, survivors
from gpuconform.app.mutants.trying import Fate
from gpuconform.cli import main
from gpuconform.core.status import Status
from gpuconform_ref.faults import all_faults
from gpuconform_ref.faults.base import Kind
from gpuconform_ref.faults.shaders import EditedShader
from gpuconform_ref.runtime.spec import Kernel
from suite_helpers import dataset


def test_every_fault_can_be_injected_and_most_are_not_in_the_key():
    faults = [fault for fault in all_faults().values() if fault.parts() and not survivors.is_harmless(fault)]
    kinds = Counter(fault.kind for fault in faults)
    assert set(kinds) == set(Kind)
    assert len(faults) >= max(150, 2 * kinds[Kind.KEY])


def test_an_edit_that_no_longer_matches_is_refused():
    stale = EditedShader(Kind.TAIL, "stale", Kernel, Edit("kernels/reduce.wgsl", "long gone", ""), bool)
    with pytest.raises(LookupError, match="long gone"):
        stale.parts()


def test_no_reason_outlives_its_mutant():
    patterns = [name for names in (survivors.HARMLESS | survivors.GAPS).values() for name in names]
    assert [pattern for pattern in patterns if not matching(all_faults(), pattern)] == []


def test_errors_are_no_catch_and_harmless_mutants_are_not_scored():
    fault, equivalent = all_faults()["key-Map.width"], all_faults()["key-Map.scalars"]
    caught, erring = Fate(fault, caught_by="warm"), Fate(fault, tried=3, failures=Counter([Status.ERROR]))
    assert score.weak_classes([*[caught] * 19, erring, Fate(equivalent)]) == []
    assert score.weak_classes([*[caught] * 18, erring]) == ["key"]
    assert "1 × error" in erring.explanation


def test_the_command_reports_and_stores_a_catch(tmp_path, capsys):
    assert main(["mutants", " Attribute-Elu.* ", "--store", str(tmp_path)]) == 0
    [row] = dataset(tmp_path, "mutants").itertuples()
    assert (row.mutant, row.caught, row.caught_by) == ("attribute-Elu.alpha", True, "cold")
    assert row.caught_by_node_tests
    assert row.case_id in capsys.readouterr().out


def test_an_unknown_name_is_bad_input(tmp_path, capsys):
    assert main(["mutants", "keys", "--store", str(tmp_path / "store")]) == 2
    assert "'key-*'" in capsys.readouterr().err
    assert not (tmp_path / "store").exists()
