"""The suite reports faults that are injected into the reference."""

from suite_helpers import dataset, run_in_process

FORGOTTEN_WIDTH = "key-Map.width"


def statuses_under(fault, store, **settings):
    run = run_in_process(store, options=(("fault", fault),), **settings)
    return run.exit_status, dataset(store, "results")


def test_a_key_that_forgets_the_vector_width_is_state_dependent(tmp_path):
    exit_status, results = statuses_under(FORGOTTEN_WIDTH, tmp_path, ops=("Neg",), toggles=("default",))
    assert exit_status == 1
    assert set(results.status) == {"pass", "state_dependent"}
    assert set(results[results["mode"] == "cold"].status) == {"pass"}
    assert dataset(tmp_path, "findings").shader_diff.str.contains("load4_x").any()


def test_a_raw_workgroup_id_shows_only_on_a_folded_grid(tmp_path):
    toggles = ("default", "folded-grid")
    exit_status, results = statuses_under("raw-id-Map", tmp_path, ops=("Neg",), toggles=toggles)
    failed = results[results.status != "pass"]
    assert exit_status == 1
    assert set(failed.status) == {"mismatch"}
    assert failed.toggle.str.contains("folded-grid").all()


def test_an_int64_cut_to_its_low_word_is_a_mismatch(tmp_path):
    exit_status, results = statuses_under(
        "int64-Map", tmp_path, ops=("Tile",), profile="full", modes=("cold",), toggles=("default",)
    )
    failed = results[results.status != "pass"]
    assert exit_status == 1
    assert set(failed.status) == {"mismatch"}
    assert failed.case_id.str.contains("i64").all()


def test_the_optimiser_makes_a_collision_inside_one_graph(tmp_path):
    """It adds a DequantizeLinear of another width than the one that the graph has."""
    steps = ("DequantizeLinear/propagation:mover=Slice,fan_out=false",)
    _, results = statuses_under(FORGOTTEN_WIDTH, tmp_path, replay=steps, toggles=("default", "optimized"))
    optimized = results.toggle.str.contains("optimized")
    assert list(results[~optimized].status) == ["pass"]
    assert list(results[optimized].status) == ["mismatch"]
