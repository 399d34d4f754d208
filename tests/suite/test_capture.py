import numpy as np
import pytest

from gpuconform.core.program import Put, Run
from gpuconform.core.trial import Step
from gpuconform.planning.programs import can_be_captured, program_of
from gpuconform_cases import catalogue
from reference_helpers import parse_model, run_on_cpu
from suite_helpers import dataset, run_in_process, write_case

LINEAR_LAYER = """g(float[1,2,2] x) => (float[1,2,2] y) <float[2,2] w = {1, 2, 3, 4}, float[2] b = {5, 6}> {
    p = MatMul(x, w)
    y = Add(p, b)
}"""
DECODING = [f"GroupQueryAttention/decoding #{draw} #captured" for draw in range(4)]


@pytest.mark.parametrize(("target", "second"), [("ort@0.5.0", "state_dependent"), ("reference", "pass")])
def test_an_output_that_is_not_replayed_shows(tmp_path, target, second):
    write_case(tmp_path / "layer", parse_model(LINEAR_LAYER), [np.ones((1, 2, 2), np.float32)])
    run_in_process(tmp_path / "s", targets=(target,), cases_folder=tmp_path / "layer", modes=("captured",))
    assert dataset(tmp_path / "s", "results").status.tolist() == ["pass", second]


@pytest.mark.parametrize(("spare", "shares"), [(",spare=3", True), ("", False)])
def test_a_cache_is_captured_only_in_the_buffer_of_its_past(spare, shares):
    case = catalogue.find(f"GroupQueryAttention/extents:steps=1x6{spare}")
    outputs = run_on_cpu(case.model(), case.feeds(0))
    assert can_be_captured(case, outputs) is shares
    if shares:
        instructions = program_of([Step.of(case, captured=True)], {}, lambda _: outputs).instructions
        [run] = (instruction for instruction in instructions if isinstance(instruction, Run))
        assert len({*run.inputs.values()} & {*run.outputs.values()}) == 2
        assert sum(isinstance(instruction, Put) for instruction in instructions) == len(run.inputs) + 1


def test_a_decoders_cache_is_put_only_where_no_step_has_left_it():
    case = catalogue.find("GroupQueryAttention/decoding")
    outputs = run_on_cpu(case.model(), case.feeds(0))
    np.testing.assert_array_equal(case.feeds(1)[case.fed_back[0]][:, :, :7], outputs[1][:, :, :7])
    steps = [Step.of(case, draw, captured=True) for draw in (0, 1, 2, 0, 2)]
    *blocks, _ = program_of(steps, {}, lambda _: outputs).blocks()
    assert [sum(isinstance(each, Put) for each in block) for block in blocks] == [8, 6, 6, 8, 8]


def test_a_decoder_runs_on_the_cache_that_it_wrote(tmp_path):
    run_in_process(tmp_path, targets=("ort@0.5.0",), replay=tuple(DECODING))
    assert dataset(tmp_path, "results").status.tolist() == ["pass"] * 4
