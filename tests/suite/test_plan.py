import tomllib
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuconform.core.settings import Settings
from gpuconform.core.trial import Step
from gpuconform.planning import profiles
from gpuconform.planning.plan import Plan
from gpuconform_cases import catalogue


def planned(**settings):
    plan = Plan(Settings(**settings))
    return {(batch, trial.id): trial.steps for batch in plan.batches() for trial in batch.trials}


@pytest.fixture(scope="module")
def everything():
    return planned()


@pytest.mark.parametrize("selection", [{"ops": ("MatMul",)}, {"case": "Add/broadcast"}, {"modes": ("warm",)}])
def test_options_select_whole_trials_and_change_none(everything, selection):
    selected = planned(**selection)
    assert selected
    assert selected.items() < everything.items()


def test_shards_share_out_the_trials(everything):
    shards = [planned(shard=(index, 3)) for index in (1, 2, 3)]
    assert sum(map(len, shards)) == len(everything)
    assert shards[0] | shards[1] | shards[2] == everything


def test_the_quick_list_names_only_cases_and_toggles_that_exist():
    listed = tomllib.loads(profiles.QUICK_LIST.read_text("utf-8"))
    declared = {case.id for family in catalogue.all_families().values() for case in family.cases}
    assert {text for ids in listed.values() for text in ids} - declared == set()
    assert listed.keys() <= {"cold", "captured", *Plan(Settings(targets=("ort",))).toggles["ort"]}


def test_quick_runs_a_listed_case_under_its_toggle():
    trials = planned(targets=("ort",), ops=("GroupQueryAttention",), toggles=("int4-cache",))
    assert (
        {step.case.id for steps in trials.values() for step in steps}
        >= profiles.listed("int4-cache")
        != set()
    )


def test_a_named_case_runs_in_every_mode_though_quick_would_run_it_only_cold(everything):
    driven = (steps for (batch, _), steps in everything.items() if batch.toggle != "simulated")
    runs = Counter(case.id for steps in driven for step in steps for case in step.cases)
    only_cold = next(text for text, count in runs.items() if count == 1 and text.startswith("Add/broadcast"))
    modes = {trial.mode for batch in Plan(Settings(case=only_cold)).batches() for trial in batch.trials}
    assert modes >= {"cold", "warm", "reordered", "captured"}


def test_a_seed_adds_cases_that_replay_from_their_ids():
    def cases(seed):
        return {
            case for steps in planned(ops=("Conv",), seed=seed).values() for s in steps for case in s.cases
        }

    fresh = cases(1) - cases(None)
    assert fresh
    assert fresh != cases(2) - cases(None)
    assert all(catalogue.find(case.id).model() == case.model() for case in fresh)


def test_no_seed_changes_which_fixed_cases_run_under_a_toggle():
    def fixed(seed):
        steps = planned(ops=("Conv",), toggles=("folded-grid",), seed=seed).values()
        return [step.case for trial in steps for step in trial if not step.case.is_drawn]

    assert fixed(1) == fixed(None) != []


def test_no_seed_changes_which_fixed_cases_run_with_symbolic_extents():
    def fixed(seed):
        trials = planned(ops=("Reshape",), profile="full", modes=("warm",), seed=seed).values()
        return {step.case for steps in trials for step in steps if step.dynamic and not step.case.is_drawn}

    assert all(fixed(seed) == fixed(None) != set() for seed in range(12))


@given(data=st.data(), draw=st.integers(0, 1), dynamic=st.booleans(), captured=st.booleans())
def test_a_step_parses_back_from_its_text(data, draw, dynamic, captured):
    cases = data.draw(
        st.lists(st.sampled_from(catalogue.families_of("Add")[0].cases), min_size=1, max_size=2)
    )
    step = Step(tuple(cases), draw, dynamic, captured and not dynamic and len(cases) == 1)
    assert Step.parse(str(step), catalogue.find) == step
