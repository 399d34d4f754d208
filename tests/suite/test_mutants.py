from collections import Counter
from fnmatch import filter as matching

import numpy as np
import pytest

from gpuconform.cli import main
from gpuconform.pipeline.mutants import campaign, score
from gpuconform.pipeline.mutants.fate import Catch, Fate, Outcome
from gpuconform.targets import registry
from gpuconform.targets.mutant import CannotRun
from gpuconform.targets.ort import mutants as ort_mutants
from gpuconform.targets.ort.planting import edited_copy
from gpuconform.targets.reference.mutants import EQUIVALENT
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


def test_the_lot_depends_only_on_the_seed_and_each_edit_changes_one_operator():
    first, again, other = (registry.resolve("ort@0.5.0").mutants(seed)[:20] for seed in (1, 1, 2))
    assert first == again != other
    sound = np.fromfile(first[0].library, np.uint8)
    for edit in first[:5]:
        with edit.planted() as planted:
            changed = np.flatnonzero(np.fromfile(planted.target.removeprefix("ort@"), np.uint8) != sound)
        assert 1 <= len(changed) <= 2
        assert 0 <= changed[0] - edit.text.offset < len(edit.text.text.encode())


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
    mutant = registry.resolve("reference").mutants(0)[0]
    caught, survived, *others = (Fate(mutant, "full", outcome) for outcome in Outcome)
    assert score.weak_classes([*[caught] * 19, survived, *others]) == ""
    assert score.weak_classes([*[caught] * 18, survived, *others]).endswith(mutant.fault_class)


def test_shards_have_every_mutant_once_and_split_no_class():
    mutants = registry.resolve("reference").mutants(0)
    shares = [campaign.share(mutants, shard, 4, by_class=True) for shard in (1, 2, 3, 4)]
    assert Counter(mutant.name for share in shares for mutant in share) == Counter(list(all_faults()))
    assert sum(len({mutant.fault_class for mutant in share}) for share in shares) == len(Kind)
    assert all(shares)


def test_a_key_that_only_two_ops_together_share_is_caught(tmp_path):
    status, rows = scored(tmp_path, "key-ArgReduce.how")
    assert (status, rows.status["key-ArgReduce.how"]) == (0, "state_dependent")


def test_full_folds_the_grid_of_a_kernel_that_few_cases_fill(tmp_path):
    assert main(["mutants", "raw-id-ListBest", "-j", "1", "--store", str(tmp_path)]) == 0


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
    target, old = registry.resolve("ort"), "index += i32(dim_value);"
    text = next(each for each in target.shader_text() if old in each.text)
    unused = text._replace(text="in no shader")
    edits = {
        "wrong": (text, "index = -index;".ljust(len(old))),
        "same": (text, "index+=  "),
        "idle": (unused, ""),
    }
    planted = [
        ort_mutants.EditedLibrary(name, "index", target.build.library, where, text.text.index(old), new)
        for name, (where, new) in edits.items()
    ]
    monkeypatch.setattr(ort_mutants, "drawn", lambda library, seed: planted)
    _, rows = scored(tmp_path, "--target", "ort")
    assert rows.outcome.to_dict() == {"wrong": "caught", "same": "survived", "idle": "not reached"}
    assert rows.status["wrong"] == "mismatch"
    assert rows.explanation["same"].startswith("it changes 0 of")


def test_quick_has_to_catch_nearly_all_that_full_does():
    mutants, catch = registry.resolve("ort").mutants(0)[:20], Catch("cold", "Add/broadcast", "mismatch")
    quick, full = (
        [Fate(m, name, Outcome.CAUGHT, catch=catch) for m in mutants] for name in ("quick", "full")
    )
    assert score.quick_against_full([*quick[:19], *full]) == ""
    assert "18 of the 20" in score.quick_against_full([*quick[:18], *full])


@pytest.mark.parametrize(
    ("arguments", "named"), [(["keys"], "'key-*'"), (["--target", "web@1.31.1"], "no mutants")]
)
def test_an_unknown_name_is_bad_input(arguments, named, tmp_path, capsys):
    assert main(["mutants", *arguments, "--store", str(tmp_path / "store")]) == 2
    assert named in capsys.readouterr().err
    assert not (tmp_path / "store").exists()
