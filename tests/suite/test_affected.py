"""`--baseline` by traces, shader coverage, and the way from a finding to its kernels."""

import argparse
from types import SimpleNamespace

import pytest

from gpuconform.analysis.shader_coverage import by_kernel
from gpuconform.app.options import add_options, settings_from
from gpuconform.app.session import through_pytest
from gpuconform.core.settings import Settings
from gpuconform.core.tally import Tally, TraceChanges
from gpuconform.core.trace import Shader
from gpuconform.core.trial import Step
from gpuconform.pipeline import picking
from gpuconform.pipeline.starting import begin
from gpuconform.planning.plan import Batch, Plan
from gpuconform.report import repro
from gpuconform.store.files import Store
from gpuconform.store.scan import Scanner
from gpuconform.targets import registry
from gpuconform.targets.ort.planting import edited_copy
from gpuconform.targets.target import ShaderText
from gpuconform_cases import catalogue
from suite_helpers import dataset, run_in_process

SOUND = "ort@0.5.0"
WRONG_DIAGONAL = "(row + uniforms.k) >= col", "(row + uniforms.k) > col"


def compared(store, target):
    """On two ops, to be quick. The command takes the whole catalogue."""
    chosen = {"ops": ("Trilu", "Neg"), "toggles": ("default",), "profile": "full", "jobs": 1}
    settings = Settings((SOUND, target), SOUND, only_affected=True, store=str(store), **chosen)
    summary = through_pytest(settings)
    return summary.exit_status, "\n".join(summary.lines)


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ("--target ort", ("full", True)),
        ("--target ort --op Add", ("full", False)),
        ("--target ort --profile quick", ("quick", False)),
        ("--target reference", ("quick", False)),
    ],
)
def test_a_baseline_of_the_same_kind_takes_the_whole_catalogue_by_its_traces(more, expected):
    add_options((parser := argparse.ArgumentParser()).add_argument)
    settings = settings_from(parser.parse_args(f"--baseline {SOUND} {more}".split()))
    assert (settings.profile, settings.only_affected) == expected


def test_only_what_an_edit_changes_runs_and_its_kernel_is_named(tmp_path):
    with edited_copy(registry.resolve(SOUND).build.library, *WRONG_DIAGONAL) as copy:
        status, said = compared(tmp_path, f"ort@{copy}")
    assert (status, set(dataset(tmp_path, "results").op)) == (1, {"Trilu"})
    assert "kernel Trilu changed" in said
    assert WRONG_DIAGONAL[1] in said
    assert dataset(tmp_path, "kernel_changes").kernel.tolist() == ["Trilu"]


@pytest.mark.nightly
def test_an_edit_that_no_case_reaches_is_green_with_a_warning(tmp_path):
    with edited_copy(registry.resolve(SOUND).build.library, "index += i32(dim_value);", "index = 0;") as copy:
        status, said = compared(tmp_path, f"ort@{copy}")
    assert (status, len(dataset(tmp_path, "results"))) == (0, 0)
    assert "WARNING: no case reaches" in said


@pytest.mark.parametrize("toggle", ["default", "gpu-apple"])
def test_a_trace_follows_a_readback_that_would_end_a_dry_run(tmp_path, toggle):
    job = begin(Settings((SOUND,), store=str(tmp_path), ops=("QMoE",), toggles=("default",))).job
    case = catalogue.find("QMoE/extreme_routing")
    [footprint] = job.survey(SOUND, toggle).of([case]).values()
    [ran] = job.examiner(SOUND, toggle).executor.run([Step.of(case)])
    job.close()
    assert "QMoEFinalMix" in {shader.kernel for shader in footprint.shaders}
    assert set(footprint.shaders) == set(ran.shaders)


def test_missed_text_goes_with_the_kernel_before_it():
    texts = [ShaderText(n, text) for n, text in enumerate(["let a = 1;", "let b = 22;", "let c = 3;"])]
    shaders = [Shader("A", "", "fn f() { let a = 1; }"), Shader("C", "", "let c = 3;")]
    assert by_kernel(texts, shaders) == [
        {"kernel": "A", "reached": 10, "total": 21, "missed": ["let b = 22;"]},
        {"kernel": "C", "reached": 10, "total": 10, "missed": []},
    ]


def test_a_new_finding_has_its_kernels_and_its_report_their_shaders(tmp_path):
    replay = ("Conv/plane:channels=6",)
    run_in_process(tmp_path, targets=(SOUND,), replay=replay, shipped_expectations=False)
    [finding] = Scanner(Store(tmp_path)).read("findings").to_pylist()
    files = repro.files(finding)
    shaders = [text.decode() for name, text in files.items() if name.startswith("kernels/")]
    assert finding["nearest_passing"].startswith("Conv/")
    assert len(shaders) == len(finding["shaders"]) > 0
    assert all(shader.startswith("// workgroups [") and "@compute" in shader for shader in shaders)
    assert "To find a kernel's source, search for" in files["README.md"].decode()


def test_the_hunt_across_ops_pairs_cases_that_were_only_traced(tmp_path):
    settings = Settings((SOUND,), store=str(tmp_path), ops=("Neg",), toggles=("default",), modes=("warm",))
    run = begin(settings)
    shaders = {(op, "Unary", "one key", op): f"{op}/plain" for op in ("Abs", "Neg")}
    run.add(Tally(SOUND, traces=TraceChanges(keyed=shaders)))
    run.run_here()
    assert {"Abs/plain ; Neg/plain", "Neg/plain ; Abs/plain"} <= set(dataset(tmp_path, "results").trial_id)


@pytest.mark.parametrize(("codes", "count"), [("aa", 1), ("ab", 2)])
def test_a_build_with_other_machine_code_picks_its_own_posed_cases(monkeypatch, codes, count):
    plan = Plan(Settings(("ort", SOUND), SOUND, ops=("Neg",)))
    for target, code in zip(plan.targets.values(), codes, strict=True):
        monkeypatch.setattr(target, "machine_code", lambda code=code: code)
    assert len(picking._choosers(SimpleNamespace(plan=plan), Batch("ort", "gpu-apple", "Neg"))) == count
