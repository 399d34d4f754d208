import re
from collections import Counter
from fnmatch import filter as matching

import pytest

from gpuconform.cli import main
from gpuconform.pipeline.mutants import score
from gpuconform.pipeline.mutants.fate import Fate, Outcome
from gpuconform.targets import registry
from gpuconform.targets.mutant import CannotRun
from gpuconform.targets.ort import mutants as ort_mutants
from gpuconform.targets.ort.planting import edited_copy
from gpuconform.targets.reference.mutants import EQUIVALENT
from gpuconform_cases import catalogue
from gpuconform_ref.faults import all_faults
from gpuconform_ref.faults.base import Kind
from suite_helpers import dataset

pytestmark = pytest.mark.nightly


def scored(store, *arguments):
    status = main(["mutants", *arguments, "-j", "1", "--profile", "quick", "--store", str(store)])
    return status, dataset(store, "mutants").set_index("mutant")


def test_every_fault_can_be_injected_and_most_are_not_in_the_key():
    kinds = Counter(fault.kind for fault in all_faults().values() if fault.parts())
    assert set(kinds) == set(Kind)
    assert kinds.total() >= max(150, 2 * kinds[Kind.KEY])


def test_no_reason_outlives_its_mutant():
    patterns = [name for names in EQUIVALENT.values() for name in names]
    assert [pattern for pattern in patterns if not matching(all_faults(), pattern)] == []


def test_each_edit_fits_the_provider():
    edits = registry.resolve("ort@0.5.0").mutants()
    library = edits[0].library.read_bytes()
    assert [e.name for e in edits if e.old.encode() not in library or len(e.new) > len(e.old)] == []
    assert [e.name for e in edits if catalogue.find(e.witness).is_drawn] == []
    assert len(edits) >= 40
    assert len({re.split(r"[-.]", edit.name)[1] for edit in edits}) >= 25


def test_a_copy_keeps_its_length_and_is_removed(tmp_path):
    (library := tmp_path / "library.so").write_bytes(b"\0a + b;\0")
    with edited_copy(library, "a + b", "a") as copy:
        assert copy.read_bytes() == b"\0a    ;\0"
    assert not copy.exists()
    with pytest.raises(ValueError, match="longer"), edited_copy(library, "a", "ab"):
        pass
    with pytest.raises(CannotRun, match="lacks"), edited_copy(library, "a - b", "a"):
        pass


def test_only_mutants_that_ran_and_may_matter_are_scored():
    mutant = registry.resolve("reference").mutants()[0]
    caught, survived, *others = (Fate(mutant, outcome) for outcome in Outcome)
    assert score.weak_classes([*[caught] * 19, survived, *others], 95) == []
    assert score.weak_classes([*[caught] * 18, survived, *others], 95) == [mutant.fault_class]


def test_the_reference_has_a_catch_and_an_equivalent_that_ran(tmp_path, capsys):
    status, rows = scored(tmp_path, " Attribute-Elu.* ", "attribute-Range.stash_type")
    elu = rows.loc["attribute-Elu.alpha"]
    assert status == 0
    assert (elu.caught, elu.caught_by, elu.status, elu.caught_by_node_tests) == (
        True,
        "cold",
        "mismatch",
        True,
    )
    assert elu.case_id in capsys.readouterr().out
    assert rows.loc["attribute-Range.stash_type"].outcome == "equivalent"


def test_a_regression_in_the_provider_is_caught_and_a_harmless_edit_is_not(tmp_path, monkeypatch):
    library, old = registry.resolve("ort").build.library, "index += i32(dim_value);"
    edits = {
        "wrong": (old, "index = -index;"),
        "same": (old, "index+=i32(dim_value);"),
        "stale": ("long gone", ""),
    }
    planted = [
        ort_mutants.EditedLibrary(name, "index", library, "ScatterND/scatter_slices", *edits[name])
        for name in edits
    ]
    monkeypatch.setattr(ort_mutants, "of", lambda _: planted)
    status, rows = scored(tmp_path, "--target", "ort")
    assert status == 1
    assert rows.outcome.to_dict() == {"wrong": "caught", "same": "survived", "stale": "not run"}
    assert rows.status["wrong"] == "mismatch"
    assert rows.explanation["same"].startswith("it changes 0 of")


@pytest.mark.parametrize(
    ("arguments", "named"), [(["keys"], "'key-*'"), (["--target", "web@1.31.1"], "no mutants")]
)
def test_an_unknown_name_is_bad_input(arguments, named, tmp_path, capsys):
    assert main(["mutants", *arguments, "--store", str(tmp_path / "store")]) == 2
    assert named in capsys.readouterr().err
    assert not (tmp_path / "store").exists()
