"""Failures are injected beside, and into, each case that the shipped lists hold."""

import functools
from dataclasses import replace
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import defs

from gpuconform.analysis import known
from gpuconform.analysis.assessor import Assessor
from gpuconform.analysis.expectations import Expectations
from gpuconform.analysis.graphs.assessor import GraphAssessor
from gpuconform.analysis.graphs.attribution import GraphFault
from gpuconform.analysis.graphs.probes import signature_of
from gpuconform.core import signatures
from gpuconform.core.configuration import Description
from gpuconform.core.finding import Signature, Symptom
from gpuconform.core.observation import Ending, Observation
from gpuconform.core.status import Status
from gpuconform.core.trace import Shader
from gpuconform.core.trial import Step, Trial
from gpuconform.core.verdict import Flaw, Result, Verdict
from gpuconform.targets import registry
from gpuconform_cases import catalogue
from gpuconform_cases.graphs.case import GRAPH
from suite_helpers import dataset, run_in_process

RELEASES = ["ort@0.5.0", "ort@0.4.0", "web@1.31.1", "jsep@1.31.1"]
quickly = settings(max_examples=200, derandomize=True, deadline=None, database=None)


@functools.cache
def shipped(name):
    target = registry.resolve(name)
    files = list(map(known.read, target.expectations()))
    found = Description(target.release, "llvmpipe", "Mesa", 8)
    failures = [f for file in files for f in file.failure if f.covers(name, found) and f.kind != "pass"]
    return Expectations(files, [], name, found), [failure for failure in failures if failure.op != "Graph"]


def options_of(failure):
    return frozenset(option for option in failure.options if not option.startswith("not "))


def failing(case, how, kernels=(), flaws=((0, Flaw.VALUE),), sizes=(1.0,)):
    shaders = tuple(Shader(kernel, "key", "old line") for kernel in kernels)
    result = functools.partial(Result, Trial.of(Step.of(case)), 0, case)
    wrong = Verdict(Status.MISMATCH, flaws=flaws, sizes=sizes)
    if how == "wrong":
        return result(Observation(shaders=shaders), wrong)
    if how == "collision":
        clash = Shader("Kernel", "key", "old line"), Shader("Kernel", "key", "new line")
        return result(
            Observation(shaders=shaders), replace(wrong, status=Status.STATE_DEPENDENT), clash=clash
        )
    if how.startswith("SIG"):
        return result(Observation(Ending.CRASH, f"killed by {how}"), Verdict(Status.CRASH))
    return result(Observation(Ending.ERROR, how, shaders=shaders), Verdict(Status.ERROR))


def is_excused(name, failed, options, *, once=False):
    """No other case fails. With `once`, neither does this one when it runs again."""

    def run_alone(step):
        passed = Result(Trial.of(step), 0, step.case, Observation(), Verdict(Status.PASS))
        return failed if step.case == failed.case and not once else passed

    if once:
        failed = replace(failed, verdict=replace(failed.verdict, status=Status.FLAKY, seen_as=failed.status))
    assessor = Assessor(shipped(name)[0], "ort", options, run_alone, run_alone, lambda _: "", {})
    return assessor.assess([failed])[0].expected


def has_the_parameters_of(case, listed_id):
    family, _, changes = listed_id.partition(":")
    wanted = dict(change.split("=") for change in changes.split(",") if change)
    return case.id == listed_id or (
        case.family == family and wanted and wanted.items() <= case.changes.items()
    )


@quickly
@given(
    st.sampled_from(RELEASES),
    st.randoms(use_true_random=True),
    st.sampled_from(["wrong", "collision", "SIGSEGV", "SIGFPE", "[7]", "new"]),
    st.booleans(),
)
def test_a_failure_of_a_fixed_or_drawn_case_is_excused_only_if_that_is_listed(name, rng, how, once):
    expectations, failures = shipped(name)
    near = rng.choice([f for f in failures if catalogue.families_of(f.op)])
    family = rng.choice(catalogue.families_of(near.op))
    drawn = rng.random() < 0.5 and family.drawn(rng.randrange(100), 1)
    case = rng.choice(drawn or family.cases)
    if is_excused(name, failing(case, how, near.kernels), options_of(near), once=once):
        words = {"output 0: value", "output 0: finiteness"} if how == "wrong" else {how}
        ids = [id_ for f in expectations.listed(case.op) if words & {*f.detail} for id_ in f.cases]
        assert any(has_the_parameters_of(case, id_) for id_ in ids) if case.is_drawn else case.id in ids


@quickly
@given(st.sampled_from(RELEASES), st.randoms(use_true_random=True), st.floats(2.01, 1e6), st.booleans())
def test_a_listed_case_is_excused_only_while_it_fails_as_listed(name, rng, growth, once):
    expectations, failures = shipped(name)
    listed = rng.choice([f for f in failures if f.cases])
    case, options = catalogue.find(rng.choice(list(listed.cases))), options_of(listed)
    signature = listed.signature(case.id)
    assert expectations.excuse(Symptom(case.id, signature), options)
    for how in ("collision", "SIGBUS", "another error"):
        assert not is_excused(name, failing(case, how, listed.kernels), options, once=once)
    assert not is_excused(
        name, failing(case, "wrong", listed.kernels, ((9, Flaw.VALUE),)), options, once=once
    )
    if signature.sizes and listed.kind == Status.MISMATCH:
        wrong = functools.partial(failing, case, "wrong", listed.kernels, tuple(signature.flaws.items()))
        assert is_excused(name, wrong(signature.sizes), options, once=once)
        place = rng.randrange(len(signature.sizes))
        alike = (f for f in expectations.listed(case.op) if f.detail == listed.detail and case.id in f.cases)
        largest = max(f.signature(case.id).sizes[place] for f in alike)
        worse = (*signature.sizes[:place], largest * growth * 1.01, *signature.sizes[place + 1 :])
        assert not is_excused(name, wrong(worse), options, once=once)


@quickly
@given(st.data(), st.sampled_from(["wrong", "SIGSEGV", "SIGABRT", "SIGFPE", "new"]), st.booleans())
def test_a_failure_of_a_graph_is_excused_only_under_the_listed_rewrite_and_in_the_listed_way(data, how, once):
    expectations, _ = shipped("ort@0.5.0")
    listed = expectations.listed(GRAPH)
    witnesses = [f.witness[-1] for f in expectations.open_faults if f.witness and GRAPH in f.witness[-1]]
    case = catalogue.find(data.draw(st.sampled_from(witnesses)))
    rewrite = data.draw(
        st.sampled_from(["", "EliminateDropout", *sorted({f.detail[0].split(":")[0] for f in listed})])
    )
    failed = failing(case, how)
    if once:
        failed = replace(failed, verdict=replace(failed.verdict, status=Status.FLAKY, seen_as=failed.status))
    fault = GraphFault(case, failed, signature_of(failed), rewrite, is_optimizers=bool(rewrite))
    attributor = SimpleNamespace(faults=lambda _: [fault], localise=lambda _: [])
    of_cases = Assessor(expectations, "ort", frozenset(), None, None, lambda _: "", {})
    if GraphAssessor(of_cases, attributor).assess([failed])[0].expected:
        culprit = rewrite or "+".join(sorted({*case.sketch.op_types}))
        detail = (culprit, "output 0: value") if how == "wrong" else (f"{culprit}: {how}",)
        parts = [id_.partition(":")[2].split(",") for f in listed if f.detail == detail for id_ in f.cases]
        nodes = [node for node in case.model().graph.node if defs.has(node.op_type)]
        slots = (zip(defs.get_schema(node.op_type).inputs, node.input, strict=False) for node in nodes)
        named = {*case.dtypes, *(formal.name for each in slots for formal, given in each if given)}
        assert any(all(part in case.id or part in named for part in each) for each in parts)


@pytest.mark.parametrize("how", ["SIGSEGV", "SIGFPE", "SIGABRT"])
@pytest.mark.parametrize("op", ["Relu", "Add", "Softmax", "MatMul"])
def test_a_crash_in_a_drawn_case_is_new(op, how):
    drawn = (case for family in catalogue.families_of(op) for case in family.drawn(1, 3))
    cases = [case for case in drawn if all(x.size for x in case.feeds(0).values())]
    assert cases
    assert not any(is_excused("ort@0.5.0", failing(case, how), frozenset()) for case in cases)


@pytest.mark.parametrize(
    ("message", "is_known"),
    [
        ("Invalid dispatch group size (0, 1, 1)", True),
        ("The Indices output is not supported yet", True),
        ("no matching overload for 'operator * (f16, f32)'", False),
    ],
)
def test_only_a_message_that_tells_its_cause_excuses_a_drawn_case_of_another_op(message, is_known):
    drawn = catalogue.find("Add/broadcast:dtype=f16,shapes=5x7x9~9,const=true")
    assert is_excused("ort@0.5.0", failing(drawn, message), frozenset()) is is_known


def test_each_wrong_value_in_the_providers_list_has_its_size():
    expectations, failures = shipped("ort@0.5.0")
    # A fault of the driver shows only on some processors, so it cannot be measured everywhere.
    for listed in (f for f in failures if expectations.faults[f.fault].blame != "driver"):
        values = list(listed.signature().flaws.values()).count(Flaw.VALUE)
        for case_id, sizes in listed.cases.items():
            assert sizes == known.VARIES or len(sizes) == values, case_id


def test_no_listed_gap_covers_a_case_that_runs():
    expectations, _ = shipped("ort@0.5.0")
    for op in ("Conv", "CumSum", "Add", "MatMul", "Resize", "Cast"):
        case = catalogue.families_of(op)[0].cases[0]
        gap = Result(
            Trial.of(Step.of(case)), 0, case, Observation(Ending.UNSUPPORTED), Verdict(Status.UNSUPPORTED)
        )
        assert not expectations.allows_unsupported(Symptom(case.id, signatures.of(gap)), ())


@pytest.mark.parametrize(("option", "is_red"), [("enableInt64", True), ("disableFeatures", False)])
def test_losing_an_option_is_red(option, is_red):
    case = catalogue.find("Add/broadcast")
    seen = Observation(Ending.UNSUPPORTED, lacks=option)
    gap = Result(Trial.of(Step.of(case)), 0, case, seen, Verdict(Status.UNSUPPORTED))
    assert is_excused("ort@0.5.0", gap, frozenset({f"{option}=1"})) is not is_red


@pytest.mark.parametrize("name", RELEASES)
def test_each_witness_is_a_valid_trial(name):
    steps = [step for fault in shipped(name)[0].open_faults for step in fault.witness]
    assert all(Step.parse(step, catalogue.find).cases for step in steps)


def test_losing_an_op_is_red(tmp_path):
    library = registry.resolve("ort@0.5.0").build.library
    (tmp_path / library.name).write_bytes(library.read_bytes().replace(b"CumSum\0", b"CumSux\0"))
    chosen = {"ops": ("CumSum", "Relu"), "modes": ("cold",), "toggles": ("default",)}
    assert (
        run_in_process(tmp_path / "s", targets=(f"ort@{tmp_path / library.name}",), **chosen).exit_status == 1
    )
    assert dataset(tmp_path / "s", "findings")[["op", "kind"]].values.tolist() == [["CumSum", "unsupported"]]


def test_an_op_may_be_typed_in_any_letter_case():
    failure = known.Failure(fault="typed", op="slice", kind="mismatch", cases=["Slice/one_axis"])
    file = known.KnownFile(fault=[known.Fault(name="typed", reason="wrong")], failure=[failure])
    expectations = Expectations([file], [], "ort", Description("0.5.0", "llvmpipe", "Mesa", 8))
    assert expectations.excuse(Symptom("Slice/one_axis", Signature("Slice", "mismatch")), ())
