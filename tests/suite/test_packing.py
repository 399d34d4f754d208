import contextlib
import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuconform.core.configuration import Toggle
from gpuconform.core.observation import Ending, Observation
from gpuconform.core.status import Status
from gpuconform.core.trace import Shader
from gpuconform.core.trial import Step, Trial
from gpuconform.execution.examiner import Examiner
from gpuconform.execution.executor import Executor
from gpuconform.execution.packing import Packer
from gpuconform.oracle.client import Oracle
from gpuconform.targets import registry
from gpuconform_cases import catalogue
from suite_helpers import dataset, run_in_process

TRIALS = [(Step.of(case),) for op in ("Add", "Relu") for case in catalogue.families_of(op)[0].cases[:6]]
KEYS = st.lists(st.sets(st.sampled_from("abcde"), max_size=3), min_size=len(TRIALS), max_size=len(TRIALS))


@given(keys=KEYS, remembered=KEYS)
def test_whatever_is_remembered_each_trial_ends_up_with_only_its_own_shaders(keys, remembered):
    dispatched = dict(zip(TRIALS, keys, strict=True))
    packer = Packer({t[0].case.id: frozenset(k) for t, k in zip(TRIALS, remembered, strict=True)})
    packer.add(TRIALS)
    accepted = []
    for trial in filter(packer.__contains__, TRIALS):
        context = packer.context_for(trial)
        ran = [
            (t, [Observation(shaders=tuple(Shader("K", k, "code") for k in dispatched[t]))]) for t in context
        ]
        for cold, _ in packer.proved_cold(ran):
            assert not any(dispatched[cold] & dispatched[t] for t in context[: context.index(cold)])
            accepted.append(cold)
    assert sorted(map(str, accepted)) == sorted(map(str, TRIALS))


def test_packed_and_unpacked_runs_agree(tmp_path):
    def outcome(packing):
        chosen = {"ops": ("BiasAdd", "Relu", "Neg"), "toggles": ("default",), "shipped_expectations": False}
        run_in_process(store := tmp_path / str(packing), targets=("ort@0.5.0",), packing=packing, **chosen)
        results = dataset(store, "results")[["trial_id", "step", "case_id", "status"]]
        return sorted(results.values.tolist()), dataset(store, "findings").finding_id.tolist()

    statuses, findings = outcome(packing=True)
    assert findings == ["bias-add-key"]
    assert (statuses, findings) == outcome(packing=False)


def test_known_failures_are_judged_alike_in_far_fewer_contexts_of_their_own(tmp_path, monkeypatch):
    """A mismatch, an error that needs explaining and a crash, each also under toggles and capture."""
    alone, run = [], Executor.run
    monkeypatch.setattr(Executor, "run", lambda self, steps: alone.append(steps) or run(self, steps))

    def outcome(heeded):
        alone.clear()
        chosen = {"ops": ("Slice", "ThresholdedRelu", "Softmax"), "shipped_expectations": heeded}
        run_in_process(store := tmp_path / str(heeded), targets=("ort@0.5.0",), **chosen)
        columns = ["toggle", "trial_id", "step", "case_id", "status", "signature", "finding_id"]
        return sorted(dataset(store, "results")[columns].fillna("").values.tolist()), len(alone)

    (known, few), (new, many) = outcome(heeded=True), outcome(heeded=False)
    assert known == new
    assert {"mismatch", "error", "crash"} <= {row[4] for row in known}
    assert few < many / 2


def test_a_valid_model_that_is_refused_only_among_neighbours_passes_cold(tmp_path, monkeypatch):
    real = Executor._until_death

    def refuse_in_company(executor, trials):
        refusal = Observation(Ending.REFUSAL, "the context is broken")
        return (refusal if len(trials) > 1 else seen for seen in real(executor, trials))

    monkeypatch.setattr(Executor, "_until_death", refuse_in_company)
    run_in_process(tmp_path, targets=("ort@0.5.0",), ops=("Neg",), modes=("cold",), toggles=("default",))
    assert set(dataset(tmp_path, "results").status) == {"pass"}


@pytest.mark.parametrize(
    ("target", "culprit", "blamed"),
    [("web@1.31.1", "Abs", False), ("web@1.31.1", "Neg", True), ("ort", "Abs", True)],
)
def test_only_a_known_sequel_of_an_error_is_kept_from_the_neighbours(monkeypatch, target, culprit, blamed):
    """Abs always throws, and Relu throws after the culprit."""

    def in_one_context(executor, trials):
        ran = []
        for step in itertools.chain(*trials):
            throws = step.case.op == "Abs" or (step.case.op == "Relu" and culprit in ran)
            ran.append(step.case.op)
            right = Observation(outputs=examiner.truth(step).outputs)
            yield Observation(Ending.ERROR, "thrown") if throws else right

    monkeypatch.setattr(Executor, "_until_death", in_one_context)
    trials = [Trial.of(Step.of(catalogue.families_of(op)[0].cases[0])) for op in ("Abs", "Neg", "Relu")]
    target = registry.resolve(target)
    executor = Executor(None, target, Toggle(options=target.explaining_options))
    with contextlib.closing(Oracle(60)) as oracle:
        examiner = Examiner(executor, oracle)
        examiner.expect(trials)
        cold = [result.status for trial in trials for result in examiner.results(trial)]
        strays = [result.case.op for [result] in examiner.take_strays()]
    assert cold == [Status.ERROR, Status.PASS, Status.PASS]
    assert strays == ["Relu"] * blamed


@pytest.mark.parametrize("witness", [["Neg/plain:dtype=f16"], ["Abs/plain", "Neg/plain:dtype=f16"]])
def test_a_fault_that_neighbours_hide_is_not_called_fixed(tmp_path, monkeypatch, witness):
    real = Executor._until_death

    def fail_only_alone(executor, trials):
        observed = list(real(executor, trials))
        if [[str(step) for step in trial] for trial in trials] == [witness]:
            observed[-1] = Observation(Ending.ERROR, "thrown")
        return iter(observed)

    monkeypatch.setattr(Executor, "_until_death", fail_only_alone)
    known = tmp_path / "known.toml"
    known.write_text(f'[[fault]]\nname = "shy"\nreason = "r"\nwitness = {witness}')
    chosen = {"ops": ("Abs", "Neg"), "toggles": ("default",), "expectations": (known,)}
    run_in_process(store := tmp_path / "store", targets=("ort@0.5.0",), **chosen)
    results = dataset(store, "results")
    last = results[(results.trial_id == " ; ".join(witness)) & (results.step == len(witness) - 1)]
    assert last.message.str.contains("thrown").tolist() == [True]
