"""A toggle that changed nothing would pass for free."""

import pytest

from gpuconform.core.settings import Settings
from gpuconform.execution.workers import Workers
from gpuconform.planning.plan import Batch, Plan
from gpuconform.planning.programs import program_of
from gpuconform.targets import registry
from gpuconform.targets.interpreter import Interpreter
from suite_helpers import dataset, run_in_process

OPS = {
    "no-subgroupMatrix": "MatMul",
    "no-subgroups": "LayerNormalization",
    "no-packedDecode": "MatMulNBits",
    "optimized": "DequantizeLinear",
}
TOGGLES = registry.resolve("reference").toggles()


def dispatches(interpreter, options, steps):
    interpreter.runtime.reset(options)
    interpreter.runtime.trace.clear()
    for instruction in program_of(steps, options, None).instructions:
        interpreter.perform(instruction)
    return [(dispatch.pipeline.source, dispatch.grid) for dispatch in interpreter.runtime.trace]


@pytest.mark.parametrize("toggle", [t for t in TOGGLES if t.options], ids=lambda toggle: toggle.name)
def test_each_toggle_changes_a_shader_or_a_grid(toggle):
    runtime = Interpreter(
        registry.resolve("reference").runtime, "dawn" if toggle.name == "no-subgroupMatrix" else "wgpu"
    )
    op = OPS.get(toggle.name, "Add")
    [trial] = Plan(Settings(ops=(op,), profile="full")).trials(Batch("reference", toggle.name, op))
    valid = (step for step in trial.steps if not step.case.must_reject)
    changed = (
        dispatches(runtime, {}, [step]) != dispatches(runtime, toggle.options, [step]) for step in valid
    )
    assert any(changed)


@pytest.mark.parametrize("toggle", [t for t in TOGGLES if t.environment], ids=lambda toggle: toggle.name)
def test_subgroup_toggles_change_the_subgroup_size(toggle):
    workers = Workers(60)
    try:
        found = workers.ask(registry.resolve("reference"), "describe", toggle)
    finally:
        workers.close()
    assert toggle.name == f"subgroup-{found.subgroup_size}" or not toggle.needs <= found.capabilities


def test_the_reference_rounds_ties_to_even_in_the_widest_subgroups(tmp_path):
    steps = ("Round/brief", "GridSample/edges:mode=nearest,grid=ties")
    run_in_process(tmp_path, replay=steps, toggles=("subgroup-16",))
    assert set(dataset(tmp_path, "results").status) in ({"pass"}, {"unsupported"})


@pytest.mark.parametrize("toggle", ["no-vec4", "subgroup-16"])
def test_a_product_that_subgroup_matrices_cannot_take_goes_to_another_kernel(tmp_path, toggle):
    steps = ("MatMulNBits/prompt:dtype=f16",)
    run_in_process(tmp_path, targets=("reference-dawn",), replay=steps, toggles=(toggle,))
    assert set(dataset(tmp_path, "results").status) in ({"pass"}, {"unsupported"})


def test_a_toggle_that_is_not_on_offer_is_unsupported_and_never_green(tmp_path):
    run = run_in_process(tmp_path, ops=("MatMul",), toggles=("no-subgroupMatrix",))
    assert set(dataset(tmp_path, "results").status) == {"unsupported"}
    assert run.exit_status == 2


@pytest.mark.parametrize(
    ("toggle", "case", "status"),
    [
        ("rotary-offset", "rotary:steps=3x4,packed=true", "pass"),
        ("rotary-offset", "rotary:steps=1x3", "pass"),
        ("rotary-offset", "rotary:steps=3x4", "mismatch"),
        ("int8-cache", "inner_cache", "pass"),
        ("int4-cache", "inner_codebook_cache:roomy=true", "pass"),
    ],
)
def test_options_that_change_attention_are_held_to_what_they_mean(tmp_path, toggle, case, status):
    replay = (f"GroupQueryAttention/{case}",)
    run_in_process(tmp_path, targets=("ort@0.5.0",), toggles=(toggle,), replay=replay)
    [result] = dataset(tmp_path, "results").itertuples()
    assert result.status == status
    assert any("Int8" in kernel for kernel in result.kernels) == (toggle == "int8-cache")
    assert any("TurboQuant" in kernel for kernel in result.kernels) == (toggle == "int4-cache")


def test_the_four_bit_caches_rounding_of_a_quiet_element_is_no_fault(tmp_path):
    replay = ("GroupQueryAttention/inner_codebook_cache:batch=2,dtype=f16",)
    run_in_process(tmp_path, targets=("ort",), toggles=("int4-cache",), replay=replay)
    assert dataset(tmp_path, "results").status.tolist() == ["pass"]
