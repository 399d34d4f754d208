"""The verdicts of `check`, and what it says to do next."""

import dataclasses
import functools
import json

import numpy as np
import onnx
import onnxruntime
import pytest

from check_helpers import check, decoder, inputs, normal, parsed, reported, saved, shared_workers  # noqa: F401
from gpuconform.analysis.localising import audit
from gpuconform.cli import main
from gpuconform.execution.executor import Executor
from gpuconform.models import preparing
from gpuconform.models.inputs import work
from gpuconform.oracle.inspector import CannotInspect, Inspector
from gpuconform.store import evidence
from gpuconform.targets.ort.target import Ort
from suite_helpers import dataset

ORT = ("--target", "ort@0.5.0")
ONE_SET = ("--input-sets", 1)


def alter_target(monkeypatch, alter):
    """`alter` is given each model's ops, and its outputs by name to change. Any option turns it off."""
    real = Executor.run

    def run(executor, steps, *more):
        observations = real(executor, steps, *more)
        return observations if executor.toggle.options else list(map(altered, steps, observations))

    def altered(step, seen):
        if seen.outputs is None or step.case.in_catalogue:
            return seen
        outputs = dict(zip(step.case.outputs, map(np.array, seen.outputs), strict=True))
        alter([node.op_type for node in step.case.model().graph.node], outputs)
        return dataclasses.replace(seen, outputs=list(outputs.values()))

    monkeypatch.setattr(Executor, "run", run)


def test_generated_inputs_stay_finite_so_a_wrong_conv_shows_and_gets_its_workaround(tmp_path, capsys):
    graph = """(float[1, 6, 7, 7] x) => (float[1, 4, 5, 5] y) {
        shifted = Add(x, tiny) logs = Log(shifted) [stem] y = Conv(logs, w)
    }"""
    path = saved(tmp_path, parsed(graph, tiny=np.float32(1e-5), w=normal(4, 6, 3, 3)))
    assert check(path, *ORT, *ONE_SET) == 1
    printed = capsys.readouterr().out.splitlines()
    assert printed[0] == "model.onnx on ort@0.5.0 gives a WRONG output."
    assert printed[1].startswith("  Conv 'stem' fails, also on its own")
    assert [line.split(":")[0] for line in printed if "known fault" in line] == [
        "  It fails like the known fault conv-channels"
    ]
    assert "      options.add_provider_for_devices(devices, {'preferredLayout': 'NCHW'})" in printed
    assert not any("--fix" in line or "To report it" in line for line in printed)
    assert printed[-1] == "model.onnx on ort@0.5.0: mismatch (cold), with 1 finding(s)"
    [finding] = dataset(tmp_path / "store", "findings").itertuples()
    assert (list(finding.bad_nodes), json.loads(finding.workaround)) == (
        ["stem"],
        {"preferredLayout": "NCHW"},
    )


def test_outputs_that_are_all_nan_are_no_pass(tmp_path, capsys):
    path = saved(tmp_path, parsed("(float[4] x) => (float[4] y) { roots = Sqrt(x) y = Neg(roots) }"))
    assert check(path, *inputs(tmp_path, x=-np.ones(4, np.float32))) == 2
    assert "at Sqrt 'roots', 4 of its 4 float32 results are NaN" in capsys.readouterr().out


def test_overflow_between_f16_nodes_is_the_models_fault_and_can_be_fixed(tmp_path, capsys):
    graph = """(float16[4] x) => (float16[4] y) {
        positive = Abs(x) square = Mul(positive, positive) scaled = Div(square, size) y = Neg(scaled)
    }"""
    path, fixed = saved(tmp_path, parsed(graph, size=np.float16(128))), tmp_path / "fixed.onnx"
    x = np.array([400, 1, 2, -3], np.float16)
    status, report = reported(capsys, path, *ORT, *inputs(tmp_path, x=x), "--fix", fixed)
    assert (status, report["status"], report["blame"], report["bad_nodes"]) == (
        1,
        "mismatch",
        "model",
        ["square"],
    )
    assert (report["fix"]["nodes"], report["fix"]["status"]) == (["square", "scaled"], "pass")
    assert list(dataset(tmp_path / "store", "findings").blame) == ["model"]
    before, after = onnx.load(path), onnx.load(fixed)
    assert (after.graph.input, after.graph.output) == (before.graph.input, before.graph.output)
    assert onnxruntime.InferenceSession(fixed).run(None, {"x": x})[0][0] == -1250


CANCELS = "mean = ReduceMean(x, last) centred = Sub(x, mean) noise = ReduceSum(centred, last)"
LOSES_DIGITS = "raised = Add(h, big) lost = Sub(raised, big)"
UNDERFLOWS = "small = Mul(h, tiny) square = Mul(small, small) back = Mul(square, big)"
ROUNDS = "up = Add(h, four) down = Sub(up, four) wide = Mul(down, big) whole = Round(wide)"


@pytest.mark.parametrize(
    ("outputs", "nodes", "ruined"),
    [
        ("float[4, 1] noise", CANCELS, []),
        ("float[4, 1] noise, float16[8, 16] lost", f"{CANCELS} {LOSES_DIGITS}", ["lost"]),
        ("float16[8, 16] whole, float16[8, 16] lost", f"{ROUNDS} {LOSES_DIGITS}", ["lost"]),
        ("int64[8, 1] y", f"{LOSES_DIGITS} y = ArgMax<axis = 1>(lost)", ["lost"]),
        ("float[8, 16] y", f"{UNDERFLOWS} y = Cast<to = 1>(back)", ["square"]),
        ("int64[1] y", "up = Add(tie, four) more = Mul(up, four) y = ArgMax(more)", []),
    ],
    ids=["noise", "beside noise", "beside a flip", "before an arg-max", "underflow", "a near tie"],
)
def test_each_output_is_excused_only_by_what_leads_to_it(tmp_path, capsys, outputs, nodes, ruined):
    half = np.float16
    feeds = {"x": normal(4, 300), "h": normal(8, 16, dtype=half), "tie": np.array([0.5, 0.5005], half)}
    constants = {"last": [1], "big": half(4000), "four": half(4), "tiny": half(3e-5)}
    graph = f"(float[4, 300] x, float16[8, 16] h, float16[2] tie) => ({outputs}) {{ {nodes} }}"
    path = saved(tmp_path, parsed(graph, **constants))
    status, report = reported(capsys, path, *ORT, *inputs(tmp_path, **feeds))
    assert (status, report["bad_nodes"]) == (len(ruined), ruined)
    assert report["blame"] == ("model" if ruined else None)
    assert ruined or report["rounding"]


def test_a_model_that_runs_no_shader_is_no_pass(tmp_path, capsys):
    graph = "(float[9] x) => (float y) { square = Reshape(x, sides) y = Det(square) }"
    status, report = reported(capsys, saved(tmp_path, parsed(graph, sides=[3, 3])), *ORT, *ONE_SET)
    assert (status, report["status"], report["cpu_nodes"]) == (2, "unsupported", ["y"])


def test_random_draws_in_a_branch_and_in_training_are_no_fault(tmp_path, capsys):
    graph = """(float[2, 4] x, bool c) => (float[2, 4] y) {
        noise = If(c) <
            then_branch = a () => (float[2, 4] normal) { normal = RandomNormalLike(x) },
            else_branch = b () => (float[2, 4] uniform) { uniform = RandomUniformLike(x) }>
        noisy = Add(noise, x)
        y = Dropout(noisy, ratio, training)
    }"""
    path = saved(tmp_path, parsed(graph, ratio=np.float32(0.25), training=True))
    status, report = reported(capsys, path, *ORT, *ONE_SET)
    assert (status, report["status"], report["cpu_nodes"]) == (0, "pass", [])


LOOP = """(float[2, 4] x) => (float[2, 4] y) {
    y = Loop(turns, go, x) <body = turn (int64 i, bool on, float[2, 4] state) => (bool on, float[2, 4] next) {
        bent = Sigmoid(state)
        next = Mul(bent, x)
    }>
}"""


def test_the_nodes_of_a_loop_are_counted(tmp_path, capsys):
    status, report = reported(capsys, saved(tmp_path, parsed(LOOP, turns=3, go=True)), *ORT, *ONE_SET)
    assert (status, report["webgpu_nodes"]) == (0, 2)


def test_every_bad_node_is_named_inside_its_branch(tmp_path, capsys):
    graph = """(bool c, float[1, 6, 7, 7] x) => (float[1, 4, 5, 5] y) {
        y = If(c) <
            then_branch = a () => (float[1, 4, 5, 5] sum) {
                one = Conv(x, w) minus = Neg(x) other = Conv(minus, v) sum = Add(one, other)
            },
            else_branch = b () => (float[1, 4, 5, 5] unused) { unused = Conv(x, v) }>
    }"""
    path = saved(tmp_path, parsed(graph, w=normal(4, 6, 3, 3), v=1 + normal(4, 6, 3, 3)))
    status, report = reported(capsys, path, *ORT, *inputs(tmp_path, c=True, x=normal(1, 6, 7, 7)))
    assert (status, report["bad_nodes"]) == (1, ["one", "other"])


def test_a_collision_names_its_victim_and_is_one_small_finding(tmp_path, capsys):
    graph = """(float[1, 2, 6] x) => (float[1, 2, 6] y) {
        [first] once = InstanceNormalization<epsilon = 0.00001>(x, scale, bias)
        [second] y = InstanceNormalization<epsilon = 0.5>(once, scale, bias)
    }"""
    path = saved(tmp_path, parsed(graph, scale=np.ones(2, np.float32), bias=np.zeros(2, np.float32)))
    status, report = reported(capsys, path, *ORT, *ONE_SET)
    assert (status, report["bad_nodes"], report["details"][0]["poisoned_by"]) == (1, ["second"], "first")
    assert report["workaround"]["forceCpuNodeNames"] == "second"
    assert [fault["certain"] for fault in report["known_faults"]] == [True]
    [finding] = dataset(tmp_path / "store", "findings").itertuples()
    assert (finding.kind, finding.op) == ("collision", "InstanceNormalization")
    out = tmp_path / "report"
    assert main(["repro", finding.finding_id, "--out", str(out), "--store", str(tmp_path / "store")]) == 0


def test_a_rounding_flip_that_changes_a_shape_is_no_fault(tmp_path, monkeypatch, capsys):
    def flip(ops, outputs):
        flipped = {"scaled": np.nextafter(np.float32(2.5), np.float32(9)), "whole": 3, "count": 3}
        if len(ops) > 1 and "y" in outputs:
            outputs |= {
                name: np.array(x, outputs[name].dtype) for name, x in flipped.items() if name in outputs
            }
            outputs |= {name: np.arange(3, dtype=np.float32) for name in outputs.keys() & {"steps", "y"}}

    alter_target(monkeypatch, flip)
    graph = """(float x) => (float[n] y) {
        scaled = Mul(x, gain) whole = Round(scaled) steps = Range(zero, whole, one) y = Abs(steps)
    }"""
    path = saved(tmp_path, parsed(graph, gain=np.float32(1.1), zero=np.float32(0), one=np.float32(1)))
    assert check(path, *inputs(tmp_path, x=np.float32(2.5) / np.float32(1.1))) == 0
    printed = capsys.readouterr().out
    assert "has shape [3], and on the CPU [2]" in printed
    assert "Round 'whole': 1 of 1, by up to 1; at [] the CPU rounds 2.5 and the target 2.50" in printed
    assert printed.splitlines()[-1] == "model.onnx on reference: pass"


CHAIN = "(float[32] x) => (float[32] y) { a = Add(x, w) b = Neg(a) c = Abs(b) y = Sqrt(c) }"


def test_a_bad_fusion_is_cut_out_though_looking_inside_undoes_it(tmp_path, monkeypatch, capsys):
    def fuse_badly(ops, outputs):
        if {"Neg", "Abs"} <= set(ops) and "b" not in outputs:
            for name in outputs.keys() & {"c", "y"}:
                outputs[name] += 1

    alter_target(monkeypatch, fuse_badly)
    path = saved(tmp_path, parsed(CHAIN, w=np.ones(32, np.float32)), external=True)
    status, report = reported(capsys, path, *ORT, *ONE_SET)
    assert (status, report["bad_nodes"], report["blame"]) == (1, ["b", "c"], "optimizer")
    assert report["workaround"] == {"optimizationLevel": "basic"}


def test_a_difference_that_nothing_explains_is_no_pass(tmp_path, monkeypatch, capsys):
    def spoil_the_model_alone(ops, outputs):
        if len(ops) > 64 and len(outputs) == 1:
            outputs["y"] *= np.float32(1.01)

    alter_target(monkeypatch, spoil_the_model_alone)
    nodes = " ".join(f"x{n + 1} = Neg(x{n})" for n in range(64))
    path = saved(tmp_path, parsed(f"(float[8] x0) => (float[8] y) {{ {nodes} y = Exp(x64) }}"))
    assert check(path, *ONE_SET) == 1
    assert "No node shows why, and rounding does not explain it." in capsys.readouterr().out


def test_a_large_model_is_looked_into_a_stretch_at_a_time(tmp_path, monkeypatch, capsys):
    shown = []

    def spoil_among_others(ops, outputs):
        if len(ops) > 1:
            shown.append(list(outputs))
            for name in outputs.keys() & {"c", "y"}:
                outputs[name] += 1 if name == "c" or "c" not in outputs else 0

    alter_target(monkeypatch, spoil_among_others)
    monkeypatch.setattr(audit, "_STRETCH_BYTES", 256)
    graph = "(float[32] x) => (float[32] y) { a = Add(x, w) b = Neg(a) c = Abs(b) d = Tanh(a) y = Add(c, d) }"
    status, report = reported(capsys, saved(tmp_path, parsed(graph, w=normal(32))), *ONE_SET)
    assert (status, report["bad_nodes"], report["details"][0]["why"]) == (1, ["c"], "inside")
    assert [names for names in shown if names != ["y"]][:2] == [["a", "b"], ["c", "d"]]


@pytest.mark.parametrize(("rows", "more", "sets"), [(4, (), 2), (4, ("--input-sets", 3), 3), ("rows", (), 3)])
def test_a_heavy_model_gets_two_sets_of_one_shape(tmp_path, monkeypatch, rows, more, sets):
    monkeypatch.setattr(work, "_AFFORDABLE_PRODUCTS", 4 * 8 * 8 - 1)
    graph = f"(float[{rows}, 8] x) => (float[{rows}, 8] y) {{ y = MatMul(x, w) }}"
    assert check(saved(tmp_path, parsed(graph, w=normal(8, 8))), *more) == 0
    results = dataset(tmp_path / "store", "results")
    assert sum(results["mode"] == "cold") == sets


def test_large_weights_stay_out_of_the_copy_and_are_still_judged(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(evidence, "MAX_BYTES", 1 << 20)
    graph = "(float[1, 1030] x) => (float[1, 1030] y) { product = MatMul(x, w) y = Neg(product) }"
    path = saved(tmp_path, parsed(graph, w=normal(1030, 1030)))
    status, report = reported(capsys, path, *ONE_SET, "--option", "fault=last-term-Naive")
    assert (status, report["bad_nodes"], report["details"][0]["why"]) == (1, ["product"], "alone")
    assert preparing.read(path).ByteSize() < 1000


def test_each_inputs_file_is_a_set_of_its_own(tmp_path, capsys):
    path = saved(tmp_path, parsed(CHAIN, w=np.ones(32, np.float32)))
    np.save(tmp_path / "x.npy", -normal(32))
    assert check(path, *inputs(tmp_path, x=normal(32)), "--inputs", tmp_path / "x.npy") == 0
    assert "4 node(s) run on WebGPU, and none falls back to the CPU." in capsys.readouterr().out
    trials = set(dataset(tmp_path / "store", "results").trial_id)
    assert {"model.onnx", "model.onnx #1"} <= trials


def test_capture_decides_the_verdict_only_when_asked_for(tmp_path, capsys):
    graph = "(float[1, 3, 4] x) => (float[1, 3, 2] y) { product = MatMul(x, w) y = Add(product, b) }"
    run = functools.partial(
        reported, capsys, saved(tmp_path, parsed(graph, w=normal(4, 2), b=normal(2))), *ORT
    )
    status, report = run("--input-sets", 2)
    assert (status, report["safe_under_capture"]) == (0, False)
    status, report = run("--input-sets", 2, "--option", "enableGraphCapture=1")
    assert (status, report["mode"], list(report["workaround"])) == (1, "captured", ["optimizationLevel"])


def test_decoding_names_the_first_token_that_differs(tmp_path, monkeypatch, capsys):
    path = saved(tmp_path, decoder())
    status, report = reported(capsys, path, *ONE_SET, "--generate", 5)
    assert (status, report["first_token_to_differ"]) == (0, None)
    real = Executor.execute

    def lose_the_cache(executor, program):
        *early, late, last = real(executor, program)
        return [*early, *(dataclasses.replace(seen, outputs=[-seen.outputs[0]]) for seen in (late, last))]

    monkeypatch.setattr(Executor, "execute", lose_the_cache)
    status, report = reported(capsys, path, *ONE_SET, "--generate", 5)
    assert (status, report["status"], report["first_token_to_differ"]) == (1, "state_dependent", 4)


def encoder():
    """A convolutional stem and one block of attention, over tokens and an image."""
    return parsed(
        """(int64[1, 9] ids, float[1, 3, 8, 8] image) => (float[1, 9, 10] y) {
            features = Conv<dilations = [2, 2], pads = [1, 1, 1, 1]>(image, filters)
            active = LeakyRelu<alpha = 0.2>(features)
            pooled = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(active)
            flat = Reshape(pooled, rows)
            patches = Transpose<perm = [0, 2, 1]>(flat)
            words = Gather(table, ids)
            both = Add(words, patches)
            x = LayerNormalization(both, gain)
            keys = Transpose<perm = [0, 2, 1]>(x)
            scores = MatMul(x, keys)
            small = Mul(scores, tenth)
            weights = Softmax(small)
            mixed = MatMul(weights, x)
            mean = ReduceMean(mixed, last)
            centred = Sub(mixed, mean)
            sums = CumSum(centred, one)
            y = Tanh(sums)
        }""",
        filters=normal(10, 3, 3, 3),
        rows=[1, 10, 9],
        table=normal(20, 10),
        gain=normal(10),
        tenth=np.float32(0.1),
        last=[-1],
        one=1,
    )


PRODUCTS, MAPS = {"Conv", "MatMul"}, {"LeakyRelu", "Add", "Mul", "Sub", "Tanh", "Transpose"}
PLANTED = {
    "attribute-Conv.dilations": {"Conv"},
    "attribute-LeakyRelu.alpha": {"LeakyRelu"},
    "attribute-Transpose.perm": {"Transpose"},
    "key-Map.expression": MAPS,
    "frozen-Map.x_walk": MAPS,
    "tail-Take": {"Gather"},
    "tail-Reduce": {"ReduceMean"},
    "tail-Softmax": {"Softmax"},
    "tail-Normalize": {"LayerNormalization"},
    "last-term-Naive": PRODUCTS,
    "last-term-Pool": {"MaxPool"},
    "last-term-Reduce": {"ReduceMean"},
    "last-term-Softmax": {"Softmax"},
    "last-term-Strips": PRODUCTS,
    "tail-Strips.depth": PRODUCTS,
}


@pytest.mark.parametrize("fault", PLANTED)
def test_a_planted_fault_is_pinned_on_its_op(tmp_path, capsys, fault):
    status, report = reported(capsys, saved(tmp_path, encoder()), *ONE_SET, "--option", f"fault={fault}")
    named = {node["op"] for node in report["details"]}
    assert status == 1
    assert named
    assert named <= PLANTED[fault]


def test_without_a_planted_fault_there_is_no_alarm(tmp_path, capsys):
    status, report = reported(capsys, saved(tmp_path, encoder()))
    assert (status, report["rounding"], report["safe_under_capture"]) == (0, [], True)


@pytest.mark.parametrize(
    ("rows", "padding"), [(50, 0), (1, 60)], ids=["many rows", "one row of a deep model"]
)
def test_scores_beside_boxes_are_held_to_their_own_size(tmp_path, capsys, rows, padding):
    """The optimiser fuses the nodes into a layer norm, though they subtract the other way round."""
    copies = " ".join(f"box{n + 1} = Abs(box{n})" for n in range(padding))
    graph = f"""(float16[{rows}, 4] x) => (float16[{rows}, 8] y) {{
        u = Sigmoid(x) box0 = Mul(u, size) {copies}
        mean = ReduceMean<axes = [-1]>(x) centred = Sub(mean, x) square = Pow(centred, two)
        variance = ReduceMean<axes = [-1]>(square) wider = Add(variance, epsilon) spread = Sqrt(wider)
        normed = Div(centred, spread) scaled = Mul(normed, w) logit = Add(scaled, b) score = Sigmoid(logit)
        y = Concat<axis = -1>(box{padding}, score)
    }}"""
    constants = {"size": 640, "two": 2, "epsilon": 1e-3, "w": [1] * 4, "b": [0] * 4}
    model = parsed(graph, 17, **{name: np.array(x, np.float16) for name, x in constants.items()})
    status, report = reported(capsys, saved(tmp_path, model), *ORT, *ONE_SET)
    assert (status, report["blame"]) == (1, "optimizer")
    assert {"centred", "normed"} <= set(report["bad_nodes"])
    assert "layer-norm-fusion-operands" in {fault["name"] for fault in report["known_faults"]}


def test_one_given_input_is_varied_under_capture(tmp_path, capsys):
    graph = "(float[2, 6] x) => (float[2, 6] y) { put = ScatterND(x, at, value) y = Neg(put) }"
    path = saved(tmp_path, parsed(graph, at=[[0, 1]], value=np.float32([5])))
    options = [*inputs(tmp_path, x=normal(2, 6)), "--option", "enableGraphCapture=1"]
    status, report = reported(capsys, path, *ORT, *options)
    assert (status, report["mode"], report["safe_under_capture"]) == (1, "captured", False)
    assert [fault["node"] for fault in report["known_faults"]] == ["put"]


def test_capture_is_not_called_safe_if_the_output_never_varies(tmp_path, capsys):
    path = saved(tmp_path, parsed("(float[4] x) => (bool[4] y) { y = Equal(x, x) }"))
    status, report = reported(capsys, path, *ONE_SET, "--option", "enableGraphCapture=1")
    assert (status, report["status"], report["safe_under_capture"]) == (2, "unjudged", None)


def test_a_model_whose_nodes_were_not_examined_is_no_pass(tmp_path, monkeypatch, capsys):
    def fail(*_):
        raise CannotInspect("the oracle died")

    monkeypatch.setattr(Inspector, "flat_run", fail)
    status, report = reported(capsys, saved(tmp_path, parsed(CHAIN, w=normal(32))), *ONE_SET)
    assert (status, report["status"]) == (2, "unjudged")


def test_nodes_in_any_order_are_examined(tmp_path, capsys):
    graph = """(float[1, 6, 8, 8] x) => (float[1, 4, 6, 6] y) {
        [conv] c = Conv(half, w) active = Relu(c) [in] half = Cast<to = 10>(x) y = Cast<to = 1>(active)
    }"""
    path = saved(tmp_path, parsed(graph, w=normal(4, 6, 3, 3, dtype=np.float16)))
    status, report = reported(capsys, path, *ORT, *ONE_SET)
    assert (status, report["bad_nodes"]) == (1, ["conv"])


def test_a_known_fault_is_named_though_its_witness_is_of_another_op(tmp_path, capsys):
    graph = "(float16[1, 2, 320, 320] x) => (float16[1, 2, 1, 1] y) { y = ReduceMean(x, sides) }"
    path, x = saved(tmp_path, parsed(graph, sides=[2, 3])), np.ones((1, 2, 320, 320), np.float16)
    status, report = reported(capsys, path, *ORT, *inputs(tmp_path, x=x))
    assert (status, [fault["name"] for fault in report["known_faults"]]) == (1, ["reduce-f16-overflow"])


@pytest.mark.parametrize(
    ("outputs", "nodes", "fault"),
    [
        (
            "float[3, 3] product, float[3, 3] y",
            "t = Transpose<perm = [1, 0]>(x) product = Gemm(t, x) y = Transpose<perm = [1, 0]>(product)",
            "gemm-transpose-output",
        ),
        (
            "float[2, 3] y",
            "c = Cast<to = 1>(x) r = Div(one, one) m = Mul(c, r) y = Relu(m)",
            "div-mul-dangling-input",
        ),
    ],
    ids=["a few nodes show it", "only the whole model does"],
)
def test_a_rewrite_that_breaks_the_model_is_named(tmp_path, capsys, outputs, nodes, fault):
    model = parsed(f"(float[2, 3] x) => ({outputs}) {{ {nodes} }}", one=np.float32(1))
    status, report = reported(capsys, saved(tmp_path, model), *ORT, *ONE_SET)
    assert (status, {each["name"] for each in report["known_faults"]}) == (1, {fault})


def test_the_headline_does_not_blame_a_main_output_that_is_right(tmp_path, capsys):
    graph = "(float[1, 6, 7, 7] x) => (float[] logits, float[] y) { logits = Neg(x) y = Conv(x, w) }"
    assert check(saved(tmp_path, parsed(graph, w=normal(4, 6, 3, 3))), *ORT, *ONE_SET) == 1
    assert "gives a WRONG output: 'y' is wrong, though 'logits' is right." in capsys.readouterr().out


def test_a_node_that_is_wrong_only_on_another_gpu_fails_the_model(tmp_path, monkeypatch, capsys):
    """Intel splits a deep product, which is spoilt here."""
    real = Executor.run

    def run(executor, steps, *more):
        observed = real(executor, steps, *more)
        if not executor.toggle.pose or executor.toggle.options:
            return observed
        return [dataclasses.replace(seen, outputs=[2 * y for y in seen.outputs]) for seen in observed]

    monkeypatch.setattr(Executor, "run", run)
    path = saved(
        tmp_path, parsed("(float[4, 1024] x) => (float[4, 16] y) { y = MatMul(x, w) }", w=normal(1024, 16))
    )
    status, report = reported(capsys, path, *ORT, *ONE_SET)
    other = {gpu["name"]: gpu["other_kernels"] for gpu in report["gpus"] if gpu["status"] is None}
    assert (status, other["intel-gen12"], other["amd"]) == (0, ["MatMul"], [])
    status, report = reported(capsys, path, *ORT, *ONE_SET, "--gpu", "AMD", "--gpu", "intel-gen12")
    assert (status, [gpu["bad_nodes"] for gpu in report["gpus"]]) == (1, [[], ["y"]])
    results = dataset(tmp_path / "store", "results")
    assert set(results[results.status == "mismatch"].toggle) == {"gpu-intel-gen12"}


def test_a_fault_of_one_shader_is_named_only_on_the_gpus_that_run_it(tmp_path, capsys):
    graph = """(float[1, 40, 32] q, float[1, 40, 32] k, float[1, 40, 32] v, int32[1] seqlens_k, int32 total)
        => (float[1, 40, 32] y, float[1, 1, 40, 32] keys, float[1, 1, 40, 32] values) {
        [attend] y, keys, values = com.microsoft.GroupQueryAttention<num_heads = 1, kv_num_heads = 1>(
            q, k, v, "", "", seqlens_k, total)
    }"""
    feeds = dict(zip("qkv", normal(3, 1, 40, 32), strict=True), seqlens_k=np.int32([39]), total=np.int32(40))
    gpus = ("--gpu", "nvidia", "--gpu", "amd")
    assert check(saved(tmp_path, parsed(graph)), *ORT, *inputs(tmp_path, **feeds), *gpus) == 1
    printed = capsys.readouterr().out
    assert "nvidia: right; other kernels for GroupQueryAttention" in printed
    assert "amd:    WRONG at GroupQueryAttention 'attend' (flash-attention-second-tile)" in printed


def test_the_set_that_is_furthest_off_is_the_one_that_is_told(tmp_path, capsys):
    graph = "(float[n, 6, 7, 7] x) => (float[n, 4, 5, 5] y) { y = Conv(x, w) }"
    sets = [*inputs(tmp_path, x=normal(1, 6, 7, 7)), *inputs(tmp_path, "loud", x=100 * normal(2, 6, 7, 7))]
    assert check(saved(tmp_path, parsed(graph, w=normal(4, 6, 3, 3))), *ORT, *sets) == 1
    assert "On input set 1, with 'x' of shape [2, 6, 7, 7]: 'y'[" in capsys.readouterr().out


def test_an_option_that_leaves_no_node_on_webgpu_is_not_said_to_fail(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(Ort, "workarounds", lambda _, model: [{"forceCpuNodeNames": model.bad_nodes[0]}])
    graph = "(float[1, 6, 7, 7] x) => (float[1, 4, 5, 5] y) { [stem] y = Conv(x, w) }"
    status, report = reported(capsys, saved(tmp_path, parsed(graph, w=normal(4, 6, 3, 3))), *ORT, *ONE_SET)
    assert (status, report["workarounds_tried"]) == (1, [])


def test_int8_activations_that_the_model_asks_for_are_rounding(tmp_path, capsys):
    """One outlier in each block leaves the other activations no digit, and its own weight is zero."""
    graph = """(float[32, 128] x) => (float[32, 128] y) {
        y = com.microsoft.MatMulNBits<K = 128, N = 128, block_size = 32, accuracy_level = 4>(x, w, s)
    }"""
    w, x = np.random.default_rng(0).integers(0, 256, (128, 4, 16), np.uint8), normal(32, 128)
    w[..., 0], x[:, ::32] = 0x88, 200
    path = saved(tmp_path, parsed(graph, w=w, s=np.ones(512, np.float32)))
    status, report = reported(capsys, path, *ORT, *inputs(tmp_path, x=x))
    assert (status, report["rounding"][0]["flip"]) == (0, "y")
    assert report["main_output"]["share"] > 0.1
