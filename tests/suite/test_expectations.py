import dataclasses
from pathlib import Path

import pytest

from gpuconform.analysis import known, proposal
from gpuconform.analysis.expectations import Expectations
from gpuconform.core import signatures
from gpuconform.core.configuration import Description
from gpuconform.core.errors import BadInput
from gpuconform.core.finding import Signature, Symptom, Trigger
from gpuconform.report import listing
from gpuconform.targets.ort import errors
from suite_helpers import dataset, gpuconform, run_in_process

CLEAN = """[[fault]]
name = "wide-add"
reason = "Add is wrong"

[[failure]]
fault = "wide-add"
op = "Add"
kind = "mismatch"
kernels = ["Add"]
detail = ["output 0: value"]
target = "ort>=0.4,<0.6"
adapter = "llvmpipe"
cases = { "Add/broadcast:dtype=f16" = 0.04 }
"""
FOUND = Description("0.5.0", "llvmpipe", "Mesa", 8)
WRONG = Signature("Add", "mismatch", ("Add",), ("output 0: value",), sizes=(0.05,))
LISTED = Symptom("Add/broadcast:dtype=f16", WRONG)


def read(tmp_path, text):
    (tmp_path / "known.toml").write_bytes(text.encode())
    return known.read(tmp_path / "known.toml")


def excuses(file, symptom, found=FOUND, toggles=()):
    return Expectations([file], [], "ort", found).excuse(symptom, toggles) is not None


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "  \r\n\r\n"),
        CLEAN.replace("fault", "Fault").replace("reason", "REASON").replace("mismatch", " Mismatch "),
        CLEAN.replace('"Add/broadcast:dtype=f16" = 0.04', '" Add/broadcast:dtype=f16 " = [0.04]'),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, text):
    assert read(tmp_path, text) == read(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("cases", "case"), "failure 1: unknown key 'case' .did you mean cases"),
        (CLEAN.replace("[[fault]]", "[fault]"), r"\[\[fault\]\]"),
        (CLEAN.replace('"ort>=0.4,<0.6"', '"ort 0.5"'), "a name and a range"),
        (CLEAN.replace('"mismatch"', '"wrong"'), "unknown kind"),
        (CLEAN.replace('reason = "Add is wrong"\n', ""), "fault 1: it lacks reason"),
        (CLEAN.replace('op = "Add"', "op = 3"), "op takes text in quotes, not 3"),
        (CLEAN + "oops", "line 14|end of document"),
        (CLEAN + 'versions = "==0.5.0"', "versions is a key of an earlier format.*`gpuconform expect`"),
        (CLEAN.replace("0.04", "[0.04, 1]"), "has 2 size.s., but 1 output"),
        (CLEAN.replace("0.04", '"much"'), "failure 1: .*a number, a list of numbers or .varies."),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(BadInput, match=cause):
        read(tmp_path, text)


def test_an_entry_covers_only_its_cases_signature_versions_and_adapter(tmp_path):
    file = read(tmp_path, CLEAN)
    assert excuses(file, LISTED)
    assert not excuses(file, LISTED, dataclasses.replace(FOUND, version="0.6.0"))
    assert not excuses(file, LISTED, dataclasses.replace(FOUND, adapter="H100"))
    assert not excuses(file, Symptom("Add/broadcast", WRONG))
    for other in (
        {"kind": "crash"},
        {"sizes": (0.97,)},
        {"kernels": ("Cast",)},
        {"detail": ("output 0: finiteness",)},
    ):
        assert not excuses(file, Symptom(LISTED.case_id, dataclasses.replace(WRONG, **other)))


def test_a_failure_that_needs_a_toggle_is_excused_only_under_it(tmp_path):
    file = read(tmp_path, CLEAN + 'options = ["int64", "not nchw"]')
    assert excuses(file, LISTED, toggles={"int64", "combined"})
    assert not excuses(file, LISTED, toggles={"nchw", "int64"})
    assert not excuses(file, LISTED)


@pytest.mark.parametrize(
    ("triggers", "is_excused"),
    [
        (["Add/broadcast:dtype=f16"], True),
        (["Add/broadcast:dtype=f16,shapes=5~5"], True),
        (["Add/broadcast:shapes=5~5"], False),
        (["Add/broadcast:dtype=f16", "Add/broadcast:shapes=5~5"], False),
        ([], False),
    ],
)
def test_a_drawn_case_is_excused_only_if_each_fault_in_it_is_known(tmp_path, triggers, is_excused):
    found = tuple(Trigger(case_id, WRONG) for case_id in triggers)
    drawn = Symptom("Add/broadcast:dtype=f16,shapes=5~5,const=true", WRONG, found)
    assert excuses(read(tmp_path, CLEAN), drawn) is is_excused


def test_a_fault_keeps_its_name_in_a_version_that_should_not_have_it(tmp_path):
    later = Expectations([read(tmp_path, CLEAN)], [], "ort", dataclasses.replace(FOUND, version="0.9.0"))
    match = later.match(LISTED, ())
    assert (match.excuses, match.fault.name) == (False, "wide-add")
    assert match.differs == "it is listed for ort>=0.4,<0.6, llvmpipe"


@pytest.mark.parametrize(
    ("change", "differs"),
    [
        ({"kernels": ("Axd",)}, "it ran Axd"),
        ({"sizes": (0.97,)}, "it is worse: an error of 0.97, where 0.04 is listed"),
    ],
)
def test_a_listed_case_that_fails_nearly_as_listed_is_named(tmp_path, change, differs):
    seen = Symptom(LISTED.case_id, dataclasses.replace(WRONG, **change))
    match = Expectations([read(tmp_path, CLEAN)], [], "ort", FOUND).match(seen, ())
    assert (match.excuses, match.fault.name, match.differs) == (False, "wide-add", differs)


@pytest.mark.parametrize(("toggle", "is_named"), [("subgroup-4", False), ("gpu-intel", True)])
def test_without_its_toggle_a_failure_is_new_unless_that_is_a_pose(tmp_path, toggle, is_named):
    file = read(tmp_path, f'{CLEAN}options = "{toggle}"')
    match = Expectations([file], [], "ort", FOUND).match(LISTED, ())
    assert (match is not None, excuses(file, LISTED)) == (is_named, False)


def test_an_entry_of_a_local_build_holds_for_that_build_alone(tmp_path):
    file = read(tmp_path, CLEAN.replace("ort>=0.4,<0.6", "ort@0a1b2c"))
    builds = (dataclasses.replace(FOUND, build=build) for build in ("0a1b2c", "ffffff", ""))
    assert [excuses(file, LISTED, found) for found in builds] == [True, False, False]


def test_a_case_is_marked_as_varying_only_if_it_was_seen_to(tmp_path):
    def row(case_id, **more):
        signature = dataclasses.replace(WRONG, **more).to_json()
        return {
            "finding_id": "f",
            "status": "mismatch",
            "case_id": case_id,
            "signature": signature,
            "triggers": "[]",
        }

    rows = [row("Add/a"), row("Add/a", sizes=(7,), varies=True), row("Add/b"), row("Add/b", sizes=(0.06,))]
    [entry] = proposal.failures(rows, {"options": ()})
    assert read(tmp_path, proposal.as_toml(entry)).failure[0].cases == {"Add/a": "varies", "Add/b": (0.06,)}


def test_an_entry_reads_back_as_it_was_written(tmp_path):
    ids = tuple(f'my "case" \\ {n} é' for n in range(30))
    entry = known.Failure(fault="f", op="Add", kind="error", detail=("a, b",), cases=list(ids))
    twice = {"detail": ["output 0: value", "output 1: value"], "cases": {"Add/a": [0.5, 0.5]}}
    wrong = known.Failure(fault="f", op="Add", kind="mismatch", **twice)
    assert read(tmp_path, proposal.as_toml(entry) + proposal.as_toml(wrong)).failure == [entry, wrong]
    assert wrong.signature("Add/a").sizes == (0.5, 0.5)


@pytest.mark.parametrize(
    "prefix",
    ["", "FAIL : Conv node. Name:'a_1' Status Message: ", "Error: Conv node. Name:'b' Status Message: "],
)
@pytest.mark.parametrize("place", ["program_manager.cc:51 Normalize ", "manager.cc:977 NormalizeSize "])
def test_the_gist_of_an_error_has_no_prefix_place_or_extent(prefix, place):
    assert signatures.gist(f"{prefix}{place}Invalid dispatch size (1, 7, 0)") == "Invalid dispatch size"


@pytest.mark.parametrize(
    "folder", ["/src/onnxruntime/", "D:\\a\\onnxruntime\\onnxruntime\\", "../../onnxruntime/"]
)
def test_an_error_keeps_its_words_and_its_place_in_the_source_but_not_the_builders_folder(folder):
    message = "contrib_ops/webgpu/matmul_nbits.cc:12 Compute it does not support q_bias/k_bias/v_bias yet"
    assert errors.failure(folder + message).message == message


@pytest.mark.parametrize("witness", ['witness = "Add/broadcast:shapes=5~5"', ""])
def test_an_unexpected_pass_is_red(tmp_path, witness):
    (tmp_path / "known.toml").write_text(
        f'[[fault]]\nname = "old"\nreason = "long fixed"\n{witness}\n'
        '[[failure]]\nfault = "old"\nop = "Add"\nkind = "mismatch"\ncases = "Add/broadcast"'
    )
    run = run_in_process(tmp_path, ops=("Add",), modes=("cold",), expectations=(tmp_path / "known.toml",))
    results = dataset(tmp_path, "results")
    assert run.exit_status == 1
    assert results[~results.expected][["status", "message"]].values.tolist() == [
        ["pass", "unexpected pass: long fixed"]
    ]


@pytest.mark.parametrize("witness", ['witness = "Neg/plain"', ""])
def test_a_fault_need_not_show_where_an_entry_says_that_it_passes(tmp_path, witness):
    (tmp_path / "known.toml").write_text(
        f'[[fault]]\nname = "elsewhere"\nreason = "of some CPUs"\n{witness}\n'
        '[[failure]]\nfault = "elsewhere"\nop = "Neg"\nkind = "mismatch"\ncases = "Neg/plain"\n'
        '[[failure]]\nfault = "elsewhere"\nop = "Neg"\nkind = "pass"'
    )
    run = run_in_process(tmp_path, ops=("Neg",), modes=("cold",), expectations=(tmp_path / "known.toml",))
    assert run.exit_status == 0


def test_a_stored_run_is_explained_by_what_it_proposes_without_running_again(tmp_path):
    settings = {"options": (("fault", "int64-Map"),), "modes": ("cold",), "toggles": ("default",)}
    assert run_in_process(tmp_path / "s", ops=("Tile",), profile="full", seed=3, **settings).exit_status == 1
    file = read(tmp_path, gpuconform("expect", "--store", "s", cwd=tmp_path).stdout)
    [run] = dataset(tmp_path / "s", "runs").itertuples()
    now_known = Expectations([file], [], "reference", Description(run.version, run.adapter, run.driver, 8))
    red = dataset(tmp_path / "s", "results").query("not expected").to_dict("records")
    names = [now_known.excuse(Symptom.of_row(row), {"fault=int64-Map"}).name for row in red]
    assert names == [row["finding_id"] for row in red]
    assert not any(now_known.excuse(Symptom.of_row(row), ()) for row in red)


def test_the_list_of_findings_is_current():
    page = (Path(__file__).parents[2] / "docs" / "findings.md").read_text(encoding="utf-8")
    assert listing.page(page) == page, "run: python -m gpuconform.report.listing docs/findings.md"


def test_the_users_own_entry_says_what_is_worse_though_an_unheeded_one_would_excuse_it(tmp_path):
    own, shipped = read(tmp_path, CLEAN), read(tmp_path, CLEAN.replace("0.04", "0.9"))
    seen = Symptom(LISTED.case_id, dataclasses.replace(WRONG, sizes=(0.97,)))
    assert Expectations([own], [shipped], "ort", FOUND).match(seen, ()).differs.startswith("it is worse")
