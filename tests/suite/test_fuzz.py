"""Generated graphs: their ids, the generator, shrinking, and how their faults are named and excused."""

import contextlib

import numpy as np
import pytest
from gpuconform.app.fuzz import keeping

from gpuconform.analysis import known
from gpuconform.analysis.graphs.reduction import Manner, Reducer
from gpuconform.cli import main
from gpuconform.core.settings import Settings
from gpuconform.core.status import Status
from gpuconform.core.trial import Step
from gpuconform.oracle.evaluation import Evaluator
from gpuconform.pipeline.starting import begin
from gpuconform.planning.generated import Generated
from gpuconform.targets.ort.target import Ort
from gpuconform.targets.ort.wheel import OrtWheel
from gpuconform_cases import catalogue, folders
from gpuconform_cases.errors import BadCase
from gpuconform_cases.generator.drawing import drawn
from suite_helpers import dataset

pytestmark = pytest.mark.nightly

ONE = "one=const(f32,[1,1],[1.0]);d=input(f32,[2],0.5,2);x=input(f32,[2],-2,2)"
LOSES_A_RANK = "r=Div(one,d);y=Mul(r,x)"
WHOLE_NUMBERS = "i=const(i32,[],[1]);j=input(i32,[2],[2,3]);k=input(i32,[2],[8,9]);q=Div(i,j);z=Mul(k,q)"

TWO_KNOWN_FAULTS = """
[[fault]]
name = "rank"
reason = "a rank is lost"
[[failure]]
fault = "rank"
op = "Graph"
kind = "mismatch"
detail = ["DivMulFusion", "shape"]
cases = ["Graph/shrunk:Div,Mul"]

[[fault]]
name = "no-abs"
reason = "ReduceL1 over no axes skips its abs"
[[failure]]
fault = "no-abs"
op = "ReduceL1"
kind = "mismatch"
detail = ["output 0: value"]
cases = ["ReduceL1/no_axes:noop=1"]
"""


def graph(text, opset=21):
    return catalogue.find(f"Graph/{opset}:{text}")


@pytest.fixture(scope="module")
def evaluator():
    with contextlib.closing(Evaluator()) as evaluator:
        yield evaluator


@pytest.fixture(scope="module")
def graphs(evaluator):
    return [drawn(7, number, evaluator.values) for number in range(60)]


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
    assert drawn(7, 41, evaluator.values) == graphs[41]
    assert drawn(8, 41, evaluator.values) != graphs[41]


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
    def probe(case, disabled):
        ops = case.sketch.op_types
        if {"Tanh", "Erf"} <= set(ops):
            return None if "Second" in disabled else Manner(Status.MISMATCH, "value")
        return Manner(Status.MISMATCH, "value") if "Erf" in ops and "Third" not in disabled else None

    whole = graph("x=input(f32,[4],-2,2);a=Relu(x);b=Tanh(a);c=Add(b,x);d=Erf(c);e=Abs(d);out(a,e)")
    found = Reducer(probe, ["First", "Second", "Third"], lambda c: evaluator.values(c.sketch)).reduced(whole)
    assert (found.rewrite, found.case.sketch.op_types) == ("Second", ["Tanh", "Erf"])


@pytest.fixture(scope="module")
def assess(tmp_path_factory):
    """On the provider, with only the faults above known."""
    folder = tmp_path_factory.mktemp("graphs")
    (folder / "known.toml").write_text(TWO_KNOWN_FAULTS)
    settings = Settings(
        targets=("ort@0.5.0",),
        ops=("Graph",),
        toggles=("default",),
        store=str(folder / "store"),
        expectations=(folder / "known.toml",),
        shipped_expectations=False,
    )
    run = begin(settings, Generated(0))
    [batch] = run.batches
    yield lambda case: run.job.assessor(batch).assess([run.job.examiner(batch.target).alone(Step.of(case))])
    run.finish()


def test_a_fault_is_shrunk_and_named_by_its_rewrite(assess):
    whole, shrunk = assess(graph(f"{ONE};{LOSES_A_RANK};a=Tanh(y);b=Add(a,x);out(b)"))
    assert (whole.expected, whole.cause.finding_id) == (True, "rank")
    assert shrunk.result.case.sketch.op_types == ["Div", "Mul"]
    assert shrunk.symptom.signature.detail == ("DivMulFusion", "shape")


def test_a_known_fault_does_not_hide_another_in_the_same_graph_and_rewrite(assess):
    whole, *shrunk = assess(graph(f"{ONE};{LOSES_A_RANK};{WHOLE_NUMBERS};out(y,z)"))
    assert {a.cause.finding_id: a.expected for a in shrunk} == {"rank": True, "div-mul-integers": False}
    assert (whole.expected, whole.cause.blame) == (False, "optimizer")


@pytest.mark.parametrize(("shape", "is_known"), [("2,3", True), ("3,5", False)])
def test_a_fault_of_one_op_is_known_only_for_the_same_call(assess, shape, is_known):
    nodes = "a=Tanh(x);b=ReduceL1(a,noop_with_empty_axes=1,keepdims=1);c=Erf(b)"
    whole, shrunk = assess(graph(f"x=input(f32,[{shape}],-2,2);{nodes};out(c)"))
    assert shrunk.result.case.sketch.op_types == ["ReduceL1"]
    assert whole.expected == (whole.cause.finding_id == "no-abs") == is_known


@pytest.mark.parametrize("target", [Ort, OrtWheel])
def test_the_witnesses_are_small_valid_graphs(target, evaluator):
    [file] = (known.read(path) for path in target.expectations() if "graphs" in path.name)
    for fault in file.fault:
        sketch = catalogue.find(*fault.witness).sketch
        assert evaluator.values(sketch), fault.name
        assert 2 <= len(sketch.op_types) <= 12


def test_a_kept_graph_is_a_case_folder(tmp_path):
    case = graph(f"{ONE};{LOSES_A_RANK};out(y)")
    feeds = case.feeds(0)
    keeping.save(tmp_path, "../a name", case, [expected := (feeds["x"] / feeds["d"])[None]])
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
