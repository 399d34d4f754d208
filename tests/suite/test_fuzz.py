"""Generated graphs: their ids, the generator, shrinking, and how their faults are named and excused."""

import contextlib
import random

import numpy as np
import onnx
import pytest

from gpuconform.analysis import known
from gpuconform.analysis.graphs.reduction import Reducer
from gpuconform.cli import main
from gpuconform.core.finding import Signature
from gpuconform.core.settings import Settings
from gpuconform.core.status import Status
from gpuconform.core.trial import Step
from gpuconform.execution.screen import Screen
from gpuconform.oracle.evaluation import Evaluator
from gpuconform.pipeline.starting import begin
from gpuconform.planning.generated import Generated
from gpuconform.report import case_folder
from gpuconform.targets import registry
from gpuconform.targets.ort.planting import edited_copy
from gpuconform.targets.ort.target import Ort
from gpuconform.targets.ort.wheel import OrtWheel
from gpuconform_cases import catalogue, folders
from gpuconform_cases.errors import BadCase
from gpuconform_cases.generator.drawing import drawn
from gpuconform_cases.generator.steering import Steering
from gpuconform_cases.graphs import importing
from gpuconform_cases.graphs.case import GraphCase
from gpuconform_cases.graphs.sketch import bodies_of
from suite_helpers import dataset

pytestmark = pytest.mark.nightly

ONE = "one=const(f32,[1,1],[1.0]);d=input(f32,[2],0.5,2);x=input(f32,[2],-2,2)"
LOSES_A_RANK = "r=Div(one,d);y=Mul(r,x)"
WHOLE_NUMBERS = "i=const(i32,[],[1]);j=input(i32,[2],[2,3]);k=input(i32,[2],[8,9]);q=Div(i,j);z=Mul(k,q)"

ONE_KNOWN_FAULT = """
[[fault]]
name = "rank"
reason = "a rank is lost"
[[failure]]
fault = "rank"
op = "Graph"
kind = "mismatch"
detail = ["DivMulFusion", "output 0: shape"]
cases = ["Graph/shrunk:Div,Mul"]
"""


def graph(text, opset=21):
    return catalogue.find(f"Graph/{opset}:{text}")


@pytest.fixture(scope="module")
def evaluator():
    with contextlib.closing(Evaluator()) as evaluator:
        yield evaluator


@pytest.fixture(scope="module")
def graphs(evaluator):
    return [drawn(7, number, evaluator.values).case for number in range(60)]


def test_an_id_replays_its_graph(graphs):
    for case in graphs:
        again = Step.parse(case.id, catalogue.find).case
        assert (again.id, again.source()) == (case.id, case.source())
        for name, values in case.feeds(0).items():
            np.testing.assert_array_equal(again.feeds(0)[name], values, strict=True)


def test_graphs_are_valid_tame_and_varied(graphs, evaluator):
    assert all(2 <= len(case.sketch.op_types) <= 30 and evaluator.values(case.sketch) for case in graphs)
    ops = {op for case in graphs for op in case.sketch.op_types}
    assert len(ops) > 40
    assert {"If", "Loop", "QuantizeLinear", "MatMulNBits"} <= ops


def test_a_seed_draws_the_same_graphs(graphs, evaluator):
    assert drawn(7, 41, evaluator.values).case == graphs[41]
    assert drawn(8, 41, evaluator.values).case != graphs[41]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "y=Relu(x);out(y)",
        "x=input(f99,[2],0,1);y=Relu(x);out(y)",
        "x=input(f32,[2],[1,2,3]);y=Relu(x);out(y)",
        "x=input(f32,[99999,99999],0,1);y=Relu(x);out(y)",
        "x=input(f32,[2],0,1);y=Relu(x,alpha=len(x));out(y)",
        "x=input(f32,[2],0,1);y=Relu(x;out(y)",
        "x=input(f32,[2],low,high);y=Relu(x);out(y)",
    ],
)
def test_a_bad_id_is_refused(text):
    with pytest.raises(BadCase, match="not the id of a graph"):
        graph(text)


def test_shrinking_keeps_the_rewrite_and_does_not_walk_into_another_fault(evaluator):
    wrong = Signature("Graph", Status.MISMATCH, detail=("output 0: value",))

    def probe(case, disabled):
        ops = case.sketch.op_types
        if {"Tanh", "Erf"} <= set(ops):
            return None if "Second" in disabled else wrong
        return wrong if "Erf" in ops and "Third" not in disabled else None

    whole = graph("x=input(f32,[4],-2,2);a=Relu(x);b=Tanh(a);c=Add(b,x);d=Erf(c);e=Abs(d);out(a,e)")
    found = Reducer(probe, ["First", "Second", "Third"], lambda c: evaluator.values(c.sketch)).reduced(whole)
    assert (found.cure, found.case.sketch.op_types) == ("Second", ["Tanh", "Erf"])


@contextlib.contextmanager
def assessing(folder, target="ort@0.5.0", **given):
    settings = Settings(
        targets=(target,), ops=("Graph",), toggles=("default",), store=str(folder / "store"), **given
    )
    run = begin(settings, Generated())
    [batch] = run.batches
    try:
        yield lambda case: run.job.assessor(batch).assess(
            [run.job.examiner(batch.target).alone(Step.of(case))]
        )
    finally:
        run.finish()


@pytest.fixture(scope="module")
def assess(tmp_path_factory):
    """On the provider, with only the fault above known."""
    folder = tmp_path_factory.mktemp("graphs")
    (folder / "known.toml").write_text(ONE_KNOWN_FAULT)
    with assessing(folder, expectations=(folder / "known.toml",), shipped_expectations=False) as assess:
        yield assess


def test_a_fault_is_shrunk_and_named_by_its_rewrite(assess):
    whole, shrunk = assess(graph(f"{ONE};{LOSES_A_RANK};a=Tanh(y);b=Add(a,x);out(b)"))
    assert (whole.expected, whole.cause.finding_id) == (True, "rank")
    assert shrunk.result.case.sketch.op_types == ["Div", "Mul"]
    assert shrunk.symptom.signature.detail == ("DivMulFusion", "output 0: shape")


def test_a_known_fault_does_not_hide_another_in_the_same_graph_and_rewrite(assess):
    whole, *shrunk = assess(graph(f"{ONE};{LOSES_A_RANK};{WHOLE_NUMBERS};out(y,z)"))
    assert {a.cause.finding_id: a.expected for a in shrunk} == {"rank": True, "div-mul-integers": False}
    assert (whole.expected, whole.cause.blame) == (False, "optimizer")


def test_a_kernels_fault_is_shrunk_to_its_node(assess):
    nodes = "a=Tanh(x);b=ReduceL1(a,noop_with_empty_axes=1,keepdims=1);c=Erf(b)"
    whole, shrunk = assess(graph(f"x=input(f32,[3,5],-2,2);{nodes};out(c)"))
    assert shrunk.result.case.sketch.op_types == ["ReduceL1"]
    assert (whole.expected, whole.cause.blame) == (False, "provider")


@pytest.mark.parametrize(
    ("fault", "text"),
    [
        (
            "if-branch-on-cpu",
            "x=input(f32,[1,5],-2,2);f=input(bool,[],[1]);n=Neg(x);t=Dropout(n);"
            'y=If(f,then_branch=body("h=Hardmax(t);out(h)"),else_branch=body("m=Neg(x);out(m)"));out(y)',
        ),
        (
            "transpose-pad-axes",
            "a=input(f32,[3,2],-2,2);b=input(f32,[3,4],-2,2);p=const(i64,[2],[2,1]);k=input(i64,[1],[-1]);"
            "t=Transpose(a,perm=[1,0]);g=Gemm(t,b);u=Transpose(g,perm=[1,0]);v=Transpose(u,perm=[0,1]);"
            "y=Pad(v,p,_,k);out(y)",
        ),
        (
            "transpose-pad-axes",
            "x=input(f32,[3,3,3],-2,2);p=const(i64,[6],[2,0,1,0,2,1]);a=const(i64,[3],[2,1,0]);"
            "t=Transpose(x,perm=[0,2,1]);y=Pad(t,p,_,a);out(y)",
        ),
        (
            "transpose-quantizes-output",
            "x=input(f32,[5,2,5],0.5,4);s=const(f32,[],[0.125]);z=const(u8,[],[128]);n=Neg(x);"
            "t=Transpose(n,perm=[2,1,0]);i=Identity(t);q=QuantizeLinear(i,s,z);y=DequantizeLinear(q,s,z);out(n,y)",
        ),
        (
            "skip-norm-statistics",
            "x=input(f32,[4,1,5],-2,2);w=const(f32,[5],-1,1);k=input(i64,[3],[4,1,-1]);"
            "n,_,d=com.microsoft.SkipLayerNormalization(x,x,w,w);y=Reshape(d,k);out(y)",
        ),
        (
            "conv-end-padding",
            "x=input(f32,[4,1,1,4],-2,2);w=const(f32,[4,1,1,1],-1,1);n=Neg(x);y=Conv(n,w,pads=[0,0,1,2]);out(y)",
        ),
        (
            "pow-broadcast",
            "x=input(f32,[3,2,3,8],-2,2);w=const(f32,[4,2,1,3],-1,1);e=const(f32,[6],[2.0]);"
            "c=Conv(x,w);y=Pow(c,e);out(y)",
        ),
        (
            "instance-norm-epsilon",
            "x=input(f32,[1,2,4],-2,2);s=const(f32,[2],0.5,2);b=const(f32,[2],-1,1);"
            "m=InstanceNormalization(x,s,b);t=Tanh(m);y=InstanceNormalization(t,s,b,epsilon=10.0);out(y)",
        ),
    ],
)
def test_a_known_fault_keeps_its_name_whatever_sets_it_up(assess, fault, text):
    assert {each.cause.finding_id for each in assess(graph(text))} == {fault}


def test_a_fault_of_a_rewrite_that_the_catalogue_found_keeps_its_name_in_a_graph(assess):
    text = "q=input(i8,[1,4,1],-20,-1);s=const(f32,[1],[0.1]);k=const(i64,[2],[-1,1]);"
    [whole, *_] = assess(graph(f"{text}d=DequantizeLinear(q,s,axis=2);y=Reshape(d,k);out(y)", opset=17))
    assert (whole.cause.finding_id, whole.differs) == ("qdq-int8-no-zero-point", "")


def test_a_broken_kernel_behind_a_sound_fusion_is_new_and_the_providers(tmp_path):
    squares = "sum_squared_shared[ix] += f32_value * f32_value"
    norm = graph(
        "x=input(f32,[2,4],-2,2);two=const(f32,[],[2.0]);e=const(f32,[],[0.001]);w=const(f32,[4],-1,1);"
        "b=const(f32,[4],-1,1);m=ReduceMean(x,axes=[-1]);c=Sub(x,m);s=Pow(c,two);v=ReduceMean(s,axes=[-1]);"
        "a=Add(v,e);r=Sqrt(a);n=Div(c,r);p=Mul(n,w);y=Add(p,b);out(y)",
        opset=17,
    )
    sound = registry.resolve("ort@0.5.0").build.library
    with (
        edited_copy(sound, squares, "sum_squared_shared[ix] += abs(f32_value)") as library,
        assessing(tmp_path, f"ort@{library}") as assess,
    ):
        whole, shrunk = assess(norm)
    assert (whole.expected, whole.cause.blame) == (False, "provider")
    assert shrunk.result.case.sketch.op_types == ["LayerNormalization"]


@pytest.fixture(scope="module")
def screen(evaluator):
    target = registry.resolve("ort@0.5.0")
    with contextlib.closing(Screen(target, target.optimizer, {}, evaluator)) as screen:
        yield screen


def test_the_rewrites_that_fire_are_named(screen):
    case = graph(f"{ONE};i=Identity(d);r=Div(one,i);y=Mul(r,x);s=Sigmoid(y);z=Mul(y,s);o=Neg(z);out(o)")
    assert set(screen.fired(case)) == {"EliminateIdentity", "DivMulFusion", "QuickGeluFusion"}
    assert set(screen.fired(case, ["DivMulFusion"])) == {"EliminateIdentity", "QuickGeluFusion"}


def test_a_rewritten_graph_has_an_id_that_gives_the_optimised_models_outputs(graphs, screen, evaluator):
    screenings = [(case, screen.look(case, ())) for case in graphs]
    results = [(case, seen) for case, seen in screenings if seen.observation.outputs]
    assert len(results) > 40
    for case, seen in results:
        after = GraphCase(importing.rewritten(case.sketch, onnx.load_model_from_string(seen.optimized)))
        bodies = (body for node in after.sketch.every_node() for body in bodies_of(node).values())
        is_folded_away = not all(each.nodes for each in (after.sketch, *bodies))
        again = after if is_folded_away else catalogue.find(after.id)
        outputs = evaluator.outputs(again.source(), again.feeds(0)).outputs
        for got, due in zip(outputs, seen.observation.outputs, strict=True):
            np.testing.assert_array_equal(got, due, case.id, strict=True)


def test_steering_prefers_the_part_that_brings_news_and_rewrites_that_have_not_met():
    steering, rng = Steering(), random.Random(0)
    for number in range(50):
        for part, shader in (("fresh", number), ("stale", "the same")):
            steering.used(part)
            steering.reached([part], [shader])
    chosen = [steering.choose(rng, {"fresh": 1, "stale": 1}) for _ in range(100)]
    assert chosen.count("fresh") > 75
    for parts, rewrites in (("a", "A"), ("b", "B"), ("c", "C"), ("ab", "AB"), ("bc", "BC")):
        steering.fired(parts, rewrites)
    assert sorted(steering.for_a_new_pair(rng)) == ["a", "c"]


@pytest.mark.parametrize("target", [Ort, OrtWheel])
def test_the_witnesses_are_small_valid_graphs(target, evaluator):
    [file] = (known.read(path) for path in target.expectations() if "graphs" in path.name)
    for fault in file.fault:
        sketch = catalogue.find(*fault.witness).sketch
        assert evaluator.values(sketch), fault.name
        assert len(sketch.op_types) <= 12


def test_a_kept_graph_is_a_case_folder(tmp_path):
    case = graph(f"{ONE};{LOSES_A_RANK};out(y)")
    feeds = case.feeds(0)
    case_folder.save(tmp_path, "../a name", case, [expected := (feeds["x"] / feeds["d"])[None]])
    [kept] = folders.load_all(tmp_path).cases
    assert kept.id == "___a_name"
    np.testing.assert_array_equal(kept.expected(0), [expected])
    np.testing.assert_array_equal(kept.feeds(0)["d"], feeds["d"])


def test_fuzzing_the_reference_is_an_ordinary_run_without_a_finding(tmp_path):
    assert main(["fuzz", "--seconds", "0.1", "--seed", "1", "--store", str(tmp_path)]) == 0
    [run] = dataset(tmp_path, "runs").itertuples()
    assert (run.profile, run.seed, run.finished) == ("fuzz", 1, True)
    results = dataset(tmp_path, "results")
    assert (results.status == "pass").sum() >= 8
    assert all(catalogue.find(case_id).id == case_id for case_id in results.case_id)


@pytest.mark.parametrize("seconds", ["0", "-1", "nan", "soon"])
def test_bad_seconds_are_refused(seconds, capsys):
    assert main(["fuzz", f"--seconds={seconds}"]) == 2
    assert "--seconds" in capsys.readouterr().err
