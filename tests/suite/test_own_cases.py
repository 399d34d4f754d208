"""`cases`, ids with values that no family lists, and `--families`."""

import pytest

from gpuconform.cli import main
from gpuconform.core.errors import BadInput
from gpuconform.core.settings import Settings
from gpuconform.planning.plan import Plan
from gpuconform_cases import catalogue
from gpuconform_cases.errors import BadCase
from suite_helpers import dataset, run_in_process, write_case

FAMILY = """
from gpuconform_cases.family import family

@family("Neg", size=[3, 4])
def {name}(g, size):
    return g.node("{op}", g.input("f32", [size]))
"""


def families(folder, text):
    (folder / "mine.py").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    return (folder / "mine.py",)


def test_cases_lists_one_id_a_line(capsys):
    assert main(["cases", "--op", "biasadd"]) == 0
    ids = capsys.readouterr().out.splitlines()
    assert "BiasAdd/channels:channels=1" in ids
    assert [catalogue.find(id_).id for id_ in ids] == ids
    assert main(["cases", "--op", "BiasAdd", "--parameters"]) == 0
    assert "  dtype: f32 f16\n" in capsys.readouterr().out


def test_an_unknown_op_gets_the_nearest_names(capsys):
    assert main(["cases", "--op", "layernorm"]) == 2
    message = capsys.readouterr().err
    assert ("LayerNormalization" in message, len(message) < 250) == (True, True)


@pytest.mark.parametrize(
    ("given", "shapes"),
    [
        ("MatMul/plain:k=1234", [(2, 1234), (1234, 4)]),
        ("Add/broadcast:shapes=9x1x11~scalar", [(9, 1, 11), ()]),
        ("Relu/plain:shape=13", [(13,)]),
    ],
)
def test_an_id_takes_a_value_that_its_family_does_not_list(given, shapes):
    case = catalogue.find(given)
    assert (case.id, [x.shape for x in case.feeds(0).values()]) == (given, shapes)
    # So a known fault is matched by its trigger, since no list of cases can hold this one.
    assert case.is_drawn
    assert not case.reset(case.changes).is_drawn


def test_a_value_has_one_spelling_and_keeps_its_digits():
    assert catalogue.find("MatMul/plain:k=04").id == "MatMul/plain"
    case = catalogue.find("InstanceNormalization/statistics:epsilon=0.12345678")
    assert catalogue.find(case.id).model().graph.node[0].attribute[0].f == pytest.approx(0.12345678, abs=1e-8)


@pytest.mark.parametrize("change", ["k=-1", "k=1.5", "k=", "k=99999999999", "dtype=f8", "const=2"])
def test_a_value_that_makes_no_model_is_refused(change):
    with pytest.raises(BadCase, match="MatMul/plain"):
        catalogue.find(f"MatMul/plain:{change}")


def test_own_families_run_whole_and_leave_the_catalogue_alone(tmp_path):
    plain = Plan(Settings(ops=("Neg",))).cases_of("Neg")
    own = families(tmp_path, FAMILY.format(name="mine", op="Neg"))
    run = run_in_process(
        tmp_path / "store", ops=("Neg",), families=own, modes=("cold",), toggles=("default",)
    )
    added = {"Neg/mine", "Neg/mine:size=4", "Neg/mine:values=large"}
    assert set(dataset(tmp_path / "store", "results").case_id) == {case.id for case in plain} | added
    assert run.exit_status == 0
    assert not run.plan.source.find("Neg/mine:size=99").in_catalogue
    assert "Neg/mine" not in catalogue.all_families()


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("x = 1", "declares no family"),
        ("def f(:", "SyntaxError"),
        (FAMILY.format(name="plain", op="Neg"), "Neg/plain is declared twice"),
        (FAMILY.format(name="typo", op="Neg").replace("f32", "float"), "line 6: KeyError"),
    ],
)
def test_a_mistake_in_a_file_of_families_is_named(tmp_path, text, named):
    with pytest.raises(BadInput, match=named):
        Plan(Settings(families=families(tmp_path, text)))


def test_what_expect_writes_of_an_own_family_serves_every_later_run(tmp_path, capsys):
    own = families(tmp_path, FAMILY.format(name="mine", op="Neg"))
    store, known = tmp_path / "store", tmp_path / "known.toml"
    faulty = {"options": (("fault", "tail-Map"),), "families": own, "replay": ("Neg/mine",)}
    assert run_in_process(store, **faulty).exit_status == 1
    main(["expect", "--store", str(store)])
    known.write_text(capsys.readouterr().out)
    assert run_in_process(store, **faulty, expectations=(known,)).exit_status == 0
    assert run_in_process(store, replay=("Neg/plain",), expectations=(known,)).exit_status == 0


def test_a_file_that_names_a_shipped_fault_also_serves_for_a_folder_of_cases(tmp_path):
    case, known = catalogue.find("Neg/plain"), tmp_path / "known.toml"
    folder = write_case(tmp_path / "neg", case.model(), case.feeds(0).values())
    known.write_text('[[failure]]\nfault = "bias-add-key"\nop = "BiasAdd"\nkind = "pass"')
    chosen = {"targets": ("ort",), "modes": ("cold",), "toggles": ("default",), "cases_folder": folder}
    assert run_in_process(tmp_path / "store", **chosen, expectations=(known,)).exit_status == 0
